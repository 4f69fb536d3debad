"""The keys of the `bash` harness."""

from typing import Any

from pydantic import field_validator

from vftui.config.base import BaseConfig, Count, Seconds
from vftui.config.plugin_configs import HarnessConfig


class CompactionConfig(BaseConfig):
    summarize_at_tokens: Count | None = None
    """Unset, the conversation is summarised only when the endpoint refuses it as too long."""


class BashConfig(HarnessConfig):
    edit: bool = True
    search: bool = False
    tool_timeout: Seconds = 600.0
    max_output_bytes: Count = 20_000
    compaction: CompactionConfig | None = None

    @field_validator("search")
    @classmethod
    def _refuse_search(cls, search: bool) -> bool:
        if search:
            raise ValueError("there is no built-in web search. Give the task a toolset that searches")
        return search

    @field_validator("compaction", mode="before")
    @classmethod
    def _read_switch(cls, value: Any) -> Any:
        if isinstance(value, bool | str):
            return {"true": {}, "false": None}.get(str(value).lower(), value)
        return value
