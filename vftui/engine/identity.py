"""What a run's scores depend on, apart from its tasks, and what it means when that has changed."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from vftui.config.client import BaseClientConfig
from vftui.config.load import to_table
from vftui.core.text import Json, one_line, to_json_text
from vftui.core.trace import LIMITS
from vftui.engine.plan import Plan
from vftui.engine.source_hashes import source_hashes
from vftui.plugins.registry import short_name
from vftui.tasks.decorators import marks
from vftui.tasks.task import Task

_PROMPTING = ("system_prompt_file", "client.type", "client.renderer", "client.renderer_model_name")
_SCORE_SETTINGS = ("model", "sampling", "harness", "taskset", *LIMITS, "timeout.rollout", *_PROMPTING)
# The tasks themselves are compared by content, so where they come from does not matter.
_TASK_SOURCES = ("taskset.id", "taskset.path")
_JUDGES = "taskset.task.judges."
_GRADING = ("taskset.reward_key", "taskset.verifier_timeout_multiplier")
# These may lead to the same environment as before, or to another.
_SERVERS = ("taskset.base_url", "taskset.task.resources_url", "taskset.venv")
_WAITS = ("taskset.task.request_timeout", "taskset.task.queue_timeout")
_SCORING = ("reward", "metric", "group_reward")


class Effect(IntEnum):
    """What a change does to finished rollouts."""

    NONE = 0
    REPLAY = 1
    """Their stored replies still hold: they run again for free, as far as the record goes."""
    RESAMPLE = 2


@dataclass(frozen=True)
class Change:
    name: str
    description: str
    effect: Effect


def identity_of(plan: Plan) -> Json:
    judges = [type(judge) for judge in plan.shelf.task(0).plugged_judges()]
    servers = [*plan.taskset.tools, *(s for cls in plan.task_types for s in (*cls.tools, cls.user) if s)]
    scoring = {name for cls in plan.task_types for kind in _SCORING for name, _ in marks(cls, kind)}
    settings = dict(_flatten("", to_table(plan.config, changed_only=True)))
    # Each is the default of the class that it picks, so it would not count as changed.
    settings |= {
        "harness.id": plan.config.harness.id,
        "harness.runtime.type": plan.config.harness.runtime.type,
    }
    sources = {f"taskset.{key}" for key in plan.config.taskset._SOURCE_KEYS}
    return {
        "settings": {
            name: _portable(name, value)
            for name, value in settings.items()
            if _can_change_a_score(name) and name not in sources
        },
        "code": source_hashes([*plan.task_types, type(plan.harness), *servers, *judges]),
        "scoring": sorted(scoring | {cls.__name__ for cls in judges}),
    }


def changes_between(old: Json, new: Json, plan: Plan) -> list[Change]:
    # With nothing between the prompt and the one reply, no change to a taskset can have altered that reply.
    unsure = Effect.REPLAY if _is_one_plain_turn(plan) else Effect.RESAMPLE
    changes = []
    for name, was, now in _differences(old["settings"], new["settings"]):
        effect = Effect.RESAMPLE
        if name.startswith(_JUDGES) or name in (*LIMITS, "timeout.rollout", *_GRADING, *_SERVERS):
            effect = Effect.REPLAY
        elif name.startswith("taskset."):
            effect = unsure
        changes.append(Change(name, f"{name}: {_shown(was)} → {_shown(now)}", effect))
    scoring = {*old["scoring"], *new["scoring"]}
    for name, was, now in _differences(old["code"], new["code"]):
        what = "was added" if was is None else "was removed" if now is None else "changed"
        only_scores = bool(scoring & set(name.rpartition(" ")[2].split(".")))
        changes.append(Change("code", f"{name} {what}", Effect.REPLAY if only_scores else unsure))
    return changes


def _is_one_plain_turn(plan: Plan) -> bool:
    interacts = any(cls.tools or cls.user or marks(cls, "intercept") for cls in plan.task_types)
    has_steps = any(cls.iter_steps is not Task.iter_steps for cls in plan.task_types)
    return plan.config.harness.id == "null" and not (interacts or has_steps) and not plan.taskset.tools


def _can_change_a_score(name: str) -> bool:
    parts = name.split(".")
    if name in (*_TASK_SOURCES, *_WAITS) or (
        "judge" in name and any(part in BaseClientConfig.model_fields for part in parts)
    ):
        return False
    return any(name == setting or name.startswith(f"{setting}.") for setting in _SCORE_SETTINGS)


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten(f"{name}.{key}".removeprefix("."), item)
    else:
        yield name, value


def _portable(name: str, value: Any) -> Any:
    """A file stands for what it holds, so that an edit is a change and a move is not."""
    if isinstance(value, list):
        return [_portable(name, item) for item in value]
    if not (isinstance(value, str) and value.startswith("/")):
        return value
    if name.endswith((".id", ".type")):
        return short_name(value)
    if not (os.path.isfile(value) and os.access(value, os.R_OK)):  # noqa: PTH113 - any text may be here
        return value
    with Path(value).open("rb") as file:
        return f"{Path(value).name} ({hashlib.file_digest(file, 'sha256').hexdigest()[:12]})"


def _differences(old: Json, new: Json) -> Iterator[tuple[str, Any, Any]]:
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            yield name, old.get(name), new.get(name)


def _shown(value: Any) -> str:
    return "the default" if value is None else one_line(to_json_text(value), 80)
