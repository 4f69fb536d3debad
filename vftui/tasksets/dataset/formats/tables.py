"""Finds a table's header and checks its rows, whether they come from delimited text or a workbook."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple

from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.tasksets.dataset.config import SourceConfig
from vftui.tasksets.dataset.fields import Row, no_such_field

HEADER_WITHIN_ROWS = 20
_TOTALS = ("total", "totals", "grand total")


class Record(NamedTuple):
    """One row of a table, before its cells have names."""

    where: str
    cells: list[str]
    error: InputError | None = None

    @property
    def width(self) -> int:
        """The number of cells, up to the last that holds something."""
        return max((place for place, cell in enumerate(self.cells, 1) if cell.strip()), default=0)

    def fits(self, columns: int) -> bool:
        return 0 < self.width <= columns <= len(self.cells)


def fields_found(record: Record, config: SourceConfig) -> int:
    """How many of the fields that the config names would be there, if this were the header."""
    return len(config.required_fields.keys() & _column_names(record.cells, config))


def is_header(record: Record, config: SourceConfig) -> bool:
    return record.width > 0 and fields_found(record, config) == len(config.required_fields)


def not_a_header(nearest: Record, config: SourceConfig, more: str = "") -> InputError:
    """The error for a table with no header that has every field. `more` is advice for its kind of file."""
    names = _column_names(nearest.cells, config)
    field, key = next(pair for pair in config.required_fields.items() if pair[0] not in names)
    error = no_such_field(nearest.where, field, key, filter(None, names))
    if len(names) > 1 and 2 * fields_found(nearest, config) >= len(config.required_fields):
        return error
    return InputError(
        f"{error} If the table has no header row, name its columns in order with taskset.columns, "
        f'such as ["prompt", "answer"].{more}'
    )


def rows_under_header(records: Iterator[Record], config: SourceConfig, delimiter: str) -> Iterator[Row]:
    """The rows of a table whose first record is its header."""
    header = next(records)
    if header.error:
        raise header.error
    names = _column_names(header.cells, config)
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise InputError(f"{header.where}: two columns are named '{twice}'. Rename one.")
    return _rows(records, names, config, delimiter)


def header_among(top: list[Record], config: SourceConfig) -> int | None:
    """For a table with `columns`: the place of a header that it has after all. Refuses columns that do not fit."""
    columns = config.columns or []
    for field, key in config.required_fields.items():
        if field not in columns:
            raise no_such_field("taskset.columns", field, key, columns)
    for place, record in enumerate(top):
        if _repeats(record, columns):
            return place
        if config.required_fields and is_header(record, config):
            raise InputError(
                f"{record.where}: this row is a header, and differs from taskset.columns. Remove taskset.columns."
            )
    if not any(record.fits(len(columns)) for record in top):
        first = next((record for record in top if record.width), top[0])
        raise InputError(
            f"{first.where}: this row has {count_of(first.width, 'cell')}, but taskset.columns names "
            f"{len(columns)}. Name every column, in order."
        )
    return None


def rows_under_columns(records: Iterable[Record], config: SourceConfig, delimiter: str) -> Iterator[Row]:
    """The rows of a table whose header is `columns`."""
    return _rows(records, config.columns or [], config, delimiter)


def _rows(records: Iterable[Record], names: list[str], config: SourceConfig, delimiter: str) -> Iterator[Row]:
    prompts = config.prompt_fields
    for record in records:
        where, cells, error = record
        if not error and (not any(map(str.strip, cells)) or _repeats(record, names)):
            continue
        error = error or _fault(record, len(names), config, delimiter)
        padded = cells + [""] * (len(names) - len(cells))
        # Spaces around a prompt may matter, as in code; around a category they are a slip.
        values = {
            name: cell if name in prompts else cell.strip()
            for name, cell in zip(names, padded, strict=False)
            if name
        }
        yield Row(where, values, delimiter, error)


def _fault(record: Record, width: int, config: SourceConfig, delimiter: str) -> InputError | None:
    where, cells, _ = record
    if any(map(str.strip, cells[width:])):
        header = "taskset.columns names" if config.columns else "the header has"
        fix = f"Put a cell that holds {delimiter!r} in double quotes" if delimiter else "Name every column"
        return InputError(f"{where}: this row has {record.width} cells, but {header} {width}. {fix}.")
    if cells[0].strip(" :").casefold() in _TOTALS and not any(map(str.isalpha, "".join(cells[1:]))):
        return InputError(f"{where}: this looks like a row of totals, not a task. Remove it.")
    return None


def _repeats(record: Record, names: list[str]) -> bool:
    """Whether the row is the header again, as where two files were joined."""
    pairs = zip_longest(record.cells, names, fillvalue="")
    return all(_plain(cell).casefold() == name.casefold() for cell, name in pairs)


def _column_names(cells: list[str], config: SourceConfig) -> list[str]:
    """A header's names, matched to the config's fields, so that `Question ` still gives the field `question`."""
    names = list(map(_plain, cells))
    wanted = {field.casefold(): field for field in config.required_fields if field not in names}
    return [wanted.get(name.casefold(), name) for name in names]


def _plain(name: str) -> str:
    # Each of two joined files may start with a byte-order mark.
    return name.removeprefix("\ufeff").strip()
