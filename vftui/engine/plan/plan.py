"""Turns a config into something that can run, and refuses what cannot before any model is called."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Literal

from vftui.clients.pool import check_endpoint, judge_endpoint
from vftui.config.endpoint import Endpoint, resolve_endpoint
from vftui.config.plugins import HarnessConfig, RuntimeConfig, judge_configs_in
from vftui.config.run import RunConfig
from vftui.core.errors import HarnessError, InputError, TaskError, blame
from vftui.core.secrets import register_forwarded
from vftui.engine.plan.checks import HarnessChecks, private_paths
from vftui.engine.plan.task_cache import TaskCache
from vftui.harnesses.base import AnyHarness
from vftui.plugins import registry
from vftui.plugins.loading import explain, type_argument
from vftui.runtimes.auto import AutoRuntime, host_side
from vftui.runtimes.base import Runtime
from vftui.runtimes.choice import RuntimeChoice, choose_isolation, choose_runtime
from vftui.runtimes.placement import Mount, Placement
from vftui.runtimes.subprocess import SubprocessConfig
from vftui.tasks.checks import check_handlers, runs_commands
from vftui.tasks.task import AnyTask, has_group_rewards, read_system_prompt
from vftui.tasks.taskset import AnyTaskset

log = logging.getLogger(__name__)

_MOST_ROLLOUTS = 10_000_000


class Plan:
    def __init__(self, config: RunConfig, tasks: TaskCache, runs_rollouts: bool = True) -> None:
        self.config = config
        self.tasks = tasks
        self.runs_rollouts = runs_rollouts
        self.boots = True
        """False where no runtime is started: stored traces are scored again, or a server runs the rollouts."""
        self.task_types: list[type[AnyTask]] = []
        self.group_types: set[str] = set()
        """The names of the task classes whose rollouts are scored together."""
        self._runtimes: dict[tuple[bool, bool], RuntimeChoice] = {}
        self._isolation: dict[type[AnyTask], RuntimeChoice | None] = {}
        try:
            self.taskset: AnyTaskset = registry.resolve(registry.TASKSET, config.taskset.id)(config.taskset)
            self.harness: AnyHarness = registry.resolve(registry.HARNESS, config.harness.id)(config.harness)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"the taskset or harness could not be built: {explain(error)}") from error
        register_forwarded(config.harness.forward_env)
        self.hidden = private_paths(config, self.taskset)
        self.checks = HarnessChecks(config, self.taskset, self.harness)

    @cached_property
    def endpoint(self) -> Endpoint:
        return resolve_endpoint(self.config.model, self.config.client, self.config.sampling)

    def runtime_for(self, task: AnyTask) -> RuntimeChoice:
        needs_container = task.NEEDS_CONTAINER or task.data.image is not None
        kind = (needs_container, self.harness.EXECUTES_CODE or task.EXECUTES_CODE)
        if kind not in self._runtimes:
            self._runtimes[kind] = choose_runtime(self.config.harness.runtime, *kind, self.harness.IN_PROCESS)
        return self._runtimes[kind]

    def build_runtime(self, task: AnyTask, placement: Placement) -> Runtime:
        cls, config = self.runtime_for(task)
        with blame(TaskError, "the task's runtime"):
            needs = task.runtime_needs()
        mounts = () if cls is AutoRuntime and not self.harness.IN_PROCESS else self._mounts
        isolation, hidden = self._isolation.get(type(task)), tuple(self.hidden)
        return cls(config, replace(placement, needs=needs, mounts=mounts, hidden=hidden, isolation=isolation))

    def harness_runtime(self, runtime: Runtime) -> Runtime:
        """Where the harness works, given where the task does. One in the engine runs only what a model asks for."""
        return runtime if self.harness.IN_PROCESS else host_side(runtime)

    @cached_property
    def _mounts(self) -> tuple[Mount, ...]:
        return tuple(self.harness.mounts())

    def load(self) -> None:
        config = self.config
        for notice in config.notices if self.runs_rollouts else ():
            log.warning("%s", notice)
        if config.system_prompt_file:
            self.tasks.system_prompt = read_system_prompt(config.system_prompt_file)
        self.tasks.fill(
            self.taskset, config.num_tasks, config.shuffle, config.seed, self._check_task, config.select
        )
        if config.num_tasks is not None and len(self.tasks) < config.num_tasks:
            log.warning("asked for %d tasks, but the taskset has %d.", config.num_tasks, len(self.tasks))
        if (rollouts := len(self.tasks) * config.num_rollouts) > _MOST_ROLLOUTS:
            raise InputError(
                f"that is {rollouts:,} rollouts, and a run holds at most {_MOST_ROLLOUTS:,}. Lower -n or -r."
            )
        if len(self._runtimes) == 1:
            self._settle_runtime(*next(iter(self._runtimes.values())))
        self.checks.check_disabled_tools()
        self.harness.check()

    def endpoints(self, with_agent: bool = True) -> list[Endpoint]:
        if with_agent and self.config.executor.type == "server":
            return []  # The server holds the keys, and makes every call.
        judges = [judge_endpoint(judge, self.config) for judge in judge_configs_in(self.config.taskset)]
        return [self.endpoint, *judges] if with_agent else judges

    def check_endpoints(self, with_agent: bool = True) -> None:
        for endpoint in self.endpoints(with_agent):
            check_endpoint(endpoint, self.config.max_cost_usd)
        for judge in self.config.taskset.task.judges:
            if judge.model is None:
                log.warning("judge '%s' names no model, so %s judges itself.", judge.key, self.config.model)

    def _settle_runtime(self, cls: type[Runtime], chosen: RuntimeConfig) -> None:
        """Tell the harness where it will run. The config keeps `auto` unless a type says the same."""
        if cls is AutoRuntime or cls.STANDS_IN:
            where = chosen if cls.STANDS_IN else SubprocessConfig()
            self.harness.config = self.config.harness.model_copy(update={"runtime": where})
        else:
            self.config.harness.runtime = chosen

    def _find_isolation(self, task: AnyTask) -> RuntimeChoice | None:
        """Refuses a task that is seen to run commands, if there is nowhere to run them."""
        hooked = [task, *task.plugged_judges(), *([self.harness] if self.harness.IN_PROCESS else [])]
        servers = [*self.checks.shared_tools, *task.tool_servers(), *filter(None, [task.user_server()])]
        if method := runs_commands(map(type, hooked), map(type, servers)):
            return choose_isolation(self.config.harness.runtime, f" for the commands of {method}")
        return None

    def _give_a_shell(self) -> None:
        """A task with an image is work for `bash`, which its class alone did not show."""
        config = self.config
        cls = registry.resolve(registry.HARNESS, "bash")
        config.harness = type_argument(cls, HarnessConfig)(**dict(config.harness) | {"id": "bash"})
        self.harness = cls(config.harness)
        self.checks = HarnessChecks(config, self.taskset, self.harness)

    def _check_task(self, task: AnyTask) -> None:
        if self.config._harness_is_open and not self.task_types and (task.data.image or task.NEEDS_CONTAINER):
            self._give_a_shell()
        if type(task) not in self.task_types:
            self.task_types.append(type(task))
            check_handlers(task)
            if has_group_rewards(task):
                self.group_types.add(type(task).__name__)
            if self.runs_rollouts and has_group_rewards(task) and self.config.num_rollouts < 2:
                raise InputError(
                    f"{type(task).__name__} has a group reward, which compares a task's rollouts. Set -r to 2 or more."
                )
        self.runtime_for(task)
        for judge in task.plugged_judges():
            judge.check(task.data)
        self.checks.check_task(task)
        self.checks.check_runtime(task, self.runtime_for(task)[1].type)
        if self.boots and type(task) not in self._isolation and self.runtime_for(task)[0] is AutoRuntime:
            self._isolation[type(task)] = self._find_isolation(task)
        try:
            self.harness.resolve_prompt(task.data)
        except HarnessError as error:
            raise InputError(f"task {task.data.idx}: {error}. Choose another harness.") from None


@contextmanager
def planned(
    config: RunConfig, calls: Literal["all", "judges", "none"] = "all", checks_endpoints: bool = True
) -> Iterator[Plan]:
    """`calls` says which models will be called, and so whose keys and prices are needed."""
    with closing(TaskCache()) as tasks:
        plan = Plan(config, tasks, runs_rollouts=calls != "none")
        plan.boots = calls != "judges" and config.executor.type != "server"
        if calls != "none" and checks_endpoints:
            plan.check_endpoints(with_agent=calls == "all")
        plan.load()
        yield plan
