"""Screens that are a page of text."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen

from vftui.ui.document import Block
from vftui.ui.strips import span
from vftui.ui.widgets.key_bar import BindingsBar
from vftui.ui.widgets.lines import TitleBar
from vftui.ui.widgets.text_view import TextView


class Page(Screen[None]):
    BINDINGS = [Binding("escape", "dismiss", "back", tooltip="Go back", id="page.back")]

    def __init__(self, heading: str, blocks: list[Block]) -> None:
        super().__init__()
        self._heading = heading
        self._blocks = blocks

    def compose(self) -> ComposeResult:
        text = TextView()
        text.show(self._blocks)
        yield from (
            TitleBar(lambda width, palette: [span(self._heading, palette.strong)]),
            text,
            BindingsBar(),
        )
