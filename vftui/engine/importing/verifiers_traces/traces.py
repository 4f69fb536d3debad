"""Turns one of verifiers' traces into an imported one."""

import math
from collections.abc import Iterator
from contextlib import suppress

from pydantic import ValidationError

from vftui.core.calls import ModelCall, Usage
from vftui.core.errors import Error, HarnessError, TaskError
from vftui.core.messages import AssistantMessage, Tool
from vftui.core.task_data import VERIFIERS_DEFAULTS
from vftui.core.text import Json
from vftui.core.timing import Span, Timing
from vftui.core.traces.graph import MessageNode, path_to
from vftui.core.traces.trace import ROOT_REPLY
from vftui.engine.importing.records import ImportedTrace
from vftui.engine.importing.verifiers_traces.lines import (
    CallPart,
    JudgeCallPart,
    NodePart,
    RewardPart,
    SpanPart,
    TracePart,
)

_DIALECTS = {"responses": "responses", "messages": "messages", "completions": "chat"}


def task_data(data: Json) -> Json:
    """A task's data without the defaults, as vftui stores the same task, so that the two pair."""
    return {name: value for name, value in data.items() if (name, value) not in VERIFIERS_DEFAULTS.items()}


def imported_trace(part: TracePart, rollouts_task: Json) -> ImportedTrace:
    nodes, timing, error = [_node(each) for each in part.nodes], part.timing, _error(part)
    spans = (timing.boot, timing.setup, timing.running, timing.finalize, timing.scoring)
    boot, setup, running, finalize, scoring = map(_span, spans)
    info = part.info if part.root_reply is None else part.info | {ROOT_REPLY: part.root_reply}
    if retried := part.errors[:-1] if part.has_failed else part.errors:
        info = info | {"errors of earlier tries": [f"{each.type}: {each.message}" for each in retried]}
    rewards = rewards_of(part)
    stop = (
        "harness_timeout"
        if part.is_timeout and part.stop_condition == "agent_timeout"
        else part.stop_condition
    )
    return ImportedTrace(
        agent=part.role,
        model=part.model,
        trainable=part.trainable,
        task=None if part.task.data == rollouts_task else task_data(part.task.data),
        nodes=nodes,
        calls=[*(_call(each, part, nodes) for each in part.calls or ()), *_judge_calls(part)],
        made_no_call=part.calls == [],
        rewards={name: pair and pair[0] for name, pair in rewards.items()},
        weights={name: pair[1] for name, pair in rewards.items() if pair},
        metrics=part.metrics,
        info=info,
        error=error,
        timing=Timing(boot, setup, running, finalize, scoring, timing.running.model_seconds),
        stop_condition="error" if error else stop,
    )


def rewards_of(part: TracePart) -> dict[str, tuple[float, float] | None]:
    """Each score with its weight. A null is NaN, but after 0.2 a reward that is null as a whole is not given."""

    def number(value: float | None) -> float:
        return math.nan if value is None else value

    def pair(reward: RewardPart | float | None) -> tuple[float, float] | None:
        if isinstance(reward, RewardPart):
            return number(reward.score), number(reward.weight)
        return None if reward is None and part.ok is not None else (number(reward), 1.0)

    return {name: pair(reward) for name, reward in part.rewards.items()}


def _error(part: TracePart) -> Error | None:
    if part.has_failed:
        unexplained = Error(HarnessError.__name__, "verifiers says that it failed, and gives no error")
        return part.errors[-1].as_error() if part.errors else unexplained
    if part.timed_out_outside_the_agent:
        phase = str(part.stop_condition).removesuffix("_timeout")
        return Error(TaskError.__name__, f"{phase} ran out of time in verifiers", phase)
    return None


def _span(part: SpanPart) -> Span:
    return Span(part.start or None, part.end or None)


def _node(part: NodePart) -> MessageNode:
    tokens = {"token_ids": part.token_ids, "mask": part.mask, "logprobs": part.logprobs}
    return MessageNode(
        parent=part.parent,
        message=part.message.as_message(),
        sampled=part.sampled,
        timestamp=part.timestamp,
        tokens=tokens if part.token_ids else None,
    )


def _call(part: CallPart, trace: TracePart, nodes: list[MessageNode]) -> ModelCall:
    usage = part.usage.as_usage() if part.usage else None
    error = part.error.as_error() if part.error else None
    if not usage and error and 400 <= (error.status_code or 0) < 500:
        usage = Usage(cost=0.0)  # It was refused outright.
    root = path_to(nodes, part.node)[:1]
    tools = (root and trace.nodes[root[0]].tools) or trace.tools or []
    return ModelCall(
        model=part.model or trace.model or "",
        dialect=_DIALECTS.get((part.endpoint or "").rpartition("/")[2], ""),
        sampling=part.sampling or {},
        tools=[Tool(**dict(each)) for each in tools] or None,
        prompt_node=None if part.node is None else nodes[part.node].parent,
        node=part.node,
        time=_span(part.time),
        finish_reason=part.finish_reason,
        usage=usage,
        error=error,
    )


def _judge_calls(trace: TracePart) -> Iterator[ModelCall]:
    """The judges' calls, from `extra_usage`. The notes, which a task may have changed, only say what each was for."""
    unexplained = list(trace.extra_usage)
    for note in _judge_notes(trace.info):
        if note.usage and note.usage not in unexplained:
            continue
        if note.usage:
            unexplained.remove(note.usage)
        yield ModelCall(
            role="judge",
            label=note.name,
            model=note.model or "",
            dialect="",
            prompt=[each.as_message() for each in note.messages or ()] or None,
            reply=AssistantMessage(content=note.text),
            usage=note.usage.as_usage() if note.usage else None,
        )
    yield from (ModelCall(role="judge", dialect="", usage=each.as_usage()) for each in unexplained)


def _judge_notes(info: Json) -> Iterator[JudgeCallPart]:
    for listed in (info.get("judge"), info.get("judge_calls")):
        for each in listed if isinstance(listed, list) else ():
            with suppress(ValidationError):
                yield JudgeCallPart.model_validate(each)
