"""What the benchmarks share: a versioned protocol, and a source that cannot change unseen."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Generic, Self, TypeVar

from pydantic import model_validator

from vftui.core.errors import InputError
from vftui.tasksets.dataset.config import DatasetConfig, SourceConfig
from vftui.tasksets.dataset.download import cached_copy
from vftui.tasksets.dataset.fields import Row
from vftui.tasksets.dataset.rows import read_rows
from vftui.tasksets.dataset.taskset import RowTaskset

# With another value of one of these, a model is asked or marked in another way.
_ASKING_KEYS = ("prompt_field", "prompt_template", "system_prompt", "fewshot", "shuffle_choices")
_MARKING_KEYS = ("answer_field", "match", "case_sensitive", "extract", "timeout")
_PROTOCOL_KEYS = (*_ASKING_KEYS, *_MARKING_KEYS)


class ProtocolConfig(SourceConfig):
    protocol: str
    """The name and version of how a model is asked and marked, then `+KEY` for each key that departs from it."""

    @model_validator(mode="after")
    def _name_the_protocol(self) -> Self:
        fields = type(self).model_fields
        own = fields["protocol"].default
        if self.protocol.partition("+")[0] != own:
            raise ValueError(f"protocol is {self.protocol!r:.60}, but this version of vftui has only {own}")
        changed = [
            key for key in _PROTOCOL_KEYS if key in fields and getattr(self, key) != fields[key].default
        ]
        self.protocol = "+".join([own, *changed])
        return self

    @property
    def is_the_pinned_source(self) -> bool:
        return bool(self.path == type(self).model_fields["path"].default)


class BenchmarkConfig(ProtocolConfig, DatasetConfig):
    system_prompt: str | None = None
    """Text, as in `dataset`. pydantic would take the field from the first base, where it is a file."""

    @model_validator(mode="before")
    @classmethod
    def _drop_clashing_default(cls, table: Any) -> Any:
        """Unset the default prompt field or template if the user gives the other, with which it would clash."""
        if not isinstance(table, dict):
            return table
        given = {str(key).replace("-", "_") for key, value in table.items() if value}
        unset: dict[str, Any] = {"prompt_template": None} if "prompt_field" in given else {}
        if "prompt_template" in given:
            unset["prompt_field"] = None
        return unset | table


ConfigT = TypeVar("ConfigT", bound=BenchmarkConfig)


class BenchmarkTaskset(RowTaskset[ConfigT], Generic[ConfigT]):
    """A `dataset` taskset with a pinned source and protocol."""

    SHA256: ClassVar[str | None] = None
    """The expected hash of a source whose address names no revision."""

    def rows(self, source: ConfigT) -> Iterator[Row]:
        if self.SHA256 and source.is_the_pinned_source:
            with cached_copy(source.path, source.refresh).open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != self.SHA256:
                    raise InputError(
                        f"{source.path} is not the file that {source.protocol} was made for. Download it again "
                        "with --taskset.refresh true, or set taskset.path to a copy."
                    )
            source = source.model_copy(update={"refresh": False})
        return (row if row.error else replace(row, values=self.fields(row)) for row in read_rows(source))

    def fields(self, row: Row) -> dict[str, Any]:
        """The row's fields, under the names that the config uses."""
        return row.values
