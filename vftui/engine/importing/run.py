"""Makes a run of a source's rollouts. It appears whole, or not at all."""

import asyncio
import secrets
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from vftui.analysis.results import summarise, summary_to_store
from vftui.config.run import RunName
from vftui.core.errors import InputError, StoreError
from vftui.core.text import TooDeep, to_json_text, well_formed
from vftui.engine.create import check_output_folder, run_path_named
from vftui.engine.importing.evals import Evals
from vftui.engine.importing.parsing import not_valid
from vftui.engine.importing.records import ImportedRollout, Source
from vftui.engine.importing.rollouts import recorders_of
from vftui.engine.importing.sources import source_at
from vftui.engine.plan.task_cache import entry_of_data
from vftui.store import importing, lifecycle
from vftui.store.reader import RunReader
from vftui.store.rows import ImportSource
from vftui.store.run_folders import catalog
from vftui.store.run_folders.folder import RunFolder
from vftui.store.traces import stored_task_data
from vftui.store.writer import Write, Writer, open_writer

_DRAFT = ".vftui-import-"
_CHARS_A_COMMIT, _CHARS_A_ROLLOUT = 2 << 20, 4000
_LARGEST_IDX = 2**62


def import_run(
    source: Source | Path,
    output: Path | None = None,
    name: str | None = None,
    tags: Sequence[str] = (),
    rewards: Sequence[str] = (),
) -> Path:
    """Make a run of another tool's results, and return its folder. Raises InputError."""
    try:
        TypeAdapter(list[RunName]).validate_python([*tags] if name is None else [name, *tags])
    except ValidationError:
        raise InputError("a name or a tag should be one line of at most 100 characters.") from None
    check_output_folder(output)
    if isinstance(source, Path):
        with _reading(source):
            source = source_at(source)
    if rewards:
        if not source.has_a_choice_of_rewards:
            raise InputError(f"--reward does not apply to the results of {source.tool}. Leave it out.")
        source.rewards = rewards
    with _draft_near(output or catalog.RUNS) as draft:
        path = asyncio.run(_Import(source, name, tags).write(draft, output))
        _publish(draft, folder := RunFolder(path))
    catalog.remember(folder)
    return path


class _Import:
    """Writes one source's rollouts to the database of a new run."""

    def __init__(self, source: Source, name: str | None, tags: Sequence[str]) -> None:
        self._source, self._name, self._tags = source, name, list(tags)
        self._evals = Evals(source.tool)
        self._rollouts = self._unfinished = 0
        self._started = self._ended = 0.0

    async def write(self, draft: RunFolder, output: Path | None) -> Path:
        """Write the whole run in the draft folder. Returns the folder that it is to be moved to."""
        async with open_writer(draft.database, create=True) as writer:
            await self._fill(writer)
            evals = self._evals.rows()
            path = (output or run_path_named(self._name or evals[0].taskset)).absolute()
            rows = [*map(lifecycle.save_eval, evals), *self._run_rows(path)]
            await writer.transact(*importing.ORDER_TASKS, *rows)
            await writer.index_messages()
            with RunReader(draft) as reader:
                notices = [*self._source.notices, *self._evals.notices(summarise(reader, in_full=False))]
                await writer.transact((importing.SET_NOTICES, [(to_json_text(notices),)]))
                summary = summary_to_store(reader)
            await writer.transact((lifecycle.SET_SUMMARY, [(summary,)]))
            if writer.fatal:
                raise writer.fatal
        if Path(f"{draft.database}-wal").exists():  # Only the database itself is moved.
            raise StoreError(f"cannot finish writing {draft.database}. Check that the disk has room.")
        return path

    async def _fill(self, writer: Writer) -> None:
        size = 0
        with closing(importing.Numbering()) as places, _reading(self._source.path):
            for rollout in self._source.rollouts():
                size += self._add(writer, places, rollout) + _CHARS_A_ROLLOUT
                if size >= _CHARS_A_COMMIT:
                    size = 0
                    await writer.transact()
        if not self._rollouts:
            raise InputError(f"{self._source.path} holds no rollouts, so there is nothing to import.")

    def _add(self, writer: Writer, places: importing.Numbering, rollout: ImportedRollout) -> int:
        """Queue a rollout, and return its size."""
        task, own, size = rollout.task, self._evals.of(rollout), 0
        if rollout.id and (first := places.place_of(rollout.id)):
            raise InputError(
                f"{rollout.where} is the same rollout as {first}, and would count twice. Remove one of them."
            )
        idx, wanted = (each if _is_a_place(each) else None for each in (task.idx, rollout.number))
        place = places.task(own.id, rollout.eval.taskset, task.id, idx)
        if place.is_new:
            data = stored_task_data(well_formed(task.data) | {"idx": place.idx})
            entry = entry_of_data(data, task.type, task.source)
            entry = entry._replace(title=None if entry.title is None else str(entry.title))
            size = len(entry.data)
            for sql, rows in lifecycle.add_tasks([(place.id, place.ref, entry)]):
                for row in rows:
                    writer.put(sql, row[0], row)
        self._rollouts += 1
        self._unfinished += rollout.is_unfinished
        number = places.number(place.id, wanted, rollout.id, well_formed(rollout.where))
        writer.put(importing.ADD_ROLLOUT, self._rollouts, (self._rollouts, place.id, own.id, number))
        recorders = recorders_of(rollout, writer, self._rollouts)
        own.note(rollout, recorders)
        for span in (span for each in recorders for span in each.trace.timing.spans().values()):
            assert span.start and span.end
            self._started, self._ended = (
                min(self._started or span.start, span.start),
                max(self._ended, span.end),
            )
        return size + sum(each.size for each in recorders)

    def _run_rows(self, path: Path) -> Iterator[Write]:
        source, uid = self._source, secrets.token_hex(5)
        origin = ImportSource(tool=source.tool, version=source.version, path=str(source.path.resolve()))
        stop = {"stop_reason": "source_stopped", "note": f"{source.tool} did not finish these rollouts."}
        yield lifecycle.new_row(
            "run",
            id=path.name,
            uid=uid,
            name=self._name,
            tags=self._tags,
            created=time.time(),
            concurrency=0,
            cwd=str(Path.cwd()),
            origin={"imported_from": asdict(origin)},
            **({"status": "stopped", **stop} if self._unfinished else {"status": "finished"}),
        )
        # No engine ran it, but a run's time is that of its engines.
        yield lifecycle.new_row(
            "engines",
            owner=uid,
            version=version("vftui"),
            pid=0,
            started=self._started,
            heartbeat=self._ended,
        )


def _is_a_place(number: int | None) -> bool:
    return number is not None and 0 <= number < _LARGEST_IDX


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn the errors that a reader leaves unexplained into an InputError."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror or error}.") from None
    except (RecursionError, TooDeep):
        raise InputError(f"{path} holds data that is {TooDeep()}.") from None
    except ValidationError as error:
        raise not_valid(str(path), error) from None
    except sqlite3.OperationalError as error:
        raise StoreError(f"cannot write a temporary file: {error}. Free some space, or set TMPDIR.") from None


@contextmanager
def _draft_near(path: Path) -> Iterator[RunFolder]:
    """Make a temporary run folder on the disk of `path`. It lies one level down, where no command looks for a run."""
    try:
        near = next(each for each in (path.absolute(), *path.absolute().parents) if each.is_dir())
        for left in near.glob(f"{_DRAFT}*/run/run.db"):  # Those of imports that were killed.
            if not RunFolder(left.parent).is_live():
                shutil.rmtree(left.parents[1], ignore_errors=True)
        top = Path(tempfile.mkdtemp(prefix=_DRAFT, dir=near))
    except OSError as error:
        raise _no_folder(path, error) from None
    try:
        (top / "run").mkdir()
        with (draft := RunFolder(top / "run")).owned():
            yield draft
    finally:
        shutil.rmtree(top, ignore_errors=True)


def _publish(draft: RunFolder, folder: RunFolder) -> None:
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        with folder.owned():
            check_output_folder(folder.path)  # Another run may have taken it meanwhile.
            draft.database.rename(folder.database)
    except OSError as error:
        raise _no_folder(folder.path, error) from None


def _no_folder(path: Path, error: OSError) -> InputError:
    return InputError(f"cannot make the run's folder {path}: {error.strerror}. Choose another with -o.")
