"""The control API: HTTP on loopback, guarded by a token that only the run's owner can read."""

import asyncio
import hmac
import logging
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from vftui.core.errors import InputError
from vftui.core.text import from_json, to_json
from vftui.engine.engine import Engine
from vftui.engine.steering import Steering
from vftui.store.folder import RunFolder

log = logging.getLogger(__name__)


class _Handler:
    def __init__(self, engine: Engine, token: str) -> None:
        self._engine = engine
        self._expected = f"Bearer {token}".encode()
        self._steering = steering = Steering(engine)
        self._turn = asyncio.Lock()
        self._commands: dict[str, Callable[..., Awaitable[str]]] = {
            "/pause": lambda _: steering.pause(),
            "/continue": lambda _: steering.go_on(),
            "/concurrency": steering.concurrency,
            "/cancel": steering.cancel,
            "/retry": steering.retry,
        }

    async def handle(self, request: web.BaseRequest) -> web.Response:
        offered = request.headers.get("authorization", "").encode(errors="replace")
        if not hmac.compare_digest(offered, self._expected):
            return _answer(401, "the token is wrong; it is in the run's control.json")
        try:
            if request.method == "GET" and request.path == "/live":
                return _answer(200, self._steering.live_text(int(request.query.get("rollout", ""))))
            if request.method == "POST" and request.path == "/stop":
                return _answer(200, await self._steering.stop())
            if request.method != "POST" or request.path not in self._commands:
                return _answer(404, "there is no such command")
            value = from_json(await request.read() or b"null")
            async with self._turn:
                text = await self._commands[request.path](value)
                # Whoever gets the answer then finds the store changed too.
                await self._engine.writer.transact()
            return _answer(200, text)
        except ValueError as error:
            return _answer(409 if isinstance(error, InputError) else 400, str(error))


def _answer(status: int, text: str) -> web.Response:
    return web.Response(status=status, body=to_json({"text": text}), content_type="application/json")


@asynccontextmanager
async def control_server(engine: Engine) -> AsyncIterator[None]:
    token = secrets.token_hex(24)
    runner = web.ServerRunner(
        web.Server(_Handler(engine, token).handle, access_log=None), shutdown_timeout=0.5
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        _announce(
            engine.folder, to_json({"url": f"http://127.0.0.1:{runner.addresses[0][1]}", "token": token})
        )
        yield
    finally:
        engine.folder.remove_control()
        await runner.cleanup()


def _announce(folder: RunFolder, address: bytes) -> None:
    try:
        folder.control.unlink(missing_ok=True)
        with os.fdopen(os.open(folder.control, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(address)
    except OSError as error:
        log.warning("cannot write %s (%s), so the run takes no commands.", folder.control, error.strerror)
