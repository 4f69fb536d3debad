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
    # Left out, the limit is vLLM's default of 16 tokens.
    params = {"max_tokens": None, "skip_special_tokens": False, **settings, "logprobs": 1}
    params["stop_token_ids"] = list(dict.fromkeys([*stop_ids, *settings.get("stop_token_ids", ())]))
    outer: Json = {key: params.pop(key) for key in ("cache_salt", "priority") if key in params}
    return {"model": model, "sampling_params": params, **outer}


def _read_vllm(body: Json, prompt: list[int]) -> Completion:
    choice = body["choices"][0]
    if choice["finish_reason"] not in ("stop", "length"):
        raise no_answer(f"the endpoint gave up on the reply (finish reason {choice['finish_reason']!r:.40})")
    if body.get("prompt_token_ids") not in (None, prompt):
        raise ValueError("the server changed the prompt's tokens")
    ids, entries = _ids(choice["token_ids"]), choice["logprobs"]["content"]
    if [entry["token"] for entry in entries] != [f"token_id:{token}" for token in ids]:
        raise ValueError("its log-probabilities are not those of its tokens")
    return Completion(ids, [_logprob(entry) for entry in entries], choice["finish_reason"] == "length")


def _write_llama(model: str, settings: Json, stop_ids: list[int]) -> Json:
    body = {key: value for key, value in settings.items() if key not in ("cache_salt", "max_tokens")}
    limit = {"n_predict": settings["max_tokens"]} if "max_tokens" in settings else {}
    return {**body, **limit, "model": model, "return_tokens": True, "n_probs": 1}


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
