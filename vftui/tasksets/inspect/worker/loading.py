"""Loads a task, and describes it and its samples to the engine."""

import hashlib
import json
import sys
from collections import Counter
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from vftui.core.child.channel import Channel, Json

from . import chance, lookup, models, obstacles, sandboxes, scores
from .rollouts import Refusal

_BATCH_SAMPLES = 200
_LARGEST_METADATA_CHARS = 2000


class LoadedTask:
    """An Inspect task, with its samples by their positions."""

    def __init__(self, settings: Json, channel: Channel) -> None:
        self.name: str = settings["task"]
        self.model = models.install(settings["models"], channel)
        sandboxes.install()
        chance.make_repeatable()
        self.task = lookup.create_task(self.name, settings["args"])
        obstacles.check(self.task)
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
            "code": self._code(),
            "epochs": task.epochs or 1,
            "max_samples": task.max_samples,
            "timeout": {"harness": seconds, "scoring": task.time_limit and task.time_limit / 2},
            "models": models.describe(task),
            "scores": scores.describe(task),
        }

    def batch(self, start: int) -> list[Json]:
        return [self._listed(sample) for sample in self.samples[start : start + _BATCH_SAMPLES]]

    def _listed(self, sample: Any) -> Json:
        text = (
            sample.input
            if isinstance(sample.input, str)
            else "\n\n".join(m.text for m in sample.input if m.text)
        )
        own = _plain(sample.metadata or {})
        return {
            "id": str(sample.id),
            "prompt": text,
            "target": sample.target,
            "choices": sample.choices,
            "metadata": {
                key: value for key, value in own.items() if len(json.dumps(value)) <= _LARGEST_METADATA_CHARS
            },
            "digest": digest_of(sample),
            **sandboxes.describe(self.task, sample),
        }

    def _code(self) -> str:
        """What decides how a sample is solved and scored, so that a resume can tell if it has changed."""
        package = self.name.partition("/")[0]
        file = self.name if self.name.endswith(".py") else self.name.rpartition("@")[0]
        if file.endswith(".py"):
            source, own = Path(file), {Path(file)}
            home = source.parent
        else:
            source, own = Path(getattr(sys.modules.get(package), "__file__", None) or sys.prefix), set()
            home = source.parent
        for module in list(sys.modules.values()):
            path = Path(vars(module).get("__file__") or "/") if hasattr(module, "__dict__") else Path("/")
            if path.is_relative_to(home) and path.suffix == ".py" and not _is_installed(path):
                own.add(path)
        parts = [f"{self.task.name} {self.task.version}", f"inspect-ai {metadata.version('inspect-ai')}"]
        if own:
            content = b"".join(
                sorted(hashlib.sha256(path.read_bytes()).digest() for path in own if path.is_file())
            )
            return ", ".join([*parts, f"files {hashlib.sha256(content).hexdigest()[:12]}"])
        points = metadata.entry_points(group="inspect_ai")
        found = {
            f"{p.dist.name} {p.dist.version}"
            for p in points
            if p.dist and p.module.partition(".")[0] == package
        }
        return ", ".join([*parts, *sorted(found)])


def digest_of(sample: Any) -> str:
    fields = _plain(dict(sample))
    for message in fields["input"] if isinstance(fields["input"], list) else ():
        del message["id"]  # Inspect makes one up at each load.
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:32]


def _plain(value: Any) -> Any:
    """JSON that is the same in each process. An object with no JSON form stands as the name of its type."""
    return to_jsonable_python(
        value, bytes_mode="base64", inf_nan_mode="strings", fallback=lambda item: f"<{type(item).__name__}>"
    )


def _is_installed(path: Path) -> bool:
    return (
        "site-packages" in path.parts
        or path.is_relative_to(sys.base_prefix + "/lib")
        or (path.is_relative_to(Path(__file__).parents[3]))
    )
