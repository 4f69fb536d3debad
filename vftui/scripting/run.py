"""`vf.run`"""

import json
import os
import re
import shlex
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vftui.analysis.opened_run import Run
from vftui.config.base import FlagText, LocalText
from vftui.core.errors import InputError
from vftui.core.secrets import redact
from vftui.core.text import Json, clean
from vftui.scripting.own_modules import imported_afresh

if TYPE_CHECKING:
    from vftui.config.run import RunConfig

# A run's log and its imports belong to the whole process.
_ONE_AT_A_TIME = threading.Lock()


def run(config: str | os.PathLike[str] | Mapping[str, Any], **overrides: Any) -> Run:
    """Run an eval to its end. `config` is a TOML file, a taskset's name, or a dict with a config's keys.

    Overrides are config keys: `num_tasks=10, sampling={"temperature": 0}`. A bad config raises InputError.
    A run that stops early is returned, with the status "stopped". Ctrl-C stops it so that `vftui resume`
    can go on, and then raises KeyboardInterrupt.
    """
    from vftui.scripting.engine_thread import EngineThread

    if not isinstance(config, str | os.PathLike | Mapping):
        raise InputError(f"config should be a path or a dict, but is {type(config).__name__}.")
    folders = [] if isinstance(config, Mapping) else [_home_expanded(config).parent]
    with _ONE_AT_A_TIME, imported_afresh(folders):
        thread = EngineThread(_load(config, overrides), _say)
        try:
            return Run(thread.run_to_end().path)
        finally:
            if thread.folder and thread.stop:
                _say(f"Stopped: {thread.stop.message}")
                _say(f"Go on with: vftui resume {shlex.quote(str(thread.folder.path))}")


def _load(config: str | os.PathLike[str] | Mapping[str, Any], overrides: Json) -> "RunConfig":
    from vftui.config.flags import merge
    from vftui.config.load import load_config
    from vftui.config.spellings import normalise

    path, table = None, {}
    if isinstance(config, Mapping):
        table = _as_flags(config)
    elif os.fspath(config).lower().endswith(".toml"):
        path = _home_expanded(config)
    else:
        table = _as_flags({"taskset": config})
    merged: Any = merge(normalise(table), normalise(_nested(_as_flags(overrides))))
    try:
        return load_config(path, merged)
    except InputError as error:
        raise InputError(re.sub(r"(?m)^--", "", str(error))) from None  # These keys were not typed as flags.


def _nested(overrides: Json) -> Any:
    """`{"a.b": 1}` as `{"a": {"b": 1}}`."""
    from vftui.config.flags import Dotted, merge

    table: object = {}
    for name, value in overrides.items():
        for key in reversed(name.split(".")):
            value = Dotted({key: value})
        table = merge(table, value)
    return table


def _as_flags(value: Any) -> Any:
    """A copy in which, as on the command line, a relative path starts at the working directory."""
    if isinstance(value, Mapping):
        return {str(key): _as_flags(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_flags(item) for item in value]
    if isinstance(value, os.PathLike):
        return str(_home_expanded(value).absolute())
    if isinstance(value, str):
        try:
            json.loads(value)  # As a flag, "1" would become a number.
        except ValueError:
            return FlagText(value)
        return LocalText(value)
    return value


def _home_expanded(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - pathlib's raises on an unknown user


def _say(text: str) -> None:
    print(clean(redact(text)), file=sys.stderr, flush=True)
