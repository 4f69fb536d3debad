"""What a run's scores depend on, apart from its tasks, and what it means when that has changed."""

import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from vftui.core.formatting import count_of
from vftui.core.text import Json, one_line, to_json_text
from vftui.core.traces.trace import LIMIT_KEYS, STOPPED_BY_A_BLOCK
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.rescoring.checks import needs_a_live_rollout
from vftui.engine.resume.code.authors_code import FILE_LABEL, code_of, servers_of
from vftui.engine.resume.code.marking import marking_hash
from vftui.engine.resume.first_release import first_hashes
from vftui.engine.resume.harbor_timeouts import is_a_timeout_multiplier, rollouts_touched
from vftui.engine.resume.settings import ScoreSettings
from vftui.engine.resume.task_pairing import TaskPairing
from vftui.store import lifecycle
from vftui.store.rows import EvalInfo
from vftui.store.writer import Write

MARKING = "marking"
"""The key of the hash of vftui's own marking code."""
_JUDGES = "taskset.task.judges."
_GRADING = ("taskset.reward_key", "taskset.reward")
_MODELS_OF_A_TASK = "taskset.models."
# These may lead to the same environment as before, or to another.
_SERVERS = ("taskset.base_url", "taskset.task.resources_url", "taskset.venv", "taskset.task.venv")
_KEEP_THE_REPLIES = (*LIMIT_KEYS, "timeout.rollout", "on_block", *_GRADING, *_SERVERS)


class Effect(IntEnum):
    """What a change does to finished rollouts."""

    NONE = 0
    RESCORE = 1
    """Their stored traces still hold, and are scored again. No tool, user or model runs."""
    REPLAY = 2
    """Their stored replies still hold: they run again for free, as far as those go."""
    RESAMPLE = 3


@dataclass(frozen=True)
class Change:
    """One difference between a stored eval and the same eval now."""

    name: str
    description: str
    effect: Effect
    touches: Callable[[Any], bool] | None = None
    """Given a scored rollout's row, whether the change bears on it. None if it bears on all."""


def identity_of(plan: EvalPlan) -> Json:
    """All that an eval's scores depend on, apart from its tasks: settings, and hashes of code."""
    code = code_of(plan)
    hashes = code.hashes()
    baselines = {
        name: [each.tasks, each.rollouts, each.digest(each.tasks, each.rollouts)]
        for name, each in plan.baselines.items()
    }
    return ScoreSettings(plan.config).to_json() | {
        **({"baselines": baselines} if baselines else {}),
        "code": hashes,
        "only_scores": sorted(code.keys_that_only_score() & hashes.keys()),
        "plays": sorted(code.keys_that_play() & hashes.keys()),
        MARKING: marking_hash(plan),
    }


def address_of(plan: EvalPlan) -> Json:
    """The endpoint's address for the identity, since the config does not hold an address that came from a variable."""
    if plan.config.executor.type == "server":
        return {}
    addresses = [agent.endpoint.base_url for agent in plan.agents.values()]
    return {"address": addresses if addresses[1:] else addresses[0]}


def stored_identity(stored: EvalInfo, plan: EvalPlan) -> Json:
    """An eval's identity as it was stored. The first release kept no defaults in it, but they are in its config."""
    old = dict(stored.identity)
    if "defaults" not in old:
        old["defaults"] = ScoreSettings(plan.config).read(stored.config, without=old["settings"])
    return old


def changes_between(old: Json, new: Json, plan: EvalPlan) -> list[Change]:
    """The differences between an eval's stored identity and its new one, each with its effect on the rollouts."""
    # With nothing between the prompt and the one reply, no change to a taskset can have altered that reply.
    unsure = Effect.REPLAY if plan.is_one_plain_turn else Effect.RESAMPLE
    changes = []
    for name, was, now in ScoreSettings(plan.config).differences(old, new):
        if (name, now) == ("on_block", "score"):
            continue  # The blocked rollouts were errors, which run again from their stored replies in any case.
        effect, touches = Effect.RESAMPLE, _touches(name, was, now, plan)
        if is_a_timeout_multiplier(name, plan):
            if not (touched := rollouts_touched(old, new, plan)):
                continue
            effect, touches = Effect.REPLAY, None if touched is True else touched
        elif name.startswith("env."):
            effect = _effect_in_an_env(name, plan)
        elif name.startswith(_JUDGES) or _plugs_in(name, plan, "rewards", "metrics"):
            effect = Effect.RESCORE
        elif (
            name in _KEEP_THE_REPLIES
            or _plugs_in(name, plan, "stops")
            or (name.startswith(_MODELS_OF_A_TASK) and plan.config.harness.id == "inspect")
        ):
            effect = Effect.REPLAY
        elif name.startswith("taskset."):
            effect = unsure
        changes.append(Change(name, f"{name}: {_shown(was)} → {_shown(now)}", effect, touches))
    for name, (tasks, rollouts, digest) in old.get("baselines", {}).items():
        if name in plan.baselines and plan.baselines[name].digest(tasks, rollouts) != digest:
            described = f"judge '{name}': its baseline has other replies to these tasks"
            changes.append(Change(f"{_JUDGES}{name}", described, Effect.RESCORE))
    judges_changed = any(change.name.startswith(_JUDGES) for change in changes)
    is_replugged = any(
        _plugs_in(c.name, plan, "rewards", "metrics") and c.name.endswith(".fn") for c in changes
    )
    compare = _changed_code if "plays" in old else _changed_since_the_first_release
    edited = {key: (what, effect) for key, what, effect in compare(old, new, plan, unsure)}
    changes += [Change("code", f"{key} {what}", effect) for key, (what, effect) in edited.items()]
    if changes and needs_a_live_rollout(plan, set(edited), judges_changed, is_replugged):
        return [replace(change, effect=max(change.effect, Effect.REPLAY)) for change in changes]
    return changes


def _plugs_in(name: str, plan: EvalPlan, *tables: str) -> bool:
    """Whether a setting is in one of these tables of plugged functions, and not in a task's own of that name."""
    config = plan.config.taskset.task
    return any(name.startswith(f"taskset.task.{each}.") and not config.redeclares(each) for each in tables)


def _effect_in_an_env(name: str, plan: EvalPlan) -> Effect:
    """The effect of a change under `env`.

    A role's key counts as the run's does. The env's own keys reach a model only through requests, which a replay
    compares.
    """
    _, role, *keys = name.split(".")
    is_of_a_model = role in plan.agents and ".".join(keys) not in (*LIMIT_KEYS, "timeout.rollout")
    return Effect.RESAMPLE if is_of_a_model or role == "id" else Effect.REPLAY


def changed_classes(
    stored_tasks: list[sqlite3.Row], plan: EvalPlan, pairing: TaskPairing
) -> tuple[list[Change], Write]:
    """Tasks with the same data whose class is now another, and the write that accepts that."""
    rows: list[tuple[str, int]] = []
    if len({row["type"] for row in stored_tasks} | {cls.__name__ for cls in plan.task_types}) > 1:
        for row in (row for row in stored_tasks if row["id"] in pairing.positions):
            if (now := plan.tasks.entry(pairing.positions[row["id"]]).type) != row["type"]:
                rows.append((now, row["id"]))
    described = f"the class of {count_of(len(rows), 'task')} is now {', '.join(sorted(dict(rows)))}"
    effect = Effect.REPLAY if plan.is_one_plain_turn else Effect.RESAMPLE
    return [Change("code", described, effect)] if rows else [], (lifecycle.SET_TASK_TYPE, rows)


def _changed_code(old: Json, new: Json, plan: EvalPlan, unsure: Effect) -> Iterator[tuple[str, str, Effect]]:
    for key, what in _differences(old["code"], new["code"]):
        # A file that comes or goes while the code that names it stays is one that the run itself makes.
        if what == "changed" or f": {FILE_LABEL}" not in key:
            sides = [side for side in (old, new) if key in side["code"]]
            effect = Effect.RESCORE if all(key in side["only_scores"] for side in sides) else Effect.REPLAY
            yield key, what, unsure if any(key in side["plays"] for side in sides) else effect


def _changed_since_the_first_release(
    old: Json, new: Json, plan: EvalPlan, unsure: Effect
) -> Iterator[tuple[str, str, Effect]]:
    now = first_hashes([*plan.task_types, type(plan.agent.harness), *servers_of(plan), *code_of(plan).judges])
    for key, what in _differences(old["code"], now):
        names = set(key.rpartition(" ")[2].split("."))
        if key in new["only_scores"] or (what == "was removed" and names & set(old["scoring"])):
            yield key, what, Effect.RESCORE
        else:
            is_of_a_judge = names & {cls.__name__ for cls in code_of(plan).judges}
            yield key, what, Effect.REPLAY if is_of_a_judge or names & set(old["scoring"]) else unsure


def _touches(name: str, was: Any, now: Any, plan: EvalPlan) -> Callable[[Any], bool] | None:
    """A test for the rollouts that a changed limit bears on: those that reach it, before or after the change."""
    if plan.env:
        return None  # A row has the turns and the ending of a whole episode, and a limit is that of one run.
    if name == "on_block":
        return lambda row: bool(row["stop_condition"] == STOPPED_BY_A_BLOCK)
    if name == "timeout.rollout":
        # Where it is unset, a task's own applies. An early step's timeout does not always show in the row.
        is_raised = was and now and now > was and not plan.has_steps
    else:
        is_raised = name in LIMIT_KEYS and (now is None or (was is not None and now > was))
    if is_raised:
        return lambda row: bool(row["truncated"])
    return (lambda row: bool(row["truncated"] or row["turns"] >= now)) if name == "max_turns" else None


def _differences(old: Json, new: Json) -> Iterator[tuple[str, str]]:
    for key in sorted(old.keys() | new.keys()):
        if old.get(key) != new.get(key):
            yield key, "was added" if key not in old else "was removed" if key not in new else "changed"


def _shown(value: Any) -> str:
    return "the default" if value is None else one_line(to_json_text(value), 80)
