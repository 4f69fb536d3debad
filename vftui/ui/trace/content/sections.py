"""The data behind a trace's tabs, and the helpers that build their sections."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import pydantic_core
from rich.cells import cell_len, set_cell_size

from vftui.analysis.present.parts import cost_so_far, shown
from vftui.core import formatting
from vftui.core.calls import HOLDS_A_TOTAL, ModelCall
from vftui.core.text import one_line
from vftui.store import annotations, files
from vftui.store.annotations import Annotation
from vftui.store.filtering.fields import Fields
from vftui.store.reader import RunReader
from vftui.store.rows import RolloutRow, RunInfo, StoredAttempt
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.document import Block, StyleName
from vftui.ui.roles import trace_names

INDENT = "  "
QUOTE = "  │ "
BLANK = Block()
_SPREAD_LENGTHS = range(60, 100_000)


@dataclass(frozen=True, eq=False)
class TraceView:
    """One attempt of a rollout as read from the store, with its run and the other attempts."""

    run: RunInfo
    attempt: StoredAttempt
    attempts: list[RolloutRow]
    """Every attempt of the rollout, the current one last."""
    annotations: list[Annotation] = field(default_factory=list)
    """The label, the scans' answers and the notes, in that order. An earlier attempt has none, and no cause."""
    cause: str | None = None
    is_blind: bool = False
    """Whether all that tells of the score has been taken out."""
    kept_files: int = 0
    files_in: RunFolder | None = None
    """The run to read the attempt's files from, if it has any. They are read only when their tab is opened."""

    @property
    def has_several_traces(self) -> bool:
        return len(self.attempt.traces) > 1

    @cached_property
    def trace_names(self) -> list[str]:
        return trace_names([each.agent for each in self.attempt.traces])

    def only(self, number: int) -> "TraceView":
        """Return the view with one of its traces alone."""
        return replace(self, attempt=replace(self.attempt, traces=[self.attempt.traces[number]]))

    def run_as_of(self, row: RolloutRow) -> RunInfo:
        """Return the run, marked as stopped if `row` is an earlier attempt."""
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
    line: list[tuple[str, StyleName]] = field(default_factory=list)
    """The outline's line, which must be cleaned text."""
    depth: int = 0
    folds: bool = False
    """Whether it can hide the deeper sections that follow it."""
    lead: list[Block] = field(default_factory=list)
    """Shown above the heading."""
    opens: int | None = None
    """The attempt that Enter goes to."""
    cites: str | None = None
    """The key of the message that Enter goes to."""
    trace: int | None = None
    """Which of several traces it belongs to."""
    time: float | None = None
    """When its message was sent."""


def read(reader: RunReader, rollout_id: int, attempt: int | None) -> TraceView:
    """Read an attempt, or with None the current one. It blocks, so call it in a thread."""
    with reader.snapshot():
        stored = reader.attempt(rollout_id, attempt)
        current = stored.row if attempt is None else reader.rollout(rollout_id)
        earlier = [row for row in reader.earlier_attempts(rollout_id) if row.attempt < current.attempt]
        view = TraceView(reader.info().only(current.eval_id), stored, [*earlier, current])
        kept_files, rows = files.counts(reader, rollout_id, stored.row.attempt)
        view = replace(view, kept_files=kept_files, files_in=reader.folder if rows else None)
        if not view.is_current:
            return view
        said = annotations.of_rollout(reader, rollout_id)
        cause = Fields(reader, view.run).values(["cause"], rollout_id)["cause"]
    kept = [each for each in said if each.value is not None or each.text]
    ordered = [each for kind in ("label", "scan", "note") for each in kept if each.kind == kind]
    return replace(view, annotations=ordered, cause=cause)


def node_key(trace: int, node: int) -> str:
    return f"node {trace}.{node}"


def blocks_of(sections: Iterable[Section]) -> list[Block]:
    return [block for one in sections for block in (BLANK, *one.lead, one.heading, *one.body)]


def notice(text: str, style_name: StyleName = "muted") -> Section:
    return Section("notice", Block(text, style_name), line=[(one_line(text), style_name)])


def fields(pairs: Iterable[tuple[str, str]], margin: str) -> Iterator[Block]:
    """Yield a block for each name and value, with the values aligned."""
    named = [(one_line(name, 28), value) for name, value in pairs]
    width = min(28, max((cell_len(name) for name, _ in named), default=0))
    for name, value in named:
        yield Block(value, margin=margin, label=set_cell_size(name, width) + "  ")


def laid_out(value: object) -> str:
    """Return a value as text, with JSON that is too long for one line indented over several."""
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
    if (usage := call.usage) and call.raw_usage != HOLDS_A_TOTAL:
        yield f"{formatting.tokens(usage.input_tokens)} in, {formatting.tokens(usage.completion_tokens)} out"
        if usage.cost is not None and not call.replayed:
            yield formatting.money(usage.cost)
    if call.finish_reason == "length":
        yield "truncated"


def facts_of(row: RolloutRow, run: RunInfo) -> list[str]:
    return [
        formatting.count_of(row.turns, "turn"),
        f"{row.branches:,} branches" if row.branches > max(1, len(row.traces)) else "",
        formatting.tokens_used(row.agent),
        cost_so_far(row.spend, run.live),
        one_line(f"stop: {row.stop_condition}") if row.stop_condition not in (None, "error") else "",
    ]
