"""Takes a user's commands to one agent, applies them between its calls, and repeats those of earlier attempts."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Collection, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from vftui.clients.context import CallContext
from vftui.clients.gate import RunGate
from vftui.core.aio import end_tasks
from vftui.core.errors import InputError
from vftui.core.interventions import APPROVAL_NOTE, FINISHED_BY_USER, Intervention, Kind
from vftui.core.messages import Message, ToolCall, ToolMessage, calls_of
from vftui.core.text import Json, one_line
from vftui.core.timing import Phase
from vftui.interception.steering import approval
from vftui.interception.steering.commands import SteeringCommand
from vftui.interception.steering.shell import Shell
from vftui.runtimes.base import Runtime

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class _HeldCall:
    call: ToolCall
    node: int
    decision: asyncio.Future[Intervention | None] = field(default_factory=asyncio.Future)
    """None if the user finishes the rollout instead."""
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    """What a decision names it by. Some servers give every call the same id of its own."""


class Steering:
    """The interventions in one agent's run, over all of its steps. A refused command raises InputError."""

    def __init__(self, caller: CallContext, gate: RunGate, approve: Sequence[str] = ()) -> None:
        self.approve = approve
        self.runtime: Runtime | None = None
        """Where a shell opens, once there is one."""
        self.end_session: Callable[[], None] = lambda: None
        self.held: list[_HeldCall] = []
        self.shells: dict[str, Shell] = {}
        self._asking = 0
        self._caller = caller
        self._gate = gate
        self._recorder = caller.recorder
        self._trace = caller.recorder.trace
        self._to_replay = [replace(each) for each in caller.replay_cache.interventions()]
        self._to_say: list[Intervention] = []
        self._turn = self._step = 0
        self._withheld: dict[int, list[str]] = {}
        """The replies that are in the trace but that the harness has yet to get, with the ids of their calls."""
        self._is_in_flight = False
        """The main agent's next call is past the point at which a message could join it."""
        self._answered_at = 0.0
        self._tasks: set[asyncio.Task[None]] = set()
        self._finish_timer: asyncio.TimerHandle | None = None

    @property
    def is_finished(self) -> bool:
        return self._trace.stop_condition == FINISHED_BY_USER

    @property
    def has_message(self) -> bool:
        return bool(self._to_say or (self._to_replay and self._due("say")))

    def takes(self, command: SteeringCommand) -> bool:
        """Whether a command is about this agent's held call or shell, where a rollout has several agents."""
        if command.verb.startswith("shell/"):
            return command.shell in self.shells
        return command.verb in ("held", "allow", "deny") and bool(self.held)

    async def carry_out(self, command: SteeringCommand) -> Json:
        """Carry out a command. The answer has a line for the user as its `text`."""
        match command.verb:
            case "finish":
                return self._on_finish(command)
            case "say":
                return self._on_say(command)
            case "held":
                return {"call": next((each.call.model_dump() | {"id": each.id} for each in self.held), None)}
            case "allow" | "deny":
                return self._on_decision(command)
            case "shell":
                return self._on_shell(command)
        if (shell := self.shells.get(command.shell or "")) is None:
            return {"output": None}
        if command.verb == "shell/type":
            shell.resize(*command.size)
            await shell.type(command.text)
            return {}
        output = await shell.read()
        return {"output": None if output is None else output.hex()}

    def take_messages(self) -> list[Intervention]:
        """Take the messages for the main agent's next call. Each must then be marked as `delivered`."""
        if not self.has_message:
            return []
        due, self._to_say = [*self._take("say"), *self._to_say], []
        return due

    def delivered(self, said: list[Intervention], user_nodes: list[int | None]) -> None:
        """Record that messages have joined a request. They are the last of its `user_nodes`."""
        for each, node in zip(said, user_nodes[-len(said) :], strict=True):
            each.turn, each.node, each.detail = self._turn, node, {"step": self._step}
            self._record(each)

    @contextmanager
    def asking(self, is_main: bool) -> Iterator[None]:
        """Mark the block as a time in which an agent waits for a reply."""
        self._asking += is_main
        try:
            yield
        finally:
            self._asking -= is_main
        if is_main:
            self._answered_at = self._caller.clock.uptime()
            self._time_finish()

    async def before_call(self, is_main: bool) -> None:
        """Hold a call through a pause or a shell, while a message can still join it."""
        if self._gate.paused:
            await self._gate.admit(self._caller)
        if is_main and self._to_replay:
            await self._replay_shells(self._due("shell"))
            self.replay_finish()
        await self._wait_for_shells()
        self._is_in_flight |= is_main and not self.has_message

    def count_reply(self, node: int) -> None:
        """Note a reply that is now in the trace. It must then be given to `review`."""
        reply = self._trace.nodes[node]
        self._withheld[node] = [call.id for call in calls_of(reply.message)] or [""]
        if reply.label is None:
            self._turn, self._is_in_flight = self._turn + 1, False

    async def review(
        self, node: int, recorded: Message | None, denied: Collection[str] = ()
    ) -> list[ToolMessage]:
        """Hold a reply until the harness may have it. If it may not, give the results that deny its calls.

        `recorded` is a replayed reply as it was stored. Its arguments may since have been brought up to date.
        `denied` are the ids of the calls that the task has denied, about which no one is asked.
        """
        try:
            if not (self.approve or self._to_replay or self._tasks):
                return []
            await self._replay_shells(self._due_before(node, "shell"))
            if denial := await self._decide(node, calls_of(recorded) if recorded else [], denied):
                return denial
            if self._due_before(node, "finish"):
                self.replay_finish()
            await self._wait_for_shells()
            return []
        finally:
            self._withheld.pop(node, None)

    def replay_finish(self) -> None:
        """End the agent, if the user did so at this turn of an earlier attempt."""
        if not self._trace.stop_condition:
            for each in self._take("finish")[:1]:
                self._finish(replace(each, node=self._latest()))

    def end_step(self) -> None:
        """Note that a run of the harness is over. What is said from now on is for the next."""
        self._step += 1
        self._withheld.clear()

    async def wait_for_shells(self) -> None:
        """Wait until the user's shells have closed, or been replayed, so that what follows finds what they did."""
        if self.runtime and (self._to_replay or self._tasks):
            await self._replay_shells(self._due("shell"))
            await self._wait_for_shells()

    async def close(self) -> None:
        self.runtime, self.end_session = None, lambda: None
        if self._finish_timer:
            self._finish_timer.cancel()
        await end_tasks(self._tasks)

    def _on_finish(self, command: SteeringCommand) -> Json:
        if self._recorder.phase is not Phase.RUNNING or self._trace.stop_condition:
            raise InputError("its agent is not at work.")
        if not self._turn:
            raise InputError(
                "the model has not replied yet, so there is nothing to score. Wait, or cancel it."
            )
        seconds = None if self._asking else self._caller.clock.uptime() - self._answered_at
        self._finish(self._new("finish", command, seconds=seconds, withheld=self._withheld_calls()))
        return {"text": "Finishing {}. It is scored on what it has."}

    def _on_say(self, command: SteeringCommand) -> Json:
        if self._recorder.phase not in (Phase.BOOT, Phase.SETUP, Phase.RUNNING) or self.is_finished:
            raise InputError("its agent has stopped, and will make no further call.")
        if not command.text.strip():
            raise InputError("the message is empty.")
        said = self._new("say", command, step=self._step)
        said.turn, said.node = self._turn + self._is_in_flight, None
        self._to_say.append(said)
        self._record(said)
        return {"text": "The message goes to {} with its next call."}

    def _on_decision(self, command: SteeringCommand) -> Json:
        held = next((each for each in self.held if command.call in (None, each.id)), None)
        if held is None:
            raise InputError("that call has been decided." if command.call else "no call awaits approval.")
        self.held.remove(held)
        is_allowed = command.verb == "allow"
        decision = self._new("allow" if is_allowed else "deny", command, **approval.identity(held.call))
        decision.node = held.node
        self._record(decision)
        held.decision.set_result(decision)
        return {"text": f"{'Allowed' if is_allowed else 'Denied'} the call of {{}}."}

    def _on_shell(self, command: SteeringCommand) -> Json:
        if self.runtime is None:
            raise InputError("its runtime is not running.")
        opened = self._new("shell", command, term=command.term, size=command.size)
        opened.detail |= {"keys": [], "seconds": 0.0, "exited": False}
        name = str(opened.time)
        shell = self.shells[name] = self._open_shell(opened)
        self._start("a shell is open", shell.serve()).add_done_callback(lambda _: self.shells.pop(name))
        return {"shell": name, "text": "This is the runtime of {}. Its clock is held until you `exit`."}

    def _new(self, kind: Kind, command: SteeringCommand, **detail: Any) -> Intervention:
        return Intervention(
            kind=kind,
            turn=self._turn,
            text=command.text,
            node=self._latest(),
            author=command.author,
            detail=detail,
        )

    def _latest(self) -> int | None:
        return len(self._trace.nodes) - 1 if self._trace.nodes else None

    def _withheld_calls(self) -> list[str]:
        return [name for names in self._withheld.values() for name in names]

    def _record(self, intervention: Intervention) -> None:
        if intervention in self._trace.interventions:
            self._recorder.save_intervention(intervention)
        else:
            self._trace.interventions.append(intervention)
        self._recorder.save()

    def _due(self, kind: str) -> list[Intervention]:
        """The interventions of earlier attempts whose turn has come, as has a message's step or a shell's phase."""
        phase = self._recorder.phase
        return [
            each
            for each in self._to_replay
            if each.kind == kind
            and each.turn <= self._turn
            and each.detail.get("step", 0) <= self._step
            and each.detail.get("phase", phase) == phase
        ]

    def _due_before(self, node: int, kind: str) -> list[Intervention]:
        """The due interventions that came while the harness waited for this reply, before any of its calls ran."""
        names = set(self._withheld[node])
        return [each for each in self._due(kind) if not names.isdisjoint(each.detail["withheld"])]

    def _take(self, kind: str) -> list[Intervention]:
        due = self._due(kind)
        self._to_replay = [each for each in self._to_replay if each not in due]
        return due

    def _finish(self, finish: Intervention) -> None:
        self._trace.stop(FINISHED_BY_USER)
        self._record(finish)
        self.end_session()
        while self.held:
            self.held.pop().decision.set_result(None)

    def _time_finish(self) -> None:
        """Set the timer of a finish that came in the middle of a command, so that the command gets as long again."""
        for each in self._due("finish"):
            if each.detail["seconds"] is not None:
                loop = asyncio.get_running_loop()
                self._finish_timer = loop.call_later(each.detail["seconds"], self.replay_finish)

    async def _decide(
        self, node: int, recorded: list[ToolCall], denied: Collection[str]
    ) -> list[ToolMessage]:
        calls, as_recorded = calls_of(self._trace.nodes[node].message), {each.id: each for each in recorded}
        for call in (call for call in calls if call.id not in denied):
            decision = self._replay_decision(call, as_recorded.get(call.id, call), node)
            if decision is None and approval.needs_approval(call.name, self.approve):
                decision = await self._ask_user(_HeldCall(call, node))
            if decision and decision.kind == "deny":
                return approval.denial(calls, call, decision.text)
        return []

    def _replay_decision(self, call: ToolCall, recorded: ToolCall, node: int) -> Intervention | None:
        about = approval.identity(recorded)
        decision = next((each for each in self._to_replay if each.detail == about), None)
        if decision is not None:
            self._to_replay.remove(decision)
            decision.turn, decision.node, decision.detail = self._turn, node, approval.identity(call)
            self._record(decision)
        return decision

    async def _ask_user(self, held: _HeldCall) -> Intervention | None:
        self.replay_finish()  # It may have come while this very call was held.
        if self.is_finished:
            return None
        log.warning("approve holds tool calls for you. In a live run, `vftui ctl held` lists them.")
        self.held.append(held)
        try:
            with self._caller.waiting(
                f"{APPROVAL_NOTE}: {one_line(f'{held.call.name} {held.call.arguments}', 120)}"
            ):
                decision = await held.decision
        finally:
            self.held = [each for each in self.held if each is not held]
        await self._caller.flush()
        return decision

    def _open_shell(self, opened: Intervention) -> Shell:
        assert self.runtime is not None

        def save() -> None:
            opened.turn, opened.node = self._turn, self._latest()
            opened.detail |= {"phase": str(self._recorder.phase), "withheld": self._withheld_calls()}
            self._record(opened)

        shell = Shell(self.runtime, opened, save)
        save()
        return shell

    async def _replay_shells(self, due: list[Intervention]) -> None:
        for earlier in due:
            self._to_replay.remove(earlier)
            shell = self._open_shell(replace(earlier, detail=dict(earlier.detail)))
            await asyncio.wait([self._start("replaying a shell", shell.replay(earlier))])

    def _start(self, note: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def off_the_clock() -> None:
            with self._caller.waiting(note):
                await work

        self._tasks.add(task := asyncio.create_task(off_the_clock()))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _wait_for_shells(self) -> None:
        while self._tasks:
            with self._caller.waiting("a shell is open"):
                await asyncio.wait(self._tasks)
