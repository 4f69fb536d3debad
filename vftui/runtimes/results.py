"""How a task names the files that are kept as its results, such as a verifier's logs."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from vftui.runtimes.base import Runtime


class Results(NamedTuple):
    """Files to keep whether or not they have changed, such as logs."""

    paths: Sequence[str] = ()
    """Files and folders. A relative path starts at the working folder."""
    excludes: Callable[[str, str], bool] = lambda path, working_folder: False
    passed_over: Sequence[str] = ()
    """Folders that are neither kept nor listed, since they are taken later."""
    stored_as: str | None = None
    """Another path for the first folder."""
    secrets: Sequence[str] = ()
    """Values to mask, besides the known keys."""
    is_the_verifiers: bool = False
    """They have limits of their own, which the agent cannot use up."""


class ResultKeeper(Protocol):
    """The part of the engine's `FileKeeper` that a task may call."""

    def declare(self, results: Results) -> None:
        """Name, during setup, what to take when the agent has ended."""

    async def agent_has_ended(self, runtime: "Runtime") -> None:
        """Keep a step's files, before its verifier can change them. The last step needs no such call."""

    async def agent_begins(self, runtime: "Runtime") -> None:
        """Note the files at the start of a later step, so that only the agent's changes count."""

    async def take(self, runtime: "Runtime", results: Results) -> None:
        """Take them now, off the clock. A failure is listed with the files, and never raised."""
