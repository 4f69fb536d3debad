"""Lays out the sections of an episode's several traces: under a heading for each, or in the order of time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from vftui.core import formatting
from vftui.core.calls import Spend, total_spend
from vftui.core.timing import Phase
from vftui.ui import roles
from vftui.ui.document import Block, StyleName
from vftui.ui.trace.content.sections import Section, TraceView, dotted


def tree(
    view: TraceView, sections_of: Callable[[int], Iterable[Section]], with_empty: bool = False
) -> Iterator[Section]:
    """Yield each trace's heading, with the sections for its number below it."""
    for number in range(len(view.attempt.traces)):
        own = [replace(each, depth=each.depth + 1, trace=number) for each in sections_of(number)]
        if own or with_empty:
            yield from (_heading(view, number), *own)


def by_trace(view: TraceView, sections_of: Callable[[TraceView], Iterable[Section]]) -> Iterator[Section]:
    """Yield the sections of a tab that shows one trace, for each of the attempt's."""
    if not view.has_several_traces:
        return iter(sections_of(view))
    return tree(
        view,
        lambda number: (replace(each, key=f"{number} {each.key}") for each in sections_of(view.only(number))),
    )


def in_order(view: TraceView, sections_of: Callable[[int], Iterable[Section]]) -> Iterator[Section]:
    """Yield the sections of all traces by their times, each with its role. Branches get no heading."""
    timed = []
    for number in range(len(view.attempt.traces)):
        time = 0.0
        for each in (each for each in sections_of(number) if not each.folds):
            time = each.time or time  # An intervention stays behind its message.
            timed.append((time, with_role(view, number, each)))
    return (section for _, section in sorted(timed, key=lambda pair: pair[0]))


def with_role(view: TraceView, number: int, section: Section) -> Section:
    """Return a section that says which trace it is of, to stand among those of others."""
    name, width = view.trace_names[number], max(map(len, view.trace_names))
    heading = replace(section.heading, text=f"{name} · {section.heading.text}")
    line: list[tuple[str, StyleName]] = [(f"{name:<{width}} ", Phase.FINALIZE), *section.line]
    return replace(section, heading=heading, line=line, depth=0, trace=number)


def _heading(view: TraceView, number: int) -> Section:
    stored, name, rows = view.attempt.traces[number], view.trace_names[number], view.attempt.row.traces
    trace = stored.trace
    state, style_name = roles.trace_state(rows[number], view.is_live) if rows[number:] else ("", "muted")
    paid = [call for call in (*trace.calls, *trace.judge_calls) if call.usage and not call.replayed]
    cost = total_spend(Spend.of_call(call.usage) for call in paid).cost_usd
    note = dotted(
        f"reward {state}" if style_name == "strong" else state,
        None if view.is_blind else view.run.evals[0].roles.get(stored.agent),
        None if stored.trainable else "not trainable",
        formatting.count_of(trace.num_turns, "turn"),
        formatting.money(cost) if cost else None,
        f"stop: {trace.stop_condition}" if trace.stop_condition not in (None, "error") else None,
    )
    line: list[tuple[str, StyleName]] = [(f"{name}  ", Phase.FINALIZE), (state, style_name)]
    return Section(
        f"trace {number}", Block(name, Phase.FINALIZE, note=note), line=line, folds=True, trace=number
    )
