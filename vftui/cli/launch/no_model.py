"""Loads a config's tasks and calls no model, for `validate` and `debug`."""

import asyncio
import os
import signal
import sys
import textwrap
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, redirect_stdout
from typing import Any

import typer

from vftui.cli.launch.shell import relayed_terminal
from vftui.cli.output import print_json, say
from vftui.cli.output.progress import Progress
from vftui.config.reading.arguments import evals_from_arguments
from vftui.core.errors import InputError
from vftui.core.formatting import duration
from vftui.core.secrets import redact
from vftui.core.text import Json, clean, one_line
from vftui.engine.create import plan_with_selections
from vftui.engine.log import capture_log
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.validate import SetupCheck, try_tasks
from vftui.interception.steering.shell import INTERACTIVE_SHELL
from vftui.runtimes.base import ProgramResult, Runtime

_OUTPUT_BYTES = 1 << 20


def with_tasks(arguments: list[str], work: Callable[[EvalPlan], Coroutine[Any, Any, None]]) -> None:
    """Load the tasks that the arguments name, and run `work` on them. A signal cancels `work`, which must then
    clean up after itself."""
    received: list[int] = []

    async def until_signalled(plan: EvalPlan) -> None:
        working = asyncio.create_task(work(plan))

        def interrupt(number: int) -> None:
            received.append(number)
            working.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, interrupt, number)
        await asyncio.wait([working])
        if not received:
            working.result()

    with redirect_stdout(sys.stderr), Progress() as progress, capture_log(progress.warn, progress.preparing):
        specs = evals_from_arguments([*arguments, "--dry_run=false"], default_model="none")
        if len(tasksets := dict.fromkeys(spec.taskset for spec in specs)) > 1:
            raise InputError(
                f"this command takes one taskset, but the config has {', '.join(tasksets)}. Name one alone."
            )
        with ExitStack() as stack:
            [plan] = plan_with_selections(stack, specs[:1], calls="none")
            progress.clear()
            asyncio.run(until_signalled(plan))
    if received:
        raise typer.Exit(128 + received[0])


def debug_tasks(arguments: list[str], command: str | None, shell: bool, as_json: bool) -> int:
    reports: list[Json] = []
    stdout = sys.stdout

    def report(trial: SetupCheck) -> None:
        reports.append(_as_json(trial))
        if not as_json:
            print(clean(redact(_as_text(reports[-1]))), file=stdout, flush=True)

    async def work(plan: EvalPlan) -> None:
        async def last_stage(trial: SetupCheck, runtime: Runtime) -> ProgramResult | None:
            if shell:
                say(f"task {trial.task.data.idx} is set up in its {runtime.type} runtime. `exit` leaves it.")
                async with trial.stage("shell", None):
                    with relayed_terminal(stdout.fileno()) as terminal:
                        env = {"TERM": os.environ.get("TERM", "xterm")}
                        await runtime.run_in_terminal(INTERACTIVE_SHELL, env, terminal)
            elif command is not None:
                limit = plan.agent.config.timeout.rollout or trial.task.data.timeout.harness
                async with trial.stage("command", None):
                    return await runtime.run(["sh", "-c", command], timeout=limit, max_output=_OUTPUT_BYTES)
            return None

        await try_tasks(plan, last_stage, report)

    with_tasks(arguments, work)
    if as_json:
        print_json({"tasks": sorted(reports, key=lambda task: task["idx"])})
    return int(any(task["failed_stage"] for task in reports))


def _as_json(trial: SetupCheck) -> Json:
    result: ProgramResult | None = trial.outcome
    stage, failure = trial.failed_stage, trial.failure
    if result is not None and result.exit_code:
        stage, failure = (
            "command",
            "it timed out" if result.timed_out else f"it exited with {result.exit_code}",
        )
    return {
        "idx": trial.task.data.idx,
        "name": trial.task.data.name,
        "seconds": trial.seconds,
        "failed_stage": stage,
        "error": failure,
        **{name: result and getattr(result, name) for name in ("exit_code", "stdout", "stderr")},
    }


def _as_text(task: Json) -> str:
    name = f" ({one_line(task['name'], 60)})" if task["name"] else ""
    stages = "  ".join(f"{stage} {duration(seconds)}" for stage, seconds in task["seconds"].items())
    verdict = f"{task['failed_stage']} failed: {task['error']}" if task["failed_stage"] else "ok"
    output = "".join(task[stream] or "" for stream in ("stdout", "stderr"))
    return f"task {task['idx']}{name}  {stages}  {verdict}\n{textwrap.indent(output, '    ')}".rstrip()
