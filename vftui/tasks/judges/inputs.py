"""What the built-in judges show to the model: the question, the reference and the response."""

import re
from typing import Any, Literal

from vftui.core.errors import InputError, did_you_mean
from vftui.core.task_data import TaskData
from vftui.core.trace import Trace

JudgeView = Literal["last_reply", "full_trace"]


def field_text(task: TaskData, name: str, key: str) -> str:
    """A task's field as text, with a list as one item a line. Raises InputError if it is missing or empty."""
    value = getattr(task, name, None)
    text = "\n".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if value is None or not text.strip():
        fields = [field for field, known in task if known is not None and field != name]
        raise InputError(
            f"task {task.idx} has no '{name}' for the judge.{did_you_mean(name, fields)} "
            f"Set the judge's {key} to the field that holds it."
        )
    return text


def question_text(task: TaskData, question_field: str) -> str:
    return field_text(task, question_field, "question_field") if question_field else task.prompt_text


def response_text(trace: Trace[Any, Any], view: JudgeView) -> str:
    """The response to grade, escaped so that it cannot close <response> and go on in the grader's voice."""
    text = trace.transcript if view == "full_trace" else trace.last_reply
    return re.sub(r"<(\s*/\s*response\s*>)", r"&lt;\1", text, flags=re.IGNORECASE)
