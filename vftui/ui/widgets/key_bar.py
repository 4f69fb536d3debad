"""A screen's last line: the keys that apply now and fit, or the engine's answer to one."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from rich.style import Style
from textual import events
from textual.strip import Strip
from textual.timer import Timer

from vftui.core.text import one_line
from vftui.ui.strips import joined, shortened, span, spread
from vftui.ui.theme import Palette
from vftui.ui.widgets.lines import Lines

_ANSWER_SECONDS = 3.0
_KEY_NAMES = {"⏎": "enter", "esc": "escape", "+/-": "plus", "/": "slash", "?": "question_mark", "↑↓": "down"}


class Hint(NamedTuple):
    key: str
    label: str
    priority: int = 0
    """The lowest goes first when the line is short."""
    pressed: str | None = None
    """Textual's name for the key that a click presses, if `key` does not tell it."""


class KeyBar(Lines):
    DEFAULT_CSS = "KeyBar { background: $panel; }"

    def __init__(self, hints: Callable[[], tuple[list[Hint], list[Hint]]]) -> None:
        """`hints` gives those for the left of the line, and those for its right."""
        super().__init__(self._line)
        self._hints = hints
        self._answer: tuple[str, Timer] | None = None

    def say(self, answer: str) -> None:
        self.hush()
        self._answer = one_line(answer), self.set_timer(_ANSWER_SECONDS, self.hush)
        self.redraw()

    def hush(self) -> None:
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
    """For a screen whose bindings say it all."""

    def __init__(self) -> None:
        super().__init__(self._bound)

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())

    def _bound(self) -> tuple[list[Hint], list[Hint]]:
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
    key = span(hint.key, palette.accent + Style(bold=True) + click)
    return key + span(f" {hint.label}", palette.muted + click)
