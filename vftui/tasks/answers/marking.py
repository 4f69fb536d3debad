"""Takes the reply to be marked from a trace, and keeps with the trace what was read in it."""

from typing import Any

from vftui.core.messages import text_of
from vftui.core.trace import NO_ANSWER_METRIC, Trace
from vftui.tasks.answers.reader import Reply

_GIVEN_CHARS = 500


def reply_of(trace: Trace[Any]) -> Reply:
    """The last reply, with the question that it answers: the last turn of the prompt, after any examples."""
    prompt = trace.task.data.prompt or ""
    question = prompt if isinstance(prompt, str) else text_of(prompt[-1].content)
    return Reply(trace.last_reply, question, trace.last_finish_reason == "length")


def record_answer(trace: Trace[Any], given: str | None, expected: str) -> None:
    """`given` is None for a reply with no answer to be found."""
    trace.stamp(expected=expected, given=given and given[:_GIVEN_CHARS])
    trace.record_metric(NO_ANSWER_METRIC, float(given is None))
