"""The widget that shows one trace."""

import asyncio
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.strip import Strip

from vftui.ui.document import Block, StyleName
from vftui.ui.strips import span
from vftui.ui.theme import Palette
from vftui.ui.trace.content import messages
from vftui.ui.trace.content.opening import Opening
from vftui.ui.trace.content.sections import BLANK, Section, TraceView, blocks_of, dotted, notice
from vftui.ui.trace.content.tabs import Tab, sections_of
from vftui.ui.widgets.cursor_view import CursorList
from vftui.ui.widgets.text_view import Place, TextView

_BOTH_FROM_WIDTH = 100
_DEEPEST_INDENT = 6
# The end of a message stands this far down, which leaves room for the reward below it.
_END_DOWN = 0.55


class TracePane(Horizontal):
    """Shows one tab of a trace as an outline and its text, and keeps their positions in step."""

    DEFAULT_CSS = """
    TracePane { height: 1fr; }
    TracePane > CursorList, TracePane > TextView { width: 1fr; }
    TracePane > CursorList { padding-top: 1; }
    TracePane.-both > CursorList { width: 36%; max-width: 64; border-right: solid $panel; }
    """

    def __init__(self, changed: Callable[[], None], opened: Callable[[], None]) -> None:
        """`changed` is called when the cursor, matches or width change; `opened`, on a double click."""
        super().__init__()
        self.view: TraceView | None = None
        self.tab = Tab.MESSAGES
        self.by_time = False
        """Whether the messages of several traces stand in the order that they were sent, and not as a tree."""
        self._has_chosen_order = False
        self.sections: list[Section] = []
        """The sections that are not folded away."""
        self.outline = CursorList(self._draw_line, opened, self._reveal)
        self.text = TextView(self._text_changed)
        self._changed = changed
        self._all: list[Section] = []
        self._starts: list[int] = [0]
        """The first block of each section, and the end of the last."""
        self._folded: set[str] = set()
        self._places: dict[Tab, str | None] = {}
        self._top = 0
        """Where the user had scrolled to."""
        self._stream = ""
        self._query = ""
        self._match: int | None = None
        self._built_for: object = None
        self._on_outline = False
        self._opening: Opening | None = None

    @property
    def selected(self) -> Section | None:
        return self.sections[self.outline.cursor] if self.sections else None

    @property
    def has_branches(self) -> bool:
        return any(section.folds for section in self.sections)

    def compose(self) -> ComposeResult:
        yield from (self.outline, self.text)

    def on_resize(self) -> None:
        self._arrange()
        self._changed()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if event.widget.has_focus and self.has_class("-both"):
            self._on_outline = event.widget is self.outline

    def on_click(self, event: events.Click) -> None:
        if event.widget is self.text and self.sections:
            block = self.text.document.block_at(self.text.scroll_offset.y + event.y)
            self._select(bisect_right(self._starts, block) - 1)

    async def present(self, view: TraceView, tab: Tab, now: float, stream: str = "") -> None:
        width = self.size.width - 3
        if not self._has_chosen_order and (self.view is None or _identity(self.view) != _identity(view)):
            self.by_time = view.is_live  # So that following the end shows whoever is at work.
        wanted = (
            view,
            tab,
            (width, now if view.is_live else 0) if tab is Tab.TIMELINE else None,
            self.by_time,
        )
        stream = stream if tab is Tab.MESSAGES else ""
        if wanted == self._built_for and stream == self._stream and not self._opening:
            return
        if wanted != self._built_for:
            self._all = await asyncio.to_thread(sections_of, tab, view, width, now, self.by_time)
        before, switched = self.view, tab is not self.tab
        if self.selected:
            self._places[self.tab] = None if self.text.following else self.selected.key
        self.view, self.tab, self._stream, self._built_for = view, tab, stream, wanted
        if another := before is None or _identity(before) != _identity(view):
            self._folded.clear()
            self._places.clear()
        if another or switched:
            self._lay_out(self._places.get(tab), reveal=True)
        else:
            self._lay_out(self.selected.key if self.selected else None)
        if before is None:
            self._on_outline = self.size.width >= _BOTH_FROM_WIDTH or self.has_branches
        if another or switched:
            self._arrange()
            if view.is_live and tab is Tab.MESSAGES and not self._places.get(tab):
                self.text.action_bottom()
            self.search(self._query)
        if self._opening and tab is Tab.MESSAGES:
            self._open_at(self._opening)
            self._opening = None

    def order_by_time(self, by_time: bool) -> None:
        """Set the order of the messages for the next time that they are presented. The cursor keeps its message."""
        self.by_time, self._has_chosen_order, here = by_time, True, self.selected
        if here and not self.text.following:
            below = self._all[self._all.index(here) :] if here in self._all else []
            self._opening = next(
                (Opening(each.key, keeps_focus=True) for each in below if not each.folds), None
            )

    def open_at(self, opening: Opening | None) -> None:
        """Go to a message when the Messages tab is next presented."""
        self._opening = opening

    def say(self, text: str, style_name: StyleName) -> None:
        """Show a notice in place of a trace."""
        self._all, self._built_for, self._stream, self.view = [notice(text, style_name)], None, "", None
        self._lay_out(None)
        self._arrange()

    def take_focus(self, outline: bool | None = None) -> None:
        """Focus the outline or the text. A narrow pane shows only the focused one."""
        self._on_outline = self._on_outline if outline is None else outline
        self._arrange()
        self.screen.set_focus(self.outline if self._on_outline and self.outline.display else self.text)

    def toggle_outline(self) -> None:
        self.take_focus(not self._on_outline)

    def toggle_fold(self) -> None:
        """Fold or unfold the branch that the cursor is on or in."""
        if not (here := self.selected):
            return
        above = reversed(self.sections[: self.outline.cursor + 1])
        fork = next((one for one in above if one.folds and (one is here or one.depth < here.depth)), None)
        if fork:
            self._folded ^= {fork.key}
            self._lay_out(fork.key, reveal=True)

    def toggle_all_folds(self) -> None:
        self._folded = set() if self._folded else {section.key for section in self._all if section.folds}
        above = reversed(self.sections[: self.outline.cursor + 1])
        self._lay_out(next((section.key for section in above if not section.depth), None), reveal=True)

    def search(self, query: str) -> None:
        self._query, self._match = query, None
        if query and self._folded:
            self._folded.clear()
            self._lay_out(self.selected.key if self.selected else None, reveal=True)
        if query and not self.text.display:
            self._on_outline = False
            self._arrange()
        self.text.search(query)

    def blocks(self) -> list[Block]:
        """Return the whole tab's text, including what is folded."""
        return blocks_of(self._with_stream())

    def _open_at(self, opening: Opening) -> None:
        if all(section.key != opening.key for section in self._all):
            return
        self._folded.clear()
        self._lay_out(opening.key, reveal=True)
        if opening.at_end:
            end = Place(self._starts[self.outline.cursor + 1], down=_END_DOWN)
            self.text.show(self.text.document.blocks, end)
        if not (self.has_class("-both") or opening.keeps_focus):
            self._on_outline = False
            self._arrange()

    def _with_stream(self) -> list[Section]:
        return [*self._all, messages.streaming(self._stream, self.view)] if self._stream else self._all

    def _arrange(self) -> None:
        focused, outlined = self.has_focus_within, self.tab.has_outline and bool(self.view)
        both = outlined and self.size.width >= _BOTH_FROM_WIDTH
        on_outline = outlined and self._on_outline
        self.set_class(both, "-both")
        self.outline.display, self.text.display = both or on_outline, both or not on_outline
        if focused:
            self.screen.set_focus(self.outline if on_outline else self.text)

    def _lay_out(self, selected: str | None, reveal: bool = False) -> None:
        blocks: list[Block] = []
        self.sections, self._starts = [], []
        hidden_below: int | None = None
        for section in self._with_stream():
            if hidden_below is not None and section.depth > hidden_below:
                continue
            hidden_below = section.depth if section.key in self._folded else None
            heading = section.heading
            if section.folds:
                heading = replace(heading, text=self._arrow(section) + heading.text)
            if section.cites:
                heading = replace(heading, note=dotted(heading.note, "Enter shows the message"))
            self.sections.append(section)
            self._starts.append(len(blocks))
            blocks += (BLANK, *section.lead, heading, *section.body)
        self._starts.append(len(blocks))
        self.outline.set_count(len(self.sections))
        fallback = len(self.sections) - 1 if selected == "streaming" else 0
        index = next((at for at, section in enumerate(self.sections) if section.key == selected), fallback)
        self._top *= not reveal
        self._select(index, scroll=index != self.outline.cursor)
        self.text.show(blocks, Place(self._starts[index]) if reveal else None)

    def _select(self, index: int, scroll: bool = True) -> None:
        if scroll:
            self.outline.put_cursor(index)
        if self.selected:
            at = self.outline.cursor
            first = self._starts[at] + 1 + len(self.selected.lead)
            self.text.mark(range(first, self._starts[at + 1]) if len(self.sections) > 1 else range(0))

    def _reveal(self) -> None:
        at, self._top = self.outline.cursor, 0
        self._select(at)
        if self.view and self.view.is_live and self.tab is Tab.MESSAGES and at == len(self.sections) - 1:
            self.text.action_bottom()
        else:
            self.text.reveal(self._starts[at])
        self._changed()

    def _text_changed(self) -> None:
        """Move the cursor to a new match or the followed end, or else just enough to keep it in view."""
        text, at = self.text, self.outline.cursor
        if (line := text.match_line) is not None and text.match != self._match:
            self._match = text.match
            at = bisect_right(self._starts, text.document.block_at(line)) - 1
        elif text.following:
            at, self._top = len(self.sections) - 1, text.scroll_offset.y
        elif seen := text.blocks_in_view:
            first, last = (bisect_right(self._starts, block) - 1 for block in (seen[0], seen[-1]))
            back_at_top = text.has_focus and text.scroll_offset.y == 0 < self._top and not self._query
            at, self._top = 0 if back_at_top else max(first, min(at, last)), text.scroll_offset.y
        if at != self.outline.cursor:
            self._select(at)
        self._changed()

    def _arrow(self, section: Section) -> str:
        return "▸ " if section.key in self._folded else "▾ "

    def _draw_line(self, index: int, width: int, palette: Palette) -> Strip:
        section = self.sections[index]
        last = index + 1 == len(self.sections) or self.sections[index + 1].depth < section.depth
        guides = "│ " * min(section.depth, _DEEPEST_INDENT)
        parts = [span(guides[:-2] + "╰ " if last and guides else guides, palette.faint)]
        if section.folds:
            parts.append(span(self._arrow(section), palette[section.heading.style_name]))
        return Strip.join([*parts, *(span(text, palette[style_name]) for text, style_name in section.line)])


def _identity(view: TraceView) -> tuple[int, int]:
    return view.attempt.row.id, view.attempt.row.attempt
