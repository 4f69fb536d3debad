"""The line that a filter is typed into, with its count of matches."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Input, Static

from vftui.ui.widgets.key_bar import Hint


def slash_key(action: str, what: str, id: str) -> Binding:
    """With priority, or the next keys of a quick typist would miss the input that it opens.

    So the action must not be available while that input has the focus, or a slash could not be typed.
    """
    return Binding("slash", action, action, tooltip=what, priority=True, id=id)


class FilterBar(Horizontal):
    DEFAULT_CSS = """
    FilterBar {
        display: none;
        height: 1;
        padding: 0 1;
        Static { width: auto; }
        #prompt { color: $accent; text-style: bold; padding-right: 1; }
        #count { padding-left: 2; }
        Input, Input:focus {
            width: 1fr;
            background: $background;
            background-tint: transparent;
            & > .input--placeholder { color: $muted; }
        }
    }
    """
    BINDINGS = [
        Binding("up", "screen.move(-1)", "Previous match", show=False, id="filter.up"),
        Binding("down", "screen.move(1)", "Next match", show=False, id="filter.down"),
    ]
    HINTS = (Hint("⏎", "keep"), Hint("↑↓", "move"), Hint("esc", "clear"))

    def __init__(self, placeholder: str) -> None:
        super().__init__()
        self.input = Input(placeholder=placeholder, compact=True)
        self.input.cursor_blink = self.input.select_on_focus = False
        self._count = Static(id="count")
        self._said = ""

    @property
    def is_typed_in(self) -> bool:
        return self.screen.focused is self.input

    def compose(self) -> ComposeResult:
        yield from (Static("/", id="prompt"), self.input, self._count)

    def open(self) -> None:
        self.display = True
        self.screen.set_focus(self.input)

    def show_if_in_use(self) -> None:
        self.display = bool(self.input.value) or self.is_typed_in

    def say(self, count: str) -> None:
        if count != self._said:
            resized, self._said = len(count) != len(self._said), count
            self._count.update(Content(count), layout=resized)
