"""Tries an endpoint with a few tiny calls, and says what works and how to fix what does not."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Literal

from vftui.clients.client import ModelClient
from vftui.clients.context import CallContext
from vftui.clients.pool import ClientPool
from vftui.clients.refusals import RefusedSetting, refused_setting
from vftui.clients.replay.cache import ReplayCache
from vftui.clients.stopped_replies import blocked_error
from vftui.clients.train import TokenClient
from vftui.config.endpoint import Endpoint
from vftui.core.calls import BLOCKED, ModelCall, Request, Response
from vftui.core.errors import InputError, RolloutError, did_you_mean
from vftui.core.formatting import count_of
from vftui.core.messages import AssistantMessage, Messages, Tool, ToolCall, ToolMessage, UserMessage
from vftui.core.task_data import TaskData
from vftui.core.text import Json
from vftui.core.traces.graph import MessageNode
from vftui.core.traces.trace import Trace, TraceTask
from vftui.dialects.base import BadRequest, Failure, FailureKind
from vftui.dialects.settings import LIMITS, given_in
from vftui.store.recorder import Recorder

Result = Literal["ok", "warning", "failed", "skipped"]

_GREETING: Messages = [UserMessage(content="Reply with the one word OK.")]
_QUESTION = UserMessage(content="What is the weather in Paris? Call the get_weather tool to find out.")
_TOOL = Tool(
    name="get_weather",
    description="Gives the weather in a city.",
    parameters={"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
_FIRST_LIMIT = 32
# A small model on the user's own server may otherwise go on until its context is full.
_LIMIT_IF_UNSET = 512
_SILENT_SECONDS = 120.0
_MODELS_SHOWN = 5
_FAILURES = (Failure, BadRequest, RolloutError)


@dataclass(frozen=True, slots=True)
class Finding:
    name: str
    result: Result
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class CheckTarget:
    """A model to check: the agent's or a judge's."""

    endpoint: Endpoint
    sampling: Json
    judge: str | None = None
    settings: Json = field(default_factory=dict)
    """What a judge adds to its requests: its schema."""
    agent: str = field(default="agent", compare=False)
    """The role that it plays. One that plays several is checked once."""


def _failed(name: str, error: object, fix: str) -> Finding:
    return Finding(name, "failed", f"{str(error).rstrip('.')}. {fix}")


class _Unstored:
    """A sink that discards the rows of a check's calls."""

    def put(self, sql: str, key: Hashable, row: object) -> None:
        pass

    async def flush(self) -> None:
        pass


class EndpointCheck:
    """Checks one endpoint. Its calls go through the same client as a run's, but are kept only in `calls`."""

    def __init__(self, subject: CheckTarget, connections: ClientPool, needs_a_price: bool) -> None:
        self.calls: list[ModelCall] = []
        self._subject = subject
        self._connections = connections
        self._needs_a_price = needs_a_price
        self._table = "the judge's sampling" if subject.judge else "sampling"
        self._client: ModelClient
        self._limit: Json = {}
        """What keeps a reply short, if the config does not."""

    async def run(self) -> list[Finding]:
        subject, endpoint = self._subject, self._subject.endpoint
        try:
            endpoint.read_key()
        except InputError as error:
            return [Finding("key", "failed", str(error))]
        timeout = min(endpoint.timeout, _SILENT_SECONDS)
        try:
            self._client = await self._connections.client(
                replace(endpoint, max_retries=1, outage_timeout=0, timeout=timeout)
            )
            first = await self._first_call()
        except (*_FAILURES, InputError) as error:
            return [await self._why_unanswered(error)]
        settings = await self._sampling()
        # With the config's settings if they work, so that a clash with one shows, and else without them.
        sampling = self._limit | (subject.sampling if settings.result != "failed" else {})
        streaming = await self._streaming(sampling)
        return [
            Finding("key", "ok", endpoint.api_key_var or "none is sent"),
            self._model(first),
            settings,
            streaming,
            await self._tools(sampling, stream=streaming.result == "ok"),
            *([await self._schema(sampling)] if subject.settings else []),
            self._usage(),
            self._price(),
        ]

    async def _first_call(self) -> Response:
        """Call without the config's settings, so that a failure is the key's, the model's or the address's."""
        name = next((key for key in LIMITS if key in given_in(self._subject.sampling)), None)
        try:
            response = await self._ask(_GREETING, {name or "max_tokens": _FIRST_LIMIT})
        except Failure as failure:
            if (setting := refused_setting(failure)) is None or setting.name not in LIMITS:
                raise
            return await self._ask(_GREETING, {})
        # Where a run sends a default limit, that has to be tried.
        endpoint = self._client.endpoint
        if name is None and endpoint.rules.price_list is None and endpoint.dialect != "messages":
            self._limit = {"max_tokens": _LIMIT_IF_UNSET}
        return response

    async def _why_unanswered(self, error: Exception) -> Finding:
        cause = error.__cause__ if isinstance(error.__cause__, Failure) else error
        said = error.message if isinstance(error, Failure) and cause is not error else str(error)
        kind = cause.kind if isinstance(cause, Failure) else None
        if kind in (FailureKind.AUTH, FailureKind.FORBIDDEN, FailureKind.QUOTA):
            return Finding("key", "failed", said)
        if isinstance(cause, Failure) and (setting := refused_setting(cause)):
            return _failed("endpoint", said, setting.fix(self._table))
        is_no_api = "is not a JSON object" in said
        if not (kind is FailureKind.NOT_FOUND or is_no_api) or isinstance(self._client, TokenClient):
            return Finding("endpoint", "failed", said)
        endpoint, names = self._client.endpoint, await self._client.model_names()
        address = " or ".join(filter(None, ("client.base_url", endpoint.rules.url_var)))
        unserved = f"it does not serve '{endpoint.model}' ({cause})"
        if "it redirects to" in said:
            return _failed("path", cause, f"No redirect is followed, so change {address}.")
        if names is None:
            names_model = re.search(rf"model.*\b{re.escape(endpoint.model)}\b", str(cause), re.IGNORECASE)
            if names_model and not is_no_api:
                return _failed("model", unserved, "Check the name.")
            fix = f"Check the path in {address}: most end in /v1."
            return _failed("path", f"{endpoint.base_url} has no API there ({cause})", fix)
        if endpoint.model in names or not any(word in str(cause).lower() for word in ("model", "deployment")):
            fix = "Set client.dialect to one that it speaks: chat, responses or messages."
            route = f"{endpoint.base_url}{self._client.dialect.path}"
            return _failed("path", f"there is no {route} ({cause})", fix)
        shown = ", ".join(names[:_MODELS_SHOWN]) + (" and more" if len(names) > _MODELS_SHOWN else "")
        fix = did_you_mean(endpoint.model, names) or (f" It has {shown}." if names else "")
        return Finding("model", "failed", f"{unserved}.{fix}")

    def _model(self, response: Response) -> Finding:
        endpoint, served = self._subject.endpoint, response.model
        asked, given = endpoint.model.casefold(), served.casefold()
        # A hosted provider resolves aliases. A server with one model may take any name at all.
        if endpoint.base_url and not endpoint.rules.price_list and asked not in given and given not in asked:
            why = f"the server answers as '{served}', and results would be filed under '{endpoint.model}'."
            return Finding(
                "model", "warning", f"{why} If those are not one model, change the name or the server."
            )
        return Finding("model", "ok", served or endpoint.model)

    async def _sampling(self) -> Finding:
        given = given_in(self._subject.sampling)
        try:
            await self._ask(_GREETING, self._limit | self._subject.sampling)
        except _FAILURES as error:
            setting = refused_setting(error) if isinstance(error, Failure) else None
            setting = setting or await self._refused_alone(given)
            if setting is None:
                return _failed("sampling", error, f"Take out keys of {self._table} until it works.")
            return _failed("sampling", f"{setting.name} is refused ({error})", setting.fix(self._table))
        if lost := [key for key in self.calls[-1].dropped if key in given]:
            why = f"{', '.join(lost)} cannot be sent as written to this model in {self._client.dialect.name}."
            return Finding("sampling", "warning", f"{why} Change {self._table}, or client.dialect.")
        return Finding("sampling", "ok", ", ".join(given) or "none is set")

    async def _refused_alone(self, given: Json) -> RefusedSetting | None:
        """The first setting that fails when it is sent by itself, for an error that names none."""
        for key, value in given.items():
            try:
                await self._ask(_GREETING, {key: value} if key in LIMITS else self._limit | {key: value})
            except _FAILURES:
                return RefusedSetting(key, key)
        return None

    async def _streaming(self, sampling: Json) -> Finding:
        if self._client.endpoint.stream is False or isinstance(self._client, TokenClient):
            return Finding("streaming", "skipped", "this client does not stream")
        try:
            await self._ask(_GREETING, sampling, stream=True)
        except _FAILURES as error:
            return _failed("streaming", error, "Set client.stream = false.")
        return Finding("streaming", "ok")

    async def _tools(self, sampling: Json, stream: bool) -> Finding:
        if self._subject.judge:
            return Finding("tools", "skipped", "a judge is given none")
        # Some models refuse to be forced. Where none is called, a made-up call still tries the way back.
        made_up = AssistantMessage(
            tool_calls=[ToolCall(id="call00001", name=_TOOL.name, arguments='{"city": "Paris"}')]
        )
        try:
            reply = (await self._ask([_QUESTION], sampling, stream, [_TOOL])).message
            turn = reply if reply.tool_calls else made_up
            results = [ToolMessage(tool_call_id=call.id, content="Sunny.") for call in turn.tool_calls or ()]
            await self._ask([_QUESTION, turn, *results], sampling, stream, [_TOOL])
        except _FAILURES as error:
            fix = RefusedSetting("tools", None).fix(self._table)
            return _failed("tools", error, f"{fix} An eval with no tools is not affected.")
        if turn is reply:
            return Finding("tools", "ok", "it called one, and took the result")
        fix = (
            "This matters only to an eval with tools. A small model may not call one; "
            "otherwise turn on the server's parser of tool calls."
        )
        return Finding("tools", "warning", f"they are accepted, but the model called none. {fix}")

    async def _schema(self, sampling: Json) -> Finding:
        question: Messages = [UserMessage(content="Give a very short example of such a JSON object.")]
        try:
            await self._ask(question, sampling, settings=self._subject.settings)
        except _FAILURES as error:
            return _failed("schema", error, RefusedSetting("format", None).fix(self._table))
        return Finding("schema", "ok")

    def _usage(self) -> Finding:
        answered = [call for call in self.calls if call.finish_reason]
        if not (lacking := [call for call in answered if call.usage is None]):
            return Finding("usage", "ok", "every reply has token counts")
        only_streams = all(call.sampling.get("stream") for call in lacking) and len(lacking) < len(answered)
        fix = "Set client.stream = false." if only_streams else "Turn on the server's usage reports."
        said = f"{count_of(len(lacking), 'call')} gave no token counts, so totals would be too low."
        return Finding("usage", "failed", f"{said} {fix}")

    def _price(self) -> Finding:
        prices = self._client.prices
        metered = [call.usage for call in self.calls if call.usage and not call.error]
        is_reported = metered and all(usage.cost is not None for usage in metered)
        if not prices.known and (self._needs_a_price or not is_reported):
            fix = "Set price = { input = ..., output = ... }, in US dollars a million tokens."
            if self._needs_a_price:
                return Finding("price", "failed", f"max_cost_usd needs one. {fix}")
            return Finding("price", "warning", f"not known, so costs will not be either. {fix}")
        if not prices.are_sure:
            return Finding(
                "price", "warning", f"{prices.source}. If this endpoint charges otherwise, set price."
            )
        return Finding("price", "ok", prices.source or "from the endpoint's replies")

    async def _ask(
        self,
        messages: Messages,
        sampling: Json,
        stream: bool = False,
        tools: list[Tool] | None = None,
        settings: Json | None = None,
    ) -> Response:
        client = self._client
        trace = Trace(task=TraceTask("Check", TaskData(idx=0, prompt=messages)))
        caller = CallContext(Recorder(_Unstored(), 0, 1, trace), ReplayCache())
        template = ModelCall(tools=tools, prompt_node=len(messages) - 1)
        try:
            if isinstance(client, TokenClient):
                trace.nodes += [
                    MessageNode(parent=at - 1 if at else None, message=each)
                    for at, each in enumerate(messages)
                ]
                answer = await client.generate(caller, template, {}, sampling)
            else:
                request = Request(messages=messages, tools=tools, settings=settings or {})
                outgoing = client.requests.write(request, sampling, stream or bool(client.endpoint.stream))
                answer = await client.call(caller, template, outgoing)
        finally:
            self.calls += trace.calls
        if answer.response.finish_reason == BLOCKED:
            raise blocked_error(answer.call)
        return answer.response
