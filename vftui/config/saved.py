"""Reads a stored run's own config.toml again, with the flags of a resume or a rescoring, and adds models to it."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vftui.config.aliases import normalise, peek
from vftui.config.base import FlagText, read_value
from vftui.config.evals import EvalSpec, check_together, with_variants
from vftui.config.flags import put
from vftui.config.grid import ADDRESS_KEYS
from vftui.config.load import ConfigFile, SavedRun, check_config, laid_over
from vftui.config.run import RUN_KEYS
from vftui.core.errors import InputError
from vftui.core.text import Json

_OF_A_MODEL = ("client", "sampling")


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
    if flags.keys() & {"vary", "models", "tasksets", "evals"} or isinstance(flags.get("model"), list):
        raise InputError(
            "a stored run keeps its tasksets and variants. Add a model with: vftui resume RUN --add-model M"
        )
    entries = _entries(file, stored)

    def load(table: Json, labels: Json, saved: SavedRun | None, own_flags: Json) -> EvalSpec:
        return EvalSpec.of(check_config(replace(file, table=copy.deepcopy(table)), own_flags, saved), labels)

    def is_new(table: Json, labels: Json) -> bool:
        return (labels.get("model_name") or table.get("model")) in new_models

    of_run = {key: value for key, value in flags.items() if key in RUN_KEYS}
    of_all = {key: value for key, value in flags.items() if not (new_models and key in _OF_A_MODEL)}
    specs, changed = [], []
    for eval_id, (table, labels, saved) in enumerate(entries, 1):
        own_flags = of_run if chosen and eval_id not in chosen else flags if is_new(table, labels) else of_all
        specs.append(load(table, labels, saved, own_flags))
        changed += [(table, labels, own_flags)] if own_flags is not of_run else []
    _refuse_for_several(changed)

    templates = [entry for eval_id, entry in enumerate(entries, 1) if not chosen or eval_id in chosen]
    for model in dict.fromkeys(new_models):
        done = {(spec.taskset_name, spec.variant) for spec in specs if spec.model == model}
        for table, labels, saved in templates:
            if (place := (labels.get("taskset_name"), labels.get("variant", ""))) not in done:
                done.add(place)
                own: Json = {"model": FlagText(model)}
                for key, value in labels.get("shared", {}).items():
                    put(own, key, value)
                table = laid_over(copy.deepcopy(table), own, notices := list[str]())
                specs.append(load(table, labels | {"name": None, "model_name": None}, saved, flags))
                specs[-1].config.notices.extend(notices)
    if any(peek(flags, key) is not None for spec in specs for key in spec.vary):
        specs = with_variants(specs)
    check_together(specs)
    return specs


def _entries(file: ConfigFile, stored: Sequence[SavedRun]) -> list[tuple[Json, Json, SavedRun | None]]:
    """Each eval's table and labels. The file has more than the store if adding a model was interrupted."""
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
        labels = {key: read_value(value, Any, key) for key, value in table.pop("labels", {}).items()}
        saved = stored[at] if at < len(stored) else None
        entries.append((shared | normalise(table), saved.labels if saved else labels, saved))
    return entries


def _refuse_for_several(changed: list[tuple[Json, Json, Json]]) -> None:
    """Refuse to give one name to several models, or one host's key or address to several hosts."""
    models = {
        labels.get("model_name") or table.get("model") for table, labels, flags in changed if "model" in flags
    }
    hosts = {
        peek(table, "client.base_url") or str(table.get("model")).partition("/")[0]
        for table, _, flags in changed
        if any(peek(flags, f"client.{key}") is not None for key in ADDRESS_KEYS)
    }
    if len(models) > 1 or len(hosts) > 1:
        what = "models" if len(models) > 1 else "endpoints"
        raise InputError(
            f"this run has several {what}, and the flag would change them all. Name the model that it is for, as in "
            "`vftui resume RUN:MODEL`, or add another with --add-model."
        )
