"""The words and colours for the roles and traces of one episode, shared by every screen."""

from collections import Counter
from collections.abc import Sequence

from vftui.core import formatting
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.store.episodes.rows import RoleRow, TraceRow, by_role
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui.document import StyleName

_AT_WORK, _AT_REST, FAILED = "●", "·", "!"
_LONGEST_NAME = 24


def trace_names(roles: Sequence[str]) -> list[str]:
    """Return each trace's role, with a number where the role has several."""
    totals, seen, names = Counter(roles), Counter[str](), []
    for role in roles:
        seen[role] += 1
        names.append(one_line(role, _LONGEST_NAME) + f" {seen[role]}" * (totals[role] > 1))
    return names


def role_parts(row: RolloutRow, run: RunInfo) -> list[tuple[str, StyleName]]:
    """Return which roles are at work or, once the rollout has ended, each one's reward or which failed."""
    roles = by_role(row.traces)
    if row.phase is Phase.SUCCESS:
        return [_scored(role) for role in roles]
    if row.done:
        return [(f"{one_line(role.name, _LONGEST_NAME)}:", "error") for role in roles if _has_failed(role)]
    return [_under_way(role) for role in roles] if run.live else []


def trace_state(trace: TraceRow, is_live: bool) -> tuple[str, StyleName]:
    """Return what one trace is doing, or how it ended."""
    if trace.state == Phase.SUCCESS:
        return (
            ("no reward", "muted") if trace.reward is None else (formatting.score(trace.reward, 2), "strong")
        )
    if trace.state == Phase.ERROR:
        return f"{FAILED} error", "error"
    if trace.is_at_work:
        return (f"{_AT_WORK} {trace.state}", Phase(trace.state)) if is_live else ("unfinished", "muted")
    return trace.state, "muted"


def _name(role: RoleRow) -> str:
    return one_line(role.name, _LONGEST_NAME) + f"×{len(role.traces)}" * bool(role.traces[1:])


def _has_failed(role: RoleRow) -> bool:
    return any(each.state == Phase.ERROR for each in role.traces)


def _scored(role: RoleRow) -> tuple[str, StyleName]:
    name = FAILED * _has_failed(role) + _name(role)
    return (name, "muted") if role.reward is None else (f"{name} {formatting.score(role.reward, 2)}", "text")


def _under_way(role: RoleRow) -> tuple[str, StyleName]:
    # Traces that wait for their turn to boot are pending, and would hide the one that is at work.
    working = sorted((each.state for each in role.traces if each.is_at_work), key=Phase.PENDING.__eq__)
    if working:
        return f"{_AT_WORK} {_name(role)}", Phase(working[0])
    return (
        (f"{FAILED} {_name(role)}", "error") if _has_failed(role) else (f"{_AT_REST} {_name(role)}", "muted")
    )
