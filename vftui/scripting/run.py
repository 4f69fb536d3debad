"""`vf.run`: runs an eval from Python, and imports the user's own modules afresh for each run."""

import importlib
import json
import os
import re
import shlex
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vftui.analysis.api import Run
from vftui.config.base import FlagText, LocalText
from vftui.core.errors import InputError
from vftui.core.secrets import redact
from vftui.core.text import Json, clean
from vftui.plugins.registry import alias_verifiers

if TYPE_CHECKING:
    from vftui.config.evals.specs import EvalSpec

# A run's log and its imports belong to the whole process.
_ONE_AT_A_TIME = threading.Lock()


@contextmanager
def imported_afresh(folders: Iterable[Path]) -> Iterator[None]:
    """Forget the user's own modules that were first imported inside. Libraries stay."""
    modules, search_path = set(sys.modules), list(sys.path)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        alias_verifiers(active=False)
        added = [entry for entry in sys.path if entry not in search_path]
        own = {folder.resolve() for folder in (*folders, *map(Path, added), Path.cwd())}
        new = set(sys.modules) - modules
        forgotten = {name for name in new if "." not in name and _lies_in(name, own)}
        for name in new:
            if name.partition(".")[0] in forgotten:
                sys.modules.pop(name, None)
        sys.path[:] = [entry for entry in sys.path if entry not in added or _is_library_folder(entry)]


def _lies_in(name: str, folders: set[Path]) -> bool:
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None:
        return False
    # A compiled module cannot be imported twice.
    source = [spec.origin] if (spec.origin or "").endswith(".py") else []
    places = list(spec.submodule_search_locations or source)
    return any(Path(place).resolve().parent in folders and not _is_library_folder(place) for place in places)


def _is_library_folder(path: str) -> bool:
    """Whether the path lies among installed packages.

    Some libraries put a folder of their own on the search path as they are imported.
    """
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)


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


def _load(config: str | os.PathLike[str] | Mapping[str, Any], overrides: Json) -> list["EvalSpec"]:
    from vftui.config.evals.grid import expand
    from vftui.config.reading.aliases import normalise
    from vftui.config.reading.file import ConfigFile
    from vftui.config.reading.flags import merge
    from vftui.config.reading.load import fold_lone_agent

    path, table = None, {}
    if isinstance(config, Mapping):
        table = _as_flags(config)
    elif os.fspath(config).lower().endswith(".toml"):
        path = _home_expanded(config)
    else:
        table = _as_flags({"taskset": config})
    layers = normalise(table), normalise(_nested(_as_flags(overrides)))
    if table.keys() & {"taskset", "id"}:  # An override must win over `[env.agent]` too.
        fold_lone_agent(layers, Path.cwd())
    merged: Any = merge(*layers)
    try:
        return expand([(ConfigFile.read(path), merged)])
    except InputError as error:
        raise InputError(re.sub(r"(?m)^--", "", str(error))) from None  # These keys were not typed as flags.


def _nested(overrides: Json) -> Any:
    """Turn dotted keys into tables, so that `{"a.b": 1}` becomes `{"a": {"b": 1}}`."""
    from vftui.config.reading.flags import Dotted, merge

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
