"""One rollout's episode: its reset, its steps and the sum of their rewards."""

from pydantic import PrivateAttr

from vftui.core.errors import TaskError
from vftui.core.task_data import State, TaskData
from vftui.core.text import Json, content_key
from vftui.core.trace import finite
from vftui.runtimes.placement import Placement
from vftui.tasksets.openenv.config import OpenEnvTaskConfig
from vftui.tasksets.openenv.session import Session


class OpenEnvData(TaskData):
    _NOT_IN_KEY = ("idx", "base_url")

    base_url: str
    reset: Json
    instructions: str | None = None
    """Said before the first observation."""
    env: str | None = None
    use_docker: bool = False


class OpenEnvState(State):
    reward: float = 0.0
    done: bool = False
    invalid_actions: int = 0
    seed: int | None = None
    """The one that vftui chose, where the task names none."""
    _limits: OpenEnvTaskConfig = PrivateAttr(default_factory=OpenEnvTaskConfig)
    _observation: Json = PrivateAttr(default_factory=dict)


class Episode:
    def __init__(self, base_url: str, state: OpenEnvState, placement: Placement) -> None:
        self.session = Session(base_url, state._limits)
        self._state = state
        self._placement = placement

    async def reset(self, arguments: Json) -> None:
        if "seed" not in arguments:
            # The same on each attempt, so that a replay meets the same episode.
            self._state.seed = int(content_key([self._placement.run, self._placement.rollout])[:7], 16)
            arguments = {**arguments, "seed": self._state.seed}
        self._take(await self.session.ask("reset", arguments))
        if self._state.done:
            raise TaskError(f"the episode was over at its reset: {self._state._observation!r:.300}")

    async def step(self, action: Json) -> Json:
        # A server that hangs must end in an error, not in the agent's timeout and a score.
        with self._placement.off_the_clock():
            result = await self.session.ask("step", action)
        self._take(result)
        if result.get("reward") is not None:
            self._state.reward += finite("the step's reward", result["reward"])
        return self._state._observation

    async def list_tools(self) -> list[Json]:
        observation = (await self.session.ask("step", {"type": "list_tools"})).get("observation")
        if not isinstance(observation, dict) or not observation.get("tools"):
            raise TaskError(f"the OpenEnv server listed no tools: {observation!r:.300}")
        return list(observation["tools"])

    def _take(self, result: Json) -> None:
        if not isinstance(result.get("observation"), dict):
            raise TaskError(f"the OpenEnv server sent no observation: {result!r:.300}")
        self._state._observation, self._state.done = result["observation"], bool(result.get("done"))


def takes_tool_calls(action_schema: Json) -> bool:
    return action_schema.get("title") in ("CallToolAction", "ListToolsAction") or (
        action_schema.get("title") == "Action" and action_schema.get("properties", {}).keys() <= {"metadata"}
    )
