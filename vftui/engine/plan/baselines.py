"""Reads the replies that a judge compares with from another run, before any call, and holds them on disk."""

import hashlib
import logging
import shlex
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, closing
from dataclasses import replace

from vftui.config.evals.specs import EvalSpec
from vftui.config.plugins import BaselineJudgeConfig, baseline_judges_in
from vftui.config.reading.load import to_table
from vftui.core.errors import InputError
from vftui.core.formatting import count_of, some_of
from vftui.core.text import to_json
from vftui.core.timing import Phase
from vftui.engine.plan.same_tasks import find_other_run, same_tasks
from vftui.engine.plan.task_cache import TaskCache
from vftui.store.other_runs import temporary_run
from vftui.store.reader import RunReader
from vftui.store.rows import RolloutRow, RunInfo
from vftui.store.run_folders.folder import RunFolder
from vftui.tasks.judges.context import BaselineReply
from vftui.tasks.judges.pairwise import reply_text
from vftui.tasks.spool import PickleList

log = logging.getLogger(__name__)


class Baseline:
    """For each of an eval's tasks, by its position, as many of another run's replies as the eval has rollouts."""

    def __init__(self, tasks: int, rollouts: int) -> None:
        self.tasks, self.rollouts = tasks, rollouts
        self._records = PickleList()
        self._record_at = array("q", [-1]) * tasks

    def close(self) -> None:
        self._records.close()

    def add(self, position: int, replies: list[BaselineReply]) -> None:
        self._record_at[position] = len(self._records)
        self._records.append(replies)

    def reply(self, position: int, number: int) -> BaselineReply | None:
        """The reply that the rollout with this number is compared with. Too few are used again, in turn."""
        replies = self._replies(position)
        return replies[number % len(replies)] if replies else None

    def missing(self) -> Iterator[int]:
        return (position for position, record in enumerate(self._record_at) if record < 0)

    def digest(self, tasks: int, rollouts: int) -> str:
        """A hash of the replies that a run of this size uses, so that a run which grows can still check them."""
        content = hashlib.sha256()
        for position in range(min(tasks, self.tasks)):
            content.update(to_json([reply.text for reply in self._replies(position)[:rollouts]]))
        return content.hexdigest()[:32]

    def _replies(self, position: int) -> list[BaselineReply]:
        record = self._record_at[position]
        return [] if record < 0 else list(self._records[record])


def read_baselines(
    stack: ExitStack | AsyncExitStack, spec: EvalSpec, tasks: TaskCache
) -> dict[str, Baseline]:
    """By the name of each judge that has one. Its `baseline` is rewritten to name that very eval for good."""
    config, baselines = spec.config, dict[str, Baseline]()
    if config.executor.type == "server":
        raise InputError(
            "a judge with a baseline cannot run on a server. Add it with `vftui rescore` afterwards."
        )
    with temporary_run(enumerate(tasks.entries()), to_table(config)) as ours:
        for judge in baseline_judges_in(config.taskset):
            baseline = stack.enter_context(closing(Baseline(len(tasks), config.num_rollouts)))
            with RunReader(folder := _one_eval(judge, spec.taskset)) as theirs:
                run = theirs.info()
                _read_replies(baseline, judge, tasks, ours, theirs)
            _check_missing(baseline, judge, tasks, run)
            judge.baseline = f"{folder.path.absolute()}:{run.evals[0].name}"
            baselines[judge.key] = baseline
    return baselines


def _one_eval(judge: BaselineJudgeConfig, taskset: str) -> RunFolder:
    """Of several evals, the only one that ran this taskset is the one that is meant."""
    folder = find_other_run(judge.baseline, f"the baseline of judge '{judge.key}'")
    with RunReader(folder) as reader:
        run = reader.info()
    evals = [each for each in run.evals if each.taskset == taskset] or run.evals
    if evals[1:]:
        example = replace(run, evals=(evals[0],), is_part=True).address
        raise InputError(
            f"the baseline of judge '{judge.key}' must be one eval, and {run.address} has {len(evals)}. "
            f"Name one, such as {example}."
        )
    return folder.only([evals[0].id]) if run.evals[1:] else folder


def _read_replies(
    baseline: Baseline, judge: BaselineJudgeConfig, tasks: TaskCache, ours: RunReader, theirs: RunReader
) -> None:
    pairs, empty = same_tasks(ours, theirs), 0
    with theirs.snapshot():  # The run may be live.
        for copies in pairs:
            rows = list(filter(_has_its_reply, theirs.rollouts_of(copies.theirs)))
            by_ref = defaultdict[str, list[RolloutRow]](list)
            for row in rows:
                by_ref[row.task_ref].append(row)
            for position in copies.ours if rows else ():
                # Rows that ask the same may differ in a column that a tool reads, so the same row comes first.
                own = by_ref.get(str(tasks.entry(position).idx), rows) if len(by_ref) > 1 else rows
                replies = [
                    BaselineReply(row.name, reply_text(theirs.attempt(row.id).trace, judge))
                    for row in own[: baseline.rollouts]
                ]
                baseline.add(position, replies)
                empty += sum(not reply.text for reply in replies)
    if empty:
        log.warning(
            "the baseline of judge '%s' gave an empty reply in %s, which any other reply beats.",
            judge.key,
            count_of(empty, "rollout"),
        )


def _has_its_reply(row: RolloutRow) -> bool:
    """A rollout whose scoring failed had finished its reply."""
    failed_in = row.error.phase if row.phase is Phase.ERROR and row.error else None
    return row.phase is Phase.SUCCESS or failed_in == Phase.SCORING


def _check_missing(baseline: Baseline, judge: BaselineJudgeConfig, tasks: TaskCache, run: RunInfo) -> None:
    if not (missing := list(baseline.missing())):
        return
    named = some_of([str(tasks.entry(position).idx) for position in missing[:8]], total=len(missing))
    said = (
        f"{run.address}, the baseline of judge '{judge.key}', has no reply to {len(missing):,} of the "
        f"{count_of(len(tasks), 'task')} (idx {named})."
    )
    address = shlex.quote(run.address)
    if len(missing) == len(tasks):
        raise InputError(
            f"{said} It ran {run.taskset} and is {run.status}. Name a run that has answered them."
        )
    if not judge.allow_missing:
        raise InputError(
            f"{said} Complete it with `vftui resume {address}`, or run only the tasks that it has answered with "
            f"`--from {address} --where phase:success`. With allow_missing = true in the judge's table, the "
            "rollouts of the others are errors."
        )
    log.warning("%s Their rollouts are errors, and stay out of the win rate.", said)
