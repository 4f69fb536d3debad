"""Writes a Messages request, with its thinking, effort and output limit."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from vftui.config.providers import Family, family_of
from vftui.core.calls import Request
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
from vftui.dialects.settings import (
    CHAT_ONLY,
    asking_for,
    chosen_tool,
    closed_schema,
    nest,
    overlay,
    read_format,
)

_LEAST_BUDGET = 1024
_BUDGETS = {"minimal": 1024, "low": 4096, "medium": 10_000, "high": 16_000, "xhigh": 32_000, "max": 32_000}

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
        turn, block = incoming.positions[index]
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


def insert_messages(incoming: Incoming, inserted: Mapping[int, Sequence[Message]]) -> Json:
    assert isinstance(incoming, MessagesIncoming)
    turns = list(incoming.body["messages"])
    starts = [*(turn or 0 for turn, _ in incoming.positions), len(turns)]
    for index in sorted(inserted, reverse=True):
        results = list(takewhile(lambda message: message.role == "tool", inserted[index]))
        turns[starts[index] : starts[index]] = _write_turns(inserted[index][len(results) :], [])
        if results:
            _insert_results(turns, incoming, index, _write_turns(results, []))
    return {**incoming.body, "messages": turns}


def _insert_results(turns: list[Json], incoming: MessagesIncoming, index: int, written: list[Json]) -> None:
    """All the results of one reply must be in one turn, so they join that of the result before or after them."""
    for neighbour, offset in ((index - 1, 1), (index, 0)):
        turn, block = incoming.positions[neighbour] if neighbour < len(incoming.positions) else (None, None)
        if turn is not None and block is not None:
            blocks = list(turns[turn]["content"])
            blocks[block + offset : block + offset] = written[0]["content"]
            turns[turn] = {**turns[turn], "content": blocks}
            return
    after = (incoming.positions[index - 1][0] or 0) + 1
    turns[after:after] = written


def write_request(request: Request, model: str, sampling: Json, stream: bool) -> Outgoing:
    dropped: list[str] = []
    messages = fold(without_names(request.messages, dropped), dropped, lift_images=False)
    said = [message for message in messages if not isinstance(message, SystemMessage)]
    body: Json = {"model": model, "messages": _write_turns(said, dropped)}
    if system := [message for message in messages if isinstance(message, SystemMessage)]:
        body["system"] = text_of(system[-1].content)
    if request.tools:
        body["tools"] = [write_tool(tool, "input_schema") for tool in request.tools]
    return _finish(body, request.settings, model, sampling, stream, dropped)


def _write_turns(messages: Sequence[Message], dropped: list[str]) -> list[Json]:
    turns: list[Json] = []
    for message in messages:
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
    return turns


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


def is_thinking(body: Json) -> bool:
    return section(body, "thinking").get("type") in ("enabled", "adaptive")


def set_thinking(body: Json, family: Family, effort: object, is_given: bool, dropped: list[str]) -> None:
    """Apply a reasoning effort, in place, and fit the limit. `is_given` says that the config sets `thinking`."""
    if body.get("max_tokens") is None:
        budget = _budget_in(body)
        body["max_tokens"] = family.output_limit + (budget if budget >= family.output_limit else 0)
    if effort == "none":
        if not is_given:
            _turn_off(body, family, dropped)
    elif effort is not None:
        # A model cannot be both forced to call a tool and left to think.
        is_open = not (
            is_given or is_thinking(body) or section(body, "tool_choice").get("type") in ("any", "tool")
        )
        _turn_on(body, family, effort, is_open, dropped)
    _fit_budget(body, dropped)


def _turn_off(body: Json, family: Family, dropped: list[str]) -> None:
    if family.thinking_off:
        body["thinking"] = {"type": family.thinking_off}
    else:
        nest(body, "output_config", "effort", "low")
        note(dropped, "reasoning_effort")


def _turn_on(body: Json, family: Family, effort: object, is_open: bool, dropped: list[str]) -> None:
    if family.thinking == "adaptive":
        nest(body, "output_config", "effort", "low" if effort == "minimal" else effort)
        if is_open:
            # Newer models show none of their thinking unless asked, which would leave the stream silent.
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
        return
    limit, budget = body["max_tokens"], _BUDGETS.get(string(effort))
    has_room = isinstance(limit, int) and limit > _LEAST_BUDGET
    if family.thinking == "budget" and is_open and budget and has_room:
        # Half of the limit is kept for the answer.
        body["thinking"] = {"type": "enabled", "budget_tokens": max(_LEAST_BUDGET, min(budget, limit // 2))}
    else:
        note(dropped, "reasoning_effort")


def _fit_budget(body: Json, dropped: list[str]) -> None:
    """Lower the thinking budget to below the output limit, as the API requires, or drop the thinking."""
    budget, limit = _budget_in(body), body["max_tokens"]
    if budget and isinstance(limit, int) and budget >= limit:
        if limit > _LEAST_BUDGET:
            nest(body, "thinking", "budget_tokens", limit - 1)
        else:
            del body["thinking"]
            note(dropped, "thinking")


def _budget_in(body: Json) -> int:
    budget = section(body, "thinking").get("budget_tokens")
    return budget if isinstance(budget, int) else 0
