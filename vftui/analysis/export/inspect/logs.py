"""One eval as an Inspect log: its header, and the two forms of file, a zip (`.eval`) and plain JSON."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from vftui.analysis.export.annotations import as_record
from vftui.analysis.export.inspect.messages import settings_of, time_of
from vftui.analysis.export.inspect.samples import REWARD, Bill, named_scores, sample_of, summary_of
from vftui.analysis.export.rows import origins
from vftui.analysis.results import summarise
from vftui.analysis.summary import Summary
from vftui.core.calls import ModelCall
from vftui.core.files import open_atomic
from vftui.core.secrets import shareable
from vftui.core.text import Json, content_key, json_line, present
from vftui.store import annotations
from vftui.store.filtering import filters
from vftui.store.filtering.fields import Fields
from vftui.store.filtering.filters import Filter
from vftui.store.reader import RunReader
from vftui.store.rows import StoredAttempt, TaskRow

_LOG_VERSION = 2
_USABLE_ID = re.compile(r"[^\x00-\x1f\\]{1,200}")
_NUMBER = re.compile(r"0|[1-9][0-9]{0,14}")


class EvalLog:
    """The log of the one eval that `reader` sees. It is written once, with one rollout in memory at a time."""

    def __init__(self, reader: RunReader, where: Filter | None) -> None:
        self._reader, self._where, self._run = reader, where, reader.info()
        [self._eval] = self._run.evals
        self._chosen = filters.select(Fields(reader, self._run), where)
        self._id = content_key([self._run.uid, self._eval.id, self._run.role, where and where.text])[:22]
        self._bill, self._epochs, self._written = Bill(), 1, 0
        self._ids: dict[str, int | str] = {}
        """The id of each sample so far, by its text."""

    @property
    def is_empty(self) -> bool:
        return next(self._reader.rollouts(self._chosen), None) is None

    @property
    def file_name(self) -> str:
        """As Inspect names a log, since it reads the task and the id from there."""
        created = datetime.fromtimestamp(self._run.created, UTC)
        task = re.sub(r"[^A-Za-z0-9]+", "-", self._eval.taskset)[:100]
        return f"{created:%Y-%m-%dT%H-%M-%S}-00-00_{task}_{self._id}.eval"

    def write_zip(self, file: BinaryIO) -> int:
        """Write a `.eval` file, and return the number of its samples."""
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as log, tempfile.TemporaryFile() as summaries:
            summaries.write(b"[")
            for sample in self._samples():
                log.writestr(f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json_line(sample))
                summaries.write(b"," * (self._written > 1) + json_line(summary_of(sample)))
            summaries.write(b"]")
            is_large = summaries.tell() > zipfile.ZIP64_LIMIT // 2
            summaries.seek(0)
            with log.open("summaries.json", "w", force_zip64=is_large) as member:
                shutil.copyfileobj(summaries, member)
            log.writestr("header.json", json_line(self._header()))
        return self._written

    def write_json(self, file: BinaryIO) -> int:
        """Write a `.json` file, and return the number of its samples."""
        # Inspect wants the header first, and that needs the samples' totals.
        with tempfile.TemporaryFile() as samples:
            for sample in self._samples():
                samples.write(b"," * (self._written > 1) + json_line(sample))
            samples.seek(0)
            file.write(json_line(self._header()).removesuffix(b"}\n") + b',"samples":[\n')
            shutil.copyfileobj(samples, file)
            file.write(b"]}\n")
        return self._written

    def _samples(self) -> Iterator[Json]:
        reader, task_id, sample_id = self._reader, None, None
        for row in reader.rollouts(self._chosen):
            with reader.snapshot():
                attempt = reader.attempt(row.id)
                calls = self._calls(attempt)
                notes = as_record(annotations.of_rollout(reader, row.id))
            self._bill.add(calls)
            if not row.counted:
                continue
            if row.task_id != task_id or sample_id is None:
                task_id, sample_id = row.task_id, self._new_id(attempt.task)
            self._epochs = max(self._epochs, row.number + 1)
            if calls or attempt.row.done:
                self._written += 1
                yield sample_of(attempt, sample_id, self._eval.config, Bill(calls), notes, self._run.created)

    def _calls(self, attempt: StoredAttempt) -> list[ModelCall]:
        """Those of every attempt at a rollout, since all were billed."""
        row, reader = attempt.row, self._reader
        earlier = reader.earlier_attempts(row.id) if row.attempt > 1 else []
        attempts = [*(reader.attempt(row.id, each.attempt) for each in earlier), attempt]
        traces = [stored.trace for each in attempts for stored in each.traces]
        return [call for trace in traces for call in (*trace.calls, *trace.judge_calls)]

    def _new_id(self, task: TaskRow) -> int | str:
        """The task's id at its source, or else its idx. No two samples of a log may have the same."""
        own = task.data.get("id")
        text = str(own) if isinstance(own, str | int) and _USABLE_ID.fullmatch(str(own)) else str(task.idx)
        while text in self._ids:
            text += f"#{task.idx}"
        self._ids[text] = int(text) if _NUMBER.fullmatch(text) else text
        return self._ids[text]

    def _header(self) -> Json:
        run, info = self._run, self._eval
        summary = summarise(self._reader, self._where, in_full=False)
        status = "success" if summary.status == "finished" else "started" if run.live else "cancelled"
        results = _results(summary)
        settings = settings_of(info.config.get("sampling") or {})
        vary = {key: shareable(key, value) for key, value in info.vary.items()}
        spec = present(
            eval_id=self._id,
            task_id=self._id,
            run_id=run.uid,
            created=time_of(run.created),
            task=info.taskset,
            task_args=vary,
            tags=list(run.tags),
            dataset={"name": info.taskset, "samples": len(self._ids), "sample_ids": list(self._ids.values())},
            model=info.model,
            model_generate_config=settings,
            config={"epochs": self._epochs, "fail_on_error": False},
            metadata={"vftui": origins(self._reader)(info.id) | {"vary": vary, "where": summary.where}},
            scorers=[
                {"name": each["name"], "metrics": [{"name": "inspect_ai/mean"}]} for each in results["scores"]
            ],
        )
        times = present(
            started_at=time_of(min(run.created, run.started)),
            completed_at=None if run.live else time_of(run.heartbeat),
        )
        return {
            "version": _LOG_VERSION,
            "status": status,
            "eval": spec,
            "plan": {"name": "plan", "steps": [{"solver": run.harness}], "config": settings},
            "results": results,
            "stats": times | self._bill.to_json(),
        }


def _results(summary: Summary) -> Json:
    """The mean of each score, and the task's own metrics where they are of the same rollouts."""
    means = named_scores(summary.mean, summary.rewards, summary.metrics)
    values: dict[str, dict[str, float | None]] = {name: {"mean": mean} for name, mean in means.items()}
    if REWARD in values and summary.ci95:
        values[REWARD]["ci95_low"], values[REWARD]["ci95_high"] = summary.ci95
    if (own := summary.run.evals[0].task_metrics) and not summary.where:
        for name, metrics in own.values.items():
            values[name] = metrics | values.get(name, {})
    scores = [
        {
            "name": name,
            "scorer": name,
            "metrics": {
                key: {"name": key, "value": each} for key, each in metrics.items() if each is not None
            },
        }
        for name, metrics in values.items()
    ]
    counts = summary.rollouts
    return {"total_samples": counts.total, "completed_samples": counts.scored, "scores": scores}


def write_folder(reader: RunReader, where: Filter | None, folder: Path) -> tuple[int, int]:
    """Write a log for each eval that has a rollout to export. Return the numbers of logs and of samples."""
    folder.mkdir(parents=True, exist_ok=True)
    counts = []
    for info in reader.info().evals:
        with RunReader(reader.folder.only([info.id])) as own:
            log = EvalLog(own, where)
            if not log.is_empty:
                with open_atomic(folder / log.file_name) as file:
                    counts.append(log.write_zip(file))
    return len(counts), sum(counts)
