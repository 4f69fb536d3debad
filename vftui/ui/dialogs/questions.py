"""Dialogs that ask one question: which of a few things, whether to go ahead, and what to do on quitting."""

from collections.abc import Sequence
from typing import Literal

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Input, OptionList, Static

from vftui.core.text import clean

Answer = Literal["leave", "stop"]


class Choices(OptionList):
    DEFAULT_CSS = """
    Choices, Choices:focus {
        max-height: 60vh;
        margin-top: 1;
        border: none;
        padding: 0;
        background-tint: transparent;
        text-overflow: ellipsis;
        & > .option-list--option { padding: 0 1; }
        & > .option-list--option-highlighted { color: $foreground; }
    }
    """
    BINDINGS = [
        Binding("k", "cursor_up", "Previous choice", show=False, id="choices.up"),
        Binding("j", "cursor_down", "Next choice", show=False, id="choices.down"),
    ]

    def __init__(self, options: Sequence[Content], highlighted: int = 0) -> None:
        super().__init__(*options)
        self.highlighted = highlighted
        self.styles.overflow_y = "auto"


class ShortList(ModalScreen[int | None]):
    """Offers a few options, which must be cleaned text, and dismisses with the index of the chosen one."""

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
            hint = Content.assemble(("⏎", key), f" {self._verb}   ", ("esc", key), " close")
            yield Static(hint, classes="hint")

    def on_option_list_option_selected(self, event: Choices.OptionSelected) -> None:
        self.dismiss(event.option_index)


class Confirm(ModalScreen[bool]):
    """Asks a yes-or-no question, with the focus on no."""

    DEFAULT_CLASSES = "dialog"
    AUTO_FOCUS = "#no"
    BINDINGS = [
        Binding("y", "dismiss(True)", id="confirm.yes"),
        Binding("n,escape", "dismiss(False)", id="confirm.no"),
        Binding("left,right,h,l", "app.focus_next", id="confirm.other"),
    ]

    def __init__(self, question: str, detail: str, *, yes: str, no: str) -> None:
        super().__init__()
        self._question, self._detail = question, detail
        self._answers = {"yes": yes, "no": no}

    def compose(self) -> ComposeResult:
        with Vertical(classes="box"):
            yield Static(Content(clean(self._question)), classes="heading")
            yield Static(Content(clean(self._detail)), classes="body")
            with Horizontal(classes="buttons"):
                for name, label in self._answers.items():
                    yield Button(Content.assemble((name[0], "$accent"), f" {label}"), id=name, compact=True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "yes")


_CHOICES: list[tuple[Answer | None, str, str]] = [
    ("leave", "l", "Leave it running[$muted]\n     It goes on spending. Come back with vftui browse.[/]"),
    ("stop", "s", "Stop it[$muted]\n     Calls in flight are saved. Go on with vftui resume.[/]"),
    (None, "esc", "Keep watching"),
]


class QuitDialog(ModalScreen[Answer | None]):
    """Asks whether to stop a live run or leave it running when the user quits."""

    DEFAULT_CLASSES = "dialog"
    BINDINGS = [
        Binding("l", "dismiss('leave')", "Quit, and leave the run going", id="quit.leave"),
        Binding("s", "dismiss('stop')", "Stop the run and quit", id="quit.stop"),
        Binding("escape", "dismiss(None)", "Keep watching", id="quit.stay"),
    ]

    def compose(self) -> ComposeResult:
        with Vertical(classes="box") as box:
            box.styles.width = 66
            yield Static("Quit while the run is live?", classes="heading")
            yield Choices([Content.from_markup(f"[b $accent]{key:5}[/]{text}") for _, key, text in _CHOICES])

    def on_option_list_option_selected(self, event: Choices.OptionSelected) -> None:
        self.dismiss(_CHOICES[event.option_index][0])


class LineInput(Input):
    """An input that joins the lines of a paste, of which Textual's keeps only the first."""

    def __init__(self, placeholder: str) -> None:
        super().__init__(placeholder=placeholder, compact=True)
        self.cursor_blink = self.select_on_focus = False

    def on_paste(self, event: events.Paste) -> None:
        event.text = " ".join(event.text.splitlines())
