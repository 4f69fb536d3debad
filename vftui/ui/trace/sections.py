"""The data behind a trace's tabs, the helpers that build their sections, and the heading above them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import pydantic_core
from rich.cells import cell_len
from rich.style import Style
from textual.strip import Strip

from vftui.core import formatting
from vftui.core.calls import ModelCall
from vftui.core.text import one_line, to_json_text
from vftui.core.timing import Phase
from vftui.store.rows import RolloutRow, RunInfo, StoredAttempt
from vftui.ui import labels
from vftui.ui.document import Block, StyleName
from vftui.ui.strips import cell, fitting, joined, labelled, span, spread
from vftui.ui.theme import Palette
from vftui.ui.watched_run import RunSource

INDENT = "  "
QUOTE = "  │ "
BLANK = Block()
ANSWERS = ("expected", "given")
_SPREAD_LENGTHS = range(60, 100_000)


@dataclass(frozen=True, slots=True, eq=False)
class TraceView:
    """One attempt of a rollout as read from the store, with its run and the other attempts."""

    run: RunInfo
    attempt: StoredAttempt
    attempts: list[RolloutRow]
    """Every attempt of the rollout, the current one last."""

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


def read(source: RunSource, rollout_id: int, attempt: int | None) -> TraceView:
    """Read an attempt, or with None the current one. It blocks, so call it in a thread."""
    reader = source.reader()
    stored = reader.attempt(rollout_id, attempt)
    current = stored.row if attempt is None else reader.rollout(rollout_id)
    earlier = [row for row in reader.earlier_attempts(rollout_id) if row.attempt < current.attempt]
    return TraceView(reader.info().only(current.eval_id), stored, [*earlier, current])


def notice(text: str, style_name: StyleName = "muted") -> Section:
    return Section("notice", Block(text, style_name), line=[(one_line(text), style_name)])


def fields(pairs: Iterable[tuple[str, str]], margin: str) -> Iterator[Block]:
    """Yield a block for each name and value, with the values aligned."""
    named = [(one_line(name, 28), value) for name, value in pairs]
    width = min(28, max((cell_len(name) for name, _ in named), default=0))
    for name, value in named:
        yield Block(value, margin=margin, label=cell(name, width) + "  ")


def shown(value: object, none: str = "(nothing)") -> str:
    if value is None:
        return none
    return value if isinstance(value, str) else to_json_text(value)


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
    if usage := call.usage:
        yield f"{formatting.tokens(usage.input_tokens)} in, {formatting.tokens(usage.completion_tokens)} out"
        if usage.cost is not None and not call.replayed:
            yield formatting.money(usage.cost)
    if call.finish_reason == "length":
        yield "truncated"


def heading(view: TraceView, name: Strip, now: float, width: int, palette: Palette) -> list[Strip]:
    row, info = view.attempt.row, view.attempt.trace.info
    run = view.run_as_of(row)
    style = labels.phase_style(row, run, palette)
    timer = labels.timer(row, run, now) if view.is_current or row.done else ""
    state = joined([span(labels.phase_word(row, run), style + Style(bold=True)), span(timer, style)], 2)
    label = "reward " if row.phase is Phase.SUCCESS and row.counted and row.reward is not None else ""
    answers = [(key, one_line(shown(info[key]), 30)) for key in ANSWERS if key in info]
    outcome = [
        span(label, palette.muted) + span(labels.result(row, run), palette.strong if label else style),
        *(labelled(key, text, palette) for key, text in answers),
        *(span(fact, palette.muted) for fact in _facts(row, run)),
    ]
    return [spread(name, state, width), fitting(outcome, width)]


def rollout_name(view: TraceView, palette: Palette) -> Strip:
    row, last = view.attempt.row, view.attempts[-1].attempt
    name = span(one_line(f"task {row.task_ref}"), palette.strong)
    name += span(f" · rollout {row.number}", palette.text)
    if last > 1:
        style = palette.text if view.is_current else palette.warning
        name += span(f" · attempt {row.attempt} of {last}", style)
    if view.run.is_part:
        name += span(f" · {labels.eval_name(view.run)}", palette.text)
    return name + span(f" · {one_line(row.task_title)}" if row.task_title else "", palette.text)


def _facts(row: RolloutRow, run: RunInfo) -> list[str]:
    return [
        formatting.count_of(row.turns, "turn"),
        f"{row.branches:,} branches" if row.branches > 1 else "",
        formatting.tokens_used(row.agent),
        labels.cost(row.spend, run.live),
        one_line(f"stop: {row.stop_condition}") if row.stop_condition not in (None, "error") else "",
    ]
