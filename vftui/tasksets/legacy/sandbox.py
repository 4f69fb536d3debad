"""Puts the worker in a sandbox. Any tool or reward function of a v0 environment may run what the model wrote."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from vftui.core.child.process import SCRIPT_RUNNER
from vftui.core.errors import InputError
from vftui.core.text import from_json
from vftui.runtimes.placement import Mount
from vftui.runtimes.sandbox import layout
from vftui.runtimes.work_folders import fresh_work_folder
from vftui.tasksets.legacy.config import LegacyConfig

HOW_TO_SHOW_MORE = (
    "It ran in a sandbox. Name any other files that it needs in harness.runtime.mounts, "
    'or set harness.runtime.type = "subprocess" to run it with no isolation.'
)

_DESCRIBE_PYTHON = """
import importlib.metadata as m, json, sys
origins = [json.loads(d.read_text("direct_url.json") or "{}") for d in m.distributions()]
editable = [origin["url"] for origin in origins if origin.get("dir_info", {}).get("editable")]
print(json.dumps({"prefix": sys.base_prefix, "path": sys.path, "editable": editable}))
"""
# As process 1, a shell collects orphans.
_INIT = ("/bin/sh", "-c", '"$@"; exit $?', "sh")
_VIRTUAL = (("proc",), ("dev",))
_RUNS = ("run.db", "*/run.db", "*/*/run.db")


@dataclass(frozen=True, slots=True)
class Sandbox:
    """Builds the bubblewrap command for the worker, showing it only the files that the environment needs."""

    run: str
    mounts: list[Path]
    """The paths in harness.runtime.mounts."""
    hidden: tuple[Path, ...]

    def prepare(self, config: LegacyConfig, name: str, home: Path) -> tuple[Path, list[str]]:
        """Make the sandbox's root folder. Returns it, and the arguments that go before the worker's command."""
        needed = [*_python_and_packages(Path(str(config.venv))), *_named_in(config), *self.mounts]
        needed += [Path(__file__).with_name("worker"), SCRIPT_RUNNER]
        if config.env_id.endswith(".py"):
            needed += _project(Path(config.env_id).parent)
        shown: list[Path] = []
        for path in sorted({path for path in needed if path.exists()}):
            if not any(path.is_relative_to(folder) for folder in shown):
                shown.append(path)
        root = fresh_work_folder(self.run, name)
        for folder in (Path("/tmp"), Path.cwd()):
            (root / folder.relative_to("/")).mkdir(parents=True, exist_ok=True)
        # It needs the network for the proxy, for its dataset and for any service that its tools use.
        words = layout.arguments(root, map(Mount, shown), self.hidden, network=True)
        # When the engine dies, the worker must have time to tear its environment down.
        words.remove("--die-with-parent")
        words += ["--bind", str(home), layout.HOME, "--setenv", "HOME", layout.HOME]
        words += ["--chdir", str(Path.cwd())]
        return root, [shutil.which("bwrap") or "bwrap", *words, *_INIT]


def _python_and_packages(venv: Path) -> Iterator[Path]:
    python = venv / "bin" / "python"
    asked = subprocess.run([python, "-I", "-c", _DESCRIBE_PYTHON], env={}, capture_output=True, check=False)
    if asked.returncode:
        raise InputError(
            f"taskset.venv: {python} does not run: {asked.stderr.decode(errors='replace')[-500:]}"
        )
    found = from_json(asked.stdout.splitlines()[-1])
    yield venv
    prefixes = {Path(found["prefix"]), python.resolve().parent.parent}
    while python.is_symlink():
        python = python.parent / python.readlink()
        prefixes.add(python.parent.parent)
    # Not a whole prefix, which may be ~/.local or the home itself.
    installed = [path for p in prefixes - {venv} for path in (*p.glob("bin/python*"), p / "lib", p / "lib64")]
    yield from filter(_is_missing, installed)
    editable = [unquote(urlsplit(url).path) for url in found["editable"]]
    for folder in map(Path, [*found["path"], *editable]):
        if folder.is_dir() and not any(folder.is_relative_to(known) for known in (venv, *installed)):
            yield from _project(folder)


def _is_missing(path: Path) -> bool:
    """Whether the path is outside the system's folders, which every sandbox has."""
    return layout.is_writable(str(path))


def _project(folder: Path) -> Iterator[Path]:
    """An environment's code and data, without dot files, which hold keys, or runs."""
    if Path.home().is_relative_to(folder) or folder == Path(tempfile.gettempdir()):
        yield from folder.glob("*.py")
        return
    for entry in folder.iterdir():
        if not entry.name.startswith(".") and not any(any(entry.glob(pattern)) for pattern in _RUNS):
            yield entry


def _named_in(config: LegacyConfig) -> Iterator[Path]:
    """The files and folders that the environment's arguments and forwarded variables name."""
    values: list[object] = [config.args, config.extra_env_kwargs, *map(os.environ.get, config.forward_env)]
    too_wide = (Path.home(), Path.cwd(), Path("/tmp"))
    while values:
        value = values.pop()
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str) and value and os.path.exists(value):  # noqa: PTH110 - any text may be here
            path = Path(os.path.abspath(value))  # noqa: PTH100 - a link must be shown under its own name
            if path == Path.cwd():
                yield from _project(path)
            elif path.parts[1:2] not in _VIRTUAL and not any(own.is_relative_to(path) for own in too_wide):
                yield path
