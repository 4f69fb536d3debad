"""Scrolls through text of any size, wrapping it in short slices so that it shows at once."""

import asyncio
import time
from bisect import bisect_left
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual.binding import Binding
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from vftui.ui.document import Block, Document
from vftui.ui.markdown import Look
from vftui.ui.strips import NOTHING
from vftui.ui.theme import Palette, highlights, palette_of

_SLICE_SECONDS = 0.015
_REPAINT_SECONDS = 0.2
# Neither depends on colour alone.
_MATCH = Style(underline=True, bold=True)
_CURRENT_MATCH = Style(reverse=True, bold=True)
_BOLD, _ITALIC = Style(bold=True), Style(italic=True)


class Place(NamedTuple):
    """A line of a block, and how far down the view it is to stand."""

    block: int
    line: int = 0
    down: float = 0.0


class TextView(ScrollView, can_focus=True, inherit_bindings=False):
    """Shows a `Document`, and calls `changed` when the view has moved or more text is ready."""

    BINDINGS = [
        Binding("up,k", "lines(-1)", "Scroll up", show=False, id="text.up"),
        Binding("down,j", "lines(1)", "Scroll down", show=False, id="text.down"),
        Binding("pageup,ctrl+b,b", "pages(-1)", "Page up", show=False, id="text.page_up"),
        Binding("pagedown,ctrl+f,space", "pages(1)", "Page down", show=False, id="text.page_down"),
        Binding("ctrl+u", "pages(-0.5)", "Half a page up", show=False, id="text.half_up"),
        Binding("ctrl+d", "pages(0.5)", "Half a page down", show=False, id="text.half_down"),
        Binding("g,home", "top", "Go to the top", show=False, id="text.top"),
        Binding("G,end", "bottom", "Go to the end, and follow it", show=False, id="text.end"),
    ]

    def __init__(self, changed: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self.document = Document()
        self.following = False
        """Whether the view stays at the end as the text grows."""
        self._marked = range(0)
        """The blocks with a bar in the gutter."""
        self.match: int | None = None
        self._changed = changed
        self._place: Place | None = None
        """Where to go, once wrapping reaches it."""
        self._reached: Place | None = None
        """The last place gone to, which a new size keeps in view. None once the user has scrolled."""
        self._seeking = False
        self._scheduled = False
        self._shown_at = 0.0

    @property
    def is_busy(self) -> bool:
        return self.document.is_busy

    @property
    def match_line(self) -> int | None:
        matches = self.document.matches
        return matches[self.match].line if self.match is not None and self.match < len(matches) else None

    @property
    def blocks_in_view(self) -> range:
        """The indices of the visible blocks; empty while a jump waits for wrapping."""
        if self._place or not self.size.height or not self.document.lines:
            return range(0)
        top, at = self.scroll_offset.y, self.document.block_at
        return range(at(top), at(top + self.size.height - 1) + 1)

    def show(self, blocks: list[Block], place: Place | None = None) -> None:
        """Replace the text. The view stays where it is, unless there is a place to scroll to."""
        self.document.replace(blocks)
        if place is not None:
            self.following, self._place = False, place
        self._start()

    def set_raw(self, is_raw: bool) -> None:
        self.document.is_raw = is_raw
        self._wrap_again(self.document.width)
        self._start()

    def mark(self, blocks: range) -> None:
        self._marked = blocks
        self.refresh()

    def reveal(self, block: int) -> None:
        self.show(self.document.blocks, Place(block))

    def search(self, query: str) -> None:
        """Search the text, and go to the first match at or below the top of the view."""
        self.document.search(query)
        self.match, self._seeking = None, bool(query.strip())
        self._start()

    def step_match(self, step: int) -> None:
        matches, top = self.document.matches, self.scroll_offset.y
        if not matches:
            return
        if self.match is not None and self.match_line in range(top, top + self.size.height):
            self.match = (self.match + step) % len(matches)
        else:
            self.match = (bisect_left(matches, (top,)) - (step < 0)) % len(matches)
        line = matches[self.match].line
        if not top <= line < top + self.size.height - 1:
            self._scroll(line - self.size.height // 3)
        self.following = False
        self.refresh()
        self._changed()

    def on_resize(self) -> None:
        document, width = self.document, self.scrollable_content_region.width - 2
        if width > 0 and width != document.width:
            self._wrap_again(width)
        self._place = self._place or self._reached
        self._start()

    def on_click(self) -> None:
        self.following = False

    def on_focus(self) -> None:
        self.refresh()

    on_blur = on_focus

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if new_value < self.max_scroll_y:
            self.following, self._reached = False, None
        elif new_value > old_value and not self._place:
            self.following = True
        self._changed()

    def action_lines(self, lines: int) -> None:
        self._place = None
        self._scroll(self.scroll_offset.y + lines)

    def action_pages(self, pages: float) -> None:
        self.action_lines(int((self.size.height - 1) * pages))

    def action_top(self) -> None:
        self.reveal(0)

    def action_bottom(self) -> None:
        self.following = True
        self._start()

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y
        line = self._styled(index, palette_of(self)) if index < len(self.document.lines) else NOTHING
        return line.adjust_cell_length(self.size.width).apply_style(self.rich_style)

    def _styled(self, index: int, palette: Palette) -> Strip:
        number = self.document.block_at(index)
        block, (text, start, end, _, source, shift) = self.document.blocks[number], self.document.lines[index]
        syntax, margin = (
            (source.syntax, block.margin + source.margin) if source else (block.syntax, block.margin)
        )
        styles = [palette.muted] * len(text)
        styles[start:end] = [palette[block.style_name]] * (end - start)
        for first, last, style_name in highlights(text[start:end], syntax) if syntax else ():
            styles[start + first : start + last] = [palette[style_name]] * (last - first)
        for first, last, look in source.spans if source else ():
            part, added = slice(max(0, first + shift), max(0, last + shift)), _style_of(look, palette)
            styles[part] = [style + added for style in styles[part]]
        for match, first, last in self.document.matches_on(index):
            found = palette.warning + (_CURRENT_MATCH if match == self.match else _MATCH)
            styles[first:last] = [found] * (last - first)
        gutter = Segment(
            "▎" if number in self._marked else " ", palette.accent if self.has_focus else palette.faint
        )
        runs = groupby(zip(text, styles, strict=False), key=lambda pair: pair[1])
        parts = (Segment("".join(character for character, _ in run), style) for style, run in runs)
        return Strip([gutter, Segment(margin, palette.faint), *parts])

    def _wrap_again(self, width: int) -> None:
        document, top = self.document, self.scroll_offset.y
        self._place = self._place or self._reached
        if document.starts and top and not self._place:
            block = document.block_at(top)
            self._place = Place(block, (top - document.starts[block]) * document.width // width)
        document.resize(width)

    def _start(self) -> None:
        self._shown_at = 0.0
        if self.document.width and not self._scheduled:
            self._work()

    def _work(self) -> None:
        document, deadline = self.document, time.monotonic() + _SLICE_SECONDS
        while document.is_busy and time.monotonic() < deadline:
            document.work()
        self._scheduled = document.is_busy
        if self._scheduled:
            # Not `set_timer`: Textual drops a timer that a busy machine holds up for longer than its delay.
            asyncio.get_running_loop().call_later(0.001, self.call_next, self._work)
        if not self._scheduled or deadline - self._shown_at > _REPAINT_SECONDS:
            self._shown_at = deadline
            self._show_ready()

    def _show_ready(self) -> None:
        document = self.document
        # Shrinking before all is wrapped would scroll the user back up the page.
        height = max(len(document.lines), self.virtual_size.height * document.is_wrapping)
        self.virtual_size = Size(0, height)
        if self.following:
            self._place = self._reached = None
            self._scroll(self.max_scroll_y)
            self.following = True
        elif self._place and self.size.height:
            block, line, down = self._place
            top = document.starts[block] + line if block < len(document.starts) else len(document.lines)
            if top + self.size.height <= len(document.lines) or not document.is_wrapping:
                self._scroll(top - int(self.size.height * down))
                self._place, self._reached = None, self._place
        if not document.is_busy:
            if self.match_line is None:
                self.match = None
            if self._seeking and self.size.height:
                self._seeking = False
                self.step_match(1)
        self.refresh()
        self._changed()

    def _scroll(self, top: int) -> None:
        self.scroll_to(y=top, animate=False, force=True)


def _style_of(look: Look, palette: Palette) -> Style:
    looks = {"bold": _BOLD, "italic": _ITALIC, "code": palette.accent, "title": palette.heading}
    return looks.get(look, palette.muted)
