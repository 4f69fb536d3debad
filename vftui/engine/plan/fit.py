"""Builds an agent's harness, and checks each task that it is given against that and its runtime."""

from typing import Any

from vftui.config.client import ClientConfig
from vftui.config.endpoint import resolve_endpoint
from vftui.config.plugins import HarnessConfig, TasksetConfig
from vftui.config.run import RunConfig
from vftui.core.errors import HarnessError, InputError
from vftui.core.generation import NEW, generation_of
from vftui.core.secrets import register_forwarded
from vftui.engine.plan.checks import HarnessChecks
from vftui.engine.plan.runtimes import RuntimePlanner, private_paths
from vftui.harnesses.base import AnyHarness
from vftui.plugins import registry
from vftui.plugins.loading import as_input_error, type_argument
from vftui.runtimes.choice import choose_runtime
from vftui.tasks.decorators import handlers, parameters
from vftui.tasks.task import AnyTask
from vftui.tasks.taskset import AnyTaskset


class AgentPlanner:
    """Plans one agent's harness and runtimes, and checks that each task fits them. The given config is not changed."""

    def __init__(self, config: RunConfig, taskset: AnyTaskset, boots: bool) -> None:
        self._config, self._boots = config, boots
        self._has_chosen = False
        is_the_tasksets = config.harness.id == config.taskset.id.partition(":")[0]
        self._expects_hosted_tools = is_the_tasksets and generation_of(taskset) == NEW
        self._unfit: set[type] = set()
        register_forwarded(config.harness.forward_env)
        self._harness_config = config.harness.model_copy()
        """The harness's own config, whose runtime is settled once all tasks have been seen."""
        self.harness: AnyHarness = _build_plugin(registry.HARNESS, self._harness_config)
        self.runtimes = RuntimePlanner(config.harness.runtime, self.harness, private_paths(config, taskset))
        self.checks = HarnessChecks(config, taskset, self.harness)

    def check(self, task: AnyTask, has_user: bool = False, is_placed: bool = False) -> None:
        """Raise InputError if the agent cannot run on the task."""
        runtime = None if is_placed else self.runtimes.choice_for(task)[1].type
        self._has_chosen |= not is_placed
        self.checks.check_task(task, has_user)
        if runtime:
            self.checks.check_runtime(task, runtime)
        if runtime and self._boots:
            self.runtimes.check_isolation(task, self.checks.shared_tools_for(task))
            self.runtimes.check_compose(task)
        try:
            self.harness.resolve_prompt(task.data)
        except HarnessError as error:
            raise InputError(f"task {task.data.idx}: {error}. Choose another harness.") from None

    def note_possible_task(self, task: AnyTask) -> None:
        """Note the tools and the runtime of a task that an env may or may not give to this role."""
        if type(task) not in self._unfit:
            try:
                self.check(task, has_user=self.harness.can_resume)
            except InputError:
                self._unfit.add(type(task))

    def finish(self) -> RunConfig:
        """Check what does not depend on one task. Returns the config, with the runtime that the tasks called for."""
        named = self._config.harness.runtime
        if self._boots and named.type != "auto" and not self._has_chosen:
            choose_runtime(named, False, self.harness.EXECUTES_CODE)
        stored, self._harness_config.runtime = self.runtimes.settled()
        self.checks.check_disabled_tools()
        self.checks.check_headers()
        self.harness.check()
        harness = self._config.harness.model_copy(update={"runtime": stored})
        return self._config.model_copy(update={"harness": harness, "client": self._client()})

    def _client(self) -> ClientConfig:
        """The client, in the dialect that a taskset's own agent needs. verifiers never translates its requests."""
        config, client = self._config, self._config.client
        if not (self._boots and self._expects_hosted_tools):
            return client
        for tool, dialect in self.harness.HOSTED_TOOLS.items():
            endpoint = resolve_endpoint(config.model, client, config.sampling)
            if endpoint.dialect == dialect or tool in (config.harness.disabled_tools or ()):
                continue
            if client.dialect or endpoint.provider or not endpoint.base_url:
                raise InputError(
                    f"taskset '{config.taskset.name}' brings an agent whose {tool} works only in the {dialect} "
                    f'dialect, and the endpoint is asked in {endpoint.dialect}. Set client.dialect = "{dialect}" if '
                    f'it speaks that, or do without: harness.disabled_tools = ["{tool}"].'
                )
            client = client.model_copy(update={"dialect": dialect})
        return client


def with_harness_for(config: RunConfig, first: AnyTask, taskset: AnyTaskset) -> RunConfig:
    """Give `bash` to a run that names no harness, if its first task turns out to be work for a shell."""
    if not config.harness_is_undecided:
        return config
    # verifiers' default is bash, so a task of its current API that looks at its runtime expects changes there.
    expects_a_shell = NEW in map(generation_of, (first, taskset)) and _uses_its_runtime(first)
    if not (first.data.image or first.NEEDS_CONTAINER or expects_a_shell):
        return config
    cls = type_argument(registry.resolve(registry.HARNESS, "bash"), HarnessConfig)
    chosen = {key: value for key, value in config.harness if value is not None}
    return config.model_copy(update={"harness": cls(**chosen | {"id": "bash"})})


def _uses_its_runtime(task: AnyTask) -> bool:
    hooks = [hook for hook in (task.setup, task.finalize) if not hook.__module__.startswith("vftui.")]
    scoring = [each.function for kind in ("reward", "metric") for each in handlers(task, kind)]
    return any("runtime" in parameters(function) for function in (*hooks, *scoring))


def build_taskset(config: RunConfig) -> AnyTaskset:
    taskset: AnyTaskset = _build_plugin(registry.TASKSET, config.taskset)
    taskset._vftui_run = config
    return taskset


def _build_plugin(kind: registry.Kind, config: TasksetConfig | HarnessConfig) -> Any:
    with as_input_error("the taskset or harness could not be built"):
        return registry.resolve(kind, config.id)(config)
