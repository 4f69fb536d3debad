"""Puts an environment's process in a sandbox. Any of its tools or rewards may run what the model wrote."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from vftui.config.plugins import IsolationConfig
from vftui.core.child.process import SCRIPT_RUNNER
from vftui.core.errors import InputError
from vftui.harnesses.agents.install import query_python
from vftui.runtimes.base import Runtime
from vftui.runtimes.placement import Mount
from vftui.runtimes.sandbox import layout
from vftui.runtimes.temporary_folders import temporary_folder
from vftui.runtimes.work_folders import folder_bytes, fresh_work_folder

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
_MOST_COPIED_BYTES = 200 << 20


@dataclass(frozen=True, slots=True, kw_only=True)
class Program:
    """A script of vftui's, the Python that is to run it, and what the environment needs besides."""

    name: str
    python: Path
    script: Path
    forward_env: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    project: Path | None = None
    """The folder of the environment's code, if that is not installed."""
    arguments: object = None
    """JSON, in which any text may name a file."""


@dataclass(frozen=True)
class Sandbox:
    """Builds the bubblewrap command for a program, showing it only the files that the environment needs."""

    run: str | None
    """The run in whose work folder it writes. One that starts before its run has a folder writes to memory."""
    mounts: list[Path]
    """The paths in harness.runtime.mounts."""
    hidden: tuple[Path, ...]
    copies: dict[Path, Path] = field(default_factory=dict)
    """For each folder that the program may write to, the copy that it has in its place."""

    @classmethod
    def like(cls, runtime: Runtime) -> "Sandbox | None":
        """A sandbox like this rollout's. A process that serves all rollouts needs one of its own."""
        if not isinstance(config := runtime.config, IsolationConfig):
            return None
        return cls(runtime.placement.run, config.mounts, runtime.placement.hidden)

    def prepare(self, program: Program, name: str, home: Path) -> tuple[Path | None, list[str]]:
        """Make the sandbox's root folder. Returns it, and the arguments that go before the program's command."""
        if not (bubblewrap := shutil.which("bwrap")):
            raise InputError(
                "the environment may run what the model writes, so it needs a sandbox. Install bubblewrap, "
                'or set harness.runtime.type = "subprocess" to run it with no isolation.'
            )
        root = fresh_work_folder(self.run, name) if self.run else None
        # It needs the network for the proxy, for its dataset and for any service that its tools use.
        words = layout.arguments(root, map(Mount, self._shown(program)), self.hidden, network=True)
        # When the engine dies, the program must have time to tear its environment down.
        words.remove("--die-with-parent")
        for folder, copy in self.copies.items():
            words += ["--bind", str(copy), str(folder)]
        words += ["--bind", str(home), layout.HOME, "--setenv", "HOME", layout.HOME]
        words += ["--dir", "/tmp", "--dir", str(Path.cwd()), "--chdir", str(Path.cwd())]
        return root, [bubblewrap, *words, *_INIT]

    def copy_for(self, program: Program, written: Path) -> bool:
        """From its next start, give the program a copy of the folder that it could not write to, if that can be done.

        Only what it could read is copied. The original stays as it is, so nothing that it writes runs elsewhere.
        """
        folder = next(each for each in written.parents if each.is_dir())
        is_too_wide = Path.home().is_relative_to(folder) or folder == Path(tempfile.gettempdir())
        if is_too_wide or any(map(folder.is_relative_to, self.copies)):
            return False
        shown = self._shown(program)
        is_whole = any(folder.resolve().is_relative_to(path.resolve()) for path in shown)
        parts = [folder] if is_whole else [path for path in shown if path.is_relative_to(folder)]
        sizes = (folder_bytes(part.resolve()) if part.is_dir() else part.stat().st_size for part in parts)
        if not parts or sum(sizes) > _MOST_COPIED_BYTES:
            return False
        copy = (removal := ExitStack()).enter_context(temporary_folder())
        weakref.finalize(self, removal.close)
        try:
            for part in parts:
                (target := copy / part.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
                if part.is_dir():
                    shutil.copytree(part, target, symlinks=True, dirs_exist_ok=True)
                else:
                    shutil.copy2(part, target)
        except OSError:
            return False
        for inner in [each for each in self.copies if each.is_relative_to(folder)]:
            del self.copies[inner]
        self.copies[folder] = copy
        return True

    def _shown(self, program: Program) -> list[Path]:
        needed = [*_python_and_packages(program.python), *_named_in(program), *self.mounts]
        needed += [
            program.script.parent,
            SCRIPT_RUNNER.parent,
            *(_project(program.project) if program.project else ()),
        ]
        shown: list[Path] = []
        for path in sorted({path for path in needed if path.exists()}):
            if not any(path.is_relative_to(folder) for folder in shown):
                shown.append(path)
        return shown


def has_bubblewrap() -> bool:
    return shutil.which("bwrap") is not None


def _python_and_packages(python: Path) -> Iterator[Path]:
    venv = python.parent.parent
    found = query_python(python, _DESCRIBE_PYTHON)
    # Of a Python with no environment, this is the prefix, which may be ~/.local or the home itself.
    own = [venv] if (venv / "pyvenv.cfg").exists() or (venv / "conda-meta").exists() else []
    yield from own
    prefixes = {Path(found["prefix"]), python.resolve().parent.parent}
    while python.is_symlink():
        python = python.parent / python.readlink()
        prefixes.add(python.parent.parent)
    # Not a whole prefix, which may be ~/.local or the home itself.
    installed = [path for p in prefixes - {*own} for path in (*p.glob("bin/python*"), p / "lib", p / "lib64")]
    yield from filter(_is_missing, installed)
    editable = [unquote(urlsplit(url).path) for url in found["editable"]]
    for folder in map(Path, [*found["path"], *editable]):
        if folder.is_dir() and not any(folder.is_relative_to(known) for known in (*own, *installed)):
            yield from [folder] if folder.name == "site-packages" else _project(folder)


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


def _named_in(program: Program) -> Iterator[Path]:
    """The files and folders that the environment's arguments and variables name."""
    values: list[object] = [
        program.arguments,
        *program.variables.values(),
        *map(os.environ.get, program.forward_env),
    ]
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
