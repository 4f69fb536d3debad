"""The command palette: every action of the screen below, and the themes."""

from typing import Any

from textual.screen import Screen

from vftui.ui.actions import Action, actions_of
from vftui.ui.screens.picker import Choice, Picker
from vftui.ui.theme import AppTheme


class PaletteScreen(Picker[Action | AppTheme, Action | AppTheme]):
    """A highlighted theme is tried on until the palette closes."""

    def __init__(self, below: Screen[Any]) -> None:
        super().__init__("Commands", "Search actions and themes")
        self._theme = below.app.theme
        actions = [action for action in actions_of(below) if action.name != "palette"]
        themes: list[Choice[Action | AppTheme]] = [
            Choice(f"Theme: {theme.title}", "in use" if name == self._theme else "", theme)
            for name, theme in below.app.available_themes.items()
            if isinstance(theme, AppTheme)
        ]
        self._all = [
            *(_choice(action) for action in actions if action.group != "Moving"),
            *themes,
            *(_choice(action) for action in actions if action.group == "Moving"),
        ]

    def on_mount(self) -> None:
        self.offer(self._all)

    def preview(self, value: Action | AppTheme | None) -> None:
        self.app.theme = value.name if isinstance(value, AppTheme) else self._theme

    def choose(self, value: Action | AppTheme) -> None:
        self.preview(value)
        self.dismiss(value)


def _choice(action: Action) -> Choice[Action | AppTheme]:
    return Choice(action.what, " ".join(action.keys), action, action.available)
