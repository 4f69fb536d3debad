"""The screen that lists the runs."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.screen import Screen
from textual.strip import Strip
from textual.widgets import Static

from vftui.analysis.listing import ListedRun
from vftui.control.launch import EngineSpec
from vftui.core import formatting
from vftui.core.errors import InputError
from vftui.core.text import one_line
from vftui.store.run_folders.folder import RunFolder
from vftui.ui import wording
from vftui.ui.dialogs.questions import Confirm
from vftui.ui.dialogs.starting import StartingScreen
from vftui.ui.ranking.screen import OpenEval, RankingScreen
from vftui.ui.run_list import run_table
from vftui.ui.run_list.listing import RunList, matches
from vftui.ui.run_list.new_run import ConfigPicker
from vftui.ui.run_list.run_table import RunTable
from vftui.ui.strips import joined, span, spread
from vftui.ui.theme import Palette
from vftui.ui.watched_run import WatchedRun
from vftui.ui.widgets.bars import HELP_AND_QUIT, FilterBar, FilterMixin, Hint, KeyBar
from vftui.ui.widgets.lines import Lines, TitleBar, WorkerMixin

_POLL_SECONDS = 1.0
_HINTS = (
    Hint("⏎", "open", 5),
    Hint("r", "resume", 6),
    Hint("n", "new", 4),
    Hint("space", "mark", 3),
    Hint("c", "compare", 6),
    Hint("b", "rank", 4),
    Hint("d", "delete", 1),
    Hint("/", "filter", 2),
)
_NO_RUNS = """\
[b]No runs yet[/]

Press [b $accent]n[/] to start one from a config in or below this folder.

[$muted]Or, from the shell:[/]

  vftui init my-eval       [$muted]writes a taskset and its config[/]
  vftui run config.toml    [$muted]runs it, and opens its dashboard[/]"""
_NO_MATCH = "[b]No run matches the filter[/]\n\nPress [b $accent]esc[/] to clear it."


class RunsScreen(Screen[None], WorkerMixin, FilterMixin):
    """Lists the runs, and lets the user open, resume, compare, rank or delete them, or start another."""

    HELP = (
        "The filter looks in the status, name, tags, path, taskset and model. !word leaves out what has it."
    )
    AUTO_FOCUS = "RunTable"
    BINDINGS = [
        Binding("enter", "open", "open", tooltip="Open the run", id="runs.open"),
        Binding("n", "new", "new", tooltip="Start a run from a config nearby", id="runs.new"),
        Binding("r", "resume", "resume", tooltip="Resume a crashed or stopped run", id="runs.resume"),
        Binding("space", "mark", "mark", tooltip="Mark the run, to compare or rank", id="runs.mark"),
        Binding("a", "mark_all", "Mark every run that is listed", show=False, id="runs.mark_all"),
        Binding(
            "c", "compare", "compare", tooltip="Compare two marked runs, or rank more", id="runs.compare"
        ),
        Binding("b", "rank", "rank", tooltip="Rank the marked runs", id="runs.rank"),
        Binding("d,delete", "delete", "delete", tooltip="Delete the run, after asking", id="runs.delete"),
        Binding("slash", "filter", "filter", tooltip="Filter the runs", id="runs.filter"),
        Binding("escape", "clear", "Clear the filter, then the marks", show=False, id="runs.clear"),
    ]

    def __init__(
        self, clock: Callable[[], float], open_run: Callable[[RunFolder], None], open_eval: OpenEval
    ) -> None:
        super().__init__()
        self._clock, self._open_run, self._open_eval = clock, open_run, open_eval
        self._list = RunList()
        self._shown: list[ListedRun] = []
        self._marked: list[RunFolder] = []
        self._keys = KeyBar(self._hints)
        self._title = TitleBar(self._draw_title)
        self._table: RunTable = RunTable(clock, self.action_open, self._sync_selection, self.action_mark)
        self._empty = Static(id="empty")
        self._details = Lines(self._draw_details, id="details")
        self._filter = FilterBar("status, name, tag, taskset or model")

    def compose(self) -> ComposeResult:
        yield from (self._title, self._table, self._empty, self._details, self._filter, self._keys)

    def on_mount(self) -> None:
        self._sync()
        self.run_worker(self._follow())

    def on_screen_resume(self) -> None:
        self.run_worker(self.catch_up())

    async def catch_up(self) -> None:
        async for _ in self._list.refresh():
            self._sync()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        run = self._table.selected
        readable = run is not None and run.rollouts is not None
        return {
            "open": run is not None,
            "resume": run is not None and run.shown_status in ("crashed", "stopped"),
            "mark": readable,
            "mark_all": any(run.rollouts for run in self._shown),
            "compare": len(self._chosen()) > 1,
            "rank": len(self._chosen()) > 1,
            "delete": run is not None and not run.live,
            "filter": bool(self._list.runs) and not self._filter.is_typed_in,
        }.get(action, True)

    def action_open(self) -> None:
        if (run := self._table.selected) and run.rollouts:
            self._open_run(run.folder)
        elif run:
            why = run.problem or "Its engine is still starting."
            self.notify(why, title="The run cannot be opened", severity="warning")

    def action_new(self) -> None:
        self.app.push_screen(ConfigPicker(), self._start)

    def action_resume(self) -> None:
        if run := self._table.selected:
            self._start(EngineSpec(resume=str(run.folder.path)))

    def action_mark(self) -> None:
        if (run := self._table.selected) and run.rollouts:
            if run.folder in self._marked:
                self._marked.remove(run.folder)
            else:
                self._marked.append(run.folder)
            self._sync()

    def action_mark_all(self) -> None:
        self._marked = list(dict.fromkeys([*self._marked, *(run.folder for run in self._shown)]))
        self._sync()

    def action_compare(self) -> None:
        from vftui.ui.compare.screen import CompareScreen

        chosen = self._chosen()
        if [run.evals for run in self._list.runs if run.folder in chosen] == [1, 1]:
            self.app.push_screen(CompareScreen(*chosen))
        else:
            self.action_rank()

    def action_rank(self) -> None:
        runs = [WatchedRun(each, self._clock) for each in self._chosen()]
        self.app.push_screen(RankingScreen(runs, self._open_eval, "runs"))

    def action_delete(self) -> None:
        if not (run := self._table.selected):
            return
        lost = "It cannot be read, but may still be recoverable."
        if run.rollouts and run.spend:
            lost = f"It holds {formatting.count_of(run.rollouts.scored, 'scored rollout')}"
            lost += f" and cost {formatting.cost(run.spend, False)}." if run.spend.cost_usd else "."
        question = Confirm(
            f"Delete {one_line(run.path, 300)}?",
            f"{lost}\n\nIts run.db, config.toml and run.log go for good. Any other files in the folder stay.",
            yes="delete",
            no="keep",
        )

        def delete(agreed: bool | None) -> None:
            if agreed:
                self.run_worker(self._delete(run))

        self.app.push_screen(question, delete)

    def action_clear(self) -> None:
        if not self._filter.display:
            self._marked.clear()
        super().action_clear()

    def _show_filter(self) -> None:
        self._sync()

    def on_input_changed(self) -> None:
        self._sync()

    def on_descendant_focus(self) -> None:
        self._sync()

    async def _follow(self) -> None:
        while True:
            began = time.monotonic()
            if self.is_current:
                await self.catch_up()
            # However big the live runs are, reading them takes a small share of a core.
            await asyncio.sleep(max(_POLL_SECONDS, min(10.0, 5 * (time.monotonic() - began))))

    def _start(self, spec: EngineSpec | None) -> None:
        def show(folder: RunFolder | None) -> None:
            if folder:
                self._open_run(folder)

        if spec:
            self.app.push_screen(StartingScreen(spec), show)

    async def _delete(self, run: ListedRun) -> None:
        try:
            await self._list.delete(run)
        except InputError as error:
            self.notify(str(error), title="The run was not deleted", severity="error")
        else:
            self.notify(f"Deleted {run.path}")
        await self.catch_up()

    def _chosen(self) -> list[RunFolder]:
        """Return the runs to compare or rank. With one marked, the other is the one under the cursor."""
        run = self._table.selected
        if self._marked[1:] or not (run and run.rollouts):
            return self._marked
        return list(dict.fromkeys([*self._marked, run.folder]))

    def _sync(self) -> None:
        runs = self._list.runs
        readable = {run.folder for run in runs if run.rollouts}
        self._marked = [folder for folder in self._marked if folder in readable]
        self._shown = [run for run in runs if matches(run, self._filter.input.value)]
        self._filter.show_if_in_use()
        self._table.show(self._shown, runs, self._marked)
        self.set_class(not self._shown, "nothing")
        if not self._shown:
            why = "[$muted]Reading runs…[/]" if not self._list.complete else _NO_MATCH if runs else _NO_RUNS
            self._empty.update(Content.from_markup(why))
        self._title.redraw()
        self._sync_selection()

    def _sync_selection(self) -> None:
        self._details.redraw()
        self._keys.redraw()

    def _hints(self) -> tuple[list[Hint], list[Hint]]:
        if self._filter.is_typed_in:
            return list(FilterBar.HINTS), []
        hints = [hint for hint in _HINTS if self.check_action(hint.label, ())]
        return [*hints, Hint(":", "commands")], HELP_AND_QUIT

    def _draw_title(self, width: int, palette: Palette) -> list[Strip]:
        runs = self._list.runs
        count = formatting.count_of(len(runs), "run") if runs else ""
        if len(self._shown) != len(runs):
            count = f"{len(self._shown):,} of {count}"
        marked = f"{len(self._marked):,} marked" if self._marked else ""
        statuses = Counter(run.shown_status for run in runs)
        attention = [
            wording.status(status, palette) + span(f" {statuses[status]:,}", palette.strong)
            for status in ("running", "paused", "stopped", "crashed")
            if statuses[status]
        ]
        left = joined(
            [span("vftui", palette.heading), span(count, palette.text), span(marked, palette.accent)], 2
        )
        return [spread(left, joined(attention), width)]

    def _draw_details(self, width: int, palette: Palette) -> list[Strip]:
        if not (run := self._table.selected):
            return []
        details = run_table.details(run, width, palette)
        return [span("─" * width, palette.faint), *details]
