"""Adds to a request of `openai-api` what Inspect's provider for the real endpoint would have sent."""

import logging
from collections.abc import Iterable

from vftui.config.endpoint import Endpoint
from vftui.config.providers import family_of
from vftui.core.messages import AssistantMessage, Message, fingerprint
from vftui.core.text import Json
from vftui.dialects.base import Incoming
from vftui.dialects.chat.turns import write_message
from vftui.dialects.fields import only, without
from vftui.dialects.settings import given_in

log = logging.getLogger(__name__)

BY_PROVIDER = "inspect_settings"
"""The key of a worker's request that holds the settings which only some providers take, by Inspect's names."""

_LEAST_IN_RESPONSES = 16
_TAKE_TOP_K = ("vllm", "together", "openrouter")


def adapt_settings(incoming: Incoming, endpoint: Endpoint, sampling: Json) -> None:
    """Put those settings into the request, in place, and warn of each that the endpoint lacks. `sampling` wins."""
    body, settings, lost = dict(incoming.body), incoming.request.settings, list[str]()
    asked: Json = body.pop(BY_PROVIDER, {})
    incoming.dropped = [key for key in incoming.dropped if key != BY_PROVIDER]
    if endpoint.dialect != incoming.dialect.name:
        lost += [key for key in incoming.dropped if key in body]  # Those of the task's `extra_body`.
    if "reasoning_effort" in body and endpoint.provider and family_of(endpoint.model).thinking == "never":
        body, settings = without(body, "reasoning_effort"), without(settings, "reasoning_effort")
        lost.append("reasoning_effort")
    is_openais = endpoint.dialect == "responses" and endpoint.provider in ("openai", "azure")
    if is_openais and settings.get("max_tokens", _LEAST_IN_RESPONSES) < _LEAST_IN_RESPONSES:
        settings = settings | {"max_tokens": _LEAST_IN_RESPONSES}
        log.warning(
            "the task's max_tokens is raised to %d, the least that %s takes.",
            _LEAST_IN_RESPONSES,
            endpoint.model,
        )
    own: Json = {}
    for key, value in asked.items():
        if key == "reasoning_tokens" and "reasoning_effort" in given_in(sampling):
            continue
        if (setting := _in_dialect(key, value, endpoint, settings)) is None:
            lost.append(key)
        elif isinstance(setting[1], dict):
            own[setting[0]] = own.get(setting[0], {}) | setting[1]
        else:
            own[setting[0]] = setting[1]
    # These come first, since a dialect adds the effort to a `reasoning` that is there.
    incoming.body, incoming.request.settings = own | body, own | settings
    if lost := [key for key in lost if key not in given_in(sampling)]:
        warn_of_unsent(lost, endpoint)


def restore_signatures(incoming: Incoming, replies: Iterable[Message]) -> None:
    """Give a Chat request's tool calls their signatures back, in place. Gemini refuses a call that has lost its."""
    sampled = {
        fingerprint(each): each for each in replies if isinstance(each, AssistantMessage) and each.tool_calls
    }
    messages = list(incoming.body["messages"])
    for at, message in enumerate(incoming.request.messages if sampled else ()):
        if reply := sampled.get(fingerprint(message)):
            whole = write_message(reply)
            signed = {call["id"]: only(call, "extra_content") for call in whole["tool_calls"]}
            calls = [call | signed.get(call["id"], {}) for call in messages[at]["tool_calls"]]
            messages[at] = (
                messages[at] | only(whole, "reasoning_details", "thinking_blocks") | {"tool_calls": calls}
            )
    incoming.body = {**incoming.body, "messages": messages}


def warn_of_unsent(keys: list[str], endpoint: Endpoint) -> None:
    log.warning(
        "the task sets %s, which %s is not known to accept in the %s dialect, so that is not sent. "
        "To send it anyway, set it in that model's sampling.",
        *(", ".join(keys), endpoint.model, endpoint.dialect),
    )


def _in_dialect(key: str, value: object, endpoint: Endpoint, settings: Json) -> tuple[str, object] | None:
    """The setting's name and value in the endpoint's dialect. None if it would be refused, or might be."""
    thinking = family_of(endpoint.model).thinking
    match key, endpoint.dialect:
        case "top_k", "messages":
            return key, value
        case "top_k", "chat" if endpoint.provider in _TAKE_TOP_K:
            return key, value
        case "effort", "messages" if thinking == "adaptive":
            return "output_config", {"effort": value}
        # A model cannot be both forced to call a tool and left to think.
        case "reasoning_tokens", "messages" if thinking == "budget" and not _forces_a_tool(settings):
            return "thinking", {"type": "enabled", "budget_tokens": value}
        case "verbosity", "responses" if thinking != "never":
            return key, value
        case "reasoning_mode", "responses" if thinking != "never":
            return "reasoning", {"mode": value}
        case "reasoning_summary", "responses" if thinking != "never":
            return "reasoning", {} if value == "none" else {"summary": value}
    return None


def _forces_a_tool(settings: Json) -> bool:
    return settings.get("tool_choice") not in (None, "auto", "none")
