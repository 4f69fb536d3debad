"""A run as an Arrow table with the columns of its CSV, for Parquet and pandas."""

import io
from collections.abc import Iterator
from typing import Any

from vftui.analysis.export.rows import RolloutTable
from vftui.core.errors import missing_extra
from vftui.core.text import Json, to_json_text
from vftui.store.reader import RunReader

# A group is written once its cells take about this much memory.
GROUP_BYTES = 16 * 2**20
_CELL_BYTES = 32


class _WideInt(int):
    """The type of a whole number that a float would round."""


def parquet_chunks(reader: RunReader, chosen: bytes | None) -> Iterator[bytes]:
    """Yield the file as a chunk for each row, which is empty unless the row ends a group, and then the footer."""
    return _chunks(_Groups(reader, chosen, "writing Parquet"))


def data_frame(reader: RunReader) -> Any:
    groups = _Groups(reader, None, "Run.to_pandas()")
    try:
        import pandas  # type: ignore[import-untyped, unused-ignore]  # noqa: F401
    except ImportError:
        raise missing_extra("data", "Run.to_pandas()") from None
    full = [groups.take() for row in groups.table.rows() if groups.add(row)]
    return groups.arrow.concat_tables([*full, groups.take()]).to_pandas()


def _chunks(groups: "_Groups") -> Iterator[bytes]:
    written = io.BytesIO()
    with groups.arrow.parquet.ParquetWriter(written, groups.schema) as writer:
        for row in groups.table.rows():
            if groups.add(row):
                writer.write_table(groups.take())
            yield written.getvalue()
            written.truncate(written.seek(0))
        if groups.size:
            writer.write_table(groups.take())
    yield written.getvalue()


class _Groups:
    """Gathers rows into Arrow tables of a bounded size, all with one schema."""

    def __init__(self, reader: RunReader, chosen: bytes | None, needed_for: str) -> None:
        try:
            import pyarrow  # type: ignore[import-untyped, unused-ignore]
            import pyarrow.parquet  # type: ignore[import-untyped, unused-ignore]
        except ImportError:
            raise missing_extra("data", needed_for) from None
        self.arrow, self.table, self.size = pyarrow, RolloutTable(reader, chosen), 0
        self._types = _column_types(self.table)
        self._cells: dict[str, list[Any]] = {name: [] for name in self._types}
        text, number = pyarrow.string(), pyarrow.float64()
        types = {
            str: text,
            float: number,
            int: pyarrow.int64(),
            bool: pyarrow.bool_(),
            list: pyarrow.list_(text),
        }
        self.schema = pyarrow.schema((name, types[kind]) for name, kind in self._types.items())

    def add(self, row: Json) -> bool:
        """Add a row, and return whether the group is full."""
        for name, kind in self._types.items():
            if (value := row.get(name)) is not None:
                if kind is str:
                    value = value if isinstance(value, str) else to_json_text(value)
                    self.size += len(value)
                elif kind is list:
                    self.size += sum(len(item) + _CELL_BYTES for item in value)
                else:
                    value = kind(value)
            self._cells[name].append(value)
        self.size += _CELL_BYTES * len(self._types)
        return self.size >= GROUP_BYTES

    def take(self) -> Any:
        cells, self._cells, self.size = self._cells, {name: [] for name in self._types}, 0
        return self.arrow.table(cells, schema=self.schema)


def _column_types(table: RolloutTable) -> dict[str, type]:
    """Choose each column's type. One of the user's values has the type that holds them all exactly, or is text."""
    seen: dict[str, set[type]] = {name: set() for name, kind in table.columns.items() if kind is None}
    for values in table.own_values():
        for name, value in values.items():
            if value is not None and name in seen:
                seen[name].add(_type_of(value))
    fits: dict[type, set[type]] = {bool: {bool}, int: {int, _WideInt}, float: {int, float}, list: {list}}
    found = {
        name: next((kind for kind, held in fits.items() if kinds and kinds <= held), str)
        for name, kinds in seen.items()
    }
    return {name: kind or found[name] for name, kind in table.columns.items()}


def _type_of(value: object) -> type:
    """Return the type of column that a value needs. `list` stands for a list of strings alone."""
    if isinstance(value, list):
        return list if all(isinstance(item, str) for item in value) else str
    if type(value) is int and abs(value) > 2**53:
        return _WideInt if -(2**63) <= value < 2**63 else str
    return type(value)
