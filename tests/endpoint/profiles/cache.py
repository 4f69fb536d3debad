"""Claude's prompt cache and what it costs, for a request in the shape of Messages. Entries never expire."""

import json
from dataclasses import dataclass, replace

from tests.endpoint.profiles.base import count, digest, parts

GUIDE = "https://platform.claude.com/docs/en/build-with-claude/prompt-caching"
LOOK_BACK = 20

# Dollars for a million tokens: input, output, cache read, 5-minute write, 1-hour write. From genai-prices 0.4.0.
PRICES = {
    "claude-haiku-4-5": (1, 5, 0.1, 1.25, 2),
    "claude-sonnet-4-6": (3, 15, 0.3, 3.75, 6),
    "claude-sonnet-5-5": (2, 10, 0.1, 2.5, 4),
    "claude-opus-4-8": (5, 25, 0.5, 6.25, 10),
    "claude-opus-5-5": (4, 20, 0.2, 5, 8),
}


@dataclass
class Block:
    kind: str
    message: int | None
    prefix: str
    """A hash of this block and all before it."""
    total: int
    """The tokens up to its end."""
    position: int
    cacheable: bool
    ttl: str | None


def lifetime(table):
    mark = table.get("cache_control")
    return mark.get("ttl", "5m") if mark else None


def _unmarked(block):
    bare = {key: value for key, value in block.items() if key != "cache_control"}
    if bare.get("type") == "tool_result":
        bare["content"] = [_unmarked(part) for part in parts(bare.get("content"))]
    return bare


def blocks(body):
    """The prompt in the order in which it is cached, with the marks that stand on its blocks."""
    items = [(None, "tools", tool) for tool in body.get("tools") or []]
    items += [(None, "system", part) for part in parts(body.get("system"))]
    for at, message in enumerate(body["messages"]):
        items += [(at, message["role"], part) for part in parts(message["content"])]
    found, last = [], Block("", None, "", 0, 0, False, None)
    for at, role, item in items:
        kind, text = item.get("type", "tool"), json.dumps(_unmarked(item), sort_keys=True, ensure_ascii=False)
        inner = parts(item.get("content")) if kind == "tool_result" else []
        in_a_run = kind == last.kind and kind in ("tool_use", "tool_result")
        last = Block(
            kind=kind,
            message=at,
            prefix=digest(last.prefix, role, text),
            total=last.total + count(text),
            position=last.position + (not in_a_run),
            cacheable="thinking" not in kind and item.get("text") != "",
            ttl=next(filter(None, map(lifetime, (item, *inner))), None),
        )
        found.append(last)
    return found


def _automatic(body, prompt):
    """The block that a mark at the top of the request stands for."""
    return next((block for block in reversed(prompt) if block.cacheable), None) if lifetime(body) else None


def bad_marks(body):
    prompt = blocks(body)
    for block in prompt:
        if block.ttl and not block.cacheable:
            yield f"cache_control cannot be set for {'empty text' if block.kind == 'text' else block.kind} blocks"
    if last := _automatic(body, prompt):
        if last.ttl not in (None, lifetime(body)):
            yield "The top-level cache_control has a different ttl from that of the last block."
        last.ttl = lifetime(body)
    marks = [block.ttl for block in prompt if block.ttl]
    if len(marks) > 4:
        yield f"A maximum of 4 blocks with cache_control may be provided. Found {len(marks)}."
    if set(marks) - {"5m", "1h"}:
        yield "cache_control.ttl: Input should be '5m' or '1h'"
    if marks != sorted(marks, key="5m".__eq__):
        yield "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block."


@dataclass
class Charge:
    fresh: int
    read: int
    short_write: int
    long_write: int

    def usage(self, tokens):
        written = self.short_write + self.long_write
        return replace(tokens, input=self.fresh, cache_read=self.read, cache_write=written)

    def dollars(self, model, output):
        """With the cache, and without it. A model that has no price here is free."""
        prices = PRICES.get(model, (0,) * 5)
        amounts = (self.fresh, output, self.read, self.short_write, self.long_write)
        cached = sum(price * amount for price, amount in zip(prices, amounts, strict=True))
        return cached / 1e6, (prices[0] * (sum(amounts) - output) + prices[1] * output) / 1e6


class Cache:
    def __init__(self):
        self._entries = set()

    def charge(self, body, minimum):
        prompt = blocks(body)
        if last := _automatic(body, prompt):
            last.ttl = lifetime(body)
        marks = [block for block in prompt if block.ttl and block.total >= minimum]
        settings = digest(body.get("thinking"), body.get("tool_choice"))

        def key(block):
            return body["model"], block.prefix, None if block.message is None else settings

        def in_reach(block):
            return any(
                mark.total >= block.total and mark.position - block.position < LOOK_BACK for mark in marks
            )

        read = max((b.total for b in prompt if key(b) in self._entries and in_reach(b)), default=0)
        long = max([read, *(mark.total for mark in marks if mark.ttl == "1h")])
        end = max([long, *(mark.total for mark in marks)])
        self._entries.update(map(key, marks))
        return Charge(prompt[-1].total - end, read, end - long, long - read)
