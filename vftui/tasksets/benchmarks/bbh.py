"""BIG-Bench Hard, with its authors' three worked examples before each question."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field

from vftui.core.errors import InputError
from vftui.tasksets.benchmarks.base import BenchmarkConfig, BenchmarkTaskset
from vftui.tasksets.dataset.config import Match, Name, Source, Template
from vftui.tasksets.dataset.download import cached_copy
from vftui.tasksets.dataset.fields import Row

Subtask = Literal[
    "boolean_expressions", "causal_judgement", "date_understanding", "disambiguation_qa", "dyck_languages",
    "formal_fallacies", "geometric_shapes", "hyperbaton", "logical_deduction_five_objects",
    "logical_deduction_seven_objects", "logical_deduction_three_objects", "movie_recommendation",
    "multistep_arithmetic_two", "navigate", "object_counting", "penguins_in_a_table",
    "reasoning_about_colored_objects", "ruin_names", "salient_translation_error_detection", "snarks",
    "sports_understanding", "temporal_sequences", "tracking_shuffled_objects_five_objects",
    "tracking_shuffled_objects_seven_objects", "tracking_shuffled_objects_three_objects", "web_of_lies",
    "word_sorting",
]  # fmt: skip


class BBHConfig(BenchmarkConfig):
    protocol: str = "bbh/1"
    path: Source = "https://raw.githubusercontent.com/suzgunmirac/BIG-Bench-Hard/9ee07bd481feebf959a6b59d61ea57bdcf30964d"
    """The repository, which has `bbh/` and `cot-prompts/`; or a local copy's `bbh/`, or one file in it."""
    subtasks: Annotated[list[Subtask], Field(min_length=1)] | None = None
    prompt_template: Template | None = (
        'Answer the last question as the examples do, and end with "So the answer is" and your answer.\n\n'
        "{examples}\n\nQ: {input}\nA: Let's think step by step."
    )
    answer_field: Name | None = "target"
    match: Match = "text"


class BBHTaskset(BenchmarkTaskset[BBHConfig]):
    PROMPT_ONLY_FIELDS = ("examples",)

    def rows(self, source: BBHConfig) -> Iterator[Row]:
        root, subtasks = _layout(source)
        for subtask in subtasks:
            shared = {"subtask": subtask, "examples": _examples(f"{root}/cot-prompts/{subtask}.txt", source)}
            file = source.model_copy(update={"path": f"{root}/bbh/{subtask}.json", "split": "examples"})
            for row in super().rows(file):
                yield replace(row, values=row.values | shared)


def _layout(config: BBHConfig) -> tuple[str, list[str]]:
    """The repository's root, and the subtasks to run from it."""
    chosen: list[str] = sorted(set(config.subtasks or []))
    if "://" in config.path:
        return config.path.rstrip("/"), chosen or list(get_args(Subtask))
    path = Path(config.path)
    if path.is_file():
        return str(path.parent.parent), [path.stem]
    root = path if (path / "bbh").is_dir() else path.parent
    if not path.is_dir() or not (found := sorted(file.stem for file in (root / "bbh").glob("*.json"))):
        raise InputError(f"{path} is no copy of BIG-Bench-Hard. Name the folder with bbh/ and cot-prompts/.")
    return str(root), chosen or found


def _examples(path: str, config: BBHConfig) -> str:
    try:
        text = (cached_copy(path, config.refresh) if "://" in path else Path(path)).read_text(
            encoding="utf-8"
        )
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"cannot read the worked examples: {error}. Copy cot-prompts/ beside bbh/."
        ) from None
    # A line that asks not to be trained on comes first.
    return text.split("-----\n", 1)[-1].strip()
