"""What a dialect must do: turn its wire format into core types, and back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar

from vftui.config.providers import Provider
from vftui.core.calls import Request, Response, Usage
from vftui.core.messages import Message
from vftui.core.text import Json


class BadRequest(Exception):
    """A request that is malformed or cannot be translated. The message names the field."""


class FailureKind(StrEnum):
    AUTH = "auth"
    FORBIDDEN = "forbidden"
    QUOTA = "quota"
    NOT_FOUND = "not_found"
    RATE_LIMIT = "rate_limit"
    OVERFLOW = "overflow"
    REFUSED = "refused"
    """The endpoint rejects this request, and would again."""
    BLOCKED = "blocked"
    """The provider's filter rejects the prompt, or the reply."""
    MALFORMED = "malformed"
    """The server could not read the model's tool call."""
    UNUSABLE = "unusable"
    """A reply came that cannot be scored, and asking again would only pay for another."""
    UNAVAILABLE = "unavailable"
    """The endpoint says that it is down or overloaded: 502, 503, 529."""
    TRANSIENT = "transient"
    """Any other server error, a timeout, a cut stream, or a 200 with no answer in it."""
    UNREACHABLE = "unreachable"


RELAYED_FAILURES = (FailureKind.OVERFLOW, FailureKind.REFUSED, FailureKind.FORBIDDEN)
"""Those that are passed on to an agent, which may recover by compacting or by changing its request."""


@dataclass(eq=False)
class Failure(Exception):
    """A call that gave no answer."""

    kind: FailureKind
    message: str
    status: int | None = None
    """The HTTP status, or the inner code of an error inside a 200."""
    retry_after: float | None = None
    body: Json | None = None
    """The endpoint's own error, to relay to a harness of the same dialect."""
    usage: Usage | None = None
    """Set when the endpoint gave a final count for the failed call, or refused it outright."""
    request: "Outgoing | None" = None
    """Set once the client has given up on it."""

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.message}" if self.status else self.message


@dataclass(slots=True)
class Incoming:
    """A harness's request. A dialect may subclass it to remember where each message sat in `body`."""

    dialect: "Dialect"
    body: Json
    request: Request
    model: str
    stream: bool
    label: str | None = None
    """"subagent" or "compaction", where the agent's headers say so."""
    headers: dict[str, str] = field(default_factory=dict)
    """Headers to pass on to an endpoint of the same dialect. Never credentials."""
    dropped: list[str] = field(default_factory=list)
    """What `request` lacks and another dialect can do without."""
    untranslatable: list[str] = field(default_factory=list)
    """What `request` lacks and another dialect cannot do without."""
    streams_upstream: bool = False
    """Whether to have the endpoint stream, for the live trace, though the harness takes its reply whole."""


@dataclass(slots=True)
class Outgoing:
    """A request for the endpoint."""

    body: Json
    settings: Json
    """`body` without its messages and tools: what was really sent."""
    dropped: list[str] = field(default_factory=list)
    given: Json = field(default_factory=dict)
    """The settings that the config gave."""
    has_default_limit: bool = False
    """Its `max_tokens` is vftui's, since neither the config nor the harness set one."""


class Assembler(ABC):
    """Builds, from a stream's bytes, the body that an unstreamed call would have returned."""

    content_events = 0
    """How many events so far were part of the reply, as keep-alives and opening formalities are not."""

    @abstractmethod
    def feed(self, chunk: bytes) -> str:
        """Take bytes cut anywhere; return the new text or reasoning to show. May raise Failure."""

    @abstractmethod
    def finish(self) -> Json:
        """The whole body. Raises Failure if the stream ended before its finish reason."""


class Dialect(ABC):
    """One model API's wire format, read and written in both directions."""

    # No method changes its arguments. `sampling` is the run's, under Chat Completions names, and wins over a harness's.
    name: ClassVar[str]
    path: ClassVar[str]
    """The route below `/v1`."""
    content_keys: ClassVar[tuple[str, ...]]
    """The keys of a request that are not settings."""

    def adapt(self, body: Json, provider: Provider, given: Json) -> Json:
        """A request's body as this provider takes it. `given` are the settings that the config gave."""
        return body

    def raw_usage(self, body: Json) -> object:
        """A reply's usage as the endpoint gave it, with whatever else in the reply bears on its price."""
        usage, tier = body.get("usage"), body.get("service_tier")
        return {**usage, "service_tier": tier} if tier and isinstance(usage, dict) else usage

    def keep_alive(self, incoming: Incoming) -> bytes:
        """Stream bytes that this request's client ignores, and that reset its idle timer."""
        return b": keep-alive\n\n"

    def auth_headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def read_request(self, body: Json, headers: Mapping[str, str]) -> Incoming:
        """Read a harness's request, or raise BadRequest. Header names are in lower case."""

    @abstractmethod
    def relay_request(
        self, incoming: Incoming, replaced: Mapping[int, Message], model: str, sampling: Json, stream: bool
    ) -> Outgoing:
        """The harness's own body, changed only in model, sampling, streaming and the `replaced`
        messages, which are keyed by their index in `incoming.request.messages`."""

    @abstractmethod
    def insert_messages(self, incoming: Incoming, inserted: Mapping[int, Sequence[Message]]) -> Json:
        """The harness's own body, with more messages. Each key is the index, in `incoming.request.messages`,
        of the message that they go before, or that list's length."""

    @abstractmethod
    def write_request(self, request: Request, model: str, sampling: Json, stream: bool) -> Outgoing: ...

    @abstractmethod
    def assembler(self) -> Assembler: ...

    @abstractmethod
    def read_response(self, body: Json) -> Response:
        """Read an endpoint's reply. Raises Failure, and nothing else, when the body holds no answer."""

    @abstractmethod
    def relay_response(self, body: Json, response: Response) -> Json:
        """The endpoint's own body, changed only where `response` (made from it) now differs: its id,
        its tool-call ids, or a rewritten message."""

    @abstractmethod
    def write_response(self, response: Response, incoming: Incoming) -> Json: ...

    @abstractmethod
    def write_stream(self, body: Json, incoming: Incoming) -> bytes:
        """A whole response body as a stream of events."""

    @abstractmethod
    def write_error(self, failure: Failure) -> Json:
        """The body of an error. An overflow is worded so that this dialect's agents recognise it."""

    @abstractmethod
    def write_stream_error(self, failure: Failure) -> bytes: ...
