"""The paths that an isolated runtime must not show, since they hold answers, results or the user's own files."""

import sys
from pathlib import Path

from pydantic import BaseModel

from vftui.config.run import RunConfig
from vftui.tasks.taskset import AnyTaskset


def private_paths(config: RunConfig, taskset: AnyTaskset) -> list[Path]:
    paths = [Path.home(), Path.cwd()]
    package = sys.modules.get(type(taskset).__module__.partition(".")[0])
    if source := getattr(package, "__file__", None):
        paths += [Path(source), Path(source).parent]
    examples = getattr(config.taskset, "fewshot", None)
    for _, value in (
        *config.taskset,
        *config.taskset.task,
        *(examples if isinstance(examples, BaseModel) else ()),
    ):
        if isinstance(value, str | Path) and str(value).startswith("/") and len(str(value)) < 4096:
            paths.append(Path(value))
    return paths
