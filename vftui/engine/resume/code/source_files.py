"""Finds an author's own files: the modules that their code imports anywhere, and the files that it names."""

import ast
import importlib.util
import os
import sys
import sysconfig
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from vftui.engine.resume.code.source_parts import Import, Part, parts_of

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_FRAMEWORKS = ("vftui", "verifiers", "pydantic")
# Of files that are neither beside the plugin nor in its package. A library may be installed from its source.
_MOST_FAR_FILES = 200
_READS = (
    *("read_text", "read_bytes", "open", "read", "load", "loadtxt", "read_csv", "read_json", "read_parquet"),
    *("run", "check_call", "check_output", "Popen", "create_subprocess_exec"),
)
_WRITES = ("write_text", "write_bytes", "touch", "unlink", "rename")
_LONGEST_NAME = 255
_MOST_NAMES = 200
_DEEPEST_FOLDER = 4


class SourceFile(NamedTuple):
    name: str
    """Its path inside its package, which a move of the whole does not change."""
    path: Path
    parts: list[Part]


def authors_files(classes: Iterable[type], others: Iterable[ModuleType] = ()) -> list[SourceFile]:
    """The files that define `classes`, those of `others`, and all that those import, apart from installed libraries."""
    modules = [sys.modules.get(ancestor.__module__) for cls in classes for ancestor in cls.__mro__]
    modules += others
    roots = [
        path
        for module in modules
        if module and module.__name__.partition(".")[0] not in _FRAMEWORKS and (path := _source_of(module))
    ]
    homes = {_top_of(root) if _is_installed(root) else _top_of(root).parent for root in roots}
    queue, found, far = deque(roots), dict[Path, SourceFile](), 0
    while queue:
        if (path := queue.popleft()) in found:
            continue
        near = [home for home in homes if path.is_relative_to(home)]
        if not any(_is_installed(home) == _is_installed(path) for home in near):
            if _is_installed(path) or far == _MOST_FAR_FILES:
                continue
            far += 1
        name = path.relative_to(_top_of(path).parent).as_posix()
        found[path] = file = SourceFile(name, path, parts_of(path))
        queue += [each for part in file.parts for used in part.imports for each in _imported(used, path)]
        queue += _loaded_by_path(file)
    return list(found.values())


def live_objects(files: list[SourceFile]) -> dict[Path, dict[str, object]]:
    """The namespace of each of these files that has been imported."""
    wanted = {str(file.path): file.path for file in files}
    spaces = [vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType]
    return {wanted[space["__file__"]]: space for space in spaces if str(space.get("__file__")) in wanted}


def configures_a_judge(part: Part) -> bool:
    has_keyword = any(isinstance(node, ast.keyword) and node.arg == "prompt_file" for node in part.nodes)
    return has_keyword or any(name.endswith("JudgeConfig") for name in part.mentions)


def reads_files(part: Part) -> bool:
    return bool(part.calls(*_READS)) or configures_a_judge(part)


def write_calls(part: Part) -> list[ast.Call]:
    def writes(argument: ast.expr) -> bool:
        mode = set(str(argument.value)) if isinstance(argument, ast.Constant) else set()
        return mode <= set("rwaxbt+") and bool(mode & set("wax+"))

    opens = [
        call
        for call in part.calls("open")
        if any(map(writes, (*call.args, *(k.value for k in call.keywords))))
    ]
    return [*opens, *part.calls(*_WRITES)]


def files_named(texts: Iterable[str], source: Path) -> dict[str, Path]:
    """The files that these texts name, alone or as folders and a name, by how they are written."""
    names = [text for text in dict.fromkeys(texts) if 0 < len(text) < _LONGEST_NAME and text.isprintable()]
    names, found = names[:_MOST_NAMES], {}
    # os.path, since pathlib raises on a name that is too long.
    for start in (os.curdir, source.parent.parent, source.parent):
        folders, level = [Path()], [Path()]
        for depth in range(_DEEPEST_FOLDER):
            below = (folder / name for folder in level for name in names if not depth or name[0] not in "./")
            level = [folder for folder in below if os.path.isdir(start / folder)][:_MOST_NAMES]  # noqa: PTH112
            folders += level
        for written in (Path(folder, name) for folder in folders for name in names):
            if os.path.isfile(path := Path(start, written)) and os.access(path, os.R_OK):  # noqa: PTH113
                found[str(written)] = path.resolve()
    return {name: path for name, path in found.items() if path.parts[1] not in ("proc", "sys", "dev")}


def _imported(used: Import, importer: Path) -> Iterator[Path]:
    """The files that an import would load. None is run, since an import in a function may be slow or unwanted."""
    names = [*filter(None, used.module.split(".")), *filter(None, [used.name])]
    if used.level:
        folders = list(importer.parents[used.level - 1 : used.level])
        yield from (init for folder in folders if (init := folder / "__init__.py").is_file())
    elif not names or names[0] in _FRAMEWORKS or names[0] in sys.stdlib_module_names:
        return
    else:
        folders = _folders_that_hold(names[0]) or [importer.parent]
    for name in names:
        options = [
            each for folder in folders for each in (folder / name / "__init__.py", folder / f"{name}.py")
        ]
        yield from [option for option in options if option.is_file()][:1]
        folders = [folder / name for folder in folders]


def _folders_that_hold(name: str) -> list[Path]:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return []
    places = (spec.submodule_search_locations or filter(None, [spec.origin])) if spec else ()
    return [Path(place).parent for place in places]


def _loaded_by_path(file: SourceFile) -> Iterator[Path]:
    for part in file.parts:
        if part.calls("spec_from_file_location", "run_path"):
            named = files_named((text for each in file.parts for text in each.texts), file.path)
            yield from (path for path in named.values() if path.suffix == ".py")


def _source_of(module: ModuleType) -> Path | None:
    file = getattr(module, "__file__", None)
    if not isinstance(file, str) or not file.endswith(".py"):
        return None
    is_standard = module.__name__.partition(".")[0] in sys.stdlib_module_names
    return None if is_standard and file.startswith(sysconfig.get_path("stdlib")) else Path(file)


def _top_of(path: Path) -> Path:
    """The outermost package that holds the file, or else the file."""
    while (path.parent / "__init__.py").is_file() and path.parent != path:
        path = path.parent
    return path


def _is_installed(path: Path) -> bool:
    return not _LIBRARY_FOLDERS.isdisjoint(path.parts)
