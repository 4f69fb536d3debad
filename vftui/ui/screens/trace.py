"""One rollout's trace, live or finished."""

import asyncio
from collections.abc import Callable

from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.strip import Strip
from textual.widgets import Footer

from vftui.core import formatting
from vftui.core.errors import StoreError
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui import wording
from vftui.ui.strips import fitting, joined, span, spread
from vftui.ui.theme import Palette
from vftui.ui.transcript import comparison, transcript
from vftui.ui.watched_run import WatchedRun
from vftui.ui.widgets.lines import TitleBar
from vftui.ui.widgets.text_view import Block, TextView


class TraceScreen(Screen[int]):
    BINDINGS = [Binding("escape", "back", "back", tooltip="Back to the rollouts", id="trace.back")]

    def __init__(
        self,
        watched: WatchedRun,
        rollout_id: int,
        neighbour: Callable[[int, int, bool], int | None] | None = None,
    ) -> None:
        super().__init__()
        self._neighbour = neighbour
        self.shown_seq: int | None = None
        """The state of the row that the text was read at."""
        self._watched = watched
        self._rollout_id = rollout_id
        self._comparison: list[tuple[str, str]] = []
        self._changed = asyncio.Event()
        self._title = TitleBar(self._draw_title)
        self._text = TextView()

    @property
    def row(self) -> RolloutRow:
        return self._watched.rows.by_id(self._rollout_id)

    def compose(self) -> ComposeResult:
        yield from (self._title, self._text, Footer())

    def on_mount(self) -> None:
        self._text.following = not (self.row.done or self._watched.is_over)
        self._watched.listeners.append(self._changed.set)
        self.run_worker(self._follow())

    def on_unmount(self) -> None:
        self._watched.listeners.remove(self._changed.set)

    def action_back(self) -> None:
        self.dismiss(self._rollout_id)

    async def _follow(self) -> None:
        while True:
            self._changed.clear()
            if self.shown_seq is None or self.shown_seq < self.row.seq:
                await self._read()
            self._title.redraw()
            await self._changed.wait()

    async def _read(self) -> None:
        try:
            attempt = await self._watched.attempt(self._rollout_id)
        except StoreError as error:
            self._text.show([Block(), Block(str(error), "error")])
            return
        self._text.show(await asyncio.to_thread(transcript, attempt))
        self._comparison, self.shown_seq = comparison(attempt.trace.info), attempt.row.seq

    def _draw_title(self, width: int, palette: Palette) -> list[Strip]:
        row, run = self.row, self._watched.run
        assert run is not None
        style = wording.phase_style(row, run, palette)
        attempt = f"attempt {row.attempt}" if row.attempt > 1 else None
        rest = filter(None, [f"rollout {row.number}", attempt, row.task_title])
        name = span(one_line(f"task {row.task_ref}"), palette.strong)
        name += span(" " + one_line("".join(f" · {part}" for part in rest)), palette.text)
        state = joined(
            [
                span(wording.phase_word(row, run), style + Style(bold=True)),
                span(wording.timer(row, run, self._watched.now), style),
            ],
            2,
        )
        label = "reward " if row.phase is Phase.SUCCESS and row.counted and row.reward is not None else ""
        outcome = [
            span(label, palette.muted) + span(wording.result(row, run), palette.strong if label else style),
            *(span(f"{key} ", palette.muted) + span(text, palette.text) for key, text in self._comparison),
            *(span(fact, palette.muted) for fact in _facts(row, run)),
        ]
        return [spread(name, state, width), fitting([part for part in outcome if part.cell_length], width)]


def _facts(row: RolloutRow, run: RunInfo) -> list[str]:
    spend = row.agent
    tokens = f"{formatting.tokens(spend.all_input_tokens)} in, {formatting.tokens(spend.output_tokens)} out"
    return [
        formatting.count_of(row.turns, "turn"),
        f"{row.branches:,} branches" if row.branches > 1 else "",
        tokens if spend.metered_calls else "",
        wording.cost(spend.plus(row.judge), run),
        one_line(f"stop: {row.stop_condition}") if row.stop_condition not in (None, "error") else "",
    ]
