"""Scrolls through text of any size, wrapping it in short slices so that it shows at once."""

import time
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from rich.cells import cell_len
from rich.style import Style
from textual.binding import Binding
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from vftui.ui.strips import NOTHING, span
from vftui.ui.theme import Palette, palette_of
from vftui.ui.wrapping import wrapped

Ink = Literal["text", "strong", "muted", "aside", "heading", "accent", "warning", "error"]

_SLICE_SECONDS = 0.015
_REPAINT_SECONDS = 0.2
_BATCH = 100


@dataclass(frozen=True, slots=True)
class Block:
    """A run of text in one style. It may be foreign: the view cleans it."""

    text: str = ""
    ink: Ink = "text"
    margin: str = ""
    """Drawn before each line."""
    label: str = ""
    """Drawn before the first line, after the margin."""
    note: str = ""
    """Drawn after the last line. Unlike `text`, both this and `label` must be clean."""


class TextView(ScrollView, can_focus=True, inherit_bindings=False):
    BINDINGS = [
        Binding("up,k", "lines(-1)", "Scroll up", show=False, id="text.up"),
        Binding("down,j", "lines(1)", "Scroll down", show=False, id="text.down"),
        Binding("pageup,ctrl+b,b", "pages(-1)", "Page up", show=False, id="text.page_up"),
        Binding("pagedown,ctrl+f,space", "pages(1)", "Page down", show=False, id="text.page_down"),
        Binding("ctrl+u", "pages(-0.5)", "Half a page up", show=False, id="text.half_up"),
        Binding("ctrl+d", "pages(0.5)", "Half a page down", show=False, id="text.half_down"),
        Binding("g,home", "top", "top", tooltip="Go to the top", id="text.top"),
        Binding("G,end", "bottom", "end", tooltip="Go to the end, and follow it", id="text.end"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.following = False
        """Whether the view stays at the end as the text grows."""
        self._blocks: list[Block] = []
        self._lines: list[str] = []
        self._starts: list[int] = []
        """The first line of each block that wrapping has reached."""
        self._pending: Iterator[str] | None = None
        self._width = 0
        self._place: tuple[int, int] | None = None
        """The block and line to return to, once wrapping to a new width reaches them."""
        self._shown_at = 0.0

    @property
    def is_wrapping(self) -> bool:
        return self._pending is not None

    def show(self, blocks: list[Block]) -> None:
        """Blocks at the start that have not changed keep their lines."""
        pairs = zip(self._blocks, blocks, strict=False)
        same = next(
            (n for n, (old, new) in enumerate(pairs) if old != new), min(len(blocks), len(self._blocks))
        )
        self._blocks = blocks
        self._wrap_from(same)

    def on_resize(self) -> None:
        width = self.scrollable_content_region.width - 2
        if width != self._width:
            if self._starts and (top := self.scroll_offset.y) and not self._place:
                block = bisect_right(self._starts, top) - 1
                self._place = block, (top - self._starts[block]) * self._width // max(1, width)
            self._width = width
            self._wrap_from(0)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if new_value < self.max_scroll_y:
            self.following = False
        elif new_value > old_value:
            self.following = True

    def action_lines(self, lines: int) -> None:
        self._scroll(self.scroll_offset.y + lines)

    def action_pages(self, pages: float) -> None:
        self.action_lines(int((self.size.height - 1) * pages))

    def action_top(self) -> None:
        self._scroll(0)
        self.following = False

    def action_bottom(self) -> None:
        self._scroll(self.max_scroll_y)
        self.following = True

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y
        line = self._styled(index, palette_of(self)) if index < len(self._lines) else NOTHING
        return line.adjust_cell_length(self.size.width).apply_style(self.rich_style)

    def _styled(self, index: int, palette: Palette) -> Strip:
        number = bisect_right(self._starts, index) - 1
        block = self._blocks[number]
        end = self._starts[number + 1] if number + 1 < len(self._starts) else len(self._lines)
        return Strip.join(
            [
                span(" " + block.margin, palette.faint),
                span(
                    block.label if index == self._starts[number] else " " * cell_len(block.label),
                    palette.muted,
                ),
                span(self._lines[index], _style(block.ink, palette)),
                span(f"  {block.note}" if index == end - 1 else "", palette.muted),
            ]
        )

    def _wrap_from(self, first: int) -> None:
        if self._width <= 0:
            return
        if self.is_wrapping:
            first = min(first, max(0, len(self._starts) - 1))
        if first < len(self._starts):
            del self._lines[self._starts[first] :], self._starts[first:]
        scheduled, self._pending = self.is_wrapping, iter(())
        self._shown_at = 0.0
        if not scheduled:
            self._wrap_some()

    def _wrap_some(self) -> None:
        deadline = time.monotonic() + _SLICE_SECONDS
        while self._pending is not None and time.monotonic() < deadline:
            if batch := list(islice(self._pending, _BATCH)):
                self._lines += batch
            elif len(self._starts) < len(self._blocks):
                block = self._blocks[len(self._starts)]
                self._starts.append(len(self._lines))
                self._pending = wrapped(block.text, self._width - cell_len(block.margin + block.label))
            else:
                self._pending = None
        if self.is_wrapping:
            self.set_timer(0.001, self._wrap_some)
        if not self.is_wrapping or deadline - self._shown_at > _REPAINT_SECONDS:
            self._shown_at = deadline
            self._show_wrapped()

    def _show_wrapped(self) -> None:
        # Shrinking before all is wrapped would throw the reader back up the page.
        self.virtual_size = Size(0, max(len(self._lines), self.virtual_size.height * self.is_wrapping))
        if self.following:
            self._place = None
            self._scroll(self.max_scroll_y)
        elif self._place and not self.is_wrapping:
            (block, line), self._place = self._place, None
            self._scroll(self._starts[block] + line if block < len(self._starts) else 0)
        self.refresh()

    def _scroll(self, top: int) -> None:
        self.scroll_to(y=top, animate=False, force=True)


def _style(ink: Ink, palette: Palette) -> Style:
    if ink == "aside":
        return palette.muted + Style(italic=True)
    if ink == "heading":
        return palette.accent + Style(bold=True)
    style: Style = getattr(palette, ink)
    return style
