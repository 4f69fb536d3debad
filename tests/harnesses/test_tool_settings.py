import asyncio
import socket

import pytest
import uvicorn
from mcp.server.mcpserver import Context, MCPServer

import vftui as vf
from tests.endpoint import Reply, ToolUse
from tests.in_process import Answered, run_in_process, until
from vftui.core.clock import ActiveClock
from vftui.core.errors import InputError
from vftui.harnesses.bash import BashConfig
from vftui.tasks.tools.toolbox import ReadyTool, Toolbox, ToolResult


def calling(name):
    return lambda call: "Done." if call.turn else Reply(tool_calls=[ToolUse(name)])


async def test_a_tool_that_runs_out_of_time_is_ended_and_the_model_is_told(tmp_path, endpoint):
    ended = []

    class Slow(vf.Toolset):
        @vf.tool
        async def wait(self) -> str:
            """Wait."""
            try:
                await asyncio.Event().wait()
            finally:
                ended.append(len(endpoint.calls))

    class Waiting(Answered):
        tools = (Slow,)

    endpoint.script = calling("slow_wait")
    trace = (await run_in_process(tmp_path, endpoint, task=Waiting, harness={"tool_timeout": 0.05})).trace
    assert (trace.tool_messages[0].content, ended) == ("error: the tool timed out after 0.05 seconds.", [1])


@pytest.mark.parametrize(
    ("config", "generation", "seconds"),
    [
        (BashConfig(), "0.2", None),
        (BashConfig(tool_timeout=30), "0.2", 30),
        (vf.HarnessConfig(tool_timeout=600), "0.2", 600),
        (BashConfig(), "0.4", 600),
        (vf.HarnessConfig(), "0.4", 600),
        (BashConfig(tool_timeout=900), "0.4", 900),
    ],
)
def test_a_tasks_tools_have_a_limit_only_if_the_config_or_verifiers_04_gives_one(config, generation, seconds):
    as_a_worker_has_it = type(config).model_validate(config.model_dump())
    assert [each.limit_on_task_tools(generation) for each in (config, as_a_worker_has_it)] == [seconds] * 2


async def test_a_tools_time_leaves_out_what_the_rollouts_does():
    clock, tools = ActiveClock(), Toolbox()

    async def judged(arguments):
        await asyncio.sleep(0.2)
        return ToolResult.of("fine")

    tools.add("", [ReadyTool(vf.Tool(name="judged", description="", parameters={}), judged)])
    tools.limit_calls(clock, 0.01)
    with clock.held():
        assert (await tools.run("judged", {})).content == "fine"


def task_with_a_server_at(url):
    class Door(vf.Toolset):
        pass

    class Config(vf.TaskConfig):
        door: vf.ToolsetConfig = vf.ToolsetConfig(url=url)

    class Guarded(vf.Task[vf.TaskData, vf.State, Config]):
        tools = (Door,)

    return Guarded


async def test_a_header_reaches_the_server_and_neither_the_model_nor_the_store(
    tmp_path, endpoint, monkeypatch
):
    monkeypatch.setenv("DOOR", "Bearer door-token-0123456789")
    mcp, seen = MCPServer("door", log_level="CRITICAL"), []

    @mcp.tool()
    def knock(ctx: Context) -> str:
        """Knock."""
        seen.append(ctx.request_context.request.headers["authorization"])
        return f"Hello, {seen[0].split()[1]}."

    server = uvicorn.Server(uvicorn.Config(mcp.streamable_http_app(json_response=True), log_config=None))
    endpoint.script = calling("door_knock")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        task = task_with_a_server_at(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp")
        serving = asyncio.create_task(server.serve([listener]))
        try:
            await until(lambda: server.started)
            harness = {"mcp_header_env": {"door": {"Authorization": "DOOR"}}}
            run = await run_in_process(tmp_path, endpoint, task=task, harness=harness)
        finally:
            server.should_exit = True
            await serving
    assert seen == ["Bearer door-token-0123456789"]
    assert [run.trace.tool_messages[0].content] == endpoint.calls[1].tool_results == ["Hello, [redacted]."]


@pytest.mark.parametrize(
    ("server", "variable", "message"),
    [
        ("doors", "DOOR", "the prefix 'doors'.*door"),
        ("door", "UNSET", "not set"),
        ("door", "DOOR", "line breaks"),
    ],
)
async def test_a_header_that_cannot_be_sent_is_refused(
    tmp_path, endpoint, monkeypatch, server, variable, message
):
    monkeypatch.setenv("DOOR", "two\nlines")
    task, harness = task_with_a_server_at(endpoint.url), {"mcp_header_env": {server: {"X-Key": variable}}}
    with pytest.raises(InputError, match=message):
        await run_in_process(tmp_path, endpoint, task=task, harness=harness)


OWN_SKILLS = """
import vftui as vf

class Config(vf.HarnessConfig):
    skills: list[str] = ["care"]

class Listing(vf.Harness[Config]):
    IN_PROCESS = True

    async def launch(self, ctx):
        await ctx.chat([vf.UserMessage(content=f"Use {self.config.skills[0]}.")])
"""


async def test_a_harness_keeps_its_own_key_named_skills(tmp_path, endpoint):
    (path := tmp_path / "own_skills.py").write_text(OWN_SKILLS)
    endpoint.script = "Done."
    await run_in_process(tmp_path, endpoint, task=Answered, harness={"id": str(path)})
    assert [call.prompt for call in endpoint.calls] == ["Use care."]
