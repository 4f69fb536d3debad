"""Makes `import verifiers.v1` give vftui's classes, whether or not verifiers is installed."""

import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from vftui.core.errors import did_you_mean
from vftui.plugins.loading import import_object

_ROOT = "verifiers.v1"

# Where each name really is.
_SOURCES = {
    "vftui.compat.bases": "Harness Task Taskset Toolset User TaskT TraceT",
    "vftui.compat.extras": (
        "DockerConfig FinishReason ID JudgeSamplingConfig ModalConfig NullHarnessConfig PrimeConfig "
        "Sampling TimeSpan WireTrace content_text judge_question judge_response judge_verdict "
        "message_to_wire harness_config_type judge_config_type load_harness load_taskset task_type "
        "taskset_config_type"
    ),
    "vftui.config.base": "BaseConfig",
    "vftui.config.client": "BaseClientConfig ClientConfig SamplingConfig",
    "vftui.config.plugins": (
        "JudgeConfig HarnessConfig Judges RuntimeConfig TaskConfig TasksetConfig SharedToolsetConfig "
        "ToolsetConfig UserConfig"
    ),
    "vftui.config.run": "RetryConfig RolloutRetryConfig TimeoutConfig",
    "vftui.core.calls": "ModelCall Request Response Usage",
    "vftui.core.errors": (
        "Error HarnessError InterceptionError ProviderError RolloutError SandboxError TaskError "
        "ToolsetError UserError"
    ),
    "vftui.core.graph": "Branch MessageNode",
    "vftui.core.messages": (
        "AssistantMessage ContentPart ImageUrlContentPart ImageUrlSource Message MessageContent Messages "
        "SystemMessage TextContentPart Tool ToolCall ToolMessage UserMessage StrictBaseModel"
    ),
    "vftui.core.task_data": "State TaskData TaskResources TaskTimeout WireTaskData",
    "vftui.core.timing": "Timing",
    "vftui.core.trace": "DataT StateT Trace TraceTask",
    "vftui.harnesses.context": "ModelContext",
    "vftui.harnesses.null": "NullHarness",
    "vftui.runtimes.base": "ProgramResult Runtime",
    "vftui.runtimes.subprocess": "SubprocessConfig SubprocessRuntime",
    "vftui.tasks.decorators": "group_reward intercept metric reward stop tool",
    "vftui.tasks.helpers": (
        "image_data_url compare_stdout_results parse_pytest_outcomes parse_judge_choice "
        "read_answer_file_or_last_reply"
    ),
    "vftui.tasks.judges.base": "Judge JudgeResponse JudgeView load_judge",
    "vftui.tasks.judges.rubric": "Criterion RubricJudge RubricJudgeConfig",
    "vftui.tasks.judges.reference": "ReferenceJudge ReferenceJudgeConfig",
    "vftui.tasks.answers.math_answers": "verify_boxed_math_answer",
    "vftui.tasks.answers.reader": "extract_boxed_answer",
}

# Each of these offers every name above. verifiers' modules also expose what they import, and tasksets use that.
_CORE_MODULES = (
    "clients clients.client clients.config decorators dialects.chat env errors graph harness harnesses.null "
    "harnesses.null.harness judge judges.reference judges.rubric loaders mcp.toolset mcp.user retries "
    "runtimes.base runtimes.docker runtimes.subprocess scoring state task taskset trace types utils.image"
)

# A module with names of its own, which its parent offers too.
_OWN_MODULES: dict[str, tuple[str, str]] = {
    "tasksets.harbor.taskset": ("vftui.tasksets.harbor", "HarborConfig HarborData HarborTask HarborTaskset"),
    "tasksets.openenv.taskset": (
        "vftui.tasksets.openenv",
        "OpenEnvConfig OpenEnvData OpenEnvState OpenEnvTask OpenEnvTaskConfig OpenEnvTaskset OpenEnvUser "
        "OpenEnvUserConfig",
    ),
}

_INSTEAD = {
    "Environment EnvConfig EnvServerConfig Episode Rollout rollout episode": (
        "To run an eval from Python, use vftui.run(config)."
    ),
    "Env Agent Agents AgentConfig SingleAgentEnv": (
        "A run has one agent. Use Task.user for a second speaker, and @group_reward to compare rollouts."
    ),
    "Client resolve_client EvalClientConfig": (
        "Use a Judge to call a model from a reward, and ctx.chat or ctx.openai in a harness."
    ),
    "TunnelError OverlongPromptError": "It is never raised here. Use RolloutError.",
    "make_runtime DockerRuntime PrimeRuntime ModalRuntime": "Use the `runtime` that a hook or reward is given.",
    "TurnTokens KeptTokens": "Token ids are in MessageNode.tokens.",
    "AgentInfo RunInfo EvalRunInfo TrainRunInfo VersionInfo RuntimeInfo TRACE_VERSION": (
        "A run's settings are not on each trace. Use vftui.open_run(path)."
    ),
    "import_taskset import_harness import_judge default_harness_id": "Use load_taskset, load_harness or load_judge.",
}


@cache
def modules() -> frozenset[str]:
    listed = [f"{_ROOT}.{name}".split(".") for name in (*_CORE_MODULES.split(), *_OWN_MODULES)]
    return frozenset(".".join(parts[:depth]) for parts in listed for depth in range(1, len(parts) + 1))


@cache
def exported(module: str) -> dict[str, str]:
    """Each name that `module` offers, and where it really is."""
    if module == "verifiers":
        return {}
    sources = list(_SOURCES.items())
    sources += [own for name, own in _OWN_MODULES.items() if f"{_ROOT}.{name}.".startswith(f"{module}.")]
    return {name: f"{source}:{name}" for source, names in sources for name in names.split()}


def why_not(module: str, name: str) -> str:
    if module == "verifiers":
        instead = "Only the v1 API is: write `import verifiers.v1 as vf`. Run a v0 environment with taskset 'legacy'."
    elif known := [advice for names, advice in _INSTEAD.items() if name in names.split()]:
        instead = known[0]
    elif module == f"{_ROOT}.tasksets":
        instead = "Copy that taskset's source beside your own, and import it from there."
    elif module == f"{_ROOT}.harnesses":
        instead = "Name a built-in harness in harness.id, or subclass Harness."
    else:
        instead = did_you_mean(name, exported(module)).strip() or "Use a name in dir(verifiers.v1)."
    return f"{module}.{name} is not supported by vftui. {instead}"


class _AliasModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__all__":
            raise AttributeError(name)
        offered = exported(self.__name__)
        if name == "__all__":
            return sorted(offered)
        if name in offered:
            return import_object(offered[name])
        if f"{self.__name__}.{name}" in modules():
            return import_module(f"{self.__name__}.{name}")
        raise AttributeError(why_not(self.__name__, name), name=None, obj=None)

    def __dir__(self) -> list[str]:
        return sorted(exported(self.__name__))


class VerifiersAlias(MetaPathFinder, Loader):
    """The import hook that answers for `verifiers` and its submodules."""

    def __init__(self) -> None:
        self._displaced: dict[str, ModuleType] = {}

    def install(self) -> None:
        if self not in sys.meta_path:
            self._displaced = _evict()
            sys.meta_path.insert(0, self)

    def uninstall(self) -> None:
        """Remove the hook, and give a script or notebook its own verifiers back."""
        if self in sys.meta_path:
            sys.meta_path.remove(self)
            _evict()
            sys.modules.update(self._displaced)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not _is_verifiers(fullname):
            return None
        if fullname not in modules():
            # Python also tries `from module import name` as a submodule, and would hide a ModuleNotFoundError.
            parent, _, name = fullname.rpartition(".")
            raise ImportError(why_not(parent, name))
        return ModuleSpec(fullname, self, is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _AliasModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Names are looked up on first use."""


VERIFIERS_ALIAS = VerifiersAlias()


def _evict() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _is_verifiers(name)}


def _is_verifiers(module: str) -> bool:
    return module.partition(".")[0] == "verifiers"
