"""A Harbor job's folder, or one trial's, as a source of rollouts."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from vftui.core.errors import InputError
from vftui.core.text import Json, content_key, one_line
from vftui.engine.importing.harbor_jobs.documents import (
    JobConfig,
    JobLock,
    JobResult,
    Place,
    TrialConfig,
    TrialResult,
)
from vftui.engine.importing.harbor_jobs.evals import Group, add_reported, eval_of, groups_of, stats_of
from vftui.engine.importing.harbor_jobs.files import Folder
from vftui.engine.importing.harbor_jobs.trial import ReadTrial, Trial, read_trial, reward_in
from vftui.engine.importing.keys import register_keys
from vftui.engine.importing.parsing import ShapeT
from vftui.engine.importing.records import ImportedRollout, ImportedTask, ImportedTrace, Source

_RESULT, _CONFIG, _LOCK = "result.json", "config.json", "lock.json"
_OF_A_TRIAL = ("trial.log", "agent", "verifier", "steps")


class HarborJob(Source):
    """Reads the folder of a Harbor job, or of one trial."""

    tool = "Harbor"
    has_a_choice_of_rewards = True

    @classmethod
    def at(cls, path: Path) -> Self | None:
        if path.name == _RESULT and path.is_file():
            path = path.parent
        if not path.is_dir():
            return None
        return cls(path) if _is_a_job(Folder(path)) or _is_a_trial(Folder(path)) else None

    def rollouts(self) -> Iterator[ImportedRollout]:
        folder = Folder(self.path)
        if _is_a_job(folder):
            job, config = _optional(folder, _RESULT, JobResult), _optional(folder, _CONFIG, JobConfig)
            lock, trials = _optional(folder, _LOCK, JobLock), list(self._trials_in(folder))
        else:
            job, config, lock, trials = JobResult(), JobConfig(), JobLock(), [_trial_in(folder)]
        self.version = lock.harbor.version
        for trial in trials:
            _register_keys(trial.config)
        groups, tasks = groups_of(trials, lock.trials, config), _tasks_of(trials, lock.trials)
        if not groups:
            raise InputError(f"{self.path} is a Harbor job with no trials in it.")
        keys, differences = self._reward_keys(trials), _Differences()
        for group in groups:
            own, key = eval_of(group), keys.get(group.config.task.source, "reward")
            if stats := stats_of(group, groups, job):
                add_reported(own, stats, config, key)
            for trial in group.trials:
                differences.add(trial, reading := read_trial(trial, key))
                if reading.is_unfinished and trial.result and own.counts_errors_as_zero:
                    own.mean_rule = "Harbor counts a cancelled trial as 0; here it is unfinished."
                yield ImportedRollout(
                    eval=own,
                    task=tasks[trial.config.task.place],
                    traces=[reading.trace],
                    where=str(trial.folder.path),
                    id=trial.result.id if trial.result else None,
                    is_unfinished=reading.is_unfinished,
                )
            for planned in group.never_begun():
                task, where = tasks[planned.task.place], folder.shown(_LOCK)
                yield ImportedRollout(
                    eval=own,
                    task=task,
                    traces=[ImportedTrace(made_no_call=True)],
                    where=where,
                    is_unfinished=True,
                )
        self.notices += [*differences.notices(), *_notices_on(job, groups)]

    def _trials_in(self, job: Folder) -> Iterator[Trial]:
        """A job's trials in the order that they began, which then numbers each task's rollouts."""
        trials = []
        for name in job.names():
            if (job.path / name).is_symlink() and (job.path / name).is_dir():
                raise InputError(
                    f"{job.shown(name)} is a link. Put a copy of its folder there, or remove it."
                )
            if _is_a_trial(job / name):
                trials.append(_trial_in(job / name))
        yield from sorted(trials, key=_start_of)

    def _reward_keys(self, trials: list[Trial]) -> dict[str | None, str]:
        """For each dataset, the key that the user names, or else the first if none is clearly the reward."""
        given: dict[str | None, list[Json]] = {}
        for trial in trials:
            if trial.result and trial.result.rewards:
                given.setdefault(trial.config.task.source, []).append(trial.result.rewards)
        keys: dict[str | None, str] = {}
        for dataset, every in given.items():
            if asked := [name for name in self.rewards if any(name in rewards for rewards in every)]:
                keys[dataset] = asked[0]
            elif not any(reward_in(rewards, "reward") for rewards in every):
                keys[dataset], *others = every[0]
                self.notices.append(
                    f"The verifiers give no key 'reward', so the first, '{one_line(keys[dataset])}', is the reward. "
                    f"--reward chooses another: {one_line(', '.join(others))}."
                )
        offered = dict.fromkeys(name for every in given.values() for rewards in every for name in rewards)
        self.refuse_unused_rewards(keys.values(), list(offered))
        return keys


class _Differences:
    """Counts where the run differs from the job."""

    def __init__(self) -> None:
        self._now_errors, self._now_scored = Counter[str](), Counter[str]()
        self._problems: list[str] = []

    def add(self, trial: Trial, reading: ReadTrial) -> None:
        self._problems += reading.problems
        if (result := trial.result) is None or reading.is_unfinished or not result.rewards:
            return
        if (error := reading.trace.error) and result.reward_valid is not False:
            self._now_errors[error.type] += 1
        elif not error and result.reward_valid is False:
            found = (stage.exception_info for stage in result.stages if stage.exception_info)
            self._now_scored[next((each.exception_type for each in found), "no exception")] += 1

    def notices(self) -> Iterator[str]:
        if self._now_errors:
            yield (
                "Harbor counts the rewards of some trials that are errors here, since the failure was not the "
                f"model's: {_listed(self._now_errors)}."
            )
        if self._now_scored:
            yield f"Harbor's mean leaves out some trials that are scored here: {_listed(self._now_scored)}."
        if self._problems:
            yield (
                f"Some transcripts or logs are incomplete, with their scores kept. Files not read: "
                f"{len(self._problems)}, each named in its rollout's info. The first: {self._problems[0]}"
            )


def _register_keys(config: TrialConfig) -> None:
    for part in filter(None, (config.agent, config.user_agent, config.environment, config.verifier)):
        register_keys({"kwargs": part.arguments, "env": part.env})


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{one_line(name)} ({count})" for name, count in counts.most_common())


def _notices_on(job: JobResult, groups: list[Group]) -> Iterator[str]:
    found = sum(len(group.trials) + len(list(group.never_begun())) for group in groups)
    if job.n_total_trials > found:
        yield f"The job has {job.n_total_trials} trials, but its folder names only {found}. The rest are in no count."
    if job.stats.n_retries > 0:
        yield f"Harbor keeps only a trial's last try. The tokens of earlier ones ({job.stats.n_retries}) are unknown."
    if any(group.config.user_agent for group in groups):
        yield "The simulated user's own transcripts and tokens are left out, as they are from Harbor's totals."
    keys = Counter(group.stats_key for group in groups if group.stats_key)
    for key in (key for key, count in keys.items() if count > 1):
        yield f"Harbor's figures for {one_line(key)} pool {keys[key]} models or settings. Here each is an eval."


def _is_a_job(folder: Folder) -> bool:
    if not (folder.has(_RESULT) or folder.has(_CONFIG)):
        return False
    return folder.has("job.log") or (
        not any(map(folder.has, _OF_A_TRIAL)) and any(_is_a_trial(folder / name) for name in folder.names())
    )


def _is_a_trial(folder: Folder) -> bool:
    """Whether a folder is a trial's. An archive may have dropped its logs, but not the `__` in its name."""
    if not (folder.has(_RESULT) or folder.has(_CONFIG)):
        return False
    return any(map(folder.has, _OF_A_TRIAL)) or "__" in folder.path.absolute().name


def _optional(folder: Folder, name: str, kind: type[ShapeT]) -> ShapeT:
    try:
        return folder.model(name, kind) if folder.has(name) else kind()
    except InputError as error:
        raise InputError(f"{error} Mend it, or move it away to import the trials without it.") from None


def _trial_in(folder: Folder) -> Trial:
    try:
        # A kill can leave an empty result, and Harbor too takes that for a trial that did not end.
        if folder.has(_RESULT) and folder.find(_RESULT)[1]:
            result = folder.model(_RESULT, TrialResult)
            return Trial(folder, result.config, result)
    except InputError as error:
        raise InputError(f"{error} Mend it, or move it away to import the trial as unfinished.") from None
    try:
        return Trial(folder, folder.model(_CONFIG, TrialConfig), None)
    except InputError as error:
        raise InputError(f"{error} Mend it, or move the trial's folder away.") from None


def _start_of(trial: Trial) -> float:
    started = trial.result and trial.result.started_at
    return started.timestamp() if started else float("inf")


def _tasks_of(trials: list[Trial], planned: list[TrialConfig]) -> dict[Place, ImportedTask]:
    """The job's tasks by their places. Only a result has a task's own name and checksum, and none has its prompt."""
    tasks: dict[Place, ImportedTask] = {}
    ended = [(trial.config, trial.result) for trial in trials if trial.result]
    for config, result in (*ended, *((each, None) for each in (*(t.config for t in trials), *planned))):
        if (place := config.task.place) not in tasks:
            name = result.task_name if result else config.task.listed_as
            checksum = result and result.task_checksum
            tasks[place] = ImportedTask(
                id=content_key(place),
                data={"name": name, "harbor_checksum": checksum},
                source=content_key(["harbor", checksum or name]),
            )
    by_dataset = Counter[str | None]()
    datasets = {config.task.place: config.task.source for config in (*planned, *(t.config for t in trials))}
    for place, task in sorted(tasks.items(), key=lambda item: item[1].data["name"]):
        task.idx = by_dataset[datasets[place]]
        by_dataset[datasets[place]] += 1
    return tasks
