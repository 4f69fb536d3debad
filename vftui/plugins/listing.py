"""Lists the tasksets that can be run by name, for `vftui tasksets` and the app."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from vftui.plugins.benchmarks import BENCHMARKS
from vftui.plugins.registry import OWNER, TASKSET, entry_points_of, locate

_MODULE_OF_EXTRA = {"data": "datasets", "math": "math_verify"}
_ABOUT = {
    "arithmetic": "endless sums, to try an endpoint",
    "dataset": "the rows of your own file",
    "harbor": "tasks in Harbor's layout",
    "inspect": "a task of Inspect's, as inspect:inspect_evals/ifeval",
    "legacy": "a verifiers v0 environment",
    "nemo_gym": "a NeMo Gym resources server",
    "openenv": "an OpenEnv server",
    "terminal_bench_2": "Terminal-Bench 2, in containers",
    "textarena": "a word game from TextArena, such as Wordle",
}


@dataclass(frozen=True, slots=True)
class ListedTaskset:
    name: str
    """What to write after `vftui run` in the working directory."""
    kind: Literal["benchmark", "installed", "built-in"]
    about: str
    tasks: int | None = None
    by: str | None = None
    licence: str | None = None
    credit: str | None = None
    missing_extra: str | None = None


def list_tasksets() -> list[ListedTaskset]:
    installed = (
        ListedTaskset(
            point.name, "installed", f"{point.dist.name} {point.dist.version}" if point.dist else ""
        )
        for name, point in sorted(entry_points_of(TASKSET).items())
        if name not in TASKSET.built_in
    )
    built_in = (ListedTaskset(name, "built-in", _ABOUT[name]) for name in TASKSET.built_in)
    return [*_benchmarks(), *installed, *built_in]


def _benchmarks() -> Iterator[ListedTaskset]:
    for name, benchmark in BENCHMARKS.items():
        full_name = f"{OWNER}{name}"
        is_taken = locate(TASKSET, name, Path.cwd()) != full_name
        is_missing = benchmark.extra and not find_spec(_MODULE_OF_EXTRA[benchmark.extra])
        yield ListedTaskset(
            full_name if is_taken else name,
            "benchmark",
            benchmark.about,
            benchmark.tasks,
            benchmark.by,
            benchmark.licence,
            benchmark.credit,
            benchmark.extra if is_missing else None,
        )
