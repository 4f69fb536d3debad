"""Finds the class that an id names: a built-in, an entry point, a module or a `.py` file."""

import importlib
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from vftui.core.errors import InputError, did_you_mean
from vftui.plugins.benchmarks import BENCHMARK_JUDGES, BENCHMARKS
from vftui.plugins.loading import explain, import_object, import_path, is_installed, path_from

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

OWNER = "vftui/"
"""The prefix that selects vftui's own benchmark, whatever else has that name."""

MISSING_HARNESSES = (
    "browser_use",
    "hermes_agent",
    "kimi_code",
    "openclaw",
    "pi",
    "pool",
    "prime_agent",
    "rlm",
)
"""verifiers has or had these."""
INSTEAD_OF_A_HARNESS = (
    "Set harness.id to null, bash, codex, claude-code, terminus-2 or mini-swe-agent. Or install the agent in the "
    'runtime, and start it with harness.id = "command", which gives it OPENAI_BASE_URL and OPENAI_API_KEY.'
)

INSPECT = "inspect:"
"""Begins the id of a taskset that is a task of Inspect's. The rest is the task as Inspect names it."""


@dataclass(frozen=True)
class Kind:
    """A kind of plugin. Its classes are named by string, so this layer depends on none and imports only what runs."""

    name: str
    base: str
    entry_point_group: str
    built_in: dict[str, str]
    benchmarks: dict[str, str] = field(default_factory=dict)
    """Built in too, but their names are common, so anyone else's plugin of the same name wins."""


TASKSET = Kind(
    "taskset",
    "vftui.tasks.taskset:Taskset",
    "vftui.tasksets",
    {
        "arithmetic": "vftui.tasksets.arithmetic:ArithmeticTaskset",
        "dataset": "vftui.tasksets.dataset.taskset:DatasetTaskset",
        "harbor": "vftui.tasksets.harbor.taskset:HarborTaskset",
        "inspect": "vftui.tasksets.inspect.taskset:InspectTaskset",
        "legacy": "vftui.tasksets.legacy.taskset:LegacyTaskset",
        "nemo_gym": "vftui.tasksets.nemo_gym.taskset:NeMoGymTaskset",
        "openenv": "vftui.tasksets.openenv.taskset:OpenEnvTaskset",
        "terminal_bench_2": "vftui.tasksets.harbor.taskset:TerminalBench2Taskset",
        "textarena": "vftui.tasksets.textarena.taskset:TextArenaTaskset",
    },
    {name: benchmark.taskset for name, benchmark in BENCHMARKS.items()},
)
HARNESS = Kind(
    "harness",
    "vftui.harnesses.base:Harness",
    "vftui.harnesses",
    {
        "null": "vftui.harnesses.null:NullHarness",
        "bash": "vftui.harnesses.bash:BashHarness",
        "command": "vftui.harnesses.command:CommandHarness",
        "codex": "vftui.harnesses.agents.codex:CodexHarness",
        "claude_code": "vftui.harnesses.agents.claude_code:ClaudeCodeHarness",
        "terminus_2": "vftui.harnesses.agents.terminus_2:Terminus2Harness",
        "inspect": "vftui.tasksets.inspect.harness:InspectHarness",
        "legacy": "vftui.tasksets.legacy.harness:LegacyHarness",
        "mini_swe_agent": "vftui.harnesses.agents.mini_swe_agent:MiniSWEAgentHarness",
    },
)
JUDGE = Kind(
    "judge",
    "vftui.tasks.judges.base:Judge",
    "vftui.judges",
    {
        "pairwise": "vftui.tasks.judges.pairwise:PairwiseJudge",
        "reference": "vftui.tasks.judges.reference:ReferenceJudge",
        "rubric": "vftui.tasks.judges.rubric:RubricJudge",
    },
    BENCHMARK_JUDGES,
)
ENV = Kind(
    "env",
    "vftui.envs.base:Env",
    "vftui.envs",
    {
        "single_agent": "vftui.envs.base:SingleAgentEnv",
        "best_of_n": "vftui.envs.best_of_n:BestOfNEnv",
        "user_sim": "vftui.envs.user_sim:UserSimEnv",
        "agentic_judge": "vftui.envs.agentic_judge.env:IsolatedAgenticJudgeEnv",
        "shared_agentic_judge": "vftui.envs.agentic_judge.env:SharedAgenticJudgeEnv",
        "isolated_verifier": "vftui.envs.isolated_verifier:IsolatedVerifierEnv",
        "harbor": "vftui.tasksets.harbor.env:HarborEnv",
        "nemo_gym": "vftui.tasksets.nemo_gym.env:NeMoGymEnv",
        "openenv": "vftui.tasksets.openenv.env:OpenEnvEnv",
        "textarena": "vftui.tasksets.textarena.env:TextArenaEnv",
    },
)
RUNTIME = Kind(
    "runtime",
    "vftui.runtimes.base:Runtime",
    "vftui.runtimes",
    {
        "subprocess": "vftui.runtimes.subprocess:SubprocessRuntime",
        "sandbox": "vftui.runtimes.sandbox.runtime:SandboxRuntime",
        "container": "vftui.runtimes.container.runtime:ContainerRuntime",
        "docker": "vftui.runtimes.container.runtime:ContainerRuntime",
        "podman": "vftui.runtimes.container.runtime:ContainerRuntime",
    },
)
_MISSING_RUNTIMES = dict.fromkeys(("prime", "modal", "e2b"), "sends nothing to a hosted service") | {
    "apptainer": "cannot drive Apptainer"
}

EXECUTORS = {
    "local": "vftui.engine.executors.base:Executor",
    "ray": "vftui.engine.executors.pool:RayExecutor",
    "server": "vftui.training.serve.executor:ServerExecutor",
}

# The built-in import hook. Like the plugins above, it is imported only when it is used.
IMPORT_HOOKS = {"verifiers": "vftui.compat.alias:VERIFIERS_ALIAS"}


def alias_verifiers(active: bool = True) -> None:
    """Make `import verifiers.v1` give vftui's classes, or undo that. Loading a user's plugin turns it on."""
    hook = import_object(IMPORT_HOOKS["verifiers"])
    if active:
        hook.install()
    else:
        hook.uninstall()


def short_name(plugin_id: str) -> str:
    """`org/name@1.0` and `/some/where/name.py` are both `name`. A task of Inspect's is `inspect-name`."""
    if plugin_id.startswith(INSPECT):
        name = plugin_id.removeprefix(INSPECT).rpartition("/")[2].rpartition("@")[2]
        return f"inspect-{name.removesuffix('.py')}"
    return plugin_id.rpartition("/")[2].partition("@")[0].removesuffix(".py").replace(".py:", ":")


def locate(kind: Kind, plugin_id: str, folder: Path) -> str:
    """The id in a form that holds from anywhere: a path for code in `folder`, and `vftui/NAME` for a benchmark."""
    if benchmark := benchmark_named(kind, plugin_id):
        return f"{OWNER}{benchmark}"
    if plugin_id.startswith(INSPECT):
        file, suffix, task = plugin_id.removeprefix(INSPECT).rpartition(".py")
        is_a_file = suffix and task[:1] in ("", "@")
        return (
            f"{INSPECT}{os.path.realpath(path_from(folder, file + suffix))}{task}" if is_a_file else plugin_id
        )
    target, colon, class_name = plugin_id.partition(":")
    path = path_from(folder, target)
    if not target.endswith(".py") and not target.startswith("/"):
        name = _module_name(target)
        if name in kind.built_in or is_installed(name):
            return plugin_id
        packages = [p for p in (path, folder / name) if os.path.lexists(p / "__init__.py")]
        path = packages[0] if packages else folder / f"{name}.py"
        if not os.path.lexists(path):  # Path.exists raises on a name that is too long.
            benchmark = benchmark_named(kind, f"{OWNER}{plugin_id}")
            return f"{OWNER}{benchmark}" if benchmark and name not in entry_points_of(kind) else plugin_id
    return f"{os.path.realpath(path)}{colon}{class_name}"


def benchmark_named(kind: Kind, plugin_id: str) -> str | None:
    """The benchmark that an id of the form `vftui/NAME` stands for."""
    name = plugin_id.removeprefix(OWNER).replace("_", "-")
    return name if plugin_id.startswith(OWNER) and name in kind.benchmarks else None


def entry_points_of(kind: Kind) -> dict[str, "EntryPoint"]:
    folders = [os.path.realpath(folder) for folder in sys.path if os.path.exists(folder or ".")]  # noqa: PTH110
    return _entry_points(kind.entry_point_group, *((each, Path(each).stat().st_mtime_ns) for each in folders))


@lru_cache(maxsize=16)
def _entry_points(group: str, *_folders: tuple[str, int]) -> dict[str, "EntryPoint"]:
    """A group's entry points, by name. Finding them reads every package, so they are kept until a folder changes."""
    from importlib.metadata import entry_points

    return {point.name.replace("-", "_"): point for point in entry_points(group=group)}


def resolve(kind: Kind, plugin_id: str) -> Any:
    """The class, or an InputError. `module:Class` picks one of several."""
    found = _load(kind, plugin_id)
    base = import_object(kind.base)
    if not isinstance(found, ModuleType):
        if isinstance(found, type) and issubclass(found, base):
            return found
        raise InputError(f"{kind.name} '{plugin_id}' is not a subclass of vftui.{base.__name__}.")
    classes = _exported(found, base)
    if not classes:
        hidden = benchmark_named(kind, f"{OWNER}{short_name(plugin_id)}")
        raise InputError(
            f"{found.__file__} has no {kind.name}. Define a subclass of vftui.{base.__name__} there, "
            "and list it in __all__ if the module has one."
            + (f" For the built-in one, write {OWNER}{hidden}." if hidden else "")
        )
    if len(classes) > 1:
        names = ", ".join(cls.__name__ for cls in classes)
        raise InputError(
            f"{found.__file__} has more than one {kind.name}: {names}. "
            f"Name one in __all__, or write the id as '{Path(plugin_id).name}:{classes[0].__name__}'."
        )
    return classes[0]


def exports_a_harness(taskset_id: str) -> bool:
    if taskset_id.startswith(INSPECT):
        return True
    if _module_name(taskset_id) in TASKSET.built_in:
        return _module_name(taskset_id) in HARNESS.built_in
    found = _load(TASKSET, taskset_id.partition(":")[0])
    return isinstance(found, ModuleType) and bool(_exported(found, import_object(HARNESS.base)))


def env_of_taskset(taskset_id: str) -> type | None:
    """The one env that a taskset's module exports, if any."""
    found: Any = _load(TASKSET, taskset_id.partition(":")[0])
    if ENV.base.partition(":")[0] not in sys.modules:
        return None
    module = found if isinstance(found, ModuleType) else sys.modules[found.__module__]
    classes = [
        cls for cls in _exported(module, import_object(ENV.base)) if cls is not import_object(ENV.base)
    ]
    if classes[1:]:
        raise InputError(
            f"{module.__file__} has more than one env: {', '.join(cls.__name__ for cls in classes)}. "
            f"Name one in __all__, or set env.id = '{Path(taskset_id.partition(':')[0]).name}:{classes[0].__name__}'."
        )
    return next(iter(classes), None)


def _module_name(plugin_id: str) -> str:
    return short_name(plugin_id).replace("-", "_")


def _load(kind: Kind, plugin_id: str) -> object:
    target, _, class_name = plugin_id.partition(":")
    try:
        found = _import(kind, target)
        return getattr(found, class_name) if class_name and not plugin_id.startswith(INSPECT) else found
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{kind.name} '{short_name(target)}' failed to import: {explain(error)}") from error


def _import(kind: Kind, target: str) -> object:
    name = _module_name(target)
    is_path = target.endswith(".py") or target.startswith("/")
    if name in kind.built_in and not is_path:
        return import_object(kind.built_in[name])
    if benchmark := benchmark_named(kind, target):
        return import_object(kind.benchmarks[benchmark])
    alias_verifiers()
    if is_path:
        if not Path(target).exists():
            raise InputError(
                f"there is no {kind.name} file {target}. Relative paths start at the config file."
            )
        if Path(target).is_dir() and not Path(target, "__init__.py").exists():
            raise InputError(f"{target} is a folder with no __init__.py. Name the {kind.name}'s .py file.")
        return import_path(Path(target).resolve())

    from importlib.metadata import entry_points

    offered = entry_points_of(kind)
    if name in offered:
        return offered[name].load()
    if kind is RUNTIME and name in _MISSING_RUNTIMES:  # Their makers' own packages have these names.
        raise InputError(
            f"there is no runtime '{name}' in vftui, which {_MISSING_RUNTIMES[name]}. Set the runtime's type to "
            '"container" (Docker or Podman), "sandbox" or "subprocess", and remove the keys that only it had.'
        )
    if is_installed(name):
        return importlib.import_module(name)
    # A taskset's entry point also offers the harness and the env that its module exports.
    if kind in (HARNESS, ENV) and (points := entry_points(group=TASKSET.entry_point_group, name=target)):
        return importlib.import_module(next(iter(points)).module)
    known = sorted({*kind.built_in, *kind.benchmarks, *offered})
    if kind is HARNESS and name in MISSING_HARNESSES:
        raise InputError(f"verifiers' harness '{target}' is not supported by vftui. {INSTEAD_OF_A_HARNESS}")
    if hidden := benchmark_named(kind, f"{OWNER}{name}"):
        raise InputError(
            f"the {kind.name} '{target}' is not installed. Install it, or write {OWNER}{hidden} for the built-in one."
        )
    raise InputError(
        f"there is no {kind.name} '{target}'.{did_you_mean(name, known)} "
        f"Use one of {', '.join(known)}, an installed module, or a path to a .py file."
    )


def _exported(module: ModuleType, base: type) -> list[type]:
    """The subclasses of `base` in `__all__`; without one, those that the module itself defines."""
    listed = getattr(module, "__all__", None)
    values = [getattr(module, name, None) for name in listed or vars(module)]
    classes = list(dict.fromkeys(v for v in values if isinstance(v, type) and issubclass(v, base)))
    if listed:
        return classes
    own = [cls for cls in classes if f"{cls.__module__}.".startswith(f"{module.__name__}.")]
    return [cls for cls in own if not any(other is not cls and issubclass(other, cls) for other in own)]


def taskset_name(table: Mapping[str, Any]) -> str:
    """The short name of the taskset that a config's table describes. A dataset goes by its file's name."""
    if table["id"] == "dataset":
        return str(table["path"]).partition("?")[0].rstrip("/").rpartition("/")[2].partition(".")[0]
    return short_name(table["id"])
