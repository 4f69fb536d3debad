"""What to use in place of each name of verifiers that vftui does not have."""

from vftui.compat.names import ROOT, exported
from vftui.core.errors import did_you_mean
from vftui.plugins.registry import INSTEAD_OF_A_HARNESS

_INSTEAD = {
    "Environment EnvServerConfig Rollout rollout": "To run an eval from Python, use vftui.run(config).",
    "Client resolve_client EvalClientConfig": (
        "Use a Judge to call a model from a reward, and ctx.chat or ctx.openai in a harness."
    ),
    "ACP ACPConfig ACPHarness ACPTurn ACPHarnessSession": (
        "Subclass Harness and run the agent's own command line in `launch`. " + INSTEAD_OF_A_HARNESS
    ),
    "TunnelError OverlongPromptError": "It is never raised here. Use RolloutError.",
    "make_runtime DockerRuntime PrimeRuntime ModalRuntime": "Use the `runtime` that a hook or reward is given.",
    "TurnTokens KeptTokens": "Token ids are in MessageNode.tokens.",
    "RunInfo EvalRunInfo TrainRunInfo VersionInfo RuntimeInfo TRACE_VERSION": (
        "A run's settings are not on each trace. Use vftui.open_run(path)."
    ),
    "import_taskset import_harness import_judge default_harness_id": "Use load_taskset, load_harness or load_judge.",
}


def why_not(module: str, name: str) -> str:
    if module == "verifiers":
        instead = "Only the v1 API is: write `import verifiers.v1 as vf`. Run a v0 environment with taskset 'legacy'."
    elif known := [advice for names, advice in _INSTEAD.items() if name in names.split()]:
        instead = known[0]
    elif module == f"{ROOT}.tasksets":
        instead = "Copy that taskset's source beside your own, and import it from there."
    elif module == f"{ROOT}.harnesses" and name in ("node", "utils"):
        instead = (
            "Copy the code that you need beside your harness. For a plain chat loop, subclass NullHarness."
        )
    elif module == f"{ROOT}.harnesses":
        instead = INSTEAD_OF_A_HARNESS
    else:
        instead = did_you_mean(name, exported(module)).strip() or "Use a name in dir(verifiers.v1)."
    return f"{module}.{name} is not supported by vftui. {instead}"
