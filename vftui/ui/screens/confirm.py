"""Asks before something that is hard to undo."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from vftui.core.text import clean


class Confirm(ModalScreen[bool]):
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
