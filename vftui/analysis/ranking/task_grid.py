"""How each of several evals did on each task of one taskset, in about ten bytes for a task of an eval."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from itertools import chain

from vftui.analysis.comparing import pairing
from vftui.analysis.comparing.pairing import TaskMeans
from vftui.analysis.results import over_tasks
from vftui.core.traces.trace import SAME_WITHIN
from vftui.store.queries.task_outcomes import ERRORED, FAILED, PASSED, UNREWARDED, task_outcomes
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder


class Outcome(IntEnum):
    """How one eval did on one task. Rollouts that errored count only if none has a reward."""

    PASS = 0
    PARTLY = 1
    """Some of its rollouts pass, and some fail."""
    FAIL = 2
    ERROR = 3
    NO_REWARD = 4
    NOT_RUN = 5


class Kind(StrEnum):
    """How the evals that scored a task agree on it. The grid lists the kinds in this order."""

    DISAGREE = "disagree"
    ALL_FAIL = "all fail"
    ALL_PARTLY = "all partly"
    ALL_PASS = "all pass"
    UNDECIDED = "undecided"
    """Fewer than two have scored it."""


_AGREED = {Outcome.FAIL: Kind.ALL_FAIL, Outcome.PARTLY: Kind.ALL_PARTLY, Outcome.PASS: Kind.ALL_PASS}
_NO_TASK = -1


@dataclass(frozen=True, slots=True)
class Column:
    """One eval. `task_ids` and `outcomes` have an item for every task of the grid."""

    folder: RunFolder
    task_ids: "array[int]"
    outcomes: bytes
    copies: dict[int, list[int]]

    def tasks_at(self, task: int) -> list[int]:
        """The ids that a task of the grid has in this eval: none, one, or more if it has copies."""
        first = self.task_ids[task]
        return [] if first == _NO_TASK else [first, *self.copies.get(first, ())]


@dataclass(frozen=True, slots=True, eq=False)
class TaskGrid:
    """The outcome of each eval on each task. A task is known by its place in the columns."""

    columns: list[Column]
    kinds: dict[Kind, "array[int]"]
    """The tasks of each kind. Those that came out alike stand together, and the most even split comes first."""
    with_errors: "array[int]"
    """The tasks that some eval has only errors for."""
    order: "array[int]"
    """Every task, kind by kind."""

    def outcomes(self, task: int) -> list[Outcome]:
        return [Outcome(column.outcomes[task]) for column in self.columns]

    def first_with(self, task: int) -> Column:
        return next(column for column in self.columns if column.tasks_at(task))

    def task_of(self, folder: RunFolder, task_id: int) -> int | None:
        """The task of the grid that an eval knows by this id."""
        for column in (column for column in self.columns if column.folder == folder):
            first = next((first for first, copies in column.copies.items() if task_id in copies), task_id)
            with suppress(ValueError):
                return column.task_ids.index(first)
        return None


def read_grid(folders: Sequence[RunFolder]) -> TaskGrid:
    """Read the grid of these folders, each narrowed to one eval. Tasks pair as they do in a comparison."""
    with ExitStack() as stack:
        evals = pairing.read_tasks([stack.enter_context(RunReader(folder)) for folder in folders])
        columns = [
            Column(folder, ids, _outcomes(tasks, ids), tasks.copies)
            for folder, tasks, ids in zip(folders, evals, _in_step(evals), strict=True)
        ]
    alike: defaultdict[bytes, array[int]] = defaultdict(lambda: array("i"))
    for task, pattern in enumerate(map(bytes, zip(*(column.outcomes for column in columns), strict=True))):
        alike[pattern].append(task)
    kinds, with_errors = {kind: array("i") for kind in Kind}, array("i")
    for pattern in sorted(alike, key=lambda pattern: (_unevenness(pattern), pattern)):
        kinds[kind_of(pattern)] += alike[pattern]
        if Outcome.ERROR in pattern:
            with_errors += alike[pattern]
    return TaskGrid(columns, kinds, with_errors, array("i", chain.from_iterable(kinds.values())))


def kind_of(outcomes: Sequence[int]) -> Kind:
    scored = [outcome for outcome in outcomes if outcome in _AGREED]
    if len(scored) < min(2, len(outcomes)):
        return Kind.UNDECIDED
    return Kind.DISAGREE if len(set(scored)) > 1 else _AGREED[Outcome(scored[0])]


def _unevenness(pattern: bytes) -> tuple[int, int]:
    passes, partly, fails = map(pattern.count, (Outcome.PASS, Outcome.PARTLY, Outcome.FAIL))
    return -min(passes, fails), -(passes + partly + fails)


def _in_step(evals: list[TaskMeans]) -> list["array[int]"]:
    """Each eval's id for every task that any of them has. Evals with the same ids share one array."""
    if all(tasks.keys == evals[0].keys for tasks in evals):
        found = [tasks.ids for tasks in evals]
    else:
        keys = dict.fromkeys(chain.from_iterable(tasks.each_key() for tasks in evals))
        owns = (dict(zip(tasks.each_key(), tasks.ids, strict=True)) for tasks in evals)
        found = [array("q", [own.get(key, _NO_TASK) for key in keys]) for own in owns]
    return [found[found.index(ids)] for ids in found]


def _outcomes(tasks: TaskMeans, ids: "array[int]") -> bytes:
    pass_from = tasks.reader.info().config["pass_threshold"] - SAME_WITHIN
    parts = over_tasks(tasks.reader, lambda reader, some: task_outcomes(reader, some, pass_from))
    bits = defaultdict(int, chain.from_iterable(parts))
    for first, copies in tasks.copies.items():
        for copy in copies:
            bits[first] |= bits[copy]
    return bytes(map(bits.__getitem__, ids)).translate(bytes(map(_outcome_of, range(256))))


def _outcome_of(bits: int) -> Outcome:
    if bits & PASSED:
        return Outcome.PARTLY if bits & FAILED else Outcome.PASS
    others = {FAILED: Outcome.FAIL, ERRORED: Outcome.ERROR, UNREWARDED: Outcome.NO_REWARD}
    return next((outcome for bit, outcome in others.items() if bits & bit), Outcome.NOT_RUN)
