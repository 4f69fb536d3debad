"""Applies a task's `@intercept` handlers."""

import inspect
import re
from typing import Any

from vftui.core.calls import Request, Response
from vftui.core.errors import TaskError, blame
from vftui.core.messages import AssistantMessage, Message, Messages, ToolMessage, calls_of
from vftui.core.trace import Trace
from vftui.tasks.decorators import Handler, call, handlers, parameters

SUBJECTS = ("ToolMessage", "AssistantMessage", "Request", "Response")


def subject_of(handler: Handler) -> str | None:
    """The type name that a handler's first parameter is annotated with. Annotations may be strings."""
    first = next(iter(parameters(handler.function).values()), None)
    if first is None or first.annotation is inspect.Parameter.empty:
        return None
    name = re.split(r"\W", getattr(first.annotation, "__name__", str(first.annotation)).strip("'\""))[-1]
    return name if name in SUBJECTS else None


class Rewriter:
    """Passes the requests and replies of one rollout through its task's `@intercept` handlers."""

    def __init__(self, task: object, trace: Trace[Any, Any]) -> None:
        self._trace = trace
        found = [(handler, subject_of(handler)) for handler in handlers(task, "intercept")]
        self._on_request = [pair for pair in found if pair[1] in ("ToolMessage", "Request")]
        self._on_reply = [pair for pair in found if pair[1] in ("AssistantMessage", "Response")]

    async def request(self, request: Request, fresh: list[int]) -> Messages:
        """The request's messages, with those at the `fresh` indexes rewritten. The rest are history."""
        messages = list(request.messages)
        for handler, subject in self._on_request if fresh else ():
            with blame(TaskError, f"intercept '{handler.name}'"):
                if subject == "ToolMessage":
                    for index in fresh:
                        if isinstance(messages[index], ToolMessage):
                            result = await self._ask(handler, messages[index])
                            messages[index] = _replace(messages[index], result)
                    continue
                result = await self._ask(handler, request.model_copy(update={"messages": messages}))
                if len(result.messages) != len(messages) or result.tools != request.tools:
                    raise ValueError("it may change messages, but not their number or the tools")
                for index in fresh:
                    messages[index] = _replace(messages[index], result.messages[index])
        return messages

    async def reply(self, response: Response) -> AssistantMessage:
        message = response.message
        for handler, subject in self._on_reply:
            with blame(TaskError, f"intercept '{handler.name}'"):
                given = response.model_copy(update={"message": message}) if subject == "Response" else message
                result = await self._ask(handler, given)
                changed = _replace(message, result.message if isinstance(result, Response) else result)
                assert isinstance(changed, AssistantMessage)
                message = changed
        return message

    async def _ask(self, handler: Handler, subject: Any) -> Any:
        # A handler gets a copy, so that one that edits in place still leaves the original on record.
        copy = subject.model_copy(deep=True)
        available = {"trace": self._trace, "task": self._trace.task.data}
        wanted = list(parameters(handler.function))[1:]
        result = await call(
            handler.function, copy, **{name: available[name] for name in wanted if name in available}
        )
        return copy if result is None else result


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
