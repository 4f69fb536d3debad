"""A rollout as a sample of an Inspect log, and as that sample's summary."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress
from typing import Any

from vftui.analysis.export.episodes import agent_traces, has_env
from vftui.analysis.export.inspect.events import Transcript, calls_in
from vftui.analysis.export.inspect.messages import message_of, model_of, time_of, usage_of
from vftui.core.calls import ModelCall, Usage
from vftui.core.messages import as_messages
from vftui.core.task_data import TaskData
from vftui.core.text import Json, clean, content_key, present, to_json_text
from vftui.core.timing import Phase, Span
from vftui.core.traces import scorers
from vftui.core.traces.graph import leaves
from vftui.store.rows import AGENT, StoredAttempt

REWARD = "reward"
"""The name of the first score, which is the rollout's reward."""

_LIMITS = {
    "max_turns": "turn",
    **dict.fromkeys(("max_input_tokens", "max_output_tokens", "max_total_tokens"), "token"),
    "context_length": "context",
    "harness_timeout": "time",
}
# Inspect's viewer takes a sample with this error for one that was cut off, and not for a failure.
_UNFINISHED = "CancelledError('The rollout had not ended.')"
_IN_A_SUMMARY = (
    "id", "epoch", "uuid", "model_usage", "role_usage", "started_at", "completed_at", "total_time",
    "working_time",
)  # fmt: skip
_SUMMARY_CHARS = 1000


class Bill:
    """The tokens of some calls that were really sent, by model and by role. The agent's have no role."""

    def __init__(self, calls: Iterable[ModelCall] = ()) -> None:
        self._by_model: dict[str, Usage] = {}
        self._by_role: dict[str, Usage] = {}
        self.add(calls)

    def add(self, calls: Iterable[ModelCall]) -> None:
        for call in calls:
            if call.usage and not call.replayed:
                _add(self._by_model, model_of(call), call.usage)
                if call.role != AGENT:
                    _add(self._by_role, call.role, call.usage)

    def to_json(self) -> Json:
        return {
            "model_usage": {name: usage_of(usage) for name, usage in self._by_model.items()},
            "role_usage": {name: usage_of(usage) for name, usage in self._by_role.items()},
        }


def _add(totals: dict[str, Usage], name: str, usage: Usage) -> None:
    parts = [totals[name], usage] if name in totals else [usage]
    totals[name] = total = Usage.aggregate(parts) or Usage()
    if any(part.cost is None for part in parts):
        total.cost = None


def named_scores(
    reward: float | None, rewards: Mapping[str, float], metrics: Mapping[str, float]
) -> dict[str, float]:
    """The reward, then its parts, then the metrics. One whose name is taken has its kind in front."""
    scores = {} if reward is None else {REWARD: reward}
    for kind, values in (("rewards", rewards), ("metrics", metrics)):
        for name, value in values.items():
            if value is not None:
                scores[f"{kind}/{name}" if name in scores else name] = value
    if list(rewards) == [REWARD]:
        scores.pop(f"rewards/{REWARD}", None)
    return scores


def sample_of(
    attempt: StoredAttempt, sample_id: int | str, config: Json, bill: Bill, notes: Json, began: float
) -> Json:
    """`bill` is of all attempts. `notes` go into the metadata, and `began` dates events whose time is not known."""
    row, data, main = attempt.row, attempt.task.data, attempt.main.trace
    uuid = content_key([main.id, row.attempt])
    ends = [span.end for span in row.timing.all_spans() if span.end]
    whole = Span(row.timing.start, max(ends) if ends and row.done else None)
    transcript = Transcript(uuid[:12], whole.start or began)
    target, scores, error = _target(data, main.info), _scores(attempt), _error(attempt)
    traces = [(each, calls_in(each.stored.trace, each.model)) for each in agent_traces(attempt, config)]
    with transcript.span("solvers", "solvers", row.timing.running):
        for each, calls in traces:
            trace = each.stored.trace
            own = transcript.span("agent", each.stored.agent, trace.timing.running)
            with own if has_env(config) else nullcontext():
                transcript.add_calls(trace, calls[: _count_before_scoring(calls)])
    if limit := _limit(row.stop_condition, config):
        transcript.add("info", source="vftui", data=f"It was stopped by the limit {row.stop_condition}.")
    with transcript.span("scorers", "scorers", row.timing.scoring):
        for each, calls in traces:
            transcript.add_calls(each.stored.trace, calls[_count_before_scoring(calls) :])
        for name, score in scores.items():
            transcript.add("score", scorer=name, score=score, target=target)
    if error:
        transcript.add("error", error=error)
    last = leaves(main.nodes)
    leaf = max(last, key=lambda index: (not main.nodes[index].label, index), default=None)
    messages = transcript.messages(main, leaf)
    seconds = whole.duration if whole.start and whole.end else None
    own_fields = {name: value for name, value in data.items() if name not in TaskData.model_fields}
    choices = own_fields.pop("choices") if _is_a_list_of_texts(own_fields.get("choices")) else None
    own_fields.pop("target", None)
    if isinstance(own_fields.get("metadata"), dict):  # As an Inspect task has it.
        own_fields |= own_fields.pop("metadata")
    outcome: Json = {"rollout": row.name, "phase": row.phase, "stop_condition": row.stop_condition}
    if row.error:
        outcome["error_phase"] = row.error.phase
    if has_env(config):
        outcome["traces"] = [each.identity() | each.outcome() for each, _ in traces]
    return present(
        id=sample_id,
        epoch=row.number + 1,
        uuid=uuid,
        input=_input(data.get("prompt"), uuid),
        target=target,
        messages=messages,
        output=_output(messages, transcript.events),
        scores=scores,
        choices=choices,
        metadata=own_fields | {"vftui": outcome | notes | {"info": main.info}},
        events=transcript.events,
        events_data={"messages": transcript.pool, "calls": []},
        **bill.to_json(),
        started_at=time_of(whole.start),
        completed_at=time_of(whole.end),
        total_time=seconds,
        working_time=seconds and max(0.0, seconds - row.timing.waiting_seconds),
        error=error,
        limit=limit,
    )


def summary_of(sample: Json) -> Json:
    """What Inspect lists a sample by. Its viewer loads them all at once, so long values are cut or left out."""
    asked, target = sample["input"], sample["target"]
    return {name: sample[name] for name in _IN_A_SUMMARY if name in sample} | present(
        input=(asked if isinstance(asked, str) else _text_of(asked[-1]))[:_SUMMARY_CHARS],
        target=target[:_SUMMARY_CHARS],
        metadata={
            name: value
            for name, value in sample["metadata"].items()
            if name != "vftui" and len(to_json_text(value)) <= _SUMMARY_CHARS
        },
        scores={
            name: present(value=score["value"], answer=score.get("answer", "")[:_SUMMARY_CHARS] or None)
            for name, score in sample["scores"].items()
        },
        error=sample.get("error", {}).get("message"),
        limit=sample.get("limit", {}).get("type"),
        completed=True,
        message_count=len(sample["messages"]),
    )


def _count_before_scoring(calls: list[ModelCall]) -> int:
    """Another role's call before the agent's last one, such as a simulated user's, is part of the conversation."""
    return max((count for count, call in enumerate(calls, 1) if call.role == AGENT), default=0)


def _input(prompt: Any, uuid: str) -> str | list[Json]:
    if isinstance(prompt, list) and prompt:
        with suppress(ValueError):  # A taskset may give the field a type of its own.
            return [message_of(each, f"{uuid}-{at}") for at, each in enumerate(as_messages(prompt))]
    return _as_text(prompt or "")


def _target(data: Json, info: Json) -> str | list[str]:
    known = (data.get("target"), info.get("expected"), data.get("answer"), "")
    target = next(each for each in known if each is not None)
    return [_as_text(each) for each in target] if isinstance(target, list) else _as_text(target)


def _is_a_list_of_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json_text(value)


def _text_of(message: Json) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _output(messages: list[Json], events: list[Json]) -> Json | None:
    """That of the call which gave the conversation's last reply."""
    outputs = {
        event["output"]["choices"][0]["message"]["id"]: event["output"]
        for event in events
        if event["event"] == "model" and event["output"]["choices"]
    }
    return next((outputs[each["id"]] for each in reversed(messages) if each["id"] in outputs), None)


def _scores(attempt: StoredAttempt) -> dict[str, Json]:
    row, trace = attempt.row, attempt.main.trace
    if row.phase is not Phase.SUCCESS:
        return {}
    values = named_scores(row.reward, row.rewards, row.metrics)
    scores: dict[str, Json] = {name: {"value": value} for name, value in values.items()}
    for scorer, kept in scorers.kept_in(trace.info).items():
        words = {part: _as_text(kept[part]) for part in ("answer", "explanation", "reason") if part in kept}
        notes = {"metadata": kept["metadata"]} if isinstance(kept.get("metadata"), dict) else {}
        for name, value in scorers.values_of(scorer, kept).items():
            if name in scores:
                scores[name] |= words | notes
            if isinstance(value, str) and not scorers.is_unscored(value) and name != REWARD:
                scores[name] = {"value": value} | words | notes
    if REWARD in scores and (given := trace.info.get("given")) is not None:
        scores[REWARD]["answer"] = _as_text(given)
    return scores


def _error(attempt: StoredAttempt) -> Json | None:
    row, traceback = attempt.row, None
    if row.phase is Phase.SUCCESS:
        return None
    if row.phase is Phase.ERROR and row.error:
        message = f"{row.error.type}({row.error.message!r})"
        stored = (each.trace.error for each in attempt.traces)
        traceback = next(
            (each.traceback for each in stored if each and each.message == row.error.message), None
        )
    else:
        message = "UserCancelled('The user cancelled the rollout.')" if row.done else _UNFINISHED
    return {
        "message": message,
        "traceback": traceback or message,
        "traceback_ansi": clean(traceback or message),
    }


def _limit(stop: str | None, config: Json) -> Json | None:
    """Inspect wants a number for each limit. As there, -1 stands for one that is not known."""
    if stop not in _LIMITS:
        return None
    size = (config.get("timeout") or {}).get("harness") if stop == "harness_timeout" else config.get(stop)
    return {"type": _LIMITS[stop], "limit": size or -1, "reason": stop}
