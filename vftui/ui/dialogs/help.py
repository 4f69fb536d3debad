"""The help and the command palette, both built from a screen's bindings, and a plain page of text."""

from collections.abc import Iterable
from dataclasses import dataclass

from rich.cells import cell_len
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Container, Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.dom import DOMNode
from textual.screen import ModalScreen, Screen
from textual.widgets import Static

from vftui.ui.dialogs.picker import Choice, Picker
from vftui.ui.document import Block
from vftui.ui.strips import span
from vftui.ui.theme import AppTheme
from vftui.ui.widgets.bars import BindingsBar
from vftui.ui.widgets.lines import TitleBar
from vftui.ui.widgets.text_view import TextView

_MOVING_KEYS = {"up", "down", "left", "right", "pageup", "pagedown", "home", "end", "ctrl+u", "ctrl+d"}
_GROUPS = ("This screen", "Steering", "Everywhere", "Moving")


@dataclass(frozen=True)
class Action:
    what: str
    keys: str
    group: str
    node: DOMNode
    name: str
    available: bool


def actions_of(bindings: Iterable[tuple[DOMNode, Binding, bool]]) -> list[Action]:
    """Group bindings, each with its owner and whether it is available, into actions in the help's order."""
    grouped: dict[tuple[DOMNode, str, str, bool], list[Binding]] = {}
    for node, binding, available in bindings:
        what = binding.tooltip or binding.description
        # Textual's own bindings have no id.
        if what and binding.id and not binding.system and (available or not isinstance(node, App)):
            grouped.setdefault((node, what, binding.action, available), []).append(binding)
    actions: dict[str, Action] = {}
    for (node, what, name, available), bound in grouped.items():
        moves = _MOVING_KEYS.intersection(binding.key for binding in bound)
        own = "Steering" if str(bound[0].id).startswith("run.") else "This screen"
        group = "Moving" if moves else "Everywhere" if isinstance(node, App) else own
        keys = " ".join(dict.fromkeys(map(node.app.get_key_display, bound)))
        if what not in actions or (available and not actions[what].available):
            actions[what] = Action(what[0].upper() + what[1:], keys, group, node, name, available)
    return sorted(actions.values(), key=lambda action: _GROUPS.index(action.group))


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

    def __init__(self, actions: list[Action], note: str | None) -> None:
        super().__init__()
        self._actions, self._note = actions, note

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="box") as box:
            box.border_title, box.border_subtitle = "Keys", "↑↓ scroll   esc close"
            with Container(classes="columns"):
                with Vertical():
                    yield from self._section(_GROUPS[0])
                    if self._note:
                        yield Static(Content(self._note.strip()), classes="note")
                with Vertical():
                    for group in _GROUPS[1:]:
                        yield from self._section(group)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.dismiss()

    async def action_scroll(self, action: str) -> None:
        await self.query_one(VerticalScroll).run_action(action)

    def _section(self, group: str) -> ComposeResult:
        width = max(cell_len(action.keys) for action in self._actions) + 2
        actions = [action for action in self._actions if action.group == group]
        if actions:
            yield Static(group, classes="section")
        for action in actions:
            keys = Static(Content(action.keys), classes="keys")
            keys.styles.width = width
            yield Horizontal(keys, Static(Content(action.what)), classes="" if action.available else "idle")


class PaletteScreen(Picker[Action | AppTheme, Action | AppTheme]):
    """Searches the actions and the themes. A highlighted theme is applied until the palette closes."""

    def __init__(self, actions: list[Action]) -> None:
        super().__init__("Commands", "Search actions and themes")
        self._theme = self.app.theme
        self._actions = [action for action in actions if action.name != "palette"]

    def on_mount(self) -> None:
        choices = [Choice[Action | AppTheme](one.what, one.keys, one, one.available) for one in self._actions]
        first_move = sum(action.group != "Moving" for action in self._actions)
        choices[first_move:first_move] = [
            Choice(f"Theme: {theme.title}", "in use" if name == self._theme else "", theme)
            for name, theme in self.app.available_themes.items()
            if isinstance(theme, AppTheme)
        ]
        self.offer(choices)

    def preview(self, value: Action | AppTheme | None) -> None:
        self.app.theme = value.name if isinstance(value, AppTheme) else self._theme

    def choose(self, value: Action | AppTheme) -> None:
        self.preview(value)
        self.dismiss(value)


class Page(Screen[None]):
    BINDINGS = [Binding("escape", "dismiss", "back", tooltip="Go back", id="page.back")]

    def __init__(self, heading: str, blocks: list[Block]) -> None:
        super().__init__()
        self._heading, self._blocks = heading, blocks

    def compose(self) -> ComposeResult:
        title, text = TitleBar(lambda width, palette: [span(self._heading, palette.strong)]), TextView()
        text.show(self._blocks)
        yield from (title, text, BindingsBar())
