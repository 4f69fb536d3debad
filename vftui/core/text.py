"""The one policy for text and JSON: how each is encoded, hashed, bounded in depth and made safe for a terminal."""

import hashlib
import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import pydantic_core

MAX_DEPTH = 200
"""What pydantic's parser, and so MCP's, takes. Its writer takes 254, which leaves room for vftui's own records."""
MAX_ARGUMENT_DEPTH = MAX_DEPTH - 10
"""A tool call's arguments must also fit inside the replies and requests that carry them."""

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{]++)|([\]}]++)', re.DOTALL)

Json = dict[str, Any]

_dump = partial(pydantic_core.to_json, inf_nan_mode="null", bytes_mode="base64", fallback=str)

_BIDI_CONTROLS = (*range(0x202A, 0x202F), *range(0x2066, 0x206A))
_INERT = {
    **{code: 0x2400 + code for code in range(0x20) if chr(code) not in "\t\n"},
    0x7F: 0x2421,
    **dict.fromkeys((*range(0x80, 0xA0), *range(0xD800, 0xE000), *_BIDI_CONTROLS), 0xFFFD),
}
_CONTROL = "[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]"
# U+007F to U+009F, U+2028 and U+2029, in UTF-8. A pattern that starts with a fixed byte is searched for fastest.
_UNSAFE = [re.compile(pattern) for pattern in (rb"\x7f", rb"\xc2[\x80-\x9f]", rb"\xe2\x80[\xa8\xa9]")]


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


def present(**fields: object) -> Json:
    """A JSON object of the fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def has_surrogates(text: str) -> bool:
    if text.isascii():
        return False
    try:
        text.encode("utf-16")  # Ten times as fast as a search.
    except UnicodeEncodeError:
        return True
    return False


def well_formed(value: Any) -> Any:
    """Replace lone surrogates, which UTF-8, SQLite and most endpoints refuse, with U+FFFD."""
    if isinstance(value, str):
        if not has_surrogates(value):
            return value
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [well_formed(item) for item in value]
    if hasattr(value, "model_dump"):
        return well_formed(value.model_dump())
    return value


def to_json(value: Any) -> bytes:
    """Strict, compact UTF-8 JSON. NaN becomes null, and what JSON cannot hold becomes its `str`."""
    try:
        return _dump(value)
    except ValueError:
        return _dump(well_formed(value))


def to_json_text(value: Any) -> str:
    return to_json(value).decode()


def from_json(data: bytes | str) -> Any:
    """Parse JSON, or raise ValueError (`json.JSONDecodeError` where there is a position to name).

    A list or object past MAX_DEPTH comes as a string of its JSON: what was paid for or stored is never refused.
    """
    try:
        return exact_json(data)
    except TooDeep:
        return well_formed(json.loads(quote_deep_parts(_as_text(data))))


def exact_json(data: bytes | str) -> Any:
    """`from_json` for input that may be refused but not altered: past MAX_DEPTH, it raises TooDeep."""
    try:
        return pydantic_core.from_json(data)
    except (ValueError, TypeError):
        # The fast parser also refuses lone surrogates and stray bytes, which real endpoints do send.
        try:
            value = json.loads(_as_text(data))
        except RecursionError:
            raise TooDeep from None
    if is_too_deep(value):
        raise TooDeep
    return well_formed(value)


def json_object(data: bytes | str) -> Json | None:
    """The JSON object that `data` spells, or None if it spells anything else."""
    try:
        value = from_json(data)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def map_scalars(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of nested dicts and lists, with `change` applied to every other value in them."""
    if isinstance(value, dict):
        return {key: map_scalars(item, change) for key, item in value.items()}
    return [map_scalars(item, change) for item in value] if isinstance(value, list) else change(value)


def _as_text(data: bytes | str) -> str:
    return data if isinstance(data, str) else data.decode(errors="replace")


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def content_key(value: Any) -> str:
    """A hash of JSON data that does not depend on the order of keys."""
    return digest(json.dumps(value, sort_keys=True, default=str).encode()).hex()


def clean(text: str) -> str:
    """Foreign text with every control character made visible and inert. For display only."""
    text = text.replace("\r\n", "\n")
    # Outside ASCII, `translate` looks up every character, which takes ten times as long as a search.
    return text.translate(_INERT) if text.isascii() or re.search(_CONTROL, text) else text


def one_line(text: str, limit: int = 200) -> str:
    """`clean`, on one line of at most `limit` characters."""
    line = clean(" ".join(text[: limit * 8].split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def field_paths(table: Json, depth: int = 8) -> dict[tuple[str, ...], Any]:
    """Each value of nested tables, by the keys that lead to it. A list stays whole."""
    found: dict[tuple[str, ...], Any] = {}
    for key, value in table.items():
        if isinstance(value, dict) and depth:
            found |= {(key, *path): item for path, item in field_paths(value, depth - 1).items()}
        else:
            found[key,] = value
    return found


def flatten(table: Json, opens_lists: bool = False) -> Json:
    """`{"a": {"b": 1}}` as `{"a.b": 1}`. With `opens_lists`, a list of tables goes by position: `judges.0.id`."""
    paths = field_paths(_lists_opened(table), MAX_DEPTH) if opens_lists else field_paths(table)
    return {".".join(map(str, path)): value for path, value in paths.items()}


def _lists_opened(value: Any) -> Any:
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    return {key: _lists_opened(item) for key, item in value.items()} if isinstance(value, dict) else value


def json_line(value: object) -> bytes:
    """A line of JSON. What some readers take for a line's end, or a terminal for a command, is escaped."""
    line = to_json(value)
    for pattern in _UNSAFE:
        line = pattern.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), line)
    return line + b"\n"
