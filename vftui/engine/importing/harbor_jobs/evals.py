"""Groups a job's trials into evals, and gives each the figures that Harbor reports for it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import asdict, dataclass, field

from vftui.core.secrets import is_private_setting
from vftui.core.text import Json, content_key
from vftui.core.traces.task_metrics import TaskMetrics
from vftui.engine.importing.harbor_jobs.documents import (
    AgentConfig,
    GroupStats,
    JobConfig,
    JobResult,
    TrialConfig,
)
from vftui.engine.importing.harbor_jobs.trial import REWARD, Trial
from vftui.engine.importing.keys import without_keys
from vftui.engine.importing.records import ImportedEval

_WORDS = ("reasoning_effort", "parser_name", "version")
_SAMPLING = ("temperature", "top_p", "max_tokens", "reasoning_effort")


@dataclass(slots=True)
class Group:
    """The trials of one agent and model on one dataset."""

    config: TrialConfig
    trials: list[Trial] = field(default_factory=list)
    planned: list[TrialConfig] = field(default_factory=list)
    """Those in the job's lock, whether or not they began."""

    @property
    def stats_key(self) -> str | None:
        return next((trial.result.stats_key for trial in self.trials if trial.result), None)

    def never_begun(self) -> Iterator[TrialConfig]:
        begun = Counter(trial.config.task.place for trial in self.trials)
        for config in self.planned:
            begun[config.task.place] -= 1
            if begun[config.task.place] < 0:
                yield config


def groups_of(trials: list[Trial], planned: list[TrialConfig], job: JobConfig) -> list[Group]:
    """Group trials by agent, model and dataset. An agent that the job lists with two settings makes two groups."""
    variants = defaultdict[Hashable, set[str]](set)
    for agent in job.agents:
        variants[agent.identity].add(_variant_of(agent))
    groups: dict[Hashable, Group] = {}

    def group_of(config: TrialConfig) -> Group:
        agent = config.agent
        variant = len(variants[agent.identity]) > 1 and _variant_of(agent)
        return groups.setdefault((agent.identity, variant, config.task.source), Group(config))

    for config in planned:
        group_of(config).planned.append(config)
    for trial in trials:
        group_of(trial.config).trials.append(trial)
    return list(groups.values())


def _variant_of(agent: AgentConfig) -> str:
    """A hash of an agent's settings. Keys are left out, since Harbor masks them in only some of its files."""
    return content_key(without_keys({"kwargs": agent.arguments, "variables": agent.env}))


def eval_of(group: Group) -> ImportedEval:
    config = group.config
    results = [trial.result for trial in group.trials if trial.result]
    agent = results[0].agent_info if results else None
    model = config.agent.model_name or (agent.model_info.name if agent and agent.model_info else None)
    return ImportedEval(
        taskset=config.task.source,
        model=config.agent.identity[0] if config.agent.calls_no_model else model,
        harness=agent.name if agent else config.agent.identity[0],
        runtime=config.environment.import_path or config.environment.type,
        sampling=_sampling_of(config.agent),
        config=_shown_config(config, agent.version if agent else None),
        counts_errors_as_zero=any(result.reward_valid is None for result in results),
    )


def _safe_arguments(agent: AgentConfig) -> Json:
    """The agent's arguments that cannot be a key. The others may hold anything, and are not kept."""
    return {
        name: value
        for name, value in agent.arguments.items()
        if not is_private_setting(name)
        and (isinstance(value, int | float) or (name in _WORDS and isinstance(value, str)))
    }


def _sampling_of(agent: AgentConfig) -> Json:
    return {name: value for name, value in _safe_arguments(agent).items() if name in _SAMPLING}


def _shown_config(config: TrialConfig, version: str | None) -> Json:
    agent = {"name": config.agent.identity[0], "version": version, "kwargs": _safe_arguments(config.agent)}
    multipliers = {
        name: value for name, value in config if name.endswith("_multiplier") and value is not None
    }
    return {"agent": agent, **multipliers}


def add_reported(own: ImportedEval, stats: GroupStats, job: JobConfig, reward_key: str) -> None:
    """Give an eval the figures that Harbor reports for it.

    Harbor names a figure after its metric if the rewards have one key, and otherwise after each key.
    """
    values = defaultdict[str, dict[str, float | None]](dict)
    kinds = [metric.type for metric in job.metrics] or ["mean"]
    # A dataset may have metrics of its own, whose kinds the job does not name.
    if len(kinds) != len(stats.metrics):
        kinds = [f"metric {number}" for number in range(1, len(stats.metrics) + 1)]
    for kind, figures in zip(kinds, stats.metrics, strict=True):
        is_by_key = len(figures) > 1 and reward_key in figures
        for name, value in figures.items():
            score, metric = (name, kind) if is_by_key else (reward_key, name)
            values[REWARD if score == reward_key else score][metric] = _number(value)
    for k, value in stats.pass_at_k.items():
        values[REWARD][f"pass@{k}"] = _number(value)
    if values:
        own.reported_mean = values.get(REWARD, {}).get("mean")
        own.spec["task_metrics"] = asdict(TaskMetrics(values=dict(values), reported_by="Harbor"))


def stats_of(group: Group, groups: list[Group], job: JobResult) -> GroupStats | None:
    """Harbor's figures for a group. None if it has none, or if they are for more than this group."""
    key = group.stats_key
    is_alone = sum(other.stats_key == key for other in groups) == 1
    return job.stats.evals.get(key) if key and is_alone else None


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else None
