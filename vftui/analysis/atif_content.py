"""Message content and tool calls as ATIF has them. It takes an image only by path or address."""

import base64
import mimetypes
import re
from contextlib import suppress

from vftui.core.messages import MessageContent, TextContentPart, ToolCall, images_of, text_of
from vftui.core.text import Json, digest, from_json

Images = dict[str, bytes]
"""Files to write beside a trajectory, by relative path."""

_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# Readers of JSON give up on much more than this, and the trajectory adds levels of its own.
_DEEPEST_ARGUMENTS = 64


def content_of(content: MessageContent, images: Images | None) -> tuple[str | list[Json], Json | None]:
    """The content, and an `extra` that keeps the images which have no path."""
    if isinstance(content, str) or not images_of(content):
        return text_of(content), None
    parts: list[Json] = []
    inline: list[str] = []
    for part in content:
        if isinstance(part, TextContentPart):
            parts.append({"type": "text", "text": part.text})
        elif source := _source(part.image_url.url, images):
            parts.append({"type": "image", "source": source})
        else:
            parts.append({"type": "text", "text": f"[image: extra.images[{len(inline)}]]"})
            inline.append(part.image_url.url)
    return parts, {"images": inline} if inline else None


def _source(url: str, images: Images | None) -> Json | None:
    if url.startswith(("https://", "http://")):
        media_type = mimetypes.guess_type(url.partition("?")[0])[0]
        return {"media_type": media_type, "path": url} if media_type in _MEDIA_TYPES else None
    header = re.match(r"data:(image/(\w+));base64,", url)
    if images is not None and header and header[1] in _MEDIA_TYPES:
        with suppress(ValueError):
            data = base64.b64decode(url[header.end() :], validate=True)
            path = f"images/{digest(data).hex()}.{header[2]}"
            images[path] = data
            return {"media_type": header[1], "path": path}
    return None


def tool_call_of(call: ToolCall) -> Json:
    written = {"tool_call_id": call.id, "function_name": call.name}
    with suppress(ValueError):
        arguments = from_json(call.arguments or "{}")
        if isinstance(arguments, dict) and _fits(arguments, _DEEPEST_ARGUMENTS):
            return written | {"arguments": arguments}
    return written | {"arguments": {}, "extra": {"raw_arguments": call.arguments}}


def _fits(value: object, levels: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels > 0 and all(_fits(item, levels - 1) for item in inner)
