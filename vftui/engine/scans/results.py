"""A scan's results, and their JSON form."""

from dataclasses import asdict, dataclass

from vftui.analysis.statistics import mean_of
from vftui.analysis.summary import SCHEMA_VERSION, exit_code_of_stop
from vftui.clients.gate import Stop
from vftui.core.calls import SCAN, Spend
from vftui.core.errors import Exit
from vftui.core.text import Json, to_json_text
from vftui.engine.scans.question import Question, Value
from vftui.store import annotations
from vftui.store.filtering.filters import exact_term
from vftui.store.reader import RunReader
from vftui.store.rows import RunInfo
from vftui.store.scans.scan_answers import Tally

_MOST_NUMBERS = 12


@dataclass(frozen=True, slots=True)
class ScanCounts:
    """How many of the chosen rollouts a scan has answered, and what became of the others."""

    total: int
    """The chosen rollouts that have ended. The next four add up to it."""
    answered: int
    failed: int
    empty: int
    """Those that have no message to read."""
    unfinished: int
    not_ended: int


@dataclass(slots=True)
class Failed:
    """The rollouts for which the scan failed in one way, and the first of them."""

    type: str
    count: int
    example: str | None
    message: str


@dataclass(frozen=True, slots=True)
class AnswerGroup:
    """The rollouts that have one answer."""

    value: Value
    description: str
    count: int
    example: str | None
    """The name of one of them."""
    reason: str | None
    """The scanner's, for that one."""
    filter: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ScanResult:
    """What one run of a scan found and spent."""

    run: RunInfo
    name: str
    question: Question
    sorts_failures: bool
    model: str
    where: str
    stop: Stop | None
    rollouts: ScanCounts
    groups: list[AnswerGroup]
    tallies: list[Tally]
    errors: list[Failed]
    read_in_parts: int
    with_images: int
    """This and `read_in_parts` count only the transcripts that were read this time."""
    spend: Spend

    @property
    def mean(self) -> float | None:
        """The mean of the numbers, or the share of yes. None for choices."""
        if self.question.type == "choice" or not self.rollouts.answered:
            return None
        return mean_of([(float(each.value), each.rollouts) for each in self.tallies], self.rollouts.answered)

    def exit_code(self) -> Exit:
        if self.stop:
            return exit_code_of_stop(self.stop.reason)
        return Exit.ROLLOUTS_FAILED if self.rollouts.failed or self.rollouts.unfinished else Exit.OK

    def to_json(self) -> Json:
        return {
            "schema_version": SCHEMA_VERSION,
            "run": self.run.id,
            "path": self.run.path,
            "name": self.name,
            "question": self.question.text,
            "type": self.question.type,
            "model": self.model,
            "where": self.where or None,
            "status": "stopped" if self.stop else "finished",
            "stop_reason": self.stop and self.stop.reason,
            "rollouts": asdict(self.rollouts),
            "answers": [asdict(group) for group in self.groups],
            "mean": self.mean,
            "errors": [asdict(each) for each in self.errors],
            "usage": {SCAN: self.spend.to_json(live=False)},
        }


def answer_groups(
    reader: RunReader, name: str, question: Question, tallies: list[Tally]
) -> list[AnswerGroup]:
    """A group for each answer: yes and then no, the commonest choice first, or the commonest numbers in order."""
    found = {each.value: each for each in (tallies[:_MOST_NUMBERS] if question.type == "number" else tallies)}
    orders = {"boolean": [True, False], "choice": [*dict.fromkeys([*found, *question.choices])]}
    groups = []
    for value in orders[question.type] if question.type in orders else sorted(found):
        count, example, reason = 0, None, None
        if tally := found.get(value):
            own = annotations.of_rollout(reader, tally.example)
            reason = next((each.text for each in own if (each.kind, each.name) == ("scan", name)), None)
            count, example = tally.rollouts, reader.rollout(tally.example).name
        term = exact_term(name, value if isinstance(value, str) else to_json_text(value))
        description = question.choices.get(str(value), "")
        groups.append(AnswerGroup(value, description, count, example, reason, term))
    return groups
