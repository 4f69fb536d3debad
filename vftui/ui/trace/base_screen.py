"""What every screen of traces has: tabs, search, folding, copying and the pager."""

import asyncio
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Any

from rich.style import Style
from textual import events
from textual.app import App, SuspendNotSupported
from textual.binding import Binding
from textual.containers import Horizontal
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input

from vftui.core.formatting import count_of
from vftui.core.text import one_line
from vftui.ui.document import MOST_MATCHES, Block, plain
from vftui.ui.strips import NOTHING, span, spread
from vftui.ui.theme import Palette
from vftui.ui.trace.pane import TracePane
from vftui.ui.trace.tabs import Tab, count_in
from vftui.ui.widgets.bars import BindingsBar, slash_key
from vftui.ui.widgets.lines import Lines, WorkerMixin

# Its base64 form stays under the 100,000 bytes that many terminals allow an escape sequence.
_MOST_COPIED_BYTES = 74_000

_TABS = list(Tab)


async def copy(app: App[Any], text: str) -> None:
    data = text.encode()
    if len(data) <= _MOST_COPIED_BYTES:
        app.copy_to_clipboard(text)
        app.notify(f"Copied {count_of(len(text), 'character')}.", timeout=2)
        return
    try:
        path = await asyncio.to_thread(_saved, data)
    except OSError as error:
        _complain(app, f"Too large for the clipboard, and it cannot be saved: {error}")
        return
    app.copy_to_clipboard(path)
    app.notify(one_line(f"Too large for the clipboard. Saved as {path}, and copied that path."))


def page(app: App[Any], text: str) -> None:
    pager = os.environ.get("PAGER", "").strip() or "less"
    try:
        with app.suspend():
            problem = _run_pager(pager, text)
    except SuspendNotSupported:
        problem = "this terminal cannot be handed over"
    if problem:
        _complain(app, f"Cannot run the pager '{pager}': {problem}. Set PAGER to one that works.")


def _run_pager(pager: str, text: str) -> str | None:
    """Returns what went wrong: an error raised here would leave the app suspended."""
    try:
        process = subprocess.Popen(shlex.split(pager), stdin=subprocess.PIPE)
    except (OSError, ValueError) as error:
        return getattr(error, "strerror", None) or str(error)
    # Ctrl+C in the pager reaches the app too, where it would stop the run.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        process.communicate(text.encode() + b"\n")
    finally:
        signal.signal(signal.SIGINT, handler)
    return None


def _saved(data: bytes) -> str:
    with tempfile.NamedTemporaryFile(prefix="vftui-", suffix=".txt", delete=False) as file:
        file.write(data)
    return file.name


def _complain(app: App[Any], problem: str) -> None:
    app.notify(one_line(problem, 400), severity="error")


class TraceViewScreen(Screen[int], WorkerMixin):
    AUTO_FOCUS = "TextView"
    DEFAULT_CSS = """
    TraceViewScreen #search { height: 1; display: none; }
    TraceViewScreen #search Input { width: 1fr; background: $background; background-tint: transparent; }
    TraceViewScreen #slash { width: 3; }
    TraceViewScreen #found { width: 40; }
    """
    BINDINGS = [
        Binding("tab", "turn(1)", "Next tab", show=False, id="reading.next_tab"),
        Binding("shift+tab", "turn(-1)", "Previous tab", show=False, id="reading.previous_tab"),
        *(
            Binding(str(at + 1), f"tab({at})", f"{tab} tab", show=False, id=f"reading.tab_{tab.lower()}")
            for at, tab in enumerate(_TABS)
        ),
        Binding("enter", "open", "Read, fold or open the selected line", show=False, id="reading.open"),
        Binding("o", "outline", "outline", tooltip="Switch between outline and text", id="reading.outline"),
        Binding("J", "step(1)", "Next message or section", show=False, id="reading.next_section"),
        Binding("K", "step(-1)", "Previous message or section", show=False, id="reading.previous_section"),
        Binding("z", "fold", "fold", tooltip="Fold or unfold this branch", id="reading.fold"),
        Binding("Z", "fold_all", "Fold or unfold every branch", show=False, id="reading.fold_all"),
        slash_key("search", "Search this tab", "reading.search"),
        Binding("n", "match(1)", "Next match", show=False, id="reading.next_match"),
        Binding("N", "match(-1)", "Previous match", show=False, id="reading.previous_match"),
        Binding("y", "copy", "Copy the selected message or section", show=False, id="reading.copy"),
        Binding("Y", "copy_all", "Copy the whole tab", show=False, id="reading.copy_all"),
        Binding("v", "pager", "Open the whole tab in $PAGER", show=False, id="reading.pager"),
    ]

    def __init__(self, panes: int) -> None:
        super().__init__()
        self.tab = Tab.MESSAGES
        self.panes = [TracePane(self.pane_changed, self.action_open) for _ in range(panes)]
        self.pane = self.panes[0]
        """The one that keys act on."""
        self._stale = asyncio.Event()
        self._loading = True
        self._width = 0
        self._offered: object = None
        self._tab_ends: list[int] = []
        self._tabs = Lines(self._draw_tabs)
        self._query = Input(placeholder="search this tab", compact=True, max_length=200)
        self._found = Lines(self._draw_found)
        slash = Lines(lambda width, palette: [span("/", palette.accent)])
        slash.id, self._found.id = "slash", "found"
        self._search = Horizontal(slash, self._query, self._found, id="search")

    @property
    def is_settled(self) -> bool:
        """Whether all that was asked for has been read and wrapped."""
        return not (self._loading or self._stale.is_set() or any(pane.text.is_busy for pane in self.panes))

    async def load(self) -> None:
        """Bring the panes up to date. Called whenever something may have changed."""
        raise NotImplementedError

    def open_attempt(self, number: int) -> None:
        raise NotImplementedError

    def reload(self) -> None:
        self._stale.set()

    def foot(self) -> Iterator[Widget]:
        yield from (self._search, BindingsBar())

    def end_search(self) -> bool:
        """Whether there was one to end."""
        if not self._search.display:
            return False
        self._query.value = ""
        self.pane.take_focus()
        self._search.display = False
        return True

    def on_mount(self) -> None:
        self.run_worker(self._keep_current())

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._tabs and (at := sum(end < event.x for end in self._tab_ends)) < len(_TABS):
            self.action_tab(at)

    def on_input_changed(self, event: Input.Changed) -> None:
        for pane in self.panes:
            pane.search(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip():
            self.pane.take_focus()
        else:
            self.end_search()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("fold", "fold_all"):
            return self.pane.has_branches
        if action == "search":
            return self.focused is not self._query
        return self.pane.tab.has_outline if action == "outline" else True

    def action_tab(self, index: int) -> None:
        self.tab = _TABS[index % len(_TABS)]
        self._tabs.redraw()
        self.reload()

    def action_turn(self, step: int) -> None:
        self.action_tab(_TABS.index(self.tab) + step)

    def action_open(self) -> None:
        if not (section := self.pane.selected):
            return
        if section.opens is not None:
            self.open_attempt(section.opens)
            self.action_tab(0)
        elif section.folds:
            self.pane.toggle_fold()
        else:
            self.pane.take_focus(outline=False)

    def action_outline(self) -> None:
        self.pane.toggle_outline()

    def action_step(self, step: int) -> None:
        self.pane.outline.action_move(step)

    def action_fold(self) -> None:
        self.pane.toggle_fold()

    def action_fold_all(self) -> None:
        self.pane.toggle_all_folds()

    def action_search(self) -> None:
        self._search.display = True
        self.set_focus(self._query)

    def action_match(self, step: int) -> None:
        self.pane.text.step_match(step)

    def action_copy(self) -> None:
        if section := self.pane.selected:
            self.run_worker(self._copy(section.body or [section.heading]))

    def action_copy_all(self) -> None:
        self.run_worker(self._copy(self.pane.blocks()))

    async def action_pager(self) -> None:
        page(self.app, await asyncio.to_thread(plain, self.pane.blocks(), margins=True))

    async def _copy(self, blocks: list[Block]) -> None:
        await copy(self.app, await asyncio.to_thread(plain, blocks))

    async def _keep_current(self) -> None:
        while True:
            self._stale.clear()
            self._loading = True
            await self.load()
            self._tabs.redraw()
            self._loading = False
            await self._stale.wait()

    def pane_changed(self) -> None:
        self._found.redraw()
        if self._width != self.pane.size.width:
            self._width = self.pane.size.width
            self.reload()
        if self._offered != (offered := (self.pane.tab, self.pane.has_branches)):
            self._offered = offered
            self.refresh_bindings()

    def _draw_tabs(self, width: int, palette: Palette) -> list[Strip]:
        view, line = self.pane.view, NOTHING
        self._tab_ends = []
        for number, tab in enumerate(_TABS, 1):
            count = count_in(tab, view) if view else 0
            style = palette.accent + Style(bold=True, underline=True) if tab is self.tab else palette.muted
            if width >= 78:
                line += span(f"{number} ", palette.faint)
            line += span(tab, style) + span(f"·{count}" if count else "", palette.warning)
            line += span("   " if width >= 98 else "  " if width >= 64 else " ", palette.text)
            self._tab_ends.append(line.cell_length - 1)
        return [line]

    def _draw_found(self, width: int, palette: Palette) -> list[Strip]:
        text = self.pane.text
        count = len(text.document.matches)
        if not self._query.value.strip():
            return []
        if not count:
            found = span("searching…", palette.muted) if text.is_busy else span("no match", palette.warning)
        else:
            total = f"{count:,}{'+' * (count == MOST_MATCHES)}"
            found = span(
                f"{total} found" if text.match is None else f"{text.match + 1:,} of {total}", palette.strong
            )
            found += span("  n next  N previous", palette.muted)
        return [spread(NOTHING, found, width)]
