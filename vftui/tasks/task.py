"""A task, which is one thing to attempt and the way to score it, and the replacing of its system prompt."""

import copy
import inspect
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, cast

from typing_extensions import TypeVar

from vftui.config.base import BaseConfig
from vftui.config.plugins import TaskConfig
from vftui.core.errors import InputError
from vftui.core.files import read_text_file
from vftui.core.generation import NEW, OLD, Generation, reading_as
from vftui.core.messages import Messages, text_of
from vftui.core.task_data import TaskData, hash_of
from vftui.core.traces.trace import DataT, StateT, Trace, TraceTask
from vftui.plugins.loading import type_argument
from vftui.runtimes.base import Runtime
from vftui.runtimes.placement import RuntimeNeeds
from vftui.tasks.decorators import Handler, handlers, overridable, unmet
from vftui.tasks.judges.base import AnyJudge, load_judge
from vftui.tasks.plugged import with_plugged
from vftui.tasks.scoring import score_together, score_trace
from vftui.tasks.tools.runtime_tools import NO_RUNTIME_TOOLS, RuntimeTools
from vftui.tasks.tools.toolset import AnyServer, AnyToolset, AnyUser, Toolset, find_config

ConfigT = TypeVar("ConfigT", bound=TaskConfig, default=TaskConfig)


@dataclass(frozen=True, slots=True)
class Step:
    """One run of the harness, as a new conversation."""

    prompt: str | Messages | None
    timeout: float | None = None
    """Seconds. The run's `timeout.rollout` wins, for each step."""


class Task(Generic[DataT, StateT, ConfigT]):
    """One problem and its rewards. All its rollouts share one instance, so keep what changes in `trace.state`."""

    NEEDS_CONTAINER: ClassVar[bool] = False
    EXECUTES_CODE: ClassVar[bool] = False
    """The `auto` runtime isolates the harness too, and not only this task's own commands."""
    tools: ClassVar[tuple[type[AnyToolset], ...]] = ()
    user: ClassVar[type[AnyUser] | None] = None
    scoring_deferred: bool = False
    """Set by `defer_scoring`. `score` then does nothing."""
    _vftui_generation: Generation = OLD
    _vftui_source: str | None = None
    """A hash of what is asked, where the taskset can tell that apart from how it is worded."""
    _vftui_needs_isolation: bool = False
    """Whether it must have a sandbox or a container, whatever its harness is."""
    _vftui_sets_up_offline: bool = False
    """Whether its own `setup` is known to need no network."""

    def __init__(self, data: DataT, config: ConfigT | None = None) -> None:
        self.data = data
        self.config = cast(ConfigT, type_argument(type(self), TaskConfig)()) if config is None else config

    @classmethod
    def data_type(cls) -> type[TaskData]:
        return type_argument(cls, TaskData)

    @classmethod
    def config_type(cls) -> type[TaskConfig]:
        return type_argument(cls, TaskConfig)

    @overridable
    def hash(self) -> str:
        """A hash of the data, the same as verifiers 0.4 gives."""
        return hash_of(self.data)

    @overridable
    def key(self) -> str:
        """What `select.include.keys` matches. Override it, as a property, if the source has a lasting id."""
        return str(self.hash)

    def with_data(self, **changes: Any) -> Self:
        """A copy of the task, with these fields of its data changed."""
        changed = copy.copy(self)
        changed.data = self.data.model_copy(update=changes)
        return changed

    def with_system_prompt(self, system_prompt: str) -> Self:
        return self.with_data(system_prompt=system_prompt)

    def defer_scoring(self) -> Self:
        """A copy of the task that is set up and finalized as usual, but not scored."""
        deferred = copy.copy(self)
        deferred.scoring_deferred = True
        return deferred

    def runtime_env(self) -> dict[str, str]:
        """Environment variables for every command in the runtime. They are never stored."""
        return {}

    def needs_compose(self) -> bool:
        """Whether it will start a Compose project. Called before the run, to check that its runtime can."""
        return False

    def runtime_needs(self) -> RuntimeNeeds:
        """Called as a rollout boots. Raise to refuse this one task."""
        return RuntimeNeeds.of(self.data)

    def runtime_tools(self) -> RuntimeTools:
        """The MCP servers and skills that the runtime holds for the agent."""
        return NO_RUNTIME_TOOLS

    async def setup(self, trace: Trace[DataT, StateT], runtime: Runtime) -> None:
        """Prepare the runtime before the harness starts. Either parameter may be left out."""

    async def iter_steps(self, trace: Trace[DataT, StateT], runtime: Runtime) -> AsyncGenerator[Step, None]:
        """The harness runs once at each `yield`, in the same runtime. The code between may grade or prepare."""
        yield Step(self.data.prompt, self.data.timeout.harness)

    async def finalize(self, trace: Trace[DataT, StateT], runtime: Runtime) -> None:
        """Collect results after the harness ends and before scoring. Either parameter may be left out."""

    async def stage_verifier(self, trace: Trace[DataT, StateT], runtime: Runtime) -> None:
        """Put what only the verifier may see into its own runtime, once the artifacts are there."""

    async def validate(self, runtime: Runtime) -> bool | None:
        """Check the task against its own reference, after `setup` and with no model: `vftui validate`.

        None says that it has no such check.
        """
        return None if self._vftui_generation == NEW else True

    async def score(self, trace: Trace[DataT, StateT], runtime: Runtime | None = None) -> None:
        """Record the metrics, the rewards, then the judges' scores.

        Without a runtime, those that need one keep the value that they had.
        """
        if not self.scoring_deferred:
            with reading_as(self._vftui_generation):  # An env may call this itself.
                await score_trace(self, trace, runtime, judge_handlers(self))

    async def score_group(self, traces: list[Trace[DataT, StateT]]) -> None:
        with reading_as(self._vftui_generation):
            await score_together(self, traces)

    def plugged_judges(self) -> list[AnyJudge]:
        return [load_judge(config) for config in self.config.judges]

    def hooks(self, attr: str) -> list[Callable[..., Any]]:
        """Its `reward`, `metric` or `stop` functions, with those that the config plugs in, in their order."""
        return [handler.function for handler in handlers(self, attr)]

    _vftui_with_plugged = with_plugged

    @classmethod
    def toolsets(cls, config: ConfigT) -> list[AnyToolset]:
        """New toolsets for one rollout. Override it to choose them by the config, in place of `tools`."""
        servers = [*cls.tools, *filter(None, [cls.user])]
        return [toolset(find_config(toolset, config, servers)) for toolset in cls.tools]

    def server_config(self, server: type[AnyServer]) -> BaseConfig:
        """The config for one of `tools` or for `user`: the field of this task's config that has its type."""
        return find_config(server, self.config, [*self.tools, *filter(None, [self.user])])

    def tool_servers(self) -> list[AnyToolset]:
        """New toolsets, for one rollout."""
        if has_toolsets_hook(type(self)):
            return built_toolsets(self)
        return [toolset(self.server_config(toolset)) for toolset in self.tools]

    def user_server(self) -> AnyUser | None:
        return self.user(self.server_config(self.user)) if self.user else None


AnyTask = Task[Any, Any, Any]


def has_toolsets_hook(cls: type) -> bool:
    """Whether a task or a taskset gives its toolsets by `toolsets(config)`. The nearest class to say how decides."""
    # mypy does not take a class as Hashable, which `cache` asks of its callers.
    return _has_toolsets_hook(cls)


@cache
def _has_toolsets_hook(cls: type) -> bool:
    for own in map(vars, cls.__mro__):
        if "tools" in own and (own["tools"] or "tool_servers" in own or "toolsets" not in own):
            return False
        if isinstance(hook := own.get("toolsets"), classmethod | staticmethod):
            return True
        if (
            inspect.isfunction(hook) and len(unmet(hook, ())) == 2
        ):  # A plain method, with `self` and the config.
            return True
    return False


def built_toolsets(owner: Any) -> list[AnyToolset]:
    found = owner.toolsets(owner.config)
    if not isinstance(found, list | tuple) or not all(isinstance(each, Toolset) for each in found):
        raise InputError(
            f"{type(owner).__name__}.toolsets must return a list of Toolset instances, such as "
            f"[MyTools(config.tools)], but gave {found!r:.80}."
        )
    return list(found)


def may_have_tools(cls: Any) -> bool:
    return bool(cls.tools) or has_toolsets_hook(cls)


def trace_task(task: AnyTask, generation: Generation = OLD) -> TraceTask[Any]:
    """The task as its trace names it. One that an env has made on the spot takes on the eval's `generation`."""
    if generation == NEW:
        task._vftui_generation = NEW
    named = TraceTask(type(task).__name__, task.data, task._vftui_generation)
    if key := own_key(task):
        named.key = key
    if task._vftui_generation == NEW and isinstance(type(task).hash, property | cached_property):
        named.hash = str(task.hash)
    return named


def own_key(task: AnyTask) -> str | None:
    """The key of a task whose class defines it. An attribute that a task sets may be anything, such as a secret."""
    if type(task).key is Task.key or not isinstance(type(task).key, property | cached_property):
        return None
    return str(task.key)


def judge_handlers(task: AnyTask) -> list[Handler]:
    return [Handler(judge.reward_name, judge.score, judge.config.weight) for judge in task.plugged_judges()]


def has_group_rewards(task: AnyTask) -> bool:
    return bool(handlers(task, "group_reward")) or type(task).score_group is not Task.score_group


def read_system_prompt(path: Path) -> str:
    return read_prompt_file(path, "system_prompt_file").strip()


def read_prompt_file(path: Path, key: str) -> str:
    try:
        # Stored replies are replayed only to the same prompt, so its line ends stay as they are.
        return read_text_file(path, max_megabytes=4, keep_line_ends=True)
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def system_prompt_of(data: TaskData) -> str:
    texts = [data.system_prompt, *(text_of(message.content) for message in _opening(data))]
    return "\n\n".join(filter(None, texts))


def with_system_prompt(task: AnyTask, text: str) -> AnyTask:
    """A copy of the task with this system prompt. System messages that open its prompt are replaced too."""
    data, changed = task.data, copy.copy(task)
    prompt = data.prompt[len(_opening(data)) :] if isinstance(data.prompt, list) else data.prompt
    changed.data = data.model_copy(update={"system_prompt": text or None, "prompt": prompt})
    return changed


def _opening(data: TaskData) -> Messages:
    messages = data.prompt if isinstance(data.prompt, list) else []
    return list(takewhile(lambda message: message.role == "system", messages))
