"""An Inspect log, or a folder of them, as rollouts. Each log is an eval."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.text import one_line, to_json_text
from vftui.core.traces import scorers
from vftui.engine.importing.inspect_logs.evals import EvalReader
from vftui.engine.importing.inspect_logs.files import LogFile, is_a_log, logs_in
from vftui.engine.importing.keys import without_keys
from vftui.engine.importing.records import ImportedRollout, Source

_SHARDS = ".shards"


class InspectLog(Source):
    """Reads an Inspect log, or a folder of them."""

    tool = "Inspect"
    has_a_choice_of_rewards = True

    @classmethod
    def at(cls, path: Path) -> Self | None:
        return cls(path) if (any(logs_in(path)) if path.is_dir() else is_a_log(path)) else None

    def rollouts(self) -> Iterator[ImportedRollout]:
        files = self._latest() if self.path.is_dir() else [LogFile(self.path)]
        every = [EvalReader(file, self.notices, is_alone=len(files) == 1) for file in files]
        if not (logs := [log for log in every if log.has_samples]):
            raise InputError(
                every[0].why_empty if len(every) == 1 else f"no log in {self.path} holds a sample."
            )
        self.notices += [f"left out: {log.why_empty}" for log in every if not log.has_samples]
        self._choose_rewards(logs)
        _name_variants(logs)
        versions = {log.header.eval.packages.get("inspect_ai", "") for log in logs}
        self.version = ", ".join(sorted(filter(None, versions))) or None
        known: dict[tuple[str, str], str] = {}
        for log in logs:
            yield from log.rollouts()
            known |= {(log.header.eval.task, sample_id): key for sample_id, key in log.task_keys.items()}
        # These come last, since only a sample that ran in some log can say what its task asks.
        for log in logs:
            yield from log.missing(known)

    def _latest(self) -> list[LogFile]:
        """One log for each run of a task. A retry, a copy in another format and a new scoring keep its `task_id`."""
        files = {path: LogFile(path) for path in sorted(logs_in(self.path))}
        merged = {
            path.with_suffix(_SHARDS)
            for path, file in files.items()
            if file.header.status == "success" and path.with_suffix(_SHARDS).is_dir()
        }
        tries: dict[object, list[LogFile]] = {}
        for path, file in files.items():
            if merged.isdisjoint(path.parents):
                tries.setdefault(file.header.eval.task_id or path, []).append(file)
        latest = [max(each, key=_recency) for each in tries.values()]
        if left_out := len(files) - len(latest):
            self.notices.append(
                f"left out {count_of(left_out, 'log')} that a retry, a copy or a merged log repeats."
            )
        return latest

    def _choose_rewards(self, logs: list[EvalReader]) -> None:
        """Give each log the first of the user's names for the reward that belongs to one of its scorers."""
        for log in logs:
            log.asked = next((name for name in self.rewards if scorers.scorer_of(name, log.scorers)), None)
        names = list(dict.fromkeys(name for log in logs for name in log.scorers))
        self.refuse_unused_rewards([log.asked for log in logs], names)


def _recency(file: LogFile) -> tuple[bool, float, float]:
    return file.header.status == "success", file.header.eval.created or 0, file.path.stat().st_mtime


def _name_variants(logs: list[EvalReader]) -> None:
    """Name the logs of one model and task as variants, by the arguments and settings in which they differ."""
    groups: dict[tuple[str, str], list[EvalReader]] = {}
    for log in logs:
        groups.setdefault((log.header.eval.model, log.header.eval.task), []).append(log)
    for group in groups.values():
        tables = [log.settings for log in group]
        keys = dict.fromkeys(key for table in tables for key in table)
        differing = [key for key in keys if len({to_json_text(table.get(key)) for table in tables}) > 1]
        for log, table in zip(group, tables, strict=True):
            if vary := without_keys({key: table.get(key) for key in differing}):
                shown = (f"{key.partition('.')[2]}={one_line(str(each), 30)}" for key, each in vary.items())
                log.eval.spec |= {"vary": vary, "variant": ",".join(shown)}
