"""What an engine is asked to do. It is plain data, so that it can be handed to a child process."""

from dataclasses import dataclass, field
from typing import Literal

ReplayMode = Literal["lenient", "strict", "off"]


@dataclass(frozen=True, kw_only=True)
class EngineSpec:
    arguments: list[str] = field(default_factory=list)
    """As on the command line: a config or taskset, and overrides. With `resume`, overrides alone."""
    resume: str | None = None
    """The folder of the run to go on with."""
    rescore: str | None = None
    """The folder of a run to score again, as a new one."""
    replay: ReplayMode = "lenient"
    rerun_changed: bool = False
    reprice: bool = False
    retry: list[str] = field(default_factory=list)
    """Rollouts to sample afresh. When there are any, errored ones are otherwise left as they are."""
