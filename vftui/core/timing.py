"""The phases of a rollout and the time spent in each."""

from dataclasses import dataclass, field
from enum import StrEnum

from vftui.core.text import Json


class Phase(StrEnum):
    """Where a rollout is. The last three are the ways to be done."""

    PENDING = "pending"
    BOOT = "boot"
    SETUP = "setup"
    RUNNING = "running"
    FINALIZE = "finalize"
    SCORING = "scoring"
    SUCCESS = "success"
    ERROR = "error"
    CANCELLED = "cancelled"


TIMED_PHASES = (Phase.BOOT, Phase.SETUP, Phase.RUNNING, Phase.FINALIZE, Phase.SCORING)
DONE_PHASES = frozenset((Phase.SUCCESS, Phase.ERROR, Phase.CANCELLED))


@dataclass(slots=True)
class Span:
    """Unix times. `start` is None until the span opens and `end` until it closes."""

    start: float | None = None
    end: float | None = None

    @property
    def duration(self) -> float:
        return 0.0 if self.start is None or self.end is None else self.end - self.start


@dataclass(slots=True)
class Timing:
    boot: Span = field(default_factory=Span)
    setup: Span = field(default_factory=Span)
    running: Span = field(default_factory=Span)
    finalize: Span = field(default_factory=Span)
    scoring: Span = field(default_factory=Span)
    model_seconds: float = 0.0
    """The part of `running` with a model call in flight."""
    waiting_seconds: float = 0.0
    """The part of `running` spent paused or backing off. The rest is the harness's."""

    @property
    def generation(self) -> Span:
        """verifiers 0.2's name for `running`. That of 0.4 is `agent`."""
        return self.running

    agent = generation

    @property
    def start(self) -> float | None:
        """An episode of several traces has only `running`."""
        return self.running.start if self.boot.start is None else self.boot.start

    def span(self, phase: Phase) -> Span:
        span: Span = getattr(self, phase)
        return span

    def all_spans(self) -> tuple[Span, ...]:
        return self.boot, self.setup, self.running, self.finalize, self.scoring

    def spans(self) -> dict[Phase, Span]:
        """The spans that have opened, in order."""
        return {
            phase: span
            for phase, span in zip(TIMED_PHASES, self.all_spans(), strict=True)
            if span.start is not None
        }

    def elapsed(self, now: float) -> float | None:
        """The seconds of all its phases, with an open one counted until `now`. A rescoring may come days later."""
        if self.start is None:
            return None
        spans = ((span.start or 0.0, now if span.end is None else span.end) for span in self.spans().values())
        return sum(max(0.0, end - start) for start, end in spans)

    def to_json(self) -> Json:
        return {str(phase): {"start": span.start, "end": span.end} for phase, span in self.spans().items()}
