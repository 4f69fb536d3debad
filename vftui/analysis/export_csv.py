"""A run as CSV, a row a rollout, that a spreadsheet opens without running any of it."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from vftui.analysis.fields import set_fields
from vftui.core.text import clean, to_json_text
from vftui.store.aggregates import counted_tasks, score_names
from vftui.store.reader import RunReader
from vftui.store.rows import StoredAttempt

# Excel holds 32,767 UTF-16 units a cell, and spills the rest into the next row.
_MOST_UNITS = 32_000
# LibreOffice long had 1,024 columns.
_MOST_TASK_COLUMNS = 500
_FORMULA = re.compile(r"[\s\u200b-\u200f\u2060\ufeff]*[=+\-@＝＋－＠]|\t")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")

_FIRST = ("id", "task.idx", "task.key", "rollout", "attempt", "phase", "reward")
_THEN = (
    *("stop_condition", "truncated", "error.phase", "error.type", "error.message", "num_turns", "seconds"),
    *("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"),
    *("cost_usd", "judge_cost_usd", "unmetered_calls", "last_reply", "info"),
)


def csv_lines(reader: RunReader) -> Iterator[bytes]:
    live = reader.info().live
    fields = {name: None for task in counted_tasks(reader) for name in set_fields(task.data) if name != "idx"}
    of_tasks = (
        [f"task.data.{name}" for name in fields] if len(fields) <= _MOST_TASK_COLUMNS else ["task.data"]
    )
    columns = [*_FIRST, *score_names(reader), *_THEN, *of_tasks]
    # Without the mark, Excel reads the file in the system's own encoding.
    yield codecs.BOM_UTF8 + _line(columns)
    for row in reader.rollouts():
        if row.counted:
            values = _values(reader.attempt(row.id), live)
            yield _line(values.get(column) for column in columns)


def _values(attempt: StoredAttempt, live: bool) -> dict[str, Any]:
    row, task, trace = attempt.row, attempt.task, attempt.trace
    return {
        **row.agent.to_json(live),
        "id": trace.id,
        "task.idx": task.idx,
        "task.key": task.key,
        "rollout": row.number,
        "attempt": row.attempt,
        "phase": str(row.phase),
        "reward": row.reward,
        **{f"rewards.{name}": value for name, value in row.rewards.items()},
        **{f"metrics.{name}": value for name, value in row.metrics.items()},
        "stop_condition": row.stop_condition,
        "truncated": row.truncated,
        **{f"error.{name}": getattr(row.error, name, None) for name in ("phase", "type", "message")},
        "num_turns": row.turns,
        "seconds": round(sum(span.duration for span in row.timing.spans().values()), 3) if row.done else None,
        "judge_cost_usd": row.judge.cost_usd,
        "unmetered_calls": row.agent.plus(row.judge).unmetered_calls(live),
        "last_reply": trace.last_reply,
        "info": trace.info or None,
        "task.data": task.data,
        **{f"task.data.{name}": value for name, value in set_fields(task.data).items()},
    }


def _line(values: Iterable[Any]) -> bytes:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_cell, values))
    return line.getvalue().encode()


def _cell(value: Any) -> str | float | None:
    if value is None or type(value) in (int, float):
        return value  # type: ignore[no-any-return]
    text = clean(value if isinstance(value, str) else to_json_text(value))
    units = text.encode("utf-16-le")
    if len(units) > 2 * _MOST_UNITS:
        # Both ends stay, since an answer comes last. A character cut in two is dropped.
        head, tail = (
            part.decode("utf-16-le", "ignore") for part in (units[:_MOST_UNITS], units[-_MOST_UNITS:])
        )
        text = f"{head}[… {len(text) - len(head) - len(tail):,} characters cut …]{tail}"
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text.strip()) else text
