"""Server-sent events, read and written as bytes: only CR and LF end a line."""

from abc import abstractmethod
from typing import NamedTuple

from vftui.core.text import Json, json_object, to_json
from vftui.dialects.base import Assembler, BadRequest
from vftui.dialects.failures import classify, error_in, no_answer

DONE = b"data: [DONE]\n\n"

_WITHOUT_CONTENT = frozenset(
    (
        *("ping", "keepalive", "keep_alive", "keep-alive", "heartbeat", "message_start"),
        *("response.created", "response.queued", "response.in_progress", "response.keep_alive"),
    )
)


class Event(NamedTuple):
    name: bytes
    data: bytes


class Decoder:
    """Takes bytes cut anywhere, and returns the events that they complete."""

    def __init__(self) -> None:
        self.stray: list[bytes] = []
        """Lines that are no part of an event: the body of a server that did not stream."""
        self._unfinished: list[bytes] = []
        self._name = b""
        self._data: list[bytes] = []
        self._after_cr = False
        self._first_line = True

    def feed(self, chunk: bytes) -> list[Event]:
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = b"".join((*self._unfinished, lines[0]))
            self._unfinished.clear()
            if self._first_line:
                lines[0], self._first_line = lines[0].removeprefix(b"\xef\xbb\xbf"), False
        if rest:
            self._unfinished.append(rest)
        events = []
        for line in lines:
            field, _, value = line.partition(b":")
            if field == b"data":
                self._data.append(value.removeprefix(b" "))
            elif not line:
                if self._data:
                    events.append(Event(self._name, b"\n".join(self._data)))
                self._name, self._data = b"", []
            elif field == b"event":
                self._name = value.strip()
            elif field == b"error":
                # Older builds of llama.cpp report a failure in a field of their own.
                self._name, self._data = field, [value]
            elif field not in (b"", b"id", b"retry"):
                self.stray.append(line)
        return events

    def flush(self) -> list[Event]:
        """The last event, if the stream ended without a blank line. It may be cut short."""
        self._after_cr = False
        return self.feed(b"\n\n")


class EventAssembler(Assembler):
    """The base of the three assemblers: it decodes a stream into JSON events, and raises the errors among them."""

    def __init__(self) -> None:
        self._decoder = Decoder()
        self._streamed = False

    @abstractmethod
    def take(self, event: Json, name: str) -> str:
        """Add one event, and return its text to show."""

    @abstractmethod
    def body(self) -> Json | None:
        """The assembled body, or None if the finish reason has not come."""

    def has_content(self, event: Json, name: str) -> bool:
        """Whether an event that had no text to show was still part of the reply."""
        return name not in _WITHOUT_CONTENT

    def feed(self, chunk: bytes) -> str:
        return "".join([self._read(event, last=False) for event in self._decoder.feed(chunk)])

    def finish(self) -> Json:
        for event in self._decoder.flush():
            self._read(event, last=True)
        if not self._streamed and self._decoder.stray:
            data = b"\n".join(self._decoder.stray)
            if (whole := json_object(data)) is None:
                raise classify(200, {}, data)
            return whole
        try:
            body = self.body()
        except BadRequest as error:
            raise no_answer(f"the stream is malformed: {error}") from None
        if body is None:
            raise no_answer("the stream ended before the reply was finished")
        return body

    def _read(self, event: Event, last: bool) -> str:
        self._streamed = True
        if event.name == b"error":
            raise classify(200, {}, event.data)
        if event.data.strip() in (b"[DONE]", b""):
            return ""
        payload = json_object(event.data)
        if payload is None:
            if last or event.name == b"ping":
                return ""
            raise no_answer("the stream holds an event that is not a JSON object")
        if payload.get("error") or "error" in (payload.get("type"), payload.get("object")):
            raise error_in(payload)
        name = payload.get("type")
        name = name if isinstance(name, str) else event.name.decode(errors="replace")
        try:
            text = self.take(payload, name)
            self.content_events += bool(text) or self.has_content(payload, name)
            return text
        except BadRequest as error:
            raise no_answer(f"the stream is malformed: {error}") from None


def data_event(payload: Json) -> bytes:
    return b"data: %b\n\n" % to_json(payload)


def named_event(name: str, **fields: object) -> bytes:
    return b"event: %b\n%b" % (name.encode(), data_event({"type": name, **fields}))
