"""Finds a dataset in a registry.json."""

import json
import re
from pathlib import Path

from pydantic import TypeAdapter

from vftui.core.errors import InputError, did_you_mean
from vftui.tasksets.harbor.documents import checked, parsed, read_text
from vftui.tasksets.harbor.manifest import Table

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


def entries_of(dataset: str, file: Path, shown: str, hint: str = "") -> list[Entry]:
    document = parsed(read_text(file, 256, shown), json.loads, shown)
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
    """`head`, then the highest number, with a release above its own previews."""
    numbered = re.match(r"v?(\d{1,20}(?:\.\d{1,20})*)", version)
    numbers = [int(part) for part in numbered[1].split(".")] if numbered else []
    return version == "head", numbers, bool(numbered and numbered[0] == version), version
