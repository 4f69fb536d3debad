"""Labels in a table: a sample written out to be filled in, and a file of labels read back."""

import codecs
import contextlib
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from vftui.analysis.export.csv import as_cell, csv_line
from vftui.analysis.labels.annotating import Label, label_for, note_for, parse_label, rollout_to_annotate
from vftui.core.errors import InputError
from vftui.core.messages import text_of
from vftui.core.text import one_line, to_json_text
from vftui.store import annotations
from vftui.store.annotations import Annotation
from vftui.store.reader import RunReader
from vftui.store.rows import RolloutRow, StoredAttempt
from vftui.tasksets.dataset import rows as source
from vftui.tasksets.dataset.config import SourceConfig
from vftui.tasksets.dataset.fields import Row, is_blank

_COLUMNS = ("rollout", "label", "note", "prompt", "expected", "reply", "transcript", "attempt")
_MOST_FAULTS = 10
_LONG_ID = re.compile(r"([0-9a-f]{10})-(?=.+-)")
_DATE = re.compile(r"\d+[-./]\d+[-./]\d+.*|\d+[-./ ]+[^\W\d]{3,}.*|[^\W\d]{3,}[-./ ]+\d+|\d+/\d+|\d{5}")
# The reader's advice is for a config, which this file does not have.
_OF_A_CONFIG = re.compile(
    r"(?:, or|;) [^.;]*taskset\.\w+[^.]*|(?<=[.?]) (?:[^.]*taskset\.\w+|A relative path)[^.]*\."
)


class _Sheet(SourceConfig):
    @property
    def required_fields(self) -> dict[str, str]:
        return {"label": "label"}


def sheet_lines(reader: RunReader, rollout_ids: list[int]) -> Iterator[bytes]:
    """CSV with what it takes to label each rollout, and nothing of its scores or its model."""
    yield codecs.BOM_UTF8 + csv_line(_COLUMNS)
    for rollout_id in rollout_ids:
        with reader.snapshot():
            attempt, (label, notes) = reader.attempt(rollout_id), _present(reader, rollout_id)
        trace, players = attempt.main.trace, attempt.players
        is_short = trace.num_turns <= 1 and not players[1:]
        named = (f"=== {each.agent} ===\n" * bool(players[1:]) + each.trace.transcript for each in players)
        transcript = None if is_short else "\n\n".join(named)
        # With the run's uid in front, a spreadsheet cannot take an id for a date.
        shown = (attempt.trace.id, label, "\n".join(notes), _prompt(attempt), trace.info.get("expected"))
        yield csv_line((*shown, trace.last_reply, transcript, attempt.row.attempt))


def read_sheet(reader: RunReader, path: Path) -> tuple[list[Annotation], int]:
    """The labels and notes of a file that the run lacks, and the number of its rows that have any.

    Raises InputError, with the line of each fault.
    """
    new: list[Annotation] = []
    seen: dict[int, tuple[Label, str]] = {}
    faults, filled, noted = [], 0, set()
    for row in _rows(path):
        if row.error:
            faults.append(_OF_A_CONFIG.sub("", str(row.error)))
            continue
        cells = {name.strip().lower(): _text(value) for name, value in row.values.items()}
        cells.setdefault("note", cells.get("notes", ""))
        if not cells.keys() & {"rollout", "id"}:
            raise InputError(f"{row.where}: there is no column 'rollout', for each rollout's id.")
        if not (cells.get("label") or cells.get("note")):
            continue
        try:
            with reader.snapshot():
                rollout = _rollout(reader, cells)
                had, notes = _present(reader, rollout.id)
            if cells.get("label"):
                label = parse_label(cells["label"])
                if (first := seen.setdefault(rollout.id, (label, row.where)))[0] != label:
                    raise InputError(f"rollout {rollout.name} has another label at {first[1]}. Keep one.")
                new += [label_for(rollout, label)] if label != had and first[1] == row.where else []
            if (note := _new_part(cells.get("note", ""), notes)) and (rollout.id, note) not in noted:
                noted.add((rollout.id, note))
                new.append(note_for(rollout, note))
            filled += 1
        except InputError as error:
            faults.append(f"{row.where}: {error}")
    if faults:
        more = [f"and {len(faults) - _MOST_FAULTS:,} more."] if faults[_MOST_FAULTS:] else []
        raise InputError("\n".join([*faults[:_MOST_FAULTS], *more, "Nothing was stored."]))
    if not filled:
        raise InputError(f"{path} has no labels. Fill in its column 'label' with pass, fail or a number.")
    return new, filled


def _rows(path: Path) -> Iterator[Row]:
    def reword(record: logging.LogRecord) -> bool:
        record.msg, record.args = _OF_A_CONFIG.sub("", record.getMessage()), ()
        return True

    # A name with no ending may be a pipe, such as /dev/stdin.
    config = _Sheet.model_construct(path=str(path), format=None if path.suffix else "csv")
    with contextlib.ExitStack() as stack:
        source.log.addFilter(reword)
        stack.callback(source.log.removeFilter, reword)
        try:
            yield from source.read_rows(config)
        except InputError as error:
            raise InputError(
                f"{_OF_A_CONFIG.sub('', str(error))} Labels are read from a table, such as a .csv or .xlsx file, "
                "with the columns rollout and label."
            ) from None


def _rollout(reader: RunReader, cells: dict[str, str]) -> RolloutRow:
    name = cells.get("rollout", "")
    # In an export, `rollout` is only the number within the task.
    if "-" not in name and ("-" in cells.get("id", "") or "rollout" not in cells):
        name = cells.get("id", "")
    if not name:
        raise InputError("this row has no rollout's id.")
    try:
        row = rollout_to_annotate(reader, name)
    except InputError:
        if (long := _LONG_ID.match(name)) and long[1] != reader.info().uid:
            raise InputError(
                f"'{one_line(name, 60)}' is of another run. Give the file to that one or, if this run rescores it, "
                f"remove '{long[0]}' from each id."
            ) from None
        if not _DATE.fullmatch(name):
            raise
        raise InputError(
            f"'{one_line(name, 60)}' looks like an id that a spreadsheet has turned into a date. Format the column "
            "as text and type it again, or use the long ids of `vftui export`, which it leaves alone."
        ) from None
    attempt = cells.get("attempt", "").removesuffix(".0")
    if re.fullmatch("[0-9]{1,9}", attempt) and not annotations.would_hold(reader, row.id, int(attempt)):
        raise InputError(
            f"this row is about attempt {attempt} of rollout {row.name}, which has other replies now. Remove the row."
        )
    return row


def _present(reader: RunReader, rollout_id: int) -> tuple[Label, list[str]]:
    """A rollout's label and notes."""
    own = annotations.of_rollout(reader, rollout_id)
    label = next((each.value for each in own if each.kind == "label"), None)
    return label, [each.text or "" for each in own if each.kind == "note"]


def _new_part(cell: str, notes: list[str]) -> str:
    """A cell without the notes that were written into it, so that a file can go out and come back."""
    for count in range(len(notes), 0, -1):
        joined = "\n".join(notes[:count])
        for old in (joined, str(as_cell(joined))):
            if cell.startswith(old) and cell[len(old) : len(old) + 1] in ("", "\r", "\n"):
                cell = cell.removeprefix(old).strip()
                return "" if cell in notes else cell
    return "" if cell in notes else cell


def _prompt(attempt: StoredAttempt) -> str:
    """The last message before the first reply. Worked examples may come before it."""
    prompt = ""
    for node in attempt.main.trace.nodes:
        if node.sampled:
            break
        prompt = text_of(node.message.content)
    return prompt


def _text(value: object) -> str:
    return "" if is_blank(value) else value.strip() if isinstance(value, str) else to_json_text(value)
