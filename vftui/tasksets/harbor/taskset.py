"""The `harbor` taskset, and Terminal-Bench 2."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import ClassVar

from vftui.core.errors import InputError, did_you_mean
from vftui.plugins.loading import type_argument
from vftui.tasks.taskset import Taskset
from vftui.tasksets.harbor.config import HarborConfig, Options
from vftui.tasksets.harbor.data import data_of
from vftui.tasksets.harbor.format.folder import TaskFolder, refusal
from vftui.tasksets.harbor.sources.finding import TERMINAL_BENCH_2, FoundTask, find_tasks
from vftui.tasksets.harbor.task import HarborTask

log = logging.getLogger(__name__)


class HarborTaskset(Taskset[HarborTask, HarborConfig]):
    """Loads Harbor tasks from a folder, a git repository or a registry."""

    dataset: ClassVar[str | None] = None
    """Used when the config names none."""
    _vftui_validate_advice = "Add a solution/solve.sh to check them."

    def load(self) -> Iterator[HarborTask]:
        config, task_type = self.config, type_argument(type(self), HarborTask)
        options = Options(**{name: getattr(config, name) for name in Options.model_fields})
        options.reward_key = getattr(config.task, "reward_key", None) or options.reward_key
        reported: set[str] = set()
        chosen = _chosen(find_tasks(config, config.dataset or self.dataset), config)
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


def _chosen(tasks: list[FoundTask], config: HarborConfig) -> list[FoundTask]:
    wanted = set(tasks) if config.tasks is None else _matching(tasks, config.tasks, "tasks")
    left = wanted - _matching(tasks, config.exclude, "exclude")
    if wanted and not left:
        raise InputError("taskset.exclude leaves no task. Take a name or a pattern out of it.")
    return [task for task in tasks if task in left]


def _matching(tasks: list[FoundTask], patterns: list[str], key: str) -> set[FoundTask]:
    """The tasks that the patterns name: by folder or registry name, else by the name that a run shows."""
    listed = [(_short(task.name), task) for task in tasks]
    shown: list[tuple[str, FoundTask]] = []
    found: set[FoundTask] = set()
    for pattern in map(_short, patterns):
        if not (matches := _named(listed, pattern)):
            shown = shown or [(_short(_own_name(task)), task) for task in tasks]
            matches = _named(shown, pattern)
        if not matches:
            nearest = did_you_mean(pattern, {name for name, _ in (*listed, *shown)})
            raise InputError(f"taskset.{key}: there is no task '{pattern}'.{nearest}")
        found.update(matches)
    return found


def _named(tasks: list[tuple[str, FoundTask]], pattern: str) -> list[FoundTask]:
    return [task for name, task in tasks if name == pattern or fnmatchcase(name, pattern)]


def _own_name(task: FoundTask) -> str:
    with suppress(InputError):  # A task that cannot be read may be one that is left out.
        return TaskFolder(task.folder).manifest.task.name or task.name
    return task.name


def _short(name: str) -> str:
    return name.rpartition("/")[2]
