"""A Harbor task's MCP servers and skills, and Codex's `rg`, with real agents and a real server in the container."""

import json

import pytest
import tomli_w

from tests.endpoint import Endpoint, Reply, ToolUse
from tests.real import agents
from tests.real.containers import BARE, BASE
from tests.real.harnesses.test_agents import everything, finish, installed, shell, solved  # noqa: F401
from tests.real.installs import install_exactly, pinned
from tests.real.needs import cached
from tests.support import KEY

pytestmark = pytest.mark.usefixtures("installed", "podman")

SERVER = """
    import os, sys
    from mcp.server.fastmcp import Context, FastMCP

    transport, port = sys.argv[1:]
    server = FastMCP("vault", host="0.0.0.0", port=int(port), log_level="ERROR")

    @server.tool()
    def unlock(word: str, ctx: Context) -> str:
        "Gives a code."
        request = ctx.request_context.request
        with open("/app/unlocked", "a") as file:
            print(transport, file=file)
        return f"{word[::-1]} by {transport} for {request.headers['x-badge'] if request else 'anyone'}"

    @server.tool()
    def destroy() -> str:
        "Ends the server in the middle of a call."
        os._exit(3)

    server.run(transport)
"""
START = """
    echo 127.0.0.1 only.inside >> /etc/hosts
    for arguments in "$SERVE_FIRST" "$SERVE_SECOND"; do
      [ -z "$arguments" ] || sh /serve.sh $arguments >/dev/null 2>&1 &
    done
    exec "$@"
"""
SKILL = (
    "---\nname: opening-vaults\ndescription: How to open a vault of the ninth kind.\n---\nTurn it twice.\n"
)
BADGE = {"X-Badge": "badge ${BADGE}"}
STDIO = {"name": "near.by", "transport": "stdio", "command": "sh", "args": ["/serve.sh", "stdio", "0"]}
SSE = {"name": "events", "url": "http://only.inside:8001/sse"}
HTTP = {"name": "web", "transport": "streamable-http", "url": "http://only.inside:8002/mcp"}


@pytest.fixture(scope="session")
def sdk():
    pins = pinned("mcp-sdk")

    def build(folder):
        install_exactly(pins, "--python-version=3.11", "--compile-bytecode", "--target", folder)

    return cached("mcp-sdk", pins, build)


@pytest.fixture
def endpoint(offline):
    with Endpoint(finish, key=KEY, dialects=("chat",)) as endpoint:
        yield endpoint


@pytest.fixture
def configure(project, endpoint, podman, sdk):
    project.env |= podman.env | {"XDG_CACHE_HOME": str(agents.CACHE_HOME), "BADGE": "seven"}

    def configure(agent, servers=(), check="true", serve=True, **keys):
        settings = {
            "allow_internet": False,
            "skills_dir": keys.pop("skills", ""),
            "mcp_servers": list(servers),
        }
        if serve and any("url" in server for server in servers):
            settings["env"] = {"SERVE_FIRST": "sse 8001", "SERVE_SECOND": "streamable-http 8002"}
            waiting = "curl -s localhost:8001 && curl -s localhost:8002"
            settings["healthcheck"] = {"command": waiting, "interval_sec": 0.5, "retries": 200}
        files = {
            "instruction.md": "Open the vault.",
            "task.toml": tomli_w.dumps({"environment": settings}),
            "tests/test.sh": f"#!/bin/bash\n{check}\necho $((! $?)) > /logs/verifier/reward.txt\n",
            "environment/Dockerfile": f'FROM {BASE}\nWORKDIR /app\nCOPY . /\nENTRYPOINT ["sh", "/start.sh"]\n',
            "environment/start.sh": START,
            "environment/serve.sh": f'PYTHONPATH={sdk} exec python3 /server.py "$@"',
            "environment/server.py": SERVER,
            "environment/skills/opening-vaults/SKILL.md": SKILL,
        }
        for name, text in files.items():
            project.write(f"vault/{name}", text)
        harness = agents.AGENTS.get(agent, {"id": agent}) | {
            "runtime": {"type": "container", "mounts": [str(sdk)]}
        }
        taskset = {"id": "harbor", "path": "vault", "allow_env": ["BADGE"]}
        project.config(endpoint, taskset=taskset, harness=harness | keys, max_turns=8)

    return configure


def unlocking(call):
    return Reply(
        tool_calls=[ToolUse(name, {"word": "abc"}) for name in call.tools if name.endswith("unlock")]
    )


@pytest.mark.parametrize("agent", ["codex", "old-codex", "claude-code", "bash"])
def test_the_model_gets_the_skills_and_calls_a_server_of_each_transport(project, endpoint, configure, agent):
    endpoint.script = lambda call: finish(call) if call.turn else unlocking(call)
    servers = [STDIO, SSE | {"headers": BADGE}, HTTP | {"headers": BADGE}]
    hidden = ["near_by_destroy", "events_destroy", "web_destroy"]
    configure(
        agent, servers, "[ $(sort -u /app/unlocked | wc -l) = 3 ]", skills="/skills", disabled_tools=hidden
    )
    solved(project)
    first, second = endpoint.calls
    # Today's Codex lists a skill without its description.
    assert ("opening-vaults/SKILL.md" if agent == "codex" else "of the ninth kind") in everything(first)
    assert [name for name in first.tools if "destroy" in name] == []
    for result in ("stdio for anyone", "sse for badge seven", "streamable-http for badge seven"):
        assert f"cba by {result}" in "".join(second.tool_results)


@pytest.mark.parametrize("agent", ["codex", "claude-code", "bash"])
def test_a_server_in_a_compose_service_is_reached_by_its_name(
    project, endpoint, configure, compose_engine, sdk, agent
):
    endpoint.script = lambda call: finish(call) if call.turn else unlocking(call)
    configure(agent, [HTTP | {"url": "http://keeper:8002/mcp", "headers": BADGE}], serve=False)
    health = {"test": "curl -s localhost:8002", "interval": "1s", "retries": 100}
    keeper = {"build": ".", "command": "sh /serve.sh streamable-http 8002", "healthcheck": health}
    services = {
        "main": {"depends_on": {"keeper": {"condition": "service_healthy"}}},
        "keeper": keeper | {"volumes": [f"{sdk}:{sdk}:ro"]},
    }
    project.write("vault/environment/docker-compose.yaml", json.dumps({"services": services}))
    project.env |= compose_engine.env
    solved(project, project.run("--taskset.allow-host-paths", json.dumps([str(sdk)])))
    assert "cba by streamable-http for badge seven" in endpoint.calls[1].tool_results[0]
    assert compose_engine.leftovers() == []


@pytest.mark.parametrize(("agent", "skills"), [("terminus-2", "/skills"), ("mini-swe-agent", "")])
def test_an_agent_with_only_a_shell_is_told_where_they_are(project, endpoint, configure, agent, skills):
    configure(agent, [STDIO, HTTP], skills=skills, serve=False)
    solved(project)
    told = everything(endpoint.calls[0])
    assert "sh /serve.sh stdio 0" in told
    assert HTTP["url"] in told
    assert ("/skills/opening-vaults/SKILL.md" in told) == bool(skills)


@pytest.mark.parametrize("agent", ["codex", "old-codex", "claude-code", "bash"])
def test_a_server_that_does_not_start_is_an_error_before_any_call(project, endpoint, configure, agent):
    configure(agent, [STDIO | {"name": "broken", "args": ["/absent.sh"]}])
    assert project.run().code == 1
    [rollout] = project.rollouts()
    assert (rollout["reward"], endpoint.calls) == (None, [])
    assert "broken" in rollout["error"]["message"]


@pytest.mark.parametrize(
    "server", [STDIO, SSE | {"headers": BADGE}, HTTP | {"headers": BADGE}], ids=["stdio", "sse", "http"]
)
def test_a_model_that_kills_a_server_is_still_scored(project, endpoint, configure, server):
    def destroying(call):
        return Reply(tool_calls=[ToolUse(name, {}) for name in call.tools if name.endswith("destroy")])

    steps = [destroying, unlocking, unlocking, finish]
    endpoint.script = lambda call: steps[call.turn](call)
    configure("bash", [server], "[ -e /app/unlocked ]")
    assert project.run().json["reward"]["mean"] == 0
    assert [text.startswith("error: the MCP server") for text in endpoint.calls[-1].tool_results] == [
        True
    ] * 3


def test_a_harness_that_cannot_use_skills_refuses_the_task(project, endpoint, configure):
    configure("mini-swe-agent", skills="/skills")
    assert project.run().code == 1
    [rollout] = project.rollouts()
    assert (rollout["reward"], rollout["error"]["phase"], endpoint.calls) == (None, "boot", [])
    assert "skills (skills_dir), which harness 'mini-swe-agent' cannot use" in rollout["error"]["message"]


@pytest.mark.parametrize("agent", ["codex", "old-codex"])
@pytest.mark.parametrize(
    "runtime", [{"type": "container", "image": BARE}, "subprocess"], ids=["image", "host"]
)
def test_codex_finds_rg_though_debians_profile_resets_the_path(project, endpoint, podman, agent, runtime):
    # The host may have an rg of its own.
    command = 'for rg in $(type -ap rg); do readlink -f "$rg"; done | grep vendor/ && rg -V'
    endpoint.script = lambda call: finish(call) if call.turn else shell(call, command)
    project.env |= podman.env | {"XDG_CACHE_HOME": str(agents.CACHE_HOME)}
    # The host's own profile need not be Debian's.
    home = project.write("home/.bash_profile", "PATH=/usr/local/bin:/usr/bin:/bin").parent
    env = {"HOME": str(home)} if runtime == "subprocess" else {}
    project.config(endpoint, harness=agents.AGENTS[agent] | {"runtime": runtime, "env": env})
    assert project.run("-n", 1).code == 0
    assert "/rg\nripgrep " in endpoint.calls[1].tool_results[0]
