"""The commands that steer a live run, and the control API that takes them over HTTP on loopback."""

import asyncio
import hmac
import logging
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from vftui.core.aio import end_tasks
from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.secrets import redact
from vftui.core.text import Json, from_json, to_json
from vftui.core.timing import DONE_PHASES, Phase
from vftui.engine.context import raise_file_limit
from vftui.engine.engine import Engine
from vftui.interception.steering.commands import VERBS, SteeringCommand, read_command
from vftui.store import lifecycle
from vftui.store.rows import RolloutRow
from vftui.store.run_folders.folder import RunFolder

log = logging.getLogger(__name__)

MOST_CONCURRENT = 100_000
_LIVE_TEXT_CHARS = 20_000


class ControlCommands:
    """What a user can do to a live run. Each command returns a line for the user, or raises InputError."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._gate = engine.gate
        self._scheduler = engine.scheduler

    async def pause(self) -> str:
        self._require_open()
        self._gate.pause(True)
        return "Paused. Calls in flight finish; no new one starts."

    async def unpause(self) -> str:
        self._require_open()
        self._gate.pause(False)
        return "Continuing."

    async def stop(self, evals: object = None) -> str:
        """Stop the run, or only the evals with these ids."""
        if evals:
            if not (
                isinstance(evals, list)
                and all(type(each) is int and each in self._engine.plans for each in evals)
            ):
                raise InputError("that eval is not running.")
            for eval_id in evals:
                self._gate.halt_eval(eval_id, "user", "it was told to stop.")
            return f"Stopping {count_of(len(evals), 'eval')}, once the calls in flight are stored."
        if self._engine.interrupt("user"):
            return "Stopping now. The calls in flight are abandoned."
        return "Stopping, once the calls in flight are stored. Stop again to abandon them."

    async def concurrency(self, value: int) -> str:
        if type(value) is not int or not 1 <= value <= MOST_CONCURRENT:
            raise InputError(f"concurrency must be a whole number from 1 to {MOST_CONCURRENT:,}.")
        raise_file_limit(value)
        self._scheduler.set_concurrency(value)
        self._engine.publish()
        return f"Concurrency is {value}."

    async def cancel(self, rollout: str) -> str:
        scheduler = self._scheduler
        with scheduler.held():
            row = await self._find(rollout)
            live = [*scheduler.active, *scheduler.groups.waiting()]
            episode = next((each for each in live if each.job.rollout_id == row.id), None)
            if row.done or (episode and episode.phase in DONE_PHASES):
                raise InputError(f"rollout {row.name} has already ended.")
            if episode is None and row.phase is not Phase.PENDING:
                raise InputError(f"rollout {row.name} is not running.")
            (episode or scheduler.start(scheduler.queue.take_early(row.id))).cancel()
        return f"Cancelled {row.name}."

    async def retry(self, rollout: str) -> str:
        """Sample a rollout afresh. The rest of its group is scored again with it, from their stored traces."""
        scheduler = self._scheduler
        with scheduler.held():
            row = await self._find(rollout)
            if not self._engine.calls_the_agent:
                raise InputError(
                    "this run only scores stored traces again, so it cannot sample a rollout afresh."
                )
            if scheduler.queue.takes_requests:
                raise InputError("this run serves requests. Only its client can ask for another rollout.")
            if row.phase is Phase.PENDING:
                raise InputError(f"rollout {row.name} has not started yet.")
            if self._gate.stop_of(row.eval_id):
                raise InputError(
                    f"the eval of rollout {row.name} has stopped. Use `vftui resume` once the run has."
                )
            ids, reader = [row.id], self._engine.reader
            if reader.task(row.task_id).type in self._engine.plans[row.eval_id].group_types:
                ids = [each.id for each in reader.rollouts_of([row.task_id]) if each.eval_id == row.eval_id]
            replaced = {
                episode: task for episode, task in scheduler.active.items() if episode.job.rollout_id in ids
            }
            for episode in replaced:
                episode.supersede()
            await end_tasks(replaced.values())
            scheduler.groups.disband((row.eval_id, row.task_id))
            await self._engine.writer.transact(
                lifecycle.keep_traces(set(ids) - {row.id}, lifecycle.SCORE_AGAIN),
                *lifecycle.requeue(ids),
                lifecycle.forget_replies([row.id], resampled=True),
            )
            scheduler.queue.put_first(ids)
        return f"Sampling {row.name} afresh."

    async def steer(self, verb: str, body: object) -> Json:
        """Step in on a rollout. `body` is its name, or a `SteeringCommand`'s fields with that as `rollout`."""
        fields = dict(body) if isinstance(body, dict) else {"rollout": body}
        row = await self._find(str(fields.pop("rollout", "")))
        command = read_command(verb, fields)
        episode = next((each for each in self._scheduler.active if each.job.rollout_id == row.id), None)
        if episode is None or row.done:
            raise InputError(f"rollout {row.name} {'has ended' if row.done else 'is not running'}.")
        try:
            answer = await episode.steer(command)
        except InputError as error:
            raise InputError(f"rollout {row.name}: {error}") from None
        await self._engine.writer.transact()
        return answer | {"text": answer.get("text", "").format(row.name)}

    async def held_calls(self, rollout_id: int | None) -> list[Json]:
        """The calls that await approval, the first of each rollout that has any."""
        found = []
        for episode in list(self._scheduler.active):
            if rollout_id in (None, episode.job.rollout_id) and episode.job.plan.config.approve:
                with suppress(InputError):
                    if call := (await episode.steer(SteeringCommand(verb="held")))["call"]:
                        found.append({"rollout": episode.job.name} | {k: redact(v) for k, v in call.items()})
        return found

    def live_text(self, rollout_id: int) -> str:
        """The end of the reply that is streaming now, if one is."""
        texts = (each.live_text() for each in self._scheduler.active if each.job.rollout_id == rollout_id)
        return redact("".join(texts))[-_LIVE_TEXT_CHARS:]

    async def _find(self, name: str) -> RolloutRow:
        await self._engine.writer.transact()
        self._require_open()
        row = self._engine.reader.rollout_named(str(name))
        if not row.counted:
            raise InputError(f"rollout {row.name} is no longer part of the run.")
        if row.eval_id not in self._engine.plans:
            raise InputError(f"rollout {row.name} is of an eval that this resume leaves out.")
        return row

    def _require_open(self) -> None:
        if self._gate.stop is not None or not self._scheduler.is_open:
            raise InputError("the run is ending. Use `vftui resume` once it has.")


class _Handler:
    def __init__(self, engine: Engine, token: str) -> None:
        self._engine = engine
        self._expected = f"Bearer {token}".encode()
        self._control = control = ControlCommands(engine)
        self._lock = asyncio.Lock()
        self._commands: dict[str, Callable[..., Awaitable[str]]] = {
            "/pause": lambda _: control.pause(),
            "/continue": lambda _: control.unpause(),
            "/concurrency": control.concurrency,
            "/cancel": control.cancel,
            "/retry": control.retry,
        }

    async def handle(self, request: web.BaseRequest) -> web.Response:
        offered = request.headers.get("authorization", "").encode(errors="replace")
        if not hmac.compare_digest(offered, self._expected):
            return _answer(401, "the token is wrong; it is in the run's control.json")
        try:
            if request.method == "GET" and request.path == "/live":
                return _answer(200, self._control.live_text(int(request.query.get("rollout", ""))))
            if request.method == "GET" and request.path == "/held":
                only = int(request.query["rollout"]) if "rollout" in request.query else None
                return _answer(200, "", calls=await self._control.held_calls(only))
            if request.method == "POST" and request.path[1:] in VERBS:
                body = from_json(await request.read() or b"null")
                return _answer(200, **await self._control.steer(request.path[1:], body))
            if request.method == "POST" and request.path == "/stop":
                return _answer(200, await self._control.stop(from_json(await request.read() or b"null")))
            if request.method != "POST" or request.path not in self._commands:
                return _answer(404, "there is no such command")
            value = from_json(await request.read() or b"null")
            async with self._lock:
                text = await self._commands[request.path](value)
                # Whoever gets the answer then finds the store changed too.
                await self._engine.writer.transact()
            return _answer(200, text)
        except ValueError as error:
            return _answer(409 if isinstance(error, InputError) else 400, str(error))
        except web.HTTPRequestEntityTooLarge:
            return _answer(413, "the command is over 1 MiB. Shorten its text.")


def _answer(status: int, text: str, **more: object) -> web.Response:
    return web.Response(status=status, body=to_json({"text": text, **more}), content_type="application/json")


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
