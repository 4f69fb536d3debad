"""Rows of a Parquet file, and of the Arrow batches that the hub also gives."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, Any

from vftui.core.errors import InputError, missing_extra
from vftui.core.text import Json
from vftui.tasksets.dataset.config import SourceConfig
from vftui.tasksets.dataset.fields import Label, Row

BATCH_BYTES = 1 << 20
MOST_ROWS = 64

_Labels = list["Label"] | dict[str, "_Labels"]
"""A ClassLabel's names in order, or the labels of each field that has some."""


def rows_a_batch(rows: int, size: int) -> int:
    """How many to take at once, of `rows` rows that hold `size` bytes."""
    return max(1, min(MOST_ROWS, BATCH_BYTES * rows // size)) if size else MOST_ROWS


def arrow_rows(
    batches: Callable[[], Iterable[Any]], features: Json, name: str, config: SourceConfig, fix: str
) -> Iterator[Row]:
    """The rows, with each label as its name.

    `features` are the hub's, if the data has them. `fix` says where else to look if the labels are hidden.
    """
    labels = _labels_of(features)
    labelled = [field for field in config.required_fields if {field, field.partition(".")[0]} & set(labels)]
    answers = [field for field, key in config.required_fields.items() if key == "answer_field" and features]

    def rows() -> Iterator[Row]:
        for number, values in enumerate(_values(batches()), 1):
            yield Row(f"{name}, row {number}", _named(values, labels) if labels else values)

    for field in dict.fromkeys(labelled + answers):
        if _is_hidden(row.get(field) for row in rows()):
            raise InputError(
                f"{name}: the labels are hidden, as field '{field}' is -1 or empty in every row. {fix}"
            )
    for row in rows():
        for field in labelled:
            value = row.get(field)
            if -1 in (value if isinstance(value, list) else [value]):
                row.error = row.problem(field, "is -1, so it has no label. Leave it out with select.exclude.")
        yield row


def _values(batches: Iterable[Any]) -> Iterator[Json]:
    for batch in batches:
        step = rows_a_batch(batch.num_rows, batch.nbytes)
        for start in range(0, batch.num_rows, step):
            yield from batch.slice(start, step).to_pylist()


def _is_hidden(values: Iterable[Any]) -> bool:
    """Whether every value is -1 or empty. It stops at the first real one, which is nearly always the first."""
    is_hidden = False
    for value in values:
        if any(item not in (-1, None, "") for item in (value if isinstance(value, list) else [value])):
            return False
        is_hidden = True
    return is_hidden


def _labels_of(feature: Any) -> _Labels:
    """The label names in a feature. Lists are passed through, because the hub stores a list of objects in two ways."""
    if isinstance(feature, list) and feature:
        return _labels_of(feature[0])
    if not isinstance(feature, dict):
        return {}
    if feature.get("_type") == "ClassLabel":
        return [Label(str(name), number) for number, name in enumerate(feature.get("names") or [])]
    if isinstance(feature.get("_type"), str):
        return _labels_of(feature.get("feature"))
    return {field: labels for field, inner in feature.items() if (labels := _labels_of(inner))}


def _named(value: Any, labels: _Labels) -> Any:
    if isinstance(value, list):
        return [_named(item, labels) for item in value]
    if isinstance(labels, list):
        return labels[value] if type(value) is int and 0 <= value < len(labels) else value
    if isinstance(value, dict):
        return {key: _named(item, labels[key]) if key in labels else item for key, item in value.items()}
    return value


def parquet_rows(file: IO[bytes], name: str, config: SourceConfig) -> Iterator[Row]:
    try:
        import pyarrow  # type: ignore[import-untyped, unused-ignore]
        import pyarrow.parquet  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        raise missing_extra("data", "reading Parquet") from None
    try:
        # Left to itself, it reads a whole row group, or several, before it gives a row.
        table = pyarrow.parquet.ParquetFile(file, buffer_size=BATCH_BYTES, pre_buffer=False)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        size = min((rows_a_batch(group.num_rows, group.total_byte_size) for group in groups), default=1)
        batches = partial(table.iter_batches, size, use_threads=False)
        fix = "Set taskset.path to the file of a split that has them, such as validation."
        yield from arrow_rows(batches, _hub_features(table.schema_arrow.metadata or {}), name, config, fix)
    except pyarrow.ArrowException as error:
        raise InputError(f"{name} is not a readable Parquet file: {error}") from None


def _hub_features(metadata: dict[bytes, bytes]) -> Json:
    """What the `datasets` library notes about the columns of a file that it writes."""
    try:
        return dict(json.loads(metadata[b"huggingface"])["info"]["features"])
    except (KeyError, TypeError, ValueError):
        return {}
