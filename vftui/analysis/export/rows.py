"""What names the origin of every exported row, and the table that CSV, Parquet and pandas share."""

from collections.abc import Callable, Iterator
from functools import cache

from vftui.analysis.export import annotations as annotated
from vftui.analysis.export.episodes import AgentTrace, agent_traces, has_env
from vftui.core.calls import TOKEN_BUCKETS, Usage
from vftui.core.text import Json, flatten
from vftui.store import annotations, codec
from vftui.store.filtering.fields import Fields
from vftui.store.queries import selection
from vftui.store.reader import RunReader

# LibreOffice long had 1,024 columns.
_MOST_TASK_COLUMNS = 500

# Fields of the registry, before the scores and after them.
_FIRST: dict[str, type] = {"task.key": str, "rollout": int, "attempt": int, "phase": str, "reward": float}
_THEN: dict[str, type] = {
    "stop_condition": str,
    "truncated": bool,
    "steered": bool,
    **dict.fromkeys(("error.phase", "error.type", "error.message"), str),
    "cause": str,
    "num_turns": int,
    "seconds": float,
    **dict.fromkeys(TOKEN_BUCKETS, int),
    **dict.fromkeys(("cost_usd", "judge_cost_usd"), float),
    "unmetered_calls": int,
}
# A run with an env has these too, each after `trace.`, before its scores and after them.
_TRACE_FIRST: dict[str, type] = {
    "number": int,
    "agent": str,
    "trainable": bool,
    "model": str,
    "phase": str,
    "reward": float,
}
_TRACE_THEN: dict[str, type] = {
    "stop_condition": str,
    "truncated": bool,
    **dict.fromkeys(("error.phase", "error.type", "error.message"), str),
    "num_turns": int,
    **dict.fromkeys(TOKEN_BUCKETS, int),
    **dict.fromkeys(("cost_usd", "judge_cost_usd"), float),
    **dict.fromkeys(("last_reply", "info", "task"), str),
}


def origins(reader: RunReader) -> Callable[[int], Json]:
    """Return a function from an eval's id to its run, name, model, taskset and varied settings."""

    @cache  # Each is read when first met, since a live run can gain an eval.
    def origin(eval_id: int) -> Json:
        run = reader.info().only(eval_id)
        [info] = run.evals
        return {
            "run": run.id,
            "eval": info.name,
            "model": info.model,
            "taskset": info.taskset,
            "vary": info.vary,
        }

    return origin


class RolloutTable:
    """A row for each counted rollout, of the evals, tasks and annotations that the run had when the table was made.

    In a run with an env, each trace has a row. Only an episode's first holds the results of the rollout as a whole, so
    that their sums and means count each rollout once.
    """

    def __init__(self, reader: RunReader, chosen: bytes | None) -> None:
        self._reader, self._chosen = reader, chosen
        with reader.snapshot():
            self._run = reader.info()
            self._fields = Fields(reader, self._run)
            self._last_task = selection.last_task(reader)
            of_tasks = [f"task.data.{name}" for name in self._fields.of_tasks if name != "idx"]
            of_annotations, self._examples = annotated.columns(reader), annotations.examples(reader)
            self._has_env = any(has_env(each.config) for each in self._run.evals)
            scores = dict.fromkeys(selection.trace_scores(reader) if self._has_env else (), float)
        self.columns: dict[str, type | None] = {
            "id": str,
            "task.idx": int,
            **_FIRST,
            **dict.fromkeys(("run", "eval", "model", "taskset"), str),
            **{f"vary.{key}": None for each in self._run.evals for key in each.vary},
            **dict.fromkeys(self._fields.scores, float),
            **of_annotations,
            **_THEN,
            "last_reply": str,
            "info": str,
        }
        """The type of each. One with None holds the user's own values, which may be of any type."""
        if self._has_env:
            self.columns |= {
                f"trace.{name}": kind for name, kind in (_TRACE_FIRST | scores | _TRACE_THEN).items()
            }
        self.columns |= {"task.data": str} if of_tasks[_MOST_TASK_COLUMNS:] else dict.fromkeys(of_tasks)

    def rows(self) -> Iterator[Json]:
        """Yield each row's values by column, one in memory at a time. What is not known may be absent."""
        reader, origin = self._reader, origins(self._reader)
        varied = {each.id: _varied(each.vary) for each in self._run.evals}
        configs = {each.id: each.config for each in self._run.evals}
        for row in reader.rollouts(self._chosen):
            if not row.counted or row.eval_id not in varied or row.task_id > self._last_task:
                continue
            with reader.snapshot():
                attempt, values = reader.attempt(row.id), self._fields.values([*_FIRST, *_THEN], row.id)
                if last := self._run.last_annotation:
                    values |= annotated.as_cells(annotations.of_rollout(reader, row.id, last))
            place = origin(row.eval_id) | varied[row.eval_id] | _of_task(attempt.task.data)
            place |= {"id": attempt.trace.id, "task.idx": attempt.task.idx, "task.data": attempt.task.data}
            place |= {name: values[name] for name in ("task.key", "rollout", "attempt")}
            values |= flatten({"rewards": attempt.row.rewards, "metrics": attempt.row.metrics})
            values["error.message"] = attempt.row.error and attempt.row.error.message  # SQL cuts it at a NUL.
            values |= place | {"last_reply": attempt.trace.last_reply, "info": attempt.trace.info or None}
            if not self._has_env:
                yield values
                continue
            for each in agent_traces(attempt, configs[row.eval_id]):
                yield (place if each.number else values) | _of_trace(each)

    def own_values(self) -> Iterator[Json]:
        """Yield every value that a column of no fixed type can hold, an eval or a task at a time."""
        yield from (_varied(each.vary) for each in self._run.evals)
        yield from (annotated.as_cells([each]) for each in self._examples)
        yield from map(_of_task, selection.chosen_task_data(self._reader, self._chosen, self._last_task))


def _of_trace(each: AgentTrace) -> Json:
    trace = each.stored.trace
    usage, judged = trace.usage, Usage.aggregate(trace.extra_usage)
    cells = flatten(each.identity() | each.outcome()) | {
        "number": each.number,
        "num_turns": trace.num_turns,
        **dict(zip(codec.USAGE_COLUMNS, codec.usage_to_columns(usage), strict=True)),
        "judge_cost_usd": judged and judged.cost,
        "last_reply": trace.last_reply,
        "info": trace.info or None,
        "task": each.stored.task,
    }
    return {f"trace.{name}": value for name, value in cells.items()}


def _varied(vary: Json) -> Json:
    return {f"vary.{key}": value for key, value in vary.items()}


def _of_task(data: Json) -> Json:
    return {f"task.data.{name}": value for name, value in flatten(data).items()}
