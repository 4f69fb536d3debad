"""One run: its results above, its rollouts below, and the selected one beside them."""

import asyncio
import time
from dataclasses import replace
from functools import partial

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.strip import Strip

from vftui.core.errors import InputError, StoreError
from vftui.store.filtering import filters
from vftui.store.filtering.fields import MEASURES
from vftui.store.filtering.filters import Sort
from vftui.store.rows import RolloutRow
from vftui.ui.dashboard import lists, overview
from vftui.ui.dashboard.chart_views import ChartsScreen, SmallCharts
from vftui.ui.dashboard.details import details
from vftui.ui.dashboard.preview import Preview
from vftui.ui.dashboard.readers import DetailsReader, ProgressReader
from vftui.ui.dashboard.rows import RowView, TableQuery
from vftui.ui.dashboard.table import RolloutTable
from vftui.ui.dialogs.help import Page
from vftui.ui.forks.keys import BesideSource
from vftui.ui.steering.run_keys import SteeringScreen
from vftui.ui.theme import Palette
from vftui.ui.trace.review import open_review
from vftui.ui.trace.screen import TraceScreen
from vftui.ui.watched_run import WatchedRun
from vftui.ui.widgets.bars import HELP_AND_QUIT, FilterBar, FilterMixin, Hint, KeyBar
from vftui.ui.widgets.lines import Lines, TitleBar

_WHOLE_TABLE = 101
_NARROWEST_PREVIEW = 34


class Dashboard(SteeringScreen, BesideSource, FilterMixin):
    """The screen of one run. It owns the filter and the sort, and keeps the table's order up to date."""

    AUTO_FOCUS = "RolloutTable"
    DEFAULT_CSS = "Dashboard #rollouts { height: 1fr; } Dashboard RolloutTable { width: 1fr; }"
    BINDINGS = [
        Binding("slash", "filter", "filter", tooltip="Filter the rollouts", id="dashboard.filter"),
        Binding("c", "causes", "causes", tooltip="List why rollouts failed", id="dashboard.causes"),
        Binding("e", "errors", "errors", tooltip="List the errors by kind", id="dashboard.errors"),
        Binding("s", "sort", "sort", tooltip="Sort the rollouts", id="dashboard.sort"),
        Binding("S", "reverse", "reverse", tooltip="Reverse the sort", id="dashboard.reverse"),
        Binding("m", "map", "map", tooltip="Show the map and the plots large", id="dashboard.map"),
        Binding("v", "preview", "preview", tooltip="Show or hide the preview", id="dashboard.preview"),
        Binding(
            "i", "details", "details", tooltip="All results, settings and notices", id="dashboard.details"
        ),
        Binding("L", "review", "review", tooltip="Label a sample, scores hidden", id="dashboard.review"),
        Binding("escape", "clear", "clear", tooltip="Clear the filter", id="dashboard.clear"),
    ]

    def __init__(self, watched: WatchedRun, back_to: str = "") -> None:
        super().__init__(watched, back_to)
        self.view = RowView(watched)
        self._wanted = TableQuery()
        self._read_for: object = None
        """The query and the state of the run that the view's order was read for."""
        self._stale, self._is_as_wanted = asyncio.Event(), asyncio.Event()
        self._is_as_wanted.set()
        self._wants_preview: bool | None = None
        self._title = TitleBar(self._draw_title)
        self._overview = Lines(self._draw_overview)
        self._details, self._progress = DetailsReader(watched), ProgressReader(watched)
        self._table: RolloutTable = RolloutTable(
            watched,
            self.view,
            self._details,
            self._progress,
            self.open_trace,
            self._sync_selection,
            self._sort_by,
        )
        self._charts = SmallCharts(watched, self._progress, self._select)
        self._preview = Preview(watched)
        self._filter = FilterBar("phase:error  reward<1  !stop:max_turns  or any words")
        self._keys = KeyBar(self._hints)

    @property
    def selected(self) -> RolloutRow | None:
        return self._table.selected

    @property
    def is_in_order(self) -> bool:
        return self.watched.run is None or self._read_for == self._state()

    @property
    def is_settled(self) -> bool:
        return self._details.is_current and self._progress.is_current

    def say(self, answer: str) -> None:
        self._keys.say(answer)

    def go_to(self, rollout_id: int) -> None:
        self._table.select(rollout_id)

    def compose(self) -> ComposeResult:
        self._preview.styles.height = "1fr"
        self._fit_preview()
        rollouts = Horizontal(self._table, self._preview, id="rollouts")
        yield from (self._title, self._overview, self._charts, rollouts, self._filter, self._keys)

    def on_mount(self) -> None:
        self.watched.listeners.append(self._sync)
        self.run_worker(self.watched.follow())
        self.run_worker(self._keep_in_order())
        for reader, listener in ((self._details, self._sync_table), (self._progress, self._sync_progress)):
            reader.listeners.append(listener)
            self.run_worker(reader.follow())

    def on_unmount(self) -> None:
        self.watched.listeners.remove(self._sync)
        self.view.close()

    def on_resize(self) -> None:
        self._overview.redraw()
        self._charts.redraw()
        self._fit_preview()

    def on_screen_resume(self) -> None:
        self._sync()

    def on_descendant_focus(self) -> None:
        self._show_filter()

    def on_input_changed(self) -> None:
        self._take_filter()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "errors":
                return bool(self.watched.summary and self.watched.summary.errors)
            case "filter":
                return not self._filter.is_typed_in
            case "review":
                return bool(self.watched.summary and self.watched.summary.rollouts.scored)
            case "reverse":
                return self._wanted.sort is not None
            case "details":
                return self.watched.run is not None or bool(self.watched.problem)
            case "clear":
                return bool(self._filter.display)
        return super().check_action(action, parameters)

    async def action_causes(self) -> None:
        try:
            lines = await asyncio.to_thread(lists.read_causes, self.watched.folder)
        except InputError as error:
            self.say(str(error))
            return
        if not lines:
            self.say("No rollout has failed.")
        elif self.is_active:
            dialog = lists.CauseList(lines, self.app.size.width)
            self.app.push_screen(dialog, partial(self._narrow_to, [line.filter for line in lines]))

    def action_clear(self) -> None:
        if self.view:  # The cursor stays on the rollout that the filter found.
            self._table.left_out_id = None
        super().action_clear()

    def action_errors(self) -> None:
        kinds = self.watched.summary.errors if self.watched.summary else []
        narrow_to = partial(self._narrow_to, list(map(lists.filter_for, kinds)))
        self.app.push_screen(lists.error_list(kinds), narrow_to)

    def action_sort(self) -> None:
        names = [None, *dict.fromkeys([*MEASURES, *self._score_names()])]
        now = self._wanted.sort and self._wanted.sort.by
        picker = lists.sort_list(list(map(self._next_sort, names)), names.index(now) if now in names else 0)
        self.app.push_screen(picker, lambda index: None if index is None else self._sort_by(names[index]))

    def action_reverse(self) -> None:
        if self._wanted.sort:
            self._sort_by(self._wanted.sort.by)

    def action_preview(self) -> None:
        self._wants_preview = not self._preview.display
        self._fit_preview()

    def action_map(self) -> None:
        self.app.push_screen(ChartsScreen(self.watched, self._progress), self._select)

    def action_details(self) -> None:
        self.app.push_screen(Page("Details", details(self.watched)))

    async def action_review(self) -> None:
        await open_review(self)

    async def action_open(self) -> None:
        """Open the selected rollout of the table as it was last asked for. Keys may come faster than it is read."""
        self._take_filter()
        await self._is_as_wanted.wait()
        self._table.action_open()

    def _take_filter(self) -> None:
        query = replace(self._wanted, filter=filters.as_typed(self._filter.input.value))
        if query != self._wanted:
            self._want(query)
        self._keys.clear_answer()

    def _narrow_to(self, offered: list[str], index: int | None) -> None:
        if index is not None:
            self._filter.input.value = text = offered[index]
            self._filter.input.cursor_position = len(text)
            self._show_filter()

    def _next_sort(self, name: str | None) -> Sort | None:
        """Return the sort by a field, with the worst first. Asking for the present one again reverses it."""
        if (now := self._wanted.sort) and now.by == name:
            return replace(now, descending=not now.descending)
        rewards = [*self._role_rewards(), *(self.watched.summary.rewards if self.watched.summary else ())]
        return None if name is None else Sort(name, descending=name != "reward" and name not in rewards)

    def _sort_by(self, name: str | None) -> None:
        self._want(replace(self._wanted, sort=self._next_sort(name)))

    def _want(self, query: TableQuery) -> None:
        if query != self._wanted:
            self.view.interrupt()
            self._is_as_wanted.clear()
        self._wanted = query
        self._stale.set()

    def _score_names(self) -> list[str]:
        summary = self.watched.summary
        return [*self._role_rewards(), *summary.rewards | summary.metrics] if summary else []

    def _role_rewards(self) -> list[str]:
        roles = self.watched.summary.roles if self.watched.summary else ()
        return [f"{role.name}.reward" for role in roles if roles[1:] and role.reward.rollouts]

    def _state(self) -> object:
        # The time of a rollout under way grows, though its row does not change.
        has_timers = not self.watched.is_over and bool(self._wanted.filter or self._wanted.sort)
        return self._wanted, self.watched.changes, has_timers and self.watched.now

    async def _keep_in_order(self) -> None:
        """Read the order whenever it is out of date. A new filter or sort interrupts the one before it."""
        while await self._stale.wait():
            self._stale.clear()
            wanted, before, state = self._wanted, self.view.query, self._state()
            if self.watched.run is None or wanted == before:
                self._is_as_wanted.set()
            if self.watched.run is None or state == self._read_for:
                continue
            if wanted == before and (pause := self.view.due_at - time.monotonic()) > 0:
                # Not `set_timer`, which may drop a short timer.
                asyncio.get_running_loop().call_later(pause, self._stale.set)
                continue
            first_rows = self._read_for is None
            try:
                await self.view.read(wanted, first_rows)
            except StoreError as error:
                if wanted is not self._wanted:
                    continue
                if wanted != before:
                    self.say(str(error))
            self._read_for = () if first_rows else state
            if wanted != before:
                self._table.start_over(keep_rollout=wanted.sort == before.sort)
            if wanted == self._wanted:
                self._is_as_wanted.set()
            self._sync_table()

    def _sync(self) -> None:
        self._progress.wake()
        if self.is_current:
            self._title.redraw()
            self._overview.redraw()
            if self._progress.is_current:  # Otherwise they are drawn once it has been read.
                self._charts.redraw()
        self._sync_table()

    def _sync_progress(self) -> None:
        if self.is_current:
            self._overview.redraw()
            self._charts.redraw()
        self._sync_table()

    def _sync_table(self) -> None:
        if not self.is_in_order:
            self._stale.set()
        self._details.wake()
        if self.is_current:
            self._table.sync()
            self._show_filter()

    def _select(self, rollout_id: int | None) -> None:
        if rollout_id is not None and self.view.find(rollout_id) is None:
            self.say("The filter leaves that rollout out. Esc clears it.")
        self._table.select(rollout_id)

    def _show_filter(self) -> None:
        self._filter.show_if_in_use()
        counts = self.watched.summary and self.watched.summary.rollouts
        total = counts.total + counts.skipped if counts else 0
        self._filter.say(f"{len(self.view):,} of {total:,}" if self._filter.display else "")
        self._sync_selection()

    def _sync_selection(self) -> None:
        self._preview.show(self.selected if self._preview.display and self.is_current else None)
        self._keys.redraw()

    def open_trace(self, rollout_id: int) -> None:
        if self.is_active:
            self._preview.show(None)
            trace = TraceScreen(self.watched, rollout_id, self.view.neighbour, self._wanted.filter)
            self.app.push_screen(trace, self._table.select)

    def _fit_preview(self) -> None:
        width = self.app.size.width
        spare = min(width - _WHOLE_TABLE, width * 2 // 5)
        fits = spare >= _NARROWEST_PREVIEW
        self._preview.display = fits if self._wants_preview is None else self._wants_preview
        self._preview.styles.width = spare if fits else width * 2 // 5
        self._preview.show(self.selected if self._preview.display else None)

    def _hints(self) -> tuple[list[Hint], list[Hint]]:
        if self._filter.is_typed_in:
            return list(FilterBar.HINTS), []
        paused = self.watched.run and self.watched.run.status == "paused"
        offers = [
            ("open", Hint("⏎", "open", 9)),
            ("source", Hint("C", "source", 9)),
            ("filter", Hint("/", "filter", 9)),
            ("causes", Hint("c", "causes", 8)),
            ("errors", Hint("e", "errors", 5)),
            ("sort", Hint("s", "sort", 6)),
            *self.stepping_in_hints(),
            ("pause", Hint("p", "continue" if paused else "pause", 8)),
            ("resume", Hint("R", "resume", 8)),
            ("concurrency", Hint("+/-", "at once", 3)),
            ("cancel", Hint("x", "cancel", 5)),
            ("retry", Hint("r", "retry", 4)),
            ("map", Hint("m", "map", 2)),
            ("review", Hint("L", "review", 2)),
            ("details", Hint("i", "details", 2)),
            ("preview", Hint("v", "preview", 1)),
        ]
        left = [hint for action, hint in offers if self.check_action(action, ())]
        if self._filter.display or self.back_to:
            left.append(Hint("esc", "clear" if self._filter.display else self.back_to, 8))
        if self._table.check_action("follow", ()):
            left.append(Hint("f", "follow", 2))
        return left, HELP_AND_QUIT

    def _draw_title(self, width: int, palette: Palette) -> list[Strip]:
        run = self.watched.run
        return [overview.title(run, self.watched.summary, width, palette)] if run else []

    def _draw_overview(self, width: int, palette: Palette) -> list[Strip]:
        return overview.overview(
            self.watched, self._progress.latest.counts, width, self.app.size.height, palette
        )
