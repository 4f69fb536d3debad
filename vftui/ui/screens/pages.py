"""Screens that are a page of text."""

from collections.abc import Iterable

from textual.app import ComposeResult
from textual.binding import ActiveBinding, Binding
from textual.screen import Screen
from textual.widgets import Footer

from vftui.ui.strips import span
from vftui.ui.transcript import fields
from vftui.ui.widgets.lines import TitleBar
from vftui.ui.widgets.text_view import Block, TextView


class Page(Screen[None]):
    BINDINGS = [Binding("escape", "dismiss", "back", tooltip="Go back", id="page.back")]

    def __init__(self, heading: str, blocks: list[Block]) -> None:
        super().__init__()
        self._heading = heading
        self._blocks = blocks

    def compose(self) -> ComposeResult:
        text = TextView()
        text.show(self._blocks)
        yield from (TitleBar(lambda width, palette: [span(self._heading, palette.strong)]), text, Footer())


class HelpScreen(Page):
    """Made from the bindings of the screen below, so that it cannot fall out of date."""

    def __init__(self, bindings: Iterable[ActiveBinding]) -> None:
        keys: dict[str, list[str]] = {}
        for node, binding, *_ in bindings:
            if binding.id and not binding.system:  # Textual's own have no id.
                what = binding.tooltip or binding.description
                keys.setdefault(what, []).append(node.app.get_key_display(binding))
        lines = fields((("  ".join(names), what) for what, names in keys.items()), " ")
        super().__init__("Keys", [Block(), *lines])
