"""A run as CSV, a row a rollout, that a spreadsheet opens without running any of it."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from vftui.analysis.export.rows import RolloutTable
from vftui.core.text import clean, to_json_text
from vftui.store.reader import RunReader

# Excel holds 32,767 UTF-16 units a cell, and spills the rest into the next row.
_MOST_UNITS = 32_000
_FORMULA = re.compile(r"[\s\u200b-\u200f\u2060\ufeff]*[=+\-@＝＋－＠]|\t")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def csv_lines(reader: RunReader, chosen: bytes | None) -> Iterator[bytes]:
    table = RolloutTable(reader, chosen)
    # Without the mark, Excel reads the file in the system's own encoding.
    yield codecs.BOM_UTF8 + csv_line(table.columns)
    yield from (csv_line(map(row.get, table.columns)) for row in table.rows())


def csv_line(values: Iterable[Any]) -> bytes:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(as_cell, values))
    return line.getvalue().encode()


def as_cell(value: Any) -> str | float | None:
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
