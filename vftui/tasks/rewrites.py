"""Applies a task's interceptors, and its stops on requests, replies and tool calls.

Code for verifiers 0.4 gets that library's rules for a `Request` interceptor: it is asked about each tool call before
that runs, and then about each result. Any other sees each request once, whole.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from vftui.core.calls import Request, Response
from vftui.core.errors import TaskError, blame
from vftui.core.generation import NEW, generation_of
from vftui.core.messages import (
    AssistantMessage,
    Message,
    Messages,
    ToolCall,
    ToolMessage,
    calls_of,
    fingerprint,
)
from vftui.core.traces.graph import InterceptRecord
from vftui.core.traces.trace import Trace
from vftui.tasks.hooks import Hook, find_hooks

_MOST_RESULT_BYTES = 20_000


@dataclass(slots=True)
class HookResult:
    """What a task's hooks made of a request, a reply, or a reply's tool calls."""

    messages: Messages = field(default_factory=list)
    """The request's messages, or the reply, or a result for each call that is denied."""
    stop: str | None = None
    """The stop condition, if the rollout must end here."""


class Rewriter:
    """Passes the requests, replies and tool calls of one rollout through its task's hooks."""

    def __init__(self, task: object, trace: Trace[Any, Any]) -> None:
        self._trace = trace
        self._is_new = generation_of(task) == NEW
        found = [*find_hooks(task, "intercept"), *find_hooks(task, "stop")]

        def those(kind: str, *subjects: str) -> list[Hook]:
            return [hook for hook in found if hook.kind == kind and hook.subject in subjects]

        self._on_request = those("intercept", "ToolMessage", "Request")
        self._on_reply = those("intercept", "AssistantMessage", "Response")
        self._on_call = those("intercept", "ToolCall", *["Request"] * self._is_new)
        self._request_stops = those("stop", "Request")
        self._reply_stops = those("stop", "Response")
        self._call_stops = those("stop", "ToolCall", "Request")
        self._denied: set[str] = set()
        self._rewritten_early: Counter[Hashable] = Counter()
        self.has_gate = bool(self._on_call or self._call_stops)
        self.rewrites_early = self._is_new and bool(self._on_request)
        """Whether the user's messages are to go through `before_harness`."""

    async def before_harness(self, history: Messages, said: Messages) -> Messages:
        """Rewrite the user's messages before a harness has them. Sent on word for word, they are left as they are."""
        messages = [*history, *said]
        due = [at for at in range(len(history), len(messages)) if messages[at].role == "user"]
        messages = await self._rewrite(self._on_request, Request(messages=messages), messages, due)
        self._rewritten_early.update(fingerprint(messages[at]) for at in due)
        return messages[len(history) :]

    async def request(self, request: Request, fresh: Sequence[int]) -> HookResult:
        """Rewrite the messages at the `fresh` indexes. The rest are history."""
        messages = list(request.messages)
        if not (self._on_request or self._request_stops):
            return HookResult(messages)
        fresh = [at for at in fresh if getattr(messages[at], "tool_call_id", None) not in self._denied]
        ends = sorted({*(at + 1 for at in fresh if messages[at].role == "tool"), len(messages)})
        if self._is_new:
            fresh = [at for at in fresh if self._is_due(messages[at])]
        else:
            messages = await self._rewrite(self._on_request, request, messages, fresh)
        for start, end in zip([0, *ends], ends, strict=False):
            if self._is_new:
                due = [at for at in fresh if start <= at < end]
                messages[:end] = await self._rewrite(self._on_request, request, messages[:end], due)
            so_far = request.model_copy(update={"messages": messages[:end]})
            if stop := await self._first_stop(self._request_stops, so_far):
                return HookResult(messages, stop)
        return HookResult(messages)

    async def reply(self, response: Response) -> HookResult:
        if not (self._on_reply or self._reply_stops):
            return HookResult([response.message])
        for hook in self._on_reply:
            with blame(TaskError, str(hook)):
                result = await self._ask(hook, response if hook.subject == "Response" else response.message)
                if isinstance(result, Response):
                    self._check_rest(response, result, "message", "finish_reason")
                    result = result.message
                if (message := _replace(response.message, result)) is not response.message:
                    self._trace.response_rewrites.append(InterceptRecord(handler=hook.name))
                    response = self.with_reply(response, message)
        return HookResult([response.message], await self._first_stop(self._reply_stops, response))

    def with_reply(self, response: Response, message: Message) -> Response:
        """The response with another message, and the finish reason that goes with that."""
        finish = response.finish_reason
        if finish in ("stop", "tool_calls") or (self._is_new and finish == "length"):
            finish = "tool_calls" if calls_of(message) else "stop"
        return response.model_copy(update={"message": message, "finish_reason": finish})

    async def tool_calls(self, request: Request) -> HookResult:
        """Decide on each call of the reply that `request` ends with, before any of them runs.

        A hook on a `Request` sees the conversation with an empty result for the call. To fill that in is to deny it.
        """
        denials: Messages = []
        for call in calls_of(request.messages[-1]):
            empty = ToolMessage(tool_call_id=call.id, content="", name=call.name)
            messages, is_denied = [*request.messages, empty], False
            for hook in self._on_call:
                if hook.subject == "Request":
                    messages = await self._rewrite([hook], request, messages, [len(messages) - 1])
                elif not is_denied and (text := await self._denial(hook, call)) is not None:
                    messages[-1], is_denied = empty.model_copy(update={"content": text}), True
            asked = request.model_copy(update={"messages": messages})
            if stop := await self._first_stop(self._call_stops, asked, call):
                return HookResult(stop=stop)
            if is_denied or messages[-1] != empty:
                denials.append(messages[-1])
                self._denied.add(call.id)
        return HookResult(denials)

    def is_denial(self, message: Message) -> bool:
        return isinstance(message, ToolMessage) and message.tool_call_id in self._denied

    def _is_due(self, message: Message) -> bool:
        if message.role == "user" and self._rewritten_early[key := fingerprint(message)]:
            self._rewritten_early[key] -= 1
            return False
        return message.role in ("user", "tool")

    async def _denial(self, hook: Hook, call: ToolCall) -> str | None:
        with blame(TaskError, str(hook)):
            copy = call.model_copy()
            result = await hook(copy, self._trace)
            if copy != call or not isinstance(result, str | None):
                raise TypeError("it cannot change a call. It returns None to allow one, or text to deny it")
        if result is not None:
            self._trace.request_rewrites.append(InterceptRecord(handler=hook.name))
        return result

    async def _rewrite(
        self, interceptors: list[Hook], request: Request, messages: Messages, due: Sequence[int]
    ) -> Messages:
        """`messages`, with those at the `due` indexes rewritten."""
        for hook in interceptors if due else ():
            before, messages = messages, list(messages)
            with blame(TaskError, str(hook)):
                if hook.subject == "Request":
                    results = await self._ask_about_request(hook, request, before, due)
                else:
                    results = {
                        at: await self._ask(hook, before[at]) for at in due if before[at].role == "tool"
                    }
                for at, result in results.items():
                    messages[at] = _replace(before[at], result)
            changed = [at for at in due if messages[at] is not before[at]]
            for at in changed if self._is_new else ():
                messages[at] = _cut_short(messages[at])
            calls = len(changed) if hook.subject == "ToolMessage" else bool(changed)
            self._trace.request_rewrites += [InterceptRecord(handler=hook.name) for _ in range(calls)]
        return messages

    async def _ask_about_request(
        self, hook: Hook, request: Request, messages: Messages, due: Sequence[int]
    ) -> dict[int, Message]:
        asked = request.model_copy(update={"messages": messages})
        result = await self._ask(hook, asked)
        if not isinstance(result, Request):
            raise TypeError(f"it must return a Request or None, not {type(result).__name__}")
        if len(result.messages) != len(messages) or result.tools != request.tools:
            raise ValueError("it may change messages, but not their number or the tools")
        for at, (old, new) in enumerate(zip(messages, result.messages, strict=True) if self._is_new else ()):
            if new != old and at not in due:
                raise ValueError("it may change only the user's messages and tool results that are new")
        return {at: result.messages[at] for at in due}

    def _check_rest(self, given: Response, result: Response, *free: str) -> None:
        changed = (name for name, value in given if name not in free and getattr(result, name) != value)
        if self._is_new and (name := next(changed, None)):
            raise ValueError(f"it may change a response's message, but not its {name}")

    async def _ask(self, hook: Hook, subject: BaseModel) -> Any:
        # A hook gets a copy, so that one that edits in place still leaves the original on record.
        copy = self._copy(subject)
        result = await hook(copy, self._trace)
        if isinstance(subject, Response) and isinstance(result, Response):
            state = getattr(result.message, "provider_state", None)
            if isinstance(state, list) or result == self._copy(subject):  # Back to the form that is stored.
                result.message.provider_state = subject.message.provider_state
        if result is not None:
            return result
        return subject if self._is_new and hook.subject in ("Request", "Response") else copy

    def _copy(self, subject: BaseModel) -> BaseModel:
        copy = subject.model_copy(deep=True)
        if self._is_new and isinstance(copy, Response):
            from vftui.dialects.native import native_items  # It loads every dialect.

            copy.message = copy.message.model_copy(update={"provider_state": native_items(copy.message)})
        return copy

    async def _first_stop(
        self, stops: list[Hook], subject: BaseModel, call: ToolCall | None = None
    ) -> str | None:
        for hook in stops:
            given = call if call and hook.subject == "ToolCall" else subject
            if await is_tripped(hook, self._copy(given), self._trace):
                return hook.name
        return self._trace.stop_condition if self._is_new else None  # An interceptor may have set it.


async def is_tripped(stop: Hook, subject: object, trace: Trace[Any, Any]) -> bool:
    """Ask a `@stop`. Only one on the trace, and not for verifiers 0.4, may answer with something other than a bool."""
    with blame(TaskError, str(stop)):
        result = await stop(subject, trace)
        if not isinstance(result, bool) and (stop.subject != "Trace" or generation_of(trace) == NEW):
            raise TypeError(f"it must return True or False, not {type(result).__name__}")
        return bool(result)


def _replace(old: Message, new: Any) -> Message:
    if isinstance(new, str):
        # Text in place of a reply also blocks its tool calls.
        new = (
            AssistantMessage(content=new, name=old.name)
            if isinstance(old, AssistantMessage)
            else old.model_copy(update={"content": new})
        )
    if not isinstance(new, type(old)):
        raise TypeError(f"it must return a {type(old).__name__}, a str or None, not {type(new).__name__}")
    if getattr(new, "tool_call_id", None) != getattr(old, "tool_call_id", None):
        raise ValueError("it may not change a result's tool_call_id")
    if len({tool_call.id for tool_call in calls_of(new)}) != len(calls_of(new)):
        raise ValueError("each tool call needs an id of its own")
    return old if new == old else new


def _cut_short(message: Message) -> Message:
    """A rewritten tool result, without its middle if it is over verifiers' limit."""
    if not (isinstance(message, ToolMessage) and isinstance(message.content, str)):
        return message
    data, half = message.content.encode(errors="replace"), _MOST_RESULT_BYTES // 2
    if len(data) <= _MOST_RESULT_BYTES:
        return message
    head, tail = (part.decode(errors="ignore") for part in (data[:half], data[-half:]))
    return message.model_copy(update={"content": f"{head}\n[… {len(data) - 2 * half} bytes cut …]\n{tail}"})
