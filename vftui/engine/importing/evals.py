"""The evals of an imported run: their stored form, and how their means differ from the source's."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from vftui.analysis.summary import Summary
from vftui.config.evals.specs import MOST_EVALS
from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.core.formatting import count_of, score
from vftui.core.text import Json, one_line
from vftui.engine.importing.keys import register_keys, without_keys
from vftui.engine.importing.records import ImportedEval, ImportedRollout
from vftui.store.recorder import Recorder
from vftui.store.rows import AGENT, EvalInfo

UNKNOWN = "unknown"
"""Stands for the name of a model or a taskset that the source does not give."""


class StoredEval:
    """Gathers from an imported eval's rollouts what its stored row needs."""

    def __init__(self, eval_id: int, given: ImportedEval) -> None:
        self.id, self.given = eval_id, given
        self._roles: dict[str, str | None] = {}
        self._has_env = False
        self._splits_time = True
        register_keys(given.config)  # Before any rollout is stored, since one may quote a key.

    @property
    def model(self) -> str:
        return one_line(self.given.model or UNKNOWN, 1000)

    @property
    def taskset(self) -> str:
        return one_line(without_keys({"name": self.given.taskset or UNKNOWN})["name"], 1000)

    def note(self, rollout: ImportedRollout, recorders: list[Recorder]) -> None:
        for own, recorder in zip(rollout.traces, recorders, strict=False):
            self._roles[own.agent] = self._roles.get(own.agent) or (own.model and one_line(own.model, 1000))
            self._has_env = self._has_env or own.agent != AGENT or len(recorders) > 1
            trace = recorder.trace
            if trace.timing.running.duration and trace.calls and not trace.timing.model_seconds:
                self._splits_time = False

    def row(self, name: str) -> EvalInfo:
        """The eval as it is stored. Its config has only what readers need, and nothing is ever loaded from it."""
        given = self.given
        settings = _filled(
            {
                "model": self.model,
                "taskset": {"id": self.taskset},
                "sampling": without_keys(_filled(given.sampling)),
                "source": without_keys(_filled(given.config)),
            }
        )
        harness = {"id": one_line(given.harness or ""), "runtime": {"type": one_line(given.runtime or "")}}
        threshold = RunConfig.model_fields["pass_threshold"].default
        spec: Json = {"taskset_name": self.taskset, "splits_time": self._splits_time} | given.spec
        if self._has_env:
            spec["roles"] = {role: model or self.model for role, model in self._roles.items()}
            settings["env"] = {role: {"model": model} for role, model in spec["roles"].items()}
        config = settings | {"harness": harness, "pass_threshold": threshold}
        return EvalInfo(self.id, name, spec, config, settings, {})

    def how_means_differ(self, tool: str, summary: Summary) -> str:
        """A notice that gives the source's mean beside vftui's, or nothing if they agree."""
        given, errors, ours = self.given, summary.rollouts.errored, summary.mean
        has_zeros = given.counts_errors_as_zero and errors
        theirs = (
            summary.mean_errors_as_zero if given.reported_mean is None and has_zeros else given.reported_mean
        )
        if theirs is None or not math.isfinite(theirs):
            return ""
        if ours is not None and math.isclose(ours, theirs, rel_tol=1e-6, abs_tol=1e-9):
            return ""
        digits = next((n for n in range(3, 10) if score(ours, n) != score(theirs, n)), 3)
        here = "there is none" if ours is None else f"it is {score(ours, digits)}"
        zeros = (
            f"{tool} counts {count_of(errors, 'errored rollout')} as 0; here an error is outside the mean."
        )
        said = [f"the mean in {tool} is {score(theirs, digits)}, and here {here}.", has_zeros and zeros]
        return " ".join(each for each in (*said, given.mean_rule) if each)


class Evals:
    """The evals that an import has met so far, numbered in that order."""

    def __init__(self, tool: str) -> None:
        self._tool = tool
        self._found: dict[ImportedEval, StoredEval] = {}

    def of(self, rollout: ImportedRollout) -> StoredEval:
        if rollout.eval not in self._found:
            if len(self._found) == MOST_EVALS:
                raise InputError(
                    f"{rollout.where} begins another eval, and a run holds at most {MOST_EVALS}. Import fewer at once."
                )
            self._found[rollout.eval] = StoredEval(len(self._found) + 1, rollout.eval)
        return self._found[rollout.eval]

    def rows(self) -> list[EvalInfo]:
        """The evals as they are stored. Each is named by its model, and by whatever else tells it from the others."""
        evals = list(self._found.values())
        names = [each.model for each in evals]
        for parts in (
            [each.taskset for each in evals],
            [one_line(each.given.harness or UNKNOWN) for each in evals],
            [f"e{each.id}" for each in evals],
        ):
            counts, longer = (
                Counter(names),
                [f"{name},{part}" for name, part in zip(names, parts, strict=True)],
            )
            if len(set(longer)) > len(counts):
                names = [new if counts[old] > 1 else old for old, new in zip(names, longer, strict=True)]
        return [each.row(name) for each, name in zip(evals, names, strict=True)]

    def notices(self, summary: Summary) -> Iterator[str]:
        for stored, own in zip(self._found.values(), summary.each_eval, strict=True):
            if notice := stored.how_means_differ(self._tool, own):
                yield f"{own.run.evals[0].name}: {notice}" if summary.evals else notice


def _filled(table: Json) -> Json:
    """The table without what is unset or empty."""
    inner: dict[str, Any] = {
        key: _filled(each) if isinstance(each, dict) else each for key, each in table.items()
    }
    return {key: each for key, each in inner.items() if each not in (None, "", {}, [])}
