"""Renders a reply's Markdown line for line, so that nothing that a scorer reads goes missing.

The parser finds the structure, but the text always comes from the source. Only the stars of emphasis, the backticks
of code, bullets and a table's rules are dropped or redrawn.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING, Literal, NamedTuple

from rich.cells import cell_len

from vftui.core.text import clean

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MOST_CHARS = 200_000
"""A longer text stays raw, since its end would take seconds to reach."""
# Parsing this much takes a few milliseconds. A longer line stays raw.
_PIECE_CHARS = 4000

# A model names the language, so only lexers that are known to exist are run.
_LANGUAGES = {
    "bash", "c", "c++", "cpp", "csharp", "css", "go", "html", "java", "javascript", "js", "json", "kotlin", "php", "py",
    "python", "r", "ruby", "rust", "sh", "shell", "sql", "swift", "toml", "ts", "typescript", "xml", "yaml",
}  # fmt: skip

Look = Literal["bold", "italic", "code", "title", "mark"]
Span = tuple[int, int, Look]

_ITEM = re.compile(r"[ >]*(?:(?:[-+*]|\d+[.)]) +)+")
# A dash before anything else may be a minus sign.
_BULLET = re.compile(r"^( *)[-*](?= +(?:[^\W\d]{2}|[*`\[]))")
_HASHES = re.compile(r" *#*")
_CELL_END = re.compile(r"(?<!\\)\|")
# A star that touches one of these is arithmetic, a pattern, a pointer or LaTeX.
_BEFORE_STAR = re.compile(r"[A-Za-z0-9)\]}/\\^_.*$={]")
_AFTER_STAR = re.compile(r"[A-Za-z0-9(\[{/\\^_*$}]|\.\w")


class Rendered(NamedTuple):
    """One line of the source, cleaned and not yet wrapped."""

    text: str
    spans: tuple[Span, ...] = ()
    hang: int = 0
    """The indent of the lines that it wraps onto."""
    margin: str = ""
    syntax: str = ""


def render(text: str, width: int) -> Iterator[Rendered]:
    """Yield a line for each of the text's. It is parsed a piece at a time, as the lines are asked for."""
    lines = clean(text).expandtabs(4).split("\n")
    at, open_fence = 0, list[str]()
    while at < len(lines):
        sizes = accumulate(len(line) + 1 for line in lines[at : at + _PIECE_CHARS // 20])
        count = max(1, sum(size <= _PIECE_CHARS for size in sizes))
        piece = open_fence + lines[at : at + count]
        tokens = _blocks().parse(
            "".join(f"{line}\n" if len(line) < _PIECE_CHARS else "…\n" for line in piece)
        )
        last = next((token for token in reversed(tokens) if token.map and not token.level), None)
        skipped, end, open_fence = len(open_fence), len(piece), []
        if last and last.map and at + count < len(lines):
            if last.map[0] > skipped:
                end = last.map[0]  # It may go on, so it starts the next piece.
            elif fence := next(
                (each for each in tokens if each.type == "fence" and _is_open(each, end)), None
            ):
                open_fence = [fence.markup + fence.info]
        yield from _piece(piece, tokens, width)[skipped:end]
        at += end - skipped


def _is_open(fence: "Token", end: int) -> bool:
    """Whether a block of code reaches the line `end` without its closing fence."""
    assert fence.map is not None
    return fence.map[0] + 1 + fence.content.count("\n") >= end


def _piece(lines: list[str], tokens: list["Token"], width: int) -> list[Rendered]:
    drawn = [Rendered(line) for line in lines]
    items: set[int] = set()
    for before, token in zip([None, *tokens], tokens, strict=False):
        first, end = token.map or (0, 0)
        if token.type == "list_item_open":
            items.add(first)
        elif token.type == "inline" and before and before.type == "paragraph_open":
            drawn[first:end] = [_prose(lines[at], at in items) for at in range(first, end)]
        elif token.type == "heading_open":
            drawn[first] = _title(lines[first])
        elif token.type == "hr":
            drawn[first] = Rendered(lines[first], ((0, len(lines[first]), "mark"),))
        elif token.type == "fence":
            drawn[first:end] = _code(lines[first:end], token, not _is_open(token, end))
        elif token.type == "table_open":
            drawn[first:end] = _table(lines[first:end], width)
    return drawn


def _prose(line: str, starts_item: bool = False) -> Rendered:
    item = _ITEM.match(line) if starts_item else None
    start = item.end() if item else len(line) - len(line.lstrip(" "))
    lead = (_BULLET.sub(r"\1•", line, 1) if item else line)[:start]
    text, spans = _inline(line[start:], start)
    return Rendered(lead + text, spans, hang=start)


def _title(line: str) -> Rendered:
    """Render a heading. Its hashes stay, since `#### 42` is an answer and `# note` may be code."""
    text, spans = _inline(line, 0)
    start = len(_HASHES.findall(text)[0])
    return Rendered(text, ((0, start, "mark"), (start, len(text), "title"), *spans))


def _code(lines: list[str], fence: "Token", is_closed: bool) -> list[Rendered]:
    lead = lines[0].partition(fence.markup)[0]
    name = next(iter(fence.info.lower().split()), "")
    language = name if name in _LANGUAGES else ""
    indent = " " * min(len(lead), 8)
    # A list's number, or a bullet, may stand before the fence.
    top, margin = (f"{lead}╭─ {fence.info}", "") if lead.strip() else (fence.info, indent + "╭─ ")
    body = (line.removeprefix(" " * len(lead)) for line in lines[1 : len(lines) - is_closed])
    return [
        Rendered(top, ((0, len(top), "mark"),), margin=margin),
        *(Rendered(line, margin=indent + "│ ", syntax=language) for line in body),
        *[Rendered("", margin=indent + "╰─")] * is_closed,
    ]


def _table(lines: list[str], width: int) -> list[Rendered]:
    """Align the columns. A table that is ragged or too wide keeps its own lines."""
    split = (_CELL_END.split(line.strip().removeprefix("|").removesuffix("|")) for line in lines)
    head, _, *body = ([_inline(cell.strip(), 0) for cell in cells] for cells in split)
    rows = [head, *body]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*rows, strict=False)]
    if any(len(row) != len(head) for row in body) or sum(widths) + 3 * (len(widths) - 1) > width:
        return [_prose(line) for line in lines]
    drawn = []
    for row in rows:
        line, spans = "", list[Span]()
        for column, ((text, own), cells) in enumerate(zip(row, widths, strict=True)):
            if column:
                spans.append((len(line), len(line) + 3, "mark"))
                line += " │ "
            spans += [(len(line) + start, len(line) + end, look) for start, end, look in own]
            if row is head:
                spans.append((len(line), len(line) + len(text), "bold"))
            line += text + " " * (cells - cell_len(text))
        drawn.append(Rendered(line.rstrip(), tuple(spans)))
    rule = "─┼─".join("─" * cells for cells in widths)
    return [drawn[0], Rendered(rule, ((0, len(rule), "mark"),)), *drawn[1:]]


def _inline(source: str, offset: int) -> tuple[str, tuple[Span, ...]]:
    """Return the text without the marks of emphasis and code, and their spans, which start at `offset`."""
    if len(source) > _PIECE_CHARS or not ("*" in source or "`" in source):
        return source, ()
    tokens = _inlines().parseInline(source)[0].children or []
    texts = [token.markup if token.nesting else token.content for token in tokens]
    pairs: list[tuple[int, int, Look]] = []
    opened: list[int] = []
    for at, token in enumerate(tokens):
        if token.type == "code_inline":
            pairs.append((at, at, "code"))
        elif token.nesting > 0:
            opened.append(at)
        elif token.nesting < 0 and _is_emphasis(tokens, first := opened.pop(), at):
            texts[first] = texts[at] = ""
            pairs.append((first, at, "bold" if token.markup == "**" else "italic"))
    starts = list(accumulate(map(len, texts), initial=offset))
    return "".join(texts), tuple((starts[first], starts[last + 1], look) for first, last, look in pairs)


def _is_emphasis(tokens: list["Token"], first: int, last: int) -> bool:
    """Whether a pair of marks stands apart as a writer's do, unlike those of `2*3*4` and `__init__`."""

    def nearest(places: range) -> str:
        return next((tokens[at].content for at in places if tokens[at].content), "")

    before, after = nearest(range(first - 1, -1, -1)), nearest(range(last + 1, len(tokens)))
    if _BEFORE_STAR.match(before[-1:]) or _AFTER_STAR.match(after):
        return False
    mark = tokens[first].markup
    return mark == "**" or (mark == "*" and nearest(range(first + 1, last))[:1].isalpha())


@cache
def _blocks() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Without indented code, a reply's unfenced code would be read as prose.
    rules = ["blockquote", "code", "fence", "heading", "hr", "list", "table"]
    return MarkdownIt("zero").enable(rules).disable(["inline", "text_join"])


@cache
def _inlines() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("zero").enable(["backticks", "emphasis"])
