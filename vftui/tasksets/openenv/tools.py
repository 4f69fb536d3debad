"""A tool-style environment as a toolset: each call is a step."""

from functools import partial

from vftui.config.server_configs import ToolsetConfig
from vftui.core.errors import TaskError
from vftui.core.messages import Tool
from vftui.core.text import Json
from vftui.tasks.servers import DiscoveredToolset
from vftui.tasks.tools.results import ReadyTool, ToolResult
from vftui.tasksets.openenv.episode import Episode, OpenEnvData, OpenEnvState
from vftui.tasksets.outside import read_tool_result


class OpenEnvTools(DiscoveredToolset[ToolsetConfig, OpenEnvState]):
    _episode: Episode | None = None

    async def setup_task(self, task: OpenEnvData) -> None:
        self._episode = episode = Episode(task.base_url, self.state, self.runtime.placement)
        await episode.session.open(self.runtime.placement)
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
