"""The Python that runs the worker: that of `taskset.venv`, or one that vftui installs once in its cache."""

import logging
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from vftui.core.errors import InputError
from vftui.core.files import cache_folder
from vftui.core.progress import showing_time
from vftui.core.text import content_key
from vftui.harnesses.agents.install import InstallFailed, create_venv, install_blocking, python_in
from vftui.tasksets.inspect.config import InspectConfig
from vftui.tasksets.inspect.packages import CATALOGUE, Packages, name_in

_CONSTRAINTS = Path(__file__).with_name("constraints.txt")
_LOCKED = _CONSTRAINTS.read_text(encoding="utf-8")
_OLDEST_PYTHON_MINOR = 11
_REPOSITORY = "git+https://github.com/UKGovernmentBEIS/inspect_evals"

TESTED = dict(re.findall(r"^(inspect-ai|inspect-evals|openai)==(\S+)$", _LOCKED, re.MULTILINE))
"""The versions that vftui installs. constraints.txt also fixes those of all that they and their extras need."""
PINS = tuple(f"{name}=={version}" for name, version in TESTED.items())
OWN_NAME = f"{TESTED['inspect-ai']}-{content_key([_LOCKED, PINS, sys.base_prefix, sys.version_info[:2]])[:8]}"
"""The folder of vftui's own environment. It changes with the versions, and with the Python that it links to."""

_log = logging.getLogger(__name__)


def python_of(config: InspectConfig) -> Path:
    """The interpreter for a task. Without `venv`, the first call installs what the task needs, and blocks."""
    task = config.task_name
    if config.venv:
        return _check_users(config.venv, task)
    python = own_python()
    if not task.startswith(f"{CATALOGUE}/"):
        return python
    packages = Packages.of(python)
    name, declared = packages.eval_of(task) or ("", {})
    if declared.get("isolated"):
        raise InputError(f"{task} {needs_its_own_environment(name)}")
    if (extra := declared.get("dependency")) and packages.lacking(extra):
        # An environment of its own holds only the extra, so that the one which other runs use never changes.
        folder = python.parent.parent.with_name(f"{OWN_NAME}-{name_in(extra)}")
        _install(folder, f"the packages of {task}", packages.requirements(extra), on_top_of=packages.site)
        return python_in(folder)
    return python


def own_python() -> Path:
    """The interpreter of vftui's own environment, which the first call installs."""
    folder = cache_folder() / "inspect" / OWN_NAME
    _install(folder, f"Inspect {TESTED['inspect-ai']} and inspect-evals {TESTED['inspect-evals']}", PINS)
    return python_in(folder)


def advice_on(crash: str, config: InspectConfig) -> str:
    """A line on what to do about a task that did not load for want of a package, a login or Docker, if one fits."""
    if missing := re.search(r"No module named '(\w+)|pip install", crash):
        lacks = f"lacks the package that holds {missing[1]}" if missing[1] else "lacks that package"
        if config.venv:
            return f"\ntaskset.venv {lacks}. {_how_to_add(python_in(config.venv), 'PACKAGE')}"
        return f"\nvftui's own environment {lacks}. To add it, {_how_to_make_one('PACKAGE')}"
    if re.search(r"\bgated\b|GatedRepo|HF_TOKEN", crash) and "HF_TOKEN" not in config.forward_env:
        flag = """--taskset.forward_env '["HF_TOKEN"]'"""
        return f"\nThe task is given no login to the hub. Set HF_TOKEN, and pass {flag}"
    if "No such file or directory: 'docker'" in crash:
        return "\nIt runs Docker's own client as it loads, and there is none in /usr/bin. Install that."
    if "['docker'" in crash and config.worker != "subprocess":
        return (
            "\nIt runs docker as it loads, which its sandbox cannot reach. Pass --taskset.worker subprocess"
        )
    return ""


def _how_to_make_one(*more: str) -> str:
    """The end of a sentence that tells how to make an environment with `more` packages, and to run in it."""
    install = shlex.join(["inspect-venv/bin/pip", "install", *PINS, *more])
    return (
        f"pass --taskset.venv inspect-venv, after making it with: python3 -m venv inspect-venv && {install}"
    )


def needs_its_own_environment(name: str) -> str:
    """Why vftui does not install for an eval that inspect-evals calls isolated, and what to do."""
    package = f"{_REPOSITORY}@v{TESTED['inspect-evals']}#subdirectory=packages/{name}"
    return f"needs packages that only the repository of inspect-evals lists. To run it, {_how_to_make_one(package)}"


def _install(folder: Path, what: str, requirements: Sequence[str], on_top_of: Path | None = None) -> None:
    def build(partial: Path) -> None:
        shutil.copy(_CONSTRAINTS, partial)  # uv would split a path that has spaces.
        # Compiled now, since a worker in the sandbox cannot write there and would compile at every start.
        create_venv(partial, ["-c", _CONSTRAINTS.name, *requirements], _OLDEST_PYTHON_MINOR, compiled=True)
        if on_top_of:
            site = Packages.of(python_in(partial)).site
            (site / "vftui-inspect.pth").write_bytes(bytes(on_top_of) + b"\n")
        _repoint_commands(partial, folder)

    if folder.is_dir():
        return
    try:
        with showing_time(f"installing {what}", "needed only once"):
            install_blocking(folder, build)
    except (InstallFailed, OSError) as error:
        advice = _how_to_make_one(*(each for each in requirements if each not in PINS))
        raise InputError(f"cannot install {what}: {error}\nTry again, or {advice}") from None


def _repoint_commands(partial: Path, folder: Path) -> None:
    """Make the packages' commands work after the folder is renamed. Some scorers run one, such as semgrep."""
    for command in (partial / "bin").iterdir():
        if not command.is_symlink() and command.is_file() and (text := command.read_bytes())[:2] == b"#!":
            command.unlink()  # It may be a hard link into uv's cache.
            command.write_bytes(text.replace(f"/{partial.name}/".encode(), f"/{folder.name}/".encode()))
            command.chmod(0o755)


def users_packages(venv: Path, *needed: str) -> Packages:
    """The packages of the user's environment. It is refused without a recent Inspect, or any of `needed`."""
    if not (python := python_in(venv)).exists():
        raise InputError(f"{venv} is no virtual environment. Name none, and vftui installs Inspect itself.")
    packages, tested = Packages.of(python), TESTED["inspect-ai"]
    lacking = [name for name in ("inspect-ai", *needed) if name not in packages.versions]
    if lacking:
        advice = _how_to_add(python, *(f"{name}=={TESTED[name]}" for name in lacking))
        raise InputError(f"the environment {venv} lacks {' and '.join(lacking)}. {advice}")
    if _numbers(version := packages.versions["inspect-ai"]) < _numbers(tested):
        advice = _how_to_add(python, f"inspect-ai=={tested}")
        raise InputError(
            f"the environment {venv} holds Inspect {version}, and vftui needs {tested} or newer. {advice}"
        )
    return packages


def _check_users(venv: Path, task: str) -> Path:
    """Refuse an environment in which the worker cannot start, and warn of what may fail later."""
    try:
        packages = users_packages(
            venv, "openai", *(["inspect-evals"] if task.startswith(f"{CATALOGUE}/") else [])
        )
    except InputError as error:
        raise InputError(f"taskset.venv: {error}") from None
    python, version, tested = python_in(venv), packages.versions["inspect-ai"], TESTED["inspect-ai"]
    if version != tested:
        _log.warning("taskset.venv holds Inspect %s, and vftui was tested with %s.", version, tested)
    _, declared = packages.eval_of(task) or ("", {})
    # Only a warning, as an extra may list more than the task imports.
    if (extra := declared.get("dependency")) and (lacking := packages.lacking(extra)):
        advice = _how_to_add(python, *packages.requirements(extra))
        _log.warning("%s asks for %s, which taskset.venv lacks. %s", task, ", ".join(lacking), advice)
    return python


def _how_to_add(python: Path, *requirements: str) -> str:
    if python.with_name("pip").exists():
        return f"Install with: {shlex.join([str(python), '-m', 'pip', 'install', *requirements])}"
    return f"Install with: {shlex.join(['uv', 'pip', 'install', '--python', str(python), *requirements])}"


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
