"""Core types to columns, and back. Each pair of functions must agree with schema.sql."""

import sqlite3
import zlib
from collections.abc import Callable
from typing import Any

from vftui.core.calls import TOKEN_BUCKETS, Usage
from vftui.core.errors import Error
from vftui.core.messages import Message, parse_message, to_dict
from vftui.core.text import from_json, to_json_text
from vftui.core.timing import TIMED_PHASES, Span, Timing

HASH_BYTES = 16
MICRO = 10**6
TIMED_PARTS = (*map(str, TIMED_PHASES), "model", "harness", "waiting")
TIME_COLUMNS = ("started", "ended", *(f"{part}_us" for part in TIMED_PARTS))
USAGE_COLUMNS = (*TOKEN_BUCKETS, "cost_usd")
IDLE_AT = 12
"""The place in a trace's timing that is true while it waits for its next turn, and else is left out."""


def json_or_null(value: Any) -> str | None:
    try:
        return to_json_text(value) if value else None
    except (ValueError, RecursionError):  # An endpoint's oddly nested usage must not cost the result.
        return to_json_text({"unstorable": repr(value)[:10_000]})


def timing_to_column(timing: Timing, is_idle: bool = False) -> str:
    times = [time for span in timing.all_spans() for time in (span.start, span.end)]
    return to_json_text([*times, timing.model_seconds, timing.waiting_seconds, *[True] * is_idle])


def timing_from_column(column: str | None) -> Timing:
    if column is None:
        return Timing()
    t = from_json(column)
    return Timing(
        Span(t[0], t[1]), Span(t[2], t[3]), Span(t[4], t[5]), Span(t[6], t[7]), Span(t[8], t[9]), t[10], t[11]
    )


def time_columns(timing: Timing) -> tuple[float | None, ...]:
    """The values of TIME_COLUMNS. Durations are whole numbers, so their sum does not depend on its order."""
    if timing.start is None:
        return (None,) * len(TIME_COLUMNS)
    ended, seconds = None, list[float | None]()
    for span in timing.all_spans():
        ended = ended if span.start is None else span.end
        seconds.append(None if span.start is None or span.end is None else span.end - span.start)
    running, model, waiting = seconds[2], timing.model_seconds, timing.waiting_seconds
    seconds += [None] * 3 if running is None else [model, max(0.0, running - model - waiting), waiting]
    return timing.start, ended, *[None if value is None else round(value * MICRO) for value in seconds]


def error_to_column(error: Error | None) -> str | None:
    if error is None:
        return None
    return to_json_text({name: getattr(error, name) for name in ("type", "message", "phase", "status_code")})


def error_from_column(column: str | None) -> Error | None:
    return None if column is None else Error(**from_json(column))


def usage_to_columns(usage: Usage | None) -> tuple[Any, ...]:
    """The values of USAGE_COLUMNS."""
    if usage is None:
        return (None,) * 6
    return (
        usage.prompt_tokens,
        usage.cached_input_tokens,
        usage.cache_write_tokens,
        usage.completion_tokens,
        usage.reasoning_tokens,
        usage.cost,
    )


def usage_from_columns(row: sqlite3.Row) -> Usage | None:
    if row["input_tokens"] is None:
        return None
    return Usage(
        prompt_tokens=row["input_tokens"],
        cached_input_tokens=row["cache_read_tokens"],
        cache_write_tokens=row["cache_write_tokens"],
        completion_tokens=row["output_tokens"],
        reasoning_tokens=row["reasoning_tokens"],
        cost=row["cost_usd"],
    )


def message_to_column(message: Message, store_blob: Callable[[str], bytes]) -> str:
    body = to_dict(message)
    for image in _images(body):
        if image["url"].startswith("data:"):
            image["blob"] = store_blob(image.pop("url")).hex()
    return to_json_text(body)


def message_from_column(column: str, load_blob: Callable[[bytes], str]) -> Message:
    body = from_json(column)
    for image in _images(body):
        if "blob" in image:
            image["url"] = load_blob(bytes.fromhex(image.pop("blob")))
    return parse_message(body)


def _images(body: dict[str, Any]) -> list[dict[str, Any]]:
    content = body.get("content")
    return [part["image_url"] for part in content if "image_url" in part] if isinstance(content, list) else []


def pack_body(body: bytes, message_column: str) -> bytes:
    """The body repeats the message, so with that as the dictionary little more than the envelope is stored."""
    packer = zlib.compressobj(level=1, zdict=message_column.encode())
    return packer.compress(body) + packer.flush()


def unpack_body(packed: bytes, message_column: str) -> bytes:
    return zlib.decompressobj(zdict=message_column.encode()).decompress(packed)
