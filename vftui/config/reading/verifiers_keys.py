"""verifiers' config keys that have no equivalent here. Each is translated, dropped or refused by name."""

from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from vftui.config.base import FlagText
from vftui.config.reading.aliases import normalise, take
from vftui.config.reading.file import ConfigFile
from vftui.config.reading.flags import parse_arguments
from vftui.core.errors import InputError
from vftui.core.text import Json

UNLIMITED_CONCURRENCY = 4096

_OF_NO_EFFECT = (
    *("verbose", "uuid", "server", "pool"),
    *("interception.type", "interception.tunnel", "interception.servers"),
)
_V0 = "belongs to a verifiers v0 environment. Name that with 'id', or move this key under [taskset]."
# Unless they are empty or false, as they are in a config that verifiers saved.
_REFUSED = {
    "args": _V0,
    "extra_env_kwargs": _V0,
    "resume": "is a command here. Use: vftui resume RUN",
    "clean": "is not supported: a paid run is never overwritten. Name another folder, or remove that one.",
    "run.attach": "is not supported: vftui uploads nothing. Remove it.",
}
_V0_RUNTIMES = ("auto", "sandbox", "subprocess")
_UNSET: tuple[object, ...] = (None, False, "", "None", "false", "{}", "[]", {}, [])


def translate_verifiers_keys(table: Json) -> list[str]:
    """Translate verifiers' keys in a whole config, flags included, in place. Returns what the user should be told."""
    if switch(table, "dry_run"):
        raise InputError(
            "dry_run is true, so no model is called. See the plan with `vftui run --dry-run`, "
            "or set dry_run = false."
        )
    notices = []
    if switch(table, "push"):
        notices.append("push is ignored: vftui uploads nothing. `vftui export` writes a run to a file.")
    for name in ("dry_run", "push", "rich", *_OF_NO_EFFECT):
        take(table, name)
    notices += _read_v0_keys(table)
    for name, why in _REFUSED.items():
        if any(value not in _UNSET for value in take(table, name)):
            raise InputError(f"'{name}' {why}")
    if table.get("max_concurrent", 1) in (None, "None"):
        table["max_concurrent"] = UNLIMITED_CONCURRENCY
    _name_the_folder(table)
    return notices


def command_switches(arguments: list[str]) -> tuple[bool, bool]:
    """Whether a command line or its config files ask for a dry run, and for no app. Nothing else is checked."""
    parsed = parse_arguments(arguments)
    files = [ConfigFile.read(Path(word)) for word in parsed.config_files] or [ConfigFile()]
    tables = [file.table | normalise(parsed.overrides) for file in files]
    is_dry = any(switch(table, "dry_run") for table in tables)
    return is_dry, any(switch(table, "rich") is False for table in tables)


def switch(table: Json, name: str) -> bool | None:
    """The value of a true-or-false key, or None if it is not set."""
    if name not in table:
        return None
    if name == "rich" and isinstance(table[name], dict):
        return True
    try:
        return table[name] not in (None, "None") and TypeAdapter(bool).validate_python(table[name])
    except ValidationError:
        raise InputError(f"'{name}' should be true or false, but is {table[name]!r:.60}.") from None


def _read_v0_keys(table: Json) -> list[str]:
    """Turn a top-level `id`, which names a v0 environment, into the legacy taskset. Returns notices for the user."""
    if (env_id := table.pop("id", None)) in _UNSET:
        return []
    taskset = table.setdefault("taskset", {})
    if not isinstance(taskset, dict) or taskset.get("id") not in (*_UNSET, "legacy"):
        raise InputError("'id' is for v0 environments, and [taskset] names a v1 taskset. Keep one.")
    taskset |= {"id": "legacy", "env_id": env_id}
    for key in ("args", "extra_env_kwargs"):
        if key in table:
            taskset[key] = table.pop(key)
    runtimes = take(table, "harness.runtime")
    # A config that verifiers saved has this table, though v0 makes no use of it there either.
    notices = ["[harness] is ignored: a v0 environment runs its own loop." for _ in take(table, "harness")]
    for runtime in runtimes:
        if (runtime.get("type", "auto") if isinstance(runtime, dict) else runtime) in _V0_RUNTIMES:
            table["harness"] = {"runtime": runtime}
    return notices


def _name_the_folder(table: Json) -> None:
    """Append `run.dir` or `run.name` to `output_dir`, which with either of them is the folder above the run's."""
    names = [name for key in ("run.dir", "run.name") for name in take(table, key) if name not in _UNSET]
    if names:
        parent = table.get("output_dir") or FlagText("runs")
        folder = str(Path(str(parent), str(names[0])))
        table["output_dir"] = FlagText(folder) if isinstance(parent, FlagText) else folder
    if table.get("run") == {}:
        del table["run"]
