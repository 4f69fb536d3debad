"""The dialog that asks how to fork a rollout."""

from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from vftui.core.formatting import count_of
from vftui.core.text import one_line
from vftui.ui.dialogs.questions import LineInput


class ForkChoice(NamedTuple):
    say: str | None
    model: str | None
    times: int


class ForkDialog(ModalScreen[ForkChoice | None]):
    """Asks what to say, which model goes on, and how many times. Each may be left empty."""

    DEFAULT_CLASSES = "dialog"
    DEFAULT_CSS = """
    ForkDialog .body, ForkDialog .label, ForkDialog .hint { color: $muted; }
    ForkDialog Horizontal { height: 1; }
    ForkDialog .label { width: 7; }
    ForkDialog Horizontal:focus-within .label { color: $accent; text-style: bold; }
    ForkDialog Input { width: 1fr; }
    ForkDialog #problem { height: 1; color: $error; }
    """
    AUTO_FOCUS = "Input"
    BINDINGS = [
        Binding("escape", "dismiss(None)", id="fork.close"),
        Binding("down", "app.focus_next", id="fork.next"),
        Binding("up", "app.focus_previous", id="fork.previous"),
    ]

    def __init__(self, rollout: str, turn: int, turns: int, model: str) -> None:
        super().__init__()
        self._heading = f"Fork {one_line(rollout, 30)} after {turn} of {count_of(turns, 'turn')}"
        kept = (
            "The replies above the selected message are replayed for free." if turn else "No reply is kept."
        )
        self._detail = f"{kept} The model goes on from there in a new run, and is paid for that."
        self._inputs = {
            "say": LineInput("nothing"),
            "model": LineInput(one_line(model, 58)),
            "times": LineInput("1"),
        }

    def compose(self) -> ComposeResult:
        key = "bold $accent"
        with Vertical(classes="box"):
            yield Static(Content(self._heading), classes="heading")
            yield Static(self._detail, classes="body")
            for label, field in self._inputs.items():
                yield Horizontal(Static(label, classes="label"), field)
            yield Static(id="problem")
            hint = Content.assemble(("⏎", key), " fork   ", ("tab", key), " next   ", ("esc", key), " close")
            yield Static(hint, classes="hint")

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self.query_one("#problem", Static).update("")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        say, model, times = (field.value.strip() for field in self._inputs.values())
        times = times or "1"
        if times.isdecimal() and len(times) <= 4 and int(times):
            self.dismiss(ForkChoice(say or None, model or None, int(times)))
        else:
            self.query_one("#problem", Static).update("times must be a whole number from 1 to 9999.")
            self.set_focus(self._inputs["times"])
