"""Chooses the runtime of each of an agent's tasks, and builds it."""

import logging
import sys
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from vftui.config.plugins import IsolationConfig, RuntimeConfig
from vftui.config.run import RunConfig
from vftui.core.errors import InputError, TaskError, blame
from vftui.core.generation import NEW, generation_of
from vftui.harnesses.base import AnyHarness
from vftui.plugins import registry
from vftui.runtimes.auto import AutoRuntime
from vftui.runtimes.base import Runtime
from vftui.runtimes.choice import RuntimeChoice, choose_isolation, choose_runtime
from vftui.runtimes.network import Network, network_of, restricts
from vftui.runtimes.placement import Mount, Placement
from vftui.runtimes.subprocess import SubprocessConfig
from vftui.tasks.checks import runs_commands
from vftui.tasks.task import AnyTask, Task
from vftui.tasks.taskset import AnyTaskset
from vftui.tasks.tools.toolset import AnyToolset

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RuntimePlanner:
    """One agent's runtimes. It remembers the choice for each kind of task."""

    config: RuntimeConfig
    harness: AnyHarness
    hidden: list[Path]
    _choices: dict[tuple[bool, bool], RuntimeChoice] = field(default_factory=dict)
    _isolation: dict[type[AnyTask], RuntimeChoice | None] = field(default_factory=dict)

    def choice_for(self, task: AnyTask) -> RuntimeChoice:
        """Choose a task's runtime. Raises InputError if the config's runtime cannot give what the task asks."""
        is_restricted, is_auto = restricts(self.config, task.data), self.config.type == "auto"
        needs_container = task.NEEDS_CONTAINER or self.harness.NEEDS_CONTAINER or task.data.image is not None
        # On the host, a harness's program would have the network whatever the task says.
        is_isolated = is_auto and (
            task._vftui_needs_isolation or (is_restricted and not self.harness.IN_PROCESS)
        )
        kind = (
            needs_container or (is_auto and task.data.agent_user is not None),
            self.harness.EXECUTES_CODE or task.EXECUTES_CODE or is_isolated,
        )
        if kind not in self._choices:
            self._choices[kind] = choose_runtime(self.config, *kind, self.harness.IN_PROCESS)
        _check_abilities(self._choices[kind][0], self.config.type, task, is_restricted)
        return self._choices[kind]

    def check_isolation(self, task: AnyTask, shared_tools: list[AnyToolset]) -> None:
        """Refuse a task that is seen to run commands, if there is nowhere to run them."""
        if type(task) in self._isolation or self.choice_for(task)[0] is not AutoRuntime:
            return
        hooked = [task, *task.plugged_judges(), *([self.harness] if self.harness.IN_PROCESS else [])]
        servers = [*shared_tools, *task.tool_servers(), *filter(None, [task.user_server()])]
        method = runs_commands(map(type, hooked), map(type, servers))
        purpose = f" for the commands of {method}"
        self._isolation[type(task)] = choose_isolation(self.config, purpose) if method else None

    @property
    def uses_containers(self) -> bool:
        choices = (*self._choices.values(), *filter(None, self._isolation.values()))
        return any(cls.SUPPORTS_IMAGE for cls, _ in choices)

    def check_compose(self, task: AnyTask) -> None:
        """Refuse a task with services, if its runtime cannot start them."""
        if task.needs_compose():
            cls, config = self.choice_for(task)
            try:
                if restricts(config, task.data) and getattr(config, "network", None) is not False:
                    raise InputError(
                        "they cannot be given the network for the set-up alone. Set harness.runtime.network = false."
                    )
                cls.check_compose(config)
            except InputError as error:
                raise InputError(
                    f"task {task.data.name} has Compose services, but {error} Or leave it out, with select.exclude."
                ) from None

    def settled(self) -> tuple[RuntimeConfig, RuntimeConfig]:
        """The runtime for the stored config, which keeps `auto` unless a type says the same, and for the harness."""
        if len(self._choices) != 1:
            return self.config, self.config
        [(cls, chosen)] = self._choices.values()
        if cls is AutoRuntime or cls.IS_FALLBACK:
            return self.config, chosen if cls.IS_FALLBACK else SubprocessConfig()
        return chosen, chosen

    def build(self, task: AnyTask, placement: Placement) -> Runtime:
        cls, config = self.choice_for(task)
        with blame(TaskError, "the task's runtime"):
            needs = task.runtime_needs()
        mounts = () if cls is AutoRuntime and not self.harness.IN_PROCESS else self.mounts
        isolation, hidden = self._isolation.get(type(task)), (*self.hidden, *placement.hidden)
        placement = replace(
            placement,
            needs=needs,
            mounts=(*mounts, *placement.mounts),
            hidden=hidden,
            isolation=isolation,
            restricts_network=restricts(config, task.data),
            setup_expects_network=placement.setup_expects_network or generation_of(task) == NEW,
        )
        runtime = cls(config, placement)
        runtime.env = variables_of(task)
        return runtime

    def check_borrowed(self, task: AnyTask, runtime: Runtime) -> None:
        """Refuse a task that needs what a runtime that is already running does not have."""
        advice = "Start it with `provision(task)`, on the agent that will work in it."
        is_restricted = restricts(self.config, task.data)
        _check_abilities(type(runtime), runtime.type, task, is_restricted)
        if (task.NEEDS_CONTAINER or task.data.image) and not runtime.SUPPORTS_IMAGE:
            raise InputError(f"the task needs a container, and the {runtime.type} runtime is none. {advice}")
        if (is_restricted or self._forbids_network(task)) and _has_network_at_work(runtime):
            raise InputError(
                f"the agent may not have the network, but the runtime that it is given does. {advice}"
            )
        is_on_host = not runtime.ISOLATED or (
            isinstance(runtime, AutoRuntime) and not self.harness.IN_PROCESS
        )
        if is_on_host and (runtime.network_restricted or self._isolates(task, runtime)):
            raise InputError(
                f"harness '{self.harness.config.name}' would run on this machine itself, which the role's own "
                f"runtime ({self.config.type}) does not allow. {advice}"
            )
        if runtime.ISOLATED and not is_on_host and not set(self.mounts) <= set(runtime.placement.mounts):
            raise InputError(f"the runtime lacks the files of harness '{self.harness.config.name}'. {advice}")
        if task.data.image and task.data.image != runtime.placement.needs.image:
            log.warning("a task with the image %s runs in a container of another image.", task.data.image)

    def _forbids_network(self, task: AnyTask) -> bool:
        own = getattr(self.config, "network", None)
        with blame(TaskError, "the task's runtime"):
            return (task.runtime_needs().network if own is None else own) is False

    def _isolates(self, task: AnyTask, lent: Runtime) -> bool:
        """Whether a runtime of its own would keep from the host what the lent one would run there."""
        if self.config.type != "auto":
            own: type[Runtime] = registry.resolve(registry.RUNTIME, self.config.type)
            return own.ISOLATED
        if not lent.ISOLATED:  # Under `auto`, a task's commands are always isolated.
            return True
        has_keys = bool(self.config.model_dump(exclude_defaults=True))
        return self.harness.EXECUTES_CODE or task.EXECUTES_CODE or has_keys

    @cached_property
    def mounts(self) -> tuple[Mount, ...]:
        return tuple(self.harness.mounts())


def variables_of(task: AnyTask) -> dict[str, str]:
    with blame(TaskError, f"{type(task).__name__}.runtime_env"):
        variables = dict(task.runtime_env())
        for name, value in variables.items():
            if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
                raise ValueError(f"{name!r:.60} cannot be a variable's name")
            if not isinstance(value, str):
                raise TypeError(f"{name} must be a str, and is {type(value).__name__}")
    return variables


def sets_up_online(task: AnyTask) -> bool:
    """Whether the task has a set-up that may need the network."""
    return type(task).setup is not Task.setup and not task._vftui_sets_up_offline


def _has_network_at_work(runtime: Runtime) -> bool:
    if not isinstance(config := runtime.config, IsolationConfig):
        return not runtime.network_restricted
    by_default = runtime.SUPPORTS_IMAGE and not runtime.IS_FALLBACK
    return network_of(config, runtime.placement, by_default) is Network.ALWAYS


def _check_abilities(cls: type[Runtime], name: str, task: AnyTask, is_restricted: bool) -> None:
    if task._vftui_needs_isolation and not cls.ISOLATED:
        raise InputError(
            f"this env reads and replaces files at absolute paths, so it cannot use the {name} runtime, where "
            'those are this machine\'s own. Set harness.runtime.type to "auto", "sandbox" or "container".'
        )
    if is_restricted and not cls.RESTRICTS_NETWORK:
        raise InputError(
            f"task {task.data.name or task.data.idx} may have the network only for its set-up (network_allow), which "
            f'the {name} runtime cannot enforce. Set harness.runtime.type to "auto", "sandbox" or "container".'
        )
    if task.data.agent_user is not None and not cls.SUPPORTS_USERS:
        raise InputError(
            f"task {task.data.name or task.data.idx} has an agent_user, and the {name} runtime has only one user. "
            'Set harness.runtime.type to "auto" or "container".'
        )
    if not cls.SUPPORTS_ENV and type(task).runtime_env is not Task.runtime_env:
        raise InputError(
            f"{type(task).__name__} has a runtime_env, which the {name} runtime does not pass on. Choose another "
            "runtime, or have its `run` use `self.process_env(env)` and set SUPPORTS_ENV."
        )


def private_paths(config: RunConfig, taskset: AnyTaskset) -> list[Path]:
    """The paths that an isolated runtime must not show, since they hold answers or the user's own files."""
    paths = [Path.home(), Path.cwd(), *taskset._vftui_private_paths()]
    package = sys.modules.get(type(taskset).__module__.partition(".")[0])
    if source := getattr(package, "__file__", None):
        paths += [Path(source), Path(source).parent]
    examples = getattr(config.taskset, "fewshot", None)
    for _, value in (
        *config.taskset,
        *config.taskset.task,
        *(examples if isinstance(examples, BaseModel) else ()),
    ):
        if isinstance(value, str | Path) and str(value).startswith("/") and len(str(value)) < 4096:
            paths.append(Path(value))
    return paths
