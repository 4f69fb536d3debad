"""Refuses tools or a simulated user that the harness cannot serve."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from vftui.config.run import RunConfig
from vftui.core.errors import InputError, RolloutError, did_you_mean
from vftui.harnesses.base import AnyHarness
from vftui.harnesses.checks import SkillChecks, check_container, check_headers
from vftui.harnesses.skills import skills_of
from vftui.plugins.loading import as_input_error, type_argument
from vftui.tasks.checks import (
    check_colocation,
    check_declarations,
    check_servers,
    check_shared,
    is_colocated,
    url_of,
)
from vftui.tasks.decorators import handlers, marks
from vftui.tasks.task import AnyTask, Task
from vftui.tasks.taskset import AnyTaskset
from vftui.tasks.tools.toolset import AnyToolset, DiscoveredToolset, Toolset

log = logging.getLogger(__name__)

_WITH_THEIR_OWN_LOOP = {"legacy": "a v0 environment", "inspect": "an Inspect task"}


class HarnessChecks:
    """Checks each task's tools and simulated user against one harness."""

    def __init__(self, config: RunConfig, taskset: AnyTaskset, harness: AnyHarness) -> None:
        self._config = config
        self._harness = harness
        self._own_tasks = type_argument(type(taskset), Task)
        self._has_user: dict[type, bool] = {}
        self._colocated: dict[type, list[str]] = {}
        self._tool_names: set[str] = set()
        self._has_remote_tools = False
        self._servers_at_urls: set[str] = set()
        self._skills = SkillChecks(harness)
        if not harness.config.redeclares("skills"):
            self._skills.check("harness.skills", harness.config.skills)
        check_container(harness)
        for name, what in _WITH_THEIR_OWN_LOOP.items():
            if (config.taskset.id.partition(":")[0] == name) != (config.harness.id == name):
                raise InputError(
                    f"{what} runs its own loop, so the {name} taskset and the {name} harness "
                    "go only with each other. Remove harness.id."
                )
        if config.approve and not harness.CALLS_TOOLS:
            raise InputError(
                f"approve holds tool calls, but harness '{harness.config.name}' takes its commands from the text "
                "of each reply. Remove approve, or choose another harness."
            )
        if config.approve and config.executor.type == "server":
            raise InputError("approve cannot hold the calls of a rollout that runs on a server. Remove it.")
        with _refusing():
            check_declarations(taskset)
            self.shared_tools = taskset.tool_servers()
        check_shared(self.shared_tools)

    def shared_tools_for(self, task: AnyTask) -> list[AnyToolset]:
        """The taskset's tools are for its own kind of task, and not for another that an env makes."""
        return self.shared_tools if not self._config.env or isinstance(task, self._own_tasks) else []

    def check_task(self, task: AnyTask, has_user: bool = False) -> None:
        if type(task) not in self._has_user:
            with _refusing():
                self._has_user[type(task)] = self._check_first_of_its_class(task)
        if has_user:
            self.check_resume("an interaction has several turns")
        if task.data.prompt is None and not (has_user or self._has_user[type(task)]):
            raise InputError(
                f"task {task.data.idx} has no prompt. Give it one, or a Task.user to speak first."
            )
        if skills := skills_of(task):
            self._skills.check(f"the skills of task {task.data.name or task.data.idx}", skills)
        with suppress(RolloutError):  # It is raised again for this task alone, as it boots.
            in_runtime = task.runtime_tools()
            self._has_remote_tools |= bool(in_runtime.servers) and self._harness.SUPPORTS_MCP
            if reason := self._harness.cannot_use(in_runtime):
                log.warning("task %s will be refused: %s.", task.data.name or task.data.idx, reason)

    def check_runtime(self, task: AnyTask, runtime: str) -> None:
        for name in self._colocated[type(task)]:
            check_colocation(name, runtime)

    def check_headers(self) -> None:
        check_headers(self._harness, sorted(self._servers_at_urls))

    def check_disabled_tools(self) -> None:
        """Refuse a misspelt name. It would leave the tool on, and the result would be read as one without it."""
        if self._harness.OWN_TOOLS is None or self._has_remote_tools:
            return
        known = sorted({*self._tool_names, *self._harness.OWN_TOOLS})
        for name in self._harness.config.disabled_tools or ():
            if name not in known and not (self._config.env and _may_be_a_tool(name, Toolset)):
                hint = did_you_mean(name, known) or f" The tools are: {', '.join(known) or 'none'}."
                raise InputError(f"harness.disabled_tools: there is no tool '{name}'.{hint}")

    def check_resume(self, need: str) -> None:
        if not self._harness.can_resume:
            raise InputError(
                f"{need}, but harness '{self._harness.config.name}' cannot go on with a conversation. "
                + self._harness.TO_RESUME
            )

    def _check_first_of_its_class(self, task: AnyTask) -> bool:
        """Check what a task's class declares, such as its tools, and return whether it has a simulated user."""
        shared = self.shared_tools_for(task)
        check_declarations(task)
        toolsets, user = [*shared, *task.tool_servers()], task.user_server()
        own = filter(None, [*toolsets[len(shared) :], user])
        self._colocated[type(task)] = [type(server).__name__ for server in own if is_colocated(server)]
        self._has_remote_tools |= any(
            url_of(each) or isinstance(each, DiscoveredToolset) for each in toolsets
        )
        self._servers_at_urls.update(each.server_name for each in toolsets if url_of(each))
        self._tool_names.update(check_servers(task, toolsets, user))
        harness, name = self._harness, self._harness.config.name
        if toolsets and not harness.SUPPORTS_MCP:
            raise InputError(
                f"these tasks have tools ({type(toolsets[0]).__name__}), which harness '{name}' cannot offer "
                'to a model: it lacks SUPPORTS_MCP. Set harness.id = "null".'
            )
        if user is None:
            return False
        self.check_resume(f"these tasks have a simulated user ({type(user).__name__})")
        config = self._config
        limits = (
            config.max_turns,
            config.max_input_tokens,
            config.max_output_tokens,
            config.max_total_tokens,
        )
        if not (any(limits) or config.timeout.rollout or task.data.timeout.harness or handlers(task, "stop")):
            log.warning(
                "nothing ends the talk with %s until the model's context is full. Add a @stop, or set max_turns.",
                type(user).__name__,
            )
        return True


def _may_be_a_tool(name: str, toolset: type) -> bool:
    """Whether any toolset has it, whatever its prefix. An env may make tasks with tools that no loaded task has."""
    subclasses: list[type] = toolset.__subclasses__()
    return any(f"_{name}".endswith(f"_{tool}") for tool, _ in marks(toolset, "tool")) or any(
        _may_be_a_tool(name, cls) for cls in subclasses
    )


@contextmanager
def _refusing() -> Iterator[None]:
    with as_input_error("a toolset or user could not be built"):
        try:
            yield
        except RolloutError as error:
            raise InputError(f"{str(error).rstrip('.')}.") from error
