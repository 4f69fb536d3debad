"""Groups a job's trials into evals, and gives each the figures that Harbor reports for it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import asdict, dataclass, field

from vftui.core.text import content_key
from vftui.core.traces.task_metrics import TaskMetrics
from vftui.engine.importing.harbor_jobs.documents import (
    AgentConfig,
    GroupStats,
    JobConfig,
    JobResult,
    TrialConfig,
)
from vftui.engine.importing.harbor_jobs.settings import sampling_of, shown_config
from vftui.engine.importing.harbor_jobs.trial import REWARD, Trial
from vftui.engine.importing.keys import without_keys
from vftui.engine.importing.records import ImportedEval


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
    """An agent that the job lists twice, with other settings, makes two. Harbor pools those."""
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
    """Keys are left out, since Harbor masks them in some of its files and not in others."""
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
        sampling=sampling_of(config.agent),
        config=shown_config(config, agent.version if agent else None),
        counts_errors_as_zero=any(result.reward_valid is None for result in results),
    )


def add_reported(own: ImportedEval, stats: GroupStats, job: JobConfig, reward_key: str) -> None:
    """Harbor names a figure after its metric if the rewards have one key, and otherwise after each key."""
    values = defaultdict[str, dict[str, float | None]](dict)
    kinds = [metric.type for metric in job.metrics] or ["mean"]
    if len(kinds) != len(
        stats.metrics
    ):  # The dataset has metrics of its own, whose kinds the job does not name.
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
    """None where Harbor's figures are for more than this group."""
    key = group.stats_key
    is_alone = sum(other.stats_key == key for other in groups) == 1
    return job.stats.evals.get(key) if key and is_alone else None


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else None
