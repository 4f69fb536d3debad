"""The ranking of the evals of one run or of several: a table, and below it the selected eval and a plot."""

from collections.abc import Callable

from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding
from textual.strip import Strip

from vftui.analysis.ranking.table import Entry, Ranking, Row
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.dashboard.overview import TALL_FROM, alert_lines
from vftui.ui.dialogs.help import Page
from vftui.ui.ranking import overview
from vftui.ui.ranking.grid_screen import GridScreen
from vftui.ui.ranking.plot import Point, plot
from vftui.ui.ranking.table import RankingTable
from vftui.ui.ranking.watching import Recomputed, WatchedRuns
from vftui.ui.steering.run_keys import SteeringScreen
from vftui.ui.strips import NOTHING, joined, span, spread
from vftui.ui.theme import Palette
from vftui.ui.watched_run import WatchedRun
from vftui.ui.widgets.bars import HELP_AND_QUIT, Hint, KeyBar
from vftui.ui.widgets.cursor_view import CellList
from vftui.ui.widgets.lines import Lines, TitleBar

_LEAST_PANEL, _ROOMY_PANEL, _TALLEST_PLOT = 9, 14, 22
_LEAST_ROWS = 4
_LATE_SECONDS = 10

OpenEval = Callable[[WatchedRun, int], None]
"""Shows the dashboard of the run's eval that has this id."""


class RankingScreen(SteeringScreen):
    """Ranks the evals of `runs`, and follows those that are live. It steers the run if there is only one."""

    HELP = "Rows stand in the order of their mean place over the tasksets. Time is that of one rollout."
    AUTO_FOCUS = "CellList"
    BINDINGS = [
        Binding("enter", "open", "open", tooltip="Open the eval's dashboard", id="ranking.open"),
        Binding("d", "grid", "tasks", tooltip="Show the tasks where they disagree", id="ranking.grid"),
        Binding("space", "mark", "mark", tooltip="Mark the eval as A or B, to compare", id="ranking.mark"),
        Binding(
            "c", "compare", "compare", tooltip="Compare A with B, or this with the best", id="ranking.compare"
        ),
        Binding("s", "sort", "sort", tooltip="Order by this taskset, or by all", id="ranking.sort"),
        Binding("v", "panel", "plot", tooltip="Show or hide the plot", id="ranking.panel"),
        Binding("i", "details", "details", tooltip="All results and warnings", id="ranking.details"),
        Binding("escape", "clear", "clear", tooltip="Clear the marks", id="ranking.clear"),
    ]

    def __init__(self, runs: list[WatchedRun], open_eval: OpenEval, back_to: str = "") -> None:
        super().__init__(runs[0], back_to)
        self._open_eval = open_eval
        self._runs = WatchedRuns(runs)
        self._ranked = Recomputed(self._runs, self._runs.ranker)
        self._table: RankingTable | None = None
        self._built_for: object = None
        self._ordered_by: str | None = None
        self._marked: list[RunFolder] = []
        self._wants_panel = True
        self._panel_height = 0
        self._title = TitleBar(self._draw_title)
        self._overview = Lines(self._draw_overview)
        self._heading = Lines(self._draw_heading)
        self._list = CellList(self._draw_row, self.action_open, self._sync_selection, self._taskset_at)
        self._panel = Lines(self._draw_panel)
        self._panel.fits_its_lines, self._panel.styles.height = False, "1fr"
        self._legend = Lines(self._draw_legend)
        self._keys = KeyBar(self._hints)

    @property
    def is_settled(self) -> bool:
        return self._runs.is_read and self._ranked.is_current

    def say(self, answer: str) -> None:
        self._keys.say(answer)

    def compose(self) -> ComposeResult:
        yield from (
            self._title,
            self._overview,
            self._heading,
            self._list,
            self._panel,
            self._legend,
            self._keys,
        )

    def on_mount(self) -> None:
        for run in self._runs.runs:
            run.listeners.append(self._sync)
            self.run_worker(run.follow())
        self.run_worker(self._ranked.follow(lambda: self.is_current, self._sync))

    def on_unmount(self) -> None:
        for run in self._runs.runs:
            run.listeners.remove(self._sync)

    def on_resize(self) -> None:
        self._sync()

    on_screen_resume = on_resize

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "open" | "mark":
                return self._entry is not None
            case "grid" | "panel":
                return self._row is not None
            case "compare":
                return self._pair() is not None
            case "sort":
                return bool(self._table and self._table.ranking.tasksets[1:])
            case "clear":
                return bool(self._marked)
            case "pause" | "concurrency" | "stop" | "resume" if self._runs.runs[1:]:
                return False
        return super().check_action(action, parameters)

    def action_open(self) -> None:
        if self.is_active and (entry := self._entry):
            self._open_eval(self._runs.run_of(entry.folder), entry.info.id)

    def action_grid(self) -> None:
        if self._table:
            self.app.push_screen(GridScreen(self._runs, self._taskset, self._points()))

    def action_mark(self) -> None:
        """Mark or unmark the eval. A third mark replaces B, so that A can be compared with several."""
        if entry := self._entry:
            if entry.folder in self._marked:
                self._marked.remove(entry.folder)
            else:
                self._marked[1:] = []
                self._marked.append(entry.folder)
            self._sync_selection()

    def action_compare(self) -> None:
        from vftui.ui.compare.screen import CompareScreen

        if pair := self._pair():
            self.app.push_screen(CompareScreen(*pair))

    def action_sort(self) -> None:
        self._ordered_by = None if self._ordered_by == self._taskset else self._taskset
        self._sync()

    def action_panel(self) -> None:
        self._wants_panel = not self._wants_panel
        self._sync()

    def action_details(self) -> None:
        self.app.push_screen(Page("Details", overview.details(self._alerts(), self._ranking)))

    def action_clear(self) -> None:
        self._marked.clear()
        self._sync_selection()

    @property
    def _ranking(self) -> Ranking | None:
        return self._table.ranking if self._table else None

    @property
    def _row(self) -> Row | None:
        return self._table.rows[self._list.cursor] if self._table else None

    @property
    def _taskset(self) -> str:
        return self._table.ranking.tasksets[self._list.column] if self._table else ""

    @property
    def _entry(self) -> Entry | None:
        return self._row.entries.get(self._taskset) if self._row else None

    def _points(self) -> list[Point]:
        rows = enumerate(self._table.rows if self._table else [])
        return [
            Point(at + 1, row.name, entry, at == self._list.cursor)
            for at, row in rows
            if (entry := row.entries.get(self._taskset))
        ]

    def _pair(self) -> tuple[RunFolder, RunFolder] | None:
        """Return the evals to compare: both marks, one mark and the cursor, or the best and the cursor or next best."""
        folders = [*self._marked, *([self._entry.folder] if self._entry else [])]
        if self._ranking and self._entry and not self._marked:
            best, *others = (entry.folder for _, entry in self._ranking.column(self._taskset))
            folders = [best, *folders, *others]
        folders = list(dict.fromkeys(folders))
        return (folders[0], folders[1]) if folders[1:] else None

    def _alerts(self) -> list[str]:
        return overview.alerts(self._runs, self._ranking, self._ranked.problem)

    def _sync(self) -> None:
        self._ranked.wake()
        if not self.is_current:
            return
        ranked, width = self._ranked.value, self.app.size.width - 3
        state = self._ranked.changes, [run.changes for run in self._runs.runs], self._ordered_by, width
        if ranked and ranked.rows and state != self._built_for:
            self._built_for = state
            self._show(self._runs.with_latest(ranked), width)
        self._title.redraw()
        self._overview.redraw()
        self._share_the_height()
        self._sync_selection()

    def _show(self, ranking: Ranking, width: int) -> None:
        """Take in another ranking, with the cursor on the eval that it was on."""
        row, entry, taskset = self._row, self._entry, self._taskset
        first = [row for row, _ in ranking.column(self._ordered_by)] if self._ordered_by else []
        rows = list({each.name: each for each in (*first, *ranking.rows)}.values())

        def is_the_same(other: Row) -> bool:
            if entry is None or taskset not in other.entries:
                return row is not None and other.name == row.name
            return other.entries[taskset].folder == entry.folder

        self._table = RankingTable(ranking, rows, width)
        self._list.columns = len(ranking.tasksets)
        self._list.column = ranking.tasksets.index(taskset) if taskset in ranking.tasksets else 0
        self._list.set_count(len(rows))
        self._list.keep_line(
            next((at for at, each in enumerate(rows) if is_the_same(each)), self._list.cursor)
        )

    def _share_the_height(self) -> None:
        """Give the table the lines that it needs, but leave the panel enough unless that is hidden."""
        room = (
            self.app.size.height
            - len(self._overview.lines)
            - (self._table.heading_lines if self._table else 2)
            - 3
        )
        has_plot = self._wants_panel and room >= _LEAST_ROWS + _LEAST_PANEL
        panel = _ROOMY_PANEL if self.app.size.height >= TALL_FROM else _LEAST_PANEL
        rows = max(1, min(self._list.count, room - (panel if has_plot else 2)))
        self._panel_height = room - rows if has_plot else 0
        self._list.styles.height = rows

    def _sync_selection(self) -> None:
        self._list.refresh()
        for lines in (self._heading, self._panel, self._legend, self._keys):
            lines.redraw()

    def _in_view(self) -> range:
        return self._list.columns_in_view(self._table.layout.tasksets if self._table else 1)

    def _taskset_at(self, x: int) -> int | None:
        return self._table.taskset_at(x, self._in_view()) if self._table else None

    def _hints(self) -> tuple[list[Hint], list[Hint]]:
        paused = self.watched.run and self.watched.run.status == "paused"
        offers = [
            ("open", Hint("⏎", "open", 9)),
            ("grid", Hint("d", "tasks", 9)),
            ("compare", Hint("c", "compare", 8)),
            ("mark", Hint("space", "mark", 5)),
            ("sort", Hint("←→", "taskset", 6, "right")),
            ("sort", Hint("s", "sort", 3)),
            ("pause", Hint("p", "continue" if paused else "pause", 7)),
            ("resume", Hint("R", "resume", 7)),
            ("concurrency", Hint("+/-", "at once", 2)),
            ("details", Hint("i", "details", 4)),
            ("panel", Hint("v", "plot", 1)),
        ]
        left = [hint for action, hint in offers if self.check_action(action, ())]
        if self._marked or self.back_to:
            left.append(Hint("esc", "clear" if self._marked else self.back_to, 7))
        return left, HELP_AND_QUIT

    def _draw_title(self, width: int, palette: Palette) -> list[Strip]:
        return [overview.title(self._runs, self._ranking, width, palette)]

    def _draw_overview(self, width: int, palette: Palette) -> list[Strip]:
        is_tall = self.app.size.height >= TALL_FROM
        lines = overview.progress(self._runs, width, palette)
        # The ranking warns of every eval that an error has cost a task, which must not crowd out the table.
        most = 1 + is_tall + bool(overview.alerts(self._runs, None, self._ranked.problem))
        lines += alert_lines(self._alerts(), width, most, palette)
        return [NOTHING, *lines, NOTHING] if is_tall else lines

    def _draw_heading(self, width: int, palette: Palette) -> list[Strip]:
        if self._table is None:
            return [NOTHING, NOTHING if self.is_settled else span("Ranking the evals…", palette.muted)]
        return self._table.heading(self._in_view(), self._list.column, self._ordered_by, palette)

    def _draw_row(self, index: int, width: int, palette: Palette) -> Strip:
        assert self._table is not None
        chosen = self._list.column if index == self._list.cursor else None
        return self._table.line(index, self._in_view(), chosen, self._marked, palette)

    def _draw_panel(self, width: int, palette: Palette) -> list[Strip]:
        if not (self._table and (row := self._row)):
            return []
        blank = [NOTHING] * (self._panel_height >= _ROOMY_PANEL)
        lines = [*blank, *overview.conclusion(self._table.ranking, self._taskset, width, palette), *blank]
        if (height := min(_TALLEST_PLOT, self._panel_height - len(lines))) <= 0:
            return lines
        left = min(52, width // 2 - 1)
        facts = overview.facts(row, self._entry, self._taskset, left, palette)
        points = plot(self._points(), width - left - 2, height, palette)
        for y in range(height):
            fact, line = (part[y] if y < len(part) else NOTHING for part in (facts, points))
            lines.append(joined([fact.adjust_cell_length(left, Style.null()), line], 2))
        return lines

    def _draw_legend(self, width: int, palette: Palette) -> list[Strip]:
        if not self._ranking:
            return []
        behind = self._ranked.seconds_behind
        late = f"marks are {behind:,.0f}s old" if behind >= _LATE_SECONDS else ""
        legend = overview.legend(self._ranking, width - len(late) - 2, palette)
        return [spread(legend, span(late, palette.warning), width)]
