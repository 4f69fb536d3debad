"""Keeps the judge calls that a hosted process makes during one rollout, and words their replies as HTTP."""

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import Any

from vftui.clients.client import CallResult
from vftui.core.text import Json, to_json_text
from vftui.dialects.base import Incoming


class CallsInFlight:
    """Runs calls in the context in which it was made. One goes on if nobody waits for it: it is being paid for."""

    def __init__(self) -> None:
        self._context = contextvars.copy_context()
        self._pending: set[asyncio.Task[Json]] = set()

    async def run(self, call: Coroutine[Any, Any, Json]) -> Json:
        task = asyncio.create_task(call, context=self._context.copy())
        self._pending.add(task)
        task.add_done_callback(self._pending.discard)
        await asyncio.wait([task])
        return refusal("the rollout has ended") if task.cancelled() or task.exception() else task.result()

    async def finish(self) -> None:
        if self._pending:
            await asyncio.wait(self._pending)

    async def close(self) -> None:
        for task in self._pending:
            task.cancel()
        await self.finish()


def http_response(answer: CallResult, incoming: Incoming) -> Json:
    """An answer in the dialect that it was asked in."""
    dialect = incoming.dialect
    kept = answer.body if answer.call.dialect == dialect.name else None
    body = kept or dialect.write_response(answer.response, incoming)
    if incoming.stream:
        return _response("text/event-stream", dialect.write_stream(body, incoming).decode())
    return json_response(body)


def json_response(body: object, status: int = 200) -> Json:
    return _response("application/json", to_json_text(body), status)


def refusal(message: str) -> Json:
    return json_response({"error": {"message": message}}, 400)


def _response(kind: str, text: str, status: int = 200) -> Json:
    return {"status": status, "headers": {"content-type": f"{kind}; charset=utf-8"}, "text": text}
