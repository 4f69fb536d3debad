"""Finds an eval's tasks in a stored run, by the very rules with which `compare` would pair them."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from vftui.analysis.comparing.pairing import TaskMeans, read_tasks
from vftui.core.errors import InputError
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder
from vftui.store.run_folders.lookup import find_run

log = logging.getLogger(__name__)


class Copies(NamedTuple):
    """The ids of one task on each side. There are several where a taskset repeats it."""

    ours: list[int]
    theirs: list[int]


def same_tasks(ours: RunReader, theirs: RunReader) -> Iterator[Copies]:
    """Each task that both have. Each reader must see one eval, and `ours` may be from `other_runs.temporary_run`."""
    a, b = read_tasks([theirs, ours])
    places = b.places_in(a)
    if a.rule not in ("source", "key") and max(places, default=-1) >= 0:
        log.warning(
            "the tasks of %s were found by their %s, and not by their source.", theirs.info().address, a.rule
        )
    return (Copies(_ids(b, own), _ids(a, other)) for own, other in enumerate(places) if other >= 0)


def find_other_run(address: str, key: str) -> RunFolder:
    """The run that the config's `key` names."""
    try:
        return find_run(address)
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def _ids(tasks: TaskMeans, place: int) -> list[int]:
    return [tasks.ids[place], *tasks.copies.get(tasks.ids[place], ())]
