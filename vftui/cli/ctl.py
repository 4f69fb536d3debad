"""`vftui ctl`"""

import shlex
from typing import Annotated, Any

from vftui.cli.options import positional

_NEEDS = {"pause": None, "continue": None, "stop": None, "concurrency": "N", "cancel": "ID", "retry": "ID"}
_USAGE = " | ".join(f"{command} {value}" if value else command for command, value in _NEEDS.items())


def ctl(words: Annotated[list[str], positional("[RUN] COMMAND")]) -> None:
    """Steer a live run.

    COMMAND is pause, continue, stop, concurrency N, cancel ID or retry ID.
    An ID is the task and the rollout, such as 17-0. Without RUN, it is the last run.
    """
    from vftui.control.client import Controller, NotLive
    from vftui.core.errors import InputError
    from vftui.core.text import clean
    from vftui.store.catalog import find_run, shown_path

    run, *rest = ["last", *words] if words[0] in _NEEDS else words
    command: Any = rest[0] if rest else None
    if command not in _NEEDS or len(rest) != (2 if _NEEDS[command] else 1):
        raise InputError(f"give one command: vftui ctl [RUN] {_USAGE}")
    value = rest[1] if _NEEDS[command] else None
    folder = find_run(run)
    if command == "retry" and not folder.is_live():
        path = shown_path(folder)
        raise NotLive(f"{path} is not running. Use: vftui resume {shlex.quote(path)} --retry {value}")
    with Controller(folder) as controller:
        print(clean(controller.send(command, int(value) if value and value.isdecimal() else value)))
