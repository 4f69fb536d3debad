"""Starts an engine, and says what it is doing until its run exists."""

import threading
from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from vftui.control.launch import EngineProcess, EngineSpec
from vftui.core.errors import InputError
from vftui.core.secrets import redact
from vftui.core.text import clean, one_line
from vftui.store.run_folders.folder import RunFolder

_MOST_CHARACTERS = 8000


class StartingScreen(ModalScreen[RunFolder | None]):
    """Starts an engine. Dismisses with its run, or with None if it refused or the user cancelled."""

    DEFAULT_CLASSES = "dialog"
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS = [
        Binding("escape", "close", "Cancel, or close", id="starting.close"),
        Binding("enter", "acknowledge", show=False, system=True, id="starting.acknowledge"),
    ]

    def __init__(self, spec: EngineSpec) -> None:
        super().__init__()
        self._spec = spec
        self._launch: EngineProcess | None = None
        """Set only while an engine is starting."""
        self._cancelled = False

    def compose(self) -> ComposeResult:
        spec = self._spec
        subject = Path(spec.resume or spec.rescore or next(iter(spec.arguments), "")).name
        with Vertical(classes="box"):
            heading = f"{'Resuming' if spec.resume else 'Starting'} {one_line(subject)}"
            heading = f"Forking {one_line(spec.rollout)}" if spec.fork else heading
            yield Static(Content(heading), classes="heading")
            with VerticalScroll(classes="body"):
                yield Static("Starting the engine…", id="said")
            with Horizontal(classes="buttons"):
                yield Button(Content.assemble(("esc", "$accent"), " cancel"), compact=True)

    def on_mount(self) -> None:
        try:
            self._launch = EngineProcess(self._spec)
        except OSError as error:
            self.call_later(self._ended, error)
            return
        # Not a worker: quitting the app would wait for it.
        threading.Thread(target=self._wait, args=[self._launch], daemon=True).start()

    def on_unmount(self) -> None:
        if self._launch:
            self._launch.cancel()

    def on_button_pressed(self) -> None:
        self.action_close()

    def action_acknowledge(self) -> None:
        if not self._launch:
            self.dismiss(None)

    def action_close(self) -> None:
        if self._launch and not self._cancelled:
            self._cancelled = True
            self._launch.cancel()
            self._say("Cancelling…")
        else:
            self.dismiss(None)

    def _progressed(self, text: str) -> None:
        if text and not self._cancelled:
            self._say(text)

    def _ended(self, outcome: RunFolder | Exception) -> None:
        self._launch = None
        if self._cancelled:
            self._finish(None)
        elif isinstance(outcome, RunFolder):
            self._finish(outcome)
        else:
            self.add_class("refused")
            heading = "The run cannot be resumed" if self._spec.resume else "The run cannot start"
            self.query_one(".heading", Static).update(heading)
            self.query_one(Button).label = Content.assemble(("esc", "$accent"), " close")
            self._say(str(outcome))

    def _finish(self, folder: RunFolder | None) -> None:
        # Dismissing takes off the top screen, whichever that is.
        while self.app.screen is not self and self in self.app.screen_stack:
            self.app.pop_screen()
        self.dismiss(folder)

    def _say(self, text: str) -> None:
        self.query_one("#said", Static).update(Content(clean(redact(text)[:_MOST_CHARACTERS])))

    def _wait(self, launch: EngineProcess) -> None:
        def report(text: str) -> None:
            self.call_later(self._progressed, text)

        try:
            self.call_later(self._ended, launch.wait_until_started(report))
        except (InputError, RuntimeError, ValueError) as error:
            self.call_later(self._ended, error)
