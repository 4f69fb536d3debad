"""MMLU, MMLU-Pro and GPQA."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from vftui.core.errors import InputError
from vftui.tasksets.benchmarks.base import BenchmarkConfig, BenchmarkTaskset
from vftui.tasksets.dataset.config import (
    HUB_PREFIX,
    ChoiceAnswer,
    ChoicesField,
    Match,
    Name,
    Source,
    Template,
)
from vftui.tasksets.dataset.fields import Row

_LETTERS = list("ABCD")
_GPQA_CHOICES = ["Correct Answer", "Incorrect Answer 1", "Incorrect Answer 2", "Incorrect Answer 3"]
_ASK = '\n\n{choices}\n\nThink it through, and end with a line that has "Answer: " and the letter of your choice.'


class _ChoiceConfig(BenchmarkConfig):
    prompt_template: Template | None = "{question}" + _ASK
    match: Match = "choice"
    choice_answer: ChoiceAnswer | None = "letter"
    shuffle_choices: bool | None = False


class MMLUConfig(_ChoiceConfig):
    protocol: str = "mmlu/1"
    path: Source = "hf://cais/mmlu@c30699e8356da336a370243923dbaf21066bb9fe"
    choices_field: ChoicesField | None = "choices"


class MMLUTaskset(BenchmarkTaskset[MMLUConfig]):
    def rows(self, source: MMLUConfig) -> Iterator[Row]:
        if source.path.startswith(HUB_PREFIX):
            return super().rows(source.model_copy(update={"subset": source.subset or "all"}))
        if source.path.lower().endswith(".csv") or Path(source.path).is_dir():
            return self._as_first_published(source)
        return super().rows(source)

    def _as_first_published(self, source: MMLUConfig) -> Iterator[Row]:
        """Read the authors' own files: a table with no header for each subject, named such as `anatomy_test.csv`."""
        path = Path(source.path)
        files = [str(file) for file in sorted(path.glob("*.csv"))] if path.is_dir() else [source.path]
        if not files:
            raise InputError(f"{path} has no CSV files. Name the folder that has them, such as data/test.")
        layout = {"columns": source.columns or ["question", *_LETTERS, "answer"], "choices_field": _LETTERS}
        for file in files:
            words = Path(file).stem.lower().replace("-", "_").split("_")
            subject = "_".join(word for word in words if word not in ("mmlu", "test", "dev", "val"))
            for row in super().rows(source.model_copy(update={"path": file, **layout})):
                yield replace(row, values={"subject": subject, **row.values})

    def fields(self, row: Row) -> dict[str, Any]:
        values = dict(row.values)
        if "choices" not in values and all(letter in values for letter in _LETTERS):
            values["choices"] = [values.pop(letter) for letter in _LETTERS]
        if type(answer := values.get("answer")) is int and 0 <= answer < len(_LETTERS):
            values["answer"] = _LETTERS[answer]
        return values


class MMLUProConfig(_ChoiceConfig):
    protocol: str = "mmlu-pro/1"
    path: Source = "hf://TIGER-Lab/MMLU-Pro@527feea0afed1de15a8c115abf7be4c912123315"
    choices_field: ChoicesField | None = "options"


class MMLUProTaskset(BenchmarkTaskset[MMLUProConfig]):
    pass


class GPQAConfig(_ChoiceConfig):
    protocol: str = "gpqa/1"
    path: Source = "https://openaipublic.blob.core.windows.net/simple-evals/gpqa_diamond.csv"
    prompt_template: Template | None = "{Question}" + _ASK
    choices_field: ChoicesField | None = _GPQA_CHOICES
    answer_field: Name | None = _GPQA_CHOICES[0]
    choice_answer: ChoiceAnswer | None = None
    shuffle_choices: bool | None = True


class GPQATaskset(BenchmarkTaskset[GPQAConfig]):
    SHA256 = "41d1213cd7a4998605a26c2798500652572007161b3a92817ba46b35befcd305"

    def fields(self, row: Row) -> dict[str, Any]:
        """Keep the question's own fields. Some seventy other columns are about those who wrote and checked it."""
        names = {"Record ID": "id", "High-level domain": "domain", "Subdomain": "subdomain"}
        names |= {name: name for name in self.config.required_fields}
        return {names[name]: value for name, value in row.values.items() if name in names}
