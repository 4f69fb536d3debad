"""Takes one trace's files out of its runtimes, and stores them. Whatever fails is listed as left out."""

import asyncio
import logging
import os
import posixpath
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from vftui.core.aio import in_thread
from vftui.core.clock import time_limit
from vftui.core.errors import describe
from vftui.core.formatting import count_of
from vftui.engine.files.changes import Candidate, changes_since, in_order
from vftui.engine.files.collection import FileCollection, KeptSoFar, LimitsUsed
from vftui.engine.files.finder import CACHE, NOT_CHOSEN, TOO_MANY, FileFinder, FoundFiles
from vftui.engine.files.snapshot import Snapshot
from vftui.runtimes.base import Runtime
from vftui.runtimes.execution.commands import CommandRuntime
from vftui.runtimes.results import Results
from vftui.runtimes.trees.base import Tree, below
from vftui.runtimes.trees.host import HostTree
from vftui.runtimes.trees.shell import ShellTree
from vftui.runtimes.work_folders import WorkFolder
from vftui.store import files
from vftui.store.writer import Sink

log = logging.getLogger(__name__)

MAX_SECONDS = 120.0
_AT_ONCE = 8
_UNFLUSHED_BYTES = 256 << 10

_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()
_writing: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


class FileSaver:
    """Copies one trace's files from its runtimes into the store. `FileKeeper` decides when."""

    def __init__(
        self, sink: Sink, key: tuple[int, int, int], folder: WorkFolder, patterns: Sequence[str]
    ) -> None:
        """`key` is the rollout's id, the attempt and the trace."""
        self._sink, self._attempt, self._kept_so_far = sink, key[:2], KeptSoFar(key[2])
        self._top = os.fsencode(folder.path)
        self._finder = FileFinder(self._top, patterns)
        self._start = Snapshot()
        self._start_failure: str | None = None
        self._used = {part: LimitsUsed() for part in ("work", "results", "verifier")}

    def forget_start(self) -> None:
        self._start.close()
        self._start, self._start_failure = Snapshot(), None

    async def note_start(self, runtime: Runtime, results: Results) -> None:
        problems: list[str] = []
        async with _guarded(problems.append):
            await self._start.note(_tree_of(runtime), self._top, self._finder, _passed_over(results))
        if problems:
            self._start_failure = f"its start is not wholly known: {problems[0]}"

    async def take_changes(self, runtime: Runtime, results: Results) -> None:
        """Keep what has changed in the work folder since the start."""
        start, top = self._start, self._top
        collection = FileCollection(self._kept_so_far, self._used["work"], start, results.secrets)
        collection.remarks += filter(None, [self._start_failure])
        async with self._collecting(collection, top):
            await in_thread(start.restore)
            tree, before = _tree_of(runtime), start.found.skipped
            crowded = {path: why for path, (_, why) in before.items() if why == TOO_MANY}
            found = await self._finder.find(tree, [top], crowded | _passed_over(results))
            # A repository may have a cache in each of its folders.
            old_caches = {
                path for path, (entry, _) in found.skipped.items() if before.get(path) == (entry, CACHE)
            }
            self._list_skipped(collection, found, old_caches | _passed_over(results).keys())
            changes = await in_thread(partial(changes_since, start, found, top))
            if changes.unknown:
                unknown = count_of(changes.unknown, "file")
                collection.remarks.append(f"{unknown} not compared, which would take GNU find in the image")
            await self._take(collection, tree, changes.candidates)
            await in_thread(lambda: collection.add_deleted([*filter(self._finder.chooses, changes.deleted)]))

    async def take_results(self, runtime: Runtime, results: Results) -> None:
        """Keep files whether or not they have changed."""
        paths = (posixpath.normpath(posixpath.join(os.fsdecode(self._top), path)) for path in results.paths)
        tops = list(dict.fromkeys(b"/" + os.fsencode(path).lstrip(b"/") for path in paths))
        moved = below(tops[0]), below(os.fsencode(results.stored_as or tops[0]))
        used = self._used["verifier" if results.is_the_verifiers else "results"]
        collection = FileCollection(self._kept_so_far, used, secrets=results.secrets, moved=moved)
        async with self._collecting(collection, tops[0]):
            tree = _tree_of(runtime)
            found = await self._finder.find(tree, tops, _passed_over(results))
            self._list_skipped(collection, found, set(_passed_over(results)))
            await self._take(
                collection, tree, await in_thread(partial(self._declared, collection, found, results))
            )

    def _declared(
        self, collection: FileCollection, found: FoundFiles, results: Results
    ) -> dict[bytes, Candidate]:
        candidates = {}
        for path, entry in found.files.items():
            if results.excludes(os.fsdecode(path), os.fsdecode(self._top)):
                collection.leave_out(path, entry, "the task excludes it", files.NOT_COMPARED)
            else:
                candidates[path] = Candidate(entry)
        return in_order(candidates, b"/")

    def _list_skipped(self, collection: FileCollection, found: FoundFiles, unlisted: set[bytes]) -> None:
        for path, (entry, why) in found.skipped.items():
            if path not in unlisted:
                collection.leave_out(path, entry, why)
        if found.is_cut:
            collection.remarks.append(f"{TOO_MANY} them all")

    async def _take(
        self, collection: FileCollection, tree: Tree, candidates: Mapping[bytes, Candidate]
    ) -> None:
        def chosen() -> dict[bytes, Any]:
            entries = {}
            for path, candidate in candidates.items():
                if self._finder.chooses(path):
                    entries[path] = candidate.entry
                else:
                    collection.leave_out(path, candidate.entry, NOT_CHOSEN, candidate.original)
            return entries

        def admits(path: bytes) -> bool:
            return collection.admits(path, candidates[path])

        async for batch in tree.read(await in_thread(chosen), files.MAX_FILE_BYTES, admits):
            await in_thread(partial(collection.add, batch, candidates))
            batch.clear()
            if sum(map(len, collection.new_contents.values())) <= _UNFLUSHED_BYTES:
                self._hand_over(collection)
                continue
            # One batch to a commit, since other rollouts' replies wait for it.
            async with _writing.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
                self._hand_over(collection)
                await self._sink.flush()

    @asynccontextmanager
    async def _collecting(self, collection: FileCollection, top: bytes) -> AsyncIterator[None]:
        async with _guarded(lambda problem: collection.remarks.append(f"not all could be kept: {problem}")):
            yield
        collection.sum_up(top)
        self._hand_over(collection)

    def _hand_over(self, collection: FileCollection) -> None:
        """Queue what a collection has gathered."""
        rows, collection.new_rows = collection.new_rows, []
        contents, collection.new_contents = collection.new_contents, {}
        for key, body in list(contents.items()):
            files.put_content(self._sink, key, body)
            self._kept_so_far.hashes.add(key)
        for row in rows:
            files.put_file(self._sink, *self._attempt, row)


@asynccontextmanager
async def _guarded(report: Callable[[str], None]) -> AsyncIterator[None]:
    """Take a turn, which bounds the memory of a whole run, and report a failure in place of raising it."""
    async with _turns.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(_AT_ONCE)):
        try:
            async with time_limit(MAX_SECONDS):
                yield
        except Exception as error:
            log.info("a rollout's files could not all be kept", exc_info=error)
            report(f"it took over {MAX_SECONDS:g}s" if isinstance(error, TimeoutError) else describe(error))


def _tree_of(runtime: Runtime) -> Tree:
    folder = runtime.work_folder()
    if folder and folder.host_root:
        return HostTree(folder.host_root)
    assert isinstance(runtime, CommandRuntime)
    return ShellTree(runtime)


def _passed_over(results: Results) -> dict[bytes, str]:
    return dict.fromkeys(map(os.fsencode, results.passed_over), "it is taken later")
