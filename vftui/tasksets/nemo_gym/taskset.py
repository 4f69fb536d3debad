"""The nemo-gym taskset: each row is seeded on a resources server, attempted with its tools, and verified there."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, ClassVar

from pydantic import PrivateAttr

from vftui.config.plugins import ToolsetConfig
from vftui.core.aio import in_thread
from vftui.core.calls import Request
from vftui.core.errors import InputError
from vftui.core.messages import AssistantMessage, Tool, ToolMessage, calls_of, text_of
from vftui.core.task_data import State, TaskData
from vftui.core.text import Json, to_json_text
from vftui.core.traces.trace import Trace
from vftui.dialects import get_dialect
from vftui.dialects.base import BadRequest
from vftui.dialects.fields import only
from vftui.dialects.responses.replies import empty_response, with_item_id
from vftui.runtimes.base import Runtime
from vftui.tasks.decorators import metric, reward
from vftui.tasks.task import Task
from vftui.tasks.taskset import Taskset
from vftui.tasks.tools.toolbox import ReadyTool, ToolResult
from vftui.tasks.tools.toolset import DiscoveredToolset
from vftui.tasksets.dataset.config import DatasetConfig
from vftui.tasksets.dataset.fields import Row
from vftui.tasksets.dataset.rows import read_rows
from vftui.tasksets.external import fetch_description, split_prompt
from vftui.tasksets.hosting.servers import close_servers_with
from vftui.tasksets.nemo_gym.config import NeMoGymConfig, NeMoGymTaskConfig
from vftui.tasksets.nemo_gym.launching import check_installed, running_server
from vftui.tasksets.nemo_gym.lost_sessions import Answers, require_a_kept_session
from vftui.tasksets.nemo_gym.session import Session

log = logging.getLogger(__name__)

PARAMS = "responses_create_params"

# A tool is a path on the server, beside these.
_SERVERS_OWN = ("verify", "seed_session", "aggregate_metrics", "mcp")
_TOOL_NAME = re.compile(r"[\w-][\w.-]*")

_URL_KEY = "taskset.task.resources_url"
_NO_SERVER = (
    f"start the NeMo Gym resources server, and set {_URL_KEY} to its URL. "
    "Or name its class in taskset.task.resource_server, to have it started."
)
_FULL_REWARD = 1.0

# The servers whose /seed_session is NeMo Gym's own, which keeps nothing.
_ignores_seeds: dict[str, bool] = {}


class NeMoGymData(TaskData):
    row: Json
    """As it is in the file. The server gets all of it."""
    tools: list[Tool] | None = None
    """Unset, those that the row declares."""


class NeMoGymState(State):
    reward: float | None = None
    _config: NeMoGymTaskConfig = PrivateAttr()
    _url: str = PrivateAttr()
    _session: Session = PrivateAttr()
    _tool_names: list[str] = PrivateAttr()


_Trace = Trace[NeMoGymData, NeMoGymState]


class NeMoGymTools(DiscoveredToolset[ToolsetConfig, NeMoGymState]):
    _session: Session | None = None

    async def setup(self) -> None:
        config = self.state._config
        if not (url := config.resources_url):
            if not config.resource_server:
                raise InputError(_NO_SERVER)
            url = await running_server(config.resource_server, config, self.runtime)
            if url not in _ignores_seeds:
                await in_thread(partial(_check_server, url, config))
        self._session = Session(url, config.request_timeout, config.read_headers())
        self.state._url, self.state._session = url, self._session

    async def setup_task(self, task: NeMoGymData) -> None:
        self._declared = task.tools
        if task.tools is None:
            self._declared = get_dialect("responses").read_request(task.row[PARAMS], {}).request.tools
        await self.state._session.seed(task.row)

    async def discover(self) -> list[ReadyTool]:
        tools = await self.state._session.tools(self._declared or [])
        self.state._tool_names = [tool.spec.name for tool in tools]
        return [ReadyTool(tool.spec, partial(self._call, tool)) for tool in tools]

    async def _call(self, tool: ReadyTool, arguments: Json) -> ToolResult:
        # A server that hangs must end in an error, not in the agent's timeout and a score.
        with self.runtime.placement.pause_timeout():
            return await tool.run(arguments)

    async def teardown(self) -> None:
        if self._session:
            await self._session.aclose()


class NeMoGymTask(Task[NeMoGymData, NeMoGymState, NeMoGymTaskConfig]):
    """One row, attempted with the resources server's tools and rewarded by its `/verify`."""

    tools = (NeMoGymTools,)

    async def setup(self, trace: _Trace, runtime: Runtime) -> None:
        trace.state._config = self.config

    async def finalize(self, trace: _Trace, runtime: Runtime) -> None:
        """Fetch and store the verdict, which needs the live session."""
        row, state = self.data.row, trace.state
        session, response = state._session, response_of(trace, row[PARAMS], state._tool_names)
        given, verdict = await session.verify(row, response)
        had_state = session.results or not _ignores_seeds.get(state._url)
        if self.config.check_sessions and had_state and given < _FULL_REWARD:
            with runtime.placement.pause_timeout():
                repeat = partial(session.repeat, row, response)
                await require_a_kept_session(Answers(session.results, given), repeat, session.began)
        state.reward = given
        # The server sends the request back, with its own fields beside it.
        trace.info["nemo_gym"] = {
            key: value
            for key, value in verdict.items()
            if key not in (PARAMS, "response", "reward") and (key not in row or row[key] != value)
        }

    @metric
    async def verifier_fields(self, trace: _Trace) -> dict[str, float]:
        fields = trace.info["nemo_gym"].items()
        return {
            key: value for key, value in fields if isinstance(value, int | float) and math.isfinite(value)
        }

    @reward
    async def nemo_gym(self, trace: _Trace) -> float | None:
        return trace.state.reward


class NeMoGymTaskset(Taskset[NeMoGymTask, NeMoGymConfig]):
    resource_server: ClassVar[str | None] = None
    """The server's class, as `module:Class`. It is started unless the config names a URL or another class."""

    def __init__(self, config: NeMoGymConfig) -> None:
        super().__init__(config)
        if not (config.task.resources_url or config.task.resource_server):
            config.task.resource_server = self.resource_server

    def load(self) -> Iterator[NeMoGymTask]:
        config, told = self.config, set[str]()
        if not (config.task.resources_url or config.task.resource_server):
            raise InputError(_NO_SERVER)
        for idx, row in enumerate(read_rows(DatasetConfig(path=str(config.dataset), format="jsonl"))):
            if row.error:
                raise row.error
            request = request_of(row)
            if unused := sorted(request.settings.keys() - told):
                told.update(unused)
                log.warning(
                    "%s sets %s, but only the run's [sampling] applies.", row.where, ", ".join(unused)
                )
            system, prompt = split_prompt(request.messages)
            data = NeMoGymData(
                idx=idx, prompt=prompt, system_prompt=system, row=row.values, tools=request.tools or []
            )
            yield NeMoGymTask(data, config.task)

    async def _vftui_open(self, cleanup: AsyncExitStack) -> None:
        config = self.config.task
        config.read_headers()
        if config.resources_url:
            await in_thread(partial(_check_server, config.resources_url, config))
        elif config.resource_server:
            await in_thread(partial(check_installed, config.resource_server, config))
            close_servers_with(cleanup)


def _check_server(url: str, config: NeMoGymTaskConfig) -> None:
    paths = fetch_description(url, "/openapi.json", _URL_KEY, config.read_headers()).get("paths")
    _ignores_seeds[url] = _has_the_stock_seed(paths)
    if not isinstance(paths, dict) or "/verify" in paths:
        return
    if "/step" in paths:
        raise InputError(
            f"{url} is a Gymnasium-style server, with /step and no /verify, which is not supported. "
            "Use one that has /verify; for an OpenEnv server, use the openenv taskset."
        )
    raise InputError(f"{url} has no /verify, so it is no resources server. Check {_URL_KEY}.")


def _has_the_stock_seed(paths: object) -> bool:
    seed = to_json_text(paths.get("/seed_session")) if isinstance(paths, dict) else ""
    return "/BaseSeedSessionRequest" in seed and "/BaseSeedSessionResponse" in seed


def request_of(row: Row) -> Request:
    params = row.values.get(PARAMS)
    if not isinstance(params, dict):
        raise InputError(f"{row.where}: a NeMo Gym row needs a '{PARAMS}' object. Check taskset.dataset.")
    try:
        incoming = get_dialect("responses").read_request(params, {})
    except BadRequest as error:
        raise InputError(f"{row.where}: {PARAMS}: {error}.") from None
    lost = [*incoming.untranslatable]
    lost += [f"a {tool['type']} tool" for tool in params.get("tools") or () if tool["type"] != "function"]
    if lost:
        raise InputError(f"{row.where}: {lost[0]} is not supported. Remove it, or leave the row out.")
    for tool in incoming.request.tools or ():
        if tool.name in _SERVERS_OWN or not _TOOL_NAME.fullmatch(tool.name):
            raise InputError(
                f"{row.where}: '{tool.name}' cannot be a tool's path on the server. Rename the tool."
            )
    return incoming.request


def response_of(trace: Trace[Any, Any], params: Json, tool_names: list[str]) -> Json:
    """The main agent's turns as one Responses object, without the prompt."""
    nodes = [node for node in trace.nodes if node.label is None]
    items: list[Json] = []
    unanswered: set[str] = set()
    for node in nodes:
        message = node.message
        if node.sampled and isinstance(message, AssistantMessage):
            items += _items_of(message, tool_names)
            unanswered.update(call.id for call in calls_of(message))
        elif isinstance(message, ToolMessage) and message.tool_call_id in unanswered:
            unanswered.remove(message.tool_call_id)
            output = text_of(message.content)
            items.append({"type": "function_call_output", "call_id": message.tool_call_id, "output": output})
    return {
        **empty_response(f"resp_{trace.id}"),
        **only(params, "parallel_tool_calls", "tool_choice", "tools"),
        "model": next((call.model for call in trace.calls if call.model), ""),
        "output": [with_item_id(item, trace.id, index) for index, item in enumerate(items)],
    }


def _items_of(message: AssistantMessage, tool_names: list[str]) -> list[Json]:
    items: list[Json] = []
    if message.reasoning_content:
        items.append(
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": message.reasoning_content}]}
        )
    if message.content or not message.tool_calls:
        text = {"type": "output_text", "text": message.content or "", "annotations": []}
        items.append({"type": "message", "role": "assistant", "content": [text]})
    for call in calls_of(message):
        name = _bare(call.name, tool_names)
        items.append({"type": "function_call", "call_id": call.id, "name": name, "arguments": call.arguments})
    return items


def _bare(name: str, tool_names: list[str]) -> str:
    """A tool's own name. An agent that gets its tools over MCP calls them `mcp__<server>__<tool>`."""
    if name in tool_names:
        return name
    return max((bare for bare in tool_names if name.endswith(f"__{bare}")), key=len, default=name)
