"""Picks the tasks to learn from and the tasks to judge a prompt by."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from vftui.config.run import GepaConfig, RunConfig
from vftui.core.errors import InputError, did_you_mean
from vftui.core.formatting import count_of
from vftui.core.task_data import TaskData
from vftui.engine.plan.fit import build_taskset
from vftui.engine.plan.task_cache import TaskCache, entry_of
from vftui.tasks.task import AnyTask, Task, has_group_rewards, read_system_prompt, system_prompt_of
from vftui.tasks.taskset import AnyTaskset, Taskset

log = logging.getLogger(__name__)

_PLACE = "_vftui_place"


@dataclass(frozen=True, slots=True)
class Example:
    place: int
    """In the order of loading, as `select.include.idx` counts."""
    key: str
    data: TaskData


@dataclass(frozen=True, slots=True)
class Splits:
    train: list[Example]
    validation: list[Example]
    initial_prompt: str


class _Numbered(Taskset[Any, Any]):
    """Another taskset, whose tasks each say where they came."""

    def __init__(self, inner: AnyTaskset) -> None:
        super().__init__(inner.config)
        self.INFINITE = inner.INFINITE  # type: ignore[misc]
        self._inner, self._vftui_generation = inner, inner._vftui_generation

    def load(self) -> Iterator[AnyTask]:
        for place, task in enumerate(self._inner.load()):
            if isinstance(task, Task):  # TaskCache refuses anything else, by name.
                vars(task)[_PLACE] = place
            yield task


def split_tasks(config: RunConfig, settings: GepaConfig, tasks: TaskCache) -> Splits:
    taskset = _Numbered(build_taskset(config))
    examples: list[Example] = []

    def take(task: AnyTask) -> None:
        if has_group_rewards(task):
            raise InputError(
                f"{type(task).__name__} has a group reward, which ranks a task's rollouts against each other "
                "and so cannot say that one prompt is better. Optimise on a taskset with plain rewards."
            )
        examples.append(Example(vars(task)[_PLACE], entry_of(task).key, task.data))

    wanted = settings.num_train + settings.num_val
    shuffle = config.shuffle if "shuffle" in config.model_fields_set else not taskset.INFINITE
    tasks.fill(taskset, config.model_copy(update={"num_tasks": wanted, "shuffle": shuffle}), take)
    if len(examples) < wanted:
        raise InputError(
            f"gepa.num_train and gepa.num_val add up to {wanted:,}, but taskset '{config.taskset.name}' "
            f"gives {count_of(len(examples), 'task')}. Lower them."
        )
    _check_columns(settings.reflection_columns, examples)
    validation = examples[settings.num_train :]
    held_out = {example.key for example in validation}
    train = [example for example in examples[: settings.num_train] if example.key not in held_out]
    if not train:
        raise InputError("every training task is a copy of a validation task. Raise gepa.num_train.")
    if copies := settings.num_train - len(train):
        log.warning("left out of training, as copies of validation tasks: %s.", count_of(copies, "task"))
    return Splits(train, validation, _initial_prompt(config, settings, examples))


def _check_columns(columns: list[str], examples: list[Example]) -> None:
    fields = {name for example in examples for name, _ in example.data}
    for column in columns:
        if column not in fields:
            hint = did_you_mean(column, fields) or f" Their fields are: {', '.join(sorted(fields))}."
            raise InputError(f"gepa.reflection_columns: the tasks have no '{column}'.{hint}")


def _initial_prompt(config: RunConfig, settings: GepaConfig, examples: list[Example]) -> str:
    if settings.initial_prompt is not None:
        return settings.initial_prompt.strip()
    if config.system_prompt_file is not None:
        return read_system_prompt(config.system_prompt_file)
    prompts = {system_prompt_of(example.data).strip() for example in examples}
    if len(prompts) > 1:
        raise InputError(
            "the tasks have different system prompts, and one optimised prompt would replace them all. "
            "If that is what you want, set gepa.initial_prompt."
        )
    return prompts.pop()
