"""How deeply JSON may nest, and what becomes of the part that is deeper."""

import json
import re

MAX_DEPTH = 200
"""What pydantic's parser, and so MCP's, takes. Its writer takes 254, which leaves room for vftui's own records."""
MAX_ARGUMENT_DEPTH = MAX_DEPTH - 10
"""A tool call's arguments must also fit inside the replies and requests that carry them."""

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{]++)|([\]}]++)', re.DOTALL)


class TooDeep(ValueError):
    def __init__(self, limit: int = MAX_DEPTH) -> None:
        super().__init__(f"nested too deeply, past the limit of {limit} levels")


def is_too_deep(value: object, limit: int = MAX_DEPTH) -> bool:
    """Whether its lists and dicts nest more than `limit` levels. One that holds itself does."""
    waiting = [(value, 1)]
    while waiting:
        value, level = waiting.pop()
        if isinstance(value, dict | list | tuple):
            if level > limit:
                return True
            items = value.values() if isinstance(value, dict) else value
            waiting += [(item, level + 1) for item in items if isinstance(item, dict | list | tuple)]
    return False


def quote_deep_parts(text: str) -> str:
    """JSON text in which each list or object past MAX_DEPTH has become a string that holds its JSON."""
    pieces, depth, copied = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token.lastindex is None:
            continue
        before, length = depth, token.end() - token.start()
        depth += length if token.lastindex == 1 else -length
        if before <= MAX_DEPTH < depth:
            start = token.start() + MAX_DEPTH - before
            pieces.append(text[copied:start])
            copied = start
        elif depth <= MAX_DEPTH < before:
            end = token.start() + before - MAX_DEPTH
            pieces.append(json.dumps(text[copied:end]))
            copied = end
    if depth > MAX_DEPTH:
        raise TooDeep
    return "".join([*pieces, text[copied:]])
