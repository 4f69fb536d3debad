"""One log as an eval: its settings, its reward, its own metrics, and what the user should know about it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice, product

from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.text import Json, one_line
from vftui.core.traces import scorers
from vftui.core.traces.task_metrics import TaskMetrics
from vftui.engine.importing.inspect_logs.events import sampling_of
from vftui.engine.importing.inspect_logs.files import LogFile
from vftui.engine.importing.inspect_logs.samples import SampleReader
from vftui.engine.importing.inspect_logs.shapes import LONE_SCORE, Sample, Stats, Tokens
from vftui.engine.importing.keys import register_keys
from vftui.engine.importing.records import ImportedEval, ImportedRollout, ImportedTask, ImportedTrace
from vftui.plugins.registry import INSPECT, short_name

MOST_MISSING = 1_000_000
"""The samples that one log may have planned and never run."""

_SHOWN = (
    "task_version",
    "task_file",
    "task_args",
    "solver",
    "solver_args",
    "config",
    "tags",
    "revision",
    "model_base_url",
    "model_args",
    "model_roles",
)
_MEAN_RULE = (
    "Inspect first makes one score of each sample's epochs, and counts a score that is an error here, "
    "such as that of a blocked reply."
)
_ENDINGS = {"error": "failed", "cancelled": "was cancelled", "started": "had not ended"}


class EvalReader:
    """Reads one log. What the user should know is added to `notices`, with the log's name unless it `is_alone`."""

    def __init__(self, file: LogFile, notices: list[str], is_alone: bool) -> None:
        self._file, self.header = file, file.header
        self._notices, self._name = notices, "the log" if is_alone else one_line(file.path.name)
        self.asked: str | None = None
        """The reward that the user has named."""
        self.task_keys: dict[str, str] = {}
        """`ImportedTask.id` for the id of each sample so far."""
        self._seen: set[tuple[str, int]] = set()
        self._places = {str(each): at for at, each in enumerate(self.header.eval.dataset.sample_ids)}
        self.has_samples, self._example = False, dict[str, Json]()
        """The first scores in which each scorer gave a value."""
        self._find_example_scores()
        self._metrics = TaskMetrics.of_inspect(
            [each.model_dump() for each in self.header.results.scores],
            rollouts=self.header.results.completed_samples,
            reported_by="Inspect",
        )
        self.eval = self._eval()

    @property
    def scorers(self) -> list[str]:
        return list(dict.fromkeys([*self._declared(), *self._example]))

    @property
    def settings(self) -> Json:
        """The settings in which two logs of one model and task usually differ."""
        tables = {"taskset.args": self.header.eval.task_args, "sampling": self.eval.sampling}
        return {f"{table}.{key}": each for table, values in tables.items() for key, each in values.items()}

    @property
    def why_empty(self) -> str:
        if self.header.eval.config.get("log_samples") is False:
            return f"{self._file.path} holds no samples, since Inspect ran with --no-log-samples."
        return f"{self._file.path} holds no samples{f': the eval {self._ending}' if self._ending else ''}."

    def rollouts(self) -> Iterator[ImportedRollout]:
        reward, counts, misfit = self._reward(), Counter[str](), None
        for where, sample in self._samples_with_retried_usage():
            read, sample_id = SampleReader(sample, self.header.eval.model, reward, where), str(sample.id)
            if (sample_id, sample.epoch) in self._seen:
                raise InputError(f"{where} repeats the id {sample_id!r:.80} in epoch {sample.epoch}.")
            self._seen.add((sample_id, sample.epoch))
            task = read.task(self._places.get(sample_id))
            task.id = self.task_keys.setdefault(sample_id, task.id)
            misfit = misfit or read.misfit
            counts.update(
                scored=bool(read.trace.rewards),
                edited="score_edits" in read.trace.info,
                invalidated=bool(sample.invalidation),
                tokens=sum(each.total_tokens for each in sample.model_usage.values()),
            )
            yield ImportedRollout(
                eval=self.eval,
                task=task,
                traces=[read.trace],
                where=where,
                number=sample.epoch - 1,
                is_unfinished=read.is_unfinished,
            )
        if misfit and not counts["scored"]:
            raise InputError(f"no sample of {self._file.path} has a reward: {misfit}. Give it with --reward.")
        own = self._metrics.values.get(reward or "") or self._metrics.values.get(f"{reward} (mean)", {})
        self.eval.reported_mean = own.get("accuracy", own.get("mean"))
        self._report(reward, counts)

    def missing(self, known: dict[tuple[str, str], str]) -> Iterator[ImportedRollout]:
        """The samples that an eval which did not finish never ran. `known` has the keys of other logs' tasks."""
        spec, epochs = self.header.eval, self.header.eval.config.get("epochs")
        if not self._ending:
            return
        epochs = epochs if isinstance(epochs, int) else 1
        count = (self.header.results.total_samples or len(self._places) * epochs) - len(self._seen)
        if max(count, epochs) > MOST_MISSING:
            raise InputError(
                f"{self._file.path} lacks over {MOST_MISSING:,} of its samples, which is the limit."
            )
        planned = ((each, epoch) for epoch, each in product(range(1, epochs + 1), self._places))
        for sample_id, epoch in islice((each for each in planned if each not in self._seen), max(0, count)):
            key = self.task_keys.get(sample_id) or known.get((spec.task, sample_id), sample_id)
            data = {"id": sample_id, "name": sample_id}
            yield ImportedRollout(
                eval=self.eval,
                task=ImportedTask(id=key, data=data, idx=self._places[sample_id], source=key),
                traces=[ImportedTrace(made_no_call=True)],
                where=str(self._file.path),
                number=epoch - 1,
                is_unfinished=True,
            )

    def _samples(self) -> Iterator[tuple[str, Sample]]:
        declared = self._declared()
        for where, sample in self._file.samples():
            if list(sample.scores) == [LONE_SCORE] and len(declared) == 1:
                sample.scores = {declared[0]: sample.scores[LONE_SCORE]}
            yield where, sample

    def _samples_with_retried_usage(self) -> Iterator[tuple[str, Sample]]:
        """The samples, with what failed tries used added to the last that was retried. Only the log's total has it."""
        rest, held = self.header.stats.model_copy(deep=True), None
        for where, sample in self._samples():
            _add(rest, sample, -1)
            if sample.error_retries:
                yield from [held] if held else ()
                held = where, sample
            else:
                yield where, sample
        if held:
            _add(held[1], rest, 1)
            yield held

    def _declared(self) -> list[str]:
        return list(dict.fromkeys(each.scorer or each.name for each in self.header.results.scores))

    def _find_example_scores(self) -> None:
        """Read samples until one shows what its scorers give, which is nearly always the first."""
        for _, sample in self._samples():
            self.has_samples = True
            for name, score in sample.scores.items():
                if scorers.first_value(self._example, name) is None:
                    self._example[name] = score
            if self._example and all(scorers.first_value(self._example, name) for name in self.scorers):
                return

    def _reward(self) -> str | None:
        """The name of the value that is the reward: the user's choice, or else the one that Inspect puts first."""
        headline = self.header.results.headline
        scorer = headline.scorer if headline.scorer in self.scorers else next(iter(self.scorers), None)
        if self.asked or scorer is None:
            return self.asked
        if (named := f"{scorer}/{headline.score}") in scorers.values_of(
            scorer, self._example.get(scorer, {})
        ):
            return named
        return scorers.first_value(self._example, scorer) or scorer

    def _eval(self) -> ImportedEval:
        spec, plan, metrics = self.header.eval, self.header.plan, self._metrics
        written, sandbox = self._file.raw["eval"], spec.sandbox
        if isinstance(sandbox, dict | list):
            sandbox = sandbox.get("type") if isinstance(sandbox, dict) else next(iter(sandbox), None)
        # `vftui table` ranks by this name, so it is the one that a run of the same task has.
        name = spec.task if "vftui" in spec.metadata else short_name(INSPECT + spec.task)
        # Headers are not shown, but an error may quote one.
        register_keys({"model": spec.model_generate_config, "plan": plan.config})
        return ImportedEval(
            taskset=spec.task,
            model=spec.model,
            harness=plan.steps[-1].solver.rpartition("/")[2] if plan.steps else None,
            runtime=sandbox if isinstance(sandbox, str) else None,
            sampling=sampling_of(spec.model_generate_config) | sampling_of(plan.config),
            config={name: written[name] for name in _SHOWN if written.get(name)}
            | {"log": self._file.path.name},
            mean_rule=_MEAN_RULE,
            spec={"taskset_name": one_line(name, 1000)}
            | ({"task_metrics": asdict(metrics)} if metrics.values else {}),
        )

    @property
    def _ending(self) -> str | None:
        ending, error = _ENDINGS.get(self.header.status), self.header.error
        return f"{ending} with {one_line(error.message)}" if ending and error else ending

    def _report(self, reward: str | None, counts: Counter[str]) -> None:
        name, say = self._name, self._notices.append
        values = [key for scorer, score in self._example.items() for key in scorers.values_of(scorer, score)]
        if reward is None:
            say(
                f"no sample of {name} has a score, so each counts as an error. `inspect score` can add scores."
            )
        elif not self.asked and (others := [each for each in values if each != reward]):
            say(
                f"{name} takes its reward from the value named {one_line(reward, 60)}. --reward chooses another: "
                f"{scorers.listed(others)}."
            )
        if self._ending:
            say(
                f"{name} is of an eval that {self._ending}. Samples that it did not finish count as unfinished."
            )
        if counts["edited"]:
            say(
                f"the scores of {count_of(counts['edited'], 'sample')} in {name} were edited, and the edits count."
            )
        if counts["invalidated"]:
            say(
                f"someone has marked {count_of(counts['invalidated'], 'sample')} in {name} as invalid. They count."
            )
        total = sum(each.total_tokens for each in self.header.stats.model_usage.values())
        if (apart := total - counts["tokens"]) > 0:
            say(
                f"the total of {name} has {count_of(apart, 'token')} that none of its samples has. "
                "They are not in this run's usage."
            )


def _add(to: Sample | Stats, added: Sample | Stats, times: int) -> None:
    for own, other in ((to.model_usage, added.model_usage), (to.role_usage, added.role_usage)):
        for name, tokens in other.items():
            own[name] = own.get(name, Tokens()).plus(tokens, times)
