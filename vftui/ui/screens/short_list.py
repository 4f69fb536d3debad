"""A short list to pick one thing from."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import OptionList, Static


class Choices(OptionList):
    DEFAULT_CSS = """
    Choices, Choices:focus {
        max-height: 60vh;
        margin-top: 1;
        border: none;
        padding: 0;
        background-tint: transparent;
        text-wrap: nowrap;
        text-overflow: ellipsis;
        & > .option-list--option { padding: 0 1; }
        & > .option-list--option-highlighted { color: $foreground; background: $cursor; text-style: bold; }
    }
    Choices:nocolor > .option-list--option-highlighted, Choices:focus:nocolor > .option-list--option-highlighted {
        text-style: bold reverse;
    }
    """
    BINDINGS = [
        Binding("k", "cursor_up", "Previous choice", show=False, id="choices.up"),
        Binding("j", "cursor_down", "Next choice", show=False, id="choices.down"),
    ]

    def __init__(self, options: Sequence[Content], highlighted: int = 0) -> None:
        super().__init__(*options)
        self.highlighted = highlighted
        self.styles.height, self.styles.overflow_y = "auto", "auto"


class ShortList(ModalScreen[int | None]):
    """Dismisses with the index of the option, which must be clean."""

    DEFAULT_CLASSES = "dialog"
    DEFAULT_CSS = "ShortList .hint { color: $muted; margin-top: 1; }"
    BINDINGS = [Binding("escape", "dismiss(None)", "Close the list", id="choices.close")]

    def __init__(
        self, heading: str, options: Sequence[Content], verb: str, highlighted: int = 0, width: int = 46
    ) -> None:
        super().__init__()
        self._heading, self._verb, self._width = heading, verb, width
        self._choices = Choices(options, highlighted)

    def compose(self) -> ComposeResult:
        key = "bold $accent"
        with Vertical(classes="box") as dialog:
            dialog.styles.width = self._width
            yield Static(Content(self._heading), classes="heading")
            yield self._choices
            yield Static(
                Content.assemble(("⏎", key), f" {self._verb}   ", ("esc", key), " close"), classes="hint"
            )

    def on_option_list_option_selected(self, event: Choices.OptionSelected) -> None:
        self.dismiss(event.option_index)
