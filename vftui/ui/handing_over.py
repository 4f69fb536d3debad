"""Hands text, already cleaned, to the clipboard or to the user's pager."""

import asyncio
import os
import shlex
import signal
import subprocess
import tempfile
from typing import Any

from textual.app import App, SuspendNotSupported

from vftui.core.formatting import count_of
from vftui.core.text import one_line

# Its base64 form stays under the 100,000 bytes that many terminals allow an escape sequence.
_MOST_COPIED_BYTES = 74_000


async def copy(app: App[Any], text: str) -> None:
    data = text.encode()
    if len(data) <= _MOST_COPIED_BYTES:
        app.copy_to_clipboard(text)
        app.notify(f"Copied {count_of(len(text), 'character')}.", timeout=2)
        return
    try:
        path = await asyncio.to_thread(_saved, data)
    except OSError as error:
        _complain(app, f"Too large for the clipboard, and it cannot be saved: {error}")
        return
    app.copy_to_clipboard(path)
    app.notify(one_line(f"Too large for the clipboard. Saved as {path}, and copied that path."))


def page(app: App[Any], text: str) -> None:
    pager = os.environ.get("PAGER", "").strip() or "less"
    try:
        with app.suspend():
            problem = _run_pager(pager, text)
    except SuspendNotSupported:
        problem = "this terminal cannot be handed over"
    if problem:
        _complain(app, f"Cannot run the pager '{pager}': {problem}. Set PAGER to one that works.")


def _run_pager(pager: str, text: str) -> str | None:
    """Returns what went wrong: an error raised here would leave the app suspended."""
    try:
        process = subprocess.Popen(shlex.split(pager), stdin=subprocess.PIPE)
    except (OSError, ValueError) as error:
        return getattr(error, "strerror", None) or str(error)
    # Ctrl+C in the pager reaches the app too, where it would stop the run.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        process.communicate(text.encode() + b"\n")
    finally:
        signal.signal(signal.SIGINT, handler)
    return None


def _saved(data: bytes) -> str:
    with tempfile.NamedTemporaryFile(prefix="vftui-", suffix=".txt", delete=False) as file:
        file.write(data)
    return file.name


def _complain(app: App[Any], problem: str) -> None:
    app.notify(one_line(problem, 400), severity="error")
