"""The `[taskset]` keys of `dataset`."""

import io
import re
from pathlib import Path
from string import Formatter
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, AliasChoices, Field, field_validator, model_validator

from vftui.config.base import BaseConfig, CountOrZero, Integer, Location
from vftui.config.plugins import TasksetConfig

Format = Literal["jsonl", "json", "csv", "tsv", "xlsx", "parquet"]
Name = Annotated[str, Field(min_length=1)]

HUB_PREFIX = "hf://"

MatcherName = Literal["text", "exact", "contains", "numeric", "choice", "math", "f1", "json"]


def _check_url(path: str) -> str:
    if "://" in path and not path.startswith(HUB_PREFIX):
        parts = urlsplit(path)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("should be a file, an http(s) URL or an hf:// id")
        if parts.username or parts.password:
            raise ValueError("must not hold a password, because it is saved with the run")
    return path


Source = Annotated[Location, AfterValidator(_check_url)]


class SourceConfig(TasksetConfig):
    path: Source
    format: Format | None = None
    encoding: str | None = None
    """Unset, it is found from the file's bytes."""
    delimiter: str | None = None
    quotes: bool = True
    """False reads a quotation mark in a CSV or TSV cell as plain text."""
    columns: Annotated[list[Name], Field(min_length=1)] | None = None
    """The names of the columns, for a table with no header row."""
    sheet: Name | None = None
    split: Name | None = None
    subset: Name | None = None
    refresh: bool = False
    """Download a URL again even if it is cached."""

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if encoding is None else encoding)
        except LookupError:
            raise ValueError("should be a text encoding, such as utf-8, utf-16 or cp1252") from None
        return encoding

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter in ("\\t", "tab"):
            return "\t"
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n '):
            raise ValueError('should be one character, such as ";" or "\\t"')
        return delimiter

    @field_validator("columns")
    @classmethod
    def _check_columns(cls, columns: list[str] | None) -> list[str] | None:
        if columns and (twice := next((name for name in columns if columns.count(name) > 1), None)):
            raise ValueError(f"names '{twice}' twice")
        return columns

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.subset and not self.path.startswith(HUB_PREFIX):
            raise ValueError("subset is for hf:// ids only")
        return self

    @property
    def prompt_fields(self) -> list[str]:
        """The fields whose outer spaces are kept."""
        return []

    @property
    def required_fields(self) -> dict[str, str]:
        """Each field that a row must have, with the key that names it."""
        return {}


Match = Literal["auto", MatcherName, "none"]
ChoiceAnswer = Literal["letter", "text", "index", "number"]
ChoicesField = Name | Annotated[list[Name], Field(min_length=2)]

MOST_EXAMPLES = 1000
_CHOSEN_BY_AUTO = ("choice", "json", "numeric", "text")


def _check_template(template: str) -> str:
    try:
        parts = list(Formatter().parse(template))
    except ValueError:
        raise ValueError("has a brace with no partner. Write {{ and }} for plain braces") from None
    if any(spec or conversion for _, _, spec, conversion in parts):
        raise ValueError("takes only field names in braces. Write {{ and }} for plain braces")
    if doubled := re.search(r"(?<!\{)\{\{ +([^\W\d][\w.]*) +\}\}", template):
        raise ValueError(
            f"has {doubled[0]}, which would be sent as it stands. Write {{{doubled[1]}}} for the field, "
            f"or {{{{{doubled[1]}}}}} for the word in plain braces"
        )
    if not any(name for _, name, _, _ in parts):
        raise ValueError("names no field, so every prompt would be the same. Add one, such as {question}")
    return template


Template = Annotated[Name, AfterValidator(_check_template)]


class FewshotConfig(BaseConfig):
    """Worked examples, which go before each prompt as turns."""

    path: Source | None = None
    split: Name | None = None
    n: Annotated[CountOrZero, Field(le=MOST_EXAMPLES)]
    reply_field: Name | None = None
    """The field with the worked reply. Unset, the reply is the answer."""
    same: Name | None = None
    """A field, such as a subject, that an example must share with the task."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.n and not (self.path or self.split):
            raise ValueError("needs a path or a split to take its examples from")
        return self


class DatasetConfig(SourceConfig):
    prompt_field: Name | None = None
    prompt_template: Template | None = None
    system_prompt: str | None = None
    image_field: Name | None = None
    fewshot: FewshotConfig | None = None

    choices_field: ChoicesField | None = None
    choice_answer: ChoiceAnswer | None = None
    shuffle_choices: bool | None = None
    """Unset, they are shuffled if the right one always comes first."""
    choices_seed: Integer = 0

    answer_field: Name | None = None
    answer_separator: Name | None = None
    answers: Literal["any", "all"] | None = None
    """What a list of answers asks of a reply."""
    decimal: Literal[".", ","] | None = None

    match: Match = "auto"
    default_match: Match | None = None
    """Stored with a run whose `match` the user did not name, so that it follows the judges when they change."""
    metrics: list[MatcherName] = Field(default_factory=list)
    case_sensitive: bool = False
    extract: Name | None = None
    json_schema: Path | dict[str, Any] | None = Field(
        default=None, validation_alias=AliasChoices("schema", "json_schema"), serialization_alias="schema"
    )

    @field_validator("extract")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"is not a regular expression: {error}") from None
        if pattern and "\b" in pattern:
            raise ValueError("holds a backspace, which is what \\b means in double quotes. Use single quotes")
        return pattern

    @model_validator(mode="after")
    def _leave_the_reward_to_judges(self) -> Self:
        """Let a matcher that the user did not name give the reward only while no judge does."""
        if "match" in self.model_fields_set and self.match != self.default_match:
            self.default_match = None
            return self
        if not any(judge.weight for judge in self.task.judges):
            if self.match == "none":
                self.match = type(self).model_fields["match"].default
                self.metrics = [name for name in self.metrics if name != self.match]
        elif self.match not in ("auto", "none"):
            self.metrics = list(dict.fromkeys([self.match, *self.metrics]))
            self.match = "none"
        self.default_match = self.match
        return self

    def _vftui_keep_chosen(self, stored: dict[str, Any]) -> None:
        """Keep the matcher that the run chose as a metric, if judges now take its place."""
        chosen = stored.get("default_match")
        if chosen == "none":  # Judges had taken its place already, and it became the first metric.
            chosen = next((name for name in stored.get("metrics", [])[:1] if name in _CHOSEN_BY_AUTO), None)
        is_judged = self.default_match is not None and any(judge.weight for judge in self.task.judges)
        if is_judged and chosen and chosen not in ("auto", "none"):
            self.metrics = list(dict.fromkeys([chosen, *self.metrics]))

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        used = {self.match, *self.metrics}
        if self.prompt_field and self.prompt_template:
            raise ValueError("set prompt_field or prompt_template, not both")
        if self.choice_answer and not used & {"auto", "choice", "none"}:
            raise ValueError('choice_answer needs match = "choice"')
        if self.json_schema is not None and not used & {"auto", "json"}:
            raise ValueError('schema needs match = "json"')
        if self.answers == "all" and self.match not in ("auto", "choice", "contains", "none"):
            raise ValueError('answers = "all" needs match = "choice" or "contains"')
        if self.shuffle_choices and not self.choices_field:
            raise ValueError("shuffle_choices needs choices_field")
        return self

    @property
    def is_judged_alone(self) -> bool:
        """Whether no matcher gives a reward."""
        return self.match == "none" or (self.match == "auto" and any(j.weight for j in self.task.judges))

    @property
    def needs_answer(self) -> bool:
        """Whether a row must have an answer. A schema is enough for the `json` matcher."""
        used = {*self.metrics, *(() if self.is_judged_alone else [self.match])}
        return bool(used - (set() if self.json_schema is None else {"json", "auto"}))

    @property
    def matches_json(self) -> bool:
        return "json" in (self.match, *self.metrics) or self.json_schema is not None

    @property
    def answer_column(self) -> str:
        return self.answer_field or "answer"

    @property
    def prompt_fields(self) -> list[str]:
        if self.prompt_template is None:
            return [self.prompt_field or "prompt"]
        names = [name for _, name, _, _ in Formatter().parse(self.prompt_template) if name]
        return [name for name in names if not (name == "choices" and self.choices_field)]

    @property
    def choice_fields(self) -> list[str]:
        return [self.choices_field] if isinstance(self.choices_field, str) else self.choices_field or []

    @property
    def required_fields(self) -> dict[str, str]:
        prompt_key = "prompt_template" if self.prompt_template else "prompt_field"
        fields = dict.fromkeys(self.prompt_fields, prompt_key)
        if self.answer_field or self.needs_answer:
            fields[self.answer_column] = "answer_field"
        if self.image_field:
            fields[self.image_field] = "image_field"
        return fields | dict.fromkeys(self.choice_fields, "choices_field")
