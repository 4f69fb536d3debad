"""One run: its results above, and its rollouts below."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.strip import Strip
from textual.widgets import Footer

from vftui.ui import overview
from vftui.ui.screens.pages import Page
from vftui.ui.screens.trace import TraceScreen
from vftui.ui.theme import Palette
from vftui.ui.watched_run import WatchedRun
from vftui.ui.widgets.lines import Lines, TitleBar
from vftui.ui.widgets.rollout_table import RolloutTable
from vftui.ui.widgets.text_view import Block


class Dashboard(Screen[None]):
    BINDINGS = [
        Binding("n", "notices", "notices", tooltip="Read the run's notices in full", id="dashboard.notices")
    ]

    def __init__(self, watched: WatchedRun) -> None:
        super().__init__()
        self._watched = watched
        self._title = TitleBar(self._draw_title)
        self._overview = Lines(self._draw_overview)
        self._table = RolloutTable(watched)
        self._offered = (False, False)

    def compose(self) -> ComposeResult:
        yield from (self._title, self._overview, self._table, Footer())

    def on_mount(self) -> None:
        self._watched.listeners.append(self._sync)
        self.run_worker(self._watched.follow())

    def on_unmount(self) -> None:
        self._watched.listeners.remove(self._sync)

    def on_resize(self) -> None:
        self._overview.redraw()

    def on_rollout_table_opened(self, event: RolloutTable.Opened) -> None:
        if self.is_active:
            self.app.push_screen(TraceScreen(self._watched, event.rollout_id))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "notices" or bool(overview.alerts(self._watched))

    def action_notices(self) -> None:
        texts = overview.alerts(self._watched)
        self.app.push_screen(Page("Notices", [part for text in texts for part in (Block(), Block(text))]))

    def _sync(self) -> None:
        self._title.redraw()
        self._overview.redraw()
        self._table.sync()
        offered = (self._watched.is_over, bool(overview.alerts(self._watched)))
        if offered != self._offered:
            self._offered = offered
            self.refresh_bindings()

    def _draw_title(self, width: int, palette: Palette) -> list[Strip]:
        return [overview.title(self._watched.run, width, palette)] if self._watched.run else []

    def _draw_overview(self, width: int, palette: Palette) -> list[Strip]:
        return overview.overview(self._watched, width, self.app.size.height, palette)
