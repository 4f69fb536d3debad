"""One rollout in a report: a line that opens on its outcome, messages and judges' verdicts."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from vftui.analysis.present.interventions import by_node, headline, is_delivered
from vftui.analysis.present.parts import ANSWERS, shown
from vftui.analysis.report.markup import Html, cut, join, left_out, pairs, tag, within
from vftui.analysis.report.names import Name
from vftui.core import formatting
from vftui.core.calls import ModelCall
from vftui.core.interventions import Intervention
from vftui.core.messages import AssistantMessage, Message, ToolCall, calls_of, images_of, text_of
from vftui.core.text import json_object, one_line
from vftui.core.traces import scorers
from vftui.core.traces.trace import Trace
from vftui.store.episodes.rows import by_role
from vftui.store.rows import RolloutRow, StoredAttempt

TEXT_CHARS, _SHORT_CHARS = 4_000, 1_000
# The first messages, and the last, may each take this much.
_END_BYTES = 32_000
_PART_BYTES = 28_000
_MOST_TRACES = 8
_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]{1,24000}")


def transcript(attempt: StoredAttempt, outcome: str, name: Name | None) -> Html:
    row, traces = attempt.row, attempt.traces
    info = attempt.main.trace.info
    if row.error:
        gist = f"{row.error.type}: {row.error.message}"
    elif row.is_of_several_roles and row.reward is not None:
        gist = _role_rewards(row)
    elif "expected" in info and "given" in info:
        gist = f"gave {one_line(shown(info['given']), 50)}, expected {one_line(shown(info['expected']), 50)}"
    else:
        gist = attempt.main.trace.last_reply or ""
    line = tag(
        "summary",
        tag(f"span.outcome.{outcome}", outcome),
        tag("span.asked", one_line(_asked(attempt), 160)),
        tag("span.gist", one_line(gist, 160)),
        tag("span.whose", name.html if name else None, tag("code", row.name)),
    )
    bodies = (
        join(tag("h4", one_line(each.agent)) if traces[1:] else None, _conversation(each.trace, attempt))
        for each in traces[:_MOST_TRACES]
    )
    facts = pairs(_facts(attempt), _PART_BYTES, "scores")
    body = tag("div.body", facts, bodies, left_out(_MOST_TRACES, len(traces), "traces"))
    return tag("details.rollout", line, body, data_eval=row.eval_id, data_outcome=outcome)


def _role_rewards(row: RolloutRow) -> str:
    rewarded = (role for role in by_role(row.traces) if role.reward is not None)
    return ", ".join(f"{role.name} {formatting.score(role.reward, 2)}" for role in rewarded)


def _asked(attempt: StoredAttempt) -> str:
    """The last question before the model's first reply, which follows any worked examples."""
    asked = ""
    for node in attempt.trace.nodes:
        if node.sampled:
            break
        if node.message.role == "user":
            asked = text_of(node.message.content)
    return attempt.row.task_title or asked or shown(attempt.task.data.get("prompt"))


def _facts(attempt: StoredAttempt) -> Iterator[tuple[str, Html | str]]:
    row, info = attempt.row, attempt.main.trace.info
    if row.error:
        where = f" in {row.error.phase}" if row.error.phase else ""
        yield "error", cut(f"{row.error.type}{where}: {row.error.message}", _SHORT_CHARS)
    if row.reward is not None:
        parts = ", ".join(f"{name} {formatting.score(value, 2)}" for name, value in row.rewards.items())
        yield "reward", formatting.score(row.reward, 2) + (f" ({parts})" if len(row.rewards) > 1 else "")
    if row.traces[1:] and (of_roles := _role_rewards(row)):
        yield "roles", one_line(of_roles, _SHORT_CHARS)
    yield from ((name, cut(shown(info[name]), _SHORT_CHARS)) for name in ANSWERS if name in info)
    if not info.get("expected") and (answer := attempt.task.data.get("answer")) is not None:
        yield "answer", cut(shown(answer), _SHORT_CHARS)
    for name, score in scorers.kept_in(info).items():
        said = (f"{part}: {shown(value)}" for part, value in score.items() if part != "metadata")
        yield (
            f"scorer {one_line(name, 60)}",
            tag("pre", join(join(cut(each, _SHORT_CHARS), "\n") for each in said)),
        )
    if row.truncated:
        yield "truncated", f"by {one_line(row.stop_condition or 'length')}"
    kinds = [each.kind for stored in attempt.traces for each in stored.trace.interventions if each.steers]
    if kinds:
        yield "steered", ", ".join(dict.fromkeys(kinds))
    if not row.done or row.phase == "cancelled":
        yield "phase", row.phase
    if (spend := row.full_spend).metered_calls:
        cost = "" if spend.cost_usd is None else formatting.cost(spend, live=not row.done)
        used = [formatting.count_of(row.turns, "turn"), formatting.tokens_used(spend), cost]
        yield "used", " · ".join(filter(None, used))


def _conversation(trace: Trace[Any, Any], attempt: StoredAttempt) -> Html:
    stepped_in = by_node(trace.interventions)

    def interventions_at(index: int | None) -> Html:
        own = [each for each in stepped_in.get(index, ()) if not is_delivered(each)]
        kept = within(_PART_BYTES // 8, (_intervention(each, not attempt.row.done) for each in own))
        return join(kept, left_out(len(kept), len(own), "interventions here"))

    def node_at(index: int) -> Html:
        node = trace.nodes[index]
        said = next(filter(is_delivered, stepped_in.get(index, ())), None)
        html = join(_message(node.message, said), interventions_at(index))
        if node.parent == (index - 1 if index else None):
            return html
        start = "from the start" if node.parent is None else f"from message {node.parent + 1}"
        return join(tag("p.gap", f"{one_line(node.label or 'another branch')}, {start}"), html)

    unsent = _turn("task", tag("pre", cut(shown(attempt.task.data.get("prompt")), TEXT_CHARS)))
    calls = trace.judge_calls
    verdicts = _both_ends(len(calls), lambda index: _verdict(calls[index]), "verdict")
    return join(_both_ends(len(trace.nodes), node_at, "message") or unsent, interventions_at(None), verdicts)


def _both_ends(count: int, item: Callable[[int], Html], noun: str) -> Html:
    """The first and the last of some items, and how many lie between."""
    first = within(_END_BYTES, map(item, range(count)))
    last = within(_END_BYTES, map(item, reversed(range(len(first), count))))
    between = count - len(first) - len(last)
    gap = tag("p.gap", f"{formatting.count_of(between, noun)} left out") if between else None
    return join(first, gap, reversed(last))


def _message(message: Message, said: Intervention | None) -> Html:
    note = tag("p.note", headline(said, is_live=False)) if said else None
    return _turn(message.role, join(note, _body(message, TEXT_CHARS)), is_by_hand=bool(said))


def _intervention(intervention: Intervention, is_live: bool) -> Html:
    text = intervention.text.strip() and tag("pre", cut(intervention.text.strip("\n"), _SHORT_CHARS))
    note = tag("p.note", headline(intervention, is_live))
    return _turn(intervention.kind, join(note, text), is_by_hand=True)


def _turn(role: str, content: Html, is_by_hand: bool = False) -> Html:
    return tag(f"div.turn.{role}.{'by-hand' * is_by_hand}", tag("b", role), tag("div", content))


def _body(message: Message, most_chars: int) -> Html:
    reasoning = message.reasoning_content if isinstance(message, AssistantMessage) else None
    text = text_of(message.content).strip("\n")
    parts = [
        *([tag("pre.reasoning", cut(reasoning.strip("\n"), most_chars // 2))] if reasoning else []),
        *([tag("pre", cut(text, most_chars))] if text.strip() else []),
        *map(_image, images_of(message.content)),
        *map(_tool_call, calls_of(message)),
    ]
    kept = within(_PART_BYTES, parts)
    return join(kept, left_out(len(kept), len(parts), "parts of this message")) or tag("i", "(empty)")


def _image(url: str) -> Html:
    if _IMAGE.fullmatch(url):
        return tag("img", src=url, alt="An image in the message")
    return tag("p.gap", "an image left out")


def _tool_call(call: ToolCall) -> Html:
    arguments = json_object(call.arguments or "{}")
    text = (
        call.arguments if arguments is None else "\n".join(f"{k}: {shown(v)}" for k, v in arguments.items())
    )
    return tag("pre.call", tag("b", one_line(call.name)), "\n" if text else "", cut(text, TEXT_CHARS // 2))


def _verdict(call: ModelCall) -> Html:
    prompt = "\n\n".join(text_of(message.content) for message in call.prompt or ())
    return _turn(
        "judge",
        join(
            tag("p.note", one_line(" · ".join(filter(None, (call.label, call.model))))),
            call.reply and _body(call.reply, _SHORT_CHARS * 2),
            tag("pre.problem", cut(call.error.message, _SHORT_CHARS)) if call.error else None,
            prompt
            and tag("details", tag("summary", "Its prompt"), tag("pre", cut(prompt, _SHORT_CHARS * 2))),
        ),
    )
