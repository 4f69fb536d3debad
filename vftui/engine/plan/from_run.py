"""`--from RUN --where FILTER`: finds those tasks in each eval's taskset, and pins them in its config."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice

from vftui.config.evals.specs import EvalSpec
from vftui.config.reading.file import MAX_CONFIG_BYTES
from vftui.config.reading.load import to_table
from vftui.config.run import RunConfig
from vftui.config.select import FoundTasks, SelectConfig, pack_places
from vftui.core.errors import InputError
from vftui.core.formatting import count_of, some_of
from vftui.core.text import to_json_text
from vftui.engine.plan.fit import build_taskset
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.plan.same_tasks import Copies, find_other_run, same_tasks
from vftui.engine.plan.task_cache import checked, entry_of, loading
from vftui.store.filtering import filters
from vftui.store.filtering.fields import Fields
from vftui.store.lifecycle import TaskEntry
from vftui.store.other_runs import StoredTask, counted_tasks, temporary_run
from vftui.store.reader import RunReader
from vftui.store.rows import EvalInfo
from vftui.store.run_folders.folder import RunFolder
from vftui.tasks.selecting import numbered_tasks

log = logging.getLogger(__name__)

_MOST_GENERATED = 1_000_000


def with_found_tasks(specs: Sequence[EvalSpec]) -> list[EvalSpec]:
    """The evals, with the tasks that each takes from another run. One that takes none is left out."""
    kept, runs, size = [], dict[tuple[str, str], _OtherRun](), 0
    with ExitStack() as stack:
        for spec in specs:
            select = spec.config.select
            if not (select and select.from_run and select.is_open):
                kept.append(spec)
                continue
            if (asked := (select.from_run, select.where or "")) not in runs:
                runs[asked] = _OtherRun(stack, *asked, {each.taskset for each in specs})
            if found := runs[asked].find(spec):
                pinned = select.model_copy(update={"from_run": found.run, "found": found})
                kept.append(replace(spec, config=spec.config.model_copy(update={"select": pinned})))
                size += len(found.places)
        for run in runs.values():
            run.report_the_rest()
    if size > MAX_CONFIG_BYTES // 2:
        raise InputError("--from: that is too many tasks to save with so many evals. Split the run.")
    return kept


def check_found_tasks(plans: list[EvalPlan]) -> None:
    """Refuse a taskset that has other tasks at the places that were found. A resume compares its own tasks."""
    for plan in {id(plan.tasks): plan for plan in plans}.values():
        select = plan.config.select
        if not (select and select.from_run and select.found):
            continue
        entries = plan.tasks.entries()
        if len(plan.tasks) < select.found.tasks:
            taskset = build_taskset(plan.config)
            entries = (
                entry_of(checked(taskset, task)) for _, task in numbered_tasks(taskset, select.by_place())
            )
        with loading(plan.taskset):
            sources = _digest(entry.source for entry in entries)
        if sources != select.found.sources:
            raise InputError(
                f"taskset '{plan.spec.taskset}' no longer has the tasks that were chosen from {select.found.name} "
                "at the same places. If it has changed, choose them again with --from and --where. If it gives "
                "another order each time it is loaded, seed what is random in its load()."
            )


def place_of(config: RunConfig, theirs: RunFolder, task_id: int) -> int | None:
    """Where the config's taskset has a task of another run's eval, if it still does."""
    with RunReader(theirs) as reader, ExitStack() as stack:
        ours = _own_tasks(stack, config, reader)
        idx_at, idx = {task.id: task.idx for task in counted_tasks(ours)}, reader.task(task_id).idx
        copies = next((each for each in same_tasks(ours, reader) if task_id in each.theirs), None)
        if copies:
            return _one_for_each(copies, [idx], idx_at)[0]
        return next((place for place, own in idx_at.items() if own == idx), None)  # Its data has been mended.


def _digest(sources: Iterable[str]) -> str:
    """Hash the tasks' sources, whatever their order."""
    return f"{sum(int(source, 16) for source in sources) % 2**64:016x}"


class _OtherRun:
    """A stored run, and the rollouts in it that match a filter."""

    def __init__(self, stack: ExitStack, address: str, where: str, our_tasksets: set[str]) -> None:
        self._folder: RunFolder = find_other_run(address, "--from")
        reader = stack.enter_context(RunReader(self._folder))
        self._run, self._where, self._our_tasksets = reader.info(), where, our_tasksets
        try:
            fields, wanted = Fields(reader, self._run), filters.parse(where)
            self._chosen = filters.select(fields, wanted)
            self._is_by_results = filters.goes_by_results(fields, wanted)
        except InputError as error:
            raise InputError(f"--where: {error}") from None
        if not any(counted_tasks(reader, self._chosen)):
            matching = f" that matches '{where}'" if where else ""
            raise InputError(f"{self._run.address} has no rollout{matching}, so there is nothing to run.")
        if where and self._run.status != "finished":
            log.warning(
                "%s is %s, so only what it has done so far can match the filter.",
                self._run.address,
                self._run.status,
            )
        self._selections: dict[str, FoundTasks | None] = {}
        self._searched: set[int] = set()

    def find(self, spec: EvalSpec) -> FoundTasks | None:
        """An eval takes its tasks from the evals with its taskset's name, or else from those with none of ours."""
        table = to_table(spec.config)
        if (key := to_json_text([spec.taskset, table["taskset"], table["select"]])) not in self._selections:
            evals = [each for each in self._run.evals if each.taskset == spec.taskset]
            evals = evals or [each for each in self._run.evals if each.taskset not in self._our_tasksets]
            self._searched.update(each.id for each in evals)
            self._selections[key] = self._search(spec, evals)
        return self._selections[key]

    def report_the_rest(self) -> None:
        if not any(self._selections.values()):
            raise InputError(
                f"--from: the config has none of the tasks that were chosen from {self._run.address}, which ran "
                f"{self._run.taskset}. Give it the same data, and no [select] that leaves them out."
            )
        others = [each for each in self._run.evals if each.id not in self._searched]
        for taskset in dict.fromkeys(each.taskset for each in others):
            with RunReader(
                self._folder.only(each.id for each in others if each.taskset == taskset)
            ) as reader:
                if count := len({task.ref for task in counted_tasks(reader, self._chosen)}):
                    log.warning(
                        "left out: %s of %s, a taskset that the config does not have.",
                        count_of(count, "chosen task"),
                        taskset,
                    )

    def _search(self, spec: EvalSpec, evals: list[EvalInfo]) -> FoundTasks | None:
        places, missing, sources = set[int](), set[str](), ""
        if evals:
            with RunReader(self._folder.only(each.id for each in evals)) as theirs, ExitStack() as stack:
                if any(counted_tasks(theirs, self._chosen)):
                    ours = _own_tasks(stack, spec.config, theirs)
                    for each in evals:
                        self._pair(ours, each, places, missing)
                    sources = _digest(task.identity for task in counted_tasks(ours) if task.id in places)
        if missing:
            log.warning(
                "left out: %s chosen from %s, which %s no longer has or its [select] leaves out (%s).",
                count_of(len(missing), "task"),
                self._run.address,
                spec.taskset,
                some_of(sorted(missing, key=lambda ref: (len(ref), ref))),
            )
        if not places:
            if len(self._our_tasksets) > 1 or spec.variant:
                log.warning("left out: the evals of %s that have none of the chosen tasks.", spec.taskset)
            return None
        address = replace(self._run, path=str(self._folder.path.absolute())).address
        return FoundTasks(
            run=address,
            where=self._where,
            tasks=len(places),
            missing=len(missing),
            places=pack_places(places),
            sources=sources,
            by_results_of=self._run.with_the_same_replies if self._is_by_results else [],
        )

    def _pair(self, ours: RunReader, info: EvalInfo, places: set[int], missing: set[str]) -> None:
        """Add the places of one eval's chosen tasks, and the ids of those that have none."""
        with RunReader(self._folder.only([info.id])) as theirs:
            wanted = {task.id: (task.idx, task.ref) for task in counted_tasks(theirs, self._chosen)}
            idx_at: dict[int, int] = {}
            for copies in same_tasks(ours, theirs) if wanted else ():
                if indexes := [wanted.pop(each)[0] for each in copies.theirs if each in wanted]:
                    if copies.ours[1:]:
                        idx_at = idx_at or {task.id: task.idx for task in counted_tasks(ours)}
                    places.update(_one_for_each(copies, indexes, idx_at))
        missing.update(ref for _, ref in wanted.values())


def _one_for_each(copies: Copies, indexes: list[int], idx_at: dict[int, int]) -> list[int]:
    """As many of our copies of a task as were chosen, and if possible those with the same idx."""
    wanted = set(indexes)
    return sorted(copies.ours, key=lambda place: idx_at.get(place) not in wanted)[: len(indexes)]


def _own_tasks(stack: ExitStack, config: RunConfig, theirs: RunReader) -> RunReader:
    """The config's tasks by their places, as far as is needed to find all of the other run's."""
    # Loading settles some of a taskset's keys, which the run's own load must still find open.
    taskset = build_taskset(config.model_copy(update={"taskset": config.taskset.model_copy(deep=True)}))
    select = config.select or SelectConfig()
    select, table = SelectConfig(include=select.include, exclude=select.exclude), to_table(config)
    unseen = {hash((task.idx, task.identity)) for task in counted_tasks(theirs)}
    end = _enough_for(counted_tasks(theirs)) if taskset.INFINITE else None

    def entries() -> Iterator[tuple[int, TaskEntry]]:
        with loading(taskset):
            for place, task in islice(numbered_tasks(taskset, select), end):
                yield place, (entry := entry_of(checked(taskset, task)))
                unseen.difference_update(hash((entry.idx, each)) for each in (entry.source, entry.key))
                if not unseen:
                    break
        table["taskset"] = to_table(taskset.config)

    return stack.enter_context(temporary_run(entries(), table))


def _enough_for(tasks: Iterator[StoredTask]) -> int:
    """How many tasks of an infinite taskset to look through. An idx is usually a place, but need not be."""
    indexes = [task.idx for task in tasks]
    return max(len(indexes), *(idx + 1 if idx < _MOST_GENERATED else 0 for idx in indexes))
