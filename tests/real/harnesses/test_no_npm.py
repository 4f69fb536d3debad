"""The Terminal-Bench sample on a machine that has neither npm nor Node."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest

from tests.endpoint import Endpoint
from tests.harbor.folders import TASKS, listing, write_registry
from tests.real.agents import AGENTS, prepare
from tests.real.harnesses.test_agents import finish, shell
from tests.real.isolation import SYSTEM_PATH
from tests.support import KEY, ROOT
from vftui.harnesses.agents.npm import NODE_VERSION


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    """The PATH and the cache of such a machine. Its installs need the network, so they come before `offline`."""
    programs, cache = tmp_path_factory.mktemp("programs"), tmp_path_factory.mktemp("cache")
    for folder in SYSTEM_PATH.split(":"):
        for program in Path(folder).iterdir():
            if not (
                program.name.startswith(("node", "npm", "npx", "uv"))
                or os.path.lexists(programs / program.name)
            ):
                (programs / program.name).symlink_to(program)
    env = {"PATH": str(programs), "XDG_CACHE_HOME": str(cache)}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (env | {"NPM_CONFIG_CACHE": str(cache / "npm")}).items():
            patch.setenv(name, value)
        patch.delenv("VFTUI_HOME", raising=False)
        assert not any(map(shutil.which, ("npm", "node")))
        for agent in ("old-codex", "claude-code"):
            asyncio.run(prepare(AGENTS[agent]))
    assert (cache / "vftui/agents/node" / NODE_VERSION).is_dir()
    yield env
    shutil.rmtree(cache)


@pytest.mark.parametrize(
    "harness", [(), ("--harness.id=claude-code", "--harness.version=2.1.358")], ids=["codex", "claude-code"]
)
def test_the_headline_config_runs(machine, project, podman, harness):
    def script(call):
        return finish(call) if call.turn else shell(call, "echo hello > /app/hello.txt")

    registry = write_registry(
        project.path, listing("terminal-bench", "2.0", None, None, str(TASKS / "hello"))
    )
    project.env |= podman.env | machine
    with Endpoint(script, key=KEY, dialects=("chat",)) as endpoint:
        flags = ["--client.base-url", endpoint.url, "--client.api-key-var", "TEST_KEY", *harness]
        flags += ["--taskset.registry-path", registry, "--json", "-o", "out"]
        result = project.vftui("run", ROOT / "sample_configs/terminal_bench.toml", *flags)
    assert (result.code, result.json["reward"]["mean"]) == (0, 1), result.stderr
