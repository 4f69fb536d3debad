"""A hash of vftui's own code that marks replies, such as a matcher or a verdict reader, as far as a run uses it.

It is read from the source, so no one has to remember that it changed. Comments, docstrings and layout do not count.
"""

import inspect
from collections.abc import Iterable, Iterator
from pathlib import Path

from vftui.core.task_data import State
from vftui.core.text import content_key
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.resume.code.authors_code import SCORING_MARKS, code_of
from vftui.engine.resume.code.source_parts import Import, Part, parts_of
from vftui.plugins.loading import type_argument
from vftui.tasks.decorators import marks, parameters

_ROOT = Path(__file__).parents[3]
_EXPORTS = (_ROOT / "_api.py", _ROOT / "compat/extras.py")
# What runs a rollout. Everything else that marking code imports counts, so a new module is never missed.
_MACHINERY = (
    *("analysis", "clients", "config", "core", "dialects", "harnesses", "plugins", "runtimes", "scripting"),
    *(f"tasks.{name}" for name in ("decorators", "judges.context", "scoring", "task", "taskset", "tools")),
)

_Wanted = tuple[Path, str | None]
"""A name in a file, or the whole file."""


def marking_hash(plan: EvalPlan) -> str | None:
    """The hash of the marking code that an eval uses, or None if it uses none."""
    code = code_of(plan)
    classes = [base for cls in plan.task_types for base in cls.__mro__ if _marks_replies(base)]
    classes += [base for cls in code.judges for base in cls.__mro__ if _is_ours(base)]
    wanted: list[_Wanted] = [(Path(inspect.getfile(cls)), cls.__name__) for cls in classes]
    wanted += _exported({name for part in code.parts for name in part.mentions})
    texts = sorted(part.text for part in _closure(wanted) if not part.is_import)
    return content_key(texts)[:16] if texts else None


def uses_marking_code(plan: EvalPlan, function: object) -> bool:
    """Whether a reward, a metric or a judge's `score` uses vftui's marking code."""
    owner, code = getattr(function, "__self__", None), code_of(plan)
    if type(owner) in code.judges:
        return True
    if _is_ours(function):
        return any(map(_marks_replies, type(owner).__mro__))
    mentioned = {name for part in code.used_by(function) for name in part.mentions}
    inherits = "super" in mentioned and any(map(_marks_replies, type(owner).__mro__))
    calls_a_judge = mentioned & {"evaluate", "complete", "score"}
    return bool(inherits or calls_a_judge or any(not p.is_import for p in _closure(_exported(mentioned))))


def _is_ours(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("vftui.")


def _marks_replies(cls: type) -> bool:
    """Whether a class is a built-in task that scores the trace itself, and does not pass on another's score."""
    own = (
        [getattr(cls, name) for kind in SCORING_MARKS for name, _ in marks(cls, kind)]
        if _is_ours(cls)
        else []
    )
    return any("runtime" not in parameters(each) for each in own) and type_argument(cls, State) is State


def _exported(names: set[str]) -> list[_Wanted]:
    return [(path, name) for path in _EXPORTS for name in names]


def _closure(wanted: Iterable[_Wanted]) -> list[Part]:
    """The parts of vftui's source that define these names, and all that those use."""
    waiting, seen, found = list(wanted), set[_Wanted](), dict[Part, None]()
    files: dict[Path, list[Part]] = {}
    while waiting:
        if (item := waiting.pop()) in seen:
            continue
        seen.add(item)
        path, name = item
        if path not in files:
            files[path] = parts_of(path)
        for part in files[path]:
            is_named = name == part.owner if part.owner else name in part.defines
            # A statement that binds no name, such as one that fills a table, comes with whatever it mentions.
            if (name is None or is_named or (not part.defines and name in part.names)) and part not in found:
                found[part] = None
                waiting += [(path, used) for used in part.names]
                waiting += [each for used in part.imports for each in _imported(used, path)]
                beside = [
                    path.parent / text for text in part.texts if text.endswith(".py") and text.isascii()
                ]
                waiting += [(script, None) for script in beside]
    return list(found)


def _imported(used: Import, importer: Path) -> Iterator[_Wanted]:
    package = importer.relative_to(_ROOT.parent).parts[: -used.level] if used.level else ()
    first, *names = *package, *filter(None, used.module.split("."))
    dotted = ".".join([*names, used.name or ""]) + "."
    if first != "vftui" or dotted.startswith(tuple(f"{name}." for name in _MACHINERY)):
        return
    for place, name in ((names, used.name), ([*names, used.name or ""], None)):
        stem = _ROOT.joinpath(*place)
        yield from (
            (path, name) for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()
        )
