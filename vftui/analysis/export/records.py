"""The JSON record of a rollout, and the list of formats that are written from a run's rollouts."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from vftui.analysis.export.annotations import as_record
from vftui.analysis.export.atif import Images, trajectories
from vftui.analysis.export.csv import csv_lines
from vftui.analysis.export.episodes import AgentTrace, agent_traces, configs, error_record, has_env
from vftui.analysis.export.parquet import parquet_chunks
from vftui.analysis.export.rows import origins
from vftui.analysis.export.train import training_samples
from vftui.analysis.figures import usage_json
from vftui.analysis.summary import SCHEMA_VERSION
from vftui.core.calls import ModelCall
from vftui.core.messages import to_dict
from vftui.core.text import Json, json_line
from vftui.core.traces.trace import Trace
from vftui.store import annotations
from vftui.store.filtering.fields import Fields
from vftui.store.reader import RunReader
from vftui.store.rows import StoredAttempt, rollout_name, trace_name


def rollout_records(reader: RunReader, chosen: bytes | None = None) -> Iterator[Json]:
    live, origin, config = reader.info().live, origins(reader), configs(reader)
    # Each is made when first met, since a live run can gain an eval.
    fields = cache(lambda eval_id: Fields(reader, reader.info().only(eval_id)))
    for row in (row for row in reader.rollouts(chosen) if row.counted):
        with reader.snapshot():
            attempt, found = reader.attempt(row.id), fields(row.eval_id).values(["steered", "cause"], row.id)
            said = as_record(annotations.of_rollout(reader, row.id))
        yield _record(attempt, config(row.eval_id), origin(row.eval_id), found | said, live)


def _record(attempt: StoredAttempt, config: Json, origin: Json, findings: Json, live: bool) -> Json:
    """A line of the JSON Lines export. It holds the first trace, and under `traces` all those of an episode."""
    row, task, trace = attempt.row, attempt.task, attempt.trace
    is_episode = has_env(config) or attempt.traces[1:]
    several = [_agent_record(each) for each in agent_traces(attempt, config)] if is_episode else []
    return {
        "schema_version": SCHEMA_VERSION,
        "id": trace.id,
        **origin,
        "task": {"idx": task.idx, "key": task.key, "data": task.data},
        "rollout": row.number,
        "attempt": row.attempt,
        "phase": row.phase,
        "reward": row.reward,
        "rewards": row.rewards,
        "metrics": row.metrics,
        "usage": usage_json(row, live),
        "error": error_record(row.error),
        "stop_condition": row.stop_condition,
        "truncated": row.truncated,
        **findings,
        "timing": row.timing.to_json(),
        "num_turns": row.turns,
        "num_branches": row.branches,
        **_trace_record(trace),
        **({"traces": several} if several else {}),
    }


def _agent_record(each: AgentTrace) -> Json:
    trace = each.stored.trace
    return {
        "id": trace.id,
        **each.identity(),
        "task": each.stored.task,
        **each.outcome(),
        "timing": trace.timing.to_json(),
        "num_turns": trace.num_turns,
        "num_branches": trace.num_branches,
        **_trace_record(trace),
    }


def _trace_record(trace: Trace[Any, Any]) -> Json:
    calls = sorted([*trace.calls, *trace.judge_calls], key=lambda call: call.number)
    return {
        "last_reply": trace.last_reply,
        "scores": {
            name: {"score": score, "weight": weight} for name, (score, weight) in trace.scores().items()
        },
        "info": trace.info,
        "nodes": [node.to_json() for node in trace.nodes],
        "calls": [call.to_json() for call in calls],
        "judges": [_judge_record(call) for call in trace.judge_calls],
        "interventions": [each.to_json() for each in trace.interventions],
        **trace.rewrites(),
        "logs": [{"time": entry.time, "source": entry.source, "text": entry.text} for entry in trace.logs],
    }


def _judge_record(call: ModelCall) -> Json:
    """One question put to a judge. Its tokens and cost are in `calls`."""
    return {
        "name": call.label,
        "model": call.model,
        "prompt": [to_dict(message) for message in call.prompt or ()],
        "verdict": call.reply and call.reply.content,
        "reasoning": call.reply and call.reply.reasoning_content,
        "error": call.to_json()["error"],
    }


def attempts(reader: RunReader, chosen: bytes | None = None) -> Iterator[StoredAttempt]:
    """The counted attempt of each rollout, one in memory at a time."""
    return (reader.attempt(row.id) for row in reader.rollouts(chosen) if row.counted)


def _atif(reader: RunReader, chosen: bytes | None) -> Iterator[bytes]:
    origin, config = origins(reader), configs(reader)
    for attempt in attempts(reader, chosen):
        eval_id = attempt.row.eval_id
        yield from map(json_line, trajectories(attempt, config(eval_id), origin(eval_id), None))


def atif_files(reader: RunReader, chosen: bytes | None) -> Iterator[tuple[str, bytes]]:
    """A folder for each trace, with its trajectory and its images: each file's relative path and bytes."""
    origin, config = origins(reader), configs(reader)
    for attempt in attempts(reader, chosen):
        images, row = Images(), attempt.row
        rollout = rollout_name(row.eval_id, str(attempt.task.id), row.number)
        for number, each in enumerate(
            trajectories(attempt, config(row.eval_id), origin(row.eval_id), images)
        ):
            for name, data in (*images.items(), ("trajectory.json", json_line(each))):
                yield f"{trace_name(rollout, number)}/{name}", data
            images.clear()


FORMATS: dict[str, Callable[[RunReader, bytes | None], Iterator[bytes]]] = {
    "jsonl": lambda reader, chosen: map(json_line, rollout_records(reader, chosen)),
    "csv": csv_lines,
    "parquet": parquet_chunks,
    "train": lambda reader, chosen: map(json_line, training_samples(reader, chosen)),
    "atif": _atif,
}
