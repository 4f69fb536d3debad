"""Styled lines, built without markup. Foreign text must be cleaned before it comes here."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from vftui.ui.theme import Palette

NOTHING = Strip([])
GAP = 3


def span(text: str, style: Style) -> Strip:
    return Strip([Segment(text, style)])


def labelled(label: str, value: str, palette: Palette) -> Strip:
    return span(f"{label} ", palette.muted) + span(value, palette.text)


def spaces(count: int) -> Strip:
    return span(" " * count, Style.null())


def joined(parts: Iterable[Strip], gap: int = GAP) -> Strip:
    """Join the parts that are not empty, `gap` cells apart."""
    shown = [part for part in parts if part.cell_length]
    return Strip.join([piece for part in shown for piece in (spaces(gap), part)][1:])


def fitting(parts: Sequence[Strip], width: int, gap: int = GAP) -> Strip:
    """Join as many of the first parts as fit in `width`."""
    ends = accumulate(part.cell_length + gap if part.cell_length else 0 for part in parts)
    count = max(1, sum(end - gap <= width for end in ends))
    return shortened(joined(parts[:count], gap), width)


def shortened(line: Strip, width: int) -> Strip:
    if line.cell_length <= width:
        return line
    kept = line.crop(0, max(0, width - 1))
    return kept + span("…", list(kept)[-1].style or Style.null()) if kept.cell_length else NOTHING


def spread(left: Strip, right: Strip, width: int) -> Strip:
    """Put one part at each end of a line, shortening the left one if need be."""
    left = shortened(left, width - right.cell_length - 2)
    return Strip.join([left, spaces(width - left.cell_length - right.cell_length), right])


def cell(text: str, width: int, right: bool = False) -> str:
    spare = width - cell_len(text)
    if spare < 0:
        return set_cell_size(text, width - 1) + "…"
    return " " * spare + text if right else text + " " * spare


def ending(text: str, width: int) -> str:
    """Shorten a name by cutting its start, since runs and models mostly differ at the end."""
    if cell_len(text) <= width:
        return text
    text = text[-width:]
    while text and cell_len(text) >= width:
        text = text[1:]
    return "…" + text


def short_eval_name(name: str, width: int) -> str:
    """Shorten a model and its variant, such as `gpt-5 (prompt=Be-brief)`, so that some of each still shows."""
    model, _, variant = name.rpartition(" ")
    if cell_len(name) <= width or not model or "=" not in variant:
        return ending(name, width)
    values = re.sub(r"[\w.]+=(?=[^\W\d])", "", variant)  # A number says nothing without its key.
    model = ending(model, max(width // 2, width - cell_len(values) - 1))
    return f"{model} {ending(values, max(1, width - cell_len(model) - 1))}"


def bar(parts: Sequence[tuple[float, str, Style]], width: int) -> Strip:
    """Draw (amount, glyph, style) parts in proportion. Any amount above zero gets at least one cell."""
    parts = [part for part in parts if part[0] > 0]
    sums = [0.0, *accumulate(amount for amount, _, _ in parts)]
    shared = max(0, width - len(parts))
    return Strip.join(
        span(glyph * (1 + round(shared * end / sums[-1]) - round(shared * start / sums[-1])), style)
        for (_, glyph, style), (start, end) in zip(parts, pairwise(sums), strict=True)
    )
