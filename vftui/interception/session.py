"""One rollout's pipeline. Every harness passes through it, in process or over the socket.

limits ─► match the graph ─► hooks ─► replay or call ─► hooks ─► commit ─► tool gate ─► approval ─► answer
"""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from vftui.clients.client import CallResult, ModelClient
from vftui.clients.context import CallContext
from vftui.clients.stopped_replies import blocked_error
from vftui.clients.train import TokenClient
from vftui.config.endpoint import Endpoint
from vftui.config.run import RunConfig
from vftui.core.calls import BLOCKED, Request, Response
from vftui.core.errors import InterceptionError, ProviderError, RolloutError
from vftui.core.messages import AssistantMessage, Message, calls_of, fingerprint, text_of
from vftui.core.text import Json
from vftui.core.traces.graph import MessageNode, path_to
from vftui.core.traces.trace import STOPPED_BY_A_BLOCK
from vftui.dialects.base import RELAYED_FAILURES, BadRequest, Failure, Incoming
from vftui.interception.graph import MessageGraph, add_request, assign_tokens
from vftui.interception.ids import UniqueIds
from vftui.interception.replay import Replay
from vftui.interception.steering.additions import Additions, ExtendedRequest
from vftui.interception.steering.approval import check_names
from vftui.interception.steering.steering import Steering
from vftui.interception.stops import RolloutEnded, Stops
from vftui.interception.upstream import Turn, Upstream
from vftui.tasks.rewrites import Rewriter
from vftui.tasks.task import AnyTask

T = TypeVar("T")


class RolloutSession:
    """Answers the model calls of one run of a harness, and records them in the rollout's trace."""

    adapt: Callable[[Incoming, Endpoint], None] | None = None
    """Changes each request on the socket, in place, before it is read into the trace."""

    def __init__(
        self,
        task: AnyTask,
        caller: CallContext,
        client: ModelClient,
        config: RunConfig,
        stops: Stops,
        steering: Steering,
        has_user: bool = False,
    ) -> None:
        self.ended, self.end = stops.ended, stops.end
        self.fault: RolloutError | None = None
        self.refusal: Failure | BadRequest | None = None
        """Why the latest request got no answer, if it got none."""
        self.steering = steering
        steering.end_session = self.end
        self._additions = Additions()
        self._has_tools = False
        self._caller = caller
        self._client = client
        self._config = config
        self._trace = caller.recorder.trace
        self._graph = MessageGraph(self._trace.nodes)
        self.has_user = has_user
        self.rewriter = Rewriter(task, self._trace)
        self._stops = stops
        self._ids = UniqueIds()
        self._upstream = Upstream(caller, client, config, self._ids)
        self._origins: dict[int | None, str] = {}
        self._replay = Replay(caller)
        # Stored token ids spell the old text, noise and all, and the next prompt would be built on them.
        if isinstance(client, TokenClient):
            caller.replay_cache.require_exact_text()
        self._context = contextvars.copy_context()
        self._pending: set[asyncio.Task[Any]] = set()
        self._latest: asyncio.Task[Json] | None = None
        """The main agent's last request over the socket."""

    @property
    def dialect(self) -> str:
        """The name of the dialect that the endpoint speaks."""
        return self._client.dialect.name

    async def chat(self, request: Request, label: str | None = None) -> Response:
        """Answer an in-process harness. Raises RolloutEnded, or Failure if the endpoint refuses."""
        # As on the socket, the call goes on if its harness stops waiting: it is being paid for.
        return (await asyncio.shield(self._spawn(self._exchange(request, None, label)))).response

    def relay(self, incoming: Incoming) -> asyncio.Task[Json]:
        """Start answering a harness on the socket, in its own dialect. The task goes on if the harness disconnects."""
        if self.adapt:
            self.adapt(incoming, self._client.endpoint)
        work = self._spawn(self._relay(incoming))
        if incoming.label is None:
            self._latest = work
        return work

    def fail(self, error: RolloutError) -> None:
        """End the rollout with an error. The first one is kept as `fault`."""
        self.fault = self.fault or error
        self.end()

    def refuse(self, error: Failure | BadRequest) -> None:
        """Record why a request got no answer. The harness may recover, and the next answer clears it."""
        self.refusal = error

    async def drain(self) -> None:
        """End the session once the harness is gone, and let calls in flight finish, since they are being paid for."""
        left_unasked = not (self.ended.done() or self._trace.stop_condition)
        held = self._caller.recorder.note or "waiting on a retry"
        self.end()
        for task in self._pending:
            self._caller.abandon(task)
        if self._pending:
            await asyncio.wait(self._pending)
        # Whatever its exit code, the model never had its turn, so there is nothing fair to score.
        if left_unasked and self._latest is not None and self._latest.cancelled():
            self.fault = ProviderError(
                f"the harness gave up on a call that was {held}. Raise its own timeout"
            )

    async def close(self) -> None:
        self.end()
        for task in self._pending:
            task.cancel()
        await self.drain()
        self.steering.end_step()

    def start_task(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a task in this rollout's context. A server's own context is that of whichever rollout started it."""
        return asyncio.create_task(work, context=self._context.copy())

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = self.start_task(work)
        self._pending.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._pending.discard(task)
        if not task.cancelled():
            task.exception()  # No one may be left to hear it, and asyncio would log that.

    async def _relay(self, incoming: Incoming) -> Json:
        dialect = incoming.dialect
        if dialect is not self._client.dialect and incoming.untranslatable:
            raise BadRequest(
                f"the endpoint speaks {self._client.dialect.name}, and this cannot be translated "
                f"from {dialect.name}: {', '.join(incoming.untranslatable)}"
            )
        answer = await self._exchange(incoming.request, incoming, incoming.label)
        if answer.body is not None and answer.call.dialect == dialect.name:
            return dialect.relay_response(answer.body, answer.response)
        return dialect.write_response(answer.response, incoming)

    async def _exchange(self, request: Request, incoming: Incoming | None, label: str | None) -> CallResult:
        try:
            if label is None and request.tools and not self._has_tools:
                self._has_tools = True
                check_names(self.steering.approve, request.tools)
            # An agent that has tools makes its side calls, as for a title, without them.
            is_main = label is None and (bool(request.tools) or not self._has_tools)
            with self.steering.asking(is_main):
                extended = ExtendedRequest(self._additions, request, incoming, is_main)
                answer = await self._until_approved(extended, label, is_main)
            self.refusal = None
            return answer
        except (RolloutEnded, BadRequest):
            raise
        except Exception as error:
            if isinstance(error, Failure) and error.kind in RELAYED_FAILURES:
                self.refuse(error)
                raise
            # The harness is not asked: one that ignored this would be scored as if the model had failed.
            self.fail(_as_rollout_error(error))
            raise RolloutEnded(str(self.fault)) from error

    async def _until_approved(
        self, extended: ExtendedRequest, label: str | None, is_main: bool
    ) -> CallResult:
        """Get a reply that the harness may have. The model is told of each denial, and asked again."""
        while True:
            await self._begin_turn(extended)
            try:
                turn = await self._add_turn(extended, label, is_main)
                answer = await self._answer(turn)
            except BaseException:
                self._stops.turns_begun -= 1
                raise
            assert answer.call.node is not None
            reply, denied = answer.response.message, await self._denied_calls(turn, answer.call.node)
            by_user = await self.steering.review(answer.call.node, turn.recorded, denied)
            self._stops.check_unfinished()
            denied = {result.tool_call_id: result for result in by_user} | denied
            if denied and len(denied) == len(calls_of(reply)):
                extended.add(reply, *(denied[call.id] for call in calls_of(reply)))
                continue
            answer.response.message = extended.keep(reply, denied)
            return answer

    async def _denied_calls(self, turn: Turn, node: int) -> dict[str, Message]:
        """The results that the task gives in place of a reply's calls, by their ids. Raises RolloutEnded at a stop."""
        self._stops.stop_at(turn.stop)
        nodes = self._graph.nodes
        if not (self.rewriter.has_gate and calls_of(nodes[node].message)):
            return {}
        branch = [nodes[index].message for index in path_to(nodes, node)]
        verdict = await self.rewriter.tool_calls(turn.request.model_copy(update={"messages": branch}))
        self._stops.stop_at(verdict.stop)
        return {each.tool_call_id: each for each in verdict.messages if each.role == "tool"}

    async def _add_turn(self, extended: ExtendedRequest, label: str | None, is_main: bool) -> Turn:
        """Put a request into the trace, with all that the user says until it can be sent."""
        steering = self.steering
        while True:
            said = steering.take_messages() if is_main else []
            for each in said:
                extended.say(each.text)
            request, incoming = extended.build()
            entries = self._graph.match(request.messages)
            start = next((i for i in range(len(entries), 0, -1) if entries[i - 1].node in self._origins), 0)
            for entry in entries[start:]:
                self._ids.note(entry.sent)
            stop = await add_request(self._graph, self.rewriter, request, entries, label)
            if said:
                steering.delivered(said, [entry.node for entry in entries if entry.sent.role == "user"])
            self._caller.recorder.save()
            self._stops.stop_at(stop)
            await steering.before_call(is_main)
            if not (is_main and steering.has_message):
                return Turn(request, incoming, entries, label, start)

    async def _begin_turn(self, extended: ExtendedRequest) -> None:
        """Raise RolloutEnded if the rollout may have no further turn, and log what the model was never sent."""
        if await self._stops.begin_turn():
            return
        if not self.ended.done():
            entries = self._graph.match(extended.build()[0].messages)
            unsent = [entry.sent for entry in entries if entry.node is None]
            self._trace.log("not sent", "\n\n".join(f"[{m.role}]\n{text_of(m.content)}" for m in unsent))
        self.end()
        raise RolloutEnded(f"the rollout has ended: {self._trace.stop_condition or self.fault or 'done'}")

    async def _answer(self, turn: Turn) -> CallResult:
        self._stops.check_in_time()
        start = turn.start
        previous = self._origins[turn.entries[start - 1].node] if start else None
        prompt_node = turn.entries[-1].node if turn.entries else None
        cached = None
        if self._caller.replay_cache.has_request_after(previous):
            thread = [entry.node for entry in turn.entries[max(0, start - 1) :] if entry.node is not None]
            cached = self._replay.find(previous, thread, self._upstream.question(turn, thread, self.has_user))
        if cached:
            turn.recorded = cached.node.message if cached.node else None
            answer = await self._replay.answer(cached, prompt_node)
            answer.response.id = self._ids.claim("", "msg")
            self._ids.note(answer.response.message)
        else:
            self._replay.go_live()
            if turn.label:  # The main agent makes no call while it waits for a subagent.
                self.steering.replay_finish()
            self._stops.check_in_time()
            self._stops.stop_at(self._caller.replay_cache.stop_in_place_of_a_call())
            answer = await self._upstream.ask(turn, prompt_node)
        self._stops.check_in_time()
        await self._commit_reply(answer, turn, cached.node if cached else None)
        if answer.response.finish_reason == BLOCKED:
            if self._config.on_block == "error":
                raise blocked_error(answer.call)
            self._trace.stop(STOPPED_BY_A_BLOCK)
        return answer

    async def _commit_reply(self, answer: CallResult, turn: Turn, cached: MessageNode | None) -> None:
        """Rewrite the reply, add it to the graph and store it, all before the harness may see it."""
        call, response, recorder = answer.call, answer.response, self._caller.recorder
        sampled = response.message
        # A replayed reply is rewritten again too, since a handler may change the state or stop the rollout.
        response.created = int(call.time.start or 0)
        verdict = await self.rewriter.reply(response)
        [given], turn.stop = verdict.messages, verdict.stop
        assert isinstance(given, AssistantMessage)
        if cached and isinstance(cached.message, AssistantMessage) and _alike(cached.message, given):
            given = cached.message
            self._ids.note(given)
        else:
            given = self._ids.adopt(given, sampled)
        node = MessageNode(parent=call.prompt_node, message=given, sampled=True, label=turn.label)
        if given != sampled:
            node.original, node.change = sampled, "rewritten"
            answer.response = self.rewriter.with_reply(response, given)
        if isinstance(self._client, TokenClient) and answer.body is not None:
            assign_tokens(self._graph, turn.entries, node, answer.body, recorder)
            answer.body = None  # It holds token ids, and is nothing to relay.
        call.node = self._graph.add(node, fingerprint(given))
        self.steering.count_reply(call.node)
        self._origins[call.node] = call.replay_of or f"{recorder.attempt}.{call.number}"
        recorder.save_call(call)
        recorder.save()
        await self._caller.flush()


def _alike(one: AssistantMessage, other: AssistantMessage) -> bool:
    """Whether two replies are equal but for the ids of their tool calls."""
    said = [(m.content, [(call.name, call.arguments) for call in calls_of(m)]) for m in (one, other)]
    return said[0] == said[1]


def _as_rollout_error(error: Exception) -> RolloutError:
    if isinstance(error, RolloutError):
        return error
    if isinstance(error, Failure):
        return ProviderError(str(error), error.status)
    fault = InterceptionError(f"{type(error).__name__}: {error}")
    fault.__cause__ = error
    return fault
