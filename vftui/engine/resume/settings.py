"""The settings that a run's scores depend on, in a form that can be stored and compared."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from vftui.config.client import BaseClientConfig, ClientConfig
from vftui.config.limits import TimeoutConfig
from vftui.config.plugins import BaselineJudgeConfig, JudgeConfig, RuntimeConfig
from vftui.config.reading.load import to_table
from vftui.config.run import RunConfig
from vftui.core.folders import hash_files, walk
from vftui.core.text import Json, flatten, from_json, to_json
from vftui.core.traces.trace import LIMIT_KEYS
from vftui.plugins.registry import short_name

_PROMPTING = ("system_prompt_file", "client.type", "client.renderer", "client.renderer_model_name")
_SCORE_SETTINGS = (
    "model", "sampling", "harness", "taskset", *LIMIT_KEYS, "timeout.rollout", "on_block", *_PROMPTING,
    "network_notice", "env",
)  # fmt: skip
# The tasks themselves are compared by content, so where they come from does not matter.
_TASK_SOURCES = ("taskset.id", "taskset.path")
_WAITS = (
    *("taskset.task.request_timeout", "taskset.task.queue_timeout"),
    *("taskset.task.start_timeout", "taskset.task.max_servers"),
)
# These only decide whether a rollout is an error, and one that was is run again in any case.
_ERROR_LIMITS = (
    *("harness.calls_model", "harness.runtime.processes", "harness.runtime.disk"),
    "taskset.task.check_sessions",
)
_FREE_IN_AN_ENV = ("env.retries", "env.timeout", "env.max_concurrent_agents")
_FREE_IN_A_ROLE = (
    *("retries", "harness.calls_model", "runtime.processes", "runtime.disk"),
    *(f"timeout.{phase}" for phase in TimeoutConfig.model_fields if phase != "rollout"),
    *(f"client.{key}" for key in ClientConfig.model_fields if f"client.{key}" not in _PROMPTING),
)


class ScoreSettings:
    """Picks out of a config the settings that bear on its scores, and compares two stored sets of them."""

    def __init__(self, config: RunConfig) -> None:
        self._config = config
        self._fields = dict(_fields("", config))
        judges = [name for name, value in self._fields.items() if isinstance(value, JudgeConfig)]
        self._free = [
            *_TASK_SOURCES,
            *_WAITS,
            *_ERROR_LIMITS,
            *_FREE_IN_AN_ENV,
            *(
                f"env.{role}.{key}"
                for role in (config.env.roles if config.env else ())
                for key in _FREE_IN_A_ROLE
            ),
            "taskset.default_match",  # It only says who chose `match`, which counts itself.
            *(
                ["harness.runtime.memory"]
                if config.harness.runtime.type != "container" and not config.env
                else []
            ),
            *(["taskset.prices"] if config.taskset.id == "legacy" else []),
            *(f"taskset.{key}" for key in config.taskset._SOURCE_KEYS),
            *(f"{judge}.{key}" for judge in judges for key in BaseClientConfig.model_fields),
            # A baseline's replies are compared, wherever it now is.
            *(
                f"{judge}.{key}"
                for judge in judges
                if isinstance(self._fields[judge], BaselineJudgeConfig)
                for key in ("baseline", "allow_missing")
            ),
        ]

    def to_json(self) -> Json:
        """The settings that were chosen and, apart from them, the defaults, since a later vftui may change those."""
        config = self._config
        # Each is the default of the class that it picks, so it would not count as changed.
        picked = {"harness.id": config.harness.id, "harness.runtime.type": config.harness.runtime.type}
        for name, value in self._fields.items():
            if (
                name.startswith("env.")
                and not name.startswith("env.taskset.")
                and isinstance(value, RuntimeConfig)
                and not name.endswith(".harness.runtime")
            ):
                picked[f"{name}.type"] = value.type
        settings = self.read(to_table(config, changed_only=True) | picked)
        defaults = self.read(to_table(config), without=settings)
        return {"settings": settings, "defaults": defaults}

    def read(self, table: Json, without: Json | None = None) -> Json:
        """The part of a config's table that counts, by dotted name."""
        # The output limit is one setting, by either of its names.
        named = (
            (n.replace("sampling.max_completion_tokens", "sampling.max_tokens"), v)
            for n, v in flatten(table, opens_lists=True).items()
        )
        found = {name: value for name, value in named if name not in (without or ())}
        portable: Json = from_json(to_json({n: _portable(n, v) for n, v in found.items() if self._counts(n)}))
        return portable

    def differences(self, old: Json, new: Json) -> Iterator[tuple[str, Any, Any]]:
        """Each name with what it was and is. None stands for a default."""
        was, now = old["defaults"] | old["settings"], new["defaults"] | new["settings"]
        for name in filter(self._counts, sorted(was.keys() | now.keys())):
            is_set = name in old["settings"] or name in new["settings"]
            # A field that is new, or a default of a plugin that has come or gone, which is named itself.
            is_new = name not in was and name in self._fields
            pickers = [f"{name.rsplit('.', up)[0]}.{key}" for up in (1, 2) for key in ("id", "type")]
            if not is_set and (is_new or any(was.get(key) != now.get(key) for key in pickers)):
                continue
            if self._comparable(name, was.get(name)) != self._comparable(name, now.get(name)):
                yield name, was.get(name), now.get(name)

    def _counts(self, name: str) -> bool:
        return _is_under(name, _SCORE_SETTINGS) and not _is_under(name, self._free)

    def _comparable(self, name: str, value: Any) -> Any:
        """The value in a form that can be compared. Each process writes a set in another order."""
        is_a_set = isinstance(self._fields.get(name), set | frozenset) and isinstance(value, list)
        return sorted(value, key=repr) if is_a_set else value


def _is_under(name: str, tables: Any) -> bool:
    return any(name == table or name.startswith(f"{table}.") for table in tables)


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Every table and field below `value`, but not the keys of a plain dict."""
    items: Any = value if isinstance(value, BaseModel) else ()
    if isinstance(value, list | tuple | dict):
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        items = [(key, item) for key, item in pairs if isinstance(item, BaseModel)]
    yield name, value
    for key, item in items:
        yield from _fields(f"{name}.{key}".removeprefix("."), item)


def _portable(name: str, value: Any) -> Any:
    """The value with each file's path replaced by its name and hash, so that an edit is a change and a move is not."""
    if isinstance(value, list):
        return [_portable(name, item) for item in value]
    if not (isinstance(value, str) and value.startswith("/")):
        return value
    if name.endswith((".id", ".type", ".fn")):
        return short_name(value)
    if name.endswith("harness.skills") and (skill := Path(value).resolve()).is_dir():
        return f"{skill.name} ({hash_files(skill, walk(skill, skill))[:12]})"
    if not (os.path.isfile(value) and os.access(value, os.R_OK)):  # noqa: PTH113 - any text may be here
        return value
    with Path(value).open("rb") as file:
        return f"{Path(value).name} ({hashlib.file_digest(file, 'sha256').hexdigest()[:12]})"
