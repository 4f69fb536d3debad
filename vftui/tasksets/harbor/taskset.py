"""The `harbor` taskset, and Terminal-Bench 2."""

import logging
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import ClassVar

from vftui.core.errors import InputError, did_you_mean
from vftui.plugins.loading import type_argument
from vftui.tasks.taskset import Taskset
from vftui.tasksets.harbor.config import HarborConfig, Options
from vftui.tasksets.harbor.data import data_of
from vftui.tasksets.harbor.folder import TaskFolder, refusal
from vftui.tasksets.harbor.sources import TERMINAL_BENCH_2, Found, find_tasks
from vftui.tasksets.harbor.task import HarborTask

log = logging.getLogger(__name__)


class HarborTaskset(Taskset[HarborTask, HarborConfig]):
    """Loads Harbor tasks from a folder, a git repository or a registry."""

    dataset: ClassVar[str | None] = None
    """Used when the config names none."""

    def load(self) -> Iterator[HarborTask]:
        config, task_type = self.config, type_argument(type(self), HarborTask)
        options = Options(**{name: getattr(config, name) for name in Options.model_fields})
        reported: set[str] = set()
        chosen = _chosen(find_tasks(config, config.dataset or self.dataset), config.tasks)
        for idx, found in enumerate(chosen):
            task = TaskFolder(found.folder)
            for key in sorted(set(task.manifest.unknown_keys()) - reported):
                log.warning("task.toml of %s has the unknown key %s, which is ignored.", found.name, key)
                reported.add(key)
            if reason := refusal(task, options):
                log.warning("task %s will be refused: %s.", found.name, reason)
            yield task_type(data_of(task, idx, found.name, found.origin, options), config.task)


class TerminalBench2Taskset(HarborTaskset):
    dataset = TERMINAL_BENCH_2[0]


def _chosen(tasks: list[Found], wanted: list[str] | None) -> list[Found]:
    if wanted is None:
        return tasks
    names = [_short(task.name) for task in tasks]
    chosen: set[str] = set()
    for pattern in map(_short, wanted):
        if not (matches := [name for name in names if name == pattern or fnmatchcase(name, pattern)]):
            raise InputError(f"taskset.tasks: there is no task '{pattern}'.{did_you_mean(pattern, names)}")
        chosen.update(matches)
    return [task for task in tasks if _short(task.name) in chosen]


def _short(name: str) -> str:
    return name.rpartition("/")[2]
