"""The nemo-gym taskset: each row is seeded on a resources server, attempted with its tools, and verified there."""

import logging
import math
from collections.abc import Iterator
from contextlib import AsyncExitStack
from functools import partial

from pydantic import Field, PrivateAttr

from vftui.config.base import Seconds
from vftui.config.plugin_configs import TaskConfig, TasksetConfig
from vftui.config.server_configs import ToolsetConfig
from vftui.core.errors import InputError
from vftui.core.messages import Tool
from vftui.core.task_data import State, TaskData
from vftui.core.text import Json, to_json_text
from vftui.core.threads import in_thread
from vftui.core.trace import Trace
from vftui.runtimes.base import Runtime
from vftui.tasks.decorators import metric, reward
from vftui.tasks.servers import DiscoveredToolset
from vftui.tasks.task import Task
from vftui.tasks.taskset import Taskset
from vftui.tasks.tools.results import ReadyTool, ToolResult
from vftui.tasksets.dataset.config import DatasetConfig
from vftui.tasksets.dataset.rows import read_rows
from vftui.tasksets.dataset.source_config import Source
from vftui.tasksets.nemo_gym.repeats import Answers, require_a_kept_session
from vftui.tasksets.nemo_gym.session import Session
from vftui.tasksets.nemo_gym.wire import PARAMS, request_of, response_of
from vftui.tasksets.outside import ServerUrl, look_up, split_prompt

log = logging.getLogger(__name__)

_URL_KEY = "taskset.task.resources_url"
_FULL_REWARD = 1.0

# The servers whose /seed_session is NeMo Gym's own, which keeps nothing.
_ignores_seeds: dict[str, bool] = {}


class NeMoGymTaskConfig(TaskConfig):
    resources_url: ServerUrl | None = None
    request_timeout: Seconds = 300.0
    check_sessions: bool = True
    """Repeat the requests of a rollout that scored below 1, to see whether the server had lost its session."""


class NeMoGymConfig(TasksetConfig):
    dataset: Source
    task: NeMoGymTaskConfig = Field(default_factory=NeMoGymTaskConfig)


class NeMoGymData(TaskData):
    row: Json
    """As it is in the file. The server gets all of it."""
    tools: list[Tool]


class NeMoGymState(State):
    reward: float | None = None
    _config: NeMoGymTaskConfig = PrivateAttr()
    _session: Session = PrivateAttr()
    _tool_names: list[str] = PrivateAttr()


_Trace = Trace[NeMoGymData, NeMoGymState]


class NeMoGymTools(DiscoveredToolset[ToolsetConfig, NeMoGymState]):
    async def setup(self) -> None:
        config = self.state._config
        self.state._session = Session(str(config.resources_url), config.request_timeout)

    async def setup_task(self, task: NeMoGymData) -> None:
        self._declared = task.tools
        await self.state._session.seed(task.row)

    async def discover(self) -> list[ReadyTool]:
        tools = await self.state._session.tools(self._declared)
        self.state._tool_names = [tool.spec.name for tool in tools]
        return [ReadyTool(tool.spec, partial(self._call, tool)) for tool in tools]

    async def _call(self, tool: ReadyTool, arguments: Json) -> ToolResult:
        # A server that hangs must end in an error, not in the agent's timeout and a score.
        with self.runtime.placement.off_the_clock():
            return await tool.run(arguments)

    async def teardown(self) -> None:
        await self.state._session.aclose()


class NeMoGymTask(Task[NeMoGymData, NeMoGymState, NeMoGymTaskConfig]):
    tools = (NeMoGymTools,)

    async def setup(self, trace: _Trace, runtime: Runtime) -> None:
        trace.state._config = self.config

    async def finalize(self, trace: _Trace, runtime: Runtime) -> None:
        """The verdict needs the live session, so it is fetched here and stored."""
        row, state = self.data.row, trace.state
        session, response = state._session, response_of(trace, row[PARAMS], state._tool_names)
        given, verdict = await session.verify(row, response)
        had_state = session.results or not _ignores_seeds.get(str(self.config.resources_url))
        if self.config.check_sessions and had_state and given < _FULL_REWARD:
            with runtime.placement.off_the_clock():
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
    def load(self) -> Iterator[NeMoGymTask]:
        config, told = self.config, set[str]()
        if config.task.resources_url is None:
            raise InputError(f"start the NeMo Gym resources server, and set {_URL_KEY} to its URL.")
        for idx, row in enumerate(read_rows(DatasetConfig(path=config.dataset, format="jsonl"))):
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
        url = str(self.config.task.resources_url)
        paths = (await in_thread(lambda: look_up(url, "/openapi.json", _URL_KEY))).get("paths")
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
