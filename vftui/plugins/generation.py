"""Tells which generation of verifiers an author's code was written for. Code that never imports it is `OLD`."""

import inspect
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from vftui.core.errors import InputError
from vftui.core.generation import NEW, OLD, Generation

Evidence = tuple[Generation, str]
"""A generation, and what speaks for it."""

_ONLY_IN: dict[Generation, str] = {
    OLD: "GenerationSpan JudgeSamplingConfig RolloutRetryConfig StrictBaseModel User UserConfig UserError group_reward",
    NEW: (
        "ARTIFACTS_DIR Agent AgentConfig AgentSpan Agents Artifact DecoratedFunctionConfig Env EnvConfig EnvError "
        "EnvInfo Episode HarnessSession Interaction InterceptRecord PodmanConfig RetryRule Reward "
        "RewardFunctionConfig RuntimeProcess Segment SelectConfig SingleAgentEnv SingleAgentEnvConfig "
        "TaskMatchConfig capture_patch collect make_agent provision_runtime resolve_head restore "
        "NeMoGymEnv OpenEnvEnv OpenEnvEnvConfig TextArenaEnv TextArenaEnvConfig"
    ),
}
_MODULES_ONLY_IN: dict[Generation, str] = {
    OLD: "clients.config decorators loaders mcp.user retries scoring",
    NEW: "agent configs envs utils.artifacts utils.decorators utils.git utils.loaders utils.retries utils.score",
}
# New too, but vftui offers them to code of either generation, so anything else outweighs them.
_HINTS = ("intercept", "Request")
# So are these spellings in a module's source. Many a package for 0.4 imports nothing that 0.2 lacks.
_HINTS_IN_SOURCE = (
    r"""\b(network_allow|network_block|artifact_max_bytes|record_judge_call)\b|["']agent_timeout["']""",
    r"\bTaskTimeout\((?:[^()]|\([^()]*\))*?\bagent\s*=|\btimeout\.agent\b|\btrace\.(ok|last_error|is_timeout)\b",
    r"\.rewards(\[[^]]*]|\.get\([^)]*\))\.(score|weight|value)\b",
    r"(?s)\b(\w+) (?::?=|in) [\w.]+\.rewards\b.*?\b\1\.(score|weight|value)\b",
)
_EVERYTHING = "__all__"

_FETCHED = "__verifiers_names__"
"""A global of an author's module: each of verifiers' modules and names that it has asked for."""

_of_running_eval: dict[str, Generation] = {}


def note_use(user: str, module: str, name: str) -> None:
    """Called by the alias, whenever the module `user` fetches a name from one of verifiers' modules."""
    if user in sys.modules and _is_an_authors(user):
        fetched = vars(sys.modules[user]).setdefault(_FETCHED, set())
        fetched.add((module.removeprefix("verifiers.v1").removeprefix("."), name))


def uses_verifiers(classes: Iterable[type]) -> bool:
    """Whether these classes have a base from the alias, or stand in a module that imports from it."""
    bases = [base for cls in classes for base in cls.__mro__]
    is_aliased = any(getattr(base, "_vftui_is_aliased", False) for base in bases)
    return is_aliased or any(map(_fetched_by, _modules(bases)))


def tell_generation(classes: Iterable[type], setting: Generation | None = None) -> Generation:
    """The generation of a taskset, by its classes. The judges in its packages then have the same."""
    packages = _packages(classes := list(classes))
    generation = setting or told_by_code(classes) or OLD
    _of_running_eval.update(dict.fromkeys(packages, generation))
    return generation


def generation_of_class(cls: type) -> Generation:
    """The generation of a class that is built with no taskset at hand, such as a judge."""
    told = [_of_running_eval[package] for package in _packages([cls]) if package in _of_running_eval]
    return max(told) if told else tell_generation([cls])


def told_by_code(classes: Iterable[type]) -> Generation | None:
    """The generation, if any, that these classes' modules show; failing that their packages, or what those require."""
    if not uses_verifiers(classes := list(classes)):
        return None
    packages = _packages(classes)
    modules = sorted(name for name in list(sys.modules) if name.partition(".")[0] in packages)
    hinted: Iterator[Generation] = (NEW for module in modules if _hints_at_new(module))
    required = filter(None, map(_by_requirement, sorted(packages)))
    return (
        _by_use(sorted(_modules(classes))) or _by_use(modules) or next(required, None) or next(hinted, None)
    )


def _by_use(modules: list[str]) -> Generation | None:
    """The generation whose names and hooks these modules use, if any. Raises InputError if they use both."""
    found = dict(each for module in modules for each in (*_by_names(module), *_by_classes(module)))
    if len(found) > 1:
        raise InputError(
            f"'{modules[0].partition('.')[0]}' uses {found[OLD]}, which only verifiers 0.2 has, and {found[NEW]}, "
            'which only 0.3 and later have. Say which it is written for: taskset.verifiers_version = "0.2" or "0.4".'
        )
    return next(iter(found), None)


def _hints_at_new(module: str) -> bool:
    if any(name in _HINTS for name in _names_used(module)):
        return True
    try:
        source = Path(vars(sys.modules[module])["__file__"]).read_text(encoding="utf-8")
    except (OSError, ValueError, LookupError, TypeError):
        return False
    code = re.sub(r"(?m)(^|\s)# .*", "", source)
    return any(re.search(hint, code) for hint in _HINTS_IN_SOURCE)


def _is_an_authors(module: str) -> bool:
    package = module.partition(".")[0]
    return package not in ("vftui", "pydantic") and package not in sys.stdlib_module_names


def _modules(classes: Iterable[type]) -> set[str]:
    return set(filter(_is_an_authors, {base.__module__ for cls in classes for base in cls.__mro__}))


def _packages(classes: Iterable[type]) -> set[str]:
    return {module.partition(".")[0] for module in _modules(classes)}


def _fetched_by(module: str) -> list[tuple[str, str]]:
    return sorted(getattr(sys.modules.get(module), "__dict__", {}).get(_FETCHED, ()))


def _names_used(module: str) -> list[str]:
    """The names that a module has fetched from verifiers. Empty after `import *`, which fetches them all."""
    names = [name for _, name in _fetched_by(module)]
    return [] if _EVERYTHING in names else names


def _by_names(module: str) -> Iterator[Evidence]:
    for generation, names in _ONLY_IN.items():
        yield from ((generation, name) for name in _names_used(module) if name in names.split())
    for generation, paths in _MODULES_ONLY_IN.items():
        for source, _ in _fetched_by(module):
            if any(f"{source}.".startswith(f"{path}.") for path in paths.split()):
                yield generation, f"verifiers.v1.{source}"


def _by_classes(module: str) -> Iterator[Evidence]:
    for cls in list(getattr(sys.modules.get(module), "__dict__", {}).values()):
        if not (isinstance(cls, type) and cls.__module__ == module):
            continue
        own = vars(cls)
        if hasattr(cls, "tool_servers"):  # A task or a taskset.
            if bool(own.get("tools")) != ("toolsets" in own):
                yield (
                    (NEW, f"{cls.__name__}.toolsets") if "toolsets" in own else (OLD, f"{cls.__name__}.tools")
                )
            if callable(own.get("runtime_env")):
                yield NEW, f"{cls.__name__}.runtime_env"
            yield from ((NEW, f"the stop {cls.__name__}.{name}") for name in own if _is_typed_stop(own[name]))
        elif inspect.isfunction(launch := own.get("launch")) and launch.__code__.co_argcount == 8:
            yield NEW, f"{cls.__name__}.launch with seven arguments"


def _is_typed_stop(member: object) -> bool:
    if not (
        inspect.isfunction(member) and any(m.kind == "stop" for m in getattr(member, "_vftui_marks", ()))
    ):
        return False
    return bool(re.search(r"\b(Request|Response)\b", str(inspect.signature(member))))


def _by_requirement(package: str) -> Generation | None:
    for requirement in _requirements(package):
        if not re.match(r"verifiers(?![\w.-])", requirement):
            continue
        for operator, major, minor in re.findall(r"([<>=~]=?)\s*(\d+)\.(\d+)", requirement.partition(";")[0]):
            version = int(major), int(minor)
            if version >= (0, 3) and not operator.startswith("<"):
                return NEW
            if (operator == "<" and version <= (0, 3)) or (operator in ("<=", "==") and version < (0, 3)):
                return OLD
    return None


def _requirements(package: str) -> list[str]:
    """The requirements of the installed package, or else those in the `pyproject.toml` beside it."""
    from importlib import metadata

    import tomli

    try:
        return metadata.requires(package) or []
    except metadata.PackageNotFoundError:
        pass
    source = Path(getattr(sys.modules.get(package), "__file__", None) or "")
    folder = source.parent.parent if source.name == "__init__.py" else source.parent
    try:
        project = tomli.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        # A file that only lies in some project's folder is not that project.
        is_its_own = re.sub(r"[-.]", "_", project["name"]).lower() == package.lower()
        return list(map(str, project["dependencies"])) if is_its_own else []
    except (OSError, ValueError, LookupError, TypeError):
        return []
