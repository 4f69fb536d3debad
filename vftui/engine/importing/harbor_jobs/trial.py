"""Reads one trial's folder into a trace: its transcript, usage, scores, outputs and phases."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from vftui.core.errors import Error, InputError, TaskError
from vftui.core.text import Json
from vftui.core.timing import Phase, Span, Timing
from vftui.core.traces.rewards import finite
from vftui.core.traces.trace import LogEntry
from vftui.engine.importing.harbor_jobs.documents import Interval, Stage, TrialConfig, TrialResult
from vftui.engine.importing.harbor_jobs.files import Folder
from vftui.engine.importing.harbor_jobs.outcome import outcome_of
from vftui.engine.importing.harbor_jobs.transcript import Transcript
from vftui.engine.importing.harbor_jobs.usage import usage_of_trial
from vftui.engine.importing.records import ImportedTrace, UsageTotal

REWARD = "solved"
"""As the `harbor` taskset names it."""

_OUTPUTS = ("test-stdout.txt", "test-stderr.txt")
_REWARD_FILES = ("reward.txt", "reward.json")
_REPORTS = (".json", ".xml", ".txt", ".log")
_MOST_LOGS = 10


@dataclass(slots=True)
class Trial:
    folder: Folder
    config: TrialConfig
    result: TrialResult | None
    """None until the trial has ended."""


@dataclass(slots=True)
class ReadTrial:
    """What was read of one trial."""

    trace: ImportedTrace
    is_unfinished: bool
    problems: list[str] = field(default_factory=list)
    """The files that could not be read."""


def read_trial(trial: Trial, reward_key: str) -> ReadTrial:
    result, transcript = trial.result, Transcript()
    trace = ImportedTrace(nodes=transcript.nodes, calls=transcript.calls, logs=transcript.logs)
    trace.made_no_call = trial.config.agent.calls_no_model
    notes: Json = {"trial": trial.folder.path.name}
    trace.info["harbor"] = notes
    start_failure = _read_folders(trial, transcript, reward_key)
    if transcript.problems:
        notes["not_read"] = transcript.problems[:20]
    if result is None:
        return ReadTrial(trace, True, transcript.problems)
    if total := usage_of_trial(result, trace.calls):
        trace.totals = [UsageTotal(usage=total, model=trial.config.agent.model_name)]
    trace.timing = _timing(result)
    if result.environment_setup and not any(stage.agent_execution for stage in result.stages):
        trace.made_no_call = True
    has_output = bool(trace.calls or (total and total.completion_tokens))
    is_recorded = bool(trace.nodes) and not transcript.problems
    outcome = outcome_of(result, True if has_output else False if is_recorded else None)
    trace.stop_condition, trace.error = outcome.stop_condition, outcome.error
    for found in filter(None, (stage.exception_info for stage in result.stages)):
        if not (trace.error and trace.error.message.endswith(found.exception_message)):
            text = f"{found.exception_type}: {found.exception_message}"
            trace.logs.append(LogEntry(trace.timing.running.end or 0.0, "exception", text))
    if not outcome.is_unfinished:
        try:
            _score(trace, result, reward_key, start_failure)
        except TaskError as error:
            trace.error = trace.error or Error(TaskError.__name__, str(error), Phase.SCORING.value)
            trace.stop_condition = "error"
    return ReadTrial(trace, outcome.is_unfinished, transcript.problems)


def reward_in(rewards: Json, key: str) -> str | None:
    """The key that holds the reward. As in the `harbor` taskset, a lone one need not be called `reward`."""
    if key in rewards:
        return key
    return next(iter(rewards)) if len(rewards) == 1 and key == "reward" else None


def _score(trace: ImportedTrace, result: TrialResult, key: str, start_failure: str | None) -> None:
    if not result.rewards:
        raise TaskError("Harbor recorded no reward")
    scores = {name: finite(f"the verifier's {name!r:.80}", value) for name, value in result.rewards.items()}
    if (own := reward_in(scores, key)) is None:
        raise TaskError(f"the verifier gave no '{key}', but only {', '.join(scores):.200}")
    trace.rewards[REWARD] = scores[own]
    trace.metrics |= {name: value for name, value in scores.items() if name != key}
    for step in result.step_results or ():
        if own := reward_in(step.rewards, key):
            name = f"step/{step.step_name}"
            trace.metrics[name] = finite(f"the reward of {name}", step.rewards[own])
    if start_failure:
        raise TaskError(start_failure)


def _read_folders(trial: Trial, transcript: Transcript, key: str) -> str | None:
    """Read what the agent and the verifier left. Returns why a verifier's 0 is no verdict, if it is none."""
    result, start_failure = trial.result, None
    stages = result.stages if result else [*_steps_on_disk(trial.folder), Stage()]
    for stage in stages:
        try:
            folder = trial.folder / "steps" / stage.step_name if stage.step_name else trial.folder
        except InputError as error:
            transcript.problems.append(str(error))
            continue
        suffix = f" ({stage.step_name})" if stage.step_name else ""
        agent, verifier, count = folder / "agent", folder / "verifier", len(transcript.nodes)
        transcript.read(agent)
        if len(transcript.nodes) == count:
            printed = [name for name in agent.names() if name.endswith(".txt")]
            _keep(transcript, agent, printed, f"agent{suffix}", stage.agent_execution)
        output = _keep(
            transcript, verifier, filter(verifier.has, _OUTPUTS), f"verifier{suffix}", stage.verifier
        )
        others = [name for name in verifier.names() if name not in (*_OUTPUTS, *_REWARD_FILES)]
        reports = (name for name in others if name.endswith(_REPORTS))
        files = _keep(transcript, verifier, reports, f"verifier{suffix}", stage.verifier)
        if output and _earned_nothing(stage, key) and (found := _failed_install(output, files)):
            start_failure = start_failure or f"the verifier{suffix} could not start its tests: {found}"
    return start_failure


def _steps_on_disk(folder: Folder) -> list[Stage]:
    """The steps of a trial that has no result to list them, in the order of their folders' times."""
    steps = folder / "steps"
    names = sorted(steps.names(), key=lambda name: (steps.path / name).lstat().st_mtime)
    return [Stage(step_name=name) for name in names]


def _keep(
    transcript: Transcript, folder: Folder, names: Iterable[str], source: str, interval: Interval | None
) -> str:
    """Add files to the logs, and return their text."""
    texts = []
    for name in list(names)[:_MOST_LOGS]:
        try:
            texts.append(text := folder.log(name))
        except InputError as error:
            transcript.problems.append(str(error))
            continue
        if text.strip():
            label = source if name == _OUTPUTS[0] else f"{source}: {name}"
            transcript.logs.append(LogEntry(_span(interval, interval).end or 0.0, label, text))
    return "\n".join(texts)


def _earned_nothing(stage: Stage, key: str) -> bool:
    with suppress(TaskError):
        return (own := reward_in(stage.rewards, key)) is not None and finite(own, stage.rewards[own]) <= 0
    return False


def _failed_install(output: str, files: str) -> str | None:
    """The failed install that kept the verifier's tests from starting, if its output shows one.

    A test runner that is only missing may be the agent's doing, and no container is left in which to check.
    """
    from vftui.tasksets.harbor.grading.start_failures import (
        find_start_failure,  # Its package is slow to load.
    )

    start_failure = find_start_failure("", output, files)
    return str(start_failure) if start_failure and start_failure.failed_install else None


def _timing(result: TrialResult) -> Timing:
    """A trial's phases. With steps, running lasts until the last one's agent ends, as in the `harbor` taskset."""
    agents = [stage.agent_execution for stage in result.stages if stage.agent_execution] or [Interval()]
    verifiers = [stage.verifier for stage in result.stages if stage.verifier] or [Interval()]
    running, scoring = _span(agents[0], agents[-1]), _span(verifiers[-1], verifiers[-1])
    return Timing(
        boot=_span(result.environment_setup, result.environment_setup),
        setup=_span(result.agent_setup, result.agent_setup),
        running=running,
        scoring=scoring if (scoring.start or 0) >= (running.end or 0) else Span(),
    )


def _span(first: Interval | None, last: Interval | None) -> Span:
    start, end = first and first.started_at, last and last.finished_at
    return Span(start.timestamp() if start else None, end.timestamp() if end else None)
