"""Makes the model calls of one rollout that are not its agent's, as judge calls."""

import asyncio
from collections.abc import Hashable
from functools import cached_property
from typing import Any

from vftui.clients.client import CallResult, ModelClient
from vftui.clients.context import CallContext
from vftui.config.plugins import JudgeConfig
from vftui.config.run import RunConfig
from vftui.core.calls import ModelCall
from vftui.core.errors import InputError, InterceptionError, JudgeError, RolloutError, TaskError, blame
from vftui.core.messages import Message, fingerprint
from vftui.core.text import Json, one_line
from vftui.core.traces import scorers
from vftui.core.traces.trace import Trace
from vftui.dialects import get_dialect
from vftui.dialects.base import BadRequest, Incoming, Outgoing
from vftui.dialects.fields import without
from vftui.tasks.judges.context import JudgeContext, current_judge_context
from vftui.tasksets.hosting.calls import CallsInFlight, http_response, refusal
from vftui.tasksets.inspect.config import InspectConfig
from vftui.tasksets.inspect.models.choice import RequestedModel, choose, takes_strict_tools
from vftui.tasksets.inspect.models.settings import adapt_settings, restore_signatures

_STOP_AT_LIMIT = {"token": "max_total_tokens", "message": "max_turns", "turn": "max_turns"}
"""The task's own limits on its calls, under the names of vftui's, so that they count as cutting a rollout short."""


class ModelCalls:
    """The calls of a sample's graders, simulated users and other models. Any failure fails the rollout."""

    def __init__(self, run: RunConfig, trace: Trace[Any, Any]) -> None:
        assert isinstance(run.taskset, InspectConfig)
        self._tables, self._trace = run.taskset.models, trace
        self._is_compared = run.taskset.is_compared
        self._in_flight = CallsInFlight()
        self._failure: RolloutError | None = None
        self._verdicts: list[ModelCall] = []
        self._no_score: str | None = None
        self._replies: dict[Hashable, Message] = {}
        """By fingerprint. Inspect keeps no signed reasoning, which some endpoints want back."""

    @cached_property
    def _judges(self) -> JudgeContext:
        """The rollout's judge context. It is read only when needed, since `validate` and `debug` have none."""
        return current_judge_context()

    @cached_property
    def _caller(self) -> CallContext:
        return self._judges.caller_for(self._trace)

    async def answer(self, request: Json) -> Json:
        """Returns the HTTP response to a request of the worker's."""
        if "unreachable" in request:
            if not self._trace.stop_condition:
                raise InterceptionError(f"the task could not reach the proxy: {request['unreachable']}")
            return refusal("the rollout has ended")
        if "route" in request:
            raise TaskError(
                f"the task calls {request['route']}. vftui meters only Chat Completions, Responses and Messages "
                "that are sent with httpx, requests or urllib, so this task cannot run here"
            )
        try:
            response = await self._in_flight.run(self._call_or_fail(request))
        except asyncio.CancelledError:
            if request["is_scoring"]:  # Its own timeout also runs during a pause, and it may then give 0.
                self._failure = self._failure or JudgeError(
                    "the task's scorer stopped waiting for its grader"
                )
            raise
        if self._failure:
            raise self._failure
        return response

    async def finish(self, outcome: Json) -> None:
        """Wait for the calls in flight once the sample has ended, and raise the first failure."""
        await self._in_flight.finish()
        if self._failure:
            raise self._failure
        self._no_score = _why_no_score(outcome)
        if (stop := _STOP_AT_LIMIT.get(outcome["limit"])) and self._trace.stop_condition == "agent_completed":
            self._trace.stop_condition = stop

    async def close(self) -> None:
        """Cancel the calls in flight, and reject the verdicts that led to no reward.

        Replayed, such verdicts would fail in the same way on every resume.
        """
        await self._in_flight.close()
        for call in self._verdicts if self._no_score and not self._trace.rewards else ():
            self._judges.reject(self._caller, call, one_line(str(self._no_score), 300))

    async def _call_or_fail(self, request: Json) -> Json:
        try:
            with blame(TaskError, "a model call of the task's"), self._caller.clock.held():
                return await self._call(request)
        except RolloutError as error:
            self._failure = self._failure or error
            return refusal(str(error))

    async def _call(self, request: Json) -> Json:
        wanted = RequestedModel(**request["wanted"])
        table, client = await self._client(wanted)
        body = request["body"]
        if request.get("is_inspects") and not takes_strict_tools(client.endpoint) and "tools" in body:
            tools = [{**tool, "function": without(tool["function"], "strict")} for tool in body["tools"]]
            body = {**body, "tools": tools}
        try:
            incoming = get_dialect(request["dialect"]).read_request(body, {})
            sampling = table.sampling.model_dump(exclude_none=True)
            adapt_settings(incoming, client.endpoint, sampling)
            outgoing = self._written(incoming, client, sampling)
        except BadRequest as error:
            raise TaskError(f"the task's request to '{wanted.label}' cannot be sent: {error}") from None
        if "tools" in outgoing.body:  # A stored reply is found by the prompt and the settings.
            outgoing.settings = {**outgoing.settings, "tools": outgoing.body["tools"]}
        is_relayed = incoming.dialect is client.dialect
        template = ModelCall(
            role="judge",
            label=wanted.label,
            requested_model=wanted.name,
            prompt=incoming.request.messages,
            dropped=[] if is_relayed else incoming.dropped,
        )
        answer = await self._judges.send(self._caller, client, template, outgoing, keep_body=is_relayed)
        self._refuse_an_unfinished_reply(answer, incoming, request["is_scoring"])
        if request["is_scoring"]:
            self._verdicts.append(answer.call)
        self._replies[fingerprint(answer.response.message)] = answer.response.message
        return http_response(answer, incoming)

    async def _client(self, wanted: RequestedModel) -> tuple[JudgeConfig, ModelClient]:
        try:
            table = choose(wanted, self._tables, self._judges.config, self._is_compared)
            return table, await self._judges.client(table)
        except InputError as error:
            # Every other sample would pay for its agent and then fail here, so the eval stops for a resume.
            if not (gate := self._judges.clients.gate).outlives_endpoints:
                gate.halt_eval(self._caller.eval_id, "bad_model", str(error))
                await gate.admit(self._caller)
            raise TaskError(str(error)) from None

    def _written(self, incoming: Incoming, client: ModelClient, sampling: Json) -> Outgoing:
        stream = bool(client.endpoint.stream)
        if incoming.dialect is client.dialect:
            if client.dialect.name == "chat":
                restore_signatures(incoming, self._replies.values())
            return client.requests.relay(incoming, {}, sampling, stream)
        if incoming.untranslatable:
            raise BadRequest(f"{client.dialect.name} has no {', '.join(incoming.untranslatable)}")
        messages = [self._replies.get(fingerprint(each), each) for each in incoming.request.messages]
        return client.requests.write(
            incoming.request.model_copy(update={"messages": messages}), sampling, stream
        )

    def _refuse_an_unfinished_reply(self, answer: CallResult, incoming: Incoming, is_a_verdict: bool) -> None:
        """Raise JudgeError for a reply that is empty or was cut off.

        A scorer that finds no grade in a reply may give 0. One that sets a limit may want only a first word.
        """
        reply, is_cut_off = answer.response.message, answer.response.finish_reason == "length"
        is_empty = not ((reply.content or "").strip() or reply.tool_calls)
        if is_cut_off and (is_empty or (is_a_verdict and "max_tokens" not in incoming.request.settings)):
            why = "the reply was cut off by its output limit; raise sampling.max_tokens in taskset.models"
        elif is_empty and is_a_verdict:
            why = "the reply is empty"
        else:
            return
        self._judges.reject(self._caller, answer.call, why)
        raise JudgeError(f"judge '{answer.call.label}': {why}")


def _why_no_score(outcome: Json) -> str | None:
    if outcome["error"]:
        return f"the scorer failed: {outcome['error']['message']}"
    for name, score in outcome["scores"].items():
        values = scorers.values_of(name, score).values()
        if scorers.failure_of(score) or None in map(scorers.as_number, values):
            return f"{name} made no score of the verdicts"
    return None
