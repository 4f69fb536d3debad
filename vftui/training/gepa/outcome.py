"""The prompts that were validated, the best of them, and the files that say so."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from vftui.analysis.statistics import average
from vftui.analysis.summary import SCHEMA_VERSION, Summary
from vftui.clients.gate import Stop
from vftui.core.calls import Spend
from vftui.core.errors import Exit
from vftui.core.files import write_atomic
from vftui.core.text import Json
from vftui.core.traces.trace import SAME_WITHIN

_ENDINGS = ("max_total_rollouts", "perfect_score")
_EXITS = {
    "SIGINT": Exit.SIGINT,
    "SIGTERM": Exit.SIGTERM,
    "internal_error": Exit.INTERNAL,
    "nothing_scored": Exit.ROLLOUTS_FAILED,
}


@dataclass(frozen=True, slots=True)
class Candidate:
    number: int
    prompt: str
    validation: Summary
    rewards: list[float | None]

    def to_json(self) -> Json:
        results = self.validation.results_json()
        own = {"number": self.number, "prompt": self.prompt, "path": self.validation.run.path}
        return own | {"rollouts": results["rollouts"], "reward": results["reward"]}


@dataclass
class Outcome:
    folder: Path
    spend: dict[str, Spend]
    candidates: list[Candidate] = field(default_factory=list)
    rollouts: int = 0
    errors: int = 0
    floor: float = 0.0
    """What a rollout with no reward counts as in the search: never more than one that has a reward."""
    stop: Stop | None = None

    def score(self, rewards: list[float | None]) -> float:
        return average([self.floor if reward is None else reward for reward in rewards])

    @property
    def best(self) -> Candidate | None:
        """The candidate with the highest score, and of several the earliest."""
        top = max((self.score(candidate.rewards) for candidate in self.candidates), default=0.0)
        return next((c for c in self.candidates if self.score(c.rewards) >= top - SAME_WITHIN), None)

    @property
    def best_file(self) -> Path:
        return self.folder / "best_prompt.txt"

    @property
    def status(self) -> str:
        return "running" if self.stop is None else "finished" if self.stop.reason in _ENDINGS else "stopped"

    def exit_code(self) -> Exit:
        if self.stop and self.status == "stopped":
            return _EXITS.get(self.stop.reason, Exit.STOPPED)
        return Exit.ROLLOUTS_FAILED if self.errors else Exit.OK

    def to_json(self) -> Json:
        best = self.best
        return {
            "schema_version": SCHEMA_VERSION,
            "path": str(self.folder),
            "status": self.status,
            "stop_reason": self.stop and self.stop.reason,
            "best_prompt_file": best and str(self.best_file),
            "best": best and best.to_json(),
            "candidates": [candidate.to_json() for candidate in self.candidates],
            "rollouts": {"total": self.rollouts, "failed": self.errors},
            "usage": {name: spend.to_json(live=False) for name, spend in self.spend.items()},
        }

    def save(self) -> None:
        if best := self.best:
            write_atomic(self.best_file, f"{best.prompt}\n")
        write_atomic(self.folder / "result.json", json.dumps(self.to_json(), indent=2) + "\n")
