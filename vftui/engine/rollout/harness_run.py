"""The running phase: launches the harness, ends it when it must end, and says why it stopped."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from vftui.clients.context import CallContext
from vftui.core.calls import MALFORMED, ModelCall
from vftui.core.clock import OutOfTime
from vftui.core.errors import (
    STOPPED_BY_A_CRASH,
    HarnessError,
    ProviderError,
    RolloutError,
    SandboxError,
    TaskError,
    blame,
)
from vftui.core.generation import generation_of
from vftui.core.messages import Messages, SystemMessage, as_messages, text_of
from vftui.core.task_data import TaskData
from vftui.core.traces.trace import Trace
from vftui.dialects.base import Failure
from vftui.engine.context import RunContext
from vftui.engine.plan.plan import AgentPlan
from vftui.engine.rollout.outcome import HarnessEnding, stop_condition
from vftui.engine.rollout.turns import UserSide
from vftui.harnesses.base import AnyHarness
from vftui.harnesses.context import ModelContext
from vftui.harnesses.session import HarnessSession, call_hook
from vftui.interception.mcp import ToolServer
from vftui.interception.session import RolloutSession
from vftui.interception.steering.steering import Steering
from vftui.interception.stops import Stops
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.runtimes.execution.foreground import sparing_servers
from vftui.runtimes.execution.processes import oom_kills
from vftui.runtimes.network import with_notice
from vftui.tasks.rewrites import Rewriter
from vftui.tasks.task import AnyTask, Step
from vftui.tasks.tools.remote import load_mcp
from vftui.tasks.tools.rollout_tools import RolloutTools

# An agent that has been told to stop gets this long to write its files and leave.
_EXIT_GRACE_SECONDS = 2.0
_LOG_CHARS = 1 << 20

_COMPLETED = "agent_completed"
# These end one step. Any other stop, such as max_turns, ends the agent's part in all that are left.
_ENDS_ONLY_ITS_STEP = (
    None,
    _COMPLETED,
    "harness_timeout",
    "context_length",
    "max_tokens",
    MALFORMED,
    STOPPED_BY_A_CRASH,
)


async def run_harness(
    context: RunContext,
    agent: AgentPlan,
    task: AnyTask,
    caller: CallContext,
    steering: Steering,
    runtime: Runtime,
    rollout_tools: RolloutTools,
    limit: float | None,
    user: UserSide | None,
) -> None:
    config, harness, trace = agent.config, agent.harness, caller.recorder.trace
    client = await context.clients.client(agent.endpoint)
    # A copy, since a harness adds its tools at each step.
    rollout_tools = replace(rollout_tools, tools=rollout_tools.tools.copy())
    if rollout_tools.tools.specs and (seconds := harness.config.limit_on_task_tools(generation_of(task))):
        rollout_tools.tools.limit_calls(caller.clock, seconds)
    stops = Stops(task, caller, config)
    failure: RolloutError | None = None
    crashed, timeout, earlier_calls = False, None, len(trace.calls)
    async with AsyncExitStack() as cleanup:
        # First, since the session takes its context from here, and runs the tools that an outside agent calls.
        cleanup.enter_context(sparing_servers(stops.ended.done))
        session = RolloutSession(task, caller, client, config, stops, steering, user is not None)
        cleanup.push_async_callback(session.close)
        model = agent.endpoint.model
        address, mcp_urls = None, {}
        if not harness.IN_PROCESS:
            tools = ToolServer(rollout_tools.tools, session)
            cleanup.push_async_callback(tools.close)
            address = await cleanup.enter_async_context(context.pool.serve(session, model, tools))
            with blame(SandboxError, "connecting the runtime to the proxy"):
                await runtime.let_through(urlsplit(address.url).port or 0)
            if mcp_urls := tools.urls(address.url, address.token):
                await load_mcp()
        arguments = (
            ModelContext(model, config.sampling, session, address, cleanup, rollout_tools, config.client),
            trace,
            runtime,
            runtime.host_url(address.url) if address else "",
            address.token if address else "",
            {name: runtime.host_url(url) for name, url in mcp_urls.items()},
        )
        try:
            async with caller.clock.limit(limit):
                data = await _rewritten_opening(session.rewriter, harness, trace.task.data)
                launched = asyncio.create_task(
                    _launch(harness, (*arguments, data), trace, runtime, user, session.rewriter)
                )
                ended = await _until_it_ends(launched, session)
                if isinstance(ended, ProgramResult):
                    # One that leaves in the middle of a call may have given up on a slow endpoint.
                    crashed = not _awaits_a_reply(trace.calls[earlier_calls:])
                    failure = _bad_exit(harness, ended, trace)
                else:
                    failure = ended
                await session.drain()
        except OutOfTime as error:
            failure, crashed, timeout = None, False, error
            session.end()
    ending = HarnessEnding(
        calls=trace.calls[earlier_calls:],
        fault=session.fault,
        refusal=session.refusal,
        failure=failure,
        crashed=crashed,
        timeout=timeout,
        closed_by_user=user is not None and user.has_closed,
    )
    try:
        trace.stop(stop_condition(trace, ending, harness.config))
    except ProviderError:
        if isinstance(session.refusal, Failure):
            await client.refusals.gave_up(caller.eval_id, None, session.refusal)
        raise


async def _launch(
    harness: AnyHarness,
    arguments: tuple[object, ...],
    trace: Trace[Any, Any],
    runtime: Runtime,
    user: UserSide | None,
    rewriter: Rewriter,
) -> RolloutError | ProgramResult | None:
    """Run the harness. Returns what it raised, or the result of a program that failed."""
    earlier_kills = 0 if harness.IN_PROCESS else oom_kills()
    try:
        with blame(HarnessError, f"harness '{harness.config.name}'"):
            session = await call_hook(harness.session, *arguments)
            try:
                failed = await (
                    _talk(session, trace, user, rewriter) if user else _take_turn(session, trace, None)
                )
            finally:
                await session.close()
    except RolloutError as error:
        return error
    if (
        failed
        and not harness.IN_PROCESS
        and _machine_may_have_killed(failed, runtime)
        and oom_kills() > earlier_kills
    ):
        return SandboxError("the machine ran out of memory, and the agent was killed. Lower max_concurrent")
    return failed


async def _talk(
    session: HarnessSession, trace: Trace[Any, Any], user: UserSide, rewriter: Rewriter
) -> ProgramResult | None:
    """Let the user and the agent speak in turn, until either has nothing to say."""
    said = await user.open(session)
    is_prompted = trace.task.data.prompt is not None
    while said is not None and not trace.stop_condition:
        nodes = len(trace.nodes)
        messages = None if is_prompted else await _rewritten_turn(rewriter, session.harness, trace, said)
        if failed := await _take_turn(session, trace, messages):
            return failed
        if not (replies := [node for node in trace.nodes[nodes:] if node.sampled]):
            break
        last = next((node for node in reversed(replies) if node.label is None), replies[-1])
        said, is_prompted = await user.answer(text_of(last.message.content)), False
    return None


async def _rewritten_opening(rewriter: Rewriter, harness: AnyHarness, data: TaskData) -> TaskData:
    """Pass the prompt through the task's interceptors before an outside agent has it, as verifiers 0.4 does.

    The proxy would rewrite it for the model in any case, but the agent would keep the original for a model to find.
    """
    if harness.IN_PROCESS or not rewriter.rewrites_early or data.prompt is None:
        return data
    system, prompt = harness.resolve_prompt(data)
    assert prompt is not None
    history: Messages = [SystemMessage(content=system)] if system else []
    said = await rewriter.before_harness(history, as_messages(prompt))
    is_text = isinstance(prompt, str) and isinstance(said[0].content, str)
    return data.model_copy(update={"system_prompt": system, "prompt": said[0].content if is_text else said})


async def _rewritten_turn(
    rewriter: Rewriter, harness: AnyHarness, trace: Trace[Any, Any], said: Messages
) -> Messages:
    """Do as `_rewritten_opening` does, for a user's later messages."""
    if harness.IN_PROCESS or not rewriter.rewrites_early:
        return said
    return await rewriter.before_harness(trace.branches[-1].messages if trace.nodes else [], said)


async def _take_turn(
    session: HarnessSession, trace: Trace[Any, Any], messages: Messages | None
) -> ProgramResult | None:
    """Give the agent one turn. Returns the result of a program that failed."""
    result = await session.turn(messages) or session.result
    if not isinstance(result, ProgramResult):
        return None
    for source, text in (("stdout", result.stdout), ("stderr", result.stderr)):
        cut = f"[… {len(text) - _LOG_CHARS} characters cut …]\n" if len(text) > _LOG_CHARS else ""
        trace.log(source, cut + text[-_LOG_CHARS:])
    return result if result.exit_code else None


def _machine_may_have_killed(result: ProgramResult, runtime: Runtime) -> bool:
    """Whether it died of SIGKILL, and not in a container whose own limit on memory is part of the task."""
    has_limit = runtime.SUPPORTS_IMAGE and (runtime.config.memory or runtime.placement.needs.memory)
    return result.exit_code == -signal.SIGKILL or (result.exit_code == 128 + signal.SIGKILL and not has_limit)


def _awaits_a_reply(calls: list[ModelCall]) -> bool:
    latest = next((each for each in reversed(calls) if each.label is None), None)
    return latest is not None and latest.node is None


def _bad_exit(harness: AnyHarness, result: ProgramResult, trace: Trace[Any, Any]) -> HarnessError:
    ending = f"harness '{harness.config.name}' exited with {result.exit_code}"
    trace.log("exit", ending)
    tail = (result.stderr.strip() or result.stdout.strip())[-2000:]
    return HarnessError(ending + (tail and f": {tail}"))


async def _until_it_ends(
    launched: asyncio.Task[RolloutError | ProgramResult | None], session: RolloutSession
) -> RolloutError | ProgramResult | None:
    try:
        either: list[asyncio.Future[Any]] = [launched, session.ended]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not launched.done():
            await asyncio.wait([launched], timeout=_EXIT_GRACE_SECONDS)
        return launched.result() if launched.done() else None
    finally:
        if not launched.done():
            session.end()
        # It and its foreground commands must be gone before scoring looks at what they left.
        for _ in range(3):
            if launched.cancel():
                await asyncio.wait([launched], timeout=10)


async def run_steps(
    task: AnyTask,
    trace: Trace[Any, Any],
    runtime: Runtime,
    run: Callable[[Step], Awaitable[None]],
    has_notice: bool,
) -> None:
    """Run the harness once for each of the task's steps, in one runtime. Each step is a new root of the trace."""
    whole, first, cut_short = trace.task, True, None
    async with aclosing(task.iter_steps(trace, runtime)) as steps:
        while True:
            with blame(TaskError, "preparing a step"):
                step = await anext(steps, None)
            if step is None:
                break
            if not first:
                # The task still goes through the steps that are left, so that giving up cannot raise a mean.
                if trace.stored_stop not in _ENDS_ONLY_ITS_STEP:
                    continue
                if trace.stop_condition != _COMPLETED:
                    cut_short = trace.stop_condition
                trace.stop_condition, trace.is_completed = None, False
            first = False
            if step.prompt is not whole.data.prompt:  # Harnesses read their prompt from the trace.
                trace.task = replace(whole, data=whole.data.model_copy(update={"prompt": step.prompt}))
            if has_notice:
                trace.task = replace(trace.task, data=with_notice(trace.task.data))
            try:
                await run(step)
            finally:
                trace.task = whole
    if cut_short and trace.stop_condition == _COMPLETED:
        trace.stop_condition = cut_short
