"""A user's shell in a rollout's runtime. Its keys are recorded, so that a later attempt can type them again."""

import asyncio
import contextlib
import os
import re
import termios
import time
from collections.abc import Callable
from typing import Any

from vftui.core.aio import end_tasks
from vftui.core.errors import InputError
from vftui.core.interventions import Intervention
from vftui.core.secrets import redact
from vftui.runtimes.base import Runtime

INTERACTIVE_SHELL = ("sh", "-c", 'exec "$(command -v bash || command -v sh)" -i')
_POLL_SECONDS = 2.0
_ABANDONED_SECONDS = 10.0
_LATE_EXIT_SECONDS = 60.0
_SHOWN_BYTES = 100_000
# At the terminal's edge, readline moves to the next row with a space and a return. They would split a secret.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(?:\a|\x1b\\)|[()]?.)| \r(?![\r\n])|[\a\r]")
_TAKES_EFFECT = re.compile(r"[\r\n\x03\x04]")
# A container's own terminal is out of sight, so whether it echoes cannot be asked.
_PASSWORD_PROMPT = re.compile(r"pass(word|phrase)[^\n]*: *\Z", re.IGNORECASE)


def _as_text(shown: bytes) -> str:
    """What a terminal was sent, without its escape sequences and the characters that Backspace took back."""
    kept: list[str] = []
    for character in _ESCAPES.sub("", shown.decode(errors="replace")):
        if character != "\b":
            kept.append(character)
        elif kept[-1:] not in ([], ["\n"]):
            kept.pop()
    return "".join(kept)


def _without_secrets(keys: list[tuple[float, str]]) -> list[tuple[float, str]]:
    """The recorded keys with secrets masked. One that was typed in pieces makes its whole line one piece."""
    kept: list[tuple[float, str]] = []
    start = 0
    for end, (seconds, piece) in enumerate(keys, 1):
        if end == len(keys) or _TAKES_EFFECT.fullmatch(piece[-1:]):
            line = "".join(each for _, each in keys[start:end])
            kept += keys[start:end] if redact(line) == line else [(seconds, redact(line))]
            start = end
    return kept


class Shell:
    """A shell on a pseudo-terminal. Its intervention's detail has `term` and `size`, and gains `keys`."""

    def __init__(self, runtime: Runtime, intervention: Intervention, save: Callable[[], None]) -> None:
        self.intervention = intervention
        self._save = save
        self._outer, self._inner = os.openpty()
        os.set_blocking(self._outer, False)
        self.resize(*intervention.detail["size"])
        env = {"TERM": intervention.detail["term"]}
        self._program = asyncio.create_task(runtime.run_in_terminal(INTERACTIVE_SHELL, env, self._inner))
        self._keys: list[tuple[float, str]] = []
        self._is_in_password = False
        self._shown = b""
        self._began: float | None = None
        """When it first printed. Keys are timed from then, since a container's shell is slow to start."""
        self._last_read = time.monotonic()
        self._has_ended = asyncio.Event()

    def resize(self, rows: int, columns: int) -> None:
        termios.tcsetwinsize(self._outer, (rows, columns))

    async def type(self, keys: str) -> None:
        if kept := self._without_password(keys):
            self._keys.append((self._seconds(), kept))
        if _TAKES_EFFECT.search(keys):  # A command must be on record before it can take effect.
            self._record()
        left = keys.encode(errors="replace")
        while left and not self._program.done():
            try:
                left = left[os.write(self._outer, left) :]
            except BlockingIOError:
                await asyncio.sleep(0.01)

    async def read(self) -> bytes | None:
        """What it prints next, which after a short wait may be nothing. None once it has ended."""
        loop, self._last_read = asyncio.get_running_loop(), time.monotonic()
        ready: asyncio.Future[None] = loop.create_future()
        loop.add_reader(self._outer, lambda: None if ready.done() else ready.set_result(None))
        try:
            either: list[asyncio.Future[Any]] = [ready, self._program]
            await asyncio.wait(either, timeout=_POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        finally:
            if not self._has_ended.is_set():
                loop.remove_reader(self._outer)
        if self._has_ended.is_set():
            return None
        with contextlib.suppress(BlockingIOError):
            output = os.read(self._outer, 1 << 16)
            self._began = self._began or time.monotonic()
            self._shown = (self._shown + output)[-_SHOWN_BYTES:]
            return output
        if not self._program.done():
            return b""
        self._end()
        if error := self._program.exception():
            raise InputError(f"{error}.")
        return None

    async def serve(self) -> None:
        """Wait until the user has read it to its end, or has gone."""
        try:
            while not self._has_ended.is_set() and time.monotonic() - self._last_read < _ABANDONED_SECONDS:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._has_ended.wait(), _POLL_SECONDS)
                # If the engine is killed, the last command must get as long again.
                self.intervention.detail["seconds"] = self._seconds()
                self._save()
        finally:
            await self._close()

    async def replay(self, earlier: Intervention) -> None:
        """Type an earlier shell's keys, at their first pace."""

        async def type_again() -> None:
            for seconds, keys in earlier.detail["keys"]:
                await asyncio.sleep(seconds - self._seconds())
                await self.type(keys)

        typing: list[asyncio.Task[None]] = []
        limit = earlier.detail["seconds"] + (
            _LATE_EXIT_SECONDS if earlier.detail["exited"] else _POLL_SECONDS
        )
        try:
            while await self.read() is not None and self._seconds() <= limit:
                if self._began and not typing:
                    typing.append(asyncio.create_task(type_again()))
        finally:
            await end_tasks(typing)
            await self._close()

    def _without_password(self, keys: str) -> str:
        """Keys as they are recorded: of a line that answers a prompt for a password, only its end."""
        if not self._keys or _TAKES_EFFECT.fullmatch(self._keys[-1][1][-1]):
            self._is_in_password |= bool(_PASSWORD_PROMPT.search(_as_text(self._shown[-500:])))
        if not self._is_in_password:
            return keys
        end = _TAKES_EFFECT.search(keys)
        self._is_in_password = end is None
        return keys[end.start() :] if end else ""

    def _seconds(self) -> float:
        return round(time.monotonic() - self._began, 3) if self._began else 0.0

    def _record(self) -> None:
        self.intervention.text = _as_text(self._shown)
        self.intervention.detail |= {
            "keys": _without_secrets(self._keys),
            "seconds": self._seconds(),
            "exited": self._program.done(),
        }
        self._save()

    def _end(self) -> None:
        if not self._has_ended.is_set():
            self._has_ended.set()
            asyncio.get_running_loop().remove_reader(self._outer)
            self._record()

    async def _close(self) -> None:
        self._end()
        try:
            await end_tasks([self._program])
        finally:
            os.close(self._inner)
            os.close(self._outer)
