"""The lines around the ranking's table: its title, the runs' progress and alerts, and the selected eval's facts."""

from collections import Counter

from textual.strip import Strip

from vftui.analysis.present.cells import any_cost_known, cost_cell, without_date
from vftui.analysis.present.parts import cost_unknown
from vftui.analysis.present.summary import race_result
from vftui.analysis.ranking import present_ranking
from vftui.analysis.ranking.table import Entry, Ranking, Row
from vftui.core.calls import total_spend
from vftui.core.formatting import count_of
from vftui.core.text import one_line
from vftui.ui import wording
from vftui.ui.dashboard import overview, stats
from vftui.ui.document import Block, wrapped
from vftui.ui.ranking.table import STATE_MARKS, state_mark
from vftui.ui.ranking.watching import WatchedRuns
from vftui.ui.strips import (
    NOTHING,
    cell,
    ending,
    fitting,
    joined,
    labelled,
    short_eval_name,
    shortened,
    span,
    spread,
)
from vftui.ui.theme import Palette
from vftui.ui.watched_run import WatchedRun

_GUTTER = 8
_WIDE_FROM = 120


def title(runs: WatchedRuns, ranking: Ranking | None, width: int, palette: Palette) -> Strip:
    known = [each.run for each in runs.runs if each.run]
    if not known:
        return NOTHING
    name = count_of(len(runs.runs), "run") if runs.runs[1:] else _name_of(runs.runs[0])
    parts = [span(ending(one_line(name), max(20, width - 58)), palette.strong)]
    parts.append(span(f"· {count_of(sum(len(run.evals) for run in known), 'eval')}", palette.text))
    if ranking:
        first, *others = ranking.tasksets
        parts.append(
            span(f"on {count_of(len(others) + 1, 'taskset') if others else one_line(first)}", palette.text)
        )
    if not runs.runs[1:] and known[0].tags:
        parts.append(span(f"· {one_line(', '.join(known[0].tags))}", palette.muted))
    return spread(joined(parts, 1), state(runs, palette), width)


def _name_of(watched: WatchedRun) -> str:
    run = watched.run
    return (run and run.name) or without_date(run.id if run else watched.folder.path.name)


def state(runs: WatchedRuns, palette: Palette) -> Strip:
    first, *others = runs.runs
    if first.run and not others:
        return overview.run_state(first.run, first.summary, palette)
    statuses = Counter(each.run.status for each in runs.runs if each.run).items()
    return joined(wording.status(status, palette) + span(f" {n:,}", palette.strong) for status, n in statuses)


def progress(runs: WatchedRuns, width: int, palette: Palette) -> list[Strip]:
    summaries = [summary for _, summary in runs.summaries()]
    if runs.runs[1:]:
        spend = total_spend(summary.spend for summary in summaries)
        done, total = (sum(getattr(each.rollouts, key) for each in summaries) for key in ("done", "total"))
        parts = [span(f"{done:,}/{total:,} ", palette.strong) + span("rollouts", palette.muted)]
        if any_cost_known([spend]):
            parts.append(labelled("cost", cost_cell(spend, runs.is_live), palette))
        if (inherited := total_spend(summary.inherited for summary in summaries)).cost_pico:
            parts.append(stats.inherited_cost(inherited, palette))
        return [fitting(parts, width)]
    watched = runs.runs[0]
    if (summary := watched.summary) is None:
        return [NOTHING, NOTHING]
    parts = stats.cost(summary, watched.whole.summary, palette)
    if summary.spend.metered_calls and summary.spend.cost_usd is None:
        parts = [span(cost_unknown(bool(summary.run.imported_from)), palette.muted)]
    gap = 3 if width >= _WIDE_FROM else 2
    cost = span("cost ", palette.muted) + fitting(parts, width - 5, gap)
    lines = [overview.progress(summary, watched.now, width, gap, palette), cost]
    if race := race_result(summary):
        lines.append(shortened(labelled("race", race, palette), width))
    return lines


def alerts(runs: WatchedRuns, ranking: Ranking | None, problem: str | None) -> list[str]:
    """Return what cannot be read, the runs' own alerts, the evals that have stopped, and the ranking's warnings."""
    texts = [problem] if problem else []
    for each in runs.runs:
        own = overview.alerts(each, can_resume=not runs.runs[1:])
        texts += [f"{_name_of(each)}: {text}" for text in own] if runs.runs[1:] else own
    return list(dict.fromkeys([*texts, *(ranking.warnings if ranking else [])]))


def conclusion(ranking: Ranking, taskset: str, width: int, palette: Palette) -> list[Strip]:
    """Draw it on at most two lines, as a band. The evals that are tied are counted if naming them takes more."""
    is_open = any(entry.summary.status != "finished" for _, entry in ranking.column(taskset))
    start = f"{'So far on' if is_open else 'On'} {one_line(taskset, 60)}, "
    sentences = present_ranking.conclusion(ranking, taskset), present_ranking.conclusion(ranking, taskset, 0)
    if not sentences[0]:
        return [span("─" * width, palette.faint)]
    first, *rest = min((list(wrapped(start + sentence, width)) for sentence in sentences), key=len)
    lines = filter(None, (first, " ".join(rest)))
    return [span(cell(line, width), palette.strong + palette.panel) for line in lines]


def facts(row: Row, entry: Entry | None, taskset: str, width: int, palette: Palette) -> list[Strip]:
    """Draw the selected eval's results, the most important first."""
    lines = [span(short_eval_name(one_line(row.name, 1000), width), palette.heading)]
    if entry is None:
        return [*lines, span(f"It was not run on {one_line(taskset, 60)}.", palette.muted)]
    styles = {"errors": palette.error, "state": palette.text if entry.is_beaten else palette.warning}
    for label, parts in present_ranking.entry_fields(entry).items():
        drawn = [
            span(part, styles.get(label, palette.muted if at else palette.text))
            for at, part in enumerate(parts)
        ]
        lines.append(span(label.ljust(_GUTTER), palette.muted) + fitting(drawn, width - _GUTTER, 2))
    return lines


def legend(ranking: Ranking, width: int, palette: Palette) -> Strip:
    used = {state_mark(entry) for row in ranking.rows for entry in row.entries.values()}
    meanings = present_ranking.legend(ranking)
    meanings += [f"{mark} {meaning}" for meaning, mark in STATE_MARKS.items() if mark in used]
    if sum(len(text) + 3 for text in meanings) - 3 > width:
        meanings = [text.partition(" (")[0] for text in meanings]
    return fitting([span(text[0], palette.text) + span(text[1:], palette.muted) for text in meanings], width)


def details(alerts: list[str], ranking: Ranking | None) -> list[Block]:
    """Return every alert and every eval's results in full."""
    blocks = [part for text in alerts for part in (Block(), Block(text, "warning"))]
    for taskset in ranking.tasksets if ranking else ():
        assert ranking is not None
        blocks += [Block(), Block(taskset, "heading")]
        blocks += [Block(text) for text in [present_ranking.conclusion(ranking, taskset)] if text]
        for row, entry in ranking.column(taskset):
            fields = present_ranking.entry_fields(entry) | {"address": [entry.summary.run.address]}
            blocks += [Block(), Block(row.name, "strong", margin="  ")]
            blocks += [
                Block(", ".join(parts), margin="  ", label=cell(label, _GUTTER + 1))
                for label, parts in fields.items()
            ]
    return blocks
