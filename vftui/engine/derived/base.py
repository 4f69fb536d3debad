"""The base classes of a rescoring, a regrade and a fork: they load the source's config and pair its tasks."""

import contextlib
import shlex
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from typing import ClassVar

from vftui.config.evals.grid import expand
from vftui.config.evals.saved import load_saved
from vftui.config.evals.specs import EvalSpec
from vftui.config.reading.aliases import normalise
from vftui.config.reading.file import ConfigFile
from vftui.config.reading.flags import parse_arguments
from vftui.config.reading.load import SavedRun
from vftui.config.run import RunConfig
from vftui.config.select import SelectConfig
from vftui.control.launch import EngineSpec
from vftui.core.errors import InputError
from vftui.core.text import Json, from_json
from vftui.engine.create import NewRun, check_output_folder, new_run_path
from vftui.engine.derived.copying import RolloutCopy
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.resume.changes import Change, changes_between, identity_of, stored_identity
from vftui.engine.resume.first_release import StoredDefaults
from vftui.engine.resume.task_pairing import TaskPairing, pair_with_stored
from vftui.engine.scheduling.scheduler import GarbageCollector
from vftui.store import lifecycle
from vftui.store.lifecycle import TaskEntry
from vftui.store.queries import resuming, scheduling
from vftui.store.reader import RunReader
from vftui.store.rows import BEATEN, WON, EvalInfo, RolloutRow, RunInfo
from vftui.store.run_folders.folder import RunFolder
from vftui.store.writer import Writer

_CHARS_A_ROW = 2000


class DerivedRun(NewRun):
    """A new run in which the first attempt at each rollout is a copy from another run, which is only read."""

    def __init__(self, spec: EngineSpec, source: str) -> None:
        self._spec = spec
        self._source = RunFolder(Path(source).absolute())
        self._arguments = parse_arguments(spec.arguments)
        self._flags = normalise(self._arguments.overrides)
        self._here = Path.cwd()

    def open_source(self, stack: AsyncExitStack) -> RunInfo:
        """Open the whole source, and go to its working directory, where its taskset's files are."""
        self._old = stack.enter_context(RunReader(self._source))
        whole = self._old.info()
        self._old_uid = whole.uid
        if Path(whole.cwd).is_dir():
            stack.enter_context(contextlib.chdir(whole.cwd))
        return whole

    def copy_of(self, row: RolloutRow) -> RolloutCopy:
        return RolloutCopy(self._old, self._old_uid, row)

    def saved_specs(self, whole: RunInfo, chosen: list[int], *new_models: str) -> list[EvalSpec]:
        """Every eval of the source, as its own config and the flags have it."""
        stored = [SavedRun(each.config, each.settings, each.spec) for each in whole.evals]
        return load_saved(self._source.config, self._arguments.overrides, stored, chosen, new_models)

    def set_run_keys(self, specs: list[EvalSpec]) -> None:
        """Give the new run a folder of its own, no race, and no name unless the flags give one."""
        for spec in specs:
            # Two runs of one name could not be told apart by it.
            spec.config.name, spec.config.race = spec.config.name if "name" in self._flags else None, False
        first = specs[0].config
        check_output_folder(first.output_dir)
        first.output_dir = first.output_dir or self._here / new_run_path(first)

    def new_rollouts(self, plans: list[EvalPlan], eval_id: int) -> Iterator[int]:
        """The ids of an eval's rollouts in the new run, in the order of their tasks."""
        assert plans[0].config.output_dir is not None
        with RunReader(RunFolder(plans[0].config.output_dir)) as new:
            return iter(resuming.rollout_ids(new, eval_id))


class CopiedRun(DerivedRun):
    """A derived run with every rollout of the source's chosen evals."""

    COMMAND: ClassVar[str]

    def __init__(self, spec: EngineSpec, source: str) -> None:
        super().__init__(spec, source)
        self._sources: dict[int, tuple[int, list[int]]] = {}
        """For each eval, its id in the old run, and that of each of its tasks."""
        self._identities: dict[int, Json] = {}

    def identity(self, plan: EvalPlan) -> Json:
        return self._identities[plan.id]

    async def copy(self, writer: Writer, row: RolloutRow, rollout_id: int) -> tuple[int, bool]:
        """Queue a rollout's first attempt. Returns its size, and whether another attempt is to follow."""
        raise NotImplementedError

    async def fill(self, writer: Writer, plans: list[EvalPlan]) -> None:
        await super().fill(writer, plans)
        collector = GarbageCollector(writer.transact)
        for plan in plans:
            (eval_id, tasks), ids, again = self._sources[plan.id], self.new_rollouts(plans, plan.id), []
            for task_id in tasks:
                for row in (row for row in self._old.rollouts_of([task_id]) if row.eval_id == eval_id):
                    size, is_due = await self.copy(writer, row, rollout_id := next(ids))
                    again += [rollout_id] * is_due
                    await collector.add(size + _CHARS_A_ROW, concurrency=1)
            await writer.transact(*lifecycle.requeue(again))

    def load(self, stack: AsyncExitStack) -> tuple[RunInfo, list[EvalSpec]]:
        """Open the source. Returns its chosen evals, and a spec for each from its config or from the user's."""
        words = self._arguments.words
        if len(words) > 1:
            raise InputError(
                f"{self.COMMAND} takes a run, at most one config file, and --KEY VALUE settings."
            )
        path = Path(words[0]).absolute() if words else None
        with RunReader(self._source.only(self._spec.evals)) as chosen:
            run = chosen.info()
            self._refuse_source(run, scheduling.has_unfinished(chosen))
        whole = self.open_source(stack)
        if path in (None, self._source.config):
            loaded = self.saved_specs(whole, self._spec.evals)
            specs = [loaded[each.id - 1] for each in run.evals]
        else:
            specs = _specs_named_as(run, expand([(ConfigFile.read(path), self._arguments.overrides)]))
        for spec, was in zip(specs, run.evals, strict=True):
            _keep_selection(spec.config, was.config, self._flags)
            spec.config.taskset._vftui_keep_chosen(was.config["taskset"])
            if spec.config.on_block == "score" and was.config.get("on_block") != "score":
                raise InputError(
                    "a blocked rollout has no finished trace to score. Score it in the run itself, with no new call "
                    f"to the agent's model: vftui resume {shlex.quote(run.address)} --on-block score"
                )
        self.set_run_keys(specs)
        self._defaults = StoredDefaults(self._old, specs[0].config)
        return run, specs

    def find_changes(self, plan: EvalPlan, stored: EvalInfo) -> list[Change]:
        """Note an eval's identity in the new run, and return how it differs from the stored one."""
        self._identities[plan.id] = identity = identity_of(plan) | self._defaults.marker
        return changes_between(self._defaults.spelt_out(stored_identity(stored, plan)), identity, plan)

    def pair_tasks(self, plan: EvalPlan, stored: EvalInfo) -> TaskPairing:
        """Find the old run's id of each task. One whose answer was corrected is still known by its idx and prompt."""
        tasks = resuming.tasks_of(self._old, stored.id)
        pairing = pair_with_stored(tasks, plan.tasks, resuming.next_task_id(self._old), self._old)
        by_id = {row["id"]: row["idx"] for row in tasks if row["counted"]}
        by_position = {position: task_id for task_id, position in pairing.positions.items()}
        spare = {idx: task_id for task_id, idx in by_id.items() if task_id not in pairing.positions}
        for position in (position for position, task_id in by_position.items() if task_id not in by_id):
            entry = plan.tasks.entry(position)
            task_id = spare.pop(entry.idx, None)
            if task_id is None or not asks_the_same(self._old.task(task_id).data, entry):
                raise InputError(
                    f"task {entry.idx} is new, or its prompt has changed, so the run has no trace for it. "
                    "Run it with `vftui resume --rerun-changed`."
                )
            by_position[position] = task_id
        self._sources[plan.id] = stored.id, [by_position[position] for position in range(len(plan.tasks))]
        return pairing

    def _refuse_source(self, run: RunInfo, has_unfinished: bool) -> None:
        run.refuse_if_imported(f"{self.COMMAND}d")
        if run.served:
            raise InputError(
                f"{run.path} was made by `vftui serve`, so it has no fixed set of rollouts to {self.COMMAND}."
            )
        if run.status != "finished" and (has_unfinished or run.live or not run.is_part):
            raise InputError(
                f"{run.address} is {run.status}. Only a finished run can be {self.COMMAND}d; resume it first."
            )
        if any(each.stop_reason in (BEATEN, WON) for each in run.evals):
            raise InputError(
                f"{run.address} was cut short by a race. Score it again with `vftui resume --rerun-changed`."
            )


def asks_the_same(stored: Json, entry: TaskEntry) -> bool:
    """Whether a task has the same prompt and system prompt as a stored one."""
    now = from_json(entry.data)
    return all(stored.get(name) == now.get(name) for name in ("prompt", "system_prompt"))


def refuse_other_changes(reason: str, changes: list[Change]) -> None:
    """Raise InputError if there are changes that the command cannot follow. `reason` starts the message."""
    if changes:
        raise InputError(
            f"{reason}: {'; '.join(change.description for change in changes)}. Give the run's own values, in the "
            f"config or with flags such as --{changes[0].name}. To try the new ones, use `vftui run`."
        )


def is_an_env_setting(change: Change, plan: EvalPlan) -> bool:
    """Whether a change is to one of an env's own settings, and not to a role's."""
    table, _, key = change.name.partition(".")
    return table == "env" and key.partition(".")[0] not in ("", "id", *plan.agents)


def refuse_unplayable(command: str, stored: EvalInfo) -> None:
    """Refuse an eval whose rollouts cannot be rebuilt in another run."""
    config, why = stored.config, ""
    roles = [role for role in (config.get("env") or {}).values() if isinstance(role, dict)]
    if config.get("executor", {}).get("type") == "server":
        why = "its rollouts were played by a server"
    elif any((each.get("client") or {}).get("type") == "train" for each in (config, *roles)):
        why = "its stored token ids would not fit results that differ"
    if why:
        raise InputError(f"cannot {command} the eval {stored.name}: {why}.")


def _specs_named_as(run: RunInfo, specs: list[EvalSpec]) -> list[EvalSpec]:
    """The evals of another config that have the names of the run's, in the run's order."""
    if len(specs) == len(run.evals) == 1:
        return specs
    by_name = {spec.full_name: spec for spec in specs}
    if missing := [each.name for each in run.evals if each.name not in by_name]:
        raise InputError(
            f"the config has no eval '{missing[0]}'. Give it all of the run's models, tasksets and [vary], also a "
            "model that `resume --add-model` added. Or leave the config out, and give your changes as flags."
        )
    return [by_name[each.name] for each in run.evals]


def _keep_selection(config: RunConfig, was: Json, flags: Json) -> None:
    """Select the run's own tasks. Flags such as `-n` may have chosen them, which the user's file knows nothing of."""
    config.num_rollouts = was["num_rollouts"]
    for key in {"num_tasks", "shuffle", "seed"} - flags.keys():
        setattr(config, key, was.get(key))
    if not flags.get("select"):
        config.select = SelectConfig.model_validate(was["select"]) if "select" in was else None
