"""Loads a task, and describes it and its samples to the engine."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from inspect_ai._eval.task.util import task_run_dir
from inspect_ai._util import entrypoints

from vftui.core.child.channel import Channel, Json

from . import fingerprints, lookup, models, sandboxes, scores, seeding, unsupported
from .rollouts import Refusal

_CATALOGUE = "inspect_evals"
_BATCH_SAMPLES = 200
_LARGEST_METADATA_CHARS = 2000


class LoadedTask:
    """An Inspect task, with its samples by their positions."""

    def __init__(self, settings: Json, channel: Channel) -> None:
        self.name: str = settings["task"]
        file = self.name if self.name.endswith(".py") else self.name.rpartition("@")[0]
        self._file = Path(file) if file.endswith(".py") else None
        if self._file and _CATALOGUE.encode() not in self._file.read_bytes():
            _leave_out_the_catalogue()
        self.model = models.install(settings["models"], channel)
        sandboxes.install()
        seeding.make_repeatable(self.name.partition("/")[0])
        with fingerprints.templates_read() as self._templates:
            self.task = lookup.create_task(self.name, settings["args"])
        unsupported.check(self.task)
        self.samples: list[Any] = list(self.task.dataset)
        for position, sample in enumerate(self.samples):
            if sample.id is None:  # As Inspect numbers them.
                sample.id = position + 1
        if repeated := [
            id for id, count in Counter(str(each.id) for each in self.samples).items() if count > 1
        ]:
            raise Refusal(
                f"'{self.name}' has two samples with the id {repeated[0]!r:.80}. Give each its own."
            )

    def describe(self) -> Json:
        task = self.task
        # Inspect's clock would go on through a pause or an outage, so the engine's keeps these limits.
        seconds = min(filter(None, [task.time_limit, task.working_limit]), default=None)
        return {
            "code": fingerprints.code_of(self.name, self._file, task, self._templates),
            "epochs": task.epochs or 1,
            "max_samples": task.max_samples,
            "timeout": {"harness": seconds, "scoring": task.time_limit and task.time_limit / 2},
            "models": models.describe(task),
            "scores": scores.describe(task),
        }

    def batch(self, start: int) -> list[Json]:
        return [self._listed(sample) for sample in self.samples[start : start + _BATCH_SAMPLES]]

    def digest_of(self, sample: Any) -> str:
        return fingerprints.digest_of(sample, task_run_dir(self.task))

    def _listed(self, sample: Any) -> Json:
        text = (
            sample.input
            if isinstance(sample.input, str)
            else "\n\n".join(m.text for m in sample.input if m.text)
        )
        own = scores.plain(sample.metadata or {})
        return {
            "id": str(sample.id),
            "prompt": text,
            "target": sample.target,
            "choices": sample.choices,
            "metadata": {
                key: value for key, value in own.items() if len(json.dumps(value)) <= _LARGEST_METADATA_CHARS
            },
            "digest": self.digest_of(sample),
            **sandboxes.describe(self.task, sample),
        }


def _leave_out_the_catalogue() -> None:
    """Keep Inspect from importing every task of inspect-evals, which takes half of the worker's start."""
    find = entrypoints.entry_points
    entrypoints.entry_points = lambda **keys: [each for each in find(**keys) if each.name != _CATALOGUE]
