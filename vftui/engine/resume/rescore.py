"""Scores a run's stored traces again, as a new run. The agent is not called, and the old run is only read."""

import contextlib
import logging
import shlex
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from vftui.config.aliases import normalise
from vftui.config.flags import parse_arguments
from vftui.config.load import SavedRun, load_config
from vftui.config.run import RunConfig
from vftui.config.select import SelectConfig
from vftui.control.launch import EngineSpec
from vftui.core.errors import InputError
from vftui.core.text import Json, from_json
from vftui.engine.engine import Engine
from vftui.engine.open import Assembly, StartupCallbacks, check_output_folder, create_run, new_run_path
from vftui.engine.plan.plan import Plan, planned
from vftui.engine.resume.changes import (
    MARKING,
    Change,
    TaskMatch,
    changes_between,
    identity_of,
    match_tasks,
    stored_identity,
)
from vftui.engine.resume.first_release import StoredDefaults
from vftui.engine.resume.restoring import check_rescoring
from vftui.engine.resume.stored_scoring import Rescoring, stored_inputs
from vftui.store import lifecycle
from vftui.store.folder import RunFolder
from vftui.store.reader import RunReader
from vftui.store.recorder import Recorder
from vftui.store.rows import RESCORED_FROM
from vftui.store.scoring_inputs import LOSSY
from vftui.store.writer import Writer

log = logging.getLogger(__name__)

_CHARS_A_COMMIT = 1 << 20
_CHARS_A_ROW = 2000
_LOSSY = f"SELECT DISTINCT value FROM rollouts, json_each(scoring, '$.{LOSSY}') WHERE counted"


@contextlib.asynccontextmanager
async def open_rescored_run(spec: EngineSpec, listener: StartupCallbacks) -> AsyncIterator[Engine]:
    assert spec.rescore is not None
    source, arguments = RunFolder(Path(spec.rescore).absolute()), parse_arguments(spec.arguments)
    if len(arguments.words) > 1:
        raise InputError("rescore takes a run, at most one config file, and --KEY VALUE settings.")
    path = Path(arguments.words[0]).absolute() if arguments.words else source.config
    async with contextlib.AsyncExitStack() as stack:
        assembly = Assembly(stack, listener)
        old = stack.enter_context(RunReader(source))
        run, [(cwd,)] = old.info(), old.query("SELECT cwd FROM run")
        if run.served:
            raise InputError(
                f"{run.path} was made by `vftui serve`, so it has no fixed set of rollouts to rescore."
            )
        if run.status != "finished":
            raise InputError(
                f"{run.path} is {run.status}. Only a finished run can be rescored; resume it first."
            )
        runs = Path.cwd()
        if Path(cwd).is_dir():
            stack.enter_context(contextlib.chdir(cwd))
        saved = SavedRun(run.config, run.settings) if path == source.config else None
        config = load_config(path, arguments.overrides, saved)
        _keep_selection(config, run.config, normalise(arguments.overrides))
        check_output_folder(config.output_dir)
        config.output_dir = config.output_dir or runs / new_run_path(config)
        if config.on_block == "score" != run.config.get("on_block"):
            raise InputError(
                "a blocked rollout has no finished trace to score. Score it in the run itself, with no new call to "
                f"the agent's model: vftui resume {shlex.quote(run.path)} --on-block score"
            )
        defaults = StoredDefaults(old, config)
        plan = stack.enter_context(planned(config, "judges"))
        identity = identity_of(plan) | defaults.marker
        was = defaults.spelt_out(stored_identity(old, plan))
        changes, match = changes_between(was, identity, plan), match_tasks(old, plan.tasks)
        if (
            config.harness.runtime.type == "auto"
        ):  # No runtime is started, and the run stored the one it chose.
            changes = [change for change in changes if change.name != "harness.runtime.type"]
        _refuse_other_changes(changes)
        check_rescoring(plan, {name for (name,) in old.query(_LOSSY)}, run.path)
        sources = _source_tasks(old, plan, match)
        if not (changes or match.describe() or arguments.words or was.get(MARKING) != identity[MARKING]):
            log.warning(
                "no change to the scoring was found. Rescore reads the run's own config; "
                "to use yours: vftui rescore %s CONFIG",
                shlex.quote(run.path),
            )
        await assembly.connect(plan, with_agent=False)
        copy = partial(_copy_traces, old, sources, config.num_rollouts)
        writer, reader = await create_run(assembly, plan, identity | {RESCORED_FROM: run.id}, copy)
        yield await assembly.engine(
            writer, reader, range(len(plan.tasks)), rescoring=partial(Rescoring, reader)
        )


def _keep_selection(config: RunConfig, was: Json, flags: Json) -> None:
    """Flags such as `-n` may have chosen the run's tasks, and the user's config file knows nothing of them."""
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


def _source_tasks(old: RunReader, plan: Plan, match: TaskMatch) -> list[int]:
    """The old run's id of each task. One whose answer was corrected is still known by its idx and prompt."""
    by_position = {position: task_id for task_id, position in match.positions.items()}
    counted = "SELECT DISTINCT t.id, t.idx FROM tasks t JOIN rollouts r ON r.task_id = t.id WHERE r.counted"
    by_id = dict(map(tuple, old.query(counted)))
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
    uid, again, queued = old.info().uid, [], 0
    for position, task_id in enumerate(sources):
        query = "SELECT id FROM rollouts WHERE task_id = ? AND counted ORDER BY number"
        for number, (source_id,) in enumerate(old.query(query, task_id)):
            stored, rollout_id = old.attempt(source_id), position * rollouts + number + 1
            trace, row = stored.trace, stored.row
            calls = sorted([*trace.calls, *trace.judge_calls], key=lambda call: call.number)
            trace.calls, trace.judge_calls = [], []
            recorder = Recorder(writer, rollout_id, 1, trace)
            recorder.scoring_inputs.inherited = stored_inputs(old, source_id, row.attempt)
            for call in calls:
                recorder.begin_call(replace(call, replay_of=f"{uid}:{row.attempt}.{call.number}"))
            recorder.phase = row.phase
            recorder.save()
            if row.resampled:
                writer.put(lifecycle.SET_RESAMPLED, rollout_id, (rollout_id,))
            again.append(rollout_id)
            queued += recorder.size + _CHARS_A_ROW
            if queued > _CHARS_A_COMMIT:
                await writer.transact()
                queued = 0
    await writer.transact(*lifecycle.requeue(again))
