"""The line that a filter is typed into, with its count of matches."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Input, Static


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

    def __init__(self) -> None:
        super().__init__()
        self.input = Input(placeholder="phase:error  reward<1  !stop:max_turns  or any words", compact=True)
        self.input.cursor_blink = self.input.select_on_focus = False
        self._count = Static(id="count")
        self._said = ""

    def compose(self) -> ComposeResult:
        yield from (Static("/", id="prompt"), self.input, self._count)

    def say(self, count: str) -> None:
        if count != self._said:
            resized, self._said = len(count) != len(self._said), count
            self._count.update(Content(count), layout=resized)
