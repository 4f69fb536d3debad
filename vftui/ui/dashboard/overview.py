"""The lines at the top of the dashboard, some of which the ranking has too."""

import math
from collections.abc import Mapping
from itertools import islice

from rich.cells import cell_len
from rich.style import Style
from textual.strip import Strip

from vftui.analysis.figures import Histogram, Role
from vftui.analysis.present.cells import errors_as_zero
from vftui.analysis.present.parts import split_text
from vftui.analysis.summary import HELD, Summary
from vftui.core import formatting
from vftui.core.formatting import count_of
from vftui.core.text import one_line
from vftui.core.timing import TIMED_PHASES, Phase
from vftui.store.filtering.verdicts import FAILED, PASSED, SCORED
from vftui.store.rows import BEATEN, WON, RunInfo
from vftui.ui import wording
from vftui.ui.dashboard import stats
from vftui.ui.dashboard.roles import role_lines
from vftui.ui.document import wrapped
from vftui.ui.strips import (
    GAP,
    NOTHING,
    bar,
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

_WIDE_FROM = 100
TALL_FROM = 33
_SHORTEST_BAR = 10
GUTTER = 8
_MOST_ROLES = {False: 3, True: 5}
"""By whether the screen is tall."""
_LEVELS = "▂▃▄▅▆▇█"


def title(run: RunInfo, summary: Summary | None, width: int, palette: Palette) -> Strip:
    right = run_state(run, summary, palette)
    taskset = span(one_line(run.taskset, 28), palette.strong)
    how = span(one_line(" ".join(f"· {each}" for each in (run.harness, run.runtime) if each)), palette.muted)
    name = one_line(run.model, 1000) if run.evals[1:] else wording.eval_name(run)
    room = width - right.cell_length - taskset.cell_length - 6
    if run.is_part and cell_len(name) > room - how.cell_length:  # The name is what tells it from the others.
        how = NOTHING
    model = span(short_eval_name(name, max(16, room - how.cell_length)), palette.text)
    return spread(joined([taskset, span("·", palette.muted), model, how], 1), right, width)


def run_state(run: RunInfo, summary: Summary | None, palette: Palette) -> Strip:
    """Draw the status and the concurrency. Where some evals have ended before their run, it has both statuses."""
    own = run.status if summary is None else BEATEN if summary.stop_reason == BEATEN else summary.status
    status = wording.status(own, palette).apply_style(Style(bold=True))
    rest = f"{run.concurrency:,} at once" if own == run.status else f"the run is {run.status}"
    if source := run.imported_from:
        rest = f"imported from {source.name}"
    return joined([status, span(rest, palette.muted)])


def overview(
    watched: WatchedRun, states: Mapping[str, int], width: int, height: int, palette: Palette
) -> list[Strip]:
    """Draw the overview in under a third of `height`, so that 24 lines leave room for the charts and 12 rollouts."""
    tall = height >= TALL_FROM
    run, summary, now = watched.run, watched.summary, watched.now
    gap = GAP if width >= _WIDE_FROM else 2
    room = width - GUTTER

    def line(label: str, text: Strip) -> Strip:
        return span(label.ljust(GUTTER), palette.muted) + text

    if run is None or summary is None:
        lines = [span("Reading rollouts…", palette.muted), *[NOTHING] * (5 + tall)]
    else:
        spent = stats.tokens(summary, run, palette)
        spent += stats.rate(summary.agent.output_tokens, run.elapsed(now), " out/s", palette)
        timed = summary.roles[0] if summary.roles else summary  # An episode of several traces has no phases.
        lines = [
            progress(summary, now, width, gap, palette, states),
            line("reward", fitting(_reward(summary, palette), room, gap)),
            line("scores", _or_more(stats.scores(summary, palette), room, gap, palette)),
            line("tokens", fitting(spent, room, gap)),
            line("cost", fitting(stats.cost(summary, watched.whole.summary, palette), room, gap)),
            line("mean", _phase_means(timed, room, palette)),
            *([_phase_bar(timed, width, palette)] if tall else []),
        ]
        if summary.roles[1:]:  # Their lines take the place of those that would mix them.
            of_roles = role_lines(summary, _MOST_ROLES[tall], GUTTER, width, palette)
            has_scores = not summary.counted_roles[1:] and len(of_roles) < _MOST_ROLES[tall]
            lines = [*lines[: 2 + has_scores], *of_roles, lines[4]]
    if run and (tall or not alerts(watched)) and (settings := stats.setting_parts(run, palette)):
        lines.insert(
            len(lines) if summary and summary.roles[1:] else 5,
            line("config", _or_more(settings, room, gap, palette)),
        )
    if summary and run and (of_task := stats.task_metrics(summary, palette)):
        lines.insert(2, line("task", _or_more(of_task, room, gap, palette)))
    if tall:
        lines = [NOTHING, lines[0], NOTHING, *lines[1:]]
    return lines + alert_lines(alerts(watched), width, max(1, height // 3 - len(lines) - 1), palette)


def _or_more(parts: list[Strip], width: int, gap: int, palette: Palette) -> Strip:
    """Join the parts that fit, and point to the Details page if some do not."""
    if sum(part.cell_length + gap for part in parts) - gap <= width:
        return joined(parts, gap)
    more = _more(palette)
    return spread(fitting(parts[: width // 4], width - more.cell_length - 2, gap), more, width)


def _more(palette: Palette) -> Strip:
    return span("i", palette.heading) + span(" more", palette.muted)


def alerts(watched: WatchedRun, can_resume: bool = True) -> list[str]:
    """Return why the run cannot be read, why it stopped or waits, and its notices."""
    run = watched.run
    if run is None:
        return [watched.problem] if watched.problem else []
    why = run.note
    if run.status == "crashed":
        advice = " R resumes the run." if can_resume and not run.served else ""
        why = f"The engine died.{advice} The log: {run.path}/run.log"
    elif run.status == "stopped":
        why = f"Stopped: {run.note or run.stop_reason or 'no reason was recorded'}"
    return [text for text in (watched.problem, _why_the_eval_ended(run), why, *run.notices) if text]


def _why_the_eval_ended(run: RunInfo) -> str:
    reason = run.evals[0].stop_reason if run.is_part and not run.evals[1:] else None
    raced = {
        BEATEN: "Another eval clearly beat this one, so the race stopped it.",
        WON: "This eval won the race.",
    }
    return raced.get(reason, f"This eval stopped: {reason}") if reason else ""


def alert_lines(texts: list[str], width: int, most_lines: int, palette: Palette) -> list[Strip]:
    every_line = (
        span(f"{' ' if number else '!'} {line}", palette.warning)
        for text in texts
        for number, line in enumerate(wrapped(text, width - 2))
    )
    lines = list(islice(every_line, most_lines + 1))
    if len(lines) > most_lines:
        lines[most_lines - 1 :] = [spread(lines[most_lines - 1], _more(palette), width)]
    return lines


def progress(
    summary: Summary,
    now: float,
    width: int,
    gap: int,
    palette: Palette,
    states: Mapping[str, int] | None = None,
) -> Strip:
    """Draw the bar and the counts. `states` tells passed from failed, where it is known."""
    run, counts = summary.run, summary.rollouts
    facts = [
        span(f"{counts.done:,}/{counts.total:,}", palette.strong),
        span(formatting.duration(run.elapsed(now)) if run.has_times else "", palette.text),
    ]
    if summary.held:
        facts.append(span(f" {summary.held:,} {HELD} ", palette.warning + Style(bold=True, reverse=True)))
    left = summary.seconds_left(now)
    if summary.status == "running" and left is not None:
        facts.append(labelled("eta", formatting.duration(left), palette))
    if counts.errored:
        facts.append(span(count_of(counts.errored, "error"), palette.error))
    if summary.status in ("running", "paused"):
        waiting = [f"{count:,} {one_line(note, 32)}" for note, count in summary.waiting[:3] if note != HELD]
        facts += [span(text, palette.warning) for text in waiting[:2]]
    elif counts.unfinished:
        facts.append(span(f"{counts.unfinished:,} unfinished", palette.warning))
    if counts.cancelled:
        facts.append(span(f"{counts.cancelled:,} cancelled", palette.phases[Phase.CANCELLED]))
    if counts.steered:
        facts.append(span(f"{counts.steered:,} steered", palette.warning))
    if counts.skipped:
        facts.append(span(f"{counts.skipped:,} skipped", palette.muted))
    facts += stats.rate(summary.done_by_this_engine, (run.clock(now) - run.started) / 60, "/min", palette)
    text = fitting(facts, width - _SHORTEST_BAR - 2, gap)
    bar_width = min(width // 3, width - text.cell_length - 2)
    scored = (
        {word: states.get(word, 0) for word in (PASSED, FAILED, SCORED)}
        if states
        else {SCORED: counts.scored}
    )
    return joined([wording.progress_bar(counts, scored, bar_width, palette), text], 2)


def _reward(summary: Summary, palette: Palette) -> list[Strip]:
    mean = span(formatting.score(summary.mean), palette.strong)
    ci95 = span(formatting.interval(summary.ci95), palette.text)
    parts = [joined([mean, ci95], 1), span(f"{summary.rollouts.scored:,} scored", palette.muted)]
    if summary.roles[1:] and summary.mean is not None:
        names = [one_line(role.name, 24) for role in summary.counted_roles]
        whose = f"mean of {len(names)} roles" if names[1:] else f"of {names[0]}"
        parts[0] += span(f" {whose}", palette.warning if names[1:] else palette.muted)
    if rest := summary.without_steered:
        parts.append(labelled("unsteered", formatting.score(rest.mean), palette))
    if as_zero := errors_as_zero(summary):
        parts.append(labelled("errors as zero", as_zero, palette))
    if summary.histogram:
        parts.append(_histogram(summary.histogram, palette))
    return parts


def _histogram(histogram: Histogram, palette: Palette) -> Strip:
    most = max(histogram.counts)
    bars = [
        span(_LEVELS[math.ceil(count / most * len(_LEVELS)) - 1], palette.accent)
        if count
        else span("▁", palette.faint)
        for count in histogram.counts
    ]
    low, high = (span(f"{end:.3g}", palette.muted) for end in (histogram.low, histogram.high))
    return joined([low, Strip.join(bars), high], 1)


def _phase_means(summary: Summary | Role, width: int, palette: Palette) -> Strip:
    means = {
        phase: span(f"{phase} {_seconds(summary.phases[phase])}", palette.phases[phase])
        for phase in TIMED_PHASES
    }
    detail = span(split_text(summary.running_split), palette.muted)
    detailed = {**means, Phase.RUNNING: means[Phase.RUNNING] + detail}
    line = joined(detailed.values())
    return line if line.cell_length <= width else shortened(joined(means.values(), 2), width)


def _phase_bar(summary: Summary | Role, width: int, palette: Palette) -> Strip:
    parts = [(summary.phases[phase] or 0.0, "▀", palette.phases[phase]) for phase in TIMED_PHASES]
    return bar(parts, width) if any(summary.phases.values()) else span("▀" * width, palette.faint)


def _seconds(seconds: float | None) -> str:
    return formatting.NO_VALUE if seconds is None else formatting.duration(seconds)
