"""Reads the evals that a command line asks for: config files, tasksets by name, and flags."""

import re
from dataclasses import replace
from pathlib import Path

from vftui.config.base import FlagText
from vftui.config.evals.grid import expand
from vftui.config.evals.specs import EvalSpec
from vftui.config.reading.aliases import normalise, peek
from vftui.config.reading.file import ConfigFile
from vftui.config.reading.flags import merge, parse_arguments
from vftui.config.run import RUN_KEYS, RunConfig
from vftui.core.errors import InputError
from vftui.core.text import Json
from vftui.plugins.registry import short_name

_DATA_FILE = re.compile(r"\.(csv|tsv|tab|txt|jsonl?|xls[xm]?|ods|parquet|gz)\Z")
_MODEL_KEYS = ("model", "models", "client")


def evals_from_arguments(
    arguments: list[str], default_taskset: str | None = None, default_model: str | None = None
) -> list[EvalSpec]:
    sources = _read(arguments, default_taskset)
    for file, overrides in sources if default_model else ():
        if not {"model", "models", "evals"} & {*file.table, *overrides}:
            overrides["model"] = default_model
    return expand(sources)


def config_from_arguments(arguments: list[str]) -> RunConfig:
    """Read the config of a command that takes one eval, and refuse several."""
    spec, *others = evals_from_arguments(arguments)
    if others:
        raise InputError(
            f"this command takes one model and one taskset, but the config gives {1 + len(others)} evals. "
            "Pick a model with one -m, and leave out [[tasksets]] and [vary]."
        )
    return spec.config


def _read(arguments: list[str], default_taskset: str | None = None) -> list[tuple[ConfigFile, Json]]:
    """A config and its overrides for each file or taskset that is named."""
    parsed = parse_arguments(arguments)
    overrides = normalise(parsed.overrides)
    files = {word: ConfigFile.read(Path(word)) for word in parsed.config_files}
    names = [word for word in parsed.words if word not in files]
    if data := [name for name in names if _DATA_FILE.search(name.lower())]:
        raise InputError(
            f"{data[0]} is data, not a config. Run it with: vftui run dataset --taskset.path {data[0]} "
            "--taskset.prompt-field COLUMN -m MODEL"
        )
    if not parsed.words and not overrides.keys() & {"taskset", "tasksets", "id"}:
        if default_taskset is None:
            raise InputError("name a config file or a taskset: vftui run config.toml")
        overrides["taskset"] = {"id": default_taskset}
    files = _sharing_settings(files)
    first = next(iter(files.values()), ConfigFile())
    own = peek(first.table, "taskset.id")

    def takes_the_files_table(name: str) -> bool:
        """As in verifiers, `TASKSET @ CONFIG` is one eval. So it is if the file names no other taskset."""
        if own is None:
            return not first.table.keys() & {"tasksets", "evals"}
        return parsed.has_at_sign or short_name(name) == short_name(str(own))

    sources = []
    for word in parsed.words:
        if word not in files:
            dropped = () if takes_the_files_table(word) else ("taskset", "tasksets", "evals", "select")
            file = replace(
                first, table={key: value for key, value in first.table.items() if key not in dropped}
            )
            sources.append(
                (file, overrides | {"taskset": merge(overrides.get("taskset"), {"id": FlagText(word)})})
            )
        elif files[word] is not first or not any(map(takes_the_files_table, names)):
            sources.append((files[word], dict(overrides)))
    return sources or [(first, overrides)]


def _sharing_settings(files: dict[str, ConfigFile]) -> dict[str, ConfigFile]:
    """Give each file the keys of the whole run that another sets, and another's models if it names none."""
    tables = [file.table for file in files.values()]
    of_run = {key: table[key] for table in reversed(tables) for key in RUN_KEYS if key in table}
    models = {word: _model_keys(file.table) for word, file in files.items()}
    of_models = next(filter(None, models.values()), {})
    return {
        word: replace(file, table=of_run | ({} if models[word] else of_models) | file.table)
        for word, file in files.items()
    }


def _model_keys(table: Json) -> Json:
    """Return the keys that name the model, also from `[env.agent]`."""
    of_the_agent = {key: value for key in _MODEL_KEYS if (value := peek(table, f"env.agent.{key}"))}
    return {key: table[key] for key in _MODEL_KEYS if key in table} | of_the_agent
