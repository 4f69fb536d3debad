"""The token-in, token-out routes of vLLM and llama.cpp."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vftui.config.client import TokenServer
from vftui.core.text import Json
from vftui.dialects.failures import no_answer

# What vLLM puts where it has no log-probability.
_NO_LOGPROB = -9999.0
# With `repetition_detection` set, vLLM ends a reply that loops. That is the model's failure, as running out is.
_CUT_SHORT = ("length", "repetition")


@dataclass(frozen=True, slots=True)
class Completion:
    ids: list[int]
    logprobs: list[float | None]
    """One for each id; None where the server gave none."""
    cut_short: bool


@dataclass(frozen=True, slots=True)
class Route:
    path: str
    """Below the server's root, not below /v1."""
    prompt_key: str
    write: Callable[[str, Json, list[int]], Json]
    """From the model, the sampling settings and the ids that stop a reply: a body that lacks only its prompt."""
    read: Callable[[Json, list[int]], Completion]
    """From a reply and its prompt. A malformed reply raises LookupError, TypeError or ValueError."""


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
    limits = ("max_tokens", "max_completion_tokens")
    return {name if key in limits else key: value for key, value in settings.items()}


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
