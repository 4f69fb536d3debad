"""Reads a rubric's file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError, field_validator

from vftui.config.base import BaseConfig, Number
from vftui.config.load import read_toml
from vftui.config.problems import explain_problems
from vftui.core.errors import InputError, did_you_mean
from vftui.core.text import from_json
from vftui.tasks.answers.spelling import fold

Weight = Annotated[Number, Field(ge=0)]

_TICKS, _CROSSES = "✅✔✓☑👍", "❌✖✗✘❎👎"
_WRAPPING = " \t\n*_`\"'[]()"


class Criterion(BaseConfig):
    name: Annotated[str, Field(min_length=1)]
    text: Annotated[str, Field(min_length=1)]
    weight: Weight = 1.0
    choices: list[str] = ["no", "yes"]
    """From worst to best, spread evenly over 0 to 1."""

    @field_validator("choices")
    @classmethod
    def _distinct(cls, choices: list[str]) -> list[str]:
        if len({choice.strip().casefold() for choice in choices} - {""}) != len(choices) or len(choices) < 2:
            raise ValueError("should be two or more different answers, from worst to best")
        return choices

    def value_of(self, verdict: Any) -> float:
        """The value, from 0 to 1, of the one choice that a verdict spells."""
        said = str(verdict).removesuffix(".0") if isinstance(verdict, float) else str(verdict)
        if isinstance(verdict, str | int | float):
            for spell in (lambda text: text.strip().casefold(), _plain):
                spelled = [spell(choice) for choice in self.choices]
                if spelled.count(spell(said)) == 1:
                    return spelled.index(spell(said)) / (len(spelled) - 1)
        raise ValueError(f"'{self.name}' got {verdict!r}, which is not one of {', '.join(self.choices)}")


def _plain(verdict: str) -> str:
    """Without emphasis, quotation marks, a full stop, or a tick or cross that agrees with it."""
    text = fold(verdict).casefold()
    word = text.lstrip(_WRAPPING + _TICKS + _CROSSES).rstrip(".!" + _WRAPPING + _TICKS + _CROSSES)
    word = re.sub(r"(?<=[^\W\d])[\s_-]+(?=[^\W\d])", " ", word).removesuffix(".0")
    word = {"true": "yes", "false": "no"}.get(word, word)
    against = {"yes": _CROSSES, "no": _TICKS}.get(word, "")
    return text if not word or any(mark in text for mark in against) else word


class _Rubric(BaseConfig):
    criteria: Annotated[list[Criterion], Field(min_length=1)]


def read_criteria(path: Path, weights: Mapping[str, float]) -> list[Criterion]:
    if not path.is_file():
        raise InputError(f"there is no rubric file {path}.")
    text, table = read_toml(path) if path.suffix.lower() == ".toml" else ("", _read_json(path))
    try:
        criteria = _Rubric.model_validate(
            {"criteria": table.get("criteria")} if "criteria" in table else table
        ).criteria
    except ValidationError as error:
        raise InputError(explain_problems(error, path, text, {})) from None
    names = [criterion.name for criterion in criteria]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path}: two criteria are named '{repeated[0]}'. Rename one.")
    if unknown := [name for name in weights if name not in names]:
        raise InputError(
            f"weights names '{unknown[0]}', which {path} lacks.{did_you_mean(unknown[0], names)}"
        )
    criteria = [c.model_copy(update={"weight": weights.get(c.name, c.weight)}) for c in criteria]
    if not any(criterion.weight for criterion in criteria):
        raise InputError(f"{path}: every weight is 0. Give at least one criterion some weight.")
    return criteria


def _read_json(path: Path) -> dict[str, Any]:
    try:
        value = from_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} is not JSON in UTF-8: {error}. A rubric is a .toml or a .json file."
        ) from None
    return value if isinstance(value, dict) else {"criteria": value}
