"""Wraps foreign text of any size, a line at a time, so that the first lines cost nothing."""

from collections.abc import Iterator

from rich.cells import cell_len

from vftui.core.text import clean

_CHUNK = 8192


def wrapped(text: str, width: int) -> Iterator[str]:
    """Cleaned lines of at most `width` cells, broken at a space where there is one."""
    width = max(2, width)
    rest, at = "", 0
    while at < len(text):
        end = at + _CHUNK + text.startswith("\r\n", at + _CHUNK - 1)
        *paragraphs, unended = (rest + clean(text[at:end])).expandtabs(4).split("\n")
        for paragraph in paragraphs:
            yield from _broken(paragraph, width)
        *lines, rest = _broken(unended, width)
        yield from lines
        at = end
    yield rest


def _broken(paragraph: str, width: int) -> Iterator[str]:
    at = 0
    while True:
        line = paragraph[at : at + width]
        while not line.isascii() and (excess := cell_len(line) - width) > 0:
            line = line[: -((excess + 1) // 2)]
        if at + len(line) >= len(paragraph):
            yield line
            return
        space = paragraph.rfind(" ", at + len(line) // 2 + 1, at + len(line) + 1)
        yield line if space < 0 else paragraph[at:space]
        at = at + len(line) if space < 0 else space + 1
