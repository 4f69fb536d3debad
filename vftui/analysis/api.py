"""A stored run, for scripts and notebooks."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from vftui.analysis.export.parquet import data_frame
from vftui.analysis.export.records import attempts, rollout_records
from vftui.analysis.results import summarise
from vftui.core.text import Json, from_json, to_json
from vftui.core.traces.trace import Trace
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder
from vftui.store.run_folders.lookup import find_run


class Run:
    """A run's folder. Each call reads it afresh, so a live run can be followed, and there is nothing to close."""

    def __init__(self, path: str | os.PathLike[str], evals: Iterable[int] = ()) -> None:
        self._folder = RunFolder(Path(path).absolute()).only(evals)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self._folder.path

    def summary(self) -> dict[str, Any]:
        """Return what `vftui report --json` prints."""
        with RunReader(self._folder) as reader:
            return _plain(summarise(reader).to_json())

    def rollouts(self) -> Iterator[dict[str, Any]]:
        """Yield the records of `vftui export`, one in memory at a time."""
        with RunReader(self._folder) as reader:
            yield from map(_plain, rollout_records(reader))

    def to_pandas(self) -> Any:
        """Return the table of `vftui export --format parquet` as a `pandas.DataFrame`, with a row for each rollout."""
        with RunReader(self._folder) as reader:
            return data_frame(reader)

    def traces(self) -> Iterator[Trace[Any, Any]]:
        """Yield each rollout's trace, in the order of `rollouts`. An episode gives one for each run of an agent."""
        with RunReader(self._folder) as reader:
            yield from (each.trace for attempt in attempts(reader) for each in attempt.traces)


def open_run(path: str | os.PathLike[str] = "last") -> Run:
    """Open a live or finished run by its folder, its name, part of its id, or `last`. `RUN:EVAL` narrows it."""
    folder = find_run(path)
    with RunReader(folder) as reader:
        reader.info()  # One that cannot be read fails here, and not at some later use.
    return Run(folder.path, folder.evals)


def _plain(record: Json) -> Json:
    plain: Json = from_json(to_json(record))
    return plain
