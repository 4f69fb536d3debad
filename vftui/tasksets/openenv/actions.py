"""How a model acts on an environment: by its replies, with the environment as the user, or by calling its tools."""

import json
import re
from functools import partial

from vftui.config.plugins import ToolsetConfig
from vftui.core.errors import TaskError
from vftui.core.messages import Messages, Tool, UserMessage
from vftui.core.text import Json, from_json
from vftui.tasks.tools.toolbox import ReadyTool, ToolResult
from vftui.tasks.tools.toolset import DiscoveredToolset, User
from vftui.tasksets.external import read_tool_result
from vftui.tasksets.openenv.config import OpenEnvUserConfig
from vftui.tasksets.openenv.session import Episode, OpenEnvData, OpenEnvState, Refused, takes_tool_calls

MAX_INVALID_ACTIONS = 10

_FENCED = re.compile(r"```\w*\n(.*?)```", re.DOTALL)
_CALL_TOOL: Json = {
    "type": "object",
    "properties": {
        "type": {"const": "call_tool"},
        "tool_name": {"type": "string"},
        "arguments": {"type": "object"},
    },
    "required": ["type", "tool_name"],
}


class OpenEnvUser(User[OpenEnvUserConfig, OpenEnvState]):
    """The environment as the user: each reply is an action, and is answered with the observation."""

    _episode: Episode | None = None

    async def setup_task(self, task: OpenEnvData) -> None:
        self._episode = episode = Episode(task, self.state, self.runtime)
        self._instructions, self._has_spoken = task.instructions, False
        await episode.session.open(self.runtime)
        self.action_schema = await episode.session.action_schema()
        if takes_tool_calls(self.action_schema):
            self.action_schema = {**_CALL_TOOL, "available_tools": await episode.list_tools()}
        await episode.reset(task.reset)

    async def teardown(self) -> None:
        if self._episode:
            await self._episode.session.close()

    def parse_action(self, message: str) -> Json:
        return parse_action(message, self.action_schema)

    async def respond(self, message: str) -> Messages:
        if self._has_spoken:
            return await self._answer(message)
        self._has_spoken = True
        opening = self._with_schema({"observation": self.state._observation})
        return [UserMessage(content="\n\n".join(filter(None, [self._instructions, opening])))]

    async def _answer(self, message: str) -> Messages:
        assert self._vftui_rollout is not None
        trace = self._vftui_rollout.trace
        # verifiers' env, whose role this is, ends at an empty reply too, and has its own name for the usual end.
        is_a_player = trace.agent.name == "player"
        if is_a_player and not message.strip():
            trace.stop("empty_action")
            return []
        said = await self._act(message)
        if is_a_player and self.state.done:
            trace.stop("user_closed")
        return [UserMessage(content=self._with_schema(said))]

    async def _act(self, message: str) -> Json:
        assert self._episode is not None
        try:
            action = self.parse_action(message)
            return {"observation": await self._episode.step(action)}
        except ValueError as error:
            reason = str(error)
        except Refused as refusal:
            if not self._is_the_actions_fault(refusal, action):
                raise
            reason = refusal.reason
        self.state.invalid_actions += 1
        return {"error": f"That was not a valid action: {reason}"}

    def _is_the_actions_fault(self, refusal: Refused, action: Json) -> bool:
        """Whether a validation error is about the action. A server gives the same code for its own bad observation."""
        known = self.action_schema.get("properties")
        if refusal.code != "VALIDATION_ERROR" or (known and not refusal.fields <= {*known, *action}):
            return False
        return not any(_is_about_another_value(problem, action) for problem in refusal.problems)

    def _with_schema(self, said: Json) -> str:
        return json.dumps({**said, "action_schema": self.action_schema}, ensure_ascii=False)


def parse_action(message: str, action_schema: Json) -> Json:
    """A JSON object, or the bare value of the action's only required field. Else a ValueError."""
    text = message.strip()
    fences = _FENCED.findall(text)
    # Code in a fence amid other text may be part of a bare value, so only an object is taken from there.
    for candidate in (text, *fences[-1:]):
        if isinstance(value := _json_or_text(candidate), dict):
            return value
    required = action_schema.get("required", [])
    if len(required) != 1:
        raise ValueError("reply with one JSON object that fits action_schema")
    if len(fences) == 1 and _FENCED.fullmatch(text):
        text = fences[0].strip()
    value = _json_or_text(text)
    wants_text = action_schema.get("properties", {}).get(required[0], {}).get("type") == "string"
    return {required[0]: text if wants_text and not isinstance(value, str) else value}


def _is_about_another_value(problem: Json, action: Json) -> bool:
    """Whether an error is about the observation's field of the same name as the action's. Only errors of type
    tell: a validator of the action's may change a value before it is checked for anything else."""
    kind, where = str(problem.get("type")), problem.get("loc") or []
    if len(where) != 1 or where[0] not in action:
        return False
    is_of_type = kind.endswith(("_type", "_parsing")) and "input" in problem
    return kind == "missing" or (is_of_type and problem["input"] != action[where[0]])


def _json_or_text(text: str) -> object:
    try:
        return from_json(text)
    except ValueError:
        return text


class OpenEnvTools(DiscoveredToolset[ToolsetConfig, OpenEnvState]):
    """The environment's tools: each call is one step of the episode."""

    _episode: Episode | None = None

    async def setup_task(self, task: OpenEnvData) -> None:
        self._episode = episode = Episode(task, self.state, self.runtime)
        await episode.session.open(self.runtime)
        self._listed = await episode.list_tools()
        await episode.reset(task.reset)

    async def teardown(self) -> None:
        if self._episode:
            await self._episode.session.close()

    async def discover(self) -> list[ReadyTool]:
        return [
            ReadyTool(
                Tool(name=tool["name"], description=tool["description"], parameters=tool["input_schema"]),
                partial(self._call, tool["name"]),
            )
            for tool in self._listed
        ]

    async def _call(self, name: str, arguments: Json) -> ToolResult:
        assert self._episode is not None
        # A server takes steps after the end, and would pay for them again.
        if self.state.done:
            return ToolResult.error("error: the episode is over")
        seen = await self._episode.step({"type": "call_tool", "tool_name": name, "arguments": arguments})
        if not (error := seen.get("error")):
            return read_tool_result(seen.get("result", seen))
        if isinstance(error, dict) and error.get("error_type") == "transport_error":
            raise TaskError(f"the OpenEnv server could not reach its tool {name}: {error.get('message')}")
        return ToolResult.error(error.get("message", error) if isinstance(error, dict) else error)
