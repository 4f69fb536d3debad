"""What a screen can do, read from its bindings, so that help and the palette cannot fall out of date."""

from dataclasses import dataclass
from typing import Any, Literal

from textual.app import App
from textual.dom import DOMNode
from textual.screen import Screen

_MOVING_KEYS = {"up", "down", "left", "right", "pageup", "pagedown", "home", "end", "ctrl+u", "ctrl+d"}

Group = Literal["This screen", "Moving", "Everywhere"]
GROUPS: tuple[Group, ...] = ("This screen", "Everywhere", "Moving")


@dataclass(frozen=True)
class Action:
    what: str
    keys: list[str]
    group: Group
    node: DOMNode
    name: str
    available: bool


def actions_of(screen: Screen[Any]) -> list[Action]:
    """Also those that do not apply just now. Textual's own bindings have no id, and are left out."""
    app, focused = screen.app, screen.focused or screen
    actions: dict[str, Action] = {}
    for node in focused.ancestors_with_self:
        by_action: dict[tuple[str, str], list[Any]] = {}
        for _, binding in node._bindings:
            if binding.id and not binding.system and (what := binding.tooltip or binding.description):
                by_action.setdefault((what, binding.action), []).append(binding)
        for (what, name), bindings in by_action.items():
            available = bool(app._check_action_state(name, node))
            if isinstance(node, App) and not available:
                continue
            group: Group = "This screen"
            if _MOVING_KEYS.intersection(binding.key for binding in bindings):
                group = "Moving"
            elif isinstance(node, App):
                group = "Everywhere"
            keys = list(dict.fromkeys(app.get_key_display(binding) for binding in bindings))
            if what not in actions or (available and not actions[what].available):
                actions[what] = Action(what[0].upper() + what[1:], keys, group, node, name, available)
    return sorted(actions.values(), key=lambda action: GROUPS.index(action.group))
