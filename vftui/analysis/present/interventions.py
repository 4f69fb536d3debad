"""Says in words what a user did to a rollout, and where in its conversation, for the app, `show` and reports."""

from collections import defaultdict
from collections.abc import Iterable

from vftui.core.interventions import Intervention
from vftui.core.text import one_line


def by_node(interventions: Iterable[Intervention]) -> dict[int | None, list[Intervention]]:
    """Group them by the message that they follow. A message that was said is its own node, and None is the end."""
    found = defaultdict(list)
    for each in interventions:
        found[each.node].append(each)
    return dict(found)


def is_delivered(intervention: Intervention) -> bool:
    """Return whether it is a message that the conversation holds."""
    return intervention.kind == "say" and intervention.node is not None


def headline(intervention: Intervention, is_live: bool) -> str:
    """Return who did what, as cleaned text."""
    who, tool = one_line(intervention.author, 40), intervention.detail.get("tool")
    call = f"the call of {one_line(str(tool), 60)}" if tool else "the call"
    match intervention.kind:
        case "say" if is_delivered(intervention):
            return f"said by {who}, not by the task"
        case "say":
            fate = "it waits for the agent's next call" if is_live else "the agent never got it"
            return f"{who} said this, and {fate}"
        case "finish":
            return f"{who} stopped the agent here, to score what it had"
        case "shell":
            return f"{who} opened a shell in its runtime"
        case "allow":
            return f"{who} allowed {call}"
        case "deny":
            return f"{who} denied {call}"
