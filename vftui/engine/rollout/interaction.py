"""An agent's run that an env holds open. The run is an asyncio task of its own, and the two take turns."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal

from vftui.core.aio import end_tasks
from vftui.core.errors import EnvError, describe
from vftui.core.messages import Messages, ToolMessage, UserMessage, as_messages
from vftui.core.text import Json
from vftui.core.traces.trace import Trace
from vftui.engine.rollout.agent_run import AgentRun
from vftui.engine.rollout.turns import UserSide
from vftui.envs.agents import Interaction, Segment
from vftui.harnesses.session import HarnessSession
from vftui.store.episodes.handovers import Moment

_DELIVERED = {"outcome": "injected"}
_IS_IDLE = {"outcome": "promptRequired", "reason": "noRunningTurn"}
_IS_OVER = {"outcome": "promptRequired", "reason": "interactionStopped"}


class _EnvAsUser(UserSide):
    """The run's end of an interaction. Between turns it waits, off the agent's clock."""

    def __init__(self, run: AgentRun) -> None:
        self.session: HarnessSession | None = None
        self.has_left = False
        """The harness has ended, and the run waits only to be closed."""
        self.is_idle = asyncio.Event()
        """Set while the run waits for the env, and once it has ended."""
        self._run = run
        self._said: asyncio.Queue[Messages | None] = asyncio.Queue()

    async def open(self, session: HarnessSession) -> Messages | None:
        if self.session:  # A task's later step.
            return None
        self.session = session
        return await self._wait()

    async def answer(self, reply: str) -> Messages | None:
        return await self._wait()

    async def leave(self) -> None:
        # The env may yet write the state that the task's rewards read.
        self.has_left = True
        while not self.has_closed:
            await self._wait()

    def say(self, messages: Messages | None) -> None:
        self.is_idle.clear()
        self._said.put_nowait(messages)

    async def _wait(self) -> Messages | None:
        recorder, began = self._run.recorder, time.monotonic()
        assert self._run.handovers
        self._run.handovers.note(Moment.LEFT if self.has_left else Moment.TURN)
        recorder.is_idle = True
        if self._said.empty():
            self.is_idle.set()
        try:
            with self._run.caller.clock.held():
                said = await self._said.get()
        finally:
            recorder.is_idle = False
            recorder.trace.timing.waiting_seconds += time.monotonic() - began
        self._run.handovers.note_answer(said)
        self.has_closed = said is None
        return said


class RunInteraction(Interaction):
    """The env's end of an interaction."""

    def __init__(
        self,
        run: AgentRun,
        play: Callable[[AgentRun], Awaitable[object]],
        agent_limit: AbstractAsyncContextManager[object],
    ) -> None:
        """`play` takes the run to its end. `agent_limit` is held while the agent works, and not between its turns."""
        self.trace = run.trace
        self._run, self._agent_limit = run, agent_limit
        self._user = run.user = _EnvAsUser(run)
        self._lock = asyncio.Lock()
        self._has_begun = self._is_over = self._is_closed = False
        self._queued: Messages = []
        self._queued_turn: asyncio.Task[Json] | None = None
        self._sent: dict[str, tuple[str, asyncio.Future[Json]]] = {}
        self._deliveries: set[asyncio.Task[Json]] = set()
        self._playing = asyncio.ensure_future(play(run))
        self._playing.add_done_callback(lambda _: self._user.is_idle.set())

    async def open(self) -> None:
        """Wait until the agent is ready for its first turn. Raises what made its set-up fail."""
        await self._user.is_idle.wait()
        if self._playing.done():
            self._playing.result()
            raise self._run.failure or EnvError("the agent ended before its first turn")

    async def turn(self, message: str | Iterable[Any] | None = None) -> Segment:
        async with self._lock:
            return await self._turn(None if message is None else as_messages(message))

    async def send(
        self, message: str, *, mode: Literal["steer", "queue"] = "steer", message_id: str | None = None
    ) -> Json:
        if mode not in ("steer", "queue"):
            raise ValueError(f'mode should be "steer" or "queue", not {mode!r}')
        return await self._send(message, message_id, steers=mode == "steer", wakes=True)

    async def steer(self, message: str, *, message_id: str | None = None, wake: bool = False) -> Json:
        return await self._send(message, message_id, steers=True, wakes=wake)

    async def close(self) -> Trace[Any, Any]:
        async with (
            self._lock,
            self._agent_limit,
        ):  # A turn that is under way is being paid for, and ends first.
            self._is_closed = True
            self._user.say(None)
            await self._playing
        return self.trace

    async def abort(self, error: BaseException) -> None:
        """End the run unscored, since the env's code has raised or is being cancelled."""
        self._is_closed = True
        if isinstance(error, Exception) and not (self._playing.done() or self._run.failure):
            self._run.failure = EnvError(f"its interaction was broken off by {describe(error)}")
        await end_tasks([*self._deliveries, self._playing])

    @property
    def _awaits_its_prompt(self) -> bool:
        return not self._has_begun and self.trace.task.data.prompt is not None

    async def _turn(self, messages: Messages | None) -> Segment:
        if self._is_closed or self._is_over:
            raise RuntimeError("the interaction is over, so there is no further turn. Read its trace")
        if messages == []:
            raise ValueError("turn() was given an empty list of messages")
        if self._awaits_its_prompt != (messages is None):
            raise ValueError(
                "turn() needs a message, except for the first turn of a task that has a prompt"
                if messages is None
                else "the task's prompt comes first: call turn() without a message, or give a task with prompt=None"
            )
        self._has_begun, trace = True, self.trace
        async with self._agent_limit:
            await self._user.is_idle.wait()  # The env may have stopped waiting for the last turn.
            before = len(trace.nodes)
            if not (self._user.has_left or self._playing.done()):
                self._user.say(messages or [])
                await self._user.is_idle.wait()
        first = next((at for at in range(before, len(trace.nodes)) if trace.nodes[at].sampled), None)
        if first is None:
            self._is_over = True
            return Segment([], terminated=True)
        nodes = trace.nodes[first:]
        said = Segment(
            [node.message for node in nodes if node.sampled or isinstance(node.message, ToolMessage)]
        )
        return said if said.last_reply == trace.last_reply else Segment(said.messages, trace.last_reply)

    async def _send(self, text: str, message_id: str | None, steers: bool, wakes: bool) -> Json:
        if not isinstance(text, str) or not text.strip():
            raise ValueError("the message should be text, and not empty")
        if self._is_closed:
            raise RuntimeError("the interaction is closed")
        if message_id in self._sent:
            earlier, receipt = self._sent[message_id]
            if earlier != text:
                raise ValueError(f"message_id {message_id!r} was used for another message")
            return dict(await asyncio.shield(receipt))
        if self._is_over or self._user.has_left or self._playing.done():
            return dict(_IS_OVER)
        if steers and self._user.session and not self._user.is_idle.is_set():
            receipt = self._deliver(self._user.session.steer(text, message_id=message_id))
        elif not wakes or (self._awaits_its_prompt and not self._lock.locked()):
            return dict(_IS_IDLE)
        else:
            self._queued.append(UserMessage(content=text))
            receipt = self._queued_turn = self._queued_turn or self._deliver(self._turn_on_queued())
        if message_id is not None:
            self._sent[message_id] = text, receipt
        return dict(await asyncio.shield(receipt))

    def _deliver(self, delivery: Awaitable[Json]) -> asyncio.Task[Json]:
        self._deliveries.add(task := asyncio.ensure_future(delivery))
        task.add_done_callback(self._deliveries.discard)
        return task

    async def _turn_on_queued(self) -> Json:
        async with self._lock:
            said, self._queued, self._queued_turn = self._queued, [], None
            is_over = self._is_closed or self._is_over or (await self._turn(said)).terminated
        return _IS_OVER if is_over else _DELIVERED
