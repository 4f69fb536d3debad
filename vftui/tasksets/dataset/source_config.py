"""The `[taskset]` keys that say where rows come from and how the file is laid out."""

import io
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from vftui.config.base import Location
from vftui.config.plugin_configs import TasksetConfig

Format = Literal["jsonl", "json", "csv", "tsv", "xlsx", "parquet"]
Name = Annotated[str, Field(min_length=1)]

HUB_PREFIX = "hf://"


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
