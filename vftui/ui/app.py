"""The Textual app and the functions that run it. Every use of Textual's private names is here."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import Any

from textual import events
from textual.app import App
from textual.binding import Binding
from textual.dom import DOMNode
from textual.drivers.linux_driver import LinuxDriver
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.theme import Theme
from textual.worker import WorkerFailed

from vftui.core.errors import StoreError
from vftui.core.secrets import redact
from vftui.core.text import clean, one_line
from vftui.store.reader import RunReader
from vftui.store.rows import RolloutRow, RunInfo
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.dashboard.screen import Dashboard
from vftui.ui.dialogs.help import Action, HelpScreen, PaletteScreen, actions_of
from vftui.ui.dialogs.questions import QuitDialog
from vftui.ui.ranking.screen import RankingScreen
from vftui.ui.run_list.screen import RunsScreen
from vftui.ui.steering.run_keys import SteeringScreen
from vftui.ui.theme import DEFAULT_THEME, AppTheme, all_themes
from vftui.ui.theme_files import chosen_theme, remember_theme
from vftui.ui.trace.annotating import finish_writing
from vftui.ui.trace.review import Review, ReviewScreen
from vftui.ui.watched_run import WatchedRun


class HangupDriver(LinuxDriver):
    """A driver that survives a lost terminal. In Textual's, a failed write blocks the app for ever."""

    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self._file = _Output()  # type: ignore[assignment]


class _Output:
    """Standard error, with SIGHUP raised on a failed write, since not every shell forwards it."""

    def __init__(self) -> None:
        assert sys.__stderr__ is not None
        self._file = sys.__stderr__
        self._lost = False

    def write(self, text: str) -> None:
        with self._hang_up_on_error():
            self._file.write(text)

    def flush(self) -> None:
        with self._hang_up_on_error():
            self._file.flush()

    def fileno(self) -> int:
        return self._file.fileno()

    @contextmanager
    def _hang_up_on_error(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            if not self._lost:
                self._lost = True
                os.kill(os.getpid(), signal.SIGHUP)


@contextmanager
def surviving_hangup() -> Iterator[None]:
    """On exit, point stdout and stderr at /dev/null if their terminal was lost, so printing cannot fail."""
    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
    try:
        yield
    finally:
        for descriptor in terminals:
            if not os.isatty(descriptor):
                null = os.open(os.devnull, os.O_WRONLY)
                os.dup2(null, descriptor)
                os.close(null)


class Leaving(Enum):
    STOP = auto()
    """The user quit, and wants the live run stopped."""
    DETACH = auto()
    """Leave the engine alone: the user said so, the terminal was lost, or the run is over."""


_LONGEST_TOAST = 1000
_SIGNALS = {signal.SIGHUP: Leaving.DETACH, signal.SIGINT: Leaving.STOP, signal.SIGTERM: Leaving.STOP}


class VftuiApp(App[Leaving]):
    """The app. It opens on the run in `folder` or, with None, on the list of runs.

    `first` is a rollout whose trace opens over the run's dashboard, or a review, which is then the only screen.
    """

    TITLE = "vftui"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    BINDINGS = [
        Binding("escape", "go_back", "back", tooltip="Go back; a live run goes on", id="app.runs"),
        Binding("colon,ctrl+p", "palette", "Search actions and themes", show=False, id="app.palette"),
        Binding("t", "next_theme", "Next theme", show=False, id="app.theme"),
        Binding("question_mark,f1", "help", "help", tooltip="Show these keys", id="app.help"),
        Binding("q", "quit", "quit", tooltip="Quit; on a live run, asks whether to stop it", id="app.quit"),
        Binding("ctrl+c,ctrl+q", "quit", "quit", show=False, priority=True, system=True, id="app.interrupt"),
    ]

    def __init__(
        self,
        folder: RunFolder | None,
        clock: Callable[[], float] = time.time,
        first: RolloutRow | Review | None = None,
    ) -> None:
        super().__init__(driver_class=HangupDriver)
        self.folder = folder
        """The folder of the run that is open, which is what quitting stops and sums up."""
        self.watched = WatchedRun(folder, clock) if folder else None
        self.opened: RunInfo | None = None
        """The state of a run opened from the list, when it was first shown."""
        self.visited: list[RunFolder] = []
        """The runs that were opened, started or resumed from the list."""
        self.crash: BaseException | None = None
        self.animation_level = "none"
        self._clock, self._first = clock, first
        self._opened_on: Screen[None] | None = None
        """The screen that a run was opened on from the list, or from a ranking of several runs."""
        textuals_own = set(self.available_themes)
        themes, self._theme_problems = all_themes()
        for theme in themes:
            self.register_theme(theme)
        chosen = chosen_theme()
        self.theme = next((theme.name for theme in themes if theme.title == chosen), DEFAULT_THEME)
        for name in textuals_own - {theme.name for theme in themes}:  # They have no phase colours.
            self.unregister_theme(name)

    def get_default_screen(self) -> Screen[Any]:
        if self.watched and isinstance(self._first, Review):
            return ReviewScreen(self.watched, self._first, is_alone=True)
        if self.watched:
            return self._first_screen(self.watched)
        return RunsScreen(self._clock, self._open_run, self._open_eval)

    async def on_mount(self) -> None:
        for problem in self._theme_problems[:3]:
            self.notify(problem, title="A theme was skipped", severity="warning", timeout=12)
        if self.watched and isinstance(row := self._first, RolloutRow):
            if not isinstance(self.screen, Dashboard):
                await self.push_screen(Dashboard(self.watched.only(row.eval_id), "ranking"))
            assert isinstance(self.screen, Dashboard)
            self.screen.open_trace(row.id)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            await self._finish_last_key()
        await super().on_event(event)

    async def _finish_last_key(self) -> None:
        """Wait for the screen, the focus and the input's text to be as the keys so far have left them."""
        finished = None
        while self.screen_stack and finished is not (target := self.focused or self.screen):
            for node in target.ancestors_with_self[:-1]:
                reached = asyncio.get_running_loop().create_future()
                if node.call_later(reached.set_result, None):
                    # A widget that crashes never gets to the callback.
                    await asyncio.wait([reached, node.task], return_when=asyncio.FIRST_COMPLETED)
            await self._flush_next_callbacks()  # A dialog's answer is acted on in one of these.
            finished = target

    async def _check_bindings(self, key: str, priority: bool = False) -> bool:
        """Run a key's action as the key arrives.

        Textual runs most only once the key has bubbled back to the app. By then, keys that came with it have
        gone to the widget that had the focus before.
        """
        if not priority:
            return False
        return await super()._check_bindings(key, True) or await super()._check_bindings(key, False)

    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        """Show a toast as cleaned, redacted text, never as markup."""
        text = clean(redact(message)[:_LONGEST_TOAST])
        super().notify(text, title=one_line(title), severity=severity, timeout=timeout, markup=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "go_back" or (isinstance(self.screen, SteeringScreen) and bool(self.screen.back_to))

    def action_go_back(self) -> None:
        if self.watched and self.screen is self._opened_on:
            self.watched.listeners.remove(self._remember_opened)
            self.folder = self.watched = self._opened_on = None
        self.pop_screen()

    def action_next_theme(self) -> None:
        themes = list(self.available_themes.values())
        self._keep_theme(themes[(themes.index(self.current_theme) + 1) % len(themes)])

    def action_help(self) -> None:
        self.push_screen(HelpScreen(actions_of(self._all_bindings()), self.screen.HELP))

    def action_palette(self) -> None:
        self.push_screen(PaletteScreen(actions_of(self._all_bindings())), self._run_chosen)

    def _first_screen(self, watched: WatchedRun, back_to: str = "") -> Screen[None]:
        """Return the ranking of a run that has several evals, and else its dashboard."""
        with suppress(StoreError), RunReader(watched.folder) as reader:  # The dashboard says what is wrong.
            if reader.info().evals[1:]:
                return RankingScreen([watched], self._open_eval, back_to)
        return Dashboard(watched, back_to)

    def _open_run(self, folder: RunFolder) -> None:
        if self.watched is None:
            watched = WatchedRun(folder, self._clock)
            self._open(watched, self._first_screen(watched, "runs"))
        elif folder not in self.visited:
            self.visited.append(folder)

    def _open_eval(self, run: WatchedRun, eval_id: int) -> None:
        dashboard = Dashboard(run.only(eval_id), "ranking")
        if self.watched:
            self.push_screen(dashboard)
        else:
            self._open(run, dashboard)

    def _open(self, watched: WatchedRun, screen: Screen[None]) -> None:
        if watched.folder not in self.visited:
            self.visited.append(watched.folder)
        self.folder, self.watched, self.opened, self._opened_on = watched.folder, watched, watched.run, screen
        watched.listeners.append(self._remember_opened)
        self.push_screen(screen)

    def _remember_opened(self) -> None:
        self.opened = self.opened or (self.watched.run if self.watched else None)

    def _run_chosen(self, command: Action | AppTheme | None) -> None:
        if isinstance(command, Action):
            # Once the palette is off the stack, since an action may ask which screen is on top.
            self.call_later(self.run_action, command.name, command.node)
        elif command:
            self._keep_theme(command)

    def _keep_theme(self, theme: Theme) -> None:
        assert isinstance(theme, AppTheme)
        self.theme = theme.name
        if not remember_theme(theme.title):
            self.notify("The theme holds until you quit: the choice could not be saved.", severity="warning")

    async def action_quit(self) -> None:
        if isinstance(self._first, Review):
            self.leave(Leaving.DETACH)
            return
        if not self.watched or self.watched.is_over or isinstance(self.screen, QuitDialog):
            self.leave(Leaving.STOP)
            return
        ways = {"stop": Leaving.STOP, "leave": Leaving.DETACH}
        self.push_screen(QuitDialog(), lambda answer: self.leave(ways[answer]) if answer else None)

    def leave(self, how: Leaving) -> None:
        if self.return_value is None:
            self.exit(how if self.watched and not self.watched.is_over else Leaving.DETACH)

    def _all_bindings(self) -> Iterator[tuple[DOMNode, Binding, bool]]:
        """Yield each binding from the focus up, with its owner and whether it is available now."""
        for node in (self.screen.focused or self.screen).ancestors_with_self:
            for _, binding in node._bindings:
                yield node, binding, bool(self._check_action_state(binding.action, node))

    def _handle_exception(self, error: Exception) -> None:
        self.crash = self.crash or (error.error if isinstance(error, WorkerFailed) else error)
        super()._handle_exception(error)

    def _print_error_renderables(self) -> None:
        """Suppress Textual's crash report, whose local variables may hold a key. `run_app` raises instead."""
        self._exit_renderables.clear()


def watch(folder: RunFolder, first: RolloutRow | Review | None = None) -> Leaving:
    """Show a run until the user leaves. Raises StoreError for one that will not open, and any crash of the app."""
    with RunReader(folder) as reader:
        reader.info()
    return run_app(VftuiApp(folder, first=first))


def run_app(app: VftuiApp) -> Leaving:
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
    leaving = await app.run_async()
    for problem in await finish_writing():
        with suppress(OSError):  # The terminal is gone.
            print(clean(redact(problem)), file=sys.stderr)
    return leaving
