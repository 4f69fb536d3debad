"""Multiple choice: a row's options, their order, and the letters of the right ones."""

import random
import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

from vftui.tasksets.dataset.answers import letters_in
from vftui.tasksets.dataset.config import ChoiceAnswer, DatasetConfig
from vftui.tasksets.dataset.fields import Label, Row, Unusable, as_text, is_blank, unpacked

_ALONE = re.compile(r"[(\[]?([A-Za-z])[)\].:]{0,2}")
_NAMES_LETTERS = re.compile(r"(?:Both|Neither|Either) \(?[A-E]\)? (?:and|nor|or) \(?[A-E]\)?\.?")
_OF_THE_ABOVE = re.compile(r"(?i)\b(?:all|none|both|neither|any) of (?:the above|these)\b")


def row_options(row: Row, fields: Sequence[str]) -> dict[str, str]:
    """Each option's text by the row's own label; by letter, where the row has none."""
    value = unpacked(row, fields[0]) if len(fields) == 1 else [row.get(field) for field in fields]
    labels: Sequence[Any] = ascii_uppercase
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        labels, value = value.get("label") or labels, value["text"]
    elif isinstance(value, dict):
        labels, value = list(value), list(value.values())
    if not isinstance(value, list):
        raise Unusable("should be a list of choices. For a column each, list their names in choices_field.")
    texts = ["" if is_blank(option) else as_text(option).strip() for option in value]
    while texts and not texts[-1]:
        texts.pop()
    if not all(texts):
        raise Unusable(f"has an empty choice, number {texts.index('') + 1}.")
    options = {str(label): text for label, text in zip(labels, texts, strict=False)}
    if not 2 <= len(texts) <= 26 or len(options) != len(texts):
        raise Unusable(f"should hold 2 to 26 choices with a label each, but holds {len(texts)}.")
    return options


def list_options(texts: Sequence[str]) -> str:
    return "\n".join(f"{letter}. {text}" for letter, text in zip(ascii_uppercase, texts, strict=False))


def is_a_letter(answer: str) -> bool:
    return bool(_ALONE.fullmatch(answer))


def right_letters(answers: Sequence[str], options: dict[str, str], config: DatasetConfig) -> list[str]:
    """The letters that a row's answers stand for, with the options in the row's own order."""
    if config.answer_column in config.choice_fields[: len(options)] and len(config.choice_fields) > 1:
        return [ascii_uppercase[config.choice_fields.index(config.answer_column)]]
    if len(answers) == 1 and answers[0] not in options.values() and config.choice_answer in (None, "letter"):
        listed = letters_in(answers[0])
        # With no options to go by, "NO" is a word unless lists are expected.
        if set(listed) <= set(options) or config.answers or (not options and not answers[0].isalpha()):
            answers = listed or answers
    return list(dict.fromkeys(_right_letter(answer, options, config.choice_answer) for answer in answers))


def shuffled_order(texts: Sequence[str], seed: str) -> list[int]:
    """The places of the options in a new order, in which those that refer to others still make sense."""
    order = list(range(len(texts)))
    if any(map(_NAMES_LETTERS.fullmatch, texts)):
        return order
    random.Random(seed).shuffle(order)
    return sorted(order, key=lambda place: bool(_OF_THE_ABOVE.search(texts[place])))


def _right_letter(answer: str, options: dict[str, str], written_as: ChoiceAnswer | None) -> str:
    """The letter that `answer` stands for, provided that it can stand for only one."""
    if isinstance(answer, Label) and answer not in options.values() and answer not in options:
        # The name says nothing here, as with "choice1", so the label's own number is the place.
        answer, written_as = str(answer.number), "index"
    elif isinstance(answer, Label) and written_as in ("index", "number"):
        answer = str(answer.number)
    alone = _ALONE.fullmatch(answer)
    label = (alone[1] if alone else answer).upper()
    labels = [key.upper() for key in options] or list(ascii_uppercase)
    number = int(answer) if answer.isdecimal() and len(answer) < 4 else -1
    readings = {
        "letter": [index for index, key in enumerate(labels) if key == label],
        "text": [index for index, text in enumerate(options.values()) if text == answer],
        "index": [number] if 0 <= number < len(labels) else [],
        "number": [number - 1] if 1 <= number <= len(labels) else [],
    }
    if written_as is None and not readings["letter"] and (readings["index"] or readings["number"]):
        raise Unusable(
            f'is {answer}. Say what that means with taskset.choice_answer: "index" (0 is A), '
            '"number" (1 is A) or "text" (the choice itself).'
        )
    places = set(readings[written_as] if written_as else readings["letter"] + readings["text"])
    if len(places) > 1:
        raise Unusable(
            f'is {answer!r:.60}, which fits two choices. Set taskset.choice_answer, such as "letter".'
        )
    if not places:
        fix = (
            f"Its choices are {labels[0]} to {labels[-1]}."
            if options
            else "Use a letter, or set choices_field."
        )
        raise Unusable(f"is {answer!r:.60}, which names no choice. {fix}")
    return ascii_uppercase[places.pop()]
