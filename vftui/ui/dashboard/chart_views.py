"""The map and the plots: small on the dashboard, and large on a screen of their own."""

from collections.abc import Callable

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.strip import Strip

from vftui.core import formatting
from vftui.store.rows import RunInfo
from vftui.ui.dashboard import charts, overview
from vftui.ui.dashboard.charts import RunMap
from vftui.ui.dashboard.overview import GUTTER, TALL_FROM
from vftui.ui.dashboard.readers import ProgressReader
from vftui.ui.strips import GAP, NOTHING, cell, fitting, joined, spaces, span, spread
from vftui.ui.theme import Palette
from vftui.ui.watched_run import WatchedRun
from vftui.ui.widgets.bars import BindingsBar
from vftui.ui.widgets.lines import Lines, TitleBar, WorkerMixin

_MOST_MAP_LINES = 3
_SCALE_ROOM = len("  20,000 to a cell")
_TOP_ROOM = (10, 8, 5)
"""For the highest value of each small plot, so that the plots keep their places."""


class Charts(Lines):
    """Base of both sizes. A click on a cell of the map calls `chosen` with its rollout's id."""

    def __init__(
        self, watched: WatchedRun, progress: ProgressReader, chosen: Callable[[int], object]
    ) -> None:
        super().__init__(self._lines_for)
        self._watched, self._progress, self._chosen = watched, progress, chosen
        self._map: RunMap | None = None
        self._map_at = 0, 0

    async def on_click(self, event: events.Click) -> None:
        if self._map and (at := event.get_content_offset(self)) is not None:
            place = self._map.place_at(at.x - self._map_at[0], at.y - self._map_at[1])
            if place is not None and (rollout_id := await self._progress.rollout_at(place)):
                self._chosen(rollout_id)

    def _lines_for(self, width: int, palette: Palette) -> list[Strip]:
        raise NotImplementedError

    def _plots(self, run: RunInfo | None, width: int, palette: Palette) -> list[charts.Plot]:
        if run and not run.has_times:
            return []
        elapsed = run.elapsed(self._watched.now) if run else 0.0
        return charts.plots(self._progress.latest.points(elapsed, width), palette)


class SmallCharts(Charts):
    """The map and the plots on the dashboard: two lines of a short terminal, and up to six of a tall one."""

    def _lines_for(self, width: int, palette: Palette) -> list[Strip]:
        is_tall = self.app.size.height >= TALL_FROM
        plots = self._plot_lines(width, 1 + is_tall, palette)
        self._map_at = GUTTER, len(plots)
        cells = self._map_lines(width - GUTTER, _MOST_MAP_LINES if is_tall else 1, palette)
        return [*plots, *cells, *[NOTHING] * is_tall]

    def _map_lines(self, width: int, most: int, palette: Palette) -> list[Strip]:
        progress = self._progress.latest
        room = width if len(progress.states) <= width * most else width - _SCALE_ROOM
        self._map = run_map = RunMap(progress, not self._watched.is_over, max(1, room), most)
        *full, last = charts.map_lines(run_map, palette) or [NOTHING]
        notes = [*charts.scale_notes(run_map, palette)[:1], *charts.legend(run_map, palette)]
        spare = width - last.cell_length - 2
        if notes and notes[0].cell_length <= spare:
            last = joined([last, fitting(notes, spare, 2)], 2)
        return [
            span(cell("" if y else "map", GUTTER), palette.muted) + line
            for y, line in enumerate([*full, last])
        ]

    def _plot_lines(self, width: int, height: int, palette: Palette) -> list[Strip]:
        if (run := self._watched.run) and not run.has_times:
            return []
        names = (GUTTER, len("latency "), len("errors "))
        size = max(1, (width - sum(names) - sum(_TOP_ROOM) - 3) // 3)
        lines = [NOTHING] * height
        for plot, name, top in zip(
            self._plots(self._watched.run, size, palette), names, _TOP_ROOM, strict=True
        ):
            for y, bars in enumerate(plot.lines(size, height, palette)):
                label = span(cell(plot.name if y == height - 1 else "", name), palette.muted)
                lines[y] += (
                    label
                    + bars
                    + span(cell(f" ≤{plot.top}" if plot.top and not y else "", top + 1), palette.muted)
                )
        return lines


class LargeCharts(Charts):
    fits_its_lines = False

    def _lines_for(self, width: int, palette: Palette) -> list[Strip]:
        run, height = self._watched.run, self.size.height
        self._map = run_map = RunMap(
            self._progress.latest, not self._watched.is_over, width, max(1, height * 2 // 5)
        )
        self._map_at = 0, 1
        lines = [NOTHING, *charts.map_lines(run_map, palette), NOTHING]
        for part in (*charts.legend(run_map, palette), *charts.scale_notes(run_map, palette)):
            if lines[-1].cell_length + GAP + part.cell_length > width:
                lines.append(NOTHING)
            lines[-1] = joined([lines[-1], part])
        is_tall = self.app.size.height >= TALL_FROM
        each = max(1, (height - len(lines) - 2 + is_tall) // 3 - 1 - is_tall)
        for number, plot in enumerate(self._plots(run, width, palette)):
            name = span(plot.name, palette.strong) + spaces(2) + span(plot.meaning, palette.muted)
            top = span(f"at most {plot.top}" if plot.top else "none", palette.muted)
            lines += [NOTHING] * (is_tall or not number)
            lines += [spread(name, top, width), *plot.lines(width, each, palette)]
        end = formatting.duration(run.elapsed(self._watched.now)) if run and run.has_times else ""
        return [*lines, spread(span("0s", palette.muted), span(end, palette.muted), width)]


class ChartsScreen(Screen[int | None], WorkerMixin):
    """Shows the map and the plots large. Dismisses with the id of a rollout whose cell was clicked."""

    HELP = "A cell is a rollout, or several in a large run. A click on one selects it in the table."
    BINDINGS = [Binding("escape,m", "back", "back", tooltip="Go back to the rollouts", id="charts.back")]

    def __init__(self, watched: WatchedRun, progress: ProgressReader) -> None:
        super().__init__()
        self._watched, self._progress = watched, progress
        self._title = TitleBar(self._draw_title)
        self._charts = LargeCharts(watched, progress, self._leave)
        self._charts.styles.height = "1fr"

    def compose(self) -> ComposeResult:
        yield from (self._title, self._charts, BindingsBar())

    def on_mount(self) -> None:
        self._watched.listeners.append(self._sync)
        self._progress.listeners.append(self._sync)

    def on_unmount(self) -> None:
        self._watched.listeners.remove(self._sync)
        self._progress.listeners.remove(self._sync)

    def action_back(self) -> None:
        self._leave(None)

    def _leave(self, rollout_id: int | None) -> None:
        if self.is_active:
            self.dismiss(rollout_id)

    def _sync(self) -> None:
        self._title.redraw()
        self._charts.redraw()

    def _draw_title(self, width: int, palette: Palette) -> list[Strip]:
        run = self._watched.run
        return [overview.title(run, self._watched.summary, width, palette)] if run else []
