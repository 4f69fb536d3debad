"""Rows of a CSV or TSV file."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from vftui.core.errors import InputError
from vftui.tasksets.dataset.config import SourceConfig
from vftui.tasksets.dataset.fields import Row
from vftui.tasksets.dataset.formats.tables import (
    HEADER_WITHIN_ROWS,
    Record,
    fields_found,
    header_among,
    is_header,
    not_a_header,
    rows_under_columns,
    rows_under_header,
)

MAX_CELL_CHARS = 64 << 20
_MOST_CHARS_AHEAD = 1 << 20
_DELIMITERS = ",\t;|"


def delimited_rows(lines: Iterator[str], name: str, config: SourceConfig) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARS))
    top = list(islice(lines, HEADER_WITHIN_ROWS))
    if not any(line.strip() for line in top):
        return iter(())
    if not config.columns:
        skipped, delimiter = _find_header(top, name, config)
        records = _records(chain(iter(top[skipped:]), lines), delimiter, config.quotes, name, skipped)
        return rows_under_header(records, config, delimiter)
    top += _rest_of_cell(top, lines) if config.quotes else []
    delimiter = config.delimiter or _fitting_delimiter(top, name, config)
    header = header_among(_preview(top, delimiter, name, config), config)
    records = _records(chain(iter(top), lines), delimiter, config.quotes, name)
    return rows_under_columns(islice(records, header, None), config, delimiter)


def _find_header(top: list[str], name: str, config: SourceConfig) -> tuple[int, str]:
    """The line and delimiter that give the columns which the config names."""

    def record_at(place: tuple[int, str]) -> Record:
        index, delimiter = place
        return Record(f"{name}:{index + 1}", next(_reader(top[index:], delimiter, config.quotes)))

    def likeness(place: tuple[int, str]) -> tuple[int, bool, int, int]:
        record = record_at(place)
        return fields_found(record, config), record.width > 0, -place[0], len(record.cells)

    delimiters = config.delimiter or _DELIMITERS
    best = max(((index, delimiter) for index in range(len(top)) for delimiter in delimiters), key=likeness)
    if not is_header(record_at(best), config) and config.required_fields:
        more = " If the cells are split in the wrong places, set taskset.delimiter."
        raise not_a_header(record_at(best), config, more)
    return best


def _fitting_delimiter(top: list[str], name: str, config: SourceConfig) -> str:
    """The delimiter that parts the most rows into as many cells as `columns` has names."""
    tried = {delimiter: _preview(top, delimiter, name, config) for delimiter in _DELIMITERS}
    width = len(config.columns or [])
    fitting = {delimiter: sum(record.fits(width) for record in tried[delimiter]) for delimiter in tried}
    most = max(fitting.values())
    if not most:  # It will be refused. The count of cells in that message should be the likeliest.
        return max(tried, key=lambda delimiter: sum(record.width > 1 for record in tried[delimiter]))
    best = [delimiter for delimiter in fitting if fitting[delimiter] == most]
    if "\t" in best:  # Prose holds the others, but seldom a tab.
        return "\t"
    if len(best) > 1 and width > 1:
        raise InputError(
            f"{name}: its cells could be separated by {' or '.join(map(repr, best))}. Set taskset.delimiter."
        )
    return best[0]


def _rest_of_cell(top: list[str], lines: Iterator[str]) -> list[str]:
    """The lines that end a quoted cell which `top` stops in, as a long first prompt does."""
    rest: list[str] = []
    marks, size = sum(line.count('"') for line in top), 0
    while marks % 2 and size < _MOST_CHARS_AHEAD and (line := next(lines, "")):
        rest.append(line)
        marks, size = marks + line.count('"'), size + len(line)
    return rest


def _preview(top: list[str], delimiter: str, name: str, config: SourceConfig) -> list[Record]:
    """The first records, ignoring faults of quoting."""
    reader = _reader(top, delimiter, config.quotes)
    return [Record(f"{name}:{reader.line_num}", cells) for cells in reader]


def _records(
    lines: Iterable[str], delimiter: str, quotes: bool, name: str, skipped: int = 0
) -> Iterator[Record]:
    latest = ""

    def remembered() -> Iterator[str]:
        nonlocal latest
        for line in lines:
            latest = line
            yield line

    reader = _reader(remembered(), delimiter, quotes, strict=True)
    while True:
        start = reader.line_num + 1
        where = f"{name}:{skipped + start}"
        try:
            yield Record(where, next(reader))
        except StopIteration:
            return
        except csv.Error as error:
            fault = InputError(
                f'{where}: a quoted cell does not end properly ({error}). Write a quote in it as "", '
                "or set taskset.quotes = false if the file does not quote its cells."
            )
            if reader.line_num > start or latest.count('"') % 2:  # Nobody can say where the next row starts.
                raise fault from None
            yield Record(where, [], fault)


def _reader(lines: Iterable[str], delimiter: str, quotes: bool, strict: bool = False) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=strict)
