"""Other names for config keys, rewritten to vftui's own before anything is checked."""

from vftui.core.errors import InputError
from vftui.core.text import Json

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
    "sampling.max_completion_tokens": "sampling.max_tokens",
}


def normalise(table: Json) -> Json:
    """Rewrite `table` in place, and return it."""
    for key in [key for key in table if "-" in key]:
        table[key.replace("-", "_")] = table.pop(key)
    for old, new in _RENAMED.items():
        _move(table, old, new)
    for key in ("taskset", "harness"):
        if isinstance(table.get(key), str):
            table[key] = {"id": table[key]}
    return table


def _move(table: Json, old: str, new: str) -> None:
    found = _take(table, old.split("."))
    if not found:
        return
    *parents, key = new.split(".")
    for parent in parents:
        table = table.setdefault(parent, {})
    if key in table and table[key] != found[0]:
        raise InputError(f"'{old}' is another name for '{new}', and both are set. Keep one.")
    table[key] = found[0]


def _take(table: object, path: list[str]) -> list[object]:
    """Remove the value at `path`, and any table that it leaves empty. A list, since the value may be None."""
    if not isinstance(table, dict) or path[0] not in table:
        return []
    if len(path) == 1:
        return [table.pop(path[0])]
    found = _take(table[path[0]], path[1:])
    if found and not table[path[0]]:
        del table[path[0]]
    return found
