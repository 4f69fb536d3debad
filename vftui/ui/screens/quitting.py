"""Asks what should become of a live run when the app closes."""

from typing import Literal

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from vftui.ui.screens.short_list import Choices

Answer = Literal["leave", "stop"]

_CHOICES: list[tuple[Answer | None, str, str, str]] = [
    ("leave", "l", "Leave it running", "It goes on spending. Come back with vftui browse."),
    ("stop", "s", "Stop it", "Calls in flight are saved. Go on with vftui resume."),
    (None, "esc", "Keep watching", ""),
]


class QuitDialog(ModalScreen[Answer | None]):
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
            yield Choices(
                [
                    Content.assemble(
                        (f"{key:5}", "bold $accent"), label, (detail and f"\n     {detail}", "$muted")
                    )
                    for _, key, label, detail in _CHOICES
                ]
            )

    def on_option_list_option_selected(self, event: Choices.OptionSelected) -> None:
        self.dismiss(_CHOICES[event.option_index][0])
