"""Packs the files that a config names, so that a worker needs no shared disk."""

import io
import os
import sys
import zipfile
from collections.abc import Iterator
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

from vftui.config.evals.specs import EvalSpec
from vftui.config.reading.load import load_config, to_table
from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.core.secrets import redact_bytes
from vftui.core.text import Json
from vftui.engine.executors.protocol import WorkerSpec
from vftui.engine.plan.plan import EvalPlan

MAX_BYTES = 512 << 20
MAX_FILES = 50_000

_SYSTEM = ("/usr/", "/bin/", "/sbin/", "/lib", "/etc/", "/dev/", "/proc/", "/sys/", "/opt/")
# These name places in the runtime, or on each worker's own machine.
_NOT_SHIPPED = ("runtime", "env", "workdir")
# The keys of these are names that the user chose.
_OF_ENTRIES = ("rewards", "metrics", "stops")
_NAMES_FILES = ("taskset", "harness", "system_prompt_file")
_NAMES_VARIABLES = ("forward_env", "allow_env")
_NEVER_IN_A_FOLDER = ("__pycache__", "node_modules", ".git", ".env")


def worker_spec(plans: list[EvalPlan]) -> WorkerSpec:
    """Gather what a worker needs to load these evals: their configs, files and variables."""
    configs = [agent.config for plan in plans for agent in plan.agents.values()]
    tables = [_table_of(plan.config) for plan in plans]
    # The table `env` at the top is the eval's env. Anywhere below, that key holds variables.
    parts = [{name: table.get(name) for name in _NAMES_FILES} for table in tables]
    named = dict(_named_paths([*parts, *(table.get("env") for table in tables)]))
    variables = {
        name for config in configs for name in (*config.harness.forward_env, *config.harness.header_variables)
    }
    for config, key in product(configs, _NAMES_VARIABLES):
        if isinstance(names := getattr(config.taskset, key, None), list):
            variables.update(map(str, names))
    for endpoint in (endpoint for plan in plans for endpoint in plan.endpoints()):
        variables |= {endpoint.api_key_var or "", *(variable for _, variable in endpoint.headers_from_env)}
        variables.add(endpoint.rules.url_var or "")
    present = {name: os.environ[name] for name in variables if name in os.environ}
    try:
        files = _zipped(named)
    except OSError as error:
        raise InputError(f"cannot send {error.filename} to the workers: {error.strerror}.") from None
    return WorkerSpec(
        version("vftui"),
        {plan.id: [_table_of(plan.config), plan.spec.labels] for plan in plans},
        files,
        list(named),
        str(Path.cwd()),
        present,
    )


def unpack(spec: WorkerSpec, root: Path) -> dict[int, EvalSpec]:
    """Unpack the shipped files below `root`. Returns the evals by their ids, with their paths leading there."""
    with zipfile.ZipFile(io.BytesIO(spec.files)) as archive:
        for entry in archive.infolist():
            Path(archive.extract(entry, root)).chmod(entry.external_attr >> 16 & 0o777 | 0o600)

    def moved(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {
                name: moved(item, name) if _is_shipped(key, name) else item for name, item in value.items()
            }
        if isinstance(value, list):
            return [moved(item) for item in value]
        return f"{root}{value}" if isinstance(value, str) and _file_part(value) in spec.shipped else value

    evals = {}
    for at, (table, labels) in moved(spec.evals).items():
        if "env" in table:
            table["env"] = moved(table["env"])
        evals[at] = EvalSpec.of(load_config(None, table), labels)
    return evals


def _table_of(config: RunConfig) -> Json:
    return to_table(config.model_copy(update={"output_dir": None}))


def _is_shipped(table: str, key: str) -> bool:
    return table in _OF_ENTRIES or key not in _NOT_SHIPPED


def _file_part(value: str) -> str:
    return value.rpartition(":")[0] if ".py:" in value else value


def _named_paths(value: Any, key: str = "") -> Iterator[tuple[str, bool]]:
    """Each path that a config names, and whether it is a plugin's code, which may need the files beside it."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _named_paths(item, name) if _is_shipped(key, name) else ()
    elif isinstance(value, list):
        for item in value:
            yield from _named_paths(item, key)
    elif isinstance(value, str) and value.startswith("/") and os.path.exists(path := _file_part(value)):  # noqa: PTH110
        is_code = path.endswith(".py") or key == "id"
        is_program = key in ("command", "resume_command") and (
            path.startswith((*_SYSTEM, sys.prefix, sys.base_prefix))
            or _is_environment(Path(path).parent.parent)
        )
        if not is_program and path != "/" and (is_code or not _is_environment(Path(path))):
            yield path, is_code


def _is_environment(folder: Path) -> bool:
    """Whether a folder is a virtual environment or one of conda's. A copy of one does not work."""
    return any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110


def _zipped(named: dict[str, bool]) -> bytes:
    buffer, total = io.BytesIO(), 0
    seen: set[Path] = set()
    with zipfile.ZipFile(
        buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for name, is_code in named.items():
            top = Path(name).parent if is_code and Path(name).is_file() else Path(name)
            for file in (file for file in _files_in(top, is_code) if file not in seen):
                seen.add(file)
                total += file.stat().st_size
                if total > MAX_BYTES or len(seen) > MAX_FILES:
                    raise InputError(
                        f"{top} is too much to send to the workers: over {MAX_BYTES >> 20} MB or {MAX_FILES:,} files. "
                        "Put the taskset in a folder of its own, and name large data by a URL."
                    )
                if file.is_dir() or (data := file.read_bytes()) == redact_bytes(data):
                    archive.write(file, str(file))
    return buffer.getvalue()


def _files_in(top: Path, is_code: bool) -> Iterator[Path]:
    if top.is_file():
        yield top
    for parent, folders, files in os.walk(top):
        if Path(parent) != top and {"run.db", "pyvenv.cfg"} & set(files):
            folders.clear()
            continue
        for names in (folders, files):
            names[:] = [
                n for n in names if n not in _NEVER_IN_A_FOLDER and not (is_code and n.startswith("."))
            ]
        if not (folders or files):
            yield Path(parent)
        yield from (path for name in files if (path := Path(parent, name)).is_file())
