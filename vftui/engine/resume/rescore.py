"""Scores a run's stored traces again, as a new run. The agent is not called, and the old run is only read."""

import contextlib
import logging
import shlex
from collections.abc import Iterator
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from vftui.config.aliases import normalise
from vftui.config.evals import EvalSpec
from vftui.config.flags import parse_arguments
from vftui.config.grid import expand
from vftui.config.load import ConfigFile, SavedRun
from vftui.config.run import RunConfig
from vftui.config.saved import load_saved
from vftui.config.select import SelectConfig
from vftui.control.launch import EngineSpec
from vftui.core.errors import InputError
from vftui.core.text import Json, from_json
from vftui.engine.create import NewRun, check_output_folder, new_run_path
from vftui.engine.plan.plan import EvalPlan, check_endpoints, plan_evals
from vftui.engine.resume.changes import (
    MARKING,
    Change,
    TaskPairing,
    changes_between,
    identity_of,
    match_tasks,
    stored_identity,
)
from vftui.engine.resume.first_release import StoredDefaults
from vftui.engine.resume.restoring import check_rescoring
from vftui.engine.scheduler import GarbageCollector
from vftui.store import annotations, lifecycle
from vftui.store.folder import RunFolder
from vftui.store.reader import RunReader
from vftui.store.recorder import Recorder
from vftui.store.rows import BEATEN, WON, EvalInfo, RunInfo
from vftui.store.writer import Writer

log = logging.getLogger(__name__)

_CHARS_A_ROW = 2000


class RescoredRun(NewRun):
    """A new run that starts with a copy of another's traces, and of the annotations on them."""

    calls_the_agent = False

    def __init__(self, spec: EngineSpec) -> None:
        assert spec.rescore is not None
        self._source = RunFolder(Path(spec.rescore).absolute())
        self._chosen = spec.evals
        self._arguments = parse_arguments(spec.arguments)
        self._identities: dict[int, Json] = {}
        self._sources: dict[int, tuple[int, list[int]]] = {}
        """For each eval, its id in the old run, and that of each of its tasks."""

    async def plan(self, stack: AsyncExitStack) -> list[EvalPlan]:
        words = self._arguments.words
        if len(words) > 1:
            raise InputError("rescore takes a run, at most one config file, and --KEY VALUE settings.")
        self._old = old = stack.enter_context(RunReader(self._source))
        whole = old.info()
        with RunReader(self._source.only(self._chosen)) as chosen:
            run = chosen.info()
            _refuse_source(run, lifecycle.has_unfinished(chosen))
        specs = self._load(stack, whole, run, Path(words[0]).absolute() if words else None)
        defaults = StoredDefaults(old, specs[0].config)
        for spec in specs:
            check_endpoints(spec.config, with_agent=False)
        plans = plan_evals(stack, specs, calls="judges")
        self.origin = {"rescored_from": run.id}
        differs = [self._match(plan, stored, defaults) for plan, stored in zip(plans, run.evals, strict=True)]
        if not (any(differs) or words):
            log.warning(
                "no change to the scoring was found. Rescore reads the run's own config; "
                "to use yours: vftui rescore %s CONFIG",
                shlex.quote(run.address),
            )
        return plans

    def identity(self, plan: EvalPlan) -> Json:
        return self._identities[plan.id]

    async def fill(self, writer: Writer, plans: list[EvalPlan]) -> None:
        await super().fill(writer, plans)
        assert plans[0].config.output_dir is not None
        for plan in plans:
            with RunReader(RunFolder(plans[0].config.output_dir)) as new:
                ids = lifecycle.rollout_ids(new, plan.id)
            await _copy_traces(self._old, *self._sources[plan.id], iter(ids), writer)

    def _load(self, stack: AsyncExitStack, whole: RunInfo, run: RunInfo, path: Path | None) -> list[EvalSpec]:
        here, overrides = Path.cwd(), self._arguments.overrides
        if Path(run.cwd).is_dir():
            stack.enter_context(contextlib.chdir(run.cwd))
        if path in (None, self._source.config):
            stored = [SavedRun(each.config, each.settings, each.spec) for each in whole.evals]
            loaded = load_saved(self._source.config, overrides, stored, self._chosen)
            specs = [loaded[each.id - 1] for each in run.evals]
        else:
            specs = _of_the_same_names(run, expand([(ConfigFile.read(path), overrides)]))
        flags = normalise(overrides)
        for spec, was in zip(specs, run.evals, strict=True):
            config = spec.config
            _keep_selection(config, was.config, flags)
            # Two runs of one name could not be told apart by it.
            config.name, config.race = config.name if "name" in flags else None, False
            if config.on_block == "score" != was.config.get("on_block"):
                raise InputError(
                    "a blocked rollout has no finished trace to score. Score it in the run itself, with no new call "
                    f"to the agent's model: vftui resume {shlex.quote(run.address)} --on-block score"
                )
        check_output_folder(specs[0].config.output_dir)
        specs[0].config.output_dir = specs[0].config.output_dir or here / new_run_path(specs[0].config)
        return specs

    def _match(self, plan: EvalPlan, stored: EvalInfo, defaults: StoredDefaults) -> bool:
        """Find an eval's stored traces, or refuse it. Returns whether anything about its scoring has changed."""
        old = self._old
        self._identities[plan.id] = identity = identity_of(plan) | defaults.marker
        was, tasks = defaults.spelt_out(stored_identity(stored, plan)), lifecycle.tasks_of(old, stored.id)
        changes = changes_between(was, identity, plan)
        pairing = match_tasks(tasks, plan.tasks, lifecycle.next_task_id(old))
        if plan.config.harness.runtime.type == "auto":
            # No runtime is started, and the run stored the one it chose.
            changes = [change for change in changes if change.name != "harness.runtime.type"]
        _refuse_other_changes(changes)
        check_rescoring(plan, lifecycle.lossy_names(old), old.info().path)
        by_id = {row["id"]: row["idx"] for row in tasks if row["counted"]}
        self._sources[plan.id] = stored.id, _source_tasks(old, plan, pairing, by_id)
        return bool(changes or pairing.describe() or was.get(MARKING) != identity[MARKING])


def _of_the_same_names(run: RunInfo, specs: list[EvalSpec]) -> list[EvalSpec]:
    """The evals of another config that stand for the run's."""
    if len(specs) == len(run.evals) == 1:
        return specs
    by_name = {spec.full_name: spec for spec in specs}
    if missing := [each.name for each in run.evals if each.name not in by_name]:
        raise InputError(
            f"the config has no eval '{missing[0]}'. Give it the run's models, tasksets and [vary]."
        )
    return [by_name[each.name] for each in run.evals]


def _refuse_source(run: RunInfo, has_unfinished: bool) -> None:
    if run.served:
        raise InputError(
            f"{run.path} was made by `vftui serve`, so it has no fixed set of rollouts to rescore."
        )
    if run.status != "finished" and (has_unfinished or run.live or not run.is_part):
        raise InputError(
            f"{run.address} is {run.status}. Only a finished run can be rescored; resume it first."
        )
    if any(each.spec.get("episode") or each.stop_reason in (BEATEN, WON) for each in run.evals):
        raise InputError(
            f"{run.address} has several agents, or was cut short by a race. "
            "Score it again with `vftui resume --rerun-changed`."
        )


def _keep_selection(config: RunConfig, was: Json, flags: Json) -> None:
    """Select the run's own tasks. Flags such as `-n` may have chosen them, which the user's file knows nothing of."""
    config.num_rollouts = was["num_rollouts"]
    for key in {"num_tasks", "shuffle", "seed"} - flags.keys():
        setattr(config, key, was.get(key))
    if not flags.get("select"):
        config.select = SelectConfig.model_validate(was["select"]) if "select" in was else None


def _refuse_other_changes(changes: list[Change]) -> None:
    if others := [each for each in changes if each.name != "code" and not each.name.startswith("taskset.")]:
        raise InputError(
            "rescore changes only how stored traces are scored, but this would change them: "
            f"{'; '.join(change.description for change in others)}. Give the run's own values, in the config "
            f"or with flags such as --{others[0].name}. To try the new ones, use `vftui run`."
        )


def _source_tasks(old: RunReader, plan: EvalPlan, match: TaskPairing, by_id: dict[int, int]) -> list[int]:
    """The old run's id of each task. One whose answer was corrected is still known by its idx and prompt."""
    by_position = {position: task_id for task_id, position in match.positions.items()}
    spare = {idx: task_id for task_id, idx in by_id.items() if task_id not in match.positions}
    for position in (position for position, task_id in by_position.items() if task_id not in by_id):
        entry = plan.tasks.entry(position)
        task_id = spare.pop(entry.idx, None)
        was, now = ({} if task_id is None else old.task(task_id).data), from_json(entry.data)
        if task_id is None or any(was.get(name) != now.get(name) for name in ("prompt", "system_prompt")):
            raise InputError(
                f"task {entry.idx} is new, or its prompt has changed, so the run has no trace for it. "
                "Run it with `vftui resume --rerun-changed`."
            )
        by_position[position] = task_id
    return [by_position[position] for position in range(len(plan.tasks))]


async def _copy_traces(
    old: RunReader, eval_id: int, sources: list[int], ids: Iterator[int], writer: Writer
) -> None:
    """`ids` are those of the new rollouts, in the order of their tasks."""
    uid, again, collector = old.info().uid, [], GarbageCollector(writer.transact)
    for task_id in sources:
        for row in (row for row in old.rollouts_of([task_id]) if row.eval_id == eval_id):
            [stored], rollout_id = old.attempt(row.id).traces, next(ids)
            trace = stored.trace
            calls = sorted([*trace.calls, *trace.judge_calls], key=lambda call: call.number)
            trace.calls, trace.judge_calls = [], []
            recorder = Recorder(writer, rollout_id, 1, trace)
            recorder.scoring_inputs.inherit(stored.scoring)
            for call in calls:
                recorder.begin_call(replace(call, replay_of=f"{uid}:{row.attempt}.{call.number}"))
            recorder.enter(row.phase)
            if row.resampled:
                writer.put(lifecycle.SET_RESAMPLED, rollout_id, (rollout_id,))
            for place, each in enumerate(annotations.of_rollout(old, row.id)):
                copy = replace(each, rollout_id=rollout_id, attempt=1)
                writer.put(annotations.INSERT, (rollout_id, place), copy.row())
            again.append(rollout_id)
            await collector.add(recorder.size + _CHARS_A_ROW, concurrency=1)
    await writer.transact(*lifecycle.requeue(again))
