"""A run's evals: each one's config and names, the rules that they must keep together, and the file that saves them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import tomli_w

from vftui.config.base import read_value
from vftui.config.client import LOCAL_PREFIX
from vftui.config.evals.variants import variant_names
from vftui.config.providers import PROVIDERS, provider_at
from vftui.config.reading.aliases import fold_agent, peek
from vftui.config.reading.flags import put
from vftui.config.reading.load import for_toml, to_file_table, to_table, to_toml
from vftui.config.roles import role_configs
from vftui.config.run import RUN_KEYS, RunConfig
from vftui.core.errors import InputError
from vftui.core.text import Json, flatten
from vftui.plugins.registry import taskset_name

MOST_EVALS = 200


@dataclass(frozen=True)
class EvalSpec:
    """One eval, as it was asked for. All but `config` is plain data, which the run stores and workers are sent."""

    config: RunConfig
    name: str | None = None
    """Unset, it is made of the next three."""
    model_name: str | None = None
    taskset_name: str | None = None
    """Set if the run has several tasksets, or the user has named this one."""
    variant: str = ""
    """`vary` in short."""
    vary: Json = field(default_factory=dict)
    """Its value of each key that the run varies."""
    shared: Json = field(default_factory=dict)
    """By dotted key, what `config` would have without its model's own settings. A model that is added gets that."""

    @classmethod
    def of(cls, config: RunConfig, labels: Json) -> "EvalSpec":
        given = {key: value for key, value in labels.items() if key in _LABELS}
        for key, value in given.items():
            if not isinstance(value, _LABELS[key]):
                raise InputError(f"an eval's labels.{key} should not be {value!r:.60}. Remove it.")
        return cls(config, **given)

    @property
    def labels(self) -> Json:
        """The fields besides `config` that are set."""
        return {key: value for key in _LABELS if (value := getattr(self, key))}

    @property
    def model(self) -> str:
        """The name that its results go by. If every role names a model, the run's plays no part."""
        played = [own.model for own in role_configs(self.config).values()]
        return self.model_name or (self.config.model if self.config.model in played else played[0])

    @property
    def taskset(self) -> str:
        return self.taskset_name or taskset_name(dict(self.config.taskset))

    @property
    def full_name(self) -> str:
        return self.name or ",".join(filter(None, [self.model, self.taskset_name, self.variant]))


_LABELS = {each.name: dict if callable(each.default_factory) else str | None for each in fields(EvalSpec)[1:]}
"""The type of each."""


def with_variants(specs: Sequence[EvalSpec]) -> list[EvalSpec]:
    """Give each key of `vary` the typed value that the config has, and name the variants."""
    if not any(spec.vary for spec in specs):
        return list(specs)
    variants = []
    for spec in specs:
        table = to_table(spec.config)
        found = {key: _value_of(spec.config, table, key) for key in spec.vary}
        variants.append(
            {key: spec.vary[key] if isinstance(value, dict) else value for key, value in found.items()}
        )
    names = variant_names(variants)
    return [
        replace(spec, vary=vary, variant=name)
        for spec, vary, name in zip(specs, variants, names, strict=True)
    ]


def _value_of(config: RunConfig, table: Json, key: str) -> object:
    """Return the value of a dotted key. A lone agent's keys are found among the run's own."""
    if (value := peek(table, key)) is None and not (config.env and set(config.env.roles) != {"agent"}):
        put(alone := dict[str, Any](), key, 0)
        return peek(table, next(iter(flatten(fold_agent(alone)))))
    return value


def check_together(specs: Sequence[EvalSpec]) -> None:
    """Raise InputError for evals that cannot be in one run."""
    check_count(len(specs))
    _refuse_roles_that_spoil_a_comparison(specs)
    if repeated := [name for name, count in Counter(spec.full_name for spec in specs).items() if count > 1]:
        raise InputError(
            f"two evals would be named '{repeated[0]}'. Give each model, taskset and varied value once, "
            "or give each table of [[models]] or [[tasksets]] a name."
        )
    first = specs[0].config
    for key in RUN_KEYS:
        if any(getattr(spec.config, key) != getattr(first, key) for spec in specs):
            raise InputError(
                f"{key} holds for the whole run, but the configs differ in it. Set it with --{key}."
            )
    _refuse_a_key_for_two_providers(specs)
    _refuse_models_that_judge_themselves(specs)
    if first.race and max(Counter(spec.taskset for spec in specs).values()) < 2:
        raise InputError("a race needs two evals of one taskset. Give a second -m, or --vary KEY=A,B.")


def _refuse_a_key_for_two_providers(specs: Sequence[EvalSpec]) -> None:
    """Refuse to send a provider's key to another host. One key may serve several addresses that the user wrote out."""
    hosts: defaultdict[str, set[str]] = defaultdict(set)
    configs = [each for spec in specs for each in (spec.config, *role_configs(spec.config).values())]
    for config in (each for each in configs if not each.model.startswith(LOCAL_PREFIX)):
        url = config.client.base_url
        for variable in filter(None, [config.client.api_key_var, *config.client.headers_from_env.values()]):
            hosts[variable].add(provider_at(url) or url if url else config.model.partition("/")[0])
    for variable, names in hosts.items():
        if len(names) > 1 and names & PROVIDERS.keys():
            raise InputError(
                f"the key in {variable} would be sent to {' and '.join(sorted(names))}. Name it in the client of "
                "its own [[models]] table, or unset it with --client.api-key-var None."
            )


def _refuse_roles_that_spoil_a_comparison(specs: Sequence[EvalSpec]) -> None:
    """Refuse to compare models unless they differ in exactly one role. A role that names none has the eval's."""
    played: defaultdict[tuple[str, str], list[tuple[str, Json]]] = defaultdict(list)
    for spec in specs:
        if env := spec.config.env:
            roles = {name: role.model for name, role in env.roles.items()}
            played[spec.taskset, env.id].append((spec.config.model, roles))
    for (taskset, _), evals in played.items():
        named = [roles for _, roles in evals]
        for roles in named if len(dict(evals)) > 1 else ():
            following = [name for name, model in roles.items() if model is None]
            if following[1:]:
                flags = " ".join(f"--env.{name}.model MODEL" for name in following[1:])
                raise InputError(
                    f"the roles {' and '.join(following)} of {taskset} name no model, so each model would play them "
                    f"all, and the scores could not be compared. Give all but one a model, as with {flags}. "
                    f"If each model is meant to play them all, set env.{following[1]}.model in each [[models]] table."
                )
            if not following and all(each == roles for each in named):
                raise InputError(
                    f"every role of {taskset} names its model, so the evals would all be the same. Compare models "
                    f"in one role with --vary env.{next(iter(roles))}.model=A,B, or leave that role's model unset."
                )


def _refuse_models_that_judge_themselves(specs: Sequence[EvalSpec]) -> None:
    """Refuse a judge that names no model: each model would mark itself, and a lenient one outrank a better one."""
    models: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for spec in specs:
        plugged = spec.config.taskset.task.judges
        for judge in (each for each in spec.config.judge_configs if each.weight and not each.model):
            models[spec.taskset, judge.key].add(spec.config.model)
            if len(models[spec.taskset, judge.key]) > 1:
                # The id is given too, since a benchmark's own judge is in no table that a flag could add to.
                flag = f"--taskset.task.judges.{plugged.index(judge)}" if judge in plugged else ""
                flags = flag and f", or pass {flag}.id {judge.id} {flag}.model MODEL"
                raise InputError(
                    f"judge '{judge.key}' of {spec.taskset} names no model, so each model would mark its own "
                    f"replies, and their scores could not be compared. Set model in the judge's table{flags}."
                )


def read_labels(table: Json) -> Json:
    """Take the labels out of a table of `[[evals]]`."""
    if not isinstance(labels := table.pop("labels", {}), dict):
        raise InputError("an eval's labels should be a table. Remove them.")
    return {key: read_value(value, Any, key) for key, value in labels.items()}


def check_count(evals: int) -> None:
    if evals > MOST_EVALS:
        raise InputError(
            f"that is {evals:,} evals, and a run holds at most {MOST_EVALS}. Vary less, or split the run."
        )


def evals_to_toml(specs: Sequence[EvalSpec]) -> str:
    """A config that gives these very evals. Several are written as the run's own keys, and then `[[evals]]`."""
    if len(specs) == 1 and not specs[0].labels:
        return to_toml(specs[0].config)
    tables = [to_file_table(spec.config) for spec in specs]
    evals = [
        {"labels": {key: for_toml(value, Any, key) for key, value in spec.labels.items()}}
        | {key: value for key, value in table.items() if key not in RUN_KEYS}
        for spec, table in zip(specs, tables, strict=True)
    ]
    own = {key: value for key, value in tables[0].items() if key in RUN_KEYS}
    return tomli_w.dumps(own | {"evals": evals}, multiline_strings=True)
