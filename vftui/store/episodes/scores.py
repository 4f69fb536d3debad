"""The scores of several traces as one, for a rollout's row and for a role. Python and SQL share one routine."""

import math
import sqlite3
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from vftui.core.errors import EnvError
from vftui.core.text import from_json, to_json_text
from vftui.core.traces.rewards import TOTAL, applicable, total_reward
from vftui.core.traces.trace import TRUNCATING_STOPS

Scores = dict[str, Any]
"""Each is a float. A reward that does not apply is None."""

OF_ATTEMPT = "traces s WHERE s.rollout_id = r.id AND s.attempt = r.attempt"
"""SQL to follow FROM: the traces `s` of the rollout `r`."""
COUNTS = """(s.trainable OR NOT EXISTS (
            SELECT 1 FROM traces o WHERE o.rollout_id = s.rollout_id AND o.attempt = s.attempt AND o.trainable))"""
"""SQL for whether the trace `s` is of those that make its rollout's reward."""
MAIN_FIRST = "s.trainable DESC, s.error IS NULL DESC, s.trace DESC"
"""The order that puts `StoredAttempt.main` first."""
ROLE = "coalesce(s.agent, 'agent')"
"""SQL for the role of a call or a node that is joined to its trace `s`, which a lone agent lacks until it ends."""
OWN_ERROR = f"iif(json_extract(s.error, '$.type') = '{EnvError.__name__}', NULL, s.error)"
"""SQL for the error of the trace `s`. One of the env's own code is stored on some trace, but is no role's."""
IS_SCORED = "r.phase = 'success' AND s.phase = 'success'"
_WEIGHED = "group_concat('[' || s.scores || ',' || coalesce(s.weights, '{}') || ']')"
SCORE_SUMS = {
    "reward": f"reward_of({_WEIGHED})",
    "rewards": f"rewards_of({_WEIGHED})",
    "metrics": "metrics_of(group_concat(s.metrics))",
}
"""For each of a rollout's columns, SQL that gives the same over some scored traces `s`."""


def mean_rewards(tables: list[Scores]) -> Scores:
    """Each reward's mean over the traces that have any, apart from those to which it does not apply."""
    rewarded = [table for table in tables if applicable(table)]
    if len(rewarded) < 2:
        return rewarded[0] if rewarded else {}
    means: Scores = {}
    for name in dict.fromkeys(name for table in rewarded for name in table):
        own = [table[name] for table in rewarded if table.get(name) is not None]
        over = sum(table.get(name, 0) is not None for table in rewarded)
        means[name] = math.fsum(own) / over if own else None
        if own and over < len(rewarded):
            means[TOTAL] = math.fsum(map(total_reward, rewarded)) / len(rewarded)
    return means


def mean_metrics(tables: list[Scores]) -> Scores:
    """Each metric's mean over the traces that have it."""
    if len(tables) < 2:
        return tables[0] if tables else {}
    names = dict.fromkeys(name for table in tables for name in table)
    values = {name: [each[name] for each in tables if name in each] for name in names}
    return {name: math.fsum(own) / len(own) for name, own in values.items()}


def role_score_sql(column: str, role: str) -> str:
    """SQL for what one of SCORE_SUMS would be in the rollout `r` if one role alone counted. `role` is SQL too."""
    return f"(SELECT {SCORE_SUMS[column]} FROM {OF_ATTEMPT} AND s.agent = {role} AND {IS_SCORED})"


def as_of_role(role: str) -> dict[str, str]:
    """SQL for each column of the rollout `r` that would differ if one role alone counted."""
    own = f"{OF_ATTEMPT} AND s.agent = {role} AND s.error IS NULL"
    hit_a_limit = f"s.stop_condition IN {tuple(sorted(TRUNCATING_STOPS))}"
    last_finish = """(SELECT finish_reason FROM calls c WHERE c.rollout_id = s.rollout_id AND c.attempt = s.attempt
                      AND c.trace = s.trace AND c.role = 'agent' AND c.node IS NOT NULL ORDER BY c.number DESC)"""
    stop = f"(SELECT s.stop_condition FROM {own} ORDER BY {hit_a_limit} DESC, s.trace DESC)"
    return {column: role_score_sql(column, role) for column in SCORE_SUMS} | {
        "stop_condition": f"iif(r.phase = 'success', {stop}, r.stop_condition)",
        "truncated": f"EXISTS (SELECT 1 FROM {own} AND {IS_SCORED} AND ({hit_a_limit} OR {last_finish} = 'length'))",
    }


def add_functions(connection: sqlite3.Connection) -> None:
    functions: dict[str, Callable[[str], object]] = {
        "reward_of": lambda listed: total_reward(_rewards_in(listed)),
        "rewards_of": lambda listed: to_json_text(_rewards_in(listed)),
        "metrics_of": lambda listed: to_json_text(mean_metrics(from_json(f"[{listed}]"))),
    }
    for name, function in functions.items():
        connection.create_function(name, 1, _unless_null(function), deterministic=True)


def _unless_null(function: Callable[[str], object]) -> Callable[[str | None], Any]:
    return lambda listed: listed and function(listed)


@lru_cache(maxsize=256)
def _rewards_in(listed: str) -> Scores:
    return mean_rewards(
        [
            {name: score and (score * weights.get(name, 1.0) or 0.0) for name, score in scores.items()}
            for scores, weights in from_json(f"[{listed}]")
        ]
    )
