"""A message as text: its reasoning, content, images and tool calls, and any original that it replaced."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from vftui.analysis.present.parts import shown
from vftui.core.messages import AssistantMessage, Message, ToolCall, ToolMessage, calls_of, images_of, text_of
from vftui.core.text import json_object, one_line
from vftui.core.timing import Phase
from vftui.core.traces.graph import MessageNode
from vftui.ui.document import Block, StyleName, plain
from vftui.ui.trace.content.sections import BLANK, INDENT, QUOTE, fields, laid_out

_LANGUAGES = {"command": "bash", "cmd": "bash", "keystrokes": "bash", "code": "python", "sql": "sql"}
_REWRITTEN = "the task rewrote this; the original"
_REPLAYED = "the recorded text stands; this attempt's differed"
_DENIED = "≠ the task denied this call, so it never ran"
_DIVERGED = "≠ this differs from what the earlier attempt got"
_DIFF_STYLES: dict[str, StyleName] = {"-": "error", "+": Phase.SUCCESS}
# Shorter text is easier to compare whole, and a diff of longer text takes too long.
_DIFFED_LINES = range(6, 500)
_MOST_LINE_CHARS = 160


def node_body(node: MessageNode, is_raw: bool = False) -> list[Block]:
    blocks = list(body(node.message, is_raw))
    if node.change in ("diverged", "denied"):
        blocks += [BLANK, Block(_DENIED if node.change == "denied" else _DIVERGED, "warning", INDENT)]
    if node.original is None:
        return blocks
    title, original = _REPLAYED if node.change == "replayed" else _REWRITTEN, list(body(node.original))
    old, new = plain(original).split("\n"), plain(blocks).split("\n")
    if len(old) in _DIFFED_LINES and len(new) in _DIFFED_LINES and old != new:
        changes = list(difflib.unified_diff(old, new, n=1, lineterm=""))[2:]
        diff = [Block(line, _DIFF_STYLES.get(line[0], "muted"), QUOTE) for line in changes]
        return [*blocks, BLANK, Block(f"≠ {title} (-), against the above (+)", "warning", INDENT), *diff]
    return [*blocks, BLANK, Block(f"≠ {title}", "warning", INDENT), *quoted(original)]


def body(message: Message, is_raw: bool = False) -> Iterator[Block]:
    is_markdown = isinstance(message, AssistantMessage) and not is_raw
    text, images, tool_calls = text_of(message.content), images_of(message.content), calls_of(message)
    if isinstance(message, AssistantMessage) and message.reasoning_content:
        yield Block("reasoning", "muted", "  ┆ ")
        yield Block(message.reasoning_content.strip("\n"), "aside", "  ┆ ", is_markdown=is_markdown)
    if text.strip():
        margin = QUOTE if isinstance(message, ToolMessage) else INDENT
        yield Block(text.strip("\n"), margin=margin, is_markdown=is_markdown)
    elif not (images or tool_calls):
        yield Block("(empty)", "aside", INDENT)
    for url in images:
        yield Block(f"▣ image: {_image(url)}", "aside", INDENT)
    for call in tool_calls:
        yield from tool_call(call)


def quoted(blocks: Iterable[Block]) -> list[Block]:
    return [replace(block, margin=QUOTE) for block in blocks]


def summary_line(message: Message) -> str:
    """Return the message on one line: its first tool call if it has any, or else its text."""
    if calls := calls_of(message):
        arguments = json_object(calls[0].arguments or "{}")
        pairs = ({"": calls[0].arguments} if arguments is None else arguments).items()
        values = (
            value if isinstance(value, str) else f"{name}={shown(value, 'null')}" for name, value in pairs
        )
        more = f" +{len(calls) - 1}" if len(calls) > 1 else ""
        said = " ".join(value[:_MOST_LINE_CHARS] for value in values)
        return one_line(f"→ {calls[0].name}{more}: {said}".removesuffix(": "), _MOST_LINE_CHARS)
    image = "▣ " if images_of(message.content) else ""
    return image + one_line(text_of(message.content), _MOST_LINE_CHARS) or "(empty)"


def _image(url: str) -> str:
    head, marker, _ = url[:200].partition(";base64,")
    if not marker:
        return one_line(url)
    size = (len(url) - len(head + marker)) * 3 / 4
    return f"{one_line(head.removeprefix('data:'))}, {size / 1000:,.1f} kB"


def tool_call(call: ToolCall) -> Iterator[Block]:
    arguments = json_object(call.arguments or "{}")
    note = "its arguments are not a JSON object" if arguments is None else ""
    yield Block(f"→ {one_line(call.name)}", "accent", INDENT, note=note)
    if arguments is None:
        yield Block(call.arguments, margin=INDENT * 2)
        return
    blocks = fields(((name, laid_out(value)) for name, value in arguments.items()), INDENT * 2)
    for block, (name, value) in zip(blocks, arguments.items(), strict=True):
        if not isinstance(value, str):
            yield replace(block, syntax="json")
        elif name in _LANGUAGES:
            yield replace(block, syntax=_LANGUAGES[name])
        else:
            yield replace(block, style_name=Phase.SUCCESS)
