"""One sample of a log as a task and a rollout: its outcome, its scores and its token totals."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields
from typing import Any

from vftui.core.calls import BLOCKED, Usage
from vftui.core.errors import BlockedError, Error, TaskError
from vftui.core.messages import to_dict
from vftui.core.task_data import TaskData
from vftui.core.text import Json, content_key
from vftui.core.timing import TIMED_PHASES, Phase, Span
from vftui.core.traces import scorers
from vftui.core.traces.trace import STOPPED_BY_A_BLOCK, TRUNCATING_STOPS, Trace, TraceTask
from vftui.engine.importing.inspect_logs.events import JUDGE, OVERFLOW, EventReader
from vftui.engine.importing.inspect_logs.messages import Messages
from vftui.engine.importing.inspect_logs.shapes import Problem, Sample
from vftui.engine.importing.records import ImportedTask, UsageTotal
from vftui.store.rows import AGENT
from vftui.tasksets.inspect.pairing import source_of

_STOPS = {
    "context": "context_length",
    **dict.fromkeys(("time", "working"), "harness_timeout"),
    **dict.fromkeys(("message", "turn"), "max_turns"),
    "token": "max_total_tokens",
}
_CANCELLED = ("CancelledError", "Cancelled")
_EXCEPTION = re.compile(r"([A-Za-z_][\w.]*)\((.*)\)", re.DOTALL)
_LONGEST_LITERAL = 100_000


class SampleReader:
    """Reads a sample into `trace`. `model` is its eval's, and `reward` names the value that is its reward."""

    def __init__(self, sample: Sample, model: str, reward: str | None, where: str) -> None:
        self._sample, self._model = sample, model
        self._messages = Messages(sample, where)
        self._events = EventReader(sample, self._messages, model, where)
        self.trace = trace = self._events.trace
        self.is_unfinished = False
        """Whether Inspect was stopped while the sample ran."""
        self.misfit: str | None = None
        """Why `reward` fits none of the sample's values, if so."""
        if trace.timing.running.start is None:
            trace.timing.running = Span(sample.started_at, sample.completed_at)
        trace.totals = self._totals()
        trace.made_no_call = bool(sample.events) and not (trace.calls or sample.model_usage)
        trace.stop_condition = self._stop()
        self._score(reward)
        self._note_the_error()
        if sample.error_retries:
            trace.info["earlier_errors"] = [each.message for each in sample.error_retries]
        if sample.invalidation:
            trace.info["invalidated"] = sample.invalidation
        if edits := {name: each["history"] for name, each in sample.scores.items() if each.get("history")}:
            trace.info["score_edits"] = scorers.to_stored(edits)

    def task(self, idx: int | None) -> ImportedTask:
        """The sample as a task, with the fields that a task of the `inspect` taskset has."""
        sample, first = self._sample, self._events.first_metadata
        prompt = (
            sample.input if isinstance(sample.input, str) else list(map(self._messages.one, sample.input))
        )
        metadata = self._messages.resolved(sample.metadata if first is None else first)
        data = {
            "id": str(sample.id),
            "name": str(sample.id),
            "prompt": prompt if isinstance(prompt, str) else list(map(to_dict, prompt)),
            "target": sample.target,
            "choices": sample.choices,
            "metadata": {name: value for name, value in metadata.items() if name != "vftui"},
        }
        source = source_of(_text_asked(self._messages.resolved(sample.input)), sample.target, sample.choices)
        # Two logs of one task may give one id to different samples.
        return ImportedTask(id=content_key(data), data=data, idx=idx, source=source)

    def _score(self, reward: str | None) -> None:
        sample, trace = self._sample, self.trace
        scored: Trace[Any, Any] = Trace(task=TraceTask("Task", TaskData()), nodes=trace.nodes)
        answer = self._messages.resolved(sample.output.completion).strip()
        if answer and answer != scored.last_reply and self._last_finish() != OVERFLOW:
            scored.root_reply = answer  # An agent has submitted it through a tool.
        try:
            scorers.record(scored, sample.scores, reward, sample.target)
        except TaskError as error:
            self.misfit = str(error) if isinstance(error, scorers.NoSuchValue) else None
            kind = TaskError if self.misfit else type(error)
            trace.error = Error(kind.__name__, str(error), Phase.SCORING)
        trace.rewards = {name: score for name, (score, _) in scored.scores().items()}
        trace.metrics, trace.info = scored.metrics, scored.info

    def _note_the_error(self) -> None:
        trace, problem = self.trace, self._sample.error
        if problem:
            phase = self._exported("error_phase")
            error = _error_of(problem, phase if phase in TIMED_PHASES else self._events.phase)
            self.is_unfinished, self.misfit = error.type.rpartition(".")[2] in _CANCELLED, None
            trace.error = None if self.is_unfinished else error
        elif self._last_finish() == BLOCKED and trace.stop_condition != STOPPED_BY_A_BLOCK:
            said = "the provider's filter blocked the last reply, which Inspect scored as the model's own"
            trace.error = Error(BlockedError.__name__, said, Phase.RUNNING)
        if self.is_unfinished:
            trace.rewards, trace.metrics = {}, {}
        if trace.error or self.is_unfinished:
            trace.stop_condition = None

    def _last_finish(self) -> str | None:
        own = (call for call in reversed(self.trace.calls) if call.role == AGENT and call.label is None)
        in_the_output = next((each.stop_reason for each in self._sample.output.choices), None)
        return next((call.finish_reason for call in own), in_the_output)

    def _exported(self, name: str) -> str | None:
        """What an export of vftui's noted, for lack of a field in the log."""
        notes = self._sample.metadata.get("vftui")
        return value if isinstance(notes, dict) and isinstance(value := notes.get(name), str) else None

    def _stop(self) -> str:
        if stop := self._exported("stop_condition"):
            return stop
        if limit := self._sample.limit:
            return (
                limit.reason
                if limit.reason in TRUNCATING_STOPS
                else _STOPS.get(limit.type, f"{limit.type}_limit")
            )
        return "context_length" if self._last_finish() == OVERFLOW else "agent_completed"

    def _totals(self) -> list[UsageTotal]:
        """Inspect's total for each model, split between the agent and the other roles.

        What no event accounts for is the agent's if it uses that model, unless a role's own total claims it.
        """
        calls, totals = [call for call in self.trace.calls if call.usage], []
        agents = {self._model, *(call.model for call in calls if call.role == AGENT)}
        of_roles = _sum([each.to_usage() for each in self._sample.role_usage.values()])
        unclaimed = _less(of_roles, _sum([call.usage for call in calls if call.role != AGENT]))
        # A grader that `inspect score` ran later is in the events only.
        used = {call.model: Usage() for call in calls}
        used |= {model: tokens.to_usage() for model, tokens in self._sample.model_usage.items()}
        for model in sorted(used, key=agents.__contains__):
            own = [call for call in calls if call.model == model]
            unlisted = _less(used[model], _sum([call.usage for call in own]))
            agent = _less(unlisted, unclaimed) if model in agents else Usage()
            other = _less(unlisted, agent)
            unclaimed = _less(unclaimed, other)
            for role, rest in ((AGENT, agent), (JUDGE, other)):
                usage = _sum([rest, *(call.usage for call in own if call.role == role)])
                usage.cost = None if used[model].cost is None else usage.cost
                if usage.total_tokens:
                    totals.append(UsageTotal(usage=usage, model=model, role=role))
        return totals


def _text_asked(asked: str | list[Json]) -> str:
    """The words of a sample's input, without the brackets that stand for its media."""
    if isinstance(asked, str):
        return asked
    contents = (message.get("content") or "" for message in asked)
    texts = (
        each
        if isinstance(each, str)
        else "\n".join(str(part.get("text")) for part in each if part.get("type") == "text")
        for each in contents
    )
    return "\n\n".join(filter(None, texts))


def _sum(usages: Iterable[Usage | None]) -> Usage:
    return Usage.aggregate(filter(None, usages)) or Usage()


def _less(whole: Usage, part: Usage) -> Usage:
    rest = Usage()
    for name in (each.name for each in fields(Usage)):
        if (value := getattr(whole, name)) is not None:
            setattr(rest, name, max(0, value - (getattr(part, name) or 0)))
    return rest


def _error_of(problem: Problem, phase: str | None) -> Error:
    """A sample's error. Inspect keeps an exception as its `repr`, from which the type and the message are read."""
    kind, message = "Error", problem.message
    if found := _EXCEPTION.fullmatch(message):
        kind, message = found[1], found[2]
        if len(message) < _LONGEST_LITERAL and re.fullmatch(
            r"'(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\"", message
        ):
            with suppress(ValueError, SyntaxError):
                message = ast.literal_eval(message)
    elif message.startswith("Cancelled"):
        kind = "Cancelled"
    return Error(kind, message or kind, phase, traceback=problem.traceback)
