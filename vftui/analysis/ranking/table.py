"""Ranks evals on each taskset, and says which of them are tied with the best."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from vftui.analysis.comparing import pairing
from vftui.analysis.comparing.pairing import Rule, chose_the_tasks
from vftui.analysis.labels.agreement import agreement_if_labelled
from vftui.analysis.labels.present_agreement import labels_caution
from vftui.analysis.present.cells import without_date
from vftui.analysis.present.origins import origin_warnings
from vftui.analysis.present.roles import pooled_warning
from vftui.analysis.present.summary import steered_warning
from vftui.analysis.ranking.common_failures import CommonFailures, common_failures
from vftui.analysis.ranking.standings import Standing, standings
from vftui.analysis.results import summarise
from vftui.analysis.statistics import average
from vftui.analysis.summary import SCHEMA_VERSION, Summary
from vftui.config.evals.variants import variant_names
from vftui.core.text import Json, flatten
from vftui.core.traces.trace import LIMIT_KEYS
from vftui.plugins.registry import short_name
from vftui.store.filtering.filters import Filter
from vftui.store.reader import RunReader
from vftui.store.rows import BEATEN, EvalInfo
from vftui.store.run_folders.folder import RunFolder

_VARIANT_KEYS = (
    "sampling",
    "harness",
    "env",
    "taskset",
    "system_prompt_file",
    "timeout",
    "on_block",
    *LIMIT_KEYS,
)
_NOT_A_VARIANT = re.compile(r"\A(taskset|harness)\.(id|default_match)\Z|\.price\.")


@dataclass(frozen=True, slots=True)
class Entry:
    """One eval in a ranking."""

    folder: RunFolder
    """The run's folder, narrowed to the eval."""
    summary: Summary
    standing: Standing = "unknown"
    difference: float | None = None
    """Its mean less the best's, over the `paired` tasks that both have scored."""
    paired: int = 0
    p_value: float | None = None
    """The p-value of that difference, with Holm's correction."""

    @property
    def info(self) -> EvalInfo:
        return self.summary.run.evals[0]

    @property
    def is_beaten(self) -> bool:
        """Whether a race stopped it."""
        return self.info.stop_reason == BEATEN

    def to_json(self) -> Json:
        summary = self.summary
        return {
            "run": summary.run.id,
            "address": summary.run.address,
            **summary.eval_json(),
            "cost_usd": summary.spend.cost_usd,
            "cost_usd_a_rollout": summary.mean_cost_usd,
            "model_cost_usd": summary.model_spend.cost_usd,
            "model_cost_usd_a_rollout": summary.mean_model_cost_usd,
            "judging_cost_usd": summary.judging_spend.cost_usd,
            "seconds_a_rollout": summary.phases["running"],
            "standing": self.standing,
            "best": self.standing == "best",
            "tied_with_best": None if self.standing == "unknown" else self.standing != "worse",
            "against_best": {"difference": self.difference, "paired": self.paired, "p_value": self.p_value},
        }


@dataclass(frozen=True, slots=True)
class Row:
    """A model with one variant of the settings, and its entry for each taskset that it ran on."""

    model: str
    variant: str
    entries: dict[str, Entry]

    @property
    def name(self) -> str:
        return f"{self.model} ({self.variant})" if self.variant else self.model


@dataclass(frozen=True, slots=True)
class Ranking:
    tasksets: list[str]
    rows: list[Row]
    """In the order of their mean place over the tasksets. Rewards of different tasksets are never pooled."""
    warnings: list[str]
    where: str | None = None
    failed_by_all: dict[str, CommonFailures] = field(default_factory=dict)
    """For each taskset that has any, the tasks that every eval failed."""

    @property
    def summaries(self) -> list[Summary]:
        return [entry.summary for row in self.rows for entry in row.entries.values()]

    def column(self, taskset: str) -> list[tuple[Row, Entry]]:
        """The entries of one taskset, the best first."""
        found = [(row, row.entries[taskset]) for row in self.rows if taskset in row.entries]
        return sorted(found, key=lambda pair: _merit(pair[1]), reverse=True)

    def to_json(self) -> Json:
        return {
            "schema_version": SCHEMA_VERSION,
            "where": self.where,
            "tasksets": self.tasksets,
            "rows": [
                {
                    "name": row.name,
                    "model": row.model,
                    "variant": row.variant,
                    "cells": {taskset: entry.to_json() for taskset, entry in row.entries.items()},
                }
                for row in self.rows
            ],
            "failed_by_all": {taskset: found._asdict() for taskset, found in self.failed_by_all.items()},
            "warnings": self.warnings,
        }


def rank(folders: Sequence[RunFolder], where: Filter | None = None, pair_by: str | None = None) -> Ranking:
    """Rank every eval of these runs, and warn of each run whose labels disagree with its scores."""
    runs, cautions = [], dict[str, None]()
    for folder in folders:
        with RunReader(folder) as reader:
            runs.append((folder, summarise(reader, where)))
            if caution := labels_caution(agreement_if_labelled(reader, where)):
                cautions[f"in {without_date(reader.info().id)}, {caution[0].lower()}{caution[1:]}"] = None
    ranking = rank_summaries(runs, where, pair_by)
    return replace(ranking, warnings=[*cautions, *ranking.warnings])


def rank_summaries(
    runs: Sequence[tuple[RunFolder, Summary]], where: Filter | None = None, pair_by: str | None = None
) -> Ranking:
    """Rank every eval of these runs, for a caller that has each run's summary already."""
    distinct = {
        (folder.path.resolve(), each.run.evals[0].id): Entry(folder.only([each.run.evals[0].id]), each)
        for folder, summary in runs
        for each in summary.each_eval
    }
    entries, rows, warnings = list(distinct.values()), dict[tuple[str, str], Row](), list[str]()
    columns: defaultdict[str, list[tuple[Row, Entry]]] = defaultdict(list)
    for entry, variant in zip(entries, _variants(entries), strict=True):
        row = rows.setdefault((entry.summary.model_name, variant), Row(entry.summary.model_name, variant, {}))
        columns[entry.info.taskset].append((row, entry))
    failed_by_all = {}
    for taskset, column in columns.items():
        judged, rule, failed = _with_standings([entry for _, entry in column], where, pair_by)
        if failed:
            failed_by_all[taskset] = failed
        for (row, _), entry in zip(column, judged, strict=True):
            row.entries[taskset] = entry
        found = _warnings([(row, row.entries[taskset]) for row, _ in column], rule)
        warnings += (f"on {taskset}, {text}" for text in found)
    warnings += _mixed_rows(rows.values())
    replayed = {run.id: run for each in entries if (run := each.summary.run).regraded_from or run.forked_from}
    warnings += (text for run in replayed.values() for text in origin_warnings(without_date(run.id), run))
    ranking = Ranking(
        list(columns), list(rows.values()), warnings, where.text if where else None, failed_by_all
    )
    places = defaultdict[str, list[float]](list)
    for taskset, column in columns.items():
        for place, (row, _) in enumerate(ranking.column(taskset)):
            places[row.name].append((place + 0.5) / len(column))
    return replace(ranking, rows=sorted(ranking.rows, key=lambda row: average(places[row.name])))


def _merit(entry: Entry) -> tuple[bool, bool, float, float]:
    """A key that is greater for a better eval. Of two with the same mean, the cheaper is the better."""
    mean, cost = entry.summary.mean, entry.summary.mean_model_cost_usd
    return entry.standing == "best", mean is not None, mean or 0.0, -math.inf if cost is None else -cost


def _variants(entries: list[Entry]) -> list[str]:
    """What tells each eval from the others of its model and taskset: its settings or, failing those, its run."""

    def alike(variants: list[str]) -> list[list[int]]:
        groups = defaultdict(list)
        for at, entry in enumerate(entries):
            groups[entry.summary.model_name, entry.info.taskset, variants[at]].append(at)
        return [group for group in groups.values() if group[1:]]

    def extended(variants: list[str], more: list[str]) -> list[str]:
        return [",".join(filter(None, parts)) for parts in zip(variants, more, strict=True)]

    variants = [entry.info.variant for entry in entries]
    # Each run has shortened its own values, so two runs may use one word for different prompts.
    for varied in {tuple(entry.info.vary) for entry in entries} - {()}:
        group = [at for at, entry in enumerate(entries) if tuple(entry.info.vary) == varied]
        for at, name in zip(group, variant_names([entries[at].info.vary for at in group]), strict=True):
            variants[at] = ",".join([*variants[at].split(",")[: -len(varied)], name])
    tables = [_settings(entry.info) for entry in entries]
    keys: dict[str, None] = {}
    for group in (groups := alike(variants)):
        found = dict.fromkeys(key for at in group for key in tables[at])
        differing = [
            key for key in found if any(tables[at].get(key) != tables[group[0]].get(key) for at in group)
        ]
        # Another harness brings other keys with it, which say nothing more.
        keys |= {
            key: None for key in differing if not ("harness" in differing and key.startswith("harness."))
        }
    models = {entries[group[0]].summary.model_name for group in groups}
    names = variant_names([{key: table.get(key) for key in keys} for table in tables])
    names = [",".join(part for part in name.split(",") if not part.endswith("=none")) for name in names]
    variants = extended(
        variants,
        [name * (each.summary.model_name in models) for each, name in zip(entries, names, strict=True)],
    )
    runs = [entry.summary.run for entry in entries]
    ids = [without_date(run.id) for run in runs]
    for names in ([run.name or "" for run in runs], ids, [run.address for run in runs]):
        repeated = {at for group in alike(variants) for at in group}
        variants = extended(variants, [name if at in repeated else "" for at, name in enumerate(names)])
    return variants


def _settings(info: EvalInfo) -> Json:
    """What the user chose of the keys that bear on a score. Where the taskset's code lies does not."""
    chosen = flatten(
        {key: value for key, value in info.settings.items() if key in _VARIANT_KEYS}, opens_lists=True
    )
    kept = {key: value for key, value in chosen.items() if not _NOT_A_VARIANT.search(key) and value != {}}
    return {"harness": short_name(info.config["harness"]["id"])} | kept


def _with_standings(
    entries: list[Entry], where: Filter | None, pair_by: str | None
) -> tuple[list[Entry], Rule, CommonFailures | None]:
    """Test the evals of one taskset against each other.

    Also gives the rule by which their tasks were paired, and the tasks that all of them failed.
    """
    scored = [at for at, entry in enumerate(entries) if entry.summary.mean is not None]
    if len(scored) < 2:
        alone = [replace(each, standing="best") if at in scored else each for at, each in enumerate(entries)]
        return alone, "source", None
    with ExitStack() as stack:
        readers = [stack.enter_context(RunReader(entries[at].folder)) for at in scored]
        tasks = dict(zip(scored, pairing.read_tasks(readers, where, pair_by), strict=True))
        # A filter may hide the rollouts that passed, and a reward that is never a pass says nothing of the tasks.
        can_pass = any(entries[at].summary.pass_at_k.get(1) for at in scored)
        failed = common_failures(list(tasks.values())) if can_pass and not where else None

    def lost_its_race_to(at: int, other: int) -> bool:
        ours, theirs = entries[at], entries[other]
        return ours.is_beaten and not theirs.is_beaten and ours.folder.path == theirs.folder.path

    contenders = [at for at in scored if not any(lost_its_race_to(at, other) for other in scored)]
    # An eval that was stopped after a few lucky tasks must not lead the table.
    most = max(entries[at].summary.tasks_scored for at in contenders)
    contenders = [at for at in contenders if 2 * entries[at].summary.tasks_scored >= most]
    contenders.sort(key=lambda at: _merit(entries[at]), reverse=True)

    def differences(a: int, b: int) -> Counter[float]:
        is_unfair = chose_the_tasks(entries[a].summary.run, entries[b].summary.run)
        return Counter() if is_unfair else pairing.differences(tasks[a], tasks[b])

    results = standings(scored, contenders, differences)
    [best], judged = [at for at, result in results.items() if result.standing == "best"], list(entries)
    for at, result in results.items():
        if not where and lost_its_race_to(at, best) and (result.difference or 0) < 0:
            result = result._replace(standing="worse", p_value=None)  # The race's own test has decided.
        judged[at] = replace(entries[at], **result._asdict())
    return judged, tasks[best].rule, failed


def _judges(summary: Summary) -> list[str]:
    config = summary.run.config
    judges = config["taskset"].get("task", {}).get("judges", [])
    return [judge.get("model", config["model"]).rpartition("/")[2] for judge in judges]


def _other_players(summary: Summary) -> dict[str, str]:
    return {role.name: role.model for role in summary.roles if role not in summary.counted_roles}


def _warnings(column: list[tuple[Row, Entry]], rule: Rule) -> Iterator[str]:
    """Yield what a reader should know of how the evals of one taskset were compared."""
    best = next((entry.summary for _, entry in column if entry.standing == "best"), None)
    others = [
        (row, each) for row, each in column if each.summary.mean is not None and each.summary is not best
    ]
    if best is None:
        return

    def named(test: Callable[[Entry], object]) -> str:
        names = [row.name for row, entry in others if test(entry)]
        return f"{names[0]} and {len(names) - 1} others" if names[2:] else " and ".join(names)

    def is_settled(entry: Entry) -> bool:
        return not (
            entry.is_beaten
            or any(each.run.live and each.rollouts.unfinished for each in (entry.summary, best))
        )

    def is_chosen(entry: Entry) -> bool:
        return chose_the_tasks(entry.summary.run, best.run)

    def is_partial(entry: Entry) -> bool:
        tasks = entry.summary.tasks_scored
        return (
            is_settled(entry)
            and entry.paired > 0
            and (tasks != best.tasks_scored or entry.paired < 0.9 * tasks)
        )

    yield from filter(None, (steered_warning(row.name, entry.summary) for row, entry in column))
    yield from filter(None, (pooled_warning(row.name, entry.summary) for row, entry in column))
    if names := named(lambda entry: _other_players(entry.summary) != _other_players(best)):
        yield f"in the roles that are not ranked, the best played with other models than {names}."
    if rule not in ("source", "key", "field"):
        yield f"tasks were paired by their {rule}, since their sources differ or were not stored."
    if names := named(is_chosen):
        yield f"there is no test of the best against {names}: the results of one chose the tasks of the other."
    if names := named(lambda entry: is_settled(entry) and not (entry.paired or is_chosen(entry))):
        yield f"no scored task pairs with the best's for {names}, so there is no test. See --pair-by."
    if names := named(is_partial):
        fewest = min(entry.paired for _, entry in others if is_partial(entry))
        yield f"the best was compared with {names} only on the tasks that both have scored (as few as {fewest:,})."
    if names := named(lambda entry: _judges(entry.summary) != _judges(best)):
        yield f"the best has other judges than {names}. A judge that names no model is the eval's own."
    if names := named(lambda entry: entry.summary.rewards.keys() != best.rewards.keys()):
        yield f"the best has other rewards than {names}."


def _mixed_rows(rows: Iterable[Row]) -> Iterator[str]:
    """Warn of each row whose evals come from separate runs, and have different sampling settings."""
    for row in rows:
        first, *others = (entry.info.settings.get("sampling") for entry in row.entries.values())
        if (
            any(each != first for each in others)
            and len({each.folder.path for each in row.entries.values()}) > 1
        ):
            yield f"{row.name} has other sampling settings on some tasksets than on others."
