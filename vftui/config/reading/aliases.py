"""Other names for config keys, rewritten to vftui's own before anything is checked."""

from vftui.core.errors import InputError
from vftui.core.text import Json

IN_ENV_TABLE = "$in_env"
"""A key that marks a taskset's table as written under `[env]`, as verifiers 0.4 has it."""

_AGENT_KEYS = ("max_turns", "max_input_tokens", "max_output_tokens", "max_total_tokens", "timeout")
_GEPA_KEYS = (
    *("num_train", "num_val", "max_total_rollouts", "initial_prompt"),
    *("reflection_model", "reflection_client", "reflection_minibatch_size", "reflection_columns"),
)
_LIMIT_NAMES = ("sampling.max_tokens", "sampling.max_completion_tokens")
_RENAMED = {
    "m": "model",
    "model.id": "model",
    "n": "num_tasks",
    "num_examples": "num_tasks",
    "batch_size": "num_tasks",
    "r": "num_rollouts",
    "rollouts_per_example": "num_rollouts",
    "group_size": "num_rollouts",
    "s": "shuffle",
    "c": "max_concurrent",
    "o": "output_dir",
    "v": "verbose",
    "from": "select.from_run",
    "from_run": "select.from_run",
    "where": "select.where",
    **{key: f"gepa.{key}" for key in _GEPA_KEYS},
    # From here on, verifiers 0.4.
    "select.limit": "num_tasks",
    "select.n": "num_tasks",
    "select.shuffle": "shuffle",
    "select.s": "shuffle",
    "select.seed": "seed",
    "env.taskset.system_prompt": "system_prompt_file",
    "env.taskset": "taskset",
    "env.interception": "interception",
}
_OF_THE_ONE_AGENT = {
    "env.agent.harness": "harness",
    "env.agent.runtime": "harness.runtime",
    **{f"env.agent.{key}": key for key in (*_AGENT_KEYS, "network_notice")},
}


def normalise(table: Json) -> Json:
    """Rewrite the aliases in `table` to vftui's own keys, in place, and return it."""
    for key in [key for key in table if "-" in key]:
        table[key.replace("-", "_")] = table.pop(key)
    for key in ("taskset", "harness", "env"):
        _expand_id(table, key)
    _expand_id(table.get("env"), "taskset")
    if isinstance(taskset := peek(table, "env.taskset"), dict):
        taskset[IN_ENV_TABLE] = True
    _rename(table, _RENAMED)
    return table


def fold_agent(table: Json) -> Json:
    """Rewrite `[env.agent]` to the run's own keys, in place, and return the table. It is for an eval with one agent."""
    _expand_id(peek(table, "env.agent"), "harness")
    _rename(table, _OF_THE_ONE_AGENT)
    retries = [name for name in ("env.agent.retries", "env.retries") if _gives_retries(peek(table, name))]
    if not retries[1:]:  # Two budgets need an env to hold them.
        for name in {"env.agent.retries", "env.retries"} - {*retries} if retries else ():
            take(table, name)
        _rename(table, {"env.agent.retries": "retries.rollout", "env.retries": "retries.rollout"})
    _let_the_agent_override(table)
    return table


def drop_replaced_limit(table: Json, overrides: Json) -> None:
    """Take the output limit out of `table` if `overrides` give one, since it may be under its other name."""
    if any(peek(overrides, name) is not None for name in _LIMIT_NAMES):
        for name in _LIMIT_NAMES:
            take(table, name)


def peek(table: object, name: str) -> object:
    for key in name.split("."):
        table = table.get(_as_written(table, key)) if isinstance(table, dict) else None
    return table


def take(table: object, name: str) -> list[object]:
    """Remove the value at `name`, and any table that it leaves empty. A list, since the value may be None."""
    first, _, rest = name.partition(".")
    if not isinstance(table, dict) or (key := _as_written(table, first)) not in table:
        return []
    if not rest:
        return [table.pop(key)]
    found = take(table[key], rest)
    if found and not table[key]:
        del table[key]
    return found


def _rename(table: Json, names: dict[str, str]) -> None:
    for old, new in names.items():
        for value in take(table, old):
            _put(table, new, value, old)


def _gives_retries(table: object) -> bool:
    return peek(table, "max_retries") not in (None, 0, "0") or bool(peek(table, "rules"))


def _as_written(table: Json, key: str) -> str:
    return next((written for written in table if written.replace("-", "_") == key), key)


def _expand_id(table: object, key: str) -> None:
    if isinstance(table, dict) and isinstance(table.get(key), str):
        table[key] = {"id": table[key]}


def _let_the_agent_override(table: Json) -> None:
    for key in ("model", "client", "sampling"):
        for value in take(table, f"env.agent.{key}"):
            # A client is replaced whole, so that one host's key never goes to another.
            if key == "sampling" and isinstance(value, dict) and isinstance(table.get(key), dict):
                drop_replaced_limit(table, {key: value})
                table[key] = table.get(key, {}) | value
            elif value not in (None, "None"):
                table[key] = value


def _put(table: Json, new: str, value: object, old: str) -> None:
    for key in reversed(new.split(".")):
        value = {key: value}
    if not _join(table, value):
        raise InputError(f"'{old}' is another name for '{new}', and both are set. Keep one.")


def _join(kept: object, added: object) -> bool:
    """Add one table's keys to another. False if they disagree."""
    if not (isinstance(kept, dict) and isinstance(added, dict)):
        return kept == added
    return all(
        _join(kept.setdefault(_as_written(kept, key.replace("-", "_")), value), value)
        for key, value in added.items()
    )
