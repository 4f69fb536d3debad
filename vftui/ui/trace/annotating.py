"""Writes labels and notes in the order of their keys, and the input in which a note is typed."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input, Static

from vftui.core.errors import InputError
from vftui.core.text import one_line
from vftui.store import annotations
from vftui.store.annotations import Annotation
from vftui.store.rows import RolloutRow
from vftui.store.run_folders.folder import RunFolder

# One thread keeps them in order, and goes on after their screen has closed.
_WRITER = ThreadPoolExecutor(1, "annotations")
_unreported: list[str] = []


def write(folder: RunFolder, annotation: Annotation, rollout: str) -> "asyncio.Future[str | None]":
    """Queue an annotation at once. The result says what went wrong, and is to be passed to `reported`."""

    def add() -> str | None:
        try:
            annotations.add(folder, [annotation])
        except InputError as error:
            said = annotation.text or annotation.value
            _unreported.append(f"The {annotation.kind} '{said}' of {rollout} was not saved: {error}")
            return _unreported[-1]
        return None

    return asyncio.shield(asyncio.wrap_future(_WRITER.submit(add)))


def reported(problem: str) -> None:
    _unreported.remove(problem)


async def finish_writing() -> list[str]:
    """Wait for what is queued, and return the failures that came too late for the app to show."""
    await asyncio.wrap_future(_WRITER.submit(lambda: None))
    return [_unreported.pop(0) for _ in range(len(_unreported))]


class NoteBar(Horizontal):
    """An input for a note on one rollout. It is hidden until opened."""

    DEFAULT_CSS = """
    NoteBar {
        display: none;
        height: 1;
        padding: 0 1;
        Static { width: auto; padding-right: 1; color: $accent; text-style: bold; }
    }
    """

    def __init__(self) -> None:
        super().__init__()
        self.input = Input(compact=True)
        self.input.cursor_blink = self.input.select_on_focus = False
        self._prompt = Static(markup=False)
        self._row: RolloutRow | None = None

    def compose(self) -> ComposeResult:
        yield from (self._prompt, self.input)

    def open(self, row: RolloutRow) -> None:
        self._row, self.display = row, True
        self._prompt.update(one_line(f"note on {row.name}:", 40))
        self.screen.set_focus(self.input)

    def close(self) -> tuple[RolloutRow, str]:
        """Hide and empty it, and return its rollout and what was typed."""
        assert self._row is not None
        text, self.input.value, self.display = self.input.value, "", False
        return self._row, text
