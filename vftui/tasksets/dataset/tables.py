"""Rows of a CSV or TSV file."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from vftui.core.errors import InputError
from vftui.tasksets.dataset.fields import Row, no_such_field
from vftui.tasksets.dataset.source_config import SourceConfig

MAX_CELL_CHARS = 64 << 20
_HEADER_WITHIN_LINES = 20
_TOTALS = ("total", "totals", "grand total")
_DELIMITERS = ",\t;|"


def table_rows(lines: Iterator[str], name: str, config: SourceConfig) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARS))
    top = list(islice(lines, _HEADER_WITHIN_LINES))
    if not any(line.strip() for line in top):
        return
    skipped, delimiter = _find_header(top, name, config)
    records = _records(chain(iter(top[skipped:]), lines), delimiter, config.quotes, name, skipped)
    del top
    where, written = next(records)
    header = _column_names(written, config)
    if twice := next((column for column in header if column and header.count(column) > 1), None):
        raise InputError(f"{where}: two columns are named '{twice}'. Rename one.")
    prompts = config.prompt_fields
    for where, cells in records:
        if not any(cell.strip() for cell in cells) or cells == written:
            continue
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{where}: this row has {len(cells)} cells, but the header has {len(header)}. "
                f"Put a cell that holds {delimiter!r} in double quotes."
            )
        cells += [""] * (len(header) - len(cells))
        if cells[0].strip(" :").casefold() in _TOTALS and not any(map(str.isalpha, "".join(cells[1:]))):
            raise InputError(f"{where}: this looks like a row of totals, not a task. Remove it.")
        # Spaces around a prompt may matter, as in code; around a category they are a slip.
        values = {
            name: cell if name in prompts else cell.strip() for name, cell in zip(header, cells, strict=False)
        }
        values.pop("", None)
        yield Row(where, values)


def _find_header(top: list[str], name: str, config: SourceConfig) -> tuple[int, str]:
    """The line and delimiter that give the columns which the config names."""
    wanted = config.required_fields
    candidates = (
        (index, delimiter, _column_names(_cells(line, delimiter), config))
        for index, line in enumerate(top)
        for delimiter in config.delimiter or _DELIMITERS
    )
    index, delimiter, columns = max(
        candidates, key=lambda found: (len(wanted.keys() & found[2]), any(found[2]), -found[0], len(found[2]))
    )
    for field, key in wanted.items():
        if field not in columns:
            error = no_such_field(f"{name}:{index + 1}", field, key, filter(None, columns))
            if len(columns) > 1 and wanted.keys() & columns:  # This is the header, rightly parted.
                raise error
            raise InputError(
                f"{error} The file needs a header row; taskset.delimiter says what parts its cells."
            )
    return index, delimiter


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _column_names(cells: list[str], config: SourceConfig) -> list[str]:
    """A header typed as `Question ` still gives the field `question`."""
    names = [cell.strip() for cell in cells]
    wanted = {field.casefold(): field for field in config.required_fields if field not in names}
    return [wanted.get(name.casefold(), name) for name in names]


def _records(
    lines: Iterable[str], delimiter: str, quotes: bool, name: str, skipped: int
) -> Iterator[tuple[str, list[str]]]:
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    while True:
        where = f"{name}:{skipped + reader.line_num + 1}"
        try:
            yield where, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(
                f'{where}: a quoted cell does not end properly ({error}). Write a quote in it as "", '
                "or set taskset.quotes = false if the file does not quote its cells."
            ) from None
