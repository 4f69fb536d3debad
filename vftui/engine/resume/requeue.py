"""Decides which rollouts a resume runs, and refuses one whose results would not belong together."""

import math
import shlex
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from vftui.control.launch import EngineSpec
from vftui.core.errors import InputError
from vftui.core.text import Json
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.resume.changes import Change, Effect
from vftui.engine.resume.task_pairing import TaskPairing
from vftui.store import lifecycle
from vftui.store.queries import resuming
from vftui.store.reader import RunReader
from vftui.store.rows import RunInfo
from vftui.store.writer import Write

_CONSEQUENCES = {
    Effect.NONE: "Only the new and changed tasks would run.",
    Effect.RESCORE: "Every finished rollout would be scored again from its stored trace. The agent is not called.",
    Effect.REPLAY: "Every rollout would run again from its stored replies, with no new payment while those fit.",
    Effect.RESAMPLE: "Every rollout would be sampled, and paid for, again.",
}
_OF_AN_ENV = " But an episode that its env now plays otherwise is replayed, and goes on with the model."
_OF_LIMITS = (
    "The rollouts that the old setting or the new one bears on would run again from their stored replies."
)


def refuse_changes(
    run: RunInfo,
    address: str,
    was: Json,
    now: Json,
    changes: list[Change],
    pairing: TaskPairing,
    flags: list[str],
) -> None:
    """Raise InputError, naming each change, unless the eval can go on as it is. `address` is what was resumed."""
    grew = (now.get("num_tasks") or math.inf) > (was.get("num_tasks") or math.inf) and not pairing.removed
    found = [change.description for change in changes] + ([] if grew else pairing.describe())
    if now["num_rollouts"] < was["num_rollouts"]:
        found.append(f"num_rollouts: {was['num_rollouts']} → {now['num_rollouts']}")
    if found:
        effect = max((change.effect for change in changes), default=Effect.NONE)
        only_limits = changes and all(change.touches for change in changes)
        raise InputError(
            f"{run.address} cannot go on as it is, because this has changed since it ran:\n"
            + "".join(f"  {line}\n" for line in found)
            + f"Undo that, or add --rerun-changed: vftui resume {shlex.join([address, *flags])} --rerun-changed\n"
            + (_OF_LIMITS if only_limits else _CONSEQUENCES[effect])
            + (_OF_AN_ENV if now.get("env") and effect is Effect.RESCORE else "")
        )


def requeue_writes(
    reader: RunReader,
    plan: EvalPlan,
    spec: EngineSpec,
    pairing: TaskPairing,
    changes: list[Change],
    marks_again: bool,
) -> list[Write]:
    """The writes that make an eval's due rollouts pending. `marks_again` has its other scored ones marked again."""
    effect = max((change.effect for change in changes if change.touches is None), default=Effect.NONE)
    limits = [change.touches for change in changes if change.touches]
    limited: set[int] = set()
    wanted = plan.config.num_rollouts
    retried = {reader.rollout_named(name).id for name in spec.retry}
    again: list[int] = []
    counted: list[tuple[bool, int]] = []
    stale: list[int] = []
    marked: list[int] = []
    places = [(task_id, plan.id, number) for task_id in pairing.new for number in range(wanted)]
    for task_id, found in groupby(resuming.rollout_states(reader, plan.id), key=lambda row: row["task_id"]):
        rows = list(found)
        members = [row for row in rows if task_id in pairing.positions and row["number"] < wanted]
        kept = {row["id"] for row in members}
        flipped = [row["id"] for row in rows if row["counted"] != (row["id"] in kept)]
        counted += [(rollout_id in kept, rollout_id) for rollout_id in flipped]
        counted += [(False, row["id"]) for row in rows if row["skipped"] and row["id"] not in kept]
        missing = range(len(rows), wanted) if members else range(0)
        places += [(task_id, plan.id, number) for number in missing]
        # One that returns may have sat out a change of model or code, so nothing of it can be trusted.
        stale += [rollout_id for rollout_id in flipped if rollout_id in kept]
        due = set(_due(members, retried, effect, with_errors=not retried))
        for row in members if limits else ():
            if row["phase"] != "success" or any(touches(row) for touches in limits):
                limited.add(row["id"])
                due.add(row["id"])
        if rows[0]["type"] in plan.group_types and (due or missing or flipped):
            due = set() if _is_called_off(members, due) and not (missing or flipped) else kept
        again += sorted(due)
        if marks_again:
            marked += [row["id"] for row in members if row["phase"] == "success" and row["id"] not in due]
    if effect is Effect.RESAMPLE:
        stale += again
    return [
        lifecycle.add_rollouts(places),
        (lifecycle.SET_COUNTED, counted),
        *([lifecycle.change_kept_traces(plan.id, None)] if limits else []),
        *_keep_traces(plan.id, [each for each in again if each not in limited], marked, effect),
        *lifecycle.requeue({*again, *stale, *marked}),
        lifecycle.forget_replies(stale, resampled=False),
        lifecycle.forget_replies(
            again if spec.replay == "off" else retried.intersection(again), resampled=True
        ),
    ]


def _keep_traces(eval_id: int, again: list[int], marked: list[int], effect: Effect) -> list[Write]:
    if effect > Effect.RESCORE:
        return [lifecycle.change_kept_traces(eval_id, None)]
    return [
        *([lifecycle.change_kept_traces(eval_id, lifecycle.SCORE_AGAIN)] if effect is Effect.RESCORE else []),
        lifecycle.keep_traces(again, lifecycle.SCORE_AGAIN),
        lifecycle.keep_traces(marked, lifecycle.MARK_AGAIN),
    ]


def _due(members: list[Any], retried: set[int], effect: Effect, with_errors: bool) -> Iterator[int]:
    for row in members:
        settled = row["phase"] in ("success", "cancelled") or (row["phase"] == "error" and not with_errors)
        # One that was cancelled has no score that a new way of scoring would put out of date.
        is_changed = effect > (Effect.RESCORE if row["phase"] == "cancelled" else Effect.NONE)
        if not settled or row["id"] in retried or is_changed:
            yield row["id"]


def _is_called_off(members: list[Any], due: set[int]) -> bool:
    """Whether a group ended because the user cancelled a member. It then stays as it is."""
    ended = all(row["phase"] in ("error", "cancelled") for row in members)
    return ended and any(row["phase"] == "cancelled" and row["id"] not in due for row in members)
