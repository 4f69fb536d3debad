"""Tells from two surveys which files may have changed, and puts the most telling first."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from vftui.engine.files.finder import FoundFiles
from vftui.engine.files.snapshot import Snapshot
from vftui.runtimes.trees.base import Entry, below, name_of
from vftui.store.files import NOT_COMPARED, NOT_COPIED

_SMALL_BYTES = 256 << 10


@dataclass(frozen=True, slots=True)
class Candidate:
    """A file to read."""

    entry: Entry
    original: bytes | None = NOT_COMPARED
    """None if it is new, or else one of the marks in store/files.py."""
    is_certain: bool = True
    """If not, only its content can tell whether it has changed."""


@dataclass(slots=True)
class Changes:
    candidates: dict[bytes, Candidate] = field(default_factory=dict)
    deleted: list[bytes] = field(default_factory=list)
    unknown: int = 0
    """How many files cannot be compared with their start."""


def changes_since(start: Snapshot, now: FoundFiles, top: bytes) -> Changes:
    changes, before = Changes(), start.found.files
    for path, entry in now.files.items():
        if (was := before.get(path)) is None:
            if start.found.would_show(path):
                changes.candidates[path] = Candidate(entry, None)
            elif entry.touched is None or entry.touched >= start.time:
                changes.candidates[path] = Candidate(entry)
        elif was.touched is not None and was == entry:
            continue
        elif was[:3] != entry[:3]:
            changes.candidates[path] = Candidate(entry, NOT_COPIED)
        elif path in start.copies:
            changes.candidates[path] = Candidate(entry, NOT_COPIED, is_certain=False)
        else:
            changes.unknown += entry.size is None and entry.has_content
    changes.candidates = in_order(changes.candidates, top)
    changes.deleted = [path for path in before if path not in now.files and now.would_show(path)]
    return changes


def in_order(candidates: Mapping[bytes, Candidate], top: bytes) -> dict[bytes, Candidate]:
    """Small files first, and of those the ones that have the fewest like them.

    So where not all can be kept, one edited source file comes before ten thousand generated ones.
    """

    def sort_of(path: bytes) -> tuple[object, ...]:
        folder, slash, _ = path.removeprefix(below(top)).partition(b"/")
        return candidates[path].original, slash and folder, os.path.splitext(name_of(path))[1]  # noqa: PTH122

    sorts = {path: sort_of(path) for path in candidates}
    counts = Counter(sorts.values())

    def rank(path: bytes) -> tuple[int | bytes, ...]:
        candidate = candidates[path]
        size = candidate.entry.size or 0
        return (
            not candidate.is_certain,
            max(size, _SMALL_BYTES),
            counts[sorts[path]],
            path.count(b"/"),
            size,
            path,
        )

    return {path: candidates[path] for path in sorted(candidates, key=rank)}
