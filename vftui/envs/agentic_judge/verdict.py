"""Reads the judge's verdict file, and makes sure that it says what the judge said."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from vftui.core.errors import first_problem
from vftui.core.messages import calls_of, text_of
from vftui.core.text import from_json
from vftui.core.traces.trace import Trace
from vftui.tasks.judges.rubric import Criterion, Verdicts, read_grades

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_WORD = re.compile(r"[^\W_]+")


def read_verdicts(raw: bytes, criteria: Sequence[Criterion], judge: Trace[Any, Any]) -> Verdicts:
    """Parse the verdict file. Raises ValueError unless each criterion has one verdict, which the judge wrote.

    The solver's programs can write the file too: one that it left running, or one that the judge tries out.
    """
    try:
        verdicts = Verdicts.model_validate_json(raw)
    except ValidationError as error:
        raise ValueError(first_problem(error)) from None
    grades_of(verdicts, criteria)
    said = _words(" ".join(_said_by(judge)))
    for entry in verdicts.verdicts:
        name, reason, verdict = map(_words, (entry.name, entry.reason, entry.verdict))
        whole = _words(f"name {name} reason {reason} verdict {verdict}")
        # A judge may write the file by a program, with the reason in a variable.
        if whole not in said and not _last_verdict(said, name).startswith(verdict):
            raise ValueError(
                f"its verdict on '{entry.name}' is in none of the judge's own messages, so another program may "
                "have written it"
            )
    return verdicts


def grades_of(verdicts: Verdicts, criteria: Sequence[Criterion]) -> dict[str, float]:
    """Each criterion's value, from 0 to 1."""
    return read_grades(verdicts.model_dump_json(), criteria)


def _last_verdict(said: str, name: str) -> str:
    """The words from the verdict on, in the last entry that the judge wrote for a criterion."""
    _, found, after = said.rpartition(f" name{name}")
    return " " + f" {after}".partition(" verdict ")[2] if found else ""


def _said_by(judge: Trace[Any, Any]) -> Iterator[str]:
    for reply in judge.assistant_messages:
        yield text_of(reply.content)
        for call in calls_of(reply):
            arguments: Any = call.arguments
            with suppress(ValueError):
                arguments = from_json(call.arguments)
            yield from _texts_in(arguments)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [part for pair in value.items() for part in pair]
    if isinstance(value, list):
        for item in value:
            yield from _texts_in(item)
    else:
        yield str(value)


def _words(text: str) -> str:
    """The words alone, each between spaces, so that no way of quoting them makes a difference."""
    plain = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
    return " ".join(["", *_WORD.findall(plain.casefold()), ""])
