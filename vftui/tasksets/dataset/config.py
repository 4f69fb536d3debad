"""The `[taskset]` keys of `dataset`."""

from string import Formatter
from typing import Annotated, Literal

from pydantic import Field, field_validator, model_validator

from vftui.tasksets.dataset.source_config import Name, SourceConfig

Match = Literal["exact", "contains", "numeric", "choice", "math", "none"]
ChoiceAnswer = Literal["letter", "text", "index", "number"]


class DatasetConfig(SourceConfig):
    prompt_field: Name | None = None
    prompt_template: Name | None = None
    system_prompt: str | None = None
    image_field: Name | None = None
    choices_field: Name | Annotated[list[Name], Field(min_length=2)] | None = None

    answer_field: Name | None = None
    answer_separator: Name | None = None
    choice_answer: ChoiceAnswer | None = None
    match: Match = "exact"
    case_sensitive: bool = False

    @field_validator("prompt_template")
    @classmethod
    def _check_template(cls, template: str | None) -> str | None:
        try:
            parts = list(Formatter().parse(template or ""))
        except ValueError:
            raise ValueError("has a brace with no partner. Write {{ and }} for plain braces") from None
        if any(spec or conversion for _, _, spec, conversion in parts):
            raise ValueError("takes only field names in braces. Write {{ and }} for plain braces")
        if template and not any(name for _, name, _, _ in parts):
            raise ValueError("names no field, so every prompt would be the same. Add one, such as {question}")
        return template

    @model_validator(mode="after")
    def _check_together(self) -> "DatasetConfig":
        if self.prompt_field and self.prompt_template:
            raise ValueError("set prompt_field or prompt_template, not both")
        if self.choice_answer and self.match != "choice":
            raise ValueError('choice_answer needs match = "choice"')
        return self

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
        """Each field that a row must have, with the key that names it."""
        prompt_key = "prompt_template" if self.prompt_template else "prompt_field"
        fields = dict.fromkeys(self.prompt_fields, prompt_key)
        if self.answer_field or self.match != "none":
            fields[self.answer_field or "answer"] = "answer_field"
        if self.image_field:
            fields[self.image_field] = "image_field"
        return fields | dict.fromkeys(self.choice_fields, "choices_field")
