"""The keys of the screen below."""

from typing import Any

from rich.cells import cell_len
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen, Screen
from textual.widgets import Static

from vftui.ui.actions import GROUPS, Group, actions_of


class HelpScreen(ModalScreen[None]):
    AUTO_FOCUS = "VerticalScroll"
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (120, "wide")]
    BINDINGS = [
        Binding("escape,question_mark,f1,q", "dismiss", id="help.close"),
        Binding("j", "scroll('scroll_down')", id="help.down"),
        Binding("k", "scroll('scroll_up')", id="help.up"),
        Binding("space", "scroll('page_down')", id="help.page_down"),
        Binding("g", "scroll('scroll_home')", id="help.top"),
        Binding("G", "scroll('scroll_end')", id="help.end"),
    ]

    def __init__(self, below: Screen[Any]) -> None:
        super().__init__()
        self._actions = actions_of(below)
        self._note = below.HELP

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="box") as box:
            box.border_title, box.border_subtitle = "Keys", "↑↓ scroll   esc close"
            with Container(classes="columns"):
                with Vertical():
                    yield from self._section(GROUPS[0])
                    if self._note:
                        yield Static(Content(self._note.strip()), classes="note")
                with Vertical():
                    for group in GROUPS[1:]:
                        yield from self._section(group)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.dismiss()

    async def action_scroll(self, action: str) -> None:
        await self.query_one(VerticalScroll).run_action(action)

    def _section(self, group: Group) -> ComposeResult:
        width = max(cell_len(" ".join(action.keys)) for action in self._actions) + 2
        actions = [action for action in self._actions if action.group == group]
        if actions:
            yield Static(group, classes="section")
        for action in actions:
            keys = Static(Content(" ".join(action.keys)), classes="keys")
            keys.styles.width = width
            yield Horizontal(keys, Static(Content(action.what)), classes="" if action.available else "idle")
