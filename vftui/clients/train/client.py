"""Renders a request to token ids, makes the metered call, and parses the ids that come back."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self
from urllib.parse import urlsplit

from vftui.clients.caller import Caller
from vftui.clients.gate import Gate
from vftui.clients.metered import Answer, ModelClient
from vftui.clients.train.loading import build_renderer, load_tokenizer
from vftui.clients.train.prompts import Prompt, render_prompt, tool_specs
from vftui.clients.train.servers import ROUTES, Completion
from vftui.config.endpoint import Endpoint
from vftui.core.calls import ModelCall
from vftui.core.errors import ProviderError, blame, describe
from vftui.core.exchange import Response
from vftui.core.graph import path_to
from vftui.core.messages import AssistantMessage, ToolCall
from vftui.core.text import Json, to_json_text
from vftui.core.threads import in_thread
from vftui.core.trace import Trace
from vftui.core.usage import Usage
from vftui.dialects.base import Outgoing
from vftui.dialects.chat import ChatDialect
from vftui.dialects.failures import error_in, no_answer
from vftui.dialects.settings import overlay

# Of a harness's own settings, those that mean something to a sampler. The run's are all sent.
_SAMPLER_SETTINGS = (
    *("max_tokens", "max_completion_tokens", "temperature", "top_p", "top_k", "min_p"),
    *("seed", "stop", "frequency_penalty", "presence_penalty"),
)


@dataclass(slots=True, kw_only=True)
class _TokenRequest(Outgoing):
    renderer: Any
    prompt: Prompt
    tools: list[Json] | None
    stop_texts: list[str]


class TokenClient(ModelClient):
    def __init__(
        self, endpoint: Endpoint, key: str | None, gate: Gate, tokenizer: Any, renderer: Any
    ) -> None:
        super().__init__(replace(endpoint, dialect="chat"), key, gate)
        # Not the shared instance, so that no harness's request counts as one to relay as it is.
        self.dialect = ChatDialect()
        self._route = ROUTES[endpoint.server]
        base = urlsplit(endpoint.base_url or "")
        self._transport.url = base._replace(path=base.path.removesuffix("/v1") + self._route.path).geturl()
        self._tokenizer = tokenizer
        self._renderers = {to_json_text(None): renderer}
        # One thread, because a tokenizer cannot be used by two at once.
        self._thread = ThreadPoolExecutor(1, "vftui-tokenizer")

    @classmethod
    async def open(cls, endpoint: Endpoint, key: str | None, gate: Gate) -> Self:
        tokenizer = await in_thread(lambda: load_tokenizer(endpoint))
        return cls(
            endpoint, key, gate, tokenizer, await in_thread(lambda: build_renderer(endpoint, tokenizer))
        )

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        await super().close()

    async def generate(
        self,
        caller: Caller,
        template: ModelCall,
        asked: Json,
        sampling: Json,
        settle: Callable[[Response], Response],
    ) -> Answer:
        """Answer the path to `template.prompt_node`. `asked` are the harness's settings, `sampling` the run's."""
        trace = caller.recorder.trace
        own = {key: value for key, value in asked.items() if key in _SAMPLER_SETTINGS}
        settings = overlay(own, sampling, has_tools=False)
        dropped = [key for key in asked if key not in own]
        with blame(ProviderError, "rendering the prompt"), caller.clock.held():
            request = await self._on_thread(partial(self._write, trace, template, settings, dropped))
        # A router sends one session's turns to the server that has its prefix cached.
        return await self.call(caller, template, request, {"x-session-id": trace.id}, settle, keep_body=True)

    def _write(
        self, trace: Trace[Any, Any], call: ModelCall, settings: Json, dropped: list[str]
    ) -> _TokenRequest:
        options = settings.pop("chat_template_kwargs", None) or None
        if (key := to_json_text(options)) not in self._renderers:
            self._renderers[key] = build_renderer(self.endpoint, self._tokenizer, options)
        renderer, tools = self._renderers[key], tool_specs(call.tools)
        path = path_to(trace.nodes, call.prompt_node)
        nodes = [trace.nodes[index] for index in path]
        prompt = render_prompt(renderer, self._tokenizer, nodes, tools, _reusable(trace, path, call))
        sent = self._route.write(self.endpoint.model, settings, renderer.get_stop_token_ids())
        stop = settings.get("stop") or []
        return _TokenRequest(
            body={**sent, self._route.prompt_key: prompt.ids},
            settings=settings,
            dropped=dropped,
            renderer=renderer,
            prompt=prompt,
            tools=tools,
            stop_texts=[stop] if isinstance(stop, str) else stop,
        )

    async def _read(self, outgoing: Outgoing, body: Json) -> tuple[Response, Json]:
        assert isinstance(outgoing, _TokenRequest)
        if body.get("error"):
            raise error_in(body)
        prompt = outgoing.prompt
        try:
            completion = self._route.read(body, prompt.ids)
            response = await self._on_thread(partial(_parse, outgoing, completion))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise no_answer(f"the reply is no use for training ({describe(error)})") from None
        # Only what is new, so that a long rollout is not stored again at every turn.
        tokens = {"kept": prompt.kept, "prompt": prompt.ids[prompt.kept :], "ends": prompt.ends}
        return response, tokens | {"reply": completion.ids, "logprobs": completion.logprobs}

    def _on_thread(self, work: Callable[[], Any]) -> "asyncio.Future[Any]":
        return asyncio.get_running_loop().run_in_executor(self._thread, work)


def _reusable(trace: Trace[Any, Any], path: list[int], call: ModelCall) -> int:
    """The length of the path up to its last reply; 0 if that reply's ids no longer say what the request does."""
    length = next((at for at in range(len(path), 0, -1) if trace.nodes[path[at - 1]].sampled), 0)
    if not length:
        return 0
    reply = trace.nodes[path[length - 1]]
    tools = next(earlier.tools for earlier in reversed(trace.calls) if earlier.node == path[length - 1])
    return (
        length if reply.tokens and reply.original is None and (tools or None) == (call.tools or None) else 0
    )


def _parse(request: _TokenRequest, completion: Completion) -> Response:
    parsed = request.renderer.parse_response(
        completion.ids, prompt_ids=request.prompt.ids, tools=request.tools
    )
    calls = [
        ToolCall(id=call.id or "", name=call.name, arguments=_arguments(call.arguments))
        for call in parsed.tool_calls
        if call.name and isinstance(call.name, str)
    ]
    content = parsed.content or ""
    for stop in filter(None, request.stop_texts):
        content = content.partition(stop)[0]
    return Response(
        message=AssistantMessage(
            content=content or None,
            reasoning_content=parsed.reasoning_content or None,
            tool_calls=calls or None,
        ),
        finish_reason="length" if completion.cut_short else "tool_calls" if calls else "stop",
        usage=Usage(prompt_tokens=len(request.prompt.ids), completion_tokens=len(completion.ids)),
    )


def _arguments(value: object) -> str:
    """Spaced as models write JSON, so that a turn that is rendered again differs as little as it can."""
    return value if isinstance(value, str) else json.dumps(value or {}, ensure_ascii=False)
