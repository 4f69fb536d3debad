"""An author's code, part by part: a hash of each, and whether it plays a rollout, scores one or loads tasks.

One part is taken to use another if it mentions its name. That errs toward use, and so toward running more again.
"""

import ast
import dataclasses
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from enum import Enum
from functools import cached_property
from itertools import islice, pairwise
from logging import Logger
from numbers import Number
from pathlib import Path, PurePath
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import BaseModel

from vftui.config.base import BaseConfig
from vftui.core.task_data import State, TaskData
from vftui.core.text import content_key
from vftui.core.traces.trace import Trace
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.resume.code import source_files
from vftui.engine.resume.code.source_parts import Part
from vftui.plugins import registry
from vftui.tasks.decorators import marks
from vftui.tasks.judges.base import Judge
from vftui.tasks.plugged import plugged_functions
from vftui.tasks.task import Task, built_toolsets, has_toolsets_hook

SCORING_MARKS = ("reward", "metric", "group_reward")
FILE_LABEL = "the file "
_PLAYING_MARKS = ("stop", "intercept", "tool")
_SCORING_HOOKS = {"score", "score_group", "plugged_judges"}
_SERVING_HOOKS = {"tools", "toolsets", "tool_servers", "server_config", "_vftui_open"}
_READS_DOCSTRINGS = {"__doc__", "getdoc", "use_attribute_docstrings"}
_CONSTANTS = (
    *(str, bytes, Number, NoneType, range, date, Enum, PurePath, re.Pattern, Logger),
    *(type, FunctionType, BuiltinFunctionType, ModuleType, BaseConfig, Judge),
)
_DEEPEST_TABLE, _ITEMS_LOOKED_AT = 4, 20

_known: WeakKeyDictionary[EvalPlan, "AuthorsCode"] = WeakKeyDictionary()


def code_of(plan: EvalPlan) -> "AuthorsCode":
    """The analysis of an eval's own code, which is made once for each plan."""
    if plan not in _known:
        _known[plan] = AuthorsCode(plan)
    return _known[plan]


def servers_of(plan: EvalPlan) -> list[type]:
    """The classes of the eval's toolsets and simulated users."""
    servers = [*plan.taskset.tools, *(s for cls in plan.task_types for s in (*cls.tools, cls.user) if s)]
    owners = [each for each in (plan.taskset, plan.tasks.task(0)) if has_toolsets_hook(type(each))]
    return [*servers, *(type(toolset) for owner in owners for toolset in built_toolsets(owner))]


class AuthorsCode:
    """Splits an eval's own source into parts, and sorts them into those that play, score and load its tasks."""

    def __init__(self, plan: EvalPlan) -> None:
        config, first = plan.config, plan.tasks.task(0)
        self.judges: list[type] = [type(judge) for judge in first.plugged_judges()]
        players: list[type] = [
            *(type(each.harness) for each in plan.agents.values()),
            *servers_of(plan),
        ]
        for runtime in (each.config.harness.runtime for each in plan.agents.values()):
            players.append(type(runtime))
            if runtime.type not in ("auto", *registry.RUNTIME.built_in):
                players.append(registry.resolve(registry.RUNTIME, runtime.type))
        tables, envs = list(map(type, config.judge_configs)), [type(plan.env)] if plan.env else []
        roots = [*plan.task_types, *players, *self.judges, *tables, type(plan.taskset), *envs]
        self.plugged = {e.function: e.name for e in plugged_functions(first.config, "reward", "metric")}
        """The rewards and metrics that the config plugs in, with the names that their modules have for them."""
        plugged = plugged_functions(first.config, "reward", "metric", "stop")
        files = source_files.authors_files(roots, [each.module for each in plugged])
        self._file_of = {part: file for file in files for part in file.parts}
        self._spaces = spaces = list(source_files.live_objects(files).values()) if files else []
        self._classes = {
            name: cls for space in spaces for name, cls in space.items() if isinstance(cls, type)
        }
        # Not only those in use, or the roles would depend on how many tasks were asked for.
        self._tasks = list(
            {*plan.task_types, *(cls for cls in self._classes.values() if issubclass(cls, Task))}
        )
        self._tools = {name for cls in (*players, *self._classes.values()) for name, _ in marks(cls, "tool")}
        self._task_names, self._taskset_names = _lineage(self._tasks), _lineage([type(plan.taskset)])
        self._index()
        self._scorers = [*self._handlers(), *self._parts_of_classes(self.judges)]
        self._scorers += self._parts_of_plugged(first.config, "reward", "metric")
        self.scoring = self.reach(self._scorers)
        stops = self._parts_of_plugged(first.config, "stop")
        self._shaping = self.reach([*self._hooks(), *self._parts_of_classes(players), *stops])
        # An env reaches a model only through requests, which a replay compares.
        self.of_the_env = of_the_env = self.reach(self._parts_of_classes(envs))
        self.playing = self._shaping | of_the_env
        loaders = [part for part in self._file_of if part.owner in self._taskset_names]
        self._loading = self.reach(loaders) - self.scoring - self.playing
        self._data_is_all = first.config == config.taskset.task and _is_all_stored(first.data)
        self._data_is_all &= not any("taskset" in part.mentions for part in of_the_env)

    @property
    def parts(self) -> Iterable[Part]:
        return self._file_of

    @property
    def task_types(self) -> list[type]:
        """The classes of the eval's tasks, and every other task class in the author's files."""
        return self._tasks

    def key(self, part: Part) -> str:
        return f"{self._file_of[part].name}: {part.label}"

    def hashes(self) -> dict[str, str]:
        """A hash of each part that may change a score, by its key.

        A part that only loads plain tasks has none, since the tasks themselves are compared.
        """
        contents: defaultdict[str, list[Any]] = defaultdict(list)
        all_docstrings = any(part.mentions & _READS_DOCSTRINGS for part in self._counted)
        for part in self._counted:
            docstrings = part.docstrings if all_docstrings or self._is_shown_to_a_model(part) else []
            if part.statements or docstrings:
                contents[self.key(part)] += [part.text, *docstrings, *self._field_order(part)]
        hashes = {key: content_key(content)[:16] for key, content in contents.items()}
        return hashes | {key: digest for key, (digest, _) in self._files_read.items()}

    def keys_of(self, parts: Iterable[Part]) -> set[str]:
        """The keys of these parts, and of the files that they read."""
        chosen = set(parts)
        files = {key for key, (_, readers) in self._files_read.items() if chosen.intersection(readers)}
        return files | set(map(self.key, chosen))

    def keys_that_only_score(self) -> set[str]:
        return self.keys_of(self.scoring) - self.keys_of(self.playing)

    def keys_that_play(self) -> set[str]:
        """The keys of the parts that may change the tools, the prompts or the settings that the model is given."""
        return set(map(self.key, self._shaping - set(self._scorers)))

    def used_by(self, function: Any) -> set[Part]:
        """All that a task's method or a judge's `score` uses."""
        owner = getattr(function, "__self__", None)
        if owner is not None and type(owner) in self.judges:
            return self.reach(self._parts_of_classes([type(owner)]))
        if function in self.plugged:
            return self.reach(self._top.get(self.plugged[function]) or self._scorers)
        own = self._members.get(getattr(function, "__name__", ""))
        return self.reach(own or self._scorers)

    def shares_memory(self, readers: set[Part]) -> bool:
        """Whether these parts read what a rollout leaves outside its trace, such as a global that a tool fills."""
        mentioned = {name for part in readers for name in part.mentions}
        members = {name for part in readers for _, name in part.members_used()}
        # An env's code is run again with the scoring, so what it leaves is there.
        played = {name for part in self._shaping if part.is_function for name in part.mentions}
        shared = filter(
            self._is_global, played & {n for part in readers if part.is_function for n in part.mentions}
        )
        if any(
            self._may_hold_state(space[name]) for name in shared for space in self._spaces if name in space
        ):
            return True
        for part in self._shaping:
            for first, *rest in part.changes if part.is_function and "__init__" not in part.defines else ():
                is_tasks = first in ("self", "cls", "type") and part.owner in self._task_names
                if (is_tasks or first in self._classes) and members.intersection(rest[:1]):
                    return True
                if self._is_global(first) and mentioned & {first, *rest[:1]}:
                    return True
                on_trace = [name for before, name in pairwise([first, *rest]) if before == "trace"]
                if any(name in mentioned and name not in Trace.__dataclass_fields__ for name in on_trace):
                    return True
        return False

    def _may_hold_state(self, value: object, depth: int = 0) -> bool:
        """Whether merely using a value may change it. A table that is filled already counts only by its items."""
        if isinstance(value, _CONSTANTS) or depth > _DEEPEST_TABLE:
            return False
        if isinstance(value, dict | list | set | tuple | frozenset):
            items = islice(value.values() if isinstance(value, dict) else value, _ITEMS_LOOKED_AT)
            is_to_be_filled = depth == 0 and not value and not isinstance(value, tuple | frozenset)
            return is_to_be_filled or any(self._may_hold_state(item, depth + 1) for item in items)
        if type(value) not in self._classes.values():
            return True
        methods = [part for part in self._parts_of_classes([type(value)]) if part.is_function]
        is_changed = any(
            name[0] == "self" for part in methods if "__init__" not in part.defines for name in part.changes
        )
        fields = getattr(value, "__dict__", {}).values()
        return is_changed or any(self._may_hold_state(field, depth + 1) for field in fields)

    def reach(self, roots: Iterable[Part]) -> set[Part]:
        """These parts, and all that they use, directly or not."""
        found, waiting = set[Part](), list(roots)
        while waiting:
            if (part := waiting.pop()) not in found:
                found.add(part)
                waiting += self._used_directly(part)
        return found

    def _index(self) -> None:
        self._top: defaultdict[str, list[Part]] = defaultdict(list)
        self._members: defaultdict[str, list[Part]] = defaultdict(list)
        """Of tasks and the taskset, whose methods serve different ends. Any other class is used as a whole."""
        self._imported: defaultdict[Path, set[str]] = defaultdict(set)
        for part, file in self._file_of.items():
            if part.imports and not part.is_function:
                self._imported[file.path] |= part.defines
            if part.is_member and part.owner in self._task_names | self._taskset_names:
                for name in part.defines:
                    self._members[name].append(part)
            else:
                for name in [part.owner] if part.owner else part.defines:
                    self._top[name].append(part)

    def _used_directly(self, part: Part) -> Iterator[Part]:
        imported = self._imported[self._file_of[part].path]
        of_modules = {name for before, name in part.attributes if before in imported or part.imports}
        of_packages = {
            name for before, name in part.attributes if before not in part.names | {"state", "data"}
        }
        for name in part.names | of_modules | of_packages:
            yield from self._top.get(name, ())
        for before, name in part.members_used():
            yield from (each for each in self._members.get(name, ()) if self._may_own(part, before, each))
        if part.is_member:  # What it overrides, and the fields that a field is made of.
            names = part.defines if part.is_function else part.defines | part.names
            found = (each for name in names for each in self._members.get(name, ()))
            yield from (each for each in found if self._may_own(part, "self", each))

    def _may_own(self, part: Part, before: str, member: Part) -> bool:
        """Whether what `part` calls `before` may be the task or taskset that has this member."""
        family = self._task_names if member.owner in self._task_names else self._taskset_names
        if before in ("self", "cls") and part.owner:
            return part.owner in family
        if before in self._classes or before in self._imported[self._file_of[part].path]:
            return before in family or issubclass(self._classes.get(before, object), Task)
        return family is self._task_names or part.owner in family

    def _parts_of_classes(self, classes: Iterable[type]) -> list[Part]:
        names = _lineage(classes)
        return [part for part in self._file_of if part.owner in names]

    def _parts_of_plugged(self, config: object, *kinds: str) -> list[Part]:
        return [part for each in plugged_functions(config, *kinds) for part in self._top.get(each.name, ())]

    def _marked(self, kinds: Iterable[str]) -> set[str]:
        return {name for kind in kinds for cls in self._tasks for name, _ in marks(cls, kind)}

    def _handlers(self) -> list[Part]:
        names = self._marked(SCORING_MARKS) | _SCORING_HOOKS
        return [part for part in self._file_of if part.owner in self._task_names and part.defines & names]

    def _hooks(self) -> Iterator[Part]:
        """The parts that vftui, or Python itself, runs on the way to a finished rollout."""
        bases = {base for cls in self._tasks for base in cls.__mro__ if base.__module__.startswith("vftui.")}
        hooks = {name for base in bases for name in dir(base)} | self._marked(_PLAYING_MARKS)
        hooks -= {*_SCORING_HOOKS, *self._marked(SCORING_MARKS), "validate"}
        for part in self._file_of:
            of_a_task = part.owner in self._task_names and (part.defines & hooks or not part.is_member)
            if (
                of_a_task
                or not part.defines
                or (part.owner in self._taskset_names and part.defines & _SERVING_HOOKS)
            ):
                yield part

    @cached_property
    def _counted(self) -> list[Part]:
        used = self.scoring | self.playing | self._loading
        skipped = self._loading if self._loads_plain_tasks() else set()
        return [
            part for part in self._file_of if part not in skipped and (part in used or not part.is_import)
        ]

    def _loads_plain_tasks(self) -> bool:
        """Whether loading makes nothing that scoring could use but each task's data."""
        if not self._data_is_all or any(self._is_unusual(cls) for cls in self._tasks):
            return False
        tables = {name for name, cls in self._classes.items() if issubclass(cls, BaseConfig)}
        tables |= {name for part in self._loading for name in part.mentions if name.endswith("Config")}
        # A table's own defaults are among the settings.
        for part in (part for part in self._loading if part.is_function or part.owner not in tables):
            sets = any(isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store) for n in part.nodes)
            outside = [
                first for first, *_ in part.changes if first in self._classes or self._is_global(first)
            ]
            copies = part.calls("model_copy") and "config" in part.mentions
            if (
                (sets and "__init__" not in part.defines)
                or outside
                or copies
                or part.calls("setattr", *tables)
            ):
                return False
        return True

    def _is_unusual(self, cls: type) -> bool:
        return "<locals>" in cls.__qualname__ or vars(Task)["__init__"] is not cls.__init__  # type: ignore[misc]

    def _is_global(self, name: str) -> bool:
        return any(not (part.owner or part.is_function or part.is_import) for part in self._top.get(name, ()))

    def _is_shown_to_a_model(self, part: Part) -> bool:
        """Whether a model reads the part's docstring, as it does that of a tool or of a class in a JSON schema."""
        if part.is_function:
            decorators = [each for node in part.nodes for each in getattr(node, "decorator_list", ())]
            return bool(part.defines & self._tools) or any("tool" in ast.unparse(each) for each in decorators)
        cls = self._classes.get(part.owner)
        if cls is None or issubclass(cls, TaskData | State | BaseConfig):
            return False
        return issubclass(cls, BaseModel | Enum | dict) or dataclasses.is_dataclass(cls)

    def _field_order(self, part: Part) -> list[str]:
        """The order of a class's fields, if that matters: in an enum, or in a class that takes them by position."""
        cls = self._classes.get(part.owner)
        if (
            part.is_member
            or cls is None
            or not (issubclass(cls, Enum | tuple) or dataclasses.is_dataclass(cls))
        ):
            return []
        members = (each for each in self._file_of[part].parts if each.owner == part.owner and each.is_member)
        return [each.label for each in members if not each.is_function]

    @cached_property
    def _files_read(self) -> dict[str, tuple[str, list[Part]]]:
        """The hash and the readers of each file that is read by name for scoring, or as the code is imported."""
        writers = {name for part in self._file_of if source_files.write_calls(part) for name in part.defines}
        written = {
            path
            for part in self._file_of
            for call in (*source_files.write_calls(part), *part.calls(*writers))
            for path in (self._named(part, call) or self._named(part)).values()
        }
        readers = {name for part in self._file_of if source_files.reads_files(part) for name in part.defines}
        found: dict[str, tuple[str, list[Part]]] = {}
        for part in (
            part for part in self._counted if source_files.reads_files(part) or part.calls(*readers)
        ):
            on_import = not part.is_function and part not in self._loading
            if part in self.scoring or on_import or source_files.configures_a_judge(part):
                for name, path in self._named(part).items():
                    if path not in written:
                        with path.open("rb") as file:
                            digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
                        key = f"{self._file_of[part].name}: {FILE_LABEL}{name}"
                        found.setdefault(key, (digest, []))[1].append(part)
        return found

    def _named(self, part: Part, call: ast.Call | None = None) -> dict[str, Path]:
        """The files that a part names, or one call in it, with the constants that it uses."""
        where = part if call is None else Part(part.label, part.owner, frozenset(), [call])
        used = self.reach(
            [part] if call is None else [each for name in where.names for each in self._top.get(name, ())]
        )
        constants = [each for each in used if not each.is_function and each.defines]
        constants = sorted((each for each in constants if not each.owner or each.is_member), key=self.key)
        texts = [text for each in (where, *constants) for text in each.texts]
        return source_files.files_named(texts, self._file_of[part].path)


def _lineage(classes: Iterable[type]) -> set[str]:
    bases = {base for cls in classes for base in cls.__mro__}
    return {base.__name__ for base in bases if not base.__module__.startswith("vftui.")}


def _is_all_stored(data: TaskData) -> bool:
    kind = type(data)
    return not kind.__private_attributes__ and not any(field.exclude for field in kind.model_fields.values())
