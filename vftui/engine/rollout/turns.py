"""The user's side of an agent's conversation: a task's simulated user, or an env's code."""

from abc import ABC, abstractmethod

from vftui.core.messages import Messages
from vftui.harnesses.session import HarnessSession
from vftui.tasks.tools.rollout_tools import RolloutTools


class UserSide(ABC):
    """Says what the agent is told at each turn. None in place of messages ends the conversation."""

    has_closed = False
    """Whether it has said None."""

    @abstractmethod
    async def open(self, session: HarnessSession) -> Messages | None:
        """The messages of the first turn. A task that has a prompt needs none."""

    @abstractmethod
    async def answer(self, reply: str) -> Messages | None: ...

    @abstractmethod
    async def leave(self) -> None:
        """Called when the agent will take no further turn. It is scored once this returns."""


class SimulatedUser(UserSide):
    """`Task.user`. Only a stop or a limit ends its conversation, and its time counts as the agent's."""

    def __init__(self, tools: RolloutTools) -> None:
        self._tools = tools

    async def open(self, session: HarnessSession) -> Messages:
        return await self.answer("") if session.data.prompt is None else []

    async def answer(self, reply: str) -> Messages:
        return await self._tools.ask_user(reply)

    async def leave(self) -> None:
        pass
