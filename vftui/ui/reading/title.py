"""The two lines that say whose trace this is, and how it went."""

from rich.style import Style
from textual.strip import Strip

from vftui.core import formatting
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui import wording
from vftui.ui.reading.sections import ANSWERS, Reading, shown
from vftui.ui.strips import fitting, joined, span, spread
from vftui.ui.theme import Palette


def heading(reading: Reading, name: Strip, now: float, width: int, palette: Palette) -> list[Strip]:
    row, info = reading.attempt.row, reading.attempt.trace.info
    run = reading.run_as_of(row)
    style = wording.phase_style(row, run, palette)
    timer = wording.timer(row, run, now) if reading.is_current or row.done else ""
    state = joined([span(wording.phase_word(row, run), style + Style(bold=True)), span(timer, style)], 2)
    label = "reward " if row.phase is Phase.SUCCESS and row.counted and row.reward is not None else ""
    answers = [(key, one_line(shown(info[key]), 30)) for key in ANSWERS if key in info]
    outcome = [
        span(label, palette.muted) + span(wording.result(row, run), palette.strong if label else style),
        *(span(f"{key} ", palette.muted) + span(text, palette.text) for key, text in answers),
        *(span(fact, palette.muted) for fact in _facts(row, run)),
    ]
    return [spread(name, state, width), fitting([part for part in outcome if part.cell_length], width)]


def rollout_name(reading: Reading, palette: Palette) -> Strip:
    row, last = reading.attempt.row, reading.attempts[-1].attempt
    name = span(one_line(f"task {row.task_ref}"), palette.strong) + span(
        f" · rollout {row.number}", palette.text
    )
    if last > 1:
        style = palette.text if reading.is_current else palette.warning
        name += span(f" · attempt {row.attempt} of {last}", style)
    return name + span(f" · {one_line(row.task_title)}" if row.task_title else "", palette.text)


def _facts(row: RolloutRow, run: RunInfo) -> list[str]:
    spend = row.agent
    tokens = f"{formatting.tokens(spend.all_input_tokens)} in, {formatting.tokens(spend.output_tokens)} out"
    return [
        formatting.count_of(row.turns, "turn"),
        f"{row.branches:,} branches" if row.branches > 1 else "",
        tokens if spend.metered_calls else "",
        wording.cost(spend.plus(row.judge), run.live),
        one_line(f"stop: {row.stop_condition}") if row.stop_condition not in (None, "error") else "",
    ]
