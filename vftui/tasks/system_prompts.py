"""Reads a task's system prompt, and puts another in its place."""

import copy
from itertools import takewhile
from pathlib import Path

from vftui.core.errors import InputError
from vftui.core.messages import Messages, text_of
from vftui.core.task_data import TaskData
from vftui.tasks.task import AnyTask

_MOST_BYTES = 4 << 20


def read_system_prompt(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise InputError(f"system_prompt_file: {path} is over {_MOST_BYTES >> 20} MB.")
        return data.decode("utf-8-sig").strip()
    except OSError as error:
        raise InputError(f"system_prompt_file: cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"system_prompt_file: {path} is not UTF-8 text. Save it as UTF-8.") from None


def system_prompt_of(data: TaskData) -> str:
    texts = [data.system_prompt, *(text_of(message.content) for message in _opening(data))]
    return "\n\n".join(filter(None, texts))


def with_system_prompt(task: AnyTask, text: str) -> AnyTask:
    """A copy. System messages that open its prompt are replaced too."""
    data, changed = task.data, copy.copy(task)
    prompt = data.prompt[len(_opening(data)) :] if isinstance(data.prompt, list) else data.prompt
    changed.data = data.model_copy(update={"system_prompt": text or None, "prompt": prompt})
    return changed


def _opening(data: TaskData) -> Messages:
    messages = data.prompt if isinstance(data.prompt, list) else []
    return list(takewhile(lambda message: message.role == "system", messages))
