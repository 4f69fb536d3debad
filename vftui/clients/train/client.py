"""Renders a request to token ids, sends them by vLLM's or llama.cpp's route, and parses the ids that come back."""

import asyncio
import json
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self
from urllib.parse import urlsplit

from vftui.clients.client import CallResult, ModelClient
from vftui.clients.context import CallContext
from vftui.clients.gate import RunGate
from vftui.clients.train.loading import build_renderer, load_tokenizer
from vftui.clients.train.prompts import Prompt, render_prompt, tool_specs
from vftui.config.client import TokenServer
from vftui.config.endpoint import Endpoint
from vftui.core.aio import in_thread
from vftui.core.calls import ModelCall, Response, Usage
from vftui.core.errors import ProviderError, blame, describe
from vftui.core.messages import AssistantMessage, ToolCall
from vftui.core.text import Json, to_json_text
from vftui.core.traces.graph import path_to
from vftui.core.traces.trace import Trace
from vftui.dialects.base import Outgoing
from vftui.dialects.chat import ChatDialect
from vftui.dialects.failures import error_in, no_answer
from vftui.dialects.settings import CHAT_LIMITS, overlay

# What vLLM puts where it has no log-probability.
_NO_LOGPROB = -9999.0
# With `repetition_detection` set, vLLM ends a reply that loops. That is the model's failure, as running out is.
_CUT_SHORT = ("length", "repetition")

# Of a harness's own settings, those that mean something to a sampler. The run's are all sent.
_SAMPLER_SETTINGS = (
    *("max_tokens", "max_completion_tokens", "temperature", "top_p", "top_k", "min_p"),
    *("seed", "stop", "frequency_penalty", "presence_penalty"),
)


@dataclass(frozen=True, slots=True)
class Completion:
    ids: list[int]
    logprobs: list[float | None]
    """One for each id; None where the server gave none."""
    cut_short: bool


@dataclass(frozen=True, slots=True)
class Route:
    """How one kind of server takes and returns token ids."""

    path: str
    """Below the server's root, not below /v1."""
    prompt_key: str
    write: Callable[[str, Json, list[int]], Json]
    """From the model, the sampling settings and the ids that stop a reply: a body that lacks only its prompt."""
    read: Callable[[Json, list[int]], Completion]
    """From a reply and its prompt. A malformed reply raises LookupError, TypeError or ValueError."""


@dataclass(slots=True, kw_only=True)
class _TokenRequest(Outgoing):
    renderer: Any
    prompt: Prompt
    tools: list[Json] | None
    stop_texts: list[str]


class TokenClient(ModelClient):
    """A client that sends token ids and keeps those that come back, so that a trace can be trained on."""

    def __init__(
        self, endpoint: Endpoint, key: str | None, gate: RunGate, tokenizer: Any, renderer: Any
    ) -> None:
        self._route = ROUTES[endpoint.server]
        base = urlsplit(endpoint.base_url or "")
        url = base._replace(path=base.path.removesuffix("/v1") + self._route.path).geturl()
        super().__init__(replace(endpoint, dialect="chat"), key, gate, url)
        # Not the shared instance, so that no harness's request counts as one to relay as it is.
        self.dialect = ChatDialect()
        self._tokenizer = tokenizer
        self._renderers = {to_json_text(None): renderer}
        # One thread, because a tokenizer cannot be used by two at once.
        self._thread = ThreadPoolExecutor(1, "vftui-tokenizer")

    @classmethod
    async def open(cls, endpoint: Endpoint, key: str | None, gate: RunGate) -> Self:
        tokenizer = await in_thread(lambda: load_tokenizer(endpoint))
        return cls(
            endpoint, key, gate, tokenizer, await in_thread(lambda: build_renderer(endpoint, tokenizer))
        )

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        await super().close()

    async def generate(
        self,
        caller: CallContext,
        template: ModelCall,
        asked: Json,
        sampling: Json,
        assign_ids: Callable[[Response], Response] = lambda response: response,
    ) -> CallResult:
        """Answer the path to `template.prompt_node`. `asked` are the harness's settings, `sampling` the run's."""
        trace = caller.recorder.trace
        own = {key: value for key, value in asked.items() if key in _SAMPLER_SETTINGS}
        settings = overlay(own, sampling, has_tools=False)
        dropped = [key for key in asked if key not in own]
        with blame(ProviderError, "rendering the prompt"), caller.clock.held():
            request = await self._on_thread(partial(self._write, trace, template, settings, dropped))
        # A router sends one session's turns to the server that has its prefix cached.
        return await self.call(
            caller, template, request, {"x-session-id": trace.id}, assign_ids, keep_body=True
        )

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
    """A tool call's arguments as JSON, spaced as models write it so that a re-rendered turn differs little."""
    return value if isinstance(value, str) else json.dumps(value or {}, ensure_ascii=False)


def _write_vllm(model: str, settings: Json, stop_ids: list[int]) -> Json:
    # Left out, the limit is 16 tokens in older versions of vLLM.
    params = {"skip_special_tokens": False, **_with_limit_as("max_tokens", settings), "logprobs": 1}
    params.setdefault("max_tokens", None)
    params["stop_token_ids"] = list(dict.fromkeys([*stop_ids, *settings.get("stop_token_ids", ())]))
    outer: Json = {key: params.pop(key) for key in ("cache_salt", "priority") if key in params}
    return {"model": model, "sampling_params": params, **outer}


def _read_vllm(body: Json, prompt: list[int]) -> Completion:
    choice = body["choices"][0]
    if choice["finish_reason"] not in ("stop", *_CUT_SHORT):
        raise no_answer(f"the endpoint gave up on the reply (finish reason {choice['finish_reason']!r:.40})")
    if body.get("prompt_token_ids") not in (None, prompt):
        raise ValueError("the server changed the prompt's tokens")
    ids, entries = _ids(choice["token_ids"]), choice["logprobs"]["content"]
    if [_vllm_token_id(entry) for entry in entries] != ids:
        raise ValueError("its log-probabilities are not those of its tokens")
    return Completion(ids, [_logprob(entry) for entry in entries], choice["finish_reason"] in _CUT_SHORT)


def _vllm_token_id(entry: Json) -> int:
    """The id that a log-probability belongs to. vLLM 0.36 gives a number, and older versions "token_id:N"."""
    if "token_id" in entry:
        return int(entry["token_id"])
    label, _, number = entry["token"].partition(":")
    if label != "token_id":
        raise ValueError("its log-probabilities name no token ids")
    return int(number)


def _write_llama(model: str, settings: Json, stop_ids: list[int]) -> Json:
    body = _with_limit_as("n_predict", settings)
    body.pop("cache_salt", None)
    return {**body, "model": model, "return_tokens": True, "n_probs": 1}


def _read_llama(body: Json, prompt: list[int]) -> Completion:
    if body["tokens_evaluated"] != len(prompt):
        raise ValueError(f"the server read {body['tokens_evaluated']} of the prompt's {len(prompt)} tokens")
    ids, entries = _ids(body["tokens"]), list(body.get("completion_probabilities") or ())
    # It gives no log-probability for a token that ends in the middle of a character.
    logprobs = [
        _logprob(entries.pop()) if entries and entries[-1]["id"] == token else None for token in reversed(ids)
    ]
    if entries:
        raise ValueError("its log-probabilities are not those of its tokens")
    return Completion(ids, logprobs[::-1], body["stop_type"] == "limit")


def _with_limit_as(name: str, settings: Json) -> Json:
    """The settings, with the limit on a reply's tokens under the one name that the route reads."""
    return {name if key in CHAT_LIMITS else key: value for key, value in settings.items()}


def _ids(value: Any) -> list[int]:
    if not (isinstance(value, list) and value and all(type(token) is int and token >= 0 for token in value)):
        raise ValueError("it has no token ids")
    return value


def _logprob(entry: Json) -> float:
    value = entry["logprob"]
    if type(value) not in (int, float) or not math.isfinite(value) or value == _NO_LOGPROB:
        raise ValueError(f"{value!r:.40} is not a log-probability")
    return float(value)


ROUTES: dict[TokenServer, Route] = {
    "vllm": Route("/inference/v1/generate", "token_ids", _write_vllm, _read_vllm),
    "llama.cpp": Route("/completion", "prompt", _write_llama, _read_llama),
}
