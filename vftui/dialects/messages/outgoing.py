"""Writing a Messages request."""

from collections.abc import Mapping

from vftui.config.families import family_of
from vftui.core.exchange import Request
from vftui.core.messages import AssistantMessage, Message, SystemMessage, ToolMessage, text_of
from vftui.core.text import Json
from vftui.dialects.base import Incoming, Outgoing
from vftui.dialects.content import fold, without_names, write_tool
from vftui.dialects.fields import note, section, string, without
from vftui.dialects.messages.blocks import (
    blocks_in,
    rewrite_assistant,
    write_assistant,
    write_content,
    write_result,
)
from vftui.dialects.messages.incoming import MessagesIncoming, is_billing
from vftui.dialects.messages.thinking import set_thinking
from vftui.dialects.schemas import asking_for, closed_schema
from vftui.dialects.settings import CHAT_ONLY, chosen_tool, nest, overlay, read_format

_TOOL_CHOICES = {"auto": "auto", "required": "any", "none": "none"}
_LACKING = (*CHAT_ONLY, "verbosity")


def relay_request(
    incoming: Incoming, replaced: Mapping[int, Message], model: str, sampling: Json, stream: bool
) -> Outgoing:
    assert isinstance(incoming, MessagesIncoming)
    body = dict(incoming.body)
    dropped: list[str] = []
    turns = body["messages"] = list(body["messages"])
    # In order, so that a turn's tool results are replaced before its other blocks move.
    for index, message in sorted(replaced.items()):
        turn, block = incoming.spots[index]
        if turn is None:
            billing = [block for _, block in blocks_in(body, "system", "") if is_billing(block)]
            body["system"] = [*billing, *write_content(message.content or "")]
        else:
            turns[turn] = {**turns[turn], "content": _replace(turns[turn], block, message, dropped)}
    return _finish(body, {}, model, sampling, stream, dropped)


def _replace(turn: Json, index: int | None, message: Message, dropped: list[str]) -> list[Json]:
    named = blocks_in(turn, "content", "")
    if isinstance(message, AssistantMessage):
        return rewrite_assistant(named, message, dropped)
    blocks = [block for _, block in named]
    if isinstance(message, ToolMessage) and index is not None:
        blocks[index] = {**blocks[index], **write_result(message)}
        return blocks
    kept = [block for block in blocks if block["type"] in ("tool_result", "tool_addition", "tool_removal")]
    return [*kept, *write_content(message.content)]


def write_request(request: Request, model: str, sampling: Json, stream: bool) -> Outgoing:
    dropped: list[str] = []
    turns: list[Json] = []
    body: Json = {"model": model, "messages": turns}
    for message in fold(without_names(request.messages, dropped), dropped, lift_images=False):
        if isinstance(message, SystemMessage):
            body["system"] = text_of(message.content)
            continue
        if isinstance(message, AssistantMessage):
            role, blocks = "assistant", write_assistant(message, dropped)
        elif isinstance(message, ToolMessage):
            role, blocks = "user", [write_result(message)]
        else:
            role, blocks = "user", write_content(message.content)
        if not blocks:
            note(dropped, "empty message")
        elif turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    if request.tools:
        body["tools"] = [write_tool(tool, "input_schema") for tool in request.tools]
    return _finish(body, request.settings, model, sampling, stream, dropped)


def _finish(body: Json, own: Json, model: str, sampling: Json, stream: bool, dropped: list[str]) -> Outgoing:
    settings = overlay(own, sampling, bool(body.get("tools")))
    parallel = settings.pop("parallel_tool_calls", None)
    effort = settings.pop("reasoning_effort", None)
    for key, value in settings.items():
        if not _apply(body, key, value) and key != "n":
            note(dropped, key)
    choice = section(body, "tool_choice") or {"type": "auto"}
    if parallel is not None and choice["type"] != "none" and (not parallel or "tool_choice" in body):
        body["tool_choice"] = {**choice, "disable_parallel_tool_use": not parallel}
    set_thinking(body, family_of(model), effort, "thinking" in settings, dropped)
    body = {**without(body, "stream"), "model": model, **({"stream": True} if stream else {})}
    return Outgoing(body, without(body, "messages", "system", "tools"), dropped)


def _apply(body: Json, key: str, value: object) -> bool:
    """Put one setting under its Messages name. False if it has none."""
    if key == "stop":
        body["stop_sequences"] = [value] if isinstance(value, str) else value
    elif key == "response_format":
        kind, details = read_format({key: value})
        if kind != "json_schema":
            return kind == "text"
        if (schema := closed_schema(section(details, "schema"))) is not None:
            nest(body, "output_config", "format", {"type": kind, "schema": schema})
        else:
            system = [block for _, block in blocks_in(body, "system", "")]
            body["system"] = [*system, *write_content(asking_for(section(details, "schema")))]
    elif key == "output_config" and isinstance(value, dict):
        body[key] = {**section(body, key), **value}
    elif key == "tool_choice":
        if name := chosen_tool(value):
            body[key] = {"type": "tool", "name": name}
        elif choice := _TOOL_CHOICES.get(string(value)):
            body[key] = {"type": choice}
        else:
            return False
    elif key in _LACKING:
        return False
    else:
        body[key] = value
    return True
