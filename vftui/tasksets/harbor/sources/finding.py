"""Finds the task folders that a config names, downloading them if need be."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from vftui.core.errors import InputError, did_you_mean
from vftui.core.files import read_text_file
from vftui.tasksets.dataset.download import cached_copy, without_query
from vftui.tasksets.harbor.config import HarborConfig
from vftui.tasksets.harbor.format.files import checked, parsed
from vftui.tasksets.harbor.format.manifest import Table
from vftui.tasksets.harbor.sources import git

DEFAULT_URL = "https://raw.githubusercontent.com/laude-institute/harbor/main/registry.json"
# One dataset, by its names on Harbor's hub, in verifiers and in the registry.
TERMINAL_BENCH_2 = (
    "terminal-bench/terminal-bench-2",
    "primeintellect/terminal-bench-2",
    "terminal-bench-2",
    "terminal-bench@2.0",
)


class Entry(Table):
    name: str | None = None
    git_url: str | None = None
    git_commit_id: str | None = None
    path: str


class _Listing(Table):
    name: str
    version: str


class _Dataset(_Listing):
    tasks: list[Entry]


@dataclass(frozen=True, slots=True)
class FoundTask:
    """A task's folder, and where it came from."""

    name: str
    folder: Path
    origin: str | None = None


def find_tasks(config: HarborConfig, dataset: str | None) -> list[FoundTask]:
    if config.path and "://" not in config.path:
        if not Path(config.path).is_dir():
            raise InputError(f"taskset.path: there is no folder {config.path}.")
        return _tasks_in(Path(config.path), Path(config.path).name, config.path)
    if config.path:
        return _from_repository(config.path, None, config)
    if config.repo:
        return _from_repository(config.repo, dataset, config)
    if not dataset:
        raise InputError("say where the Harbor tasks are: set taskset.path, taskset.repo or taskset.dataset.")
    place = config.registry_path or config.registry_url
    if not place and "/" in dataset and dataset not in TERMINAL_BENCH_2:
        return _from_hub(dataset, config.refresh)
    place = place or DEFAULT_URL
    if "://" not in place or place.startswith("file://"):
        file = Path(place.removeprefix("file://"))
        file = file / "registry.json" if file.is_dir() else file
        return _fetch(entries_of(dataset, file, str(file)), file.parent, config.refresh)
    file = cached_copy(place, config.refresh, key="taskset.registry_url")
    hint = "" if config.refresh else " If it is newer than the copy kept here, set taskset.refresh."
    return _fetch(entries_of(dataset, file, without_query(place), hint), None, config.refresh)


def _from_repository(address: str, dataset: str | None, config: HarborConfig) -> list[FoundTask]:
    url, revision = _split_revision(address)
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", url):
        url = f"https://github.com/{url}"
    copy = git.checkout(url, revision, [], config.refresh)
    if dataset:
        inner = git.checked_path(config.registry_path or "registry.json")
        entries = entries_of(dataset, _within(copy, inner), f"{inner} of {copy.origin}")
        return _fetch(entries, copy, config.refresh)
    top = _within(copy, "tasks") if (copy.folder / "tasks").is_dir() else copy.folder
    found = _tasks_in(top, url.rstrip("/").rpartition("/")[2].removesuffix(".git"), copy.origin)
    return [
        FoundTask(one.name, _within(copy, str(one.folder.relative_to(copy.folder))), copy.origin)
        for one in found
    ]


def _split_revision(address: str) -> tuple[str, str | None]:
    """An address and the revision after its `@`. An `@` before the host belongs to the user's name."""
    host = re.match(r"\w+://[^/]*|[^/:]*:|", address)
    assert host is not None
    path, _, revision = address[host.end() :].partition("@")
    return host[0] + path, revision or None


def _fetch(entries: list[Entry], home: Path | git.Checkout | None, refresh: bool) -> list[FoundTask]:
    """The folders of a registry's entries. An entry without a repository lies in `home`, where the registry is."""
    wanted: dict[tuple[str, str | None], list[str]] = {}
    for entry in entries:
        if entry.git_url:
            wanted.setdefault((entry.git_url, entry.git_commit_id), []).append(entry.path)
    copies = {source: git.checkout(*source, paths, refresh) for source, paths in wanted.items()}
    found = []
    for entry in entries:
        place = copies[entry.git_url, entry.git_commit_id] if entry.git_url else home
        name = entry.name or Path(entry.path).name
        if place is None:
            raise InputError(f"the registry gives no git_url for task '{name}'.")
        if isinstance(place, Path):
            one = FoundTask(name, place / entry.path)
        else:
            one = FoundTask(name, _within(place, entry.path), place.origin)
        if not (one.folder / "task.toml").is_file():
            raise InputError(
                f"the registry's task '{name}' has no {entry.path}/task.toml in {one.origin or place}."
            )
        found.append(one)
    return found


def _within(copy: git.Checkout, path: str) -> Path:
    found = Path(os.path.realpath(copy.folder / git.checked_path(path)))
    if not found.is_relative_to(copy.folder):
        raise InputError(f"{path} in {copy.origin} is a link that leaves the repository.")
    return found


def _from_hub(dataset: str, refresh: bool) -> list[FoundTask]:
    """Download a dataset with Harbor's own program, since the hub has no published protocol."""
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@[\w.:-]+)?", dataset):
        raise InputError(
            f"taskset.dataset: '{dataset}' is not a dataset's name. For a folder, set taskset.path."
        )

    def download(folder: Path) -> None:
        if not (program := shutil.which("harbor")):
            raise InputError(
                f"'{dataset}' is on Harbor's hub, which only Harbor's own program can download from. "
                "Install it with `uv tool install harbor`, or set taskset.path to a copy."
            )
        argv = [program, "download", dataset, "--export", "-o", str(folder / "files")]
        env = {**os.environ, "HARBOR_TELEMETRY": "0"}
        done = subprocess.run(argv, env=env, input="", capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise InputError(
                f"harbor could not download '{dataset}': {(done.stdout + done.stderr).strip()[-500:]}"
            )

    folder = (git.cached(["hub", dataset], download, refresh) / "files").resolve()
    return [FoundTask(one.name, one.folder, dataset) for one in _tasks_in(folder, dataset, dataset)]


def _tasks_in(top: Path, name: str, shown: str) -> list[FoundTask]:
    found = [FoundTask(name if folder == top else folder.name, folder) for folder in _task_folders(top)]
    if not found:
        raise InputError(f"there is no Harbor task in {shown}: no folder there has a task.toml.")
    return found


def _task_folders(folder: Path) -> Iterator[Path]:
    if (folder / "task.toml").is_file():
        yield folder
        return
    for child in sorted(folder.iterdir()) if folder.is_dir() else ():
        # A link is followed to a task, as in a hand-picked set, but not searched, since it could lead in a circle.
        if not child.name.startswith(".") and (not child.is_symlink() or (child / "task.toml").is_file()):
            yield from _task_folders(child)


def entries_of(dataset: str, file: Path, shown: str, hint: str = "") -> list[Entry]:
    document = parsed(read_text_file(file, shown, max_megabytes=256), json.loads, shown)
    listed = checked(document, TypeAdapter(list[_Listing]), shown)
    for spelling in (dataset, *(TERMINAL_BENCH_2 if dataset in TERMINAL_BENCH_2 else ())):
        name, _, version = spelling.partition("@")
        if found := [one for one in listed if one.name == name and version in ("", one.version)]:
            chosen = max(found, key=lambda one: _recency(one.version))
            return checked(chosen.model_dump(), TypeAdapter(_Dataset), f"{shown}, dataset {name}").tasks
    name = dataset.partition("@")[0]
    if versions := [one.version for one in listed if one.name == name]:
        raise InputError(
            f"{shown} has no {dataset}. Its versions of {name} are: {', '.join(versions)}.{hint}"
        )
    nearest = did_you_mean(name, {one.name for one in listed}) or " Check taskset.dataset."
    raise InputError(f"{shown} has no dataset '{dataset}'.{nearest}{hint}")


def _recency(version: str) -> tuple[bool, list[int], bool, str]:
    """A sort key for versions: `head` is newest, then the highest number, with a release above its own previews."""
    numbered = re.match(r"v?(\d{1,20}(?:\.\d{1,20})*)", version)
    numbers = [int(part) for part in numbered[1].split(".")] if numbered else []
    return version == "head", numbers, bool(numbered and numbered[0] == version), version
