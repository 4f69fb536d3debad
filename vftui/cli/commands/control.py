"""The commands that watch, steer and clean up after a run: `browse`, `ctl`, `shell` and `clean`."""

import shlex
from typing import Annotated, Any

import typer

from vftui.cli.options import RunName, positional

_NEEDS = {
    **dict.fromkeys(("pause", "continue", "stop"), ""),
    "concurrency": "N",
    **dict.fromkeys(("cancel", "retry", "finish"), "ID"),
    "say": "ID TEXT",
    "held": "",
    "allow": "ID",
    "deny": "ID [REASON]",
}
_USAGE = " | ".join(f"{command} {value}".strip() for command, value in _NEEDS.items())


def browse(run: RunName = "last", rollout: Annotated[str | None, positional("ID")] = None) -> None:
    """Open a live or finished run in the app.

    With an ID, the app opens at that rollout's trace. RUN defaults to the latest run.

    Examples:
      vftui browse
      vftui browse pick 17-0
    """
    from vftui.cli.launch import require_terminal
    from vftui.store.reader import RunReader
    from vftui.store.run_folders.lookup import find_run

    folder, row = find_run(run), None
    if rollout is not None:
        with RunReader(folder) as reader:
            row = reader.rollout_named(rollout)
    require_terminal("`vftui show` needs none." if row else "`vftui report` and `vftui export` need none.")
    from vftui.cli.launch.tui import open_app

    open_app(folder, row)


_Agent = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The role of the agent, if there are several. Default: the one at work."
    ),
]


def ctl(
    context: typer.Context, words: Annotated[list[str], positional("[RUN] COMMAND")], role: _Agent = None
) -> None:
    """Pause, stop or steer a live run, or talk to one of its agents.

    \b
    COMMAND is one of these:
      pause             Hold the run's calls to models.
      continue          Go on after a pause.
      stop              Stop the run. With RUN:EVAL, stop only those evals.
      concurrency N     Run N rollouts at once.
      cancel ID         Cancel a rollout.
      retry ID          Sample a rollout afresh.
      finish ID         End an agent's work now, and score it.
      say ID TEXT       Send an agent a message.
      held              List the tool calls that wait for approval.
      allow ID          Let a waiting tool call run.
      deny ID [REASON]  Refuse a waiting tool call.

    Options go before the other words. RUN defaults to the latest run. An ID names a rollout, such as 17-0.

    Examples:
      vftui ctl pause
      vftui ctl pick concurrency 8
      vftui ctl --role solver last say 17-0 "The tests are in tests/unit."
    """
    from vftui.control.client import Controller, NotLive
    from vftui.core.errors import InputError
    from vftui.core.text import clean
    from vftui.store.reader import RunReader
    from vftui.store.run_folders.lookup import find_run

    run, *rest = ["last", *words] if words[0] in _NEEDS else words
    command: Any = rest[0] if rest else None
    needs = _NEEDS.get(command, "").split()
    value, text = rest[1] if rest[1:] else None, " ".join(rest[2:]).removeprefix("-- ")
    if value in ("-h", "--help"):  # After the first word, typer takes no options.
        print(context.get_help())
        return
    if command not in _NEEDS or bool(value) != bool(needs) or (rest[2:] and not needs[1:]):
        raise InputError(f"give one command: vftui ctl [RUN] {_USAGE}")
    if role and command not in ("finish", "say", "allow", "deny"):
        raise InputError(f"{command} is not about one agent. Leave out --role.")
    folder = find_run(run)
    if not folder.is_live():
        with RunReader(folder) as reader:
            (info := reader.info()).refuse_if_imported("retried" if command == "retry" else "steered")
        if command == "retry":
            path = info.address
            raise NotLive(f"{path} is not running. Use: vftui resume {shlex.quote(path)} --retry {value}")
    argument: Any = int(value) if value and value.isdecimal() else value
    if folder.evals and "ID" in needs:
        with RunReader(folder) as reader:
            argument = reader.rollout_named(str(value)).name
    elif folder.evals and command == "stop":
        argument = list(folder.evals)
    elif folder.evals:
        raise InputError(f"{command} holds for the whole run. Leave out the :EVAL.")
    with Controller(folder) as controller:
        if command == "held":
            calls = [
                f"{call['rollout']}  {call['name']}  {call['arguments']}" for call in controller.held_calls()
            ]
            print(clean("\n".join(calls) or "No call awaits approval."))
        else:
            if needs[1:] or role:
                argument = {"rollout": argument, "text": text, "role": role}
            print(clean(controller.send(command, argument)))


def shell(
    run: RunName,
    rollout: Annotated[str, positional("ID")],
    role: _Agent = None,
    trace: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The trace of an episode, counted from 0 in the order that they began."
        ),
    ] = None,
) -> None:
    """Open a shell in a live rollout's runtime.

    Until you leave the shell, the rollout's clock is held and its agent gets no reply. What you type is stored, and
    is typed again if the rollout is resumed.

    Examples:
      vftui shell last 17-0
    """
    import asyncio

    from vftui.cli.launch import require_terminal
    from vftui.cli.launch.shell import attach
    from vftui.control.client import Controller
    from vftui.store.reader import RunReader
    from vftui.store.run_folders.lookup import find_run

    folder = find_run(run)
    with RunReader(folder) as reader:
        reader.info().refuse_if_imported("steered")
        name = reader.rollout_named(rollout).name
    require_terminal("Run it in one.", "a shell")
    with Controller(folder) as controller:
        asyncio.run(attach(controller, name, role, trace))


def clean(run: Annotated[str | None, positional("RUN")] = None) -> None:
    """Remove the processes and containers that dead runs left.

    It removes their working folders too, and never touches results. Without RUN, it cleans up after every run that
    is not live.

    Examples:
      vftui clean
    """
    import asyncio

    from vftui.cli.output import say
    from vftui.core.errors import InputError
    from vftui.core.formatting import count_of
    from vftui.engine.resume.cleanup import remove_leftovers
    from vftui.runtimes.temporary_folders import remove_abandoned_folders
    from vftui.store.reader import RunReader
    from vftui.store.run_folders.catalog import known_runs, shown_path
    from vftui.store.run_folders.lookup import find_run

    total = 0
    for folder in [find_run(run)] if run else [folder for folder in known_runs() if not folder.is_live()]:
        try:
            with RunReader(folder) as reader, folder.owned():
                total += asyncio.run(remove_leftovers(reader))
        except InputError as error:
            if run:
                raise
            say(f"skipped {shown_path(folder)}: {error}")
    total += remove_abandoned_folders()
    print(f"Removed {count_of(total, 'leftover')}." if total else "Nothing was left behind.")
