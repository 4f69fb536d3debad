"""The agents that an env's code runs. The engine makes them afresh for each episode."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Literal, Self

from vftui.config.env import AgentConfig
from vftui.core.messages import AssistantMessage, Messages, text_of
from vftui.core.text import Json
from vftui.core.traces.trace import Trace
from vftui.harnesses.base import AnyHarness
from vftui.runtimes.base import Runtime
from vftui.tasks.task import AnyTask
from vftui.tasks.tools.toolset import AnyToolset

MOST_TRACES = 1000
"""In one episode. A loop that never ends would otherwise spend until the budget does."""

OnTrace = Callable[[Trace[Any, Any]], object]


@dataclass(frozen=True)
class Segment:
    """What an agent did in one turn of an interaction: its replies, and the results of its tool calls."""

    messages: Messages
    root_reply: str | None = None
    """The main agent's last words, where a subagent spoke after it."""
    terminated: bool = False
    """The agent's run had ended, so it said nothing."""

    @property
    def last_reply(self) -> str:
        if self.root_reply is not None:
            return self.root_reply.strip()
        replies = (each for each in reversed(self.messages) if isinstance(each, AssistantMessage))
        return next((text_of(reply.content).strip() for reply in replies), "")


class Interaction(ABC):
    """An agent's run that is held open, with the env's code as its user."""

    trace: Trace[Any, Any]

    @abstractmethod
    async def turn(self, message: str | Iterable[Any] | None = None) -> Segment:
        """Give the agent a message, and wait until it has answered. A task's own prompt is answered by `turn()`."""

    @abstractmethod
    async def send(
        self, message: str, *, mode: Literal["steer", "queue"] = "steer", message_id: str | None = None
    ) -> Json:
        """Deliver a message during the turn that is under way, or with "queue" after it. An idle agent takes a turn."""

    @abstractmethod
    async def steer(self, message: str, *, message_id: str | None = None, wake: bool = False) -> Json:
        """Deliver a message during the turn that is under way. With `wake`, an idle agent takes a turn on it."""

    @abstractmethod
    async def close(self) -> Trace[Any, Any]:
        """End the run and score it. Leaving the `async with` block does this too."""


class Agent(ABC):
    """One role of an env: a model with a harness, a runtime and limits."""

    trainable: bool = True
    """Whether its rewards count towards the rollout's. An env's `setup` may unset it."""

    def __new__(cls, *_: Any, **__: Any) -> Self:
        if cls is Agent:
            raise TypeError(
                "making an Agent is not supported by vftui. Give it a role in an Env, whose `run` is handed the agents."
            )
        return super().__new__(cls)

    @property
    @abstractmethod
    def config(self) -> AgentConfig:
        """The role's settings, with what it leaves out filled in from the run's."""

    @property
    @abstractmethod
    def harness(self) -> AnyHarness: ...

    @abstractmethod
    async def run(
        self,
        task: AnyTask,
        *,
        runtime: Runtime | None = None,
        tools: Mapping[str, AnyToolset] | None = None,
        on_trace: OnTrace | None = None,
        collect_artifacts: bool = False,
    ) -> Trace[Any, Any]:
        """Run it on any task, and score it by that task. A failure is not raised: the trace is then not `ok`."""

    @abstractmethod
    def interaction(
        self,
        task: AnyTask,
        *,
        runtime: Runtime | None = None,
        tools: Mapping[str, AnyToolset] | None = None,
        on_trace: OnTrace | None = None,
    ) -> AbstractAsyncContextManager[Interaction]:
        """Run it on a task turn by turn, with the caller as its user."""

    @abstractmethod
    def provision(self, task: AnyTask | None = None) -> AbstractAsyncContextManager[Runtime]:
        """Start a runtime that several runs can share, as `run(task, runtime=...)`."""


class Agents:
    """An episode's agents, each as the attribute that is named for its role."""

    def __init__(self, agents: Mapping[str, Agent]) -> None:
        vars(self).update(agents)

    def __getattr__(self, name: str) -> Agent:
        raise AttributeError(f"there is no role '{name}'. The roles are: {', '.join(vars(self))}")
