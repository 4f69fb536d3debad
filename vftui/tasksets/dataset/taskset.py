"""Turns rows into tasks."""

import contextlib
import logging
from collections.abc import Iterator
from itertools import chain
from typing import ClassVar, TypeVar

from vftui.core.errors import InputError
from vftui.tasks.taskset import Taskset
from vftui.tasksets.dataset.builder import Examples, TaskBuilder, example_source
from vftui.tasksets.dataset.config import DatasetConfig
from vftui.tasksets.dataset.fields import Row
from vftui.tasksets.dataset.matchers import DatasetData, DatasetTask
from vftui.tasksets.dataset.rows import read_rows
from vftui.tasksets.dataset.survey import resolve_auto

SURVEY_ROWS = 1000
SURVEY_CHARS = 16 << 20

ConfigT = TypeVar("ConfigT", bound=DatasetConfig)

log = logging.getLogger(__name__)


class RowTaskset(Taskset[DatasetTask, ConfigT]):
    """A taskset that makes a task of each row, for any config that extends that of `dataset`."""

    _vftui_is_only_data = True
    PROMPT_ONLY_FIELDS: ClassVar[tuple[str, ...]] = ()
    """Fields of a template that are not kept as task fields."""

    def rows(self, source: ConfigT) -> Iterator[Row]:
        """The rows of the tasks, or of the examples."""
        return read_rows(source)

    def load(self) -> Iterator[DatasetTask]:
        config, select = self.config, self._vftui_select
        included, excluded = select.include.matcher(), select.exclude.matcher()
        first, rest = _look_ahead(self.rows(config))
        is_auto = config.match == "auto"
        # What is included has no say, so that each part of a file is marked as the whole is.
        surveyed = [
            row for idx, row in enumerate(first) if not (row.error or excluded(idx, None, _id_of(row)))
        ]
        builder = TaskBuilder(config, resolve_auto(config, surveyed), is_auto, self.PROMPT_ONLY_FIELDS)
        if config.match != "none" and any(judge.weight for judge in config.task.judges):
            log.warning(
                "the reward is the matcher's score plus the judges', so it can exceed 1. "
                'For the judges alone, set taskset.match = "none".'
            )
        examples = None
        if config.fewshot and config.fewshot.n:
            examples = Examples(self.rows(example_source(config, config.fewshot)), config.fewshot, builder)
        idx = -1
        for idx, row in enumerate(chain(first, rest)):
            key = idx, None, _id_of(row)
            if excluded(*key) or not (select.include.is_empty or select.include.keys or included(*key)):
                # It holds the row's place until the selection drops it.
                yield DatasetTask(
                    DatasetData.model_validate({"idx": idx, "prompt": "", "id": key[2]}), config.task
                )
                continue
            question = builder.question(row)
            yield builder.task(idx, row, examples.before(question, row) if examples else question)
        if idx < 0:
            raise InputError(f"{config.path} has no rows.")


class DatasetTaskset(RowTaskset[DatasetConfig]):
    """The `dataset` taskset."""


def _id_of(row: Row) -> str:
    return str(row.values.get("id"))


def _look_ahead(rows: Iterator[Row]) -> tuple[list[Row], Iterator[Row]]:
    """The first rows and the rest. A fault among the first is raised only if the run gets that far."""
    first: list[Row] = []
    size = 0
    try:
        for row in rows:
            first.append(row)
            with contextlib.suppress(RecursionError):
                size += len(repr(row.values))
            if len(first) == SURVEY_ROWS or size > SURVEY_CHARS:
                break
    except InputError as error:
        if not first:
            raise
        return first, _raising(error)
    return first, rows


def _raising(error: InputError) -> Iterator[Row]:
    yield from ()
    raise error
