"""The Calls and Timeline tabs: every request to a model, as a list and on one axis with the phases."""

from collections.abc import Iterator
from itertools import accumulate, chain

from vftui.analysis.present.parts import shown
from vftui.core import formatting
from vftui.core.calls import HOLDS_A_TOTAL, ModelCall, Usage
from vftui.core.errors import JudgeError
from vftui.core.text import one_line
from vftui.core.timing import Phase, Span
from vftui.ui.document import Block, StyleName
from vftui.ui.strips import cell
from vftui.ui.trace.content.sections import BLANK, INDENT, Section, TraceView, dotted, fields, notice

_NAME_WIDTH = 24
_LABEL_WIDTH = _NAME_WIDTH + 10


def in_order(view: TraceView) -> list[ModelCall]:
    trace = view.attempt.trace
    return sorted([*trace.calls, *trace.judge_calls], key=lambda call: call.number)


def state(call: ModelCall, live: bool) -> tuple[str, StyleName]:
    if error := call.error:
        failure = f"failed {error.status_code or ''}".strip()
        return "rejected" if error.type == JudgeError.__name__ else failure, "error"
    if call.replayed:
        return "replayed", "muted"
    if call.time.end is None and call.time.start is not None:
        return ("in flight", Phase.RUNNING) if live else ("no reply", "warning")
    return ("truncated", "warning") if call.finish_reason == "length" else ("", "text")


def sections(view: TraceView) -> Iterator[Section]:
    calls = in_order(view)
    if not calls:
        yield notice("No model has been called.")
    turns = list(accumulate(int(node.sampled) for node in view.attempt.trace.nodes))
    failed: dict[object, ModelCall] = {}
    for call in calls:
        request = call.role, call.label, call.prompt_node, repr(call.prompt)
        before = failed.pop(request, None)
        if call.error:
            failed[request] = call
        word, style_name = state(call, view.is_live)
        turn = None if call.node is None else f"turn {turns[call.node]}"
        retry = f"retry of call {before.number + 1}" if before else None
        note = dotted(call.role, call.label, turn, retry, word)
        text = list(fields((pair for pair in _facts(call, bool(view.run.imported_from)) if pair[1]), INDENT))
        if error := call.error:
            text.insert(0, Block(f"{error.type}: {error.message}", "error", INDENT))
        heading = Block(f"call {call.number + 1}", "heading", note=note)
        line: list[tuple[str, StyleName]] = [
            (f"{call.number + 1:>{len(str(len(calls)))}} ", "muted"),
            (call.role, "heading" if call.role == "agent" else "strong"),
            (f"{_latency(call):>7}  ", "text"),
            (word, style_name) if word else (_usage_in_short(call), "muted"),
        ]
        yield Section(f"call {call.number}", heading, text, line)


def _latency(call: ModelCall) -> str:
    return "" if call.time.end is None or call.replayed else formatting.duration(call.time.duration)


def _usage_in_short(call: ModelCall) -> str:
    if not (usage := call.usage):
        return ""
    tokens = f"{formatting.tokens(usage.input_tokens)}/{formatting.tokens(usage.completion_tokens)}"
    return tokens if usage.cost is None else f"{tokens:<9} {formatting.money(usage.cost)}"


def _facts(call: ModelCall, is_imported: bool) -> Iterator[tuple[str, str]]:
    asker = "agent" if call.role == "agent" else "task"
    asked = call.requested_model not in (None, call.model) and f"the {asker} asked for {call.requested_model}"
    yield "model", dotted(call.model, None if is_imported else f"{call.dialect} dialect", asked or None)
    yield "latency", _latency(call)
    if call.usage:
        yield "tokens", _tokens(call.usage)
    if call.raw_usage == HOLDS_A_TOTAL:
        yield "total", "these figures include all that the source gives only for the whole trace"
    if call.replay_of:
        run, _, place = call.replay_of.rpartition(":")
        attempt, _, number = place.partition(".")
        where = f"attempt {attempt}" + " in the run that was scored again" * bool(run)
        yield "cost", f"none: replayed from call {int(number) + 1} of {where}"
    elif is_imported and (call.usage is None or call.usage.cost is None):
        yield "cost", "the source gives none for this call"
    elif call.usage:
        yield "cost", "no price is known" if call.usage.cost is None else formatting.money(call.usage.cost)
    elif call.reply:
        yield "cost", "unknown: the endpoint reported no usage"
    yield "finish", call.finish_reason or ""
    settings = (f"{name} = {shown(value, 'null')}" for name, value in call.sampling.items())
    yield (
        "sent with",
        "\n".join(settings) or ("" if call.replayed or is_imported else "the endpoint's defaults"),
    )
    yield "dropped", ", ".join(call.dropped) + " (lost in translation)" * bool(call.dropped)
    yield "tools", one_line(", ".join(tool.name for tool in call.tools or []), 400)


def _tokens(usage: Usage) -> str:
    def among(**parts: int | None) -> str:
        known = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in parts.items() if count)
        return f" ({known})" if known else ""

    cache = among(from_cache=usage.cached_input_tokens, to_cache=usage.cache_write_tokens)
    thought = among(reasoning=usage.reasoning_tokens)
    return f"{usage.input_tokens:,} in{cache}, {usage.completion_tokens:,} out{thought}"


def timeline_sections(view: TraceView, width: int, now: float) -> Iterator[Section]:
    of_traces = [_bars_of(view.only(number)) for number in range(len(view.attempt.traces))]
    if not (rows := list(chain.from_iterable(of_traces))):
        yield notice("The source gives no times." if view.run.imported_from else "It has not started.")
        return
    start = min(span.start or 0.0 for _, span, _, _ in rows)
    last_known = max(span.end or span.start or start for _, span, _, _ in rows)
    # What an earlier attempt left open ended at some time that nobody recorded.
    open_until = view.run.clock(now) if view.is_current and not view.attempt.row.done else last_known
    total = max(last_known, open_until) - start
    cells = max(10, width - _LABEL_WIDTH - len(INDENT))

    def bar(name: str, span: Span, glyph: str, style_name: StyleName) -> Block:
        began = span.start or start
        ended = max(began, span.end or open_until)
        left, right = (round((time - start) / (total or 1) * cells) for time in (began, ended))
        left = max(0, min(left, cells - 1))
        took = formatting.duration(ended - began) + (" " if span.end else "+")
        label = f"{cell(name, _NAME_WIDTH)}{took:>9} "
        return Block(" " * left + glyph * max(1, right - left), style_name, INDENT, label)

    end = formatting.duration(total)
    axis = Block(f"0 {'─' * (cells - len(end) - 3)} {end}", "muted", INDENT, " " * _LABEL_WIDTH)
    if not view.has_several_traces:
        yield Section(
            "timeline", Block("timeline", "strong"), [axis, *(bar(*row) for row in rows), *_split(view)]
        )
        return
    yield Section("timeline", Block("timeline", "strong"), [axis])
    for number, (name, own) in enumerate(zip(view.trace_names, of_traces, strict=True)):
        bars = [*(bar(*row) for row in own), *_split(view.only(number))]
        yield Section(f"trace {number}", Block(name, Phase.FINALIZE), bars, trace=number)


def _bars_of(view: TraceView) -> list[tuple[str, Span, str, StyleName]]:
    """Return the name, span, glyph and style of each phase and call of one trace, by their starts."""
    rows: list[tuple[str, Span, str, StyleName]] = [
        (str(phase), span, "█", phase) for phase, span in view.attempt.trace.timing.spans().items()
    ]
    for call in in_order(view) if rows else ():
        word, style_name = state(call, view.is_live)
        rows.append(
            (f"  {call.number + 1} {call.role} {word}", call.time, "╍" if call.error else "━", style_name)
        )
    return sorted((row for row in rows if row[1].start is not None), key=lambda row: row[1].start or 0.0)


def _split(view: TraceView) -> Iterator[Block]:
    timing = view.attempt.trace.timing
    if timing.running.end is None or (view.run.imported_from and not timing.model_seconds):
        return
    harness = max(0.0, timing.running.duration - timing.model_seconds - timing.waiting_seconds)
    parts = {"model": timing.model_seconds, "harness": harness, "waiting": timing.waiting_seconds}
    split = " + ".join(f"{name} {formatting.duration(seconds)}" for name, seconds in parts.items() if seconds)
    yield from (BLANK, *fields([(f"{Phase.RUNNING} is", split or "0.0s")], INDENT))
