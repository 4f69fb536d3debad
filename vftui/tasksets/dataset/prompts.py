"""Builds a row's prompt: text or chat messages, with its choices and images."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path
from string import Formatter
from typing import Any

from pydantic import ValidationError

from vftui.core.messages import ContentPart, Messages, TextContentPart, UserMessage, as_messages
from vftui.dialects.content import image_part
from vftui.tasksets.dataset.choices import list_options
from vftui.tasksets.dataset.config import DatasetConfig
from vftui.tasksets.dataset.fields import Row, Unusable, as_text, is_blank, unpacked

MAX_IMAGE_BYTES = 20 << 20

_CHOOSE_ONE = 'End your reply with "Answer: " and the letter of your choice.'
_CHOOSE_ALL = 'End your reply with "Answer: " and the letter of every right choice, with commas between them.'
_IMAGE_TYPES = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8", "webp": rb"(?s)RIFF....WEBP"}


def build_prompt(row: Row, config: DatasetConfig, options: Sequence[str]) -> str | Messages:
    template = config.prompt_template
    prompt = _fill(template, row, options) if template else _read_prompt(row, config.prompt_fields[0])
    if options and "{choices}" not in (template or ""):
        listed = f"{list_options(options)}\n\n{_CHOOSE_ALL if config.answers == 'all' else _CHOOSE_ONE}"
        if isinstance(prompt, str):
            prompt = f"{prompt}\n\n{listed}"
        else:
            prompt = _with_parts(prompt, [TextContentPart(text=listed)])
    if config.image_field and not is_blank(value := row.get(config.image_field)):
        folder = None if "://" in config.path else Path(config.path).parent
        try:
            urls = [_image_url(image, folder) for image in (value if isinstance(value, list) else [value])]
        except Unusable as error:
            raise row.problem(config.image_field, error) from None
        prompt = _with_parts(as_messages(prompt), [image_part(url) for url in urls])
    return prompt


def _read_prompt(row: Row, field: str) -> str | Messages:
    value = row.get(field)
    if is_blank(value):
        raise row.problem(field, "is empty. Fill it in or remove the row.")
    listed = unpacked(row, field)
    if isinstance(listed, list) and listed and all(isinstance(m, dict) and "role" in m for m in listed):
        value = listed
    if isinstance(value, dict):
        raise row.problem(
            field, f"is an object. Name the text within it, as in {field}.{next(iter(value), 'text')}."
        )
    if not isinstance(value, list):
        return as_text(value)
    try:
        messages = as_messages(_without_nulls(value))
    except ValidationError as error:
        first = error.errors()[0]
        raise row.problem(field, f"holds a bad chat message: {first['loc'][0]}: {first['msg']}.") from None
    except ValueError as error:
        raise row.problem(field, f"should be text or a list of chat messages: {error}.") from None
    if messages[-1].role == "assistant":
        raise row.problem(
            field, "ends with an assistant message, which would show the model a reply. Remove it."
        )
    return messages


def _without_nulls(value: Any) -> Any:
    """The value without its null fields. Parquet gives each message every key that any message has."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _fill(template: str, row: Row, options: Sequence[str]) -> str:
    pieces = []
    filled = {}
    for text, field, _, _ in Formatter().parse(template):
        pieces.append(text)
        if field == "":
            pieces.append("{}")  # As in \boxed{}.
        elif field == "choices" and options:
            pieces.append(list_options(options))
        elif field:
            filled[field] = "" if is_blank(value := row.get(field)) else as_text(value)
            pieces.append(filled[field])
    if filled and not any(filled.values()):
        raise row.problem(next(iter(filled)), "is empty. Fill it in or remove the row.")
    return "".join(pieces)


def _with_parts(messages: Messages, parts: list[ContentPart]) -> Messages:
    *earlier, last = messages
    if not isinstance(last, UserMessage):
        return [*messages, UserMessage(content=parts)]
    own = [TextContentPart(text=last.content)] if isinstance(last.content, str) else last.content
    return [*earlier, UserMessage(content=[*own, *parts])]


def _image_url(image: Any, folder: Path | None) -> str:
    if isinstance(image, dict):
        image = image.get("bytes") or image.get("path") or image.get("url")
    if isinstance(image, str) and image.startswith(("http://", "https://", "data:image/")):
        return image
    if isinstance(image, str):
        image = _read_image(image.strip(), folder)
    if isinstance(image, bytes):
        if len(image) > MAX_IMAGE_BYTES:
            raise Unusable(f"is an image over the limit of {MAX_IMAGE_BYTES >> 20} MB.")
        for kind, signature in _IMAGE_TYPES.items():
            if re.match(signature, image):
                return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
    raise Unusable("should be a PNG, JPEG, GIF or WebP image: its path, URL or bytes.")


def _read_image(name: str, folder: Path | None) -> bytes:
    if folder is None:
        raise Unusable(
            f"names the file {name!r:.80}, but downloaded rows may not read local files. Use a URL."
        )
    try:
        with (folder / name).open("rb") as file:
            return file.read(MAX_IMAGE_BYTES + 1)
    except (OSError, ValueError):
        raise Unusable(
            f"names {name!r:.80}, which cannot be read. A relative path starts at {folder}."
        ) from None
