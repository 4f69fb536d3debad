"""Reads a stored run's own config.toml again, with the flags of a resume or a rescoring, and adds models to it."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vftui.config.base import FlagText
from vftui.config.client import ADDRESS_KEYS
from vftui.config.evals.sharing import (
    UNSET,
    drop_address,
    pin_others,
    restore,
    settings_of,
    shared_values,
)
from vftui.config.evals.specs import EvalSpec, check_together, read_labels, with_variants
from vftui.config.reading.aliases import fold_agent, normalise, peek
from vftui.config.reading.file import ConfigFile
from vftui.config.reading.load import SavedRun, apply_overrides, check_config
from vftui.config.run import RUN_KEYS, RunConfig
from vftui.core.errors import InputError
from vftui.core.text import Json

_OF_A_MODEL = {"client", "sampling"}


@dataclass(frozen=True)
class _Entry:
    """One eval of the file."""

    table: Json
    labels: Json
    saved: SavedRun | None
    """None if adding its model was interrupted, so that the store lacks it."""

    @property
    def model(self) -> object:
        return self.labels.get("model_name") or self.table.get("model")

    def config(self, file: ConfigFile, flags: Json) -> RunConfig:
        return check_config(replace(file, table=copy.deepcopy(self.table)), flags, self.saved)


def load_saved(
    path: Path,
    overrides: Json,
    stored: Sequence[SavedRun],
    chosen: Collection[int] = (),
    new_models: Sequence[str] = (),
) -> list[EvalSpec]:
    """Every eval of a run, in the order of their ids, and then those of `new_models`.

    Overrides hold for the evals whose ids are `chosen`, or for all. Those of a client and its sampling hold only for
    the new models, if there are any.
    """
    file, flags = ConfigFile.read(path), normalise(copy.deepcopy(overrides))
    if not any(peek(each.config, "env") for each in stored):
        fold_agent(flags)
    if flags.keys() & {"vary", "models", "tasksets", "evals"} or isinstance(flags.get("model"), list):
        raise InputError(
            "a stored run keeps its tasksets and variants. Add a model with: vftui resume RUN --add-model M"
        )
    entries = _entries(file, stored)

    of_run = {key: value for key, value in flags.items() if key in RUN_KEYS}
    of_all = {key: value for key, value in flags.items() if not (new_models and key in _OF_A_MODEL)}

    def flags_of(eval_id: int, entry: _Entry) -> Json:
        return of_run if chosen and eval_id not in chosen else flags if entry.model in new_models else of_all

    flagged = [(entry, flags_of(eval_id, entry)) for eval_id, entry in enumerate(entries, 1)]
    _refuse_for_several(flagged)
    specs = [
        EvalSpec.of(entry.config(file, own), entry.labels | _shared(entry, own, flagged))
        for entry, own in flagged
    ]
    if varied := [key for spec in specs for key in spec.vary if peek(flags, key) is not None]:
        if new_models or not chosen:
            raise InputError(
                f"this run varies {varied[0]}, so a flag can set it only for some evals, as RUN:EVAL."
            )
        specs = with_variants(specs)
    templates = [entry for eval_id, entry in enumerate(entries, 1) if not chosen or eval_id in chosen]
    for model in dict.fromkeys(new_models):
        done = {(spec.taskset_name, spec.variant) for spec in specs if spec.model == model}
        for entry in templates:
            if (place := (entry.labels.get("taskset_name"), entry.labels.get("variant", ""))) not in done:
                done.add(place)
                specs.append(_with_model(file, entry, model, flags))
    check_together(specs)
    return specs


def _with_model(file: ConfigFile, entry: _Entry, model: str, flags: Json) -> EvalSpec:
    """An eval like `entry`'s, with another model and without what was its own model's."""
    shared, notices = entry.labels.get("shared", {}), list[str]()
    table = apply_overrides(copy.deepcopy(entry.table), {"model": FlagText(model)}, notices)
    restore(table, copy.deepcopy(shared))
    plain = replace(entry, table=table).config(file, {key: flags[key] for key in flags.keys() - _OF_A_MODEL})
    if peek(flags, "client.base_url") not in (None, plain.client.base_url):
        drop_address(table)
    config = replace(entry, table=table).config(file, flags)
    pin_others(config, plain)
    config.notices.extend(() if "client.price" in shared or config.client.price else notices)
    labels = {"name": None, "model_name": None, "shared": shared | shared_values(config, plain)}
    return EvalSpec.of(config, entry.labels | labels)


def _shared(entry: _Entry, flags: Json, flagged: list[tuple[_Entry, Json]]) -> Json:
    """The label `shared` after a resume: a flag is shared if every model gets it, and else becomes a model's own."""
    shared, before = dict(entry.labels.get("shared", {})), settings_of(entry.table)
    for key in settings_of({key: value for key, value in flags.items() if key not in (*RUN_KEYS, "model")}):
        with_it = {each.model for each, own in flagged if peek(own, key) is not None}
        if with_it != {each.model for each, _ in flagged}:
            shared.setdefault(key.replace("-", "_"), before.get(key.replace("-", "_"), UNSET))
        elif key != "client.price":
            shared.pop(key.replace("-", "_"), None)
    return {"shared": shared}


def _entries(file: ConfigFile, stored: Sequence[SavedRun]) -> list[_Entry]:
    shared = {key: value for key, value in file.table.items() if key != "evals"}
    tables = file.table.get("evals", [{}])
    if (
        not isinstance(tables, list)
        or len(tables) < len(stored)
        or not all(isinstance(t, dict) for t in tables)
    ):
        raise InputError(
            f"{file.path} should have one [[evals]] table for each of the run's {len(stored)} evals."
        )
    entries = []
    for at, table in enumerate(tables):
        labels = read_labels(table)
        saved = stored[at] if at < len(stored) else None
        entries.append(_Entry(shared | normalise(table), saved.labels if saved else labels, saved))
    return entries


def _refuse_for_several(flagged: list[tuple[_Entry, Json]]) -> None:
    """Refuse to give one name to several models, or one host's key or address to several hosts."""
    models = {entry.model for entry, flags in flagged if "model" in flags}
    hosts = {
        peek(entry.table, "client.base_url") or str(entry.table.get("model")).partition("/")[0]
        for entry, flags in flagged
        if any(peek(flags, f"client.{key}") is not None for key in ADDRESS_KEYS)
    }
    if len(models) > 1 or len(hosts) > 1:
        what = "models" if len(models) > 1 else "endpoints"
        raise InputError(
            f"this run has several {what}, and the flag would change them all. Name the model that it is for, as in "
            "`vftui resume RUN:MODEL`, or add another with --add-model."
        )
