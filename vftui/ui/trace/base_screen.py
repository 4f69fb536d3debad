"""The base of the screens that show traces, and its use of the clipboard and the pager."""

import asyncio
import tempfile
from collections.abc import Iterator
from typing import Any

from rich.style import Style
from textual import events
from textual.app import App
from textual.binding import Binding
from textual.content import Content
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input

from vftui.core.formatting import count_of
from vftui.core.text import one_line
from vftui.ui.document import MOST_MATCHES, Block, plain
from vftui.ui.other_programs import page
from vftui.ui.strips import NOTHING, span
from vftui.ui.theme import Palette
from vftui.ui.trace.content.opening import Opening
from vftui.ui.trace.content.tabs import Tab, count_in
from vftui.ui.trace.pane import TracePane
from vftui.ui.widgets.bars import BindingsBar, FilterBar
from vftui.ui.widgets.lines import Lines, WorkerMixin

# Its base64 form stays under the 100,000 bytes that many terminals allow an escape sequence.
_MOST_COPIED_BYTES = 74_000

_TABS = list(Tab)


async def _copy(app: App[Any], blocks: list[Block]) -> None:
    text = await asyncio.to_thread(plain, blocks)
    data = text.encode()
    if len(data) <= _MOST_COPIED_BYTES:
        app.copy_to_clipboard(text)
        app.notify(f"Copied {count_of(len(text), 'character')}.", timeout=2)
        return
    try:
        path = await asyncio.to_thread(_save, data)
    except OSError as error:
        app.notify(f"Too large for the clipboard, and it cannot be saved: {error}", severity="error")
        return
    app.copy_to_clipboard(path)
    app.notify(one_line(f"Too large for the clipboard. Saved as {path}, and copied that path."))


def _save(data: bytes) -> str:
    with tempfile.NamedTemporaryFile(prefix="vftui-", suffix=".txt", delete=False) as file:
        file.write(data)
    return file.name


class TraceViewScreen(Screen[int], WorkerMixin):
    """Gives one or two trace panes their tabs, search, folding and copying. Subclasses define `load`."""

    AUTO_FOCUS = "TextView"
    BINDINGS = [
        Binding("tab", "switch_tab(1)", "Next tab", show=False, id="traces.next_tab"),
        Binding("shift+tab", "switch_tab(-1)", "Previous tab", show=False, id="traces.previous_tab"),
        Binding("enter", "open", "Read, fold or open the selected line", show=False, id="traces.open"),
        Binding("o", "outline", "outline", tooltip="Switch between outline and text", id="traces.outline"),
        Binding("J", "step(1)", "Next message or section", show=False, id="traces.next_section"),
        Binding("K", "step(-1)", "Previous message or section", show=False, id="traces.previous_section"),
        Binding("z", "fold", "fold", tooltip="Fold or unfold this branch", id="traces.fold"),
        Binding("Z", "fold_all", "Fold or unfold every branch", show=False, id="traces.fold_all"),
        Binding(
            "T", "order", "order", tooltip="Show several traces as a tree, or by time", id="traces.order"
        ),
        Binding("m", "raw", "raw", tooltip="Switch between Markdown and raw text", id="traces.raw"),
        Binding("slash", "search", "search", tooltip="Search this tab", id="traces.search"),
        Binding("n", "move(1)", "Next match", show=False, id="traces.next_match"),
        Binding("N", "move(-1)", "Previous match", show=False, id="traces.previous_match"),
        Binding("y", "copy", "Copy the selected message or section", show=False, id="traces.copy"),
        Binding("Y", "copy_all", "Copy the whole tab", show=False, id="traces.copy_all"),
        Binding("v", "pager", "Open the whole tab in $PAGER", show=False, id="traces.pager"),
        *(
            Binding(str(at + 1), f"tab({at})", f"{tab} tab", show=False, id=f"traces.tab_{tab.lower()}")
            for at, tab in enumerate(_TABS)
        ),
    ]

    def __init__(self, panes: int) -> None:
        super().__init__()
        self.tab = Tab.MESSAGES
        self.panes = [TracePane(self.pane_changed, self.action_open) for _ in range(panes)]
        self.pane = self.panes[0]
        """The pane that keys act on."""
        self._stale = asyncio.Event()
        self._loading = True
        self._width = 0
        self._offered: object = None
        self._tab_ends: list[int] = []
        self._tabs = Lines(self._draw_tabs)
        self._search = FilterBar("search this tab")
        self._query = self._search.input
        self._query.max_length, self._query.select_on_focus = 200, True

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
        """Close the search, and return whether one was open."""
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
        for pane in self.panes if event.input is self._query else ():
            pane.search(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip():
            self.pane.take_focus()
        else:
            self.end_search()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("fold", "fold_all"):
            return self.pane.has_branches
        if action == "order":
            return self.tab is Tab.MESSAGES and any(
                pane.view and pane.view.has_several_traces for pane in self.panes
            )
        if action == "search":
            return not self._search.is_typed_in
        return self.pane.tab.has_outline if action == "outline" else True

    def action_tab(self, index: int) -> None:
        self.tab = _TABS[index % len(_TABS)]
        self._tabs.redraw()
        self.reload()

    def action_switch_tab(self, step: int) -> None:
        self.action_tab(_TABS.index(self.tab) + step)

    def action_open(self) -> None:
        if not (section := self.pane.selected):
            return
        if section.opens is not None:
            self.open_attempt(section.opens)
            self.action_tab(0)
        elif section.cites:
            self.pane.open_at(Opening(section.cites))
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

    def action_order(self) -> None:
        by_time = not self.pane.by_time
        for pane in self.panes:
            pane.order_by_time(by_time)
        self.reload()

    def action_raw(self) -> None:
        is_raw = not self.pane.text.document.is_raw
        for pane in self.panes:
            pane.text.set_raw(is_raw)
        self.refresh_bindings()

    def action_search(self) -> None:
        self._search.open()

    def action_move(self, step: int) -> None:
        self.pane.text.step_match(step)

    def action_copy(self) -> None:
        if section := self.pane.selected:
            self.run_worker(_copy(self.app, section.body or [section.heading]))

    def action_copy_all(self) -> None:
        self.run_worker(_copy(self.app, self.pane.blocks()))

    async def action_pager(self) -> None:
        page(self.app, await asyncio.to_thread(plain, self.pane.blocks(), margins=True))

    async def _keep_current(self) -> None:
        while True:
            self._stale.clear()
            self._loading = True
            await self.load()
            self._tabs.redraw()
            self._loading = False
            await self._stale.wait()

    def pane_changed(self) -> None:
        self._search.say(self._match_count())
        if self._width != self.pane.size.width:
            self._width = self.pane.size.width
            self.reload()
        if self._offered != (
            offered := (self.pane.tab, self.pane.has_branches, self.check_action("order", ()))
        ):
            self._offered = offered
            self.refresh_bindings()

    def _draw_tabs(self, width: int, palette: Palette) -> list[Strip]:
        view, line = self.pane.view, NOTHING
        self._tab_ends = []
        counts = [f"·{found}" if view and (found := count_in(tab, view)) else "" for tab in _TABS]
        # The room for each tab's number and the gap after it. The last gap may be cut off.
        spare = (width + 1 - sum(map(len, [*_TABS, *counts]))) // len(_TABS)
        has_numbers = spare >= 3
        gap = " " * min(3, max(1, spare - 2 * has_numbers))
        for number, (tab, count) in enumerate(zip(_TABS, counts, strict=True), 1):
            style = palette.accent + Style(bold=True, underline=True) if tab is self.tab else palette.muted
            if has_numbers:
                line += span(f"{number} ", palette.faint)
            line += span(tab, style) + span(count, palette.warning)
            line += span(gap, palette.text)
            self._tab_ends.append(line.cell_length - 1)
        return [line]

    def _match_count(self) -> Content:
        text = self.pane.text
        if not self._query.value.strip():
            return Content()
        if not (count := len(text.document.matches)):
            return (
                Content.styled("searching…", "$muted")
                if text.is_busy
                else Content.styled("no match", "$warning")
            )
        total = f"{count:,}{'+' * (count == MOST_MATCHES)}"
        found = f"{total} found" if text.match is None else f"{text.match + 1:,} of {total}"
        return Content.assemble((found, "bold"), ("  n next  N previous", "$muted"))
