"""The two generations of verifiers' API, which give a few shared names different meanings."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Final, Literal, cast

from vftui.core import errors

Generation = Literal["0.2", "0.4"]

OLD: Final = "0.2"
"""verifiers 0.2, and code that imports only vftui."""
NEW: Final = "0.4"
"""verifiers 0.3 and later."""

_COUNTS_AS = {"BlockedError": "ProviderError", "JudgeError": "TaskError"}

of_reader: ContextVar[Generation] = ContextVar("generation of the reader", default=OLD)
"""That of the env whose code is running. It may be newer than that of the tasks whose traces it reads."""


@contextmanager
def reading_as(generation: Generation) -> Iterator[None]:
    token = of_reader.set(generation)
    try:
        yield
    finally:
        of_reader.reset(token)


def generation_of(subject: object) -> Generation:
    """The generation of a trace, a task, a taskset or an eval's plan. `plugins/generation.py` tells it."""
    own = getattr(subject, "_vftui_generation", None)
    return cast(Generation, own or getattr(getattr(subject, "taskset", None), "_vftui_generation", OLD))


def new_stop_name(stored: str | None, error_type: str | None = None) -> str | None:
    """verifiers 0.4's name for a stop condition. A run stores vftui's own, whatever the generation."""
    if stored == "error" and error_type:
        kind = getattr(errors, _COUNTS_AS.get(error_type, error_type), None)
        if isinstance(kind, type) and issubclass(kind, errors.RolloutError):
            return f"{kind.__name__.removesuffix('Error').lower()}_error"
    return "agent_timeout" if stored == "harness_timeout" else stored
