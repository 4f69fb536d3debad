"""Two runs, task by task."""

from textual.screen import Screen

from vftui.store.folder import RunFolder


class CompareScreen(Screen[None]):
    def __init__(self, a: RunFolder, b: RunFolder) -> None:
        super().__init__()
        self._folders = (a, b)
