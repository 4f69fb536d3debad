"""A stored attempt as blocks of text: its messages, scores, error and logs."""

from collections.abc import Iterable, Iterator, Mapping

from rich.cells import cell_len

from vftui.core import formatting
from vftui.core.calls import ModelCall
from vftui.core.graph import MessageNode
from vftui.core.messages import AssistantMessage, ToolCall, ToolMessage, calls_of, images_of, text_of
from vftui.core.text import from_json, one_line, to_json_text
from vftui.store.rows import StoredAttempt
from vftui.ui import wording
from vftui.ui.strips import cell
from vftui.ui.widgets.text_view import Block, Ink

_INDENT = "  "
_QUOTE = "  │ "
_BLANK = Block()


def transcript(attempt: StoredAttempt) -> list[Block]:
    return [*messages(attempt), *scores(attempt), *failure(attempt), *logs(attempt)]


def messages(attempt: StoredAttempt) -> Iterator[Block]:
    """Every message in the order that it was recorded, with a mark where one leaves the thread above it."""
    trace = attempt.trace
    if not trace.nodes:
        yield from (_BLANK, Block("task", "strong", note="no message has been sent"))
        yield Block(_shown(attempt.task.data.get("prompt") or "(no prompt)"), margin=_INDENT)
    calls = {call.node: call for call in trace.calls}
    tool_names: dict[str, str] = {}
    forked = any(node.parent != (index - 1 if index else None) for index, node in enumerate(trace.nodes))
    turn = 0
    for index, node in enumerate(trace.nodes):
        message = node.message
        yield _BLANK
        if index and node.parent != index - 1:
            origin = "a new conversation" if node.parent is None else f"continues from #{node.parent + 1}"
            yield Block(f"↳ {origin}", "warning")
        turn += node.sampled
        tool_names.update((call.id, call.name) for call in calls_of(message))
        facts = [f"#{index + 1}" if forked else None, node.label, node.change]
        if isinstance(message, ToolMessage):
            facts.append(message.name or tool_names.get(message.tool_call_id))
        if node.sampled:
            facts += [f"turn {turn}", *_call_facts(calls.get(index))]
        ink: Ink = "heading" if isinstance(message, AssistantMessage) else "strong"
        yield Block(message.role, ink, note=one_line(" · ".join(filter(None, facts))))
        yield from _body(node)


def scores(attempt: StoredAttempt) -> Iterator[Block]:
    row, trace = attempt.row, attempt.trace
    if trace.rewards or trace.metrics:
        total = "" if row.reward is None else f"reward {wording.score(row.reward)}"
        yield from (_BLANK, Block("scores", "strong", note=total))
    elif trace.info:
        yield from (_BLANK, Block("notes", "strong"))
    yield from fields(
        [
            *((name, wording.score(value)) for name, value in trace.rewards.items()),
            *((name, f"{value:g} (metric)") for name, value in trace.metrics.items()),
            *((name, _shown(value)) for name, value in trace.info.items()),
        ],
        _INDENT,
    )


def failure(attempt: StoredAttempt) -> Iterator[Block]:
    if error := attempt.trace.error:
        yield from (
            _BLANK,
            Block("error", "strong", note=one_line(f"in {error.phase}" if error.phase else "")),
        )
        yield Block(f"{error.type}: {error.message}", "error", _INDENT)
        if error.traceback:
            yield from (_BLANK, Block(error.traceback.rstrip(), "muted", _QUOTE))


def logs(attempt: StoredAttempt) -> Iterator[Block]:
    for entry in attempt.trace.logs:
        yield from (_BLANK, Block("log", "strong", note=one_line(entry.source)))
        yield Block(entry.text.rstrip(), "muted", _QUOTE)


def comparison(info: Mapping[str, object]) -> list[tuple[str, str]]:
    """What was expected against what was given, in short."""
    return [(name, one_line(_shown(info[name]), 30)) for name in ("expected", "given") if name in info]


def fields(pairs: Iterable[tuple[str, str]], margin: str) -> Iterator[Block]:
    """Names and values, with the values lined up."""
    named = [(one_line(name, 28), value) for name, value in pairs]
    width = min(28, max((cell_len(name) for name, _ in named), default=0))
    for name, value in named:
        yield Block(value, margin=margin, label=cell(name, width) + "  ")


def _body(node: MessageNode) -> Iterator[Block]:
    message = node.message
    text, images, tool_calls = text_of(message.content), images_of(message.content), calls_of(message)
    if isinstance(message, AssistantMessage) and message.reasoning_content:
        yield Block("reasoning", "muted", _QUOTE)
        yield Block(message.reasoning_content.strip("\n"), "aside", _QUOTE)
    if text.strip():
        yield Block(text.strip("\n"), margin=_QUOTE if isinstance(message, ToolMessage) else _INDENT)
    elif not (images or tool_calls):
        yield Block("(empty)", "aside", _INDENT)
    for url in images:
        yield Block(f"image: {one_line(url[:200].partition(';base64,')[0], 100)}", "aside", _INDENT)
    for call in tool_calls:
        yield from _tool_call(call)


def _tool_call(call: ToolCall) -> Iterator[Block]:
    yield Block(f"→ {one_line(call.name)}", "accent", _INDENT)
    try:
        arguments = from_json(call.arguments)
    except ValueError:
        arguments = None
    if isinstance(arguments, dict):
        yield from fields(((name, _shown(value, "null")) for name, value in arguments.items()), _INDENT * 2)
    elif call.arguments:
        yield Block(call.arguments, margin=_INDENT * 2)


def _call_facts(call: ModelCall | None) -> Iterator[str]:
    if call is None:
        return
    yield "replayed" if call.replayed else formatting.duration(call.time.duration)
    if usage := call.usage:
        yield f"{formatting.tokens(usage.input_tokens)} in, {formatting.tokens(usage.completion_tokens)} out"
        if usage.cost is not None and not call.replayed:
            yield formatting.money(usage.cost)
    if call.finish_reason == "length":
        yield "truncated"


def _shown(value: object, none: str = "(nothing)") -> str:
    if value is None:
        return none
    return value if isinstance(value, str) else to_json_text(value)
