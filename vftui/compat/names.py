"""The modules and names of verifiers 0.2 and 0.4 that the alias offers, and where each really is."""

from functools import cache
from importlib import import_module

from vftui import _modules_by_name
from vftui.plugins.registry import ENV, HARNESS, TASKSET, Kind

ROOT = "verifiers.v1"

# Every name that vftui exports is offered as it is. These are the others, and those that differ for verifiers' code.
_SOURCES = {
    "vftui.compat.bases": "Env RubricJudge SingleAgentEnv Task Taskset Toolset User TaskT TraceT",
    "vftui.compat.extras": (
        "ApptainerConfig DecisionJudgeConfig DockerConfig E2BConfig EvalClientConfig FinishReason ID "
        "JudgeSamplingConfig ModalConfig PATCH_CAP_BYTES PodmanConfig PrimeConfig Sampling TimeSpan "
        "TrainClientConfig TunnelError WireEpisode WireTrace content_text judge_question judge_response "
        "judge_verdict message_to_wire SelectConfig TaskMatchConfig"
    ),
    "vftui.compat.loaders": (
        "env_config_type environment_class harness_class harness_config_type judge_class judge_config_type "
        "load_harness load_taskset narrow_plugin_field task_type taskset_class taskset_config_type"
    ),
    "vftui.compat.members": "AgentSpan TimeSplit",
    "vftui.compat.harnesses": (
        "Harness BashHarness BashHarnessConfig ClaudeCodeHarness ClaudeCodeHarnessConfig CodexHarness "
        "CodexHarnessConfig MiniSWEAgentHarness MiniSWEAgentHarnessConfig NullHarness NullHarnessConfig "
        "PinnedVersion Terminus2Harness Terminus2HarnessConfig"
    ),
    "vftui.config.client": "BaseClientConfig ClientConfig",
    "vftui.config.env": "SingleAgentEnvConfig",
    "vftui.config.plugins": "Judges",
    "vftui.config.limits": "TimeoutConfig",
    "vftui.config.run": "RolloutRetryConfig",
    "vftui.core.calls": "ModelCall",
    "vftui.core.traces.episode": "EnvInfo",
    "vftui.core.errors": "Error InterceptionError",
    "vftui.core.traces.graph": "Branch MessageNode",
    "vftui.core.messages": "ContentPart MessageContent StrictBaseModel parse_message",
    "vftui.core.task_data": "SkillSource WireTaskData",
    "vftui.core.timing": "Timing",
    "vftui.core.traces.trace": "AgentInfo DataT StateT TraceTask",
    "vftui.runtimes.subprocess": "SubprocessConfig SubprocessRuntime",
    "vftui.tasks.judges.base": "JudgeView load_judge",
    "vftui.tasks.judges.rubric": "Criterion",
}

# Where one module has another meaning for a name.
_OWN_MEANINGS = {f"{ROOT}.configs.env": {"TimeoutConfig": "vftui.config.env:EnvTimeoutConfig"}}

# Each of these offers every name above. verifiers' modules also expose what they import, and tasksets use that.
_CORE_MODULES = (
    "acp agent clients.client clients.config decorators dialects.chat env episode errors graph harness judge "
    "judges.decision judges.reference judges.rubric loaders mcp.server mcp.toolset mcp.user retries scoring state "
    "task taskset trace types "
    "configs.agent configs.client configs.env configs.harness configs.judge configs.retries configs.runtime "
    "configs.select configs.task configs.taskset "
    "runtimes.base runtimes.container runtimes.docker runtimes.modal runtimes.prime runtimes.subprocess "
    "utils.aio utils.artifacts utils.decorators utils.generic utils.git utils.image utils.loaders utils.retries "
    "utils.score"
)

# verifiers keeps each built-in in `PACKAGE.ID.MODULE`. It is offered there if vftui has a built-in of that id.
_BUILT_INS: tuple[tuple[Kind, str, str, str], ...] = (
    (
        ENV,
        "envs",
        "env",
        "agentic_judge best_of_n isolated_verifier shared_agentic_judge single_agent user_sim",
    ),
    (HARNESS, "harnesses", "harness", "bash claude_code codex mini_swe_agent null terminus_2"),
    (TASKSET, "tasksets", "taskset", "harbor nemo_gym openenv textarena"),
)
_MORE_BUILT_IN_MODULES = ("tasksets.harbor.env", "tasksets.nemo_gym.toolset")


@cache
def modules() -> frozenset[str]:
    inner = [f"{package}.{leaf}" for package, (_, leaf) in _built_ins().items()]
    listed = [*inner, *(f"{ROOT}.{name}" for name in (*_CORE_MODULES.split(), *_MORE_BUILT_IN_MODULES))]
    paths = [name.split(".") for name in listed]
    return frozenset(".".join(parts[:depth]) for parts in paths for depth in range(1, len(parts) + 1))


def source_of(module: str, name: str) -> str | None:
    """Where a name really is, as `module:name`. A built-in's code is imported only if the name may be its own."""
    if module == "verifiers":
        return None
    if module in _OWN_MEANINGS or _packages_at(module, around=True):
        return exported(module).get(name)
    return _core_names().get(name) or exported(module).get(name)


@cache
def exported(module: str) -> dict[str, str]:
    """Each name that `module` offers, and where it really is."""
    if module == "verifiers":
        return {}
    names = _core_names() | _OWN_MEANINGS.get(module, {})
    for package in _packages_at(module, around=False):
        names = _names_of(package) | names
    for package in _packages_at(module, around=True):
        names |= _names_of(package)
    return names


@cache
def _core_names() -> dict[str, str]:
    others = {name: f"{source}:{name}" for source, names in _SOURCES.items() for name in names.split()}
    return {name: f"{module}:{name}" for name, module in _modules_by_name().items()} | others


@cache
def _built_ins() -> dict[str, tuple[str, str]]:
    """Each built-in's package in verifiers, with its class here and the name of its inner module."""
    return {
        f"{ROOT}.{package}.{name}": (kind.built_in[name], leaf)
        for kind, package, leaf, names in _BUILT_INS
        for name in names.split()
        if name in kind.built_in
    }


def _packages_at(module: str, around: bool) -> list[str]:
    """The built-in's package that holds `module` or is it; without `around`, those directly inside it."""
    if around:
        return [package for package in _built_ins() if f"{module}.".startswith(f"{package}.")]
    return [package for package in _built_ins() if package.rpartition(".")[0] == module]


def _names_of(package: str) -> dict[str, str]:
    """The public classes of a built-in's module, and what the package around that exports."""
    reference, _ = _built_ins()[package]
    source = reference.partition(":")[0]
    around = import_module(source.rpartition(".")[0])
    names = {name: f"{around.__name__}:{name}" for name in getattr(around, "__all__", ())}
    for name, value in vars(import_module(source)).items():
        own = str(getattr(value, "__module__", "")).startswith(around.__name__)
        if own and isinstance(value, type) and not name.startswith("_") and name not in _core_names():
            names[name] = f"{source}:{name}"
    return names
