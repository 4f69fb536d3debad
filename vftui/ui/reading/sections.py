"""What every tab is made of."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import pydantic_core
from rich.cells import cell_len

from vftui.core import formatting
from vftui.core.calls import ModelCall
from vftui.core.text import one_line, to_json_text
from vftui.store.rows import RolloutRow, RunInfo, StoredAttempt
from vftui.ui.document import Block, Ink
from vftui.ui.run_source import RunSource
from vftui.ui.strips import cell

INDENT = "  "
QUOTE = "  │ "
BLANK = Block()
ANSWERS = ("expected", "given")
_SPREAD_LENGTHS = range(60, 100_000)


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    run: RunInfo
    attempt: StoredAttempt
    attempts: list[RolloutRow]
    """All of the rollout's, the current one last."""

    def run_as_of(self, row: RolloutRow) -> RunInfo:
        """To an earlier attempt, the run is over."""
        return self.run if row.attempt == self.attempts[-1].attempt else replace(self.run, status="stopped")

    @property
    def is_current(self) -> bool:
        return self.attempt.row.attempt == self.attempts[-1].attempt

    @property
    def is_live(self) -> bool:
        return self.run.live and self.is_current and not self.attempt.row.done


@dataclass(slots=True)
class Section:
    """One line of a tab's outline, and its part of the text."""

    key: str
    heading: Block
    body: list[Block] = field(default_factory=list)
    line: list[tuple[str, Ink]] = field(default_factory=list)
    """Must be clean."""
    depth: int = 0
    folds: bool = False
    """Whether it can hide the deeper sections that follow it."""
    lead: list[Block] = field(default_factory=list)
    """Stands above the heading."""
    opens: int | None = None
    """The attempt that Enter goes to."""


def read(source: RunSource, rollout_id: int, attempt: int | None) -> Reading:
    """Blocks. With no `attempt`, the current one."""
    reader = source.reader()
    stored = reader.attempt(rollout_id, attempt)
    current = stored.row if attempt is None else reader.rollout(rollout_id)
    earlier = [row for row in reader.earlier_attempts(rollout_id) if row.attempt < current.attempt]
    return Reading(reader.info(), stored, [*earlier, current])


def notice(text: str, ink: Ink = "muted") -> Section:
    return Section("notice", Block(text, ink), line=[(one_line(text), ink)])


def fields(pairs: Iterable[tuple[str, str]], margin: str) -> Iterator[Block]:
    """Names and values, with the values lined up."""
    named = [(one_line(name, 28), value) for name, value in pairs]
    width = min(28, max((cell_len(name) for name, _ in named), default=0))
    for name, value in named:
        yield Block(value, margin=margin, label=cell(name, width) + "  ")


def shown(value: object, none: str = "(nothing)") -> str:
    if value is None:
        return none
    return value if isinstance(value, str) else to_json_text(value)


def laid_out(value: object) -> str:
    """As `shown`, with JSON that is too long for a line spread over several."""
    text = shown(value, "null")
    if isinstance(value, str) or len(text) not in _SPREAD_LENGTHS:
        return text
    return pydantic_core.to_json(value, indent=2, inf_nan_mode="null").decode()


def dotted(*parts: str | None) -> str:
    return one_line(" · ".join(filter(None, parts)), 400)


def call_facts(call: ModelCall | None) -> Iterator[str]:
    if call is None:
        return
    if call.replayed:
        yield "replayed"
    elif call.time.end is not None:
        yield formatting.duration(call.time.duration)
    if usage := call.usage:
        yield f"{formatting.tokens(usage.input_tokens)} in, {formatting.tokens(usage.completion_tokens)} out"
        if usage.cost is not None and not call.replayed:
            yield formatting.money(usage.cost)
    if call.finish_reason == "length":
        yield "truncated"
