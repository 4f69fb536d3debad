"""Lists the tasks of inspect-evals, or those of a file. No task is imported, so no dataset is downloaded."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from vftui.core.errors import InputError
from vftui.core.text import Json
from vftui.tasksets.inspect.environment import TESTED, needs_its_own_environment, own_python, users_packages
from vftui.tasksets.inspect.packages import CATALOGUE, Packages

REFUSED_EVALS = {
    "gdm_self_proliferation": "has a person approve tool calls",
    "theagentcompany": "has samples whose Compose files use `include`, which vftui does not support",
    "threecb": 'runs only if taskset.allow_compose lists what its Compose files ask for, such as "cap_add"',
}
"""Why vftui refuses the tasks of these evals, at the tested version."""


@dataclass(frozen=True, slots=True)
class ListedTask:
    name: str
    """What follows `inspect:` in a run."""
    title: str
    group: str | None = None
    samples: int | None = None
    needs: list[str] = field(default_factory=list)
    refused: str | None = None
    """Why it cannot run, where that is known without loading it."""


def catalogue_tasks(venv: Path | None = None) -> list[ListedTask]:
    """The tasks that inspect-evals declares. Without `venv`, the first call installs it."""
    packages = users_packages(venv, "inspect-evals") if venv else Packages.of(own_python())
    known = REFUSED_EVALS if packages.versions["inspect-evals"] == TESTED["inspect-evals"] else {}
    listed = []
    for name, declared in packages.evals().items():
        refused = known.get(name)
        if declared.get("isolated") and not venv:
            refused = needs_its_own_environment(name)
        about, needs = (declared["title"].strip(), declared.get("group")), list(_needs(declared, packages))
        listed += [
            ListedTask(f"{CATALOGUE}/{task['name']}", *about, task.get("dataset_samples"), needs, refused)
            for task in declared["tasks"]
        ]
    return listed


def _needs(declared: Json, packages: Packages) -> Iterator[str]:
    metadata = declared.get("metadata") or {}
    sources = {asset["type"] for asset in declared.get("external_assets") or ()}
    if "huggingface" in sources:
        yield "hub"
    if sources & {"direct_url", "git_clone"}:
        yield "download"
    if declared.get("isolated") or packages.lacking(declared.get("dependency") or ""):
        yield "packages"
    if metadata.get("sandbox"):
        yield "sandbox"
    yield from (name for name in ("internet", "gpu") if (metadata.get("requires") or {}).get(name))


def file_tasks(file: Path) -> list[ListedTask]:
    """The functions that a file marks with @task, each with the first line of its docstring."""
    try:
        tree = ast.parse(file.read_bytes(), str(file))
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}.") from None
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{file} is not valid Python: {error}") from None
    return [
        ListedTask(f"{file}@{name}", (ast.get_docstring(node) or "").partition("\n")[0])
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and (name := _task_name(node))
    ]


def _task_name(function: ast.FunctionDef) -> str | None:
    for decorator in function.decorator_list:
        match decorator:
            case ast.Name(id="task"):
                return function.name
            case ast.Call(func=ast.Name(id="task"), keywords=keywords):
                named = (each.value for each in keywords if each.arg == "name")
                return next(
                    (str(each.value) for each in named if isinstance(each, ast.Constant)), function.name
                )
    return None
