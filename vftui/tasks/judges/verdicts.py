"""Reads a verdict out of a judge's reply. Anything ambiguous is refused, never guessed."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

ModelT = TypeVar("ModelT", bound=BaseModel)

_MOST_OBJECTS_TRIED = 1000
_LABEL = r"(?:(?:verdict|judge?ment|grade|decision)(?:\s+is\b|\s*[:=]|\s+-)|\\boxed\{(?:\\text\{)?|<verdict>)"
# A choice counts only where a clause ends with it: not in "no doubt", "yes/no" or "no-brainer".
_ENDS = r"(?=[ \t]*(?:$|[.,;:!)\]}<(—–]|- ))"


def read_choice(text: str, choices: Sequence[str]) -> str:
    """The choice that the reply labels as its verdict; without a label, one that stands alone as a sentence."""
    text = re.sub(r"[*`\"'“”‘’#]|(?<!\w)_+|_+(?!\w)", "", _visible(text))
    spelled = {choice.casefold(): choice for choice in choices}
    option = f"({'|'.join(map(re.escape, sorted(choices, key=len, reverse=True)))})"
    labelled = rf"(?<![a-z]){_LABEL}[\s:(\[]*{option}{_ENDS}"
    alone = rf"(?:^|[.!?] )[ \t(\[]*(?:(?:final )?answer\s*:\s*)?{option}[)\]]*[ \t]*(?:$|[.!])|\A\s*{option}{_ENDS}"
    for pattern in (labelled, alone):
        matches = re.finditer(pattern, text, re.IGNORECASE | re.MULTILINE)
        found = {spelled[match[match.lastindex or 1].casefold()] for match in matches}
        if len(found) > 1:
            raise ValueError(f"it gives more than one verdict: {' and '.join(sorted(found))}")
        if found:
            return found.pop()
    raise ValueError(f"it gives no verdict of {' or '.join(choices)}")


def read_object(text: str, schema: type[ModelT]) -> ModelT:
    """The one JSON object in the reply that fits `schema`, whatever prose or fences surround it."""
    found: list[ModelT] = []
    problem = "it holds no complete JSON object"
    for value in _objects(_visible(text)):
        try:
            parsed = schema.model_validate(value)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"its JSON does not fit: {'.'.join(map(str, first['loc']))}: {first['msg']}"
            continue
        if found and parsed != found[0]:
            raise ValueError("it holds more than one verdict")
        found.append(parsed)
    if not found:
        raise ValueError(problem)
    return found[0]


def _visible(text: str) -> str:
    """Without thinking, and without characters of no width."""
    text = text.rpartition("</think>")[2].partition("<think>")[0].replace("\r\n", "\n")
    return text if text.isascii() else "".join(char for char in text if unicodedata.category(char) != "Cf")


def _objects(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(strict=False), 0
    for opening in islice(re.finditer(r'\{\s*"', text), _MOST_OBJECTS_TRIED):
        if opening.start() >= end:
            try:
                value, end = decoder.raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue
            yield value
