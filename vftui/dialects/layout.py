"""Keeps the shape of a reply made of blocks, without its text, so that it can go back exactly as it came.

A layout is the reply's own blocks with each text replaced by its length. The texts are cut again from the
core message. If that has been rewritten since, the layout no longer fits, and only signed reasoning is kept.
"""

import zlib

from vftui.core.messages import AssistantMessage, calls_of
from vftui.core.text import Json
from vftui.dialects.fields import section

PARAGRAPH = "\n\n"


class Spool:
    """Gathers the pieces of one text."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._pieces: list[str] = []

    def add(self, piece: str) -> int:
        if piece:
            self._pieces.append(piece)
        return len(piece)

    def text(self) -> str | None:
        return self._separator.join(self._pieces) or None


class Reel:
    """Gives back the pieces that a Spool gathered."""

    def __init__(self, text: str | None, separator: str) -> None:
        self._text, self._gap, self._at = text or "", len(separator), 0

    def take(self, length: int) -> str:
        piece = self._text[self._at : self._at + length]
        if length:
            self._at += length + self._gap
        return piece


def _checksum(*texts: str | None) -> int:
    return zlib.crc32("\0".join(text or "" for text in texts).encode(errors="replace"))


def _said(message: AssistantMessage) -> int:
    return _checksum(message.content, *(call.name for call in calls_of(message)))


def state_for(dialect: str, message: AssistantMessage, layout: list[Json]) -> Json:
    return {
        dialect: {"layout": layout, "said": _said(message), "thought": _checksum(message.reasoning_content)}
    }


def layout_of(
    dialect: str, message: AssistantMessage, reasoning_types: tuple[str, ...]
) -> tuple[list[Json], bool]:
    """The blocks of the layout that still fit the message, and whether they are the whole of it."""
    state = section(message.provider_state or {}, dialect)
    if not state or state.get("thought") != _checksum(message.reasoning_content):
        return [], False
    if state["said"] == _said(message):
        return state["layout"], True
    return [block for block in state["layout"] if block["type"] in reasoning_types], False
