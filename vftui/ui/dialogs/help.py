"""Pages of text, the help and the command palette. The last two are read from a screen's bindings."""

from dataclasses import dataclass
from typing import Any, Literal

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

Group = Literal["This screen", "Moving", "Everywhere"]
GROUPS: tuple[Group, ...] = ("This screen", "Everywhere", "Moving")


@dataclass(frozen=True)
class Action:
    what: str
    keys: list[str]
    group: Group
    node: DOMNode
    name: str
    available: bool


def actions_of(screen: Screen[Any]) -> list[Action]:
    """Also those that do not apply just now. Textual's own bindings have no id, and are left out."""
    app, focused = screen.app, screen.focused or screen
    actions: dict[str, Action] = {}
    for node in focused.ancestors_with_self:
        by_action: dict[tuple[str, str], list[Any]] = {}
        for _, binding in node._bindings:
            if binding.id and not binding.system and (what := binding.tooltip or binding.description):
                by_action.setdefault((what, binding.action), []).append(binding)
        for (what, name), bindings in by_action.items():
            available = bool(app._check_action_state(name, node))
            if isinstance(node, App) and not available:
                continue
            group: Group = "This screen"
            if _MOVING_KEYS.intersection(binding.key for binding in bindings):
                group = "Moving"
            elif isinstance(node, App):
                group = "Everywhere"
            keys = list(dict.fromkeys(app.get_key_display(binding) for binding in bindings))
            if what not in actions or (available and not actions[what].available):
                actions[what] = Action(what[0].upper() + what[1:], keys, group, node, name, available)
    return sorted(actions.values(), key=lambda action: GROUPS.index(action.group))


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


class PaletteScreen(Picker[Action | AppTheme, Action | AppTheme]):
    """A highlighted theme is tried on until the palette closes."""

    def __init__(self, below: Screen[Any]) -> None:
        super().__init__("Commands", "Search actions and themes")
        self._theme = below.app.theme
        actions = [action for action in actions_of(below) if action.name != "palette"]
        themes: list[Choice[Action | AppTheme]] = [
            Choice(f"Theme: {theme.title}", "in use" if name == self._theme else "", theme)
            for name, theme in below.app.available_themes.items()
            if isinstance(theme, AppTheme)
        ]
        self._all = [
            *(_choice(action) for action in actions if action.group != "Moving"),
            *themes,
            *(_choice(action) for action in actions if action.group == "Moving"),
        ]

    def on_mount(self) -> None:
        self.offer(self._all)

    def preview(self, value: Action | AppTheme | None) -> None:
        self.app.theme = value.name if isinstance(value, AppTheme) else self._theme

    def choose(self, value: Action | AppTheme) -> None:
        self.preview(value)
        self.dismiss(value)


def _choice(action: Action) -> Choice[Action | AppTheme]:
    return Choice(action.what, " ".join(action.keys), action, action.available)


class Page(Screen[None]):
    BINDINGS = [Binding("escape", "dismiss", "back", tooltip="Go back", id="page.back")]

    def __init__(self, heading: str, blocks: list[Block]) -> None:
        super().__init__()
        self._heading = heading
        self._blocks = blocks

    def compose(self) -> ComposeResult:
        text = TextView()
        text.show(self._blocks)
        yield from (
            TitleBar(lambda width, palette: [span(self._heading, palette.strong)]),
            text,
            BindingsBar(),
        )
