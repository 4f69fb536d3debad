"""The bars at the foot of a screen: key hints, and the input for a filter or a search."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from rich.style import Style
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.dom import DOMNode
from textual.strip import Strip
from textual.timer import Timer
from textual.widgets import Input, Static

from vftui.core.text import one_line
from vftui.ui.strips import joined, shortened, span, spread
from vftui.ui.theme import Palette
from vftui.ui.widgets.cursor_view import CursorView
from vftui.ui.widgets.lines import Lines

_ANSWER_SECONDS = 3.0
_KEY_NAMES = {"⏎": "enter", "esc": "escape", "+/-": "plus", "/": "slash", "?": "question_mark", "↑↓": "down"}


class Hint(NamedTuple):
    key: str
    label: str
    priority: int = 0
    """The hint with the lowest is dropped first when the line is too short."""
    pressed: str | None = None
    """Textual's name for the key that a click presses, if `key` does not tell it."""


HELP_AND_QUIT = [Hint("?", "help"), Hint("q", "quit")]


class KeyBar(Lines):
    """Shows the left and right hints that `hints` returns, or for a moment the answer to a command."""

    DEFAULT_CSS = "KeyBar { background: $panel; }"

    def __init__(self, hints: Callable[[], tuple[list[Hint], list[Hint]]]) -> None:
        super().__init__(self._line)
        self._hints = hints
        self._answer: tuple[str, Timer] | None = None

    def say(self, answer: str) -> None:
        self.clear_answer()
        self._answer = one_line(answer), self.set_timer(_ANSWER_SECONDS, self.clear_answer)
        self.redraw()

    def clear_answer(self) -> None:
        if self._answer:
            self._answer[1].stop()
            self._answer = None
            self.redraw()

    def on_click(self, event: events.Click) -> None:
        if key := event.style.meta.get("key"):
            self.app.simulate_key(key)

    def _line(self, width: int, palette: Palette) -> list[Strip]:
        if self._answer:
            return [shortened(span(self._answer[0], palette.strong), width)]
        left, right = self._hints()
        while left and sum(len(hint.key) + len(hint.label) + 3 for hint in left + right) - 2 > width:
            left.remove(min(left, key=lambda hint: hint.priority))
        start, end = (joined([_drawn(hint, palette) for hint in side], 2) for side in (left, right))
        return [spread(start, end, width)]


class BindingsBar(KeyBar):
    """A key bar whose hints come from the screen's active bindings, or from a filter while it is typed."""

    def __init__(self, filter_bar: "FilterBar | None" = None) -> None:
        super().__init__(self._bound)
        self._filter_bar = filter_bar

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())

    def _bound(self) -> tuple[list[Hint], list[Hint]]:
        if self._filter_bar and self._filter_bar.is_typed_in:
            return list(FilterBar.HINTS), []
        hints: dict[str, Hint] = {}
        for place, (_, binding, enabled, _) in enumerate(self.screen.active_bindings.values()):
            if binding.show and enabled:
                hint = Hint(self.app.get_key_display(binding), binding.description, -place, binding.key)
                hints.setdefault(binding.action, hint)
        right = [hints.pop(action) for action in ("help", "quit") if action in hints]
        return list(hints.values()), right


@lru_cache(maxsize=128)
def _drawn(hint: Hint, palette: Palette) -> Strip:
    click = Style(meta={"key": hint.pressed or _KEY_NAMES.get(hint.key, hint.key)})
    key = span(hint.key, palette.heading + click)
    return key + span(f" {hint.label}", palette.muted + click)


class FilterBar(Horizontal):
    """An input for a filter or a search, with a count of matches. It is hidden until opened."""

    DEFAULT_CSS = """
    FilterBar {
        display: none;
        height: 1;
        padding: 0 1;
        #count { width: auto; padding-left: 2; }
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
        self._count = Static(id="count", markup=False)
        self._said: str | Content = ""

    @property
    def is_typed_in(self) -> bool:
        return self.screen.focused is self.input

    def compose(self) -> ComposeResult:
        yield from (Static("/", classes="prompt"), self.input, self._count)

    def open(self) -> None:
        self.display = True
        self.screen.set_focus(self.input)

    def show_if_in_use(self) -> None:
        self.display = bool(self.input.value) or self.is_typed_in

    def say(self, count: str | Content) -> None:
        if count != self._said:
            resized, self._said = len(count) != len(self._said), count
            self._count.update(count, layout=resized)


class FilterMixin(DOMNode):
    """The actions of a screen on which a filter bar narrows a table."""

    _filter: FilterBar
    _table: CursorView

    def on_input_submitted(self) -> None:
        self.screen.set_focus(self._table)

    def action_filter(self) -> None:
        self._filter.open()

    def action_move(self, lines: int) -> None:
        self._table.action_move(lines)

    def action_clear(self) -> None:
        self._filter.input.value = ""
        self.screen.set_focus(self._table)
        self._show_filter()

    def _show_filter(self) -> None:
        raise NotImplementedError
