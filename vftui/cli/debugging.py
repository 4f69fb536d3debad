"""What `vftui debug` does in each task's runtime, and how it reports."""

import os
import sys
import textwrap

from vftui.cli.modelless import with_tasks
from vftui.cli.printing import print_json, say
from vftui.cli.terminal_relay import relayed_terminal
from vftui.core.formatting import duration
from vftui.core.secrets import redact
from vftui.core.text import Json, clean, one_line
from vftui.engine.dry_boot import Trial, try_tasks
from vftui.engine.plan import Plan
from vftui.runtimes.base import ProgramResult, Runtime

_BEST_SHELL = 'exec "$(command -v bash || command -v sh)" -i'
_OUTPUT_BYTES = 1 << 20


def debug_tasks(arguments: list[str], command: str | None, shell: bool, as_json: bool) -> int:
    reports: list[Json] = []
    stdout = sys.stdout

    def report(trial: Trial) -> None:
        reports.append(_as_json(trial))
        if not as_json:
            print(clean(redact(_as_text(reports[-1]))), file=stdout, flush=True)

    async def work(plan: Plan) -> None:
        async def last_stage(trial: Trial, runtime: Runtime) -> ProgramResult | None:
            if shell:
                say(f"task {trial.task.data.idx} is set up in its {runtime.type} runtime. `exit` leaves it.")
                async with trial.stage("shell", None):
                    with relayed_terminal(stdout.fileno()) as terminal:
                        env = {"TERM": os.environ.get("TERM", "xterm")}
                        await runtime.run_in_terminal(["sh", "-c", _BEST_SHELL], env, terminal)
            elif command is not None:
                limit = plan.config.timeout.rollout or trial.task.data.timeout.harness
                async with trial.stage("command", None):
                    return await runtime.run(["sh", "-c", command], timeout=limit, max_output=_OUTPUT_BYTES)
            return None

        await try_tasks(plan, last_stage, report)

    with_tasks(arguments, work)
    if as_json:
        print_json({"tasks": sorted(reports, key=lambda task: task["idx"])})
    return int(any(task["failed_stage"] for task in reports))


def _as_json(trial: Trial) -> Json:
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
