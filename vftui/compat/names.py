"""What each of verifiers' modules offers here, and what to use in place of the rest."""

from functools import cache

from vftui.core.errors import did_you_mean

_ROOT = "verifiers.v1"

# Where each name really is.
_SOURCES = {
    "vftui.compat.bases": "Harness Task Taskset Toolset User TaskT TraceT",
    "vftui.compat.extras": (
        "DockerConfig FinishReason ID JudgeSamplingConfig ModalConfig NullHarnessConfig PrimeConfig Sampling "
        "TimeSpan WireTrace content_text judge_question judge_response judge_verdict message_to_wire"
    ),
    "vftui.compat.loaders": (
        "harness_config_type judge_config_type load_harness load_taskset task_type taskset_config_type"
    ),
    "vftui.config.base": "BaseConfig",
    "vftui.config.client": "BaseClientConfig ClientConfig SamplingConfig",
    "vftui.config.judge": "JudgeConfig",
    "vftui.config.plugin_configs": "HarnessConfig Judges RuntimeConfig TaskConfig TasksetConfig",
    "vftui.config.run": "RetryConfig RolloutRetryConfig TimeoutConfig",
    "vftui.config.server_configs": "SharedToolsetConfig ToolsetConfig UserConfig",
    "vftui.core.calls": "ModelCall",
    "vftui.core.errors": (
        "Error HarnessError InterceptionError ProviderError RolloutError SandboxError TaskError ToolsetError "
        "UserError"
    ),
    "vftui.core.exchange": "Request Response",
    "vftui.core.graph": "Branch MessageNode",
    "vftui.core.messages": (
        "AssistantMessage ContentPart ImageUrlContentPart ImageUrlSource Message MessageContent Messages "
        "SystemMessage TextContentPart Tool ToolCall ToolMessage UserMessage"
    ),
    "vftui.core.models": "StrictBaseModel",
    "vftui.core.task_data": "State TaskData TaskResources TaskTimeout WireTaskData",
    "vftui.core.timing": "Timing",
    "vftui.core.trace": "DataT StateT Trace TraceTask",
    "vftui.core.usage": "Usage",
    "vftui.harnesses.context": "ModelContext",
    "vftui.harnesses.null": "NullHarness",
    "vftui.runtimes.base": "ProgramResult Runtime",
    "vftui.runtimes.subprocess": "SubprocessConfig SubprocessRuntime",
    "vftui.tasks.decorators": "group_reward intercept metric reward stop tool",
    "vftui.tasks.images": "image_data_url",
    "vftui.tasks.judges.base": "Judge JudgeResponse load_judge",
    "vftui.tasks.judges.criteria": "Criterion",
    "vftui.tasks.judges.material": "JudgeView",
    "vftui.tasks.judges.reference": "ReferenceJudge ReferenceJudgeConfig",
    "vftui.tasks.judges.rubric": "RubricJudge RubricJudgeConfig",
    "vftui.tasks.answers.math_answers": "verify_boxed_math_answer",
    "vftui.tasks.answers.reader": "extract_boxed_answer",
    "vftui.tasks.program_output": "compare_stdout_results parse_pytest_outcomes",
    "vftui.tasks.replies": "parse_judge_choice read_answer_file_or_last_reply",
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
