"""Lets a second run in one process see the edits made to a taskset since the first."""

import importlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from vftui.plugins.registry import alias_verifiers


@contextmanager
def imported_afresh(folders: Iterable[Path]) -> Iterator[None]:
    """Forget the user's own modules that were first imported inside. Libraries stay."""
    modules, search_path = set(sys.modules), list(sys.path)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        alias_verifiers(active=False)
        added = [entry for entry in sys.path if entry not in search_path]
        own = {folder.resolve() for folder in (*folders, *map(Path, added), Path.cwd())}
        new = set(sys.modules) - modules
        forgotten = {name for name in new if "." not in name and _lies_in(name, own)}
        for name in new:
            if name.partition(".")[0] in forgotten:
                sys.modules.pop(name, None)
        sys.path[:] = [entry for entry in sys.path if entry not in added or _is_library_folder(entry)]


def _lies_in(name: str, folders: set[Path]) -> bool:
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None:
        return False
    # A compiled module cannot be imported twice.
    source = [spec.origin] if (spec.origin or "").endswith(".py") else []
    places = list(spec.submodule_search_locations or source)
    return any(Path(place).resolve().parent in folders and not _is_library_folder(place) for place in places)


def _is_library_folder(path: str) -> bool:
    """Some libraries put a folder of their own on the search path as they are imported."""
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
