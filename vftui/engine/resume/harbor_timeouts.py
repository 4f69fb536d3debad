"""Which finished rollouts a change to the multipliers of Harbor's time limits bears on."""

import math
from collections.abc import Callable
from typing import Any

from vftui.core.text import Json, from_json
from vftui.engine.plan.plan import EvalPlan

_KEYS = (
    *("ignore_timeouts", "timeout_multiplier"),
    *("agent_timeout_multiplier", "verifier_timeout_multiplier", "build_timeout_multiplier"),
)


def is_a_timeout_multiplier(name: str, plan: EvalPlan) -> bool:
    if name not in (f"taskset.{key}" for key in _KEYS):
        return False
    from vftui.tasksets.harbor.config import Options  # Slow, and few runs need it.

    return isinstance(plan.config.taskset, Options)


def rollouts_touched(old: Json, new: Json, plan: EvalPlan) -> Callable[[Any], bool] | bool:
    """The rollouts that a change of multipliers bears on: a test for a scored row, True for all or False for none.

    `old` and `new` are identities. A build or a verifier that ran out of time gave an error, which runs again in any
    case.
    """
    agent = 0 if plan.config.timeout.rollout else _change(old, new, "agent")
    if agent < 0 or _change(old, new, "verifier") < 0:
        return True
    if agent == 0:
        return False
    # An early step's timeout does not always show in the row.
    has_steps = any(from_json(entry.data).get("steps") for entry in plan.tasks.entries())
    return has_steps or (lambda row: bool(row["truncated"]))


def _change(old: Json, new: Json, whose: str) -> int:
    """1 if the limits of the agent or the verifier are raised, -1 if they are lowered, and else 0."""
    was, now = _factor(old, whose), _factor(new, whose)
    return (now > was) - (now < was)


def _factor(identity: Json, whose: str) -> float:
    settings = identity["defaults"] | identity["settings"]
    if settings.get("taskset.ignore_timeouts"):
        return math.inf
    own = settings.get(f"taskset.{whose}_timeout_multiplier")
    return float(own or settings.get("taskset.timeout_multiplier") or 1)
