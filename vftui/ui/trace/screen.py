"""One rollout's trace, live or finished."""

import asyncio
from collections.abc import Callable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.strip import Strip

from vftui.core.errors import StoreError
from vftui.core.timing import Phase
from vftui.store.rows import RolloutRow
from vftui.ui.strips import NOTHING
from vftui.ui.theme import Palette
from vftui.ui.trace.base_screen import TraceViewScreen
from vftui.ui.trace.sections import TraceView, heading, read, rollout_name
from vftui.ui.trace.tabs import Tab
from vftui.ui.watched_run import RunSource, WatchedRun
from vftui.ui.widgets.lines import TitleBar

_STREAM_SECONDS = 0.15


class TraceScreen(TraceViewScreen):
    """Dismisses with the id of the rollout that it ended on."""

    BINDINGS = [
        Binding("escape", "back", "back", tooltip="End the search, or go back", id="trace.back"),
        Binding("left,h", "side(True)", "Go to the outline", show=False, id="trace.to_outline"),
        Binding("right,l", "side(False)", "Go to the text", show=False, id="trace.to_text"),
        Binding("right_square_bracket", "go(1, False)", "next", tooltip="Next rollout", id="trace.next"),
        Binding("left_square_bracket", "go(-1, False)", "Previous rollout", show=False, id="trace.previous"),
        Binding(
            "right_curly_bracket", "go(1, True)", "failure", tooltip="Next failure", id="trace.next_failure"
        ),
        Binding(
            "left_curly_bracket", "go(-1, True)", "Previous failure", show=False, id="trace.previous_failure"
        ),
    ]

    def __init__(
        self,
        watched: WatchedRun,
        rollout_id: int,
        neighbour: Callable[[int, int, bool], int | None],
    ) -> None:
        """`neighbour` takes a rollout's id, +1 or -1, and whether to stop only at failures."""
        super().__init__(panes=1)
        self._watched = watched
        self._source = RunSource(watched.folder)
        """Its own, so that reading a long trace does not hold up the rows."""
        self._rollout_id = rollout_id
        self._attempt: int | None = None
        """None for whichever is current."""
        self._neighbour = neighbour
        self._read_for: object = None
        self._view: TraceView | None = None
        self._stream = ""
        self._title = TitleBar(self._draw_title)

    @property
    def row(self) -> RolloutRow:
        return self._watched.row(self._rollout_id)

    def compose(self) -> ComposeResult:
        yield from (self._title, self._tabs, self.pane, *self.foot())

    def on_mount(self) -> None:
        self._watched.listeners.append(self.reload)
        self.run_worker(self._follow_stream())

    async def on_unmount(self) -> None:
        self._watched.listeners.remove(self.reload)
        await asyncio.to_thread(self._source.close)

    async def load(self) -> None:
        wanted = (self._rollout_id, self._attempt, self.row.seq, self._watched.is_over)
        if wanted != self._read_for or self._view is None:
            self._read_for = wanted
            try:
                view = await asyncio.to_thread(read, self._source, self._rollout_id, self._attempt)
            except StoreError as error:
                self._view = None
                self.pane.say(str(error), "error")
                self._title.redraw()
                return
            if self._view and view.attempt.row.turns != self._view.attempt.row.turns:
                self._stream = ""  # It has become a message.
            self._view = view
        stream = self._stream if self._view.is_live else ""
        await self.pane.present(self._view, self.tab, self._watched.now, stream)
        self._title.redraw()

    def open_attempt(self, number: int) -> None:
        self._attempt = None if number == self.row.attempt else number

    def action_back(self) -> None:
        if self.end_search():
            return
        if self._attempt is None:
            self.dismiss(self._rollout_id)
        else:
            self._attempt = None
            self.reload()

    def action_side(self, outline: bool) -> None:
        self.pane.take_focus(outline)

    def action_go(self, step: int, failures: bool) -> None:
        if (found := self._neighbour(self._rollout_id, step, failures)) is None:
            which = f"{'later' if step > 0 else 'earlier'} {'failure' if failures else 'rollout'}"
            self.notify(f"There is no {which}.", timeout=2)
            return
        self._rollout_id, self._attempt, self._stream = found, None, ""
        self.reload()

    async def _follow_stream(self) -> None:
        while True:
            asked, text = self._rollout_id, ""
            if self.row.phase is Phase.RUNNING and not self._watched.is_over and self.tab is Tab.MESSAGES:
                text = await self._watched.live_text(asked)
            if asked == self._rollout_id and text != self._stream:
                if not text.startswith(self._stream[:40]):
                    self._read_for = None  # A reply ended: show its message in the same paint.
                self._stream = text
                self.reload()
            await asyncio.sleep(_STREAM_SECONDS)

    def _draw_title(self, width: int, palette: Palette) -> list[Strip]:
        if (view := self._view) is None:
            return [NOTHING, NOTHING]
        return heading(view, rollout_name(view, palette), self._watched.now, width, palette)
