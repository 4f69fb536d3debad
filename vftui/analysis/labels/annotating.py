"""Makes labels and notes, for the app and the commands alike. `store.annotations.add` commits them."""

import re

from vftui.core.errors import InputError
from vftui.core.interventions import user_name
from vftui.core.text import one_line
from vftui.store.annotations import FAIL, PASS, Annotation
from vftui.store.reader import RunReader
from vftui.store.rows import RolloutRow

Label = str | float | None
"""PASS, FAIL or a number. None takes a label back."""

_WORDS: dict[str, Label] = {
    **dict.fromkeys((PASS, "passed", "true", "yes"), PASS),
    **dict.fromkeys((FAIL, "failed", "false", "no"), FAIL),
    "none": None,
}
# Sums of squares must stay finite.
_LARGEST = 1e15
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?")
# 1,000 could be one or a thousand.
_DECIMAL_COMMA = re.compile(r"[+-]?(?:0,[0-9]+|[0-9]+,(?![0-9]{3}$)[0-9]+)")


def parse_label(text: str) -> Label:
    """Read a label as someone typed it. Raises InputError."""
    word = text.strip().lower().replace("\N{MINUS SIGN}", "-")
    if word in _WORDS:
        return _WORDS[word]
    word = word.replace(",", ".") if _DECIMAL_COMMA.fullmatch(word) else word
    if _NUMBER.fullmatch(word) and abs(number := float(word)) <= _LARGEST:
        return int(number) if number.is_integer() else number
    raise InputError(
        f"'{one_line(text, 60)}' is not a label. Use pass, fail, a number such as 0.5, or none to take one back."
    )


def rollout_to_annotate(reader: RunReader, name: str) -> RolloutRow:
    """The rollout with a short id or an export's long one. Raises InputError unless it counts in the results."""
    row = reader.rollout_named(name)
    # Under RUN:EVAL a short id is of that eval, while a long one always names its own.
    if name.endswith(f"-{row.task_ref}-{row.number}") and not name.endswith(row.name):
        raise InputError(f"'{one_line(name, 60)}' is a rollout of another eval. Name the whole run.")
    if not row.counted:
        raise InputError(f"rollout {row.name} no longer counts in this run.")
    return row


def label_for(row: RolloutRow, value: Label) -> Annotation:
    """A label on the replies that a row has. Raises InputError unless it has ended, since more may follow."""
    if value is not None and not row.done:
        raise InputError(
            f"rollout {row.name} has not ended, so it cannot be labelled yet. It can take a note."
        )
    return Annotation(
        rollout_id=row.id, attempt=row.attempt, kind="label", name="label", value=value, author=user_name()
    )


def note_for(row: RolloutRow, text: str, trace: int | None = None, node: int | None = None) -> Annotation:
    """A note on a rollout in any phase, or on one of its messages. Raises InputError if it is blank."""
    if not text.strip():
        raise InputError("the note is empty.")
    return Annotation(
        rollout_id=row.id,
        attempt=row.attempt,
        trace=trace,
        node=node,
        kind="note",
        name="note",
        text=text.strip(),
        author=user_name(),
    )
