"""The commands that watch, read, steer and clean up after a run: `browse`, `show`, `ctl`, `shell` and `clean`."""

import shlex
from typing import Annotated, Any

import typer

from vftui.cli.options import AsJson, RunName, positional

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
    """Open a run in the app, live or finished.

    RUN is a folder, the start or end of an id, or 'last', the default.
    With an ID, such as 17-0, it opens at that rollout's trace.
    """
    from vftui.cli.launch import require_terminal
    from vftui.store.lookup import find_run
    from vftui.store.reader import RunReader

    folder, row = find_run(run), None
    if rollout is not None:
        with RunReader(folder) as reader:
            row = reader.rollout_named(rollout)
    require_terminal("`vftui show` needs none." if row else "`vftui report` and `vftui export` need none.")
    from vftui.cli.launch.tui import open_app

    open_app(folder, row)


def show(run: RunName, rollout: Annotated[str, positional("ID")], as_json: AsJson = False) -> None:
    """Print a rollout's trace, with its scores, label, notes and scans.

    RUN is a folder, the start or end of an id, or 'last'.
    An ID is the task and the rollout, such as 17-0. --json gives its record in an export.
    """
    from vftui.cli.output import print_json
    from vftui.core.errors import InputError
    from vftui.core.secrets import redact
    from vftui.store.lookup import find_run
    from vftui.store.reader import RunReader

    with RunReader(find_run(run)) as reader:
        row = reader.rollout_named(rollout)
        if as_json:
            from vftui.analysis.export.records import rollout_records

            if (record := next(rollout_records(reader, bytes(row.id) + b"\1"), None)) is None:
                raise InputError(f"rollout {row.name} is not counted, so it has no record. Leave out --json.")
            print_json(record)
        else:
            from vftui.ui.trace.printed import printed
            from vftui.ui.trace.sections import read

            print(redact(printed(read(reader, row.id, None))))


Role = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Which agent of an episode. By default it is the one at work."),
]


def ctl(words: Annotated[list[str], positional("[RUN] COMMAND")], role: Role = None) -> None:
    """Steer a live run.

    COMMAND is pause, continue, stop, concurrency N, cancel ID or retry ID.
    To step in: finish ID stops an agent and scores it, and say ID TEXT gives it a message.
    held lists the calls that await approval, for allow ID or deny ID [REASON].
    An ID is the task and the rollout, such as 17-0. Without RUN, it is the last run.
    `RUN:EVAL stop` stops only some evals.
    """
    from vftui.control.client import Controller, NotLive
    from vftui.core.errors import InputError
    from vftui.core.text import clean
    from vftui.store.lookup import find_run
    from vftui.store.reader import RunReader

    run, *rest = ["last", *words] if words[0] in _NEEDS else words
    command: Any = rest[0] if rest else None
    needs = _NEEDS.get(command, "").split()
    value, text = rest[1] if rest[1:] else None, " ".join(rest[2:]).removeprefix("-- ")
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
    role: Role = None,
    trace: Annotated[
        int | None,
        typer.Option(metavar="N", help="Which trace of an episode, from 0 in the order that they began."),
    ] = None,
) -> None:
    """Open a shell in a live rollout's runtime.

    Until you leave it, the rollout's clock is held and its agent gets no reply.
    What you type is stored, and typed again if the rollout is resumed.
    """
    import asyncio

    from vftui.cli.launch import require_terminal
    from vftui.cli.launch.shell import attach
    from vftui.control.client import Controller
    from vftui.store.lookup import find_run
    from vftui.store.reader import RunReader

    folder = find_run(run)
    with RunReader(folder) as reader:
        reader.info().refuse_if_imported("steered")
        name = reader.rollout_named(rollout).name
    require_terminal("Run it in one.", "a shell")
    with Controller(folder) as controller:
        asyncio.run(attach(controller, name, role, trace))


def clean(run: Annotated[str | None, positional("RUN")] = None) -> None:
    """Remove what dead runs left behind.

    That is their processes, containers and working folders. Results are not touched.
    Without RUN, every run is cleaned.
    """
    import asyncio

    from vftui.cli.output import say
    from vftui.core.errors import InputError
    from vftui.core.formatting import count_of
    from vftui.engine.resume.cleanup import remove_leftovers
    from vftui.store.catalog import known_runs, shown_path
    from vftui.store.lookup import find_run
    from vftui.store.reader import RunReader

    total = 0
    for folder in [find_run(run)] if run else [folder for folder in known_runs() if not folder.is_live()]:
        try:
            with RunReader(folder) as reader, folder.owned():
                total += asyncio.run(remove_leftovers(reader))
        except InputError as error:
            if run:
                raise
            say(f"skipped {shown_path(folder)}: {error}")
    print(f"Removed {count_of(total, 'leftover')}." if total else "Nothing was left behind.")
