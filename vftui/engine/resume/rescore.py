"""Scores a run's stored traces again, as a new run. The agent is not called, and the old run is only read."""

import contextlib
import logging
import shlex
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from vftui.config.aliases import normalise
from vftui.config.flags import parse_arguments
from vftui.config.load import SavedRun, load_config
from vftui.config.run import RunConfig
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
from vftui.store import lifecycle
from vftui.store.folder import RunFolder
from vftui.store.reader import RunReader
from vftui.store.recorder import Recorder
from vftui.store.rows import RunInfo
from vftui.store.writer import Writer

log = logging.getLogger(__name__)

_CHARS_A_ROW = 2000


class RescoredRun(NewRun):
    """A new run that starts with a copy of another's traces."""

    calls_the_agent = False

    def __init__(self, spec: EngineSpec) -> None:
        assert spec.rescore is not None
        self._source = RunFolder(Path(spec.rescore).absolute())
        self._arguments = parse_arguments(spec.arguments)

    async def plan(self, stack: AsyncExitStack) -> list[EvalPlan]:
        words, source = self._arguments.words, self._source
        if len(words) > 1:
            raise InputError("rescore takes a run, at most one config file, and --KEY VALUE settings.")
        self._old = old = stack.enter_context(RunReader(source))
        run = old.info()
        _refuse_source(run)
        config = self._load_config(stack, run, Path(words[0]).absolute() if words else source.config)
        defaults = StoredDefaults(old, config)
        check_endpoints(config, with_agent=False)
        [plan] = plan_evals(stack, config, calls="judges")
        self.origin, self._identity = {"rescored_from": run.id}, identity_of(plan) | defaults.marker
        was, tasks = defaults.spelt_out(stored_identity(run.evals[0], plan)), lifecycle.tasks_of(old, plan.id)
        changes = changes_between(was, self._identity, plan)
        pairing = match_tasks(tasks, plan.tasks, lifecycle.next_task_id(old))
        if plan.config.harness.runtime.type == "auto":
            # No runtime is started, and the run stored the one it chose.
            changes = [change for change in changes if change.name != "harness.runtime.type"]
        _refuse_other_changes(changes)
        check_rescoring(plan, lifecycle.lossy_names(old), run.path)
        self._sources = _source_tasks(
            old, plan, pairing, {row["id"]: row["idx"] for row in tasks if row["counted"]}
        )
        if not (changes or pairing.describe() or words or was.get(MARKING) != self._identity[MARKING]):
            log.warning(
                "no change to the scoring was found. Rescore reads the run's own config; "
                "to use yours: vftui rescore %s CONFIG",
                shlex.quote(run.path),
            )
        return [plan]

    def identity(self, plan: EvalPlan) -> Json:
        return self._identity

    async def fill(self, writer: Writer, plans: list[EvalPlan]) -> None:
        await super().fill(writer, plans)
        await _copy_traces(self._old, self._sources, plans[0].config.num_rollouts, writer)

    def _load_config(self, stack: AsyncExitStack, run: RunInfo, path: Path) -> RunConfig:
        here, overrides = Path.cwd(), self._arguments.overrides
        if Path(run.cwd).is_dir():
            stack.enter_context(contextlib.chdir(run.cwd))
        saved = SavedRun(run.config, run.settings) if path == self._source.config else None
        config = load_config(path, overrides, saved)
        _keep_selection(config, run.config, normalise(overrides))
        check_output_folder(config.output_dir)
        config.output_dir = config.output_dir or here / new_run_path(config)
        if config.on_block == "score" != run.config.get("on_block"):
            raise InputError(
                "a blocked rollout has no finished trace to score. Score it in the run itself, with no new call to "
                f"the agent's model: vftui resume {shlex.quote(run.path)} --on-block score"
            )
        return config


def _refuse_source(run: RunInfo) -> None:
    if run.served:
        raise InputError(
            f"{run.path} was made by `vftui serve`, so it has no fixed set of rollouts to rescore."
        )
    if run.status != "finished":
        raise InputError(f"{run.path} is {run.status}. Only a finished run can be rescored; resume it first.")
    if run.evals[1:] or run.evals[0].spec.get("episode"):
        raise InputError(
            f"{run.path} has several evals or agents. Score it again with `vftui resume --rerun-changed`."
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


async def _copy_traces(old: RunReader, sources: list[int], rollouts: int, writer: Writer) -> None:
    uid, again, collector = old.info().uid, [], GarbageCollector(writer.transact)
    for position, task_id in enumerate(sources):
        for row in old.rollouts_of([task_id]):
            [stored], rollout_id = old.attempt(row.id).traces, position * rollouts + row.number + 1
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
            again.append(rollout_id)
            await collector.add(recorder.size + _CHARS_A_ROW, concurrency=1)
    await writer.transact(*lifecycle.requeue(again))
