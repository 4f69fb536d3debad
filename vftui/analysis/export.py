"""A run's rollouts, in formats for other tools."""

import re
from collections.abc import Callable, Iterator

from vftui.analysis.export_atif import Images, trajectory
from vftui.analysis.export_csv import csv_lines
from vftui.analysis.export_train import training_samples
from vftui.analysis.summary import SCHEMA_VERSION
from vftui.core.text import Json, to_json
from vftui.store.reader import RunReader
from vftui.store.rows import StoredAttempt


def rollout_record(attempt: StoredAttempt, live: bool) -> Json:
    row, task, trace = attempt.row, attempt.task, attempt.trace
    calls = sorted([*trace.calls, *trace.judge_calls], key=lambda call: call.number)
    return {
        "schema_version": SCHEMA_VERSION,
        "id": trace.id,
        "task": {"idx": task.idx, "key": task.key, "data": task.data},
        "rollout": row.number,
        "attempt": row.attempt,
        "phase": row.phase,
        "reward": row.reward,
        "rewards": row.rewards,
        "metrics": row.metrics,
        "usage": {"agent": row.agent.to_json(live), "judge": row.judge.to_json(live)},
        "error": row.error
        and {"phase": row.error.phase, "type": row.error.type, "message": row.error.message},
        "stop_condition": row.stop_condition,
        "truncated": row.truncated,
        "timing": row.timing.to_json(),
        "last_reply": trace.last_reply,
        "num_turns": row.turns,
        "num_branches": row.branches,
        "info": trace.info,
        "nodes": [node.to_json() for node in trace.nodes],
        "calls": [call.to_json() for call in calls],
        "logs": [{"time": entry.time, "source": entry.source, "text": entry.text} for entry in trace.logs],
    }


def attempts(reader: RunReader) -> Iterator[StoredAttempt]:
    """The counted attempt of each rollout, one in memory at a time."""
    return (reader.attempt(row.id) for row in reader.rollouts() if row.counted)


def json_line(value: object) -> bytes:
    """Characters that some readers take for a line's end, or a terminal for a command, are escaped."""
    line = to_json(value)
    for pattern in _UNSAFE:
        line = pattern.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), line)
    return line + b"\n"


def _jsonl(reader: RunReader) -> Iterator[bytes]:
    live = reader.info().live
    return (json_line(rollout_record(attempt, live)) for attempt in attempts(reader))


def _atif(reader: RunReader) -> Iterator[bytes]:
    config = reader.info().config
    return (json_line(trajectory(attempt, config)) for attempt in attempts(reader))


def atif_files(reader: RunReader) -> Iterator[tuple[str, bytes]]:
    """A folder for each rollout, with its trajectory and its images: each file's relative path and bytes."""
    config = reader.info().config
    for attempt in attempts(reader):
        images: Images = {}
        document = json_line(trajectory(attempt, config, images))
        for name, data in (*images.items(), ("trajectory.json", document)):
            yield f"{attempt.task.id}-{attempt.row.number}/{name}", data


# U+007F to U+009F, U+2028 and U+2029, in UTF-8. A pattern that starts with a fixed byte is searched for fastest.
_UNSAFE = [re.compile(pattern) for pattern in (rb"\x7f", rb"\xc2[\x80-\x9f]", rb"\xe2\x80[\xa8\xa9]")]

FORMATS: dict[str, Callable[[RunReader], Iterator[bytes]]] = {
    "jsonl": _jsonl,
    "csv": csv_lines,
    "train": lambda reader: map(json_line, training_samples(reader)),
    "atif": _atif,
}
