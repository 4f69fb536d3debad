"""Tracks which rollout the environment's code is running for, and the failures that v0 would score as 0."""

import contextvars
import functools
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

_current: contextvars.ContextVar[int] = contextvars.ContextVar("rollout")
_failures: dict[int, list[str]] = {}
"""The failures of each rollout in progress, the oldest rollout first."""


@contextmanager
def running(number: int) -> Iterator[list[str]]:
    _current.set(number)
    failures = _failures[number] = []
    try:
        yield failures
    finally:
        del _failures[number]


def owners() -> list[int]:
    """The rollout that the calling code works for. A thread or task that serves them all may work for any."""
    number = _current.get(None)
    if number is None:
        return list(_failures)
    # Such a server keeps the number of whichever rollout happened to start it.
    return [number] if number in _failures else list(_failures)


def fail(numbers: list[int], why: str) -> None:
    for number in numbers:
        _failures.get(number, []).append(why)


def propagate_to_threads() -> None:
    """Have work on another thread count for the rollout that handed it over, as `asyncio.to_thread` does."""
    submit, start = ThreadPoolExecutor.submit, threading.Thread.start

    def submit_in_context(pool: ThreadPoolExecutor, work: Any, /, *args: Any, **keys: Any) -> "Future[Any]":
        return submit(pool, _for_this_rollout(work), *args, **keys)

    def start_in_context(thread: threading.Thread) -> None:
        thread.run = _for_this_rollout(thread.run)  # type: ignore[method-assign]
        start(thread)

    ThreadPoolExecutor.submit = submit_in_context  # type: ignore[method-assign,assignment]
    threading.Thread.start = start_in_context  # type: ignore[method-assign,assignment]


def _for_this_rollout(work: Any) -> Any:
    return functools.partial(_run_for, _current.get(0), work)


def _run_for(number: int, work: Any, /, *args: Any, **keys: Any) -> Any:
    _current.set(number)
    return work(*args, **keys)
