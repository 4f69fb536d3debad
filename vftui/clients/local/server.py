"""Chat Completions over HTTP, for one loaded model."""

import asyncio
import hmac
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing

from aiohttp import web
from pydantic import ValidationError

from vftui.clients.local.model import ChatRequest, ContextOverflow, Model, ReplyChunk
from vftui.core.errors import describe
from vftui.core.text import Json, from_json
from vftui.dialects.sse import DONE, data_event

_MAX_BODY_BYTES = 16 << 20


async def serve(model: Model, name: str, key: str, on_listening: Callable[[int], None]) -> None:
    """Serve on a free loopback port until the process is ended."""

    async def complete(http: web.Request) -> web.StreamResponse:
        offered = http.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(offered, f"Bearer {key}".encode()):
            return _refuse(401, "Wrong API key.", "invalid_api_key")
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": name}
        try:
            request = ChatRequest.model_validate(from_json(await http.read()))
            async with aclosing(model.generate(request)) as pieces:
                if request.stream:
                    return await _stream(http, head, pieces)
                return web.json_response(_whole(head, [piece async for piece in pieces]))
        except ContextOverflow as error:
            return _refuse(400, str(error), "context_length_exceeded")
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:3])
            return _refuse(400, f"The local model cannot take this request. {'; '.join(faults)}")
        except (ValueError, OverflowError) as error:
            return _refuse(400, str(error))

    app = web.Application(client_max_size=_MAX_BODY_BYTES)
    app.router.add_post("/v1/chat/completions", complete)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    on_listening(runner.addresses[0][1])
    await asyncio.Event().wait()


def _refuse(status: int, message: str, code: str | None = None) -> web.Response:
    error = {"message": message, "type": "invalid_request_error", "code": code}
    return web.json_response({"error": error}, status=status)


def _whole(head: Json, pieces: list[ReplyChunk]) -> Json:
    message: Json = {
        "role": "assistant",
        "content": "".join(piece.delta.get("content", "") for piece in pieces),
    }
    if reasoning := "".join(piece.delta.get("reasoning_content", "") for piece in pieces):
        message["reasoning_content"] = reasoning
    if calls := [call for piece in pieces for call in piece.delta.get("tool_calls", [])]:
        message["tool_calls"] = [
            {field: call[field] for field in ("id", "type", "function")} for call in calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": pieces[-1].finish_reason}
    return head | {"object": "chat.completion", "choices": [choice], "usage": pieces[-1].usage}


async def _stream(http: web.Request, head: Json, pieces: AsyncIterator[ReplyChunk]) -> web.StreamResponse:
    # mistralrs refuses a request only once its reply is read, and a refusal must still get its status.
    piece = await anext(pieces)
    piece.delta["role"] = "assistant"
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(http)
    head = head | {"object": "chat.completion.chunk"}

    async def send(event: Json) -> None:
        await response.write(data_event(event))

    while True:
        await send(
            head | {"choices": [{"index": 0, "delta": piece.delta, "finish_reason": piece.finish_reason}]}
        )
        if piece.finish_reason:
            break
        try:
            piece = await anext(pieces)
        except (ValueError, RuntimeError) as error:
            await send({"error": {"message": describe(error), "type": "server_error"}})
            return response
    await send(head | {"choices": [], "usage": piece.usage})
    await response.write(DONE)
    return response
