"""Marks a request for Claude's prompt cache. Messages and Chat Completions take the same marks.

The cache keeps a request up to each mark, and a later request reads the longest part that it shares. Writing costs
a quarter more than plain input and reading about a tenth, so only what is likely to be sent again is marked.
"""

from collections.abc import Iterator

from vftui.core.text import Json

_KEY = "cache_control"
_MARK = {"type": "ephemeral"}
_MARKABLE = ("text", "image", "image_url", "document", "tool_use", "tool_result")
# No model caches fewer than 512 tokens.
LEAST_CHARS = 2000


def system_of(body: Json) -> object:
    first = body["messages"][0] if body["messages"] else {}
    return body.get("system") or (first.get("content") if first.get("role") == "system" else None)


def mark_for_cache(body: Json, shares_system: bool, shared_text: str) -> Json:
    """`body` with at most three marks, or as it is if the harness or the config has put in any.

    For a request with no tools or history, `shares_system` says that others have its system prompt, and
    `shared_text` is how their first user message starts.
    """
    turns = list(body["messages"])
    replies = [index for index, turn in enumerate(turns) if turn["role"] == "assistant"]
    goes_on = bool(replies or body.get("tools"))
    is_shared = goes_on or shares_system or shared_text
    if not turns or not is_shared or any(_KEY in part for part in _parts(body)):
        return body
    body = {**body, "messages": turns}
    if goes_on or shares_system:
        _mark_opening(body)
    if goes_on:
        # The cache looks back only 20 blocks from a mark, so the end of the request before gets one too.
        for index in {len(turns), *replies[-1:]} - {0}:
            turns[index - 1] = _marked(turns[index - 1], "content")
    elif first := [index for index, turn in enumerate(turns) if turn["role"] == "user"][:1]:
        turns[first[0]] = _split(turns[first[0]], shared_text)
    return body


def _mark_opening(body: Json) -> None:
    """Mark, in place, the end of the tools and the system prompt, which other rollouts share."""
    turns = body["messages"]
    if body.get("system"):
        body.update(_marked(body, "system"))
    elif turns[0]["role"] == "system":
        turns[0] = _marked(turns[0], "content")
    elif (tools := body.get("tools")) and not tools[-1].get("defer_loading"):
        body["tools"] = [*tools[:-1], {**tools[-1], _KEY: _MARK}]


def _parts(body: Json) -> Iterator[Json]:
    """Everything that may hold a mark."""
    pending: list[object] = [body]
    while pending:
        if isinstance(part := pending.pop(), dict):
            yield part
            for key in ("system", "tools", "messages", "content"):
                if isinstance(inner := part.get(key), list):
                    pending += inner


def _blocks(content: object) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return list(content) if isinstance(content, list) else []


def _marked(holder: Json, key: str) -> Json:
    blocks = _blocks(holder.get(key))
    for index, block in reversed(list(enumerate(blocks))):
        if block.get("type") in _MARKABLE and str(block.get("text", "not text")).strip():
            blocks[index] = {**block, _KEY: _MARK}
            return {**holder, key: blocks}
    return holder


def _split(turn: Json, shared: str) -> Json:
    """The turn with a mark after the last whole line of its shared start."""
    head, blocks = shared[: shared.rfind("\n") + 1] or shared, _blocks(turn.get("content"))
    text = blocks[0].get("text", "") if blocks else ""
    if len(head.strip()) < LEAST_CHARS or not text.startswith(head):
        return turn
    if not text[len(head) :].strip():
        head = text
    pieces = [{"type": "text", "text": head, _KEY: _MARK}, {"type": "text", "text": text[len(head) :]}]
    return {**turn, "content": [*(piece for piece in pieces if piece["text"]), *blocks[1:]]}
