"""The list of tabs, and the contents of Task, Logs and Attempts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import StrEnum
from functools import partial

from vftui.core import formatting
from vftui.core.text import Json, one_line
from vftui.ui import wording
from vftui.ui.document import Block, StyleName
from vftui.ui.trace.content import calls, episodes, files, messages, scores
from vftui.ui.trace.content.sections import (
    BLANK,
    INDENT,
    QUOTE,
    Section,
    TraceView,
    dotted,
    fields,
    laid_out,
    notice,
)


class Tab(StrEnum):
    MESSAGES = "Messages"
    SCORES = "Scores"
    CALLS = "Calls"
    TIMELINE = "Timeline"
    TASK = "Task"
    LOGS = "Logs"
    ATTEMPTS = "Attempts"
    FILES = "Files"

    @property
    def has_outline(self) -> bool:
        return self not in (Tab.TIMELINE, Tab.TASK)


def sections_of(tab: Tab, view: TraceView, width: int, now: float, by_time: bool = False) -> list[Section]:
    if view.is_blind and tab in (Tab.TIMELINE, Tab.LOGS, Tab.ATTEMPTS, Tab.FILES):
        return [notice("Hidden in a review, since it may tell the score.")]
    if tab is Tab.TIMELINE:
        return list(calls.timeline_sections(view, width, now))
    if tab is Tab.FILES:
        return files.sections(view)
    makers: dict[Tab, Callable[[TraceView], Iterator[Section]]] = {
        Tab.MESSAGES: partial(messages.sections, by_time=by_time),
        Tab.SCORES: scores.sections,
        Tab.CALLS: partial(episodes.by_trace, sections_of=calls.sections),
        Tab.TASK: _task,
        Tab.LOGS: partial(episodes.by_trace, sections_of=_logs),
        Tab.ATTEMPTS: _attempts,
    }
    return list(makers[tab](view))


def count_in(tab: Tab, view: TraceView) -> int:
    """Return the count to show beside the name of a tab that is usually empty, or 0."""
    if tab is Tab.LOGS:
        return sum(len(each.trace.logs) + len(each.trace.errors) for each in view.attempt.traces)
    if tab is Tab.FILES:
        return view.kept_files
    return len(view.attempts) if tab is Tab.ATTEMPTS and len(view.attempts) > 1 else 0


def _task(view: TraceView) -> Iterator[Section]:
    task = view.attempt.task
    heading = Block(f"task {task.idx}", "strong", note=dotted(task.type, f"key {task.key}"))
    yield Section("data", heading, _values(_set_fields(task.data)))
    yield from episodes.by_trace(view, _task_of_trace)


def _set_fields(data: Json) -> Json:
    return {name: value for name, value in data.items() if _is_set(name, value)}


def _task_of_trace(view: TraceView) -> Iterator[Section]:
    trace = view.attempt.trace
    if own := view.attempt.traces[0].task:
        heading = Block("its own task", "strong", note=own["type"])
        yield Section("own task", heading, _values(_set_fields(own["data"])))
    if state := view.attempt.state:
        yield Section("state", Block("state", "strong", note="as the rollout ended"), _values(state))
    for tool in trace.tools or []:
        schema = Block(laid_out(tool.parameters), margin=INDENT, syntax="json")
        text = [Block(tool.description or "(no description)", margin=INDENT), schema]
        yield Section(f"tool {tool.name}", Block(f"tool {one_line(tool.name)}", "heading"), text)


def _is_set(name: str, value: object) -> bool:
    """Return whether a task's field is worth showing. Most tasks leave the standard ones empty."""
    if name in ("timeout", "resources") and isinstance(value, dict):
        return any(item is not None for item in value.values())
    return name != "idx" and value is not None


def _values(table: Json) -> list[Block]:
    blocks = fields(((name, laid_out(value)) for name, value in table.items()), INDENT)
    pairs = zip(blocks, table.values(), strict=True)
    return [block if isinstance(value, str) else replace(block, syntax="json") for block, value in pairs]


def _logs(view: TraceView) -> Iterator[Section]:
    trace = view.attempt.trace
    if error := trace.error:
        text = [Block(f"{error.type}: {error.message}", "error", INDENT)]
        if error.traceback:
            text += [BLANK, Block(error.traceback.rstrip(), margin=QUOTE)]
        heading = Block("error", "error", note=f"in {error.phase}" if error.phase else "")
        yield Section("error", heading, text, [(one_line(f"{error.type}: {error.message}"), "error")])
    for number, entry in enumerate(trace.logs):
        source, start = one_line(entry.source, 60), trace.timing.start
        when = "" if start is None else f"at {formatting.duration(max(0.0, entry.time - start))}"
        line: list[tuple[str, StyleName]] = [(f"{source}  ", "strong"), (one_line(entry.text), "muted")]
        text = [Block(entry.text.rstrip(), margin=QUOTE)]
        yield Section(f"log {number}", Block(source, "strong", note=when), text, line)
    if not (trace.logs or error):
        yield notice("Nothing was logged.")


def _attempts(view: TraceView) -> Iterator[Section]:
    for row in reversed(view.attempts):
        current, here = row is view.attempts[-1], row.attempt == view.attempt.row.attempt
        run = view.run_as_of(row)
        word, result = wording.phase_word(row, run), wording.result(row, run)
        style_name: StyleName = "muted" if wording.is_cut_off(row, run) else row.phase
        facts = [
            ("result", f"{row.error.type}: {row.error.message}" if row.error else result),
            ("turns", str(row.turns)),
            ("time", wording.timer(row, run, 0.0) if row.done else ""),
            ("stop", row.stop_condition or ""),
        ]
        note = dotted(word, "the one that counts" * current, "open now" if here else "Enter opens it")
        yield Section(
            f"attempt {row.attempt}",
            Block(f"attempt {row.attempt}", "heading", note=note),
            list(fields((pair for pair in facts if pair[1]), INDENT)),
            [(f"attempt {row.attempt}  ", "strong" if here else "text"), (f"{word}  {result}", style_name)],
            opens=row.attempt,
        )
