"""Hands the terminal to another program until it ends: a pager, or a rollout's shell."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

from textual.app import App, SuspendNotSupported

from vftui.store.run_folders.folder import RunFolder


def page(app: App[Any], text: str) -> None:
    pager = os.environ.get("PAGER", "").strip() or "less"

    def show() -> None:
        _run(shlex.split(pager), text.encode() + b"\n")

    if problem := _suspended(app, show):
        app.notify(
            f"Cannot run the pager '{pager}': {problem}. Set PAGER to one that works.", severity="error"
        )


def open_shell(app: App[Any], folder: RunFolder, rollout: str, trace: int | None = None) -> None:
    whose = [] if trace is None else [f"--trace={trace}"]

    def attach() -> None:
        # -P: a file in the working directory must not shadow a module of the standard library.
        if _run(
            [sys.executable, "-P", "-m", "vftui", "shell", *whose, "--", str(folder.path.absolute()), rollout]
        ):
            # The app would hide what went wrong at once.
            print("Press Enter to go back.", file=sys.__stderr__, flush=True)
            with _without_interrupts():
                os.read(0, 4096)

    if problem := _suspended(app, attach):
        app.notify(f"Cannot open a shell: {problem}.", severity="error")


def _suspended(app: App[Any], work: Callable[[], None]) -> str | None:
    """Do the work with the app suspended, and return what went wrong, since raising would leave it so."""
    with contextlib.suppress(SuspendNotSupported), app.suspend():
        try:
            work()
        except (OSError, ValueError) as error:
            return getattr(error, "strerror", None) or str(error)
        return None
    return "this terminal cannot be handed over"


def _run(argv: list[str], given: bytes | None = None) -> int:
    process = subprocess.Popen(argv, stdin=None if given is None else subprocess.PIPE)
    with _without_interrupts():
        process.communicate(given)
    return process.returncode


@contextlib.contextmanager
def _without_interrupts() -> Iterator[None]:
    """Ignore SIGINT meanwhile. Ctrl+C in the other program reaches the app too, where it would stop the run."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
