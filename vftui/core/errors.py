"""Errors, by who must act on them, and the exit codes of the `vftui` command.

InputError      the user: bad config or data, before any model call (exit 2)
StoreError      the user: a run that cannot be opened or written
RolloutError    one rollout failed at the boundary that the subclass names; the others go on
"""

import difflib
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from vftui.core.secrets import redact
from vftui.core.text import well_formed

if TYPE_CHECKING:
    from pydantic import ValidationError

STOPPED_BY_A_CRASH = "agent_crashed"
"""The stop reason of an agent's program that failed after the model had replied. It is scored, and is no error."""

_MAX_STORED_CHARS = 20_000


class InputError(ValueError):
    """Bad config or data. The message names what is wrong and the fix, and is shown without a traceback."""


class StoreError(InputError):
    """A run cannot be opened or written."""


class RolloutError(Exception):
    """One rollout failed. The subclass names the part that was at fault."""


class ProviderError(RolloutError):
    def __init__(self, message: str = "", status_code: int | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code


class BlockedError(ProviderError):
    """The provider's filter blocked a prompt or a reply."""


class HarnessError(RolloutError):
    """The harness failed."""


class ToolsetError(RolloutError):
    """A toolset failed, as opposed to one call of a tool."""


class UserError(RolloutError):
    """A user simulator failed."""


class SandboxError(RolloutError):
    """The runtime itself failed, as opposed to a command in it."""


class TaskError(RolloutError):
    """The task's own code failed."""


class EnvError(RolloutError):
    """An env's own code failed."""


class JudgeError(TaskError):
    """A judge gave no readable verdict."""


class GroupError(RolloutError):
    """Another rollout of the group failed, so the group cannot be scored."""


class InterceptionError(RolloutError):
    """The proxy failed."""


@dataclass(slots=True)
class Error:
    """A failure as it is stored."""

    type: str
    message: str
    phase: str | None = None
    status_code: int | None = None
    traceback: str | None = None

    @classmethod
    def of(cls, error: BaseException, phase: str | None = None) -> "Error":
        return cls(
            type=type(error).__name__,
            message=_storable(str(error)),
            phase=phase,
            status_code=getattr(error, "status_code", None),
            traceback=_storable("".join(traceback.format_exception(error))),
        )


def _storable(text: str) -> str:
    text = redact(well_formed(text))
    if len(text) <= _MAX_STORED_CHARS:
        return text
    half = _MAX_STORED_CHARS // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters cut …]\n{text[-half:]}"


class blame:
    """Re-raises any exception of its block as the given kind of RolloutError, unless it already is one."""

    # A class, since a rollout enters a dozen of these and `contextmanager` costs three times as much.
    def __init__(self, kind: type[RolloutError], doing: str = "") -> None:
        self._kind = kind
        self._doing = doing

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, Exception | SystemExit) and not isinstance(error, RolloutError):
            prefix = f"{self._doing}: " if self._doing else ""
            raise self._kind(prefix + describe(error)) from error


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def first_problem(error: "ValidationError", whole: str = "") -> str:
    """The first thing that pydantic refused, as `key.path: why`. `whole` is the key of the value itself."""
    first = error.errors()[0]
    key, why = ".".join(map(str, first["loc"])) or whole, first["msg"].removeprefix("Value error, ")
    return f"{key}: {why}" if key else why


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest choice; empty when none is near."""
    nearest = difflib.get_close_matches(name, list(choices), n=1, cutoff=0.65)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def missing_extra(extra: str, needed_for: str) -> InputError:
    return InputError(
        f"{needed_for} needs vftui's '{extra}' extra. "
        f"Install it with `pip install '.[{extra}]'` in vftui's source folder, or with "
        f"`pip install 'WHEEL[{extra}]'`, where WHEEL is the file that you installed vftui from."
    )


class Exit(IntEnum):
    OK = 0
    ROLLOUTS_FAILED = 1
    BAD_INPUT = 2
    STOPPED = 3
    BELOW_THRESHOLD = 4
    INTERNAL = 70
    SIGINT = 130
    SIGTERM = 143
