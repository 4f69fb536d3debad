"""Cleans, wraps and searches blocks of untrusted text."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Literal, NamedTuple

from rich.cells import cell_len

from vftui.core.text import clean
from vftui.core.timing import Phase
from vftui.ui import markdown

_CHUNK = 8192

StyleName = (
    Literal["text", "strong", "muted", "faint", "aside", "heading", "accent", "warning", "error"]
    | Literal["failed", "scored"]
    | Phase
)

MOST_MATCHES = 10_000
_WRAP_BATCH = 100
_SEARCH_BATCH = 200
# A match may run on for this many lines past the batch that it starts in.
_OVERLAP = 8
# Stands for the end of a full line, which may have cut a word. Cleaned text never holds it.
_CUT = "\0"


def wrapped(text: str, width: int) -> Iterator[str]:
    """Yield cleaned lines of at most `width` cells, broken at a space where there is one."""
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


@dataclass(frozen=True, slots=True)
class Block:
    """Text in one style. All but `margin` may be untrusted, since the document cleans it."""

    text: str = ""
    style_name: StyleName = "text"
    margin: str = ""
    """Drawn before each line."""
    label: str = ""
    """Drawn before the first line, after the margin."""
    note: str = ""
    """Drawn after the last line."""
    syntax: str = ""
    """The language to highlight `text` as."""
    is_markdown: bool = False
    """Whether the screen renders `text`. Such a block has no label and no note."""


class Line(NamedTuple):
    text: str
    """With the label and the note, without the margin."""
    start: int
    end: int
    """The block's own text is `text[start:end]`."""
    full: bool = False
    source: markdown.Rendered | None = None
    """The line of Markdown that it is a part of."""
    shift: int = 0
    """What to add to a column of `source` to get one of `text`."""


class Match(NamedTuple):
    line: int
    column: int
    last_line: int
    end_column: int


def plain(blocks: Iterable[Block], margins: bool = False) -> str:
    """Return the blocks as cleaned, unwrapped text, for the clipboard and the pager."""
    lines = []
    for block in blocks:
        text = block.label + block.text + (f"  {block.note}" if block.note else "")
        if margins:
            text = block.margin + text.replace("\n", "\n" + block.margin + " " * cell_len(block.label))
        lines.append(text)
    return clean("\n".join(lines)).strip("\n")


class Document:
    """Blocks of text as wrapped lines, with search matches. Each call of `work` does a little more."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.lines: list[Line] = []
        self.starts: list[int] = []
        """The first line of each block that wrapping has reached."""
        self.matches: list[Match] = []
        self.width = 0
        self.is_raw = False
        """Whether Markdown shows as it was written. A change takes effect at the next `resize`."""
        self._pending: Iterator[Line] | None = None
        self._pattern: re.Pattern[str] | None = None
        self._searched = 0

    @property
    def is_wrapping(self) -> bool:
        return self._pending is not None

    @property
    def is_busy(self) -> bool:
        unsearched = self._searched < len(self.lines) and len(self.matches) < MOST_MATCHES
        return self.is_wrapping or (self._pattern is not None and unsearched)

    def replace(self, blocks: list[Block]) -> None:
        """Set the blocks. Unchanged ones at the start are not wrapped again."""
        if blocks is self.blocks:
            return
        pairs = enumerate(zip(self.blocks, blocks, strict=False))
        shared = min(len(blocks), len(self.blocks))
        same = next((number for number, (old, new) in pairs if old is not new and old != new), shared)
        self.blocks = list(blocks)
        self._wrap_from(same)

    def resize(self, width: int) -> None:
        self.width = width
        self._wrap_from(0)

    def search(self, query: str) -> None:
        """Start a search that ignores case and line breaks."""
        words = (f"(?:{_CUT} *)?".join(map(re.escape, word)) for word in clean(query).split())
        source = rf"[\s{_CUT}]+".join(words)
        self._pattern = re.compile(source, re.IGNORECASE) if source else None
        self.matches, self._searched = [], 0

    def block_at(self, line: int) -> int:
        return max(0, bisect_right(self.starts, line) - 1)

    def matches_on(self, line: int) -> Iterator[tuple[int, int, int]]:
        """Yield the number of each match that touches the line, and the columns that it covers there."""
        first = bisect_left(self.matches, line, key=lambda match: match.last_line)
        for number in range(first, bisect_left(self.matches, (line + 1,))):
            match = self.matches[number]
            start = match.column if match.line == line else self.lines[line].start
            yield number, start, match.end_column if match.last_line == line else len(self.lines[line].text)

    def work(self) -> None:
        if self._pending is None:
            self._search_some()
        elif batch := list(islice(self._pending, _WRAP_BATCH)):
            self.lines += batch
        elif len(self.starts) < len(self.blocks):
            block = self.blocks[len(self.starts)]
            renders = block.is_markdown and not self.is_raw and len(block.text) <= markdown.MOST_CHARS
            self._pending = (_rendered_lines if renders else _lines_of)(block, self.width)
            self.starts.append(len(self.lines))
        else:
            self._pending = None

    def _wrap_from(self, first: int) -> None:
        if self.width <= 0:
            return
        if self.is_wrapping:
            first = min(first, max(0, len(self.starts) - 1))
        if first < len(self.starts):
            del self.lines[self.starts[first] :], self.starts[first:]
        self._pending = iter(())
        self._searched = max(0, min(self._searched, len(self.lines) - _OVERLAP))
        del self.matches[bisect_left(self.matches, (self._searched,)) :]

    def _search_some(self) -> None:
        assert self._pattern is not None
        first, self._searched = self._searched, min(len(self.lines), self._searched + _SEARCH_BATCH)
        lines = self.lines[first : self._searched + _OVERLAP]
        texts = [line.text + (_CUT if line.full else "\n") for line in lines]
        offsets = [0, *accumulate(map(len, texts))]
        for found in self._pattern.finditer("".join(texts)):
            start, last = (bisect_right(offsets, at) - 1 for at in (found.start(), found.end() - 1))
            if first + start >= self._searched or len(self.matches) == MOST_MATCHES:
                break
            column, end = found.start() - offsets[start], found.end() - offsets[last]
            self.matches.append(Match(first + start, column, first + last, end))


def _is_full(text: str, room: int) -> bool:
    return cell_len(text) >= room - (not text.isascii())


def _rendered_lines(block: Block, width: int) -> Iterator[Line]:
    width -= cell_len(block.margin)
    for source in markdown.render(block.text, width):
        at = source.hang if source.hang <= width // 2 else 0
        lead, room = source.text[:at], max(2, width - len(source.margin) - at)
        for text in _broken(source.text[at:], room):
            end, shift = at + len(text), len(lead) - at
            is_cut = end < len(source.text) and _is_full(text, room)
            yield Line(lead + text, 0, len(lead + text), is_cut, source, shift)
            lead, at = " " * len(lead), end + source.text.startswith(" ", end)


def _lines_of(block: Block, width: int) -> Iterator[Line]:
    lead, note = clean(block.label).replace("\n", " "), block.note
    width -= cell_len(block.margin)
    if cell_len(lead) > width * 2 // 3:
        yield from (Line(text, 0, 0) for text in wrapped(lead.rstrip(), width))
        lead = "  "
    indent = " " * cell_len(lead)
    room = width - len(indent)
    texts = wrapped(block.text, room)
    last = next(texts)
    for text in texts:
        yield Line(lead + last, len(lead), len(lead + last), _is_full(last, room))
        lead, last = indent, text
    spare = room - cell_len(last) - 2
    notes = wrapped(note, spare if spare >= min(12, cell_len(note)) else room)
    beside = f"  {next(notes)}" if note and spare >= min(12, cell_len(note)) else ""
    yield Line(lead + last + beside, len(lead), len(lead + last))
    if note:
        under = indent + " " * (room - spare if beside else 0)
        yield from (Line(under + text, 0, 0) for text in notes)
