"""Tracks which rollout the environment's code is running for, and the failures that v0 would score as 0."""

import contextvars
from collections.abc import Iterator
from contextlib import contextmanager

current: contextvars.ContextVar[int] = contextvars.ContextVar("rollout")
_failures: dict[int, list[str]] = {}
"""The failures of each rollout in progress, the oldest rollout first."""


@contextmanager
def running(number: int) -> Iterator[list[str]]:
    current.set(number)
    failures = _failures[number] = []
    try:
        yield failures
    finally:
        del _failures[number]


def owners() -> list[int]:
    """The rollout that the calling code works for. A thread or task that serves them all may work for any."""
    number = current.get(None)
    if number is None:
        return list(_failures)
    # Such a server keeps the number of whichever rollout happened to start it.
    return [number] if number in _failures else list(_failures)


def fail(numbers: list[int], why: str) -> None:
    for number in numbers:
        _failures.get(number, []).append(why)
