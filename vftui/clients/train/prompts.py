"""Turns a path of the trace into a prompt's token ids, keeping those of earlier turns wherever it can."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from vftui.core.errors import ProviderError
from vftui.core.messages import AssistantMessage, Message, Tool, images_of, text_of, to_dict
from vftui.core.text import Json, well_formed
from vftui.core.traces.graph import MessageNode, token_ids_of
from vftui.dialects.chat.turns import write_assistant


@dataclass(frozen=True, slots=True)
class Prompt:
    ids: list[int]
    kept: int
    """How many of `ids` are those of the path up to its last reply: all of those, or none."""
    ends: list[int]
    """Where in `ids` each message ends: of those after that reply if it is kept, else of all."""


def tool_specs(tools: list[Tool] | None) -> list[Json] | None:
    return [{"type": "function", "function": well_formed(to_dict(tool))} for tool in tools] if tools else None


def render_prompt(
    renderer: Any, tokenizer: Any, path: list[MessageNode], tools: list[Json] | None, known: int
) -> Prompt:
    """Render a path to token ids. Its first `known` nodes end in a reply whose ids may be reused."""
    if tools and not getattr(renderer, "supports_tools", True):
        raise ProviderError(
            "this renderer cannot read tool calls. Set client.renderer to the model's own, "
            'or to { name = "default", tool_parser = "..." }'
        )
    messages = [_plain(node.message) for node in path]
    if known:
        earlier, reply = token_ids_of(path[:known]), path[known - 1].tokens
        assert reply is not None
        bridged = _bridge(renderer, earlier, reply["mask"], messages[known:], tools)
        if bridged := bridged or _splice(renderer, tokenizer, earlier, messages, tools, known):
            return bridged
    rendered = renderer.render(messages, tools=tools, add_generation_prompt=True)
    return Prompt(list(rendered.token_ids), 0, _ends(rendered.message_indices, len(messages)))


def _bridge(
    renderer: Any, earlier: list[int], mask: list[bool], new: list[Json], tools: list[Json] | None
) -> Prompt | None:
    """Extend the earlier ids with the new messages, by the renderer's own method. None if it cannot."""
    roles = [message["role"] for message in new]
    if True not in mask or not roles or set(roles[:-1]) - {"tool"} or roles[-1] not in ("tool", "user"):
        return None
    start = len(earlier) - len(mask) + mask.index(True)
    rendered = renderer.bridge_to_next_turn(earlier[:start], earlier[start:], new, tools=tools)
    if rendered is None or rendered.token_ids[: len(earlier)] != earlier:
        return None
    return Prompt(list(rendered.token_ids), len(earlier), _ends(rendered.message_indices, len(new)))


def _splice(
    renderer: Any,
    tokenizer: Any,
    earlier: list[int],
    messages: list[Json],
    tools: list[Json] | None,
    known: int,
) -> Prompt | None:
    """Extend the earlier ids for a model that has only a chat template, if that template spells the same text."""
    if renderer.config.name != "default":
        return None
    whole = renderer.render_ids(messages, tools=tools, add_generation_prompt=True)
    text, before = _text(tokenizer, whole), _text(tokenizer, earlier)
    if not text.startswith(before):
        return None
    rest = tokenizer.encode(text[len(before) :], add_special_tokens=False)
    ids = [*earlier, *rest]
    # Some tokenizers put a space before the first word of whatever they encode.
    if _text(tokenizer, ids) != text:
        return None
    sizes = (len(renderer.render_ids(messages[: at + 1], tools=tools)) for at in range(known, len(messages)))
    return Prompt(ids, len(earlier), [len(ids) - max(0, len(whole) - size) for size in sizes])


def _text(tokenizer: Any, ids: list[int]) -> str:
    return str(tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False))


def _ends(owners: list[int], count: int) -> list[int]:
    """Where each message's tokens end. A token that no message owns goes with the next one, or with the reply."""
    last = {owner: at + 1 for at, owner in enumerate(owners)}
    return list(accumulate((last.get(index, 0) for index in range(count)), max))


def _plain(message: Message) -> Json:
    if isinstance(message, AssistantMessage):
        plain = write_assistant(message, {}) | {"content": message.content or ""}
    elif images_of(message.content):
        raise ProviderError('a message holds an image, and client.type = "train" sends text only')
    else:
        plain = {"role": message.role, "content": text_of(message.content)}
    plain |= message.model_dump(include={"tool_call_id", "name"}, exclude_none=True)
    return dict(well_formed(plain))
