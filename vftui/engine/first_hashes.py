"""The hashes of an author's code as the first release took them, to compare with those in a run that it stored.

Nothing here may change: any other result would read as a change of the author's code.
"""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from vftui.core.text import content_key

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")


def first_hashes(classes: Iterable[type]) -> dict[str, str]:
    hashes = {}
    for name, path in _authors_files(classes).items():
        try:
            tree = ast.parse(path.read_bytes())
        except (OSError, SyntaxError, ValueError):
            continue
        for part, statements in _parts("", tree.body):
            if statements:
                hashes[f"{name}: {part}"] = content_key([ast.unparse(statement) for statement in statements])[
                    :16
                ]
    return hashes


def _parts(owner: str, body: list[ast.stmt]) -> Iterator[tuple[str, list[ast.AST]]]:
    rest: list[ast.AST] = []
    for statement in _without_docstrings(body):
        if isinstance(statement, ast.ClassDef):
            name = f"{owner}{statement.name}"
            yield f"the bases of {name}", [*statement.bases, *statement.decorator_list]
            yield from _parts(f"{name}.", statement.body)
        elif isinstance(statement, _DEFINITIONS):
            # A tool's docstring is what the model reads.
            if "tool" not in " ".join(map(ast.unparse, statement.decorator_list)):
                statement.body = _without_docstrings(statement.body) or [ast.Pass()]
            if not (owner and statement.name == "load"):
                yield f"{owner}{statement.name}", [statement]
        elif not isinstance(statement, ast.Import | ast.ImportFrom | ast.Pass):
            rest.append(statement)
    yield f"the fields of {owner[:-1]}" if owner else "its top level", rest


def _without_docstrings(body: list[ast.stmt]) -> list[ast.stmt]:
    return [s for s in body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))]


def _authors_files(classes: Iterable[type]) -> dict[str, Path]:
    """The modules that define `classes`, and those that they use from the same package or folder."""
    queue = [sys.modules.get(ancestor.__module__) for cls in classes for ancestor in cls.__mro__]
    files: dict[str, Path] = {}
    while queue:
        module = queue.pop()
        if module is None or (path := _source_of(module)) is None or path in files.values():
            continue
        depth = module.__name__.count(".") + 1 + (path.name == "__init__.py")
        files["/".join(path.parts[-depth:])] = path
        for value in list(vars(module).values()):
            owner = getattr(value, "__module__", None)
            used = value if isinstance(value, ModuleType) else sys.modules.get(str(owner))
            if used is not None and _is_kin(used, module, path):
                queue.append(used)
    return files


def _source_of(module: ModuleType) -> Path | None:
    file = getattr(module, "__file__", None)
    if not isinstance(file, str) or not file.endswith(".py") or _package(module) in ("vftui", "verifiers"):
        return None
    is_standard = _package(module) in sys.stdlib_module_names and file.startswith(
        sysconfig.get_path("stdlib")
    )
    return None if is_standard else Path(file)


def _is_kin(used: ModuleType, module: ModuleType, path: Path) -> bool:
    source = _source_of(used)
    beside = source and source.is_relative_to(path.parent) and not set(source.parts) & set(_LIBRARY_FOLDERS)
    return bool(beside) or _package(used) == _package(module)


def _package(module: ModuleType) -> str:
    return module.__name__.partition(".")[0]
