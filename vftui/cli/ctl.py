"""`vftui ctl`"""

from typing import Annotated, Any

import typer

_NEEDS = {"pause": None, "continue": None, "stop": None, "concurrency": "N", "cancel": "ID", "retry": "ID"}
_USAGE = " | ".join(f"{command} {value}" if value else command for command, value in _NEEDS.items())


def ctl(words: Annotated[list[str], typer.Argument(metavar="[RUN] COMMAND", help=_USAGE)]) -> None:
    """Steer a live run. An ID is the task and the rollout, such as 17-0."""
    from vftui.control.client import Controller, NotLive
    from vftui.core.errors import InputError
    from vftui.core.text import clean
    from vftui.store.catalog import find_run

    run, *rest = ["last", *words] if words[0] in _NEEDS else words
    command: Any = rest[0] if rest else None
    if command not in _NEEDS or len(rest) != (2 if _NEEDS[command] else 1):
        raise InputError(f"give one command: vftui ctl [RUN] {_USAGE}")
    value = rest[1] if _NEEDS[command] else None
    folder = find_run(run)
    if command == "retry" and not folder.is_live():
        raise NotLive(f"{folder.path} is not running. Use: vftui resume {folder.path} --retry {value}")
    with Controller(folder) as controller:
        print(clean(controller.send(command, int(value) if value and value.isdecimal() else value)))
