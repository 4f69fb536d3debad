"""The two generations of verifiers' API, which give a few shared names different meanings."""

from typing import Final, Literal

Generation = Literal["0.2", "0.4"]

OLD: Final = "0.2"
"""verifiers 0.2, and code that imports only vftui."""
NEW: Final = "0.4"
"""verifiers 0.3 and later."""


def generation_of(subject: object) -> Generation:
    """The generation of a trace, a task, a taskset or an eval's plan. `tasks/generation.py` tells it."""
    return getattr(subject, "_vftui_generation", None) or getattr(
        getattr(subject, "taskset", None), "_vftui_generation", OLD
    )
