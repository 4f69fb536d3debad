"""A run's results: whole, filtered, in groups, or followed while the run is live."""

import json
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any, TypeVar

from pydantic import TypeAdapter

from vftui.analysis.causes import Failures
from vftui.analysis.summary import Breakdown, Group, Summary
from vftui.analysis.task_models import TaskModel, task_models_by_eval
from vftui.analysis.totals import Totals, add_sums
from vftui.core.errors import InputError
from vftui.core.text import from_json, to_json_text
from vftui.store.filtering import filters
from vftui.store.filtering.field import Field
from vftui.store.filtering.fields import Fields
from vftui.store.filtering.filters import Filter
from vftui.store.queries import aggregates, failures
from vftui.store.queries.aggregates import Sums
from vftui.store.queries.roles import role_sums
from vftui.store.reader import RunReader
from vftui.store.rows import RunInfo
from vftui.store.scans import scan_calls

T = TypeVar("T")

MOST_GROUPS = 20_000
# Rollouts that one query sums. SQLite sorts this many in memory, and a live run's changes are summed again in a moment.
ROLLOUTS_A_QUERY, ROLLOUTS_A_LIVE_QUERY = 10_000, 256
STORED_FROM_ROLLOUTS = 5_000
"""A run of this size keeps its summary as its engine ends."""
# Raise it whenever a summary comes to be computed differently, so that stored ones are computed again.
_METHOD = 6
_MOST_THREADS = 4


def summarise(reader: RunReader, where: Filter | None = None, in_full: bool = True) -> Summary:
    """The results of a run, or of the rollouts that a filter keeps.

    Unless they are `in_full`, they may lack times and causes, which makes format 1 far faster.
    """
    run = reader.info()
    if not where and (stored := _stored(reader, run)):
        return replace(stored, scan=scan_calls.spend(reader))
    fields = Fields(reader, run)
    totals, chosen = Totals(run), filters.select(fields, where)
    for sums in over_tasks(reader, lambda own, ids: _sums(own, run, ids, None, chosen, in_full)):
        add_sums(sums, lambda _: totals)
    summary = totals.summary(run, where.text if where else None)
    summary = replace(summary, scan=scan_calls.spend(reader, chosen))
    return _in_full(summary, fields, chosen) if in_full else summary


def _sums(
    reader: RunReader, run: RunInfo, tasks: range, by: Field | None, chosen: bytes | None, timed: bool = True
) -> list[Sums]:
    with reader.snapshot():
        return [
            *aggregates.sums(reader, run, tasks, by, chosen, timed),
            *role_sums(reader, run, tasks, by, chosen, timed),
        ]


def find_failures(fields: Fields, chosen: bytes | None = None) -> Failures:
    cause = fields.own["cause"]
    found = over_tasks(fields.reader, lambda own, tasks: failures.by_cause(own, cause, tasks, chosen))
    return Failures(fields, chain.from_iterable(found))


def _in_full(summary: Summary, fields: Fields, chosen: bytes | None) -> Summary:
    summary = _with_causes(summary, find_failures(fields, chosen))
    return _with_task_models(summary, task_models_by_eval(fields.reader, summary.run, chosen))


def _with_task_models(summary: Summary, by_eval: dict[int, list[TaskModel]]) -> Summary:
    found = dict.fromkeys(model for each in summary.run.evals for model in by_eval.get(each.id, ()))
    evals = [_with_task_models(each, by_eval) for each in summary.evals]
    return replace(summary, evals=evals, task_models=tuple(found))


def _with_causes(summary: Summary, failed: Failures) -> Summary:
    evals = [_with_causes(each, failed) for each in summary.evals]
    return replace(summary, evals=evals, causes=failed.causes([each.id for each in summary.run.evals]))


def break_down(reader: RunReader, name: str, where: Filter | None = None) -> Breakdown:
    """The results for each value of a field."""
    run = reader.info()
    fields = Fields(reader, run)
    field, chosen = fields.to_group_by(name), filters.select(fields, where)
    groups, whole, stored = (
        dict[str, Totals](),
        Totals(run),
        None if where else _stored(reader, run),
    )

    @cache
    def totals_of(listed: str | None) -> Totals:
        # By its JSON, since Python takes 1 and True for the same key.
        key = json.dumps(field.value_of(from_json(listed or "[null]")), sort_keys=True)
        if key not in groups and len(groups) == MOST_GROUPS:
            raise InputError(f"'{name}' has over {MOST_GROUPS:,} values. Use `vftui export` to see each.")
        return groups.setdefault(key, Totals(run, is_a_group=True))

    for sums in over_tasks(reader, lambda own, tasks: _sums(own, run, tasks, field, chosen)):
        add_sums(sums, totals_of)
        add_sums([] if stored else sums, lambda _: whole)
    found = (Group(json.loads(key), totals.summary(run)) for key, totals in groups.items())
    ordered = sorted(
        (group for group in found if group.summary.rollouts.total), key=lambda g: value_order(g.value)
    )
    summary = stored or _in_full(whole.summary(run, where.text if where else None), fields, chosen)
    return Breakdown(field.name, replace(summary, scan=scan_calls.spend(reader, chosen)), ordered)


def over_tasks(reader: RunReader, query: Callable[[RunReader, range], T]) -> Iterator[T]:
    """Run a query for each range of tasks in turn. A large run is read on several cores, each with its connection."""
    ranges = aggregates.ranges_of(reader, aggregates.tasks_with(reader, ROLLOUTS_A_QUERY))
    # The views of format 1 call into Python, where threads would only wait for each other.
    # On a read-only disk, each connection to a crashed run would need a copy of it.
    threads = min(len(ranges), os.cpu_count() or 1, _MOST_THREADS)
    if threads < 2 or reader.is_format_1 or reader.info().status == "crashed":
        yield from (query(reader, tasks) for tasks in ranges)
        return
    with ExitStack() as stack:
        pool, running = stack.enter_context(ThreadPoolExecutor(threads + 1)), deque[Future[T]]()
        readers = [reader, *(stack.enter_context(RunReader(reader.folder)) for _ in range(threads))]
        for number, tasks in enumerate(ranges):
            running.append(pool.submit(query, readers[number % len(readers)], tasks))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (each.result() for each in running)


def summary_to_store(reader: RunReader) -> str | None:
    """Return the summary that an engine stores as a large run ends, so that its results then show at once."""
    if aggregates.count_rollouts(reader) < STORED_FROM_ROLLOUTS:
        return None
    state, summary = _state(reader, reader.info()), summarise(reader)
    tables = [
        _adapter().dump_python(each, mode="json", exclude={"run", "evals"})
        for each in (summary, *summary.evals)
    ]
    return to_json_text({"of": state, "summaries": tables})


class SummaryFollower:
    """Keeps a summary up to date. While the run is live, only the tasks that have changed are summed again."""

    def __init__(self, reader: RunReader) -> None:
        self._reader = reader
        self._latest: Summary | None = None
        self._seq = -1
        self._sums: dict[range, list[Sums]] = {}
        self._totals: Totals | None = None
        self._size = 0

    def summary(self) -> Summary:
        """Return the current summary. It is the very same object for as long as nothing has changed."""
        # The status is read first, so that a run seen to be over has all of its rows in.
        reader, run, latest = self._reader, self._reader.info(), self._latest
        seq = reader.last_change()
        if latest and latest.run.started != run.started:  # A resume may move pass_threshold.
            latest = self._totals = None
        if latest and seq == self._seq:
            if replace(run, heartbeat=latest.run.heartbeat if run.live else run.heartbeat) != latest.run:
                latest = latest.with_run(run)
        elif run.live or self._totals:
            latest = self._caught_up(run).summary(run)
        else:
            latest = summarise(reader).with_run(run)
        self._latest, self._seq = latest, seq
        return latest

    def _caught_up(self, run: RunInfo) -> Totals:
        totals, since = self._totals or Totals(run), self._seq if self._totals else None
        if since is None:
            self._sums, self._size = {}, aggregates.tasks_with(self._reader, ROLLOUTS_A_LIVE_QUERY)
        for tasks in aggregates.ranges_of(self._reader, self._size, since):
            sums = _sums(self._reader, run, tasks, None, None)
            add_sums(self._sums.get(tasks, []), lambda _: totals, sign=-1)
            add_sums(sums, lambda _: totals)
            self._sums[tasks] = sums
        self._totals = totals
        return totals


def _stored(reader: RunReader, run: RunInfo) -> Summary | None:
    if run.role:
        return None
    with suppress(ValueError, LookupError):
        if (kept := from_json(aggregates.stored_summary(reader) or "{}"))["of"] == _state(reader, run):
            runs = [run, *(run.only(each.id) for each in run.evals)]
            whole, *evals = (
                _adapter().validate_python(table | {"run": own, "evals": []})
                for table, own in zip(kept["summaries"], runs, strict=False)
            )
            return replace(whole, evals=evals)
    return None


def _state(reader: RunReader, run: RunInfo) -> list[float]:
    """Return all that a summary depends on. Any change to a rollout or its calls changes it, and so does a resume."""
    return [_METHOD, reader.last_change(), run.started, *(each.id for each in run.evals)]


@cache
def _adapter() -> TypeAdapter[Summary]:
    return TypeAdapter(Summary)


def value_order(value: Any) -> tuple[bool, bool, float, str]:
    """A sort key: numbers by size, also those that a CSV file gave as text, then other values, then None."""
    if isinstance(value, str) and len(value) < 20 and value.isdecimal():
        return False, False, int(value), value
    number = isinstance(value, int | float)
    return value is None, not number, value if number else 0, str(value)
