"""A dialog that narrows a list as the user types."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

from rich.cells import cell_len
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.fuzzy import FuzzySearch
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from vftui.core.text import one_line
from vftui.ui.strips import cell

Value = TypeVar("Value")
Result = TypeVar("Result")
_WIDTH = 72
_LINES_AROUND = 9
_EXACT_RANK = 1e9


@dataclass(frozen=True)
class Choice(Generic[Value]):
    label: str
    aside: str
    value: Value
    enabled: bool = True


class Picker(ModalScreen[Result | None], Generic[Value, Result]):
    """Base of the dialogs that search a list of choices. Subclasses call `offer` and define `choose`."""

    DEFAULT_CLASSES = "picker"
    AUTO_FOCUS = "Input"
    BINDINGS = [
        Binding("escape", "cancel", id="picker.cancel"),
        Binding("up", "list('cursor_up')", id="picker.up"),
        Binding("down,ctrl+n", "list('cursor_down')", id="picker.down"),
        Binding("pageup", "list('page_up')", id="picker.page_up"),
        Binding("pagedown", "list('page_down')", id="picker.page_down"),
    ]

    def __init__(self, heading: str, placeholder: str, when_empty: str = "") -> None:
        super().__init__()
        self._heading, self._when_empty = heading, when_empty
        self._choices: list[Choice[Value]] = []
        self._shown: list[Choice[Value]] = []
        self._search = FuzzySearch()
        self._input = Input(placeholder=placeholder, compact=True)
        self._input.cursor_blink = False
        self._options = OptionList(compact=True)
        self._options.can_focus = False
        self._nothing = Static(classes="nothing")

    def compose(self) -> ComposeResult:
        with Vertical(classes="box") as box:
            box.border_title, box.border_subtitle = self._heading, "↑↓ move   ⏎ choose   esc close"
            yield Horizontal(Static("›", classes="prompt"), self._input)
            yield from (self._options, self._nothing)

    def offer(self, choices: list[Choice[Value]], when_empty: str = "") -> None:
        self._choices, self._when_empty = choices, when_empty
        self._narrow()

    @abstractmethod
    def choose(self, value: Value) -> None: ...

    def preview(self, value: Value | None) -> None:
        """Called with the highlighted value, or with None when there is none."""

    def action_cancel(self) -> None:
        self.preview(None)
        self.dismiss(None)

    async def action_list(self, action: str) -> None:
        await self._options.run_action(action)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.action_cancel()

    def on_resize(self) -> None:
        self._lay_out(self._options.highlighted)

    def on_input_changed(self) -> None:
        self._narrow()

    def on_input_submitted(self) -> None:
        if self.is_active and (index := self._options.highlighted) is not None:
            self.choose(self._shown[index].value)

    def on_option_list_option_highlighted(self) -> None:
        if self.is_active and (index := self._options.highlighted) is not None:
            self.preview(self._shown[index].value)

    def on_option_list_option_selected(self) -> None:
        self.on_input_submitted()

    def _narrow(self) -> None:
        ranked = [(self._rank(choice), choice) for choice in self._choices]
        ranked.sort(key=lambda pair: (-pair[0], not pair[1].enabled))
        # Fuzzy matches are shown only when no choice contains the typed words.
        least = _EXACT_RANK if ranked and ranked[0][0] >= _EXACT_RANK else 0
        self._shown = [choice for rank, choice in ranked if rank and rank >= least]
        self._lay_out(0 if self._shown and self._shown[0].enabled else None)

    def _lay_out(self, highlighted: int | None) -> None:
        width = min(_WIDTH, self.app.size.width) - 6
        self._options.styles.max_height = max(3, self.app.size.height - _LINES_AROUND)
        self._options.set_options(_option(choice, width) for choice in self._shown)
        self._options.display, self._nothing.display = bool(self._shown), not self._shown
        self._nothing.update(Content("Nothing matches." if self._choices else self._when_empty))
        self._options.highlighted = highlighted
        if highlighted is None and self.is_active:
            self.preview(None)

    def _rank(self, choice: Choice[Value]) -> float:
        words, text = self._input.value.casefold().split(), f"{choice.label} {choice.aside}".casefold()
        if all(word in text for word in words):
            return _EXACT_RANK + (choice.enabled and text.startswith(" ".join(words)))
        return self._search.match("".join(words), choice.label[:100])[0]


def _option(choice: Choice[Value], width: int) -> Option:
    label = one_line(choice.label)
    aside = one_line(choice.aside, max(width // 3, width - cell_len(label) - 2))
    line = Content.assemble(cell(label, max(2, width - cell_len(aside) - 1)), " ", (aside, "not bold $muted"))
    return Option(line, disabled=not choice.enabled)
