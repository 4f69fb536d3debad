"""What to use in place of each name of verifiers that vftui does not have."""

from vftui.compat.extras import INSTEAD_OF_THE_DECISION_JUDGE
from vftui.compat.members import FOR_TRAINERS, IN_THE_RUN
from vftui.compat.names import ROOT, exported
from vftui.core.errors import did_you_mean
from vftui.plugins.registry import INSTEAD_OF_A_HARNESS

_RUN_IT = "To run an eval from Python, use vftui.run(config)."
_SERVE_IT = "To serve episodes to a trainer, use `vftui serve`."
_CALL_A_MODEL = "Use a Judge to call a model from a reward, and ctx.chat or ctx.openai in a harness."
_USE_THE_PROXY = "Call the model through the endpoint that a harness's launch is given, or with ctx.chat."
_USE_A_RUNTIME = "Use the `runtime` that a hook or a reward is given, or start one with provision_runtime."

_INSTEAD = {
    "Environment Rollout rollout load_environment resolve_env_config EvalConfig": _RUN_IT,
    "make_agent": "Give the agent a role in an Env. " + _RUN_IT,
    "Client EvalClient TrainClient resolve_client": _CALL_A_MODEL,
    "ACP ACPConfig ACPHarness ACPTurn ACPHarnessSession": (
        "Subclass Harness and run the agent's own command line in `launch`. " + INSTEAD_OF_A_HARNESS
    ),
    "ACPInfo ACP_SEMANTIC_EDGES_METADATA_KEY ParentLink SemanticEdge SemanticEdgeSet semantic": (
        "A subagent's and a summary's messages are told by MessageNode.label."
    ),
    "DecisionJudge": INSTEAD_OF_THE_DECISION_JUDGE,
    "OverlongPromptError": "It is never raised here. Use RolloutError.",
    "PolicyEvent": "What was left out of a request is in ModelCall.dropped.",
    "TurnTokens KeptTokens SamplingMask": "Token ids are in MessageNode.tokens.",
    "RunInfo EvalRunInfo GroupInfo VersionInfo TRACE_VERSION": IN_THE_RUN,
    "TrainRunInfo TrainWorkInfo EvalWorkInfo WorkInfo PolicySpan": FOR_TRAINERS,
    "EnvServerConfig ServeConfig StaticPoolConfig ElasticPoolConfig pool_serve_kwargs": _SERVE_IT,
    "SharedEnvConfig SharedTasksetConfig merge_defaults": (
        "To share settings between evals, list several models or tasksets in one config for `vftui run`."
    ),
    "narrowed_env_annotation resolve_env_field": "Use env_config_type.",
    "default_agent_harness default_harness_id": "In an env's code, read agents.<role>.config.harness.",
    "import_environment import_harness import_judge import_taskset": (
        "Use environment_class, harness_class, judge_class or taskset_class."
    ),
    "RuntimeInfo": "Ask the `runtime` that a hook or a reward is given for its name and type.",
    "NetworkPolicyConfig": "Set a task's network_allow, or a runtime's allow, to [].",
    "make_runtime runtime_is_local DockerRuntime PrimeRuntime ModalRuntime": _USE_A_RUNTIME,
    "DebugConfig InitConfig ValidateConfig": "Use `vftui debug`, `vftui init` or `vftui validate`.",
    "GenerationSpan": "Use AgentSpan, which trace.timing.agent is.",
    "SelectCLIConfig": "Use SelectConfig.",
    "ServerBase": "Subclass Toolset.",
}

# For the other names of a package. The first that holds the module applies.
_INSTEAD_IN = {
    "harnesses.node harnesses.utils": (
        "Copy the code that you need beside your harness. For a plain chat loop, subclass NullHarness."
    ),
    "harnesses": INSTEAD_OF_A_HARNESS,
    "tasksets envs": "Copy that code from verifiers' source beside your own, and import it from there.",
    "cli configs.cli": _RUN_IT,
    "gepa": "Use `vftui gepa`.",
    "serve": _SERVE_IT,
    "dialects interception session": _USE_THE_PROXY,
    "mcp": "vftui serves each toolset itself. Return it from toolsets(), or give it to agent.run as `tools`.",
    "runtimes": _USE_A_RUNTIME,
    "utils": "Copy that function from verifiers' source beside your own code.",
}


def advice_for(module: str, name: str) -> str | None:
    """What to use in place of a name. None for a name that verifiers is not known to have."""
    if module == "verifiers":
        return "Only the v1 API is: write `import verifiers.v1 as vf`. Run a v0 environment with taskset 'legacy'."
    path = f"{module}.{name}."
    by_package = (
        advice
        for packages, advice in _INSTEAD_IN.items()
        if path.startswith(tuple(f"{ROOT}.{package}." for package in packages.split()))
    )
    by_name = (advice for names, advice in _INSTEAD.items() if name in names.split())
    return next(by_name, None) or next(by_package, None)


def why_not(module: str, name: str) -> str:
    instead = advice_for(module, name) or did_you_mean(name, exported(module)).strip()
    return f"{module}.{name} is not supported by vftui. {instead or 'Use a name in dir(verifiers.v1).'}"
