"""Compares two mathematical answers, by math-verify."""

import atexit
import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from vftui.core.errors import TaskError, missing_extra
from vftui.tasks.answers.math_spelling import differ_in_base, readings, same_words
from vftui.tasks.answers.reader import extract_boxed_answer, without_thinking


def verify_boxed_math_answer(response: str | None, answer: str, *, timeout_seconds: float = 5) -> float:
    """1.0 if the reply's last box, outside any thinking, equals `answer`; else 0.0.

    It blocks and may raise, as `math_equal` does.
    """
    given = extract_boxed_answer(without_thinking(response or ""), strict=True)
    return float(math_equal(extract_boxed_answer(str(answer)), given, timeout_seconds))


def math_equal(expected: str, given: str, timeout_seconds: float = 5) -> bool:
    """Whether two answers, already taken out of their replies, are equal as mathematics.

    A comparison that needs over `timeout_seconds` of processor time raises TaskError, since its result is
    unknown. This blocks, so call it from a plain reward and not from an async one.
    """
    require_math_verify()
    if timeout_seconds <= 0:
        raise ValueError(f"timeout_seconds must be above 0, but is {timeout_seconds}")
    pairs = readings(expected, given)
    expected, given = pairs[0]
    if not given or not expected or differ_in_base(expected, given):
        return False
    if given == expected:
        return True
    as_words = same_words(expected, given)
    return _POOL.compare(pairs, timeout_seconds) if as_words is None else as_words


def require_math_verify() -> None:
    if importlib.util.find_spec("math_verify") is None:
        raise missing_extra("math", "comparing math answers")


class _Worker:
    """A child process: math-verify's own timeouts work on the main thread only, read as a wrong answer, and
    cannot stop one huge power, which also holds the interpreter's lock."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("math_worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # SymPy may evaluate what a model wrote, so the keys in the environment stay out of its reach.
            env={name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_"))},
            start_new_session=True,
        )

    def compare(self, pairs: list[tuple[str, str]], seconds: float) -> bool:
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps([pairs, seconds]).encode() + b"\n")
            self.process.stdin.flush()
        said = b""
        for line in self.process.stdout:
            if line in (b"equal\n", b"different\n"):
                return line == b"equal\n"
            said = line
        if (status := self.process.wait()) == -signal.SIGPROF:
            expected, given = pairs[0]
            raise TaskError(f"comparing {given!r:.80} with {expected!r:.80} took over {seconds:g} s")
        raise TaskError(f"math-verify ended with status {status}: {said.decode(errors='replace').strip()}")

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError), self.process:
            self.process.kill()


class _Pool:
    def __init__(self, size: int) -> None:
        self._slots = threading.Semaphore(size)
        self._idle: list[_Worker] = []

    def compare(self, pairs: list[tuple[str, str]], seconds: float) -> bool:
        with self._slots:
            try:
                worker = self._idle.pop()
            except IndexError:
                worker = _Worker()
                atexit.register(worker.close)
            try:
                equal = worker.compare(pairs, seconds)
            except BaseException:
                atexit.unregister(worker.close)
                worker.close()
                raise
            self._idle.append(worker)
            return equal


_POOL = _Pool(min(4, os.cpu_count() or 1))
