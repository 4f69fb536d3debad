"""Tools served to an agent over MCP, and tools taken from an MCP server, with the real library on the far side."""

import asyncio
import socket
from contextlib import asynccontextmanager

import aiohttp
import pytest
import uvicorn
from mcp import Client
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

import vftui as vf
from tests.endpoint import Reply, ToolUse
from tests.in_process import run_in_process, until
from tests.tools.support import DOT, Counter, Tally, calling, results, task_with

NO_MODEL = {"calls_model": False}
COUNTING = task_with(Counter, state=Tally)
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


async def status_of(url, **body):
    accept = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
    async with aiohttp.ClientSession() as http, http.post(url, headers=accept, **body) as response:
        return response.status


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_an_agent_uses_its_own_rollouts_tools(tmp_path, endpoint, mode):
    seen = []

    async def agent(trace, endpoint, secret, mcp_urls):
        [(name, url)] = mcp_urls.items()
        async with Client(url, mode=mode) as client:
            listed = [tool.name for tool in (await client.list_tools()).tools]
            amount = {"amount": int(trace.task.data.prompt)}
            await asyncio.gather(*(client.call_tool("add", amount) for _ in range(3)))
            drawn, disabled = await client.call_tool("draw"), await client.call_tool("fail")
        assert (name, listed) == ("counter", ["add", "draw"])
        assert url.startswith(endpoint.removesuffix("/v1") + f"/mcp/{secret}/")
        assert (drawn.content[0].text, drawn.content[1].data) == ("A dot:", "AAAA")
        assert disabled.is_error and "unknown tool" in disabled.content[0].text
        assert await status_of(url, json=PING) == 200
        assert await status_of(url, data="{") == 400
        assert await status_of(f"{url}9", json=PING) == 404
        for ended in seen:
            assert ended.split("/")[2] == url.split("/")[2]
            assert await status_of(ended, json=PING) == 404
        seen.append(url)

    harness = {"disabled_tools": ["counter_fail"], **NO_MODEL}
    run = await run_in_process(
        tmp_path, endpoint, agent, task=COUNTING, prompts="15", harness=harness, max_concurrent=1
    )
    assert [trace.metrics for trace in run.traces] == [{"count": 3}, {"count": 15}]


async def test_an_agent_cannot_shrug_off_a_broken_toolset(tmp_path, endpoint):
    async def agent(mcp_urls):
        async with Client(mcp_urls["counter"]) as client:
            assert "no such page" in (await client.call_tool("fail")).content[0].text
            await client.call_tool("fail", {"fatally": True})

    run = await run_in_process(tmp_path, endpoint, agent, task=COUNTING)
    assert (run.traces[0].error.type, run.traces[0].error.message) == ("ToolsetError", "the index is gone")


async def test_a_call_that_outlives_its_agent_ends_before_scoring(tmp_path, endpoint):
    started = asyncio.Event()

    class Slow(vf.Toolset[vf.ToolsetConfig, Tally]):
        @vf.tool
        async def wait(self):
            self.state.count += 1
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.state.count += 1

    async def agent(mcp_urls):
        call = PING | {"method": "tools/call", "params": {"name": "wait"}}
        asking = asyncio.create_task(status_of(mcp_urls["slow"], json=call))
        await started.wait()
        asking.cancel()

    run = await run_in_process(tmp_path, endpoint, agent, task=task_with(Slow, state=Tally), harness=NO_MODEL)
    assert run.trace.metrics == {"count": 2}


@asynccontextmanager
async def library():
    """An MCP server of the library's own making. Gives a task that uses it, and a way to stop it."""
    mcp = MCPServer("library", log_level="CRITICAL")

    @mcp.tool()
    def cover(title: str):
        """Show a book."""
        if title != "Emma":
            raise ToolError("no such book")
        return ["Emma", Image(data=b"\0\0\0", format="png")]

    server = uvicorn.Server(uvicorn.Config(mcp.streamable_http_app(json_response=True), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:

        class Books(vf.Toolset):
            pass

        class Config(vf.TaskConfig):
            books: vf.ToolsetConfig = vf.ToolsetConfig(
                url=f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            )

        class TraceView(vf.Task[vf.TaskData, vf.State, Config]):
            tools = (Books,)

        serving = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)

        async def stop():
            server.should_exit = True
            await serving

        try:
            yield TraceView, stop
        finally:
            await stop()


async def test_a_url_stands_in_for_a_toolset(tmp_path, endpoint):
    async def agent(mcp_urls):
        assert "/mcp/vftui-" in mcp_urls["books"]
        async with Client(mcp_urls["books"]) as client:
            assert (await client.call_tool("cover", {"title": "Emma"})).content[1].data == "AAAA"

    endpoint.script = calling(("books_cover", {"title": "Emma"}), ("books_cover", {"title": "Em"}))
    async with library() as (task, _):
        run = await run_in_process(tmp_path, endpoint, task=task)
        relayed = await run_in_process(tmp_path, endpoint, agent, task=task, harness=NO_MODEL)
    shown, missing = results(run.trace)
    assert shown == [vf.TextContentPart(text="Emma"), DOT]
    assert "no such book" in missing
    assert relayed.trace.stop_condition == "agent_completed"


async def test_a_server_that_goes_away_is_an_error(tmp_path, endpoint):
    loop = asyncio.get_running_loop()
    async with library() as (task, stop):

        async def script(call):
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(stop(), loop))
            return Reply(tool_calls=[ToolUse("books_cover", {"title": "Emma"})])

        endpoint.script = script
        run = await run_in_process(tmp_path, endpoint, task=task, prompts="ab", max_concurrent=1, max_turns=3)
    errors = [(trace.error.type, trace.error.phase) for trace in run.traces]
    assert errors == [("ToolsetError", "running"), ("ToolsetError", "setup")]
    assert "Books's url" in run.traces[1].error.message
