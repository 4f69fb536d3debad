"""The Scores tab: an attempt's outcome, rewards, label, notes, scans' answers, metrics and judges' verdicts."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from vftui.analysis.present.parts import ANSWERS, shown
from vftui.core import formatting
from vftui.core.calls import ModelCall
from vftui.core.errors import EnvError, Error, JudgeError
from vftui.core.text import Json, one_line
from vftui.core.timing import Phase
from vftui.core.traces import scorers
from vftui.core.traces.trace import Trace
from vftui.store.episodes.rows import by_role
from vftui.store.filtering.verdicts import FAILED, PASSED, verdict
from vftui.ui.document import Block, StyleName
from vftui.ui.trace.content import annotations, episodes
from vftui.ui.trace.content.bodies import body, quoted, summary_line
from vftui.ui.trace.content.sections import BLANK, INDENT, Section, TraceView, call_facts, dotted, fields


def sections(view: TraceView) -> Iterator[Section]:
    waiting = Block("Not scored yet." if view.is_live else "Not scored: it did not finish.", "muted")
    yield outcome(view) or Section("outcome", waiting, line=[("not scored", "muted")])
    yield from annotations.sections(view)
    yield from episodes.by_trace(view, _with_rewards if view.has_several_traces else _of_trace)


def _with_rewards(view: TraceView) -> Iterator[Section]:
    """Yield the sections of one of several traces, whose rewards or error the outcome does not give."""
    trace = view.attempt.trace
    rewards = [(name, formatting.score(value, 2)) for name, value in trace.rewards.items()]
    if error := _own_error(trace):
        yield _error(error, [])
    elif values := rewards + _answers(trace):
        line: list[tuple[str, StyleName]] = [("rewards   ", "strong"), (_in_short(dict(values)), "muted")]
        yield Section("rewards", Block("rewards", "strong"), list(fields(values, INDENT)), line)
    yield from _of_trace(view)


def _own_error(trace: Trace[Any, Any]) -> Error | None:
    """Return a trace's error, unless it is of the env's code: that is stored on some trace, but is no role's."""
    return None if trace.error and trace.error.type == EnvError.__name__ else trace.error


def _in_short(values: dict[str, str]) -> str:
    return one_line(", ".join(f"{name} {value[:40]}" for name, value in values.items()))


def _answers(trace: Trace[Any, Any]) -> list[tuple[str, str]]:
    return [(name, shown(trace.info[name])) for name in ANSWERS if name in trace.info]


def _error(error: Error, facts: list[tuple[str, str]]) -> Section:
    where = f"in {error.phase} · not scored" if error.phase else "not scored"
    text = [Block(f"{error.type}: {error.message}", "error", INDENT), *fields(facts, INDENT)]
    line: list[tuple[str, StyleName]] = [("error     " + one_line(error.message or error.type), "error")]
    return Section("outcome", Block("error", "error", note=where), text, line)


def _of_trace(view: TraceView) -> Iterator[Section]:
    trace = view.attempt.trace
    scores = scorers.kept_in(trace.info)
    yield from (_scorer(name, score) for name, score in scores.items())
    shown_apart = (*ANSWERS, scorers.SCORERS, scorers.SAMPLE) if scores else ANSWERS
    notes = {name: shown(value) for name, value in trace.info.items() if name not in shown_apart}
    metrics = {name: f"{value:g}" for name, value in trace.metrics.items()}
    both = {"requests": trace.request_rewrites, "replies": trace.response_rewrites}
    counted = {
        what: Counter(each.handler or "the task" for each in both[what]) for what in both if both[what]
    }
    rewrites = {what: ", ".join(f"{n} by {name}" for name, n in by.items()) for what, by in counted.items()}
    for title, values in (("metrics", metrics), ("task's notes", notes), ("rewrites", rewrites)):
        if values:
            line: list[tuple[str, StyleName]] = [(f"{title:<9} ", "strong"), (_in_short(values), "muted")]
            yield Section(title, Block(title, "strong"), list(fields(values.items(), INDENT)), line)
    asked: Counter[tuple[str | None, str]] = Counter()
    for call in trace.judge_calls:
        question = call.label, repr(call.prompt)
        asked[question] += 1
        yield _verdict(call, asked[question], view.is_live)


def _scorer(name: str, score: Json) -> Section:
    parts = [(part, shown(value)) for part, value in score.items()]
    value = score.get("value")
    said = (
        _in_short({k: shown(v) for k, v in value.items()})
        if isinstance(value, dict)
        else one_line(shown(value))
    )
    failed = scorers.failure_of(score)
    name = one_line(name, 60)
    line: list[tuple[str, StyleName]] = [
        (f"{name:<9} ", "heading"),
        (failed or said, "error" if failed else "text"),
    ]
    return Section(f"scorer {name}", Block(f"scorer {name}", "heading"), list(fields(parts, INDENT)), line)


def outcome(view: TraceView) -> Section | None:
    """Return the section that says how the attempt ended, or None if it has not."""
    row, trace = view.attempt.row, view.attempt.main.trace
    answers = _answers(trace)
    if view.is_blind:
        heading = Block("score hidden", "muted", note="P passes it, F fails it")
        return Section("outcome", heading, list(fields(answers, INDENT)), [("score hidden", "muted")])
    if view.cause:
        answers.insert(0, ("cause", view.cause))
    if error := row.error if view.has_several_traces else trace.error or row.error:
        named = zip(view.trace_names, view.attempt.traces, strict=True)
        failed = ", ".join(name for name, each in named if _own_error(each.trace) and view.has_several_traces)
        return _error(error, [("failed", failed)] * bool(failed) + answers)
    if row.phase is Phase.CANCELLED:
        heading = Block("cancelled", row.phase, note="not scored")
        return Section("outcome", heading, line=[("cancelled", row.phase)])
    if row.phase is not Phase.SUCCESS:
        return None
    word = verdict(row, view.run)
    style_name: StyleName = Phase.SUCCESS if word == PASSED else "failed" if word == FAILED else "scored"
    total = "none" if row.reward is None else formatting.score(row.reward, 2)
    is_pooled = row.is_of_several_roles and not view.run.role
    rewards = [(name, formatting.score(value, 2)) for name, value in trace.rewards.items()]
    how = "the sum of these, each with its weight" if rewards[1:] else None
    if view.has_several_traces:
        how, rewards = "the mean over the trainable traces", _role_rewards(view)
    note = dotted(
        None if row.reward is None or is_pooled else "a pass" if word == PASSED else "not a pass",
        how if row.reward is not None else None,
        f"truncated by {row.stop_condition or 'length'}" if row.truncated else None,
    )
    text = list(fields([*rewards, *answers], INDENT))
    text[len(rewards) : len(rewards)] = [BLANK] * bool(rewards and answers)
    heading = Block(f"reward {total}", style_name, note=note)
    line = [(f"reward    {total}  ", style_name), (view.cause or "", "muted")]
    return Section("outcome", heading, text, line)


def _role_rewards(view: TraceView) -> list[tuple[str, str]]:
    rewarded = (role for role in by_role(view.attempt.row.traces) if role.reward is not None)
    return [
        (role.name, formatting.score(role.reward, 2) + "  not trainable" * (not role.traces[0].trainable))
        for role in rewarded
    ]


def _verdict(call: ModelCall, attempt: int, live: bool) -> Section:
    name, text = one_line(call.label or "judge", 60), []
    reply = summary_line(call.reply) if call.reply else "waiting…" if live else "no reply"
    said: tuple[str, StyleName] = reply, "text"
    if call.error:
        failure = "rejected" if call.error.type == JudgeError.__name__ else "failed"
        said = (f"{failure}: {one_line(call.error.message)}", "error")
        text.append(Block(f"{failure}: {call.error.message}", "error", INDENT))
    if call.reply:
        text += [Block("verdict", "accent", INDENT), *quoted(body(call.reply, is_raw=bool(call.error)))]
    if attempt == 1:
        for message in call.prompt or []:
            text += [BLANK, Block("prompt", "accent", INDENT, note=message.role), *quoted(body(message))]
    again = f"asked again ({attempt})" if attempt > 1 else None
    heading = Block(f"judge {name}", "heading", note=dotted(again, call.model, *call_facts(call)))
    return Section(f"call {call.number}", heading, text, [(f"{name:<9} ", "heading"), said])
