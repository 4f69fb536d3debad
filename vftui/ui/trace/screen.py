"""One rollout's trace, live or finished."""

import asyncio
from collections.abc import Callable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.strip import Strip

from vftui.analysis.labels.annotating import Label, label_for, note_for
from vftui.core.errors import InputError, StoreError
from vftui.core.timing import Phase
from vftui.store.annotations import FAIL, PASS, Annotation
from vftui.store.filtering.filters import Filter
from vftui.store.rows import RolloutRow
from vftui.ui.forks.keys import Forking
from vftui.ui.strips import NOTHING
from vftui.ui.theme import Palette
from vftui.ui.trace import annotating, title
from vftui.ui.trace.base_screen import TraceViewScreen
from vftui.ui.trace.content.opening import opening_for
from vftui.ui.trace.content.sections import TraceView, read
from vftui.ui.trace.content.tabs import Tab
from vftui.ui.watched_run import RunSource, WatchedRun
from vftui.ui.widgets.bars import HELP_AND_QUIT, Hint, KeyBar
from vftui.ui.widgets.lines import TitleBar

_STREAM_SECONDS = 0.15


class TraceScreen(TraceViewScreen, Forking):
    """Shows one rollout's trace, and labels it. Dismisses with the id of the rollout that it ended on."""

    BINDINGS = [
        Binding("P", f"label('{PASS}')", "Label it a pass, and move on", id="trace.pass"),
        Binding("F", f"label('{FAIL}')", "Label it a fail, and move on", id="trace.fail"),
        Binding("U", "label(None)", "Take its label back", id="trace.unlabel"),
        Binding("a", "note", "Add a note", id="trace.note"),
        Binding("right_square_bracket", "go(1, False)", "Next rollout", id="trace.next"),
        Binding("left_square_bracket", "go(-1, False)", "Previous rollout", id="trace.previous"),
        Binding("right_curly_bracket", "go(1, True)", "Next failure", id="trace.next_failure"),
        Binding("left_curly_bracket", "go(-1, True)", "Previous failure", id="trace.previous_failure"),
        Binding("escape", "back", "End the search, or go back", id="trace.back"),
        Binding("enter", "save_note", priority=True, system=True, id="trace.save_note"),
        Binding("enter", "open", "Read, fold or open the selected line", id="traces.open"),
        Binding("left,h", "side(True)", "Go to the outline", id="trace.to_outline"),
        Binding("right,l", "side(False)", "Go to the text", id="trace.to_text"),
    ]

    def __init__(
        self,
        watched: WatchedRun,
        rollout_id: int,
        neighbour: Callable[[int, int, bool], int | None],
        chosen_by: Filter | None = None,
    ) -> None:
        """`neighbour` takes a rollout's id, +1 or -1, and whether to stop only at failures.

        `chosen_by` is the dashboard's filter, which decides the message that each trace opens at.
        """
        super().__init__(panes=1)
        self.watched = watched
        self._source = RunSource(watched.folder)
        """A connection of its own, so that reading a long trace does not hold up the rows."""
        self._rollout_id = rollout_id
        self._attempt: int | None = None
        """The attempt on show, or None for whichever is current."""
        self._neighbour = neighbour
        self._read_for: object = None
        self._view: TraceView | None = None
        self._stream = ""
        self._chosen_by = chosen_by or Filter()
        self._writing = 0
        """How many labels and notes are on their way to the store."""
        self._title = TitleBar(self._draw_title)
        self._note = annotating.NoteBar()
        self._keys = KeyBar(self._hints)

    @property
    def row(self) -> RolloutRow:
        return self.watched.row(self._rollout_id)

    @property
    def selected(self) -> RolloutRow | None:
        return self.row if self._attempt is None else None

    @property
    def selected_trace(self) -> tuple[int, str] | None:
        view, section = self.pane.view, self.pane.selected
        if view and section and section.trace is not None and view.attempt.row.id == self._rollout_id:
            return section.trace, view.trace_names[section.trace]
        return None

    @property
    def is_settled(self) -> bool:
        return super().is_settled and not self._writing

    def say(self, answer: str) -> None:
        self._keys.say(answer)

    def compose(self) -> ComposeResult:
        yield from (self._title, self._tabs, self.pane, self._search, self._note, self._keys)

    def on_mount(self) -> None:
        self.watched.listeners.append(self.reload)
        self.bindings_updated_signal.subscribe(self, lambda _: self._keys.redraw())
        self.run_worker(self._follow_stream())

    async def on_unmount(self) -> None:
        self.watched.listeners.remove(self.reload)
        await asyncio.to_thread(self._source.close)

    async def load(self) -> None:
        said = self.watched.run and self.watched.run.last_annotation
        wanted = (self._rollout_id, self._attempt, self.row.seq, self.watched.is_over, said)
        if wanted != self._read_for or self._view is None:
            self._read_for = wanted
            try:
                view = await asyncio.to_thread(self._read, self._rollout_id, self._attempt)
            except StoreError as error:
                self._view = None
                self.pane.say(str(error), "error")
                self._title.redraw()
                return
            if self._view and view.attempt.row.turns != self._view.attempt.row.turns:
                self._stream = ""  # It has become a message.
            if self._view is None or view.attempt.row.id != self._view.attempt.row.id:
                self.pane.open_at(opening_for(view, self._chosen_by))
            self._view = view
        stream = self._stream if self._view.is_live else ""
        await self.pane.present(self._view, self.tab, self.watched.now, stream)
        self._title.redraw()
        self._keys.redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "save_note":
            return bool(self._note.display)
        if self._note.display and action in ("label", "note", "go", "search"):
            return False
        return all(base.check_action(self, action, parameters) for base in (TraceViewScreen, Forking))

    def open_attempt(self, number: int) -> None:
        self._attempt = None if number == self.row.attempt else number

    def action_back(self) -> None:
        if self._note.display:
            self.pane.take_focus()
            self._note.close()
        elif self.end_search():
            return
        elif self._attempt is None:
            self._leave()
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
        self.go_to(found)

    def action_label(self, value: Label) -> None:
        if (row := self._to_annotate()) is None:
            return
        try:
            label = label_for(row, value)
        except InputError as error:
            self.notify(str(error), title="Not labelled", severity="warning")
            return
        self._write(label, row)
        self.say(f"Labelled {row.name} {value}." if value else f"{row.name} has no label now.")
        self._labelled(value)

    def action_note(self) -> None:
        if row := self._to_annotate():
            self._keys.clear_answer()
            self._note.open(row)

    def action_save_note(self) -> None:
        self.pane.take_focus()
        row, text = self._note.close()
        if text.strip():
            self._write(note_for(row, text), row)

    def _read(self, rollout_id: int, attempt: int | None) -> TraceView:
        return read(self._source.reader(), rollout_id, attempt)

    def go_to(self, rollout_id: int) -> None:
        self._rollout_id, self._attempt, self._stream = rollout_id, None, ""
        self.reload()

    def _leave(self) -> None:
        self.dismiss(self._rollout_id)

    def _to_annotate(self) -> RolloutRow | None:
        """Return the row to annotate as it is on the screen, since a retry may just have replaced its replies."""
        if self._attempt is not None:
            self.notify("This is an earlier attempt. Esc returns to the one that counts.", severity="warning")
            return None
        view = self._view
        is_shown = view and view.is_current and view.attempt.row.id == self._rollout_id
        return view.attempt.row if view and is_shown else self.row

    def _labelled(self, value: Label) -> None:
        if value is None:
            return
        if (found := self._neighbour(self._rollout_id, 1, False)) is None:
            self.say(f"Labelled {self.row.name} {value}. There is no later rollout.")
        else:
            self.go_to(found)

    def _not_saved(self, rollout_id: int) -> None:
        """Called when a label could not be stored."""

    def _write(self, annotation: Annotation, row: RolloutRow) -> None:
        app, written = self.app, annotating.write(self.watched.folder, annotation, row.name)
        self._writing += 1

        async def report() -> None:
            if problem := await written:
                annotating.reported(problem)
                app.notify(problem, severity="error", timeout=20)
                self._keys.clear_answer()
                if annotation.kind == "label":
                    self._not_saved(row.id)
            self._writing, self._read_for = self._writing - 1, None
            self.watched.wake()
            self.reload()

        app.run_worker(report())

    async def _follow_stream(self) -> None:
        while True:
            asked, text = self._rollout_id, ""
            if self.row.phase is Phase.RUNNING and not self.watched.is_over and self.tab is Tab.MESSAGES:
                text = await self.watched.live_text(asked)
            if asked == self._rollout_id and text != self._stream:
                if not text.startswith(self._stream[:40]):
                    self._read_for = None  # A reply ended: show its message in the same paint.
                self._stream = text
                self.reload()
            await asyncio.sleep(_STREAM_SECONDS)

    def _draw_title(self, width: int, palette: Palette) -> list[Strip]:
        if (view := self._view) is None:
            return [NOTHING, NOTHING]
        lines = title.heading(view, title.rollout_name(view, palette), self.watched.now, width, palette)
        return lines + title.annotations_line(view, width, palette)

    def _offers(self) -> list[tuple[str, Hint]]:
        """Each hint, with the action that must be available for it to show."""
        paused = self.watched.run and self.watched.run.status == "paused"
        return [
            ("go", Hint("]", "next", 7, "right_square_bracket")),
            ("go", Hint("}", "failure", 3, "right_curly_bracket")),
            *[("label", Hint("P", "pass", 8)), ("label", Hint("F", "fail", 8))] * self.row.done,
            *self.stepping_in_hints(),
            ("source", Hint("C", "source", 8)),
            ("order", Hint("T", "tree" if self.pane.by_time else "by time", 8)),
            ("fork", Hint("B", "fork", 6 if self.row.turns > 1 else 0)),
            ("note", Hint("a", "note", 6)),
            ("raw", Hint("m", "markdown" if self.pane.text.document.is_raw else "raw", 7)),
            ("search", Hint("/", "search", 5)),
            ("outline", Hint("o", "outline", 2 if self.pane.has_class("-both") else 6)),
            ("fold", Hint("z", "fold", 3)),
            ("pause", Hint("p", "continue" if paused else "pause", 7 if paused else 4)),
            ("cancel", Hint("x", "cancel", 4)),
            ("retry", Hint("r", "retry", 2)),
            ("resume", Hint("R", "resume", 2)),
            ("concurrency", Hint("+/-", "at once", 1)),
            ("back", Hint("esc", "back", 9)),
        ]

    def _hints(self) -> tuple[list[Hint], list[Hint]]:
        if self._note.display:
            return [Hint("⏎", "save"), Hint("esc", "discard")], []
        if self._search.is_typed_in:
            return list(self._search.HINTS), []
        left = [hint for action, hint in self._offers() if self.check_action(action, ())]
        return left, HELP_AND_QUIT
