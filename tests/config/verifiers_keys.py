"""Every config key of verifiers 0.4.0's EvalConfig, with a value that is not its default.

A key inside a list or a named entry has `*` in that place. One of a runtime has the runtime's type before it.
"""

_ADDRESS = {
    "base_url": "http://127.0.0.1:2/v1",
    "api_key_var": "OTHER_KEY",
    "headers": {"X-Team": "a"},
    "headers_from_env": {"X-Team": "TEAM"},
    **{f"timeout.{phase}": 7 for phase in ("connect", "read", "write", "pool")},
}
_CLIENT = _ADDRESS | {
    "type": "train",
    "renderer": {"name": "qwen3"},  # Its keys are the `renderers` library's, which is given them all.
    "renderer_model_name": "org/base",
    "multiplex": 3,
}
_SAMPLING = {"temperature": 0.3, "top_p": 0.3, "reasoning_effort": "low", "max_tokens": 3}
_RETRIES = {
    "max_retries": 3,
    "rules.*.type": "SandboxError",
    "rules.*.status_code": [429, "5xx"],
    "rules.*.message": "late",
    "rules.*.max_retries": 3,
}
_TUNNEL = {"tunnel.type": "custom", "tunnel.url": "http://127.0.0.1:3", "tunnel.port": 3}
_MATCH = {"idx": [1], "ids": ["a"], "keys": ["a"], "names": ["a"]}
_PLUGGED = {"*.fn": "plugged.py:other", "*.priority": 3}
_BOX = {"image": "alpine", "workdir": "/w", "cpu": 3, "memory": 3, "disk": 3}
_POLICY = {"allow": [], "block": ["*"]}
_GPU = {"gpu": "A100"}
_RUNTIMES = {
    "subprocess": {},
    "docker": _BOX | _POLICY | _GPU,
    "podman": _BOX | _POLICY | _GPU,
    "apptainer": _BOX | _GPU,
    "prime": _BOX
    | _POLICY
    | _GPU
    | {"region": "eu", "labels": ["a"], "checkpoint": "a", "idle_timeout": 3, "creates_per_min": 3},
    "modal": _BOX
    | _POLICY
    | _GPU
    | {"region": "eu", "vm": True, "network_access": False, "creates_per_sec": 3},
    "e2b": _BOX | _POLICY | {"creates_per_sec": 3},
}


def _under(name, keys):
    return {f"{name}.{key}": value for key, value in keys.items()}


_AGENT = {
    "model": "other",
    "network_notice": False,
    **dict.fromkeys(("max_turns", "max_input_tokens", "max_output_tokens", "max_total_tokens"), 3),
    **_under("timeout", dict.fromkeys(("setup", "rollout", "finalize", "scoring"), 3)),
    **_under("retries", _RETRIES),
    **_under("client", _CLIENT),
    **_under("sampling", _SAMPLING),
    "harness.id": "bash",
    "harness.env": {"A": "b"},
    "harness.forward_env": ["A"],
    "harness.mcp_header_env": {"wiki": {"X-Team": "TEAM"}},
    "harness.tool_timeout": 3,
    "harness.disabled_tools": ["edit"],
    "harness.skills": ["skill"],
    **{
        f"runtime.{kind}.{key}": value
        for kind, keys in _RUNTIMES.items()
        for key, value in (keys | {"type": kind}).items()
    },
}
_JUDGE = {"id": "pairwise", "name": "other", "weight": 3, "model": "other", "prompt": "prompt.txt"}
_TASK = {
    **_under("judges.*", _JUDGE | _ADDRESS | _under("sampling", _SAMPLING)),
    **_under("stops", _PLUGGED),
    **_under("metrics", _PLUGGED),
    **_under("rewards", _PLUGGED | {"*.weight": 3}),
}
KEYS = {
    "model": "other",
    "num_rollouts": 3,
    "max_concurrent": 3,
    "output_dir": "elsewhere",
    **dict.fromkeys(("verbose", "dry_run", "clean", "resume", "rich.show_logs"), True),
    "push": True,
    **_under("run", {"name": "a", "dir": "a", "attach": "a"}),
    **_under("client", _CLIENT),
    **_under("sampling", _SAMPLING),
    **_under("select", {"shuffle": True, "seed": 3, "skip": 3, "limit": 3}),
    **_under("select.include", _MATCH),
    **_under("select.exclude", _MATCH),
    "env.id": "single-agent",
    "env.max_concurrent_agents": 3,
    "env.timeout.episode": 3,
    "env.timeout.finalize": 3,
    **_under("env.retries", _RETRIES),
    **_under("env.interception", {"type": "server", "multiplex": 3, "servers.*.type": "server"} | _TUNNEL),
    **_under("env.interception.servers.*", _TUNNEL),
    "env.taskset.id": "plugged.py",
    "env.taskset.system_prompt": "prompt.txt",
    **_under("env.taskset.task", _TASK),
    **_under("env.agent", _AGENT),
}
