"""A run as CSV, a row a rollout, that a spreadsheet opens without running any of it."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from vftui.core.calls import TOKEN_BUCKETS
from vftui.core.text import clean, flatten, to_json_text
from vftui.store.fields import Fields
from vftui.store.reader import RunReader

# Excel holds 32,767 UTF-16 units a cell, and spills the rest into the next row.
_MOST_UNITS = 32_000
# LibreOffice long had 1,024 columns.
_MOST_TASK_COLUMNS = 500
_FORMULA = re.compile(r"[\s\u200b-\u200f\u2060\ufeff]*[=+\-@＝＋－＠]|\t")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")

# Fields of the registry, before the scores and after them.
_FIRST = ("task.key", "rollout", "attempt", "phase", "reward")
_THEN = (
    *("stop_condition", "truncated", "error.phase", "error.type", "error.message", "num_turns", "seconds"),
    *(*TOKEN_BUCKETS, "cost_usd", "judge_cost_usd", "unmetered_calls"),
)


def csv_lines(reader: RunReader, chosen: bytes | None) -> Iterator[bytes]:
    fields = Fields(reader, reader.info())
    of_tasks = [f"task.data.{name}" for name in fields.of_tasks if name != "idx"]
    columns = ["id", "task.idx", *_FIRST, *fields.scores, *_THEN, "last_reply", "info"]
    columns += of_tasks if len(of_tasks) <= _MOST_TASK_COLUMNS else ["task.data"]
    # Without the mark, Excel reads the file in the system's own encoding.
    yield codecs.BOM_UTF8 + _line(columns)
    for row in (row for row in reader.rollouts(chosen) if row.counted):
        with reader.snapshot():
            attempt, values = reader.attempt(row.id), fields.values([*_FIRST, *_THEN], row.id)
        values |= flatten({"rewards": attempt.row.rewards, "metrics": attempt.row.metrics})
        values["error.message"] = attempt.row.error and attempt.row.error.message  # SQL cuts it at a NUL.
        values |= {f"task.data.{name}": value for name, value in flatten(attempt.task.data).items()}
        values |= {"id": attempt.trace.id, "task.idx": attempt.task.idx, "task.data": attempt.task.data}
        values |= {"last_reply": attempt.trace.last_reply, "info": attempt.trace.info or None}
        yield _line(values.get(column) for column in columns)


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
