"""Turns a config into something that can run, and refuses what cannot before any model is called."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

from vftui.clients.connections import check_endpoint
from vftui.clients.prices import Prices
from vftui.config.endpoint import resolve_endpoint
from vftui.config.run import RunConfig
from vftui.core.errors import HarnessError, InputError
from vftui.engine.shelf import TaskShelf
from vftui.harnesses.base import AnyHarness
from vftui.plugins import registry
from vftui.plugins.modules import explain
from vftui.runtimes.choice import RuntimeChoice, choose_runtime
from vftui.tasks.checks import check_handlers
from vftui.tasks.task import AnyTask
from vftui.tasks.taskset import AnyTaskset

log = logging.getLogger(__name__)


class Plan:
    def __init__(self, config: RunConfig, shelf: TaskShelf) -> None:
        self.config = config
        self.shelf = shelf
        self.endpoint = resolve_endpoint(config.model, config.client)
        self.task_types: list[type[AnyTask]] = []
        self._runtimes: dict[bool, RuntimeChoice] = {}
        try:
            self.taskset: AnyTaskset = registry.resolve(registry.TASKSET, config.taskset.id)(config.taskset)
            self.harness: AnyHarness = registry.resolve(registry.HARNESS, config.harness.id)(config.harness)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"the taskset or harness could not be built: {explain(error)}") from error

    def runtime_for(self, task: AnyTask) -> RuntimeChoice:
        needs_container = task.NEEDS_CONTAINER or task.data.image is not None
        if needs_container not in self._runtimes:
            choice = choose_runtime(self.config.harness.runtime, needs_container, self.harness.EXECUTES_CODE)
            self._runtimes[needs_container] = choice
        return self._runtimes[needs_container]

    def load(self) -> None:
        config = self.config
        check_endpoint(self.endpoint)
        if config.max_cost_usd is not None and not Prices(self.endpoint).known:
            raise InputError(
                f"max_cost_usd is set, but the price of '{self.endpoint.model}' is not known. "
                "Set client.price = { input = ..., output = ... }, in US dollars for a million tokens."
            )
        self.shelf.fill(self.taskset, config.num_tasks, config.shuffle, config.seed, self._check_task)
        if config.num_tasks is not None and len(self.shelf) < config.num_tasks:
            log.warning("asked for %d tasks, but the taskset has %d.", config.num_tasks, len(self.shelf))
        if len(self._runtimes) == 1:
            [(_, config.harness.runtime)] = self._runtimes.values()
        self.harness.check()

    def _check_task(self, task: AnyTask) -> None:
        if type(task) not in self.task_types:
            self.task_types.append(type(task))
            check_handlers(task)
        self.runtime_for(task)
        if task.data.prompt is None:
            raise InputError(f"task {task.data.idx} has no prompt.")
        try:
            self.harness.resolve_prompt(task.data)
        except HarnessError as error:
            raise InputError(f"task {task.data.idx}: {error}. Choose another harness.") from None


@contextmanager
def planned(config: RunConfig) -> Iterator[Plan]:
    with closing(TaskShelf()) as shelf:
        plan = Plan(config, shelf)
        plan.load()
        yield plan
