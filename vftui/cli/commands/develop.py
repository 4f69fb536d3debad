"""The commands that try a config before a run: `check`, `validate` and `debug`."""

from typing import Annotated

import typer

from vftui.cli.options import AsJson, Concurrent, Model, Shuffle, Target, Tasks, as_overrides


def check(arguments: Target = None, model: Model = None, as_json: AsJson = False) -> None:
    """Try a config's endpoints with a few tiny, paid calls.

    It checks the key, the sampling settings, streaming, tools, usage and the price, for the agent and each judge,
    and exits with 1 if anything fails. Give a config, or only -m MODEL. Any config key can be set as a flag:
    --KEY VALUE.

    Examples:
      vftui check eval.toml
      vftui check -m my-model --client.base-url http://127.0.0.1:8000/v1
    """
    from vftui.cli.launch.check import check_endpoints

    raise typer.Exit(check_endpoints([*(arguments or []), *as_overrides(model=model)], as_json))


def validate(
    arguments: Target = None,
    tasks: Tasks = None,
    shuffle: Shuffle = False,
    concurrent: Concurrent = None,
    as_json: AsJson = False,
) -> None:
    """Check that each task's own solution passes, with no model.

    It exits with 1 if any task fails. Any config key can be set as a flag: --KEY VALUE.

    Examples:
      vftui validate eval.toml
      vftui validate humaneval -n 20
    """
    import textwrap
    from collections import Counter
    from dataclasses import asdict

    from vftui.cli.launch.no_model import with_tasks
    from vftui.cli.output import print_json, say
    from vftui.core.text import one_line
    from vftui.engine.plan.plan import EvalPlan
    from vftui.engine.validate import TaskFinding, validate_tasks

    findings: list[TaskFinding] = []
    advice = ""

    async def work(plan: EvalPlan) -> None:
        nonlocal advice
        # A user cannot add a method to a built-in taskset's tasks.
        is_built_in = type(plan.taskset).__module__.startswith("vftui.")
        usual = "" if is_built_in else "Define Task.validate to check them."
        advice = getattr(plan.taskset, "_vftui_validate_advice", usual)
        await validate_tasks(plan, report)

    def report(finding: TaskFinding) -> None:
        findings.append(finding)
        if finding.result in ("invalid", "error"):
            why = (
                f"{finding.stage} failed: {finding.message}"
                if finding.stage
                else "its reference does not pass"
            )
            say(one_line(f"task {finding.idx}{f' ({finding.name})' if finding.name else ''}: {why}", 400))
            if finding.last_lines:
                say(textwrap.indent("\n".join(finding.last_lines), "    "))

    named = as_overrides(num_tasks=tasks, max_concurrent=concurrent, shuffle=shuffle)
    with_tasks([*(arguments or []), *named], work)
    counts = Counter(finding.result for finding in findings)
    totals = {result: counts[result] for result in ("valid", "invalid", "error", "unchecked")}
    if as_json:
        print_json(
            {**totals, "tasks": [asdict(f) for f in sorted(findings, key=lambda finding: finding.idx)]}
        )
    else:
        print(
            ", ".join(f"{count:,} {result}" for result, count in totals.items() if count or result == "valid")
        )
    if counts["unchecked"]:
        say(f"Unchecked tasks were set up, but have no reference to try. {advice}".rstrip())
    raise typer.Exit(1 if counts["invalid"] or counts["error"] else 0)


def debug(
    arguments: Target = None,
    tasks: Annotated[
        str, typer.Option("-n", "--num-tasks", metavar="N", help="How many tasks to take.")
    ] = "1",
    shuffle: Shuffle = False,
    command: Annotated[
        str | None, typer.Option("--command", "-x", metavar="COMMAND", help="A shell command to run in each.")
    ] = None,
    shell: Annotated[bool, typer.Option("--shell", help="Open a shell in each, one after another.")] = False,
    concurrent: Concurrent = None,
    as_json: AsJson = False,
) -> None:
    """Boot and set up tasks, and look inside them, with no model.

    It says how each stage went, and exits with 1 if any fails. Any config key can be set as a flag: --KEY VALUE.

    Examples:
      vftui debug eval.toml -n 5 -x "ls -l"
      vftui debug eval.toml --shell
    """
    from vftui.cli.launch import require_terminal
    from vftui.cli.launch.no_model import debug_tasks
    from vftui.core.errors import InputError

    if shell and command is not None:
        raise InputError("give --command or --shell, not both.")
    if shell:
        require_terminal("--command runs one without.", needing="--shell")
    named = as_overrides(num_tasks=tasks, max_concurrent="1" if shell else concurrent, shuffle=shuffle)
    raise typer.Exit(debug_tasks([*(arguments or []), *named], command, shell, as_json))
