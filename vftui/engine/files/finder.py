"""Finds the files that may be kept: which folders are not looked in, and which paths `keep` chooses."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from vftui.core.aio import in_thread
from vftui.runtimes.trees import base
from vftui.runtimes.trees.base import Entry, Listing, Tree, below, name_of, parent_of

CACHE = "a cache"
NOT_CHOSEN = "`keep` does not choose it"
TOO_MANY = "it holds too many files to list"

_VIRTUAL_ENVIRONMENT = "a virtual environment"
_BY_NAME = {
    **dict.fromkeys([b".git", b".hg", b".svn"], "version control"),
    **dict.fromkeys([b"node_modules", b"site-packages", b"dist-packages", b".rustup"], "installed packages"),
    **dict.fromkeys([b".venv", b".tox", b".nox"], _VIRTUAL_ENVIRONMENT),
    **dict.fromkeys([b"__pycache__", b".pytest_cache", b".mypy_cache", b".ruff_cache", b".cache"], CACHE),
    **dict.fromkeys([b".npm", b".gradle", b".m2", b".vftui"], CACHE),
}
# A folder of any name is known by one of these in it.
_BY_MARKER = {
    b"pyvenv.cfg": _VIRTUAL_ENVIRONMENT,
    b"conda-meta": _VIRTUAL_ENVIRONMENT,
    b"CACHEDIR.TAG": CACHE,
}
_SYSTEM = (
    *(
        b"/proc",
        b"/sys",
        b"/dev",
        b"/run",
        b"/boot",
        b"/bin",
        b"/sbin",
        b"/lib",
        b"/lib32",
        b"/lib64",
        b"/nix",
    ),
    *(b"/usr/bin", b"/usr/sbin", b"/usr/lib", b"/usr/lib32", b"/usr/lib64", b"/usr/libexec", b"/usr/include"),
    *(b"/usr/share", b"/usr/local/lib", b"/usr/local/include", b"/usr/local/share"),
    *(b"/var/cache", b"/var/lib/apt", b"/var/lib/dpkg", b"/var/lib/rpm"),
)
_BY_PATH = {
    **dict.fromkeys(_SYSTEM, "part of the system"),
    **dict.fromkeys([b"/opt/vftui", b"/var/tmp/vftui-agent", b"/tmp/vftui-agent"], "the agent's own program"),
}
_MAX_FOLDER_BYTES = 1024
_LISTINGS = 4


@dataclass(slots=True)
class FoundFiles:
    files: dict[bytes, Entry] = field(default_factory=dict)
    skipped: dict[bytes, tuple[Entry, str]] = field(default_factory=dict)
    """The folders that were not looked in, with why."""
    is_cut: bool = False
    """There may be other files."""

    def would_show(self, path: bytes) -> bool:
        """Whether a file at this path would be among `files`."""
        while path not in (b"/", b"."):
            if (path := parent_of(path)) in self.skipped:
                return False
        return not self.is_cut


class _Rule:
    """One pattern of `keep`. If it starts with `/`, it may also spell a whole path, as the list of files does."""

    def __init__(self, pattern: str) -> None:
        from pathspec import GitIgnoreSpec

        self.keeps, pattern = not pattern.startswith("!"), pattern.removeprefix("!")
        self._is_absolute = pattern.startswith("/")
        if pattern.startswith("./"):  # In a .gitignore, that matches nothing.
            pattern = f"/{pattern[2:] or '**'}"
        self._spec = GitIgnoreSpec.from_lines([pattern])

    def matches(self, path: bytes, inside: bytes) -> bool:
        names = {path.removeprefix(inside), *[path] * self._is_absolute}
        return any(self._spec.match_file(os.fsdecode(re.sub(rb"[\r\n]", b"?", name))) for name in names)


class FileFinder:
    """Applies the defaults, and the patterns of `keep`, which start at the work folder."""

    def __init__(self, work_folder: bytes, patterns: Sequence[str]) -> None:
        self._inside = below(work_folder)
        chosen = [pattern for pattern in patterns if not pattern.startswith("!")]
        self._rules, self._chooses_others = [_Rule(pattern) for pattern in patterns], not chosen
        # A pattern that spells out a folder's name has it looked in.
        self._named = {os.fsencode(part) for pattern in chosen for part in pattern.split("/")}
        self._names = _BY_NAME.keys() - self._named
        spelt = [b"/" + os.fsencode(pattern.strip("/")) + b"/" for pattern in chosen]
        self._paths = {
            path: why for path, why in _BY_PATH.items() if not any(p.startswith(below(path)) for p in spelt)
        }

    def chooses(self, path: bytes) -> bool:
        # The last pattern that matches decides. For git, one that names a folder would yield to any other.
        matching = (rule.keeps for rule in reversed(self._rules) if rule.matches(path, self._inside))
        return next(matching, self._chooses_others)

    async def find(self, tree: Tree, tops: Sequence[bytes], skipped: Mapping[bytes, str]) -> FoundFiles:
        """List the files below `tops`. `skipped` are more folders not to look in, with why."""
        paths = self._paths | dict(skipped)
        for left in reversed(range(_LISTINGS)):
            listing = await tree.list(tops, self._names, paths)
            if not (listing.is_cut and left):
                break
            if (crowded := await in_thread(partial(_most_crowded, listing, tops))) is None:
                break
            paths[crowded] = TOO_MANY
        return await in_thread(partial(self._sort_out, listing, tops, paths))

    def _sort_out(self, listing: Listing, tops: Sequence[bytes], paths: Mapping[bytes, str]) -> FoundFiles:
        found = FoundFiles(is_cut=listing.is_cut)
        marked = {parent_of(path): why for path in listing.entries if (why := _BY_MARKER.get(name_of(path)))}
        depths: dict[bytes, int] = {}
        """Of the folders that are looked in."""
        for path, entry in listing.entries.items():
            if path not in tops and parent_of(path) not in depths:
                continue
            if not entry.is_folder:
                found.files[path] = entry
                continue
            depth, why = 0, None
            if path not in tops:
                depth, name = depths[parent_of(path)] + 1, name_of(path)
                why = paths.get(path) or (
                    None if name in self._named else _BY_NAME.get(name) or marked.get(path)
                )
            if depth >= base.MAX_DEPTH or len(path) > _MAX_FOLDER_BYTES:
                why = why or "it lies too deep"
            if why := why or (base.UNREADABLE if path in listing.unreadable else None):
                found.skipped[path] = entry, why
            else:
                depths[path] = depth
        return found


def _most_crowded(listing: Listing, tops: Sequence[bytes]) -> bytes | None:
    """The deepest folder that holds a quarter of a listing, so that one without it can show the rest."""
    held: Counter[bytes] = Counter()
    for path in reversed(listing.entries):
        if path not in tops:
            if held[path] > len(listing.entries) / 4:
                return path
            held[parent_of(path)] += held[path] + 1
    return None
