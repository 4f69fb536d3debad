"""Finds a traces.jsonl and the config beside it, and reads it a line at a time."""

import codecs
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Self

import tomli

from vftui.config.reading.file import MAX_CONFIG_BYTES
from vftui.core.errors import EnvError, Error, InputError
from vftui.core.formatting import count_of
from vftui.core.text import Json, TooDeep, content_key, exact_json, flatten, is_too_deep
from vftui.engine.importing.parsing import checked
from vftui.engine.importing.records import ImportedRollout, ImportedTask, Source
from vftui.engine.importing.verifiers_traces.evals import EnvEval
from vftui.engine.importing.verifiers_traces.lines import EpisodePart, TracePart
from vftui.engine.importing.verifiers_traces.traces import imported_trace, task_data

TRACES, V0_RESULTS = "traces.jsonl", "results.jsonl"
_LONGEST_LINE = 1 << 30


class VerifiersTraces(Source):
    """Reads a traces.jsonl of verifiers."""

    tool = "verifiers"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._evals: list[EnvEval] = []
        """The one that was last used comes first."""
        self._config: Json = {}

    @classmethod
    def at(cls, path: Path) -> Self | None:
        if path.is_dir():
            found = (path / name for name in (TRACES, V0_RESULTS) if (path / name).is_file())
            return next(map(cls, found), None)
        return cls(path) if path.suffix.lower() in (".jsonl", ".ndjson") else None

    def rollouts(self) -> Iterator[ImportedRollout]:
        self._config = _config_beside(self.path)
        count, versions, is_of_training = 0, dict[str, None](), False
        for where, line in _lines(self.path):
            episode = _episode(line, where)
            versions |= dict.fromkeys(each.version for each in episode.traces if each.version)
            is_of_training |= isinstance(run := line.get("run"), dict) and run.get("type") == "train"
            count += 1
            yield self._rollout(episode, where)
        self.version = ", ".join(versions) or None
        if is_of_training:
            self.notices.append(
                "these rollouts are of a training run, so one mean may span several of its steps."
            )
        self._note_missing(count)

    def _rollout(self, episode: EpisodePart, where: str) -> ImportedRollout:
        task = episode.task or next((each.task for each in episode.traces), None)
        if task is None:
            raise InputError(f"{where} is an episode with no task. Remove the line.")
        own, idx = self._eval_of(episode, task.type), task.data.get("idx")
        own.add(episode)
        in_order = sorted(episode.traces, key=lambda each: each.timing.boot.start)
        return ImportedRollout(
            eval=own.imported,
            task=ImportedTask(
                id=content_key(task.data),
                data=task_data(task.data),
                idx=idx if type(idx) is int else None,
                type=task.type,
            ),
            traces=[imported_trace(each, task.data) for each in in_order],
            where=where,
            id=episode.id,
            error=_error_of(episode),
            needs_a_reward=False,
        )

    def _eval_of(self, episode: EpisodePart, task_type: str) -> EnvEval:
        """The eval that an episode fits, or a new one. A file may be joined from several, which are never pooled."""
        if own := next((each for each in self._evals if each.fits(episode)), None):
            self._evals.remove(own)
        else:
            own = EnvEval(episode.env, task_type, self._config)
        self._evals.insert(0, own)
        return own

    def _note_missing(self, count: int) -> None:
        """Add a notice if the config asks for more rollouts than the file has. That is the only sign of a stop."""
        config = flatten(self._config)
        tasks, each = config.get("select.limit") or config.get("num_tasks"), config.get("num_rollouts")
        if isinstance(tasks, int) and isinstance(each, int) and count < tasks * each:
            self.notices.append(
                f"the config asks for up to {count_of(tasks * each, 'rollout')}, and the file has {count:,}. "
                "If verifiers was stopped, the mean is of those that ended first."
            )


def _error_of(episode: EpisodePart) -> Error | None:
    """The error of the env's own code, if it had one. The episode's list also has those of earlier tries."""
    has_a_cause = any(each.has_failed for each in episode.traces)
    if episode.ok or (has_a_cause and not episode.errors):
        return None
    if not episode.errors:
        return Error(EnvError.__name__, "verifiers says that the episode failed, and gives no error")
    error = episode.errors[-1].as_error()
    if error.type != EnvError.__name__:
        error.type, error.message = EnvError.__name__, f"{error.type}: {error.message}"
    return error


def _lines(path: Path) -> Iterator[tuple[str, Json]]:
    with path.open("rb") as file:
        for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE), b""), 1):
            where = f"{path}, line {number:,}"
            if len(line) == _LONGEST_LINE:
                raise InputError(
                    f"{where} is over {_LONGEST_LINE >> 30} GB long, which is too long for a rollout."
                )
            if (line := line.removeprefix(codecs.BOM_UTF8)).strip():
                yield where, _parsed(line, where, is_cut=number > 1 and not line.endswith(b"\n"))


def _parsed(line: bytes, where: str, is_cut: bool) -> Json:
    try:
        value = exact_json(line.decode())
    except TooDeep as error:
        raise InputError(f"{where} is {error}. Remove the line, or flatten its data.") from None
    except ValueError as error:
        if is_cut:
            raise InputError(
                f"{where} is cut off, as when verifiers is killed or is still writing. "
                "Remove that last line to import the others."
            ) from None
        if isinstance(error, UnicodeDecodeError):
            raise InputError(f"{where} is not UTF-8 text. Give the file as verifiers wrote it.") from None
        detail = (
            f"{error.msg} at column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
        )
        raise InputError(f"{where} is not JSON ({detail}). Each line must be one whole rollout.") from None
    if not isinstance(value, dict):
        raise InputError(f"{where} is not a JSON object. Each line must be one whole rollout.")
    return value


def _episode(line: Json, where: str) -> EpisodePart:
    """Read a line as an episode. A trace of verifiers 0.2 becomes an episode of one trace."""
    if "traces" in line:
        return checked(EpisodePart, line, where)
    if "nodes" in line:
        trace = checked(TracePart, line, where)
        return EpisodePart(id=trace.id, ok=not trace.has_failed, traces=[trace])
    if {"completion", "reward"} <= line.keys():
        raise InputError(
            f"{where} is a result of verifiers' v0 API, which cannot be imported. Only a {TRACES} can. "
            "To run that environment here, use the legacy taskset."
        )
    raise InputError(f"{where} is not a trace or an episode of verifiers: it has no `nodes` or `traces`.")


def _config_beside(traces: Path) -> Json:
    """The config that verifiers saved beside its traces. A renamed file may be of another run, and gets none."""
    folder = traces.parent
    saved = [*sorted(folder.glob("configs/resolved/*.json")), folder / "config.toml"]
    path = next((each for each in saved if each.is_file()), None)
    if path is None or traces.name != TRACES:
        return {}
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise ValueError(f"it is over {MAX_CONFIG_BYTES >> 20} MB")
        text = path.read_text("utf-8-sig")
        config: Any = exact_json(text) if path.suffix == ".json" else tomli.loads(text)
        if not isinstance(config, dict) or is_too_deep(config):
            raise ValueError("it is no table of settings")
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"cannot read {path}: {error}. Mend it, or move it away to import without it."
        ) from None
    return config
