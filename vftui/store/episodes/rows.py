"""What a rollout's row says of each of its traces and roles, without loading them."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from vftui.core.text import from_json, to_json_text
from vftui.core.timing import Phase
from vftui.store import codec
from vftui.store.episodes.scores import OWN_ERROR

IDLE, ENDED = "idle", "ended"
"""The states of a trace that waits for its next turn, and of one that is over and has no score."""


class TraceRow(NamedTuple):
    role: str
    trainable: bool
    state: str
    """The phase that it is at work in, or else IDLE, ENDED, `error` or `success`."""
    reward: float | None

    @property
    def is_at_work(self) -> bool:
        return self.state not in (IDLE, ENDED, Phase.ERROR, Phase.SUCCESS)


class RoleRow(NamedTuple):
    """One role's traces in one rollout."""

    name: str
    traces: list[TraceRow]

    @property
    def reward(self) -> float | None:
        rewards = [each.reward for each in self.traces if each.reward is not None]
        return math.fsum(rewards) / len(rewards) if rewards else None


def by_role(traces: Iterable[TraceRow]) -> list[RoleRow]:
    """Group traces by role, in the order that the roles began."""
    found = defaultdict(list)
    for each in traces:
        found[each.role].append(each)
    return [RoleRow(*pair) for pair in found.items()]


def read_traces(
    connection: sqlite3.Connection, rows: list[sqlite3.Row]
) -> dict[tuple[int, int], list[TraceRow]]:
    """The traces of some rows of `rollouts` or `attempts`, by their id and attempt."""
    query = f"""SELECT rollout_id, attempt, agent, trainable, phase, timing, {OWN_ERROR} AS error,
                      reward_of('[' || scores || ',' || coalesce(weights, '{{}}') || ']') AS reward
               FROM json_each(?) j CROSS JOIN traces s ON rollout_id = json_extract(j.value, '$[0]')
               AND attempt = json_extract(j.value, '$[1]') ORDER BY rollout_id, attempt, trace"""
    found = defaultdict(list)
    for row in connection.execute(query, [to_json_text([[each["id"], each["attempt"]] for each in rows])]):
        own = TraceRow(row["agent"], bool(row["trainable"]), _state(row), row["reward"])
        found[row["rollout_id"], row["attempt"]].append(own)
    return found


def _state(row: sqlite3.Row) -> str:
    if row["error"]:
        return Phase.ERROR
    if row["phase"] in (Phase.SUCCESS, Phase.PENDING):
        return Phase(row["phase"])
    if row["phase"] in (Phase.ERROR, Phase.CANCELLED):
        return ENDED
    if any(from_json(row["timing"] or "[]")[codec.IDLE_AT :]):
        return IDLE
    # Until its episode ends, a trace that has been scored stays in that phase.
    return ENDED if codec.timing_from_column(row["timing"]).scoring.end else Phase(row["phase"])
