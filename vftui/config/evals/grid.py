"""Expands a config's models, tasksets and varied keys into one eval for each combination."""

import copy
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from vftui.config.base import read_value
from vftui.config.client import ADDRESS_KEYS
from vftui.config.evals.sharing import UNSET, drop_address, pin_others, shared_values
from vftui.config.evals.specs import EvalSpec, check_count, check_together, read_labels, with_variants
from vftui.config.plugins import TasksetConfig
from vftui.config.reading.aliases import normalise, peek, take
from vftui.config.reading.file import ConfigFile
from vftui.config.reading.flags import merge, put, with_lists
from vftui.config.reading.load import apply_overrides, check_config, fold_lone_agent, to_table
from vftui.config.run import RUN_KEYS, RunConfig
from vftui.core.errors import InputError
from vftui.core.text import Json, TooDeep, flatten, is_too_deep
from vftui.plugins import registry
from vftui.plugins.loading import type_argument

_EXAMPLES = {"models": 'model = "NAME"', "tasksets": 'id = "gsm8k"', "evals": 'model = "NAME"'}


@dataclass(frozen=True)
class _Entry:
    """One table of `[[models]]`, `[[tasksets]]` or `[[evals]]`, as keys of a config."""

    table: Json = field(default_factory=dict)
    labels: Json = field(default_factory=dict)
    place: str = ""
    """Such as `models.1`, for error messages. Empty if it came from a flag."""


def expand(sources: list[tuple[ConfigFile, Json]]) -> list[EvalSpec]:
    """The evals of some configs, each with its overrides. Raises InputError."""
    if any(is_too_deep([file.table, overrides]) for file, overrides in sources):
        raise InputError(f"a setting is {TooDeep()}.")
    found = [(file, spec) for file, overrides in sources for spec in _Grid(file, overrides).evals()]
    specs = with_variants([spec for _, spec in found])
    if sources[1:]:
        specs = _named_after_files(specs, [file.path.stem if file.path else "" for file, _ in found])
    if len({spec.taskset for spec in specs}) > 1:
        specs = [replace(spec, taskset_name=spec.taskset) for spec in specs]
    check_together(specs)
    return specs


class _Grid:
    """One config's evals. From the weakest to the strongest: its own keys, a taskset's, a model's, flags, `vary`."""

    def __init__(self, file: ConfigFile, overrides: Json) -> None:
        self._file, self._table = file, copy.deepcopy(file.table)
        self._flags = normalise(copy.deepcopy(overrides))
        self._fold_lone_agent()
        self._vary = self._take_vary()
        self._listed = self._take_entries("evals")
        self._tasksets = self._take_tasksets()
        self._models = self._take_models()
        if any(each.labels for each in self._listed) and (
            self._vary or self._models[0].table or "model" in self._flags
        ):
            raise InputError(
                f"{file.path} lists its evals one by one, so it takes no -m or --vary. "
                "Use the config that it was made from, or `vftui resume RUN --add-model M`."
            )

    def evals(self) -> Iterator[EvalSpec]:
        sizes = [len(self._listed), len(self._tasksets), len(self._models), *map(len, self._vary.values())]
        check_count(math.prod(sizes))
        for listed, taskset, model in product(self._listed, self._tasksets, self._models):
            for values in product(*self._vary.values()):
                vary = dict(zip(self._vary, values, strict=True))
                config = self._config([listed, taskset], model, vary)
                labels = listed.labels | taskset.labels | model.labels | ({"vary": vary} if vary else {})
                if self._models[1:] or model.place:
                    labels["shared"] = self._share(config, [listed, taskset], model, vary)
                yield EvalSpec.of(config, labels)

    def _fold_lone_agent(self) -> None:
        """Rewrite `[env.agent]` early if all evals share a taskset and an env, so that `env.agent.model` is `-m`."""
        layers = [self._table, self._flags]
        varied = [_varied_keys(layer.get("vary", {})) for layer in layers]
        keys = {key for layer in (*layers, *varied) for key in layer} - {"taskset", "env"}
        keys |= {key for each in varied for key in each}
        if keys & {"tasksets", "evals", "taskset", "taskset.id", "env", "env.id"}:
            return
        models = self._table.get("models")
        if any(peek(entry, "env.id") for entry in (models if isinstance(models, list) else ())):
            return
        tables = [{key: _table_of(key, 0) for key in each} for each in varied]
        if fold_lone_agent([*layers, *tables[0].values(), *tables[1].values()], self._file.folder):
            for layer, values, folded in zip(layers, varied, tables, strict=True):
                layer["vary"] = {next(iter(flatten(folded[key]))): values[key] for key in values}

    def _config(self, entries: list[_Entry], model: _Entry, vary: Json) -> RunConfig:
        table, flags, notices = copy.deepcopy(self._table), copy.deepcopy(self._flags), list[str]()
        layers = [replace(entry, table=copy.deepcopy(entry.table)) for entry in (*entries, model)]
        varied = [_table_of(key, copy.deepcopy(value)) for key, value in vary.items()]
        fold_lone_agent([table, *(entry.table for entry in layers), flags, *varied], self._file.folder)
        for entry in layers:
            if address := peek(entry.table, "client.base_url"):
                # One host's key must not go to another. One beside no address or model is for all.
                if peek(table, "client.base_url") != address and (
                    peek(table, "client.base_url") or "model" in table
                ):
                    drop_address(table)
                notices += self._keep_own_address(entry, flags)
            table = apply_overrides(table, entry.table, notices)
        for each in varied:
            flags = apply_overrides(flags, each, [])
        places = [entry.place for entry in (model, *entries) if entry.place]
        try:
            config = check_config(replace(self._file, table=table), flags, places=places)
        except InputError as error:
            raise InputError("\n".join(map(self._located, str(error).split("\n")))) from None
        config.notices.extend(notices)
        return config

    def _keep_own_address(self, entry: _Entry, flags: Json) -> list[str]:
        """Among several models, drop the client's flags for one that has its own address. Returns notices."""
        is_other_host = peek(flags, "client.base_url") not in (None, peek(entry.table, "client.base_url"))
        keys = [key for key in ADDRESS_KEYS if is_other_host or peek(entry.table, f"client.{key}")]
        dropped = [key for key in keys if self._models[1:] and take(flags, f"client.{key}")]
        return [
            f"--client.{key} is not used for {entry.place}, which has its own endpoint." for key in dropped
        ]

    def _located(self, problem: str) -> str:
        """Point a problem at the config file if it is about a varied key from there, which is set as a flag is."""
        key = problem.removeprefix("--").partition(":")[0]
        return (
            f"{self._file.where(f'vary.{key}')}vary.{problem[2:]}" if key in self._varied_in_file else problem
        )

    def _share(self, config: RunConfig, entries: list[_Entry], model: _Entry, vary: Json) -> Json:
        """Return what the model's own table has changed, as it was before. Its judges keep the shared endpoint."""
        has_own_keys = bool(model.table.keys() - {"model"})
        plain = self._config(entries, _Entry({"model": config.model}), vary) if has_own_keys else config
        pin_others(config, plain)
        # A price beside no model is for all of them.
        is_for_all = not self._table.get("model") or peek(self._flags, "client.price")
        price = to_table(plain.client).get("price", UNSET) if is_for_all else UNSET
        return shared_values(config, plain) | {"client.price": price}

    def _take_vary(self) -> dict[str, list[Any]]:
        in_file, in_flags = (_varied_keys(layer.pop("vary", {})) for layer in (self._table, self._flags))
        if both := [key for key in in_flags if peek(self._flags, key) is not None]:
            raise InputError(f"--{both[0]} sets one value, and --vary gives several. Keep one.")
        vary = {key: values for key, values in in_file.items() if peek(self._flags, key) is None} | in_flags
        self._varied_in_file = vary.keys() - in_flags.keys()
        for key, listed in (("model", "models"), ("taskset", "tasksets"), ("taskset.id", "tasksets")):
            if key in vary and listed in self._table:
                raise InputError(f"{key} is varied, and [[{listed}]] gives several too. Keep one.")
            if key in vary:
                (self._flags if key in in_flags else self._table)[listed] = vary.pop(key)
        _refuse_run_keys({key.partition(".")[0]: {} for key in vary}, "cannot vary")
        return vary

    def _take_entries(self, key: str, id_key: str = "") -> list[_Entry]:
        """Take out a list of tables. A flag can change an entry, as `--models.0.name` does, or give the whole list."""
        if key not in self._table and key not in self._flags:
            return [_Entry()]
        listed = self._table.pop(key, None)
        if key in self._flags:
            listed = with_lists(merge(listed, read_value(self._flags.pop(key), Any, key), key))
        if isinstance(listed, list):
            listed = [{id_key: each} if isinstance(each, str) and id_key else each for each in listed]
        if not (listed and isinstance(listed, list) and all(isinstance(each, dict) for each in listed)):
            raise self._problem(
                key, f"should be a list of tables. Write [[{key}]] above each {_EXAMPLES[key]}."
            )
        entries = []
        for at, table in enumerate(listed):
            labels = read_labels(table) if key == "evals" else {}
            if (name := table.pop("name", None)) is not None:
                if not (isinstance(name, str) and name.strip() and name.isprintable()):
                    raise self._problem(f"{key}.{at}.name", "should be one line of text.")
                labels["name" if key == "evals" else f"{key[:-1]}_name"] = name
            entries.append(_Entry(table, labels, f"{key}.{at}"))
        return entries

    def _take_tasksets(self) -> list[_Entry]:
        entries = self._take_entries("tasksets", "id")
        if entries[0].place and (peek(self._table, "taskset.id") or peek(self._flags, "taskset.id")):
            raise self._problem(
                "tasksets", "is given beside taskset.id. Make that one of the [[tasksets]] too."
            )
        return [
            replace(entry, table=self._of_a_taskset(entry)) if entry.place else entry for entry in entries
        ]

    def _of_a_taskset(self, entry: _Entry) -> Json:
        """Return an entry as a config's keys: the taskset's, except those such as `num_tasks` that only an eval has."""
        if "taskset" in entry.table:
            return _refuse_run_keys(normalise(entry.table), f"cannot be set in {entry.place}")
        try:
            name = registry.locate(registry.TASKSET, str(entry.table.get("id")), self._file.folder)
            known = type_argument(registry.resolve(registry.TASKSET, name), TasksetConfig).model_fields
        except InputError:  # Checking the config says what is wrong, and where.
            known = {}
        of_eval = {
            key for key in entry.table if key.replace("-", "_") in RunConfig.model_fields.keys() - known
        }
        table = {key: entry.table[key] for key in of_eval}
        table["taskset"] = {key: value for key, value in entry.table.items() if key not in of_eval}
        return _refuse_run_keys(normalise(table), f"cannot be set in {entry.place}")

    def _take_models(self) -> list[_Entry]:
        """Take out the models. `-m` picks from the config's `[[models]]`, by name or model, or else adds one."""
        if isinstance(self._table.get("model"), list) and "models" not in self._table:
            self._table["models"] = self._table.pop("model")
        wanted = (
            self._flags.pop("model", None)
            if "models" in self._table or isinstance(self._flags.get("model"), list)
            else None
        )
        entries = self._take_entries("models", "model")
        for entry in (entry for entry in entries if entry.place):
            if "id" in entry.table:
                entry.table.setdefault("model", entry.table.pop("id"))
            if "model" not in normalise(entry.table) and "model" not in self._table and entry.labels:
                entry.table["model"] = entry.labels["model_name"]
            _refuse_run_keys(entry.table, f"cannot be set in {entry.place}")
        if wanted is None:
            return entries
        picked = []
        for name in wanted if isinstance(wanted, list) else [wanted]:
            named = [
                entry for entry in entries if entry.labels.get("model_name", entry.table.get("model")) == name
            ]
            picked += (
                named
                or [each for each in entries if each.table.get("model") == name]
                or [_Entry({"model": name})]
            )
        return picked

    def _problem(self, key: str, message: str) -> InputError:
        return InputError(f"{self._file.where(key)}{key}: {message}")


def _varied_keys(table: object, prefix: str = "") -> dict[str, list[Any]]:
    """The dotted key of each list, whether it was written in quotes or as nested tables."""
    if not isinstance(table, dict):
        name = prefix.removesuffix(".") or "KEY"
        raise InputError(
            f"vary.{name} should be a list of values, such as [0, 0.7]. As a flag: --vary {name}=A,B"
        )
    found: dict[str, list[Any]] = {}
    for key, value in table.items():
        name = prefix + key.replace("-", "_")
        if isinstance(value, list) and value:
            [real] = flatten(_table_of(name, 0))  # It may be an alias, such as `n`.
            found[real] = value
        else:
            found |= _varied_keys(value, f"{name}.")
    return found


def _table_of(key: str, value: object) -> Json:
    table: Json = {}
    put(table, key, value)
    return normalise(table)


def _refuse_run_keys(table: Json, cannot: str) -> Json:
    if found := [key for key in table if key in RUN_KEYS]:
        raise InputError(f"{found[0]} holds for the whole run, so it {cannot}. Set it once, at the top.")
    return table


def _named_after_files(specs: list[EvalSpec], files: list[str]) -> list[EvalSpec]:
    """Name after their files the evals that only those tell apart: as variants, if they read the same data."""

    def data_of(spec: EvalSpec) -> tuple[object, ...]:
        return tuple(getattr(spec.config.taskset, key, None) for key in ("id", "path", "subset", "split"))

    uses = Counter((spec.full_name, spec.taskset) for spec in specs)
    unclear = {taskset for (_, taskset), count in uses.items() if count > 1}
    named = []
    for spec, file in zip(specs, files, strict=True):
        if (
            spec.taskset in unclear
            and len({data_of(each) for each in specs if each.taskset == spec.taskset}) > 1
        ):
            spec = replace(spec, taskset_name=file)
        elif spec.taskset in unclear:
            spec = replace(spec, variant=",".join(filter(None, [file, spec.variant])))
        named.append(spec)
    return named
