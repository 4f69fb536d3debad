"""Sampling, tool and schema settings under their Chat Completions names, and the headers that dialects share."""

from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from vftui.config.endpoint import ONLY_IN_CHAT
from vftui.core.calls import Request
from vftui.core.text import Json, json_object, to_json_text
from vftui.dialects.base import BadRequest, Dialect, Incoming
from vftui.dialects.fields import maybe, need, section, string, without

IncomingT = TypeVar("IncomingT", bound=Incoming)
CHAT_LIMITS = ("max_tokens", "max_completion_tokens")
LIMITS = (*CHAT_LIMITS, "max_output_tokens")
"""Every name of the output limit."""
TOOL_SETTINGS = ("tool_choice", "parallel_tool_calls")
CHAT_ONLY = (*ONLY_IN_CHAT, "n")


def overlay(settings: Json, sampling: Json, has_tools: bool) -> Json:
    """The run's sampling over a request's settings, with the output limit as `max_tokens`."""
    merged: Json = {}
    for source in (settings, sampling, section(sampling, "extra_body")):
        merged.update((key, value) for key, value in source.items() if value is not None)
        if "max_completion_tokens" in merged:
            merged["max_tokens"] = merged.pop("max_completion_tokens")
    # Endpoints refuse tool settings in a request without tools, as in Codex's call for a summary.
    for key in ("extra_body", "stream", "model", *(() if has_tools else TOOL_SETTINGS)):
        merged.pop(key, None)
    refuse_choices(merged)
    return merged


def overridden(sampling: Json, overrides: Json) -> Json:
    """A config's sampling under the settings of one call. The limit keeps the name that the config gives it."""
    if "max_tokens" in overrides and "max_completion_tokens" in sampling:
        overrides = {**without(overrides, "max_tokens"), "max_completion_tokens": overrides["max_tokens"]}
    return {key: value for key, value in {**sampling, **overrides}.items() if value is not None}


def given_in(sampling: Json) -> Json:
    """The settings that the config gives, under the names that it gives them."""
    given = {**without(sampling, "extra_body"), **section(sampling, "extra_body")}
    return {key: value for key, value in given.items() if value is not None}


def refuse_choices(settings: Json) -> None:
    if settings.get("n") not in (None, 1):
        raise BadRequest("n must be 1, because a trace holds one reply a call; use num_rollouts for more")


def unknown_keys(body: Json, known: Collection[str]) -> list[str]:
    return [key for key, value in body.items() if key not in known and value not in (None, [], {})]


def named_tool(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}


def chosen_tool(choice: object) -> str | None:
    """The tool that a Chat Completions `tool_choice` forces."""
    return (string(section(choice, "function").get("name")) or None) if isinstance(choice, dict) else None


def read_format(settings: Json) -> tuple[str, Json]:
    """The type of `response_format`, and its name, schema and strictness if it has them."""
    form = maybe(settings, "response_format", dict) or {"type": "text"}
    kind = need(form, "type", str, "response_format")
    return kind, need(form, "json_schema", dict, "response_format") if kind == "json_schema" else {}


def nest(body: Json, outer: str, inner: str, value: object) -> None:
    body[outer] = {**section(body, outer), inner: value}


def new_incoming(
    cls: type[IncomingT], dialect: Dialect, body: Json, headers: Mapping[str, str], passed: Iterable[str]
) -> IncomingT:
    """A harness's request with no messages yet. The `passed` headers go on to an endpoint of its dialect."""
    model, stream = maybe(body, "model", str) or "", bool(maybe(body, "stream", bool))
    kept = {
        name: text for name in passed if (text := headers.get(name)) and text.isascii() and text.isprintable()
    }
    return cls(dialect, body, Request(messages=[]), model, stream, _label_of(headers), kept)


def _label_of(headers: Mapping[str, str]) -> str | None:
    """What Codex and Claude Code say that a call is for."""
    kind = headers.get("x-claude-code-request-class")
    if turn := headers.get("x-codex-turn-metadata"):
        kind = (json_object(turn) or {}).get("request_kind")
    subagent = headers.get("x-openai-subagent")
    if kind == "compaction" or subagent == "compact":
        return "compaction"
    return "subagent" if kind == "subagent" or subagent or headers.get("x-claude-code-agent-id") else None


def closed_schema(schema: Json) -> Json | None:
    """The schema within what Claude takes, with other bounds in its descriptions. None if it cannot be."""
    from anthropic import transform_schema

    try:
        return None if _would_change(schema) else transform_schema(schema)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def _would_change(part: object) -> bool:
    """Whether a part has an object with free keys, which closing would empty, or a reference that would be lost."""
    if not isinstance(part, dict):
        return isinstance(part, list) and any(map(_would_change, part))
    is_free = "properties" not in part or part.get("additionalProperties") or "patternProperties" in part
    if part.get("type") == "object" and is_free:
        return True
    reference = part.get("$ref")
    is_lost = isinstance(reference, str) and not reference.startswith("#/$defs/")
    return is_lost or any(map(_would_change, part.values()))


def asking_for(schema: Json) -> str:
    """An instruction that stands in for a schema which the endpoint cannot enforce."""
    return f"Answer with one JSON object that follows this JSON schema:\n{to_json_text(schema)}"
