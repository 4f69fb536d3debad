"""The app, and the one way into it."""

import asyncio
import signal
import time
from collections.abc import Callable
from enum import Enum, auto

from textual.app import App
from textual.binding import Binding
from textual.worker import WorkerFailed

from vftui.store.folder import RunFolder
from vftui.store.reader import RunReader
from vftui.ui.screens.confirm import Confirm
from vftui.ui.screens.dashboard import Dashboard
from vftui.ui.screens.pages import HelpScreen
from vftui.ui.terminal import HangupDriver, surviving_hangup
from vftui.ui.theme import DEFAULT_THEME, built_in_themes
from vftui.ui.watched_run import WatchedRun


class Leaving(Enum):
    STOP = auto()
    """The user quit, and wants the live run stopped."""
    DETACH = auto()
    """Leave the engine alone: the terminal was lost, or the run is over."""


_SIGNALS = {signal.SIGHUP: Leaving.DETACH, signal.SIGINT: Leaving.STOP, signal.SIGTERM: Leaving.STOP}


class VftuiApp(App[Leaving]):
    TITLE = "vftui"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    BINDINGS = [
        Binding("t", "next_theme", "theme", tooltip="Change the theme", id="app.theme"),
        Binding("question_mark,f1", "help", "help", tooltip="Show these keys", id="app.help"),
        Binding("q", "quit", "quit", tooltip="Quit; asks before it stops a live run", id="app.quit"),
        Binding("ctrl+c,ctrl+q", "quit", "quit", show=False, priority=True, system=True, id="app.interrupt"),
    ]

    def __init__(self, folder: RunFolder, clock: Callable[[], float] = time.time) -> None:
        super().__init__(driver_class=HangupDriver)
        self.watched = WatchedRun(folder, clock)
        self.crash: BaseException | None = None
        self.animation_level = "none"
        textuals_own = list(self.available_themes)
        for theme in built_in_themes():
            self.register_theme(theme)
        self.theme = DEFAULT_THEME
        for name in textuals_own:  # They have no phase colours.
            self.unregister_theme(name)

    def get_default_screen(self) -> Dashboard:
        return Dashboard(self.watched)

    def action_next_theme(self) -> None:
        names = list(self.available_themes)
        self.theme = names[(names.index(self.theme) + 1) % len(names)]

    def action_help(self) -> None:
        if isinstance(self.screen, HelpScreen):
            self.pop_screen()
        else:
            self.push_screen(HelpScreen(self.screen.active_bindings.values()))

    async def action_quit(self) -> None:
        if self.watched.is_over or isinstance(self.screen, Confirm):
            self.leave(Leaving.STOP)
            return
        question = Confirm(
            "Stop this run and quit?",
            "Calls in flight finish and are saved. Rollouts that have not ended stay unfinished.",
            yes="stop and quit",
            no="keep watching",
        )
        self.push_screen(question, lambda agreed: self.leave(Leaving.STOP) if agreed else None)

    def leave(self, how: Leaving) -> None:
        if self.return_value is None:
            self.exit(Leaving.DETACH if self.watched.is_over else how)

    def _handle_exception(self, error: Exception) -> None:
        self.crash = self.crash or (error.error if isinstance(error, WorkerFailed) else error)
        super()._handle_exception(error)

    def _print_error_renderables(self) -> None:
        """Textual's report shows local variables, which may hold a key. `watch` raises the error instead."""
        self._exit_renderables.clear()


def watch(folder: RunFolder | None) -> Leaving:
    """Run the app to its end. Raises StoreError for a run that will not open, and any crash of the app."""
    if folder is None:
        raise ValueError("the app needs a run to show")
    with RunReader(folder) as reader:
        reader.info()
    app = VftuiApp(folder)
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    try:
        with surviving_hangup():
            leaving = asyncio.run(_run(app))
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if app.crash:
        raise app.crash
    return leaving or Leaving.DETACH


async def _run(app: VftuiApp) -> Leaving | None:
    for number, how in _SIGNALS.items():
        asyncio.get_running_loop().add_signal_handler(number, app.leave, how)
    return await app.run_async()
