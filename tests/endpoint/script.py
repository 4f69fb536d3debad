"""What a script can answer."""

import json
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Tokens:
    input: int = 100
    output: int = 10
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    cost: float | None = None


@dataclass
class ToolUse:
    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str | None = None

    @property
    def text(self):
        if isinstance(self.arguments, str):
            return self.arguments
        return json.dumps(self.arguments, separators=(",", ":"), ensure_ascii=False)


@dataclass
class Reply:
    text: str | None = None
    reasoning: str | None = None
    tool_calls: list[ToolUse] = field(default_factory=list)
    finish: str | None = None
    usage: Tokens | dict | None = field(default_factory=Tokens)
    delay: float = 0
    chunk_delay: float = 0
    extra: dict = field(default_factory=dict)
    top: dict = field(default_factory=dict)
    usage_extra: dict = field(default_factory=dict)
    signature: str | None = None

    def __post_init__(self):
        self.finish = self.finish or ("tool_calls" if self.tool_calls else "stop")
        if isinstance(self.usage, dict):
            self.usage = Tokens(**self.usage)


@dataclass(frozen=True)
class Fault:
    kind: str
    code: int = 500
    message: str = "The scripted endpoint failed."
    retry_after: float | str | None = None
    code_name: str | None = None
    exact: object = None
    headers: dict | None = None

    @classmethod
    def status(cls, code, message="The scripted endpoint failed.", retry_after=None, code_name=None):
        return cls("status", code, message, retry_after, code_name)

    @classmethod
    def body(cls, status, json_body, headers=None):
        """This status, body and headers as they are, whatever the dialect."""
        return cls("body", status, exact=json_body, headers=headers)

    @classmethod
    def error_in_200(cls, code=500, message="The provider behind this endpoint failed."):
        return cls("error_in_200", code, message)

    @classmethod
    def no_choices(cls):
        return cls("no_choices")

    @classmethod
    def cut(cls):
        """A stream that ends cleanly before its finish reason, or half of a body."""
        return cls("cut")

    @classmethod
    def disconnect(cls):
        return cls("disconnect")

    @classmethod
    def keep_alive(cls):
        """A stream of nothing but comments, which never ends."""
        return cls("keep_alive")

    @classmethod
    def overflow(cls):
        return cls("overflow", 400)

    @classmethod
    def quota(cls):
        return cls("quota", 429)
