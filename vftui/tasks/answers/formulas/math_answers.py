"""Compares two mathematical answers, by math-verify."""

import atexit
import importlib.util
import os
import signal
import sys
import threading
from pathlib import Path

from vftui.core.child.process import SCRIPT_RUNNER, ChildProcess
from vftui.core.errors import TaskError, missing_extra
from vftui.tasks.answers.formulas.math_spelling import differ_in_base, readings, same_words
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


class _Pool:
    """Compares answers in child processes, which it starts as needed and reuses.

    math-verify's own timeouts work on the main thread only, read as a wrong answer, and cannot stop one huge power,
    which also holds the GIL.
    """

    def __init__(self, size: int) -> None:
        self._slots = threading.Semaphore(size)
        self._idle: list[ChildProcess] = []

    def compare(self, pairs: list[tuple[str, str]], seconds: float) -> bool:
        with self._slots:
            worker, verdict = self._take_worker(), None
            try:
                worker.send(pairs=pairs, seconds=seconds)
                verdict = worker.receive()
            finally:
                if verdict is None:
                    atexit.unregister(worker.close)
                    worker.close()
            if verdict:
                self._idle.append(worker)
                return bool(verdict["equal"])
        if worker.exit_code == -signal.SIGPROF:
            expected, given = pairs[0]
            raise TaskError(f"comparing {given!r:.80} with {expected!r:.80} took over {seconds:g} s")
        raise TaskError(f"math-verify {worker.describe_exit(lines=1)}")

    def _take_worker(self) -> ChildProcess:
        try:
            return self._idle.pop()
        except IndexError:
            # SymPy may evaluate what a model wrote, so the keys in the environment stay out of its reach.
            env = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_"))}
            script = Path(__file__).with_name("math_worker.py")
            worker = ChildProcess([sys.executable, "-P", SCRIPT_RUNNER, script], env)
            atexit.register(worker.close)
            return worker


_POOL = _Pool(min(4, os.cpu_count() or 1))
