"""Keeps the shape of a reply, so that it can go back to the endpoint exactly as it came.

A layout is the reply's own blocks, with each text replaced by its length. The texts are cut again from the core
message. If that has been rewritten since, the layout no longer fits, and only signed reasoning is kept.
"""

import zlib

from vftui.core.messages import AssistantMessage, calls_of
from vftui.core.text import Json
from vftui.dialects.fields import section

PARAGRAPH = "\n\n"


def state_for(dialect: str, message: AssistantMessage, layout: list[Json]) -> Json:
    """A reply's `provider_state`: its layout, with checksums that show whether the reply has been rewritten since."""
    return {
        dialect: {"layout": layout, "said": _said(message), "thought": _checksum(message.reasoning_content)}
    }


def state_for_rewrite(dialect: str, before: AssistantMessage, reasoning: list[Json]) -> Json:
    """The state of a reply that replaces `before`. Only its reasoning blocks are kept, and only while they fit."""
    return {dialect: state_for(dialect, before, reasoning)[dialect] | {"said": None}}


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


def _checksum(*texts: str | None) -> int:
    return zlib.crc32("\0".join(text or "" for text in texts).encode(errors="replace"))


def _said(message: AssistantMessage) -> int:
    return _checksum(message.content, *(call.name for call in calls_of(message)))


class TextJoiner:
    """Joins the pieces of one text, and gives the length of each for the layout."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._pieces: list[str] = []

    def add(self, piece: str) -> int:
        if piece:
            self._pieces.append(piece)
        return len(piece)

    def text(self) -> str | None:
        return self._separator.join(self._pieces) or None


class TextSplitter:
    """Cuts a joined text back into its pieces, by their lengths."""

    def __init__(self, text: str | None, separator: str) -> None:
        self._text, self._gap, self._at = text or "", len(separator), 0

    def take(self, length: int) -> str:
        piece = self._text[self._at : self._at + length]
        if length:
            self._at += length + self._gap
        return piece
