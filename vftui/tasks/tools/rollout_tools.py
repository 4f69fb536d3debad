"""Sets up and tears down the toolsets and the simulated user of a rollout."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from vftui.core.errors import InputError, RolloutError, ToolsetError, UserError, blame, describe
from vftui.core.messages import Messages, as_messages
from vftui.plugins.loading import explain
from vftui.tasks.checks import check_colocation, check_placement, is_colocated, url_of
from vftui.tasks.colocated.process import ColocatedServer
from vftui.tasks.decorators import call
from vftui.tasks.task import AnyTask
from vftui.tasks.tools.methods import tools_of
from vftui.tasks.tools.remote import remote_tools, with_headers
from vftui.tasks.tools.runtime_tools import NO_RUNTIME_TOOLS, McpServer, RuntimeTools
from vftui.tasks.tools.toolbox import Toolbox
from vftui.tasks.tools.toolset import AnyServer, AnyToolset, AnyUser, DiscoveredToolset, ToolContext

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class RolloutTools:
    """The tools and the simulated user of one rollout, ready to be called."""

    tools: Toolbox
    user: AnyUser | None
    colocated_user: ColocatedServer | None = None
    """The process that answers for the user, if it has one."""
    in_runtime: RuntimeTools = NO_RUNTIME_TOOLS
    """What the harness is left to set up: the skills, and the servers whose tools are not among `tools`."""

    async def ask_user(self, reply: str) -> Messages:
        assert self.user is not None
        with blame(UserError, f"{type(self.user).__name__}.respond"):
            answer = await call((self.colocated_user or self.user).respond, reply)
            if not isinstance(answer, str | list | tuple):
                raise TypeError(f"it must return a list of messages, not {type(answer).__name__}")
            return as_messages(answer)


async def start_shared(toolsets: Sequence[AnyToolset], cleanup: AsyncExitStack) -> None:
    """Set up the toolsets that all rollouts share. No rollout could do without them, so a failure refuses the run."""
    for toolset in toolsets:
        if not url_of(toolset):
            cleanup.push_async_callback(_tear_down, toolset)
            try:
                await call(toolset.setup)
            except (Exception, SystemExit) as error:
                name = type(toolset).__name__
                raise InputError(f"the shared toolset {name} failed in setup: {explain(error)}") from error


async def start_tools(
    task: AnyTask,
    rollout: ToolContext,
    shared: Sequence[AnyToolset],
    disabled: Collection[str],
    cleanup: AsyncExitStack,
    harness_reaches: Callable[[McpServer], bool] = lambda server: False,
    headers_for: Callable[[list[str]], Mapping[str, Mapping[str, str]]] = lambda prefixes: {},
) -> RolloutTools:
    with blame(ToolsetError, "building the toolsets"):
        own = task.tool_servers()
    with blame(UserError, "building the user"):
        user = task.user_server()
    tools = Toolbox(disabled)
    processes = {
        id(toolset): await _start(toolset, rollout, ToolsetError, cleanup)
        for toolset in own
        if not url_of(toolset)
    }
    for toolset in (*shared, *own):
        if url := url_of(toolset):
            title = f"the MCP server at {type(toolset).__name__}'s url"
            name = toolset.server_name
            headers = headers_for([name]).get(name)
            server = with_headers(url, headers) if headers else url
            tools.add(name, await remote_tools(title, server, cleanup))
        elif isinstance(toolset, DiscoveredToolset):
            with blame(ToolsetError, "listing the tools"):
                tools.add(toolset.server_name, await toolset.discover())
        elif process := processes.get(id(toolset)):
            tools.add(toolset.server_name, process.tools(toolset))
        else:
            tools.add(toolset.server_name, tools_of(toolset, rollout))
    in_runtime = task.runtime_tools()
    if others := [server for server in in_runtime.servers if not harness_reaches(server)]:
        from vftui.tasks.tools.runtime_servers import add_servers  # Few tasks need it.

        await add_servers(tools, others, rollout.runtime, cleanup)
        in_runtime = replace(in_runtime, servers=tuple(filter(harness_reaches, in_runtime.servers)))
    colocated_user = await _start(user, rollout, UserError, cleanup) if user else None
    return RolloutTools(tools, user, colocated_user, in_runtime)


async def _start(
    server: AnyServer, rollout: ToolContext, blamed: type[RolloutError], cleanup: AsyncExitStack
) -> ColocatedServer | None:
    with blame(blamed, f"setting up {type(server).__name__}"):
        check_placement(server)
        if is_colocated(server):
            check_colocation(type(server).__name__, rollout.runtime.type)
            process = ColocatedServer(server, rollout, blamed)
            await process.start(cleanup)
            cleanup.push_async_callback(_tear_down, server, process)
            return process
        server._vftui_attach(rollout)
        cleanup.push_async_callback(_tear_down, server)
        await call(server.setup)
        await call(server.setup_task, rollout.trace.task.data)
        return None


async def _tear_down(server: AnyServer, process: ColocatedServer | None = None) -> None:
    try:
        await call((process or server).teardown)
    except (Exception, SystemExit) as error:
        log.warning("%s.teardown failed: %s", type(server).__name__, describe(error))
