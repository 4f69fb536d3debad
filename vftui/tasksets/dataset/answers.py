"""Reads a row's accepted answers, and refuses those that would mark a right reply wrong."""

import re
from dataclasses import dataclass
from typing import Any

from vftui.core.text import to_json_text
from vftui.tasks.answers.numbers import could_be_either, is_a_number
from vftui.tasksets.dataset.config import DatasetConfig
from vftui.tasksets.dataset.fields import Row, Unusable, as_text, is_blank, unpacked

_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:VALUE|REF|DIV/0|NUM|NULL|ERROR)!)")
_LEDGER_NEGATIVE = re.compile(r"[$€£]? ?(?:\([$€£]?\d[\d.,]*%?\)|\d[\d.,]* ?[-−])")
_MISSING_NUMBER = ("nan", "na", "n/a", "<na>", "null", "-")
_MONTH = r"(?:jan|feb|m[aä]r|mrz|a[pv]r|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])\.?"
_SHORT_DATE = re.compile(rf"(?i)\d\d?(?:-|\. ?){_MONTH}|{_MONTH}-\d\d")
_FULL_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:]+)?|\d\d?([/.])\d\d?\1\d{4}")
_LETTERS = re.compile(r"\(?[A-Z]\)?(?:(?: ?[,;/&|] ?|,? and | |)\(?[A-Z]\)?)+")


def written_answers(row: Row, config: DatasetConfig) -> list[str]:
    """Each answer as the row spells it. There is none if the row needs none and has none."""
    field = config.answer_column
    value = row.get(field)
    if is_blank(value) and not (config.answer_field or config.needs_answer):
        return []
    if config.matches_json and not is_blank(value):
        value = unpacked(row, field)
        return [value.strip() if isinstance(value, str) else to_json_text(value)]
    values = _as_list(row, config)
    if any(map(is_blank, values)):
        raise Unusable(f"{'holds an empty answer' if values[1:] else 'is empty'}. Fill it in or remove it.")
    if config.needs_answer and any(isinstance(item, dict | list | bytes) for item in values):
        raise Unusable(
            f"should be text, a number or a list of those, but is {value!r:.80}. Name a part of it in "
            f'answer_field, as in {field}.text, or set match = "json".'
        )
    # A hub label keeps its number only while it is left as it is.
    return [text if text == text.strip() else text.strip() for text in map(as_text, values)]


def _as_list(row: Row, config: DatasetConfig) -> list[Any]:
    value = row.get(config.answer_column)
    if isinstance(value, list):
        return value or [None]
    if not isinstance(value, str) or config.answer_column in config.choice_fields:
        return [value]
    if isinstance(items := unpacked(row, config.answer_column), list) and items:
        is_text = all(isinstance(item, str) for item in items)
        if is_text or config.answers or config.match in ("numeric", "choice"):
            return items
        if config.match == "auto" and config.needs_answer:
            raise Unusable(
                f"is {value!r:.80}, which may be one answer or several. Set taskset.answers = "
                '"any" for several, or taskset.match = "json" or "text" for one.'
            )
    if config.answer_separator:
        return [part for part in value.split(config.answer_separator) if part.strip()] or [None]
    return [value]


def letters_in(answer: str) -> list[str]:
    """The letters of an answer such as "A, C" or "AC"; otherwise none."""
    letters = re.findall("[A-Z]", answer) if _LETTERS.fullmatch(answer) else []
    return letters if len(set(letters)) == len(letters) else []


def is_mangled_number(answer: str, row: Row) -> bool:
    """Whether it is what a spreadsheet makes of a number or a gap, and so no sign that the answers are words."""
    is_a_date = row.delimiter is not None and _FULL_DATE.fullmatch(answer)
    is_a_gap = answer.casefold() in _MISSING_NUMBER
    return bool(
        is_a_date or is_a_gap or _LEDGER_NEGATIVE.fullmatch(answer) or _SPREADSHEET_ERROR.fullmatch(answer)
    )


def check_not_mangled(answer: str, row: Row, kind: str) -> None:
    """Raise Unusable for an answer that a spreadsheet has changed. `kind` is the matcher that reads it."""
    in_a_table = row.delimiter is not None
    if in_a_table and _SPREADSHEET_ERROR.fullmatch(answer):
        raise Unusable(f"is {answer}, a spreadsheet's error. Mend the cell.")
    if kind == "numeric" and _LEDGER_NEGATIVE.fullmatch(answer):
        raise Unusable(f"is {answer}, whose sign is unclear. Write a negative number like -12.")
    is_short = kind in ("auto", "numeric", "math") and _SHORT_DATE.fullmatch(answer)
    if in_a_table and (is_short or (kind == "numeric" and _FULL_DATE.fullmatch(answer))):
        raise Unusable(
            f"is {answer}, which is no number. A spreadsheet may have changed one, such as 3/4, into a date. "
            'Format the column as text and type it again, or set taskset.match = "text" if it is a date.'
        )


@dataclass(frozen=True, slots=True)
class Notation:
    """What a file's answers show of the way that it writes numbers."""

    has_decimal_comma: bool = False
    has_decimal_point: bool = False
    may_group_with_commas: bool = False
    """Many answers have no decimal comma, as when English answers stand beside translated questions."""

    def spellings(self, answer: str, row: Row, config: DatasetConfig) -> list[str]:
        """The answer, spelt so that it has the value that was meant. Raises Unusable if that is unclear."""
        if not (could_be_either(answer) and is_a_number(answer)):
            return [answer]
        value = row.get(config.answer_column)
        # JSON and workbooks store numbers as such, and those never end in a zero after the point.
        is_stored = row.delimiter == "" and re.fullmatch(r"-?\d+\.\d\d[1-9]%?", answer)
        if is_stored or any(
            isinstance(item, float) for item in (value if isinstance(value, list) else [value])
        ):
            return [re.sub(r"(?=%)|(?<!%)\Z", "0", answer) if config.decimal == "," else answer]
        if config.decimal is None and (
            self.has_decimal_comma or (row.delimiter == ";" and not self.has_decimal_point)
        ):
            raise Unusable(
                f"is {answer!r:.40}, in which the comma or point could separate thousands or decimals. "
                'Set taskset.decimal to the file\'s decimal mark: "," or ".".'
            )
        if config.decimal == "," and self.may_group_with_commas and row.delimiter != ";" and "," in answer:
            return [answer.replace(",", ""), answer]
        return [answer]
