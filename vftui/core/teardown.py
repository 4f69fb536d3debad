"""Cleaning up that no cancellation can cut short, since that is how containers leak."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

from vftui.core.errors import describe

log = logging.getLogger(__name__)

_TEARDOWN_SECONDS = 30.0


async def uninterrupted(clean_up: Callable[[], Awaitable[object]]) -> None:
    """A cancellation that comes meanwhile is raised afterwards."""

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
