"""asyncio helpers: blocking code in a thread, and clean-up that no cancellation can cut short."""

import asyncio
import contextlib
import contextvars
import logging
import threading
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from vftui.core.errors import describe

log = logging.getLogger(__name__)

T = TypeVar("T")

_TEARDOWN_SECONDS = 30.0


async def in_thread(function: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, on a daemon thread of its own: code that never returns can then neither
    use up a shared pool nor keep the process from exiting."""
    loop = asyncio.get_running_loop()
    done = asyncio.Event()
    results: list[T] = []
    errors: list[BaseException] = []

    def work() -> None:
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)
        with contextlib.suppress(RuntimeError):  # The loop closed while this ran.
            loop.call_soon_threadsafe(done.set)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    await done.wait()
    if errors:
        raise errors[0]
    return results[0]


async def uninterrupted(clean_up: Callable[[], Awaitable[object]]) -> None:
    """Run a clean-up to its end, within a time limit. A cancellation that comes meanwhile is raised afterwards."""

    async def bounded() -> None:
        try:
            async with asyncio.timeout(_TEARDOWN_SECONDS):
                await clean_up()
        except Exception as error:
            log.warning(
                "a runtime did not stop cleanly (%s). `vftui clean` removes what is left.", describe(error)
            )

    cleaning = asyncio.create_task(bounded())
    try:
        await asyncio.shield(cleaning)
    finally:
        while not cleaning.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.shield(cleaning)


async def end_tasks(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel tasks until they have ended, since code may swallow a cancellation."""
    while tasks := [task for task in tasks if task.cancel()]:
        await asyncio.wait(tasks, timeout=5)
