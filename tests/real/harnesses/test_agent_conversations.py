"""Real agents that talk with a simulated user, are given skills, and share a runtime."""

import re
import threading

import pytest

from tests.endpoint import Endpoint, Reply, ToolUse
from tests.real import agents
from tests.real.containers import BARE
from tests.real.harnesses.test_agents import everything, finish, installed, shell  # noqa: F401
from tests.support import KEY, stalling, wait_for

pytestmark = pytest.mark.usefixtures("installed")

TALK = """
    from pathlib import Path
    import vftui as vf

    class Talk(vf.State):
        heard: list[str] = []

    class Customer(vf.User[vf.UserConfig, Talk]):
        async def respond(self, message):
            self.state.heard.append(message)
            return {"": "Say one.", "One.": "/say --two", "Two.": "Say three.", "Three.": []}[message]

    class T(vf.Task[vf.TaskData, Talk]):
        user = Customer

        @vf.stop
        async def settled(self, trace):
            return "Three." in trace.state.heard

        @vf.reward
        async def heard(self, trace):
            return trace.state.heard == ["", "One.", "Two.", "Three."]

    class Set(vf.Taskset[T]):
        def load(self):
            skills = [Path(__file__).with_name("counting")]
            return [T(vf.TaskData(system_prompt="Speak like a lighthouse.", skills=skills, image=IMAGE))]
"""


def skill(name):
    return f"---\nname: {name}\ndescription: All about {name}.\n---\nDo it slowly.\n"


def count(call):
    return (
        shell(call, "echo saw-$((6 * 7))")
        if call.turn == 1
        else {0: "One.", 2: "Two.", 3: "Three."}[call.turn]
    )


@pytest.fixture
def endpoint(offline):
    with Endpoint(count, key=KEY) as endpoint:
        yield endpoint


@pytest.mark.parametrize(
    ("agent", "image", "dialect"),
    [("codex", BARE, "responses"), ("old-codex", None, "chat"), ("claude-code", BARE, "messages")],
)
def test_a_conversation_is_one_thread_and_is_replayed_after_a_kill(
    project, endpoint, podman, agent, image, dialect
):
    killed = threading.Event()
    endpoint.script = stalling(count, turn=3, until=killed)
    project.env |= podman.env | {"XDG_CACHE_HOME": str(agents.CACHE_HOME)}
    for name in ("counting", "spelling"):
        project.write(f"{name}/SKILL.md", skill(name))
    project.config(
        endpoint,
        TALK.replace("IMAGE", repr(image)),
        harness=agents.AGENTS[agent] | {"skills": ["spelling"]},
        client={"dialect": dialect},
    )
    process = project.start("run", "config.toml", "-o", "out")
    wait_for(lambda: len(endpoint.calls) == 4 or process.poll() is not None, "the last call", timeout=300)
    process.kill()
    process.wait()
    killed.set()
    result = project.vftui("resume", "out", "--json")
    [rollout] = project.rollouts()
    assert (rollout["error"], rollout["stop_condition"], rollout["reward"]) == (None, "settled", 1)
    assert (result.code, rollout["num_branches"], result.json["rollouts"]["diverged"]) == (0, 1, 0)
    assert [call.turn for call in endpoint.calls] == [0, 1, 2, 3, 3]
    last = everything(endpoint.calls[-1])
    for text in ("Say one.", "/say --two", "saw-42", "Say three.", "like a lighthouse"):
        assert last.count(text) == 1
    assert "counting" in last
    assert "spelling" in last


DUET = """
    import vftui as vf

    class Vault(vf.Toolset):
        @vf.tool
        def unlock(self, word: str) -> str:
            "Gives the code."
            return f"code-{word[::-1]}"

    class T(vf.Task):
        tools = (Vault,)

    class Set(vf.Taskset[T]):
        def load(self):
            return [T(vf.TaskData(image=IMAGE))]

    class Config(vf.EnvConfig):
        left: vf.AgentConfig = vf.AgentConfig(harness={"id": AGENT, "skills": [SKILL]})
        right: vf.AgentConfig = vf.AgentConfig(harness={"id": AGENT})

    class Duet(vf.Env[Config]):
        async def run(self, task, agents):
            async with (
                agents.left.provision(task) as box,
                agents.left.interaction(task, runtime=box) as left,
                agents.right.interaction(task, runtime=box) as right,
            ):
                for turn in ("first", "second"):
                    for name, side in (("left", left), ("right", right)):
                        segment = await side.turn(f"{name}-{turn}")
                        side.trace.record_reward("right", segment.last_reply == "code-cba")
"""


@pytest.mark.parametrize("agent", ["codex", "claude-code"])
def test_two_agents_in_one_container_keep_their_own_sessions_and_skills(project, endpoint, podman, agent):
    def script(call):
        if call.turn == 1:
            [tool] = [name for name in call.tools if name.endswith("unlock")]
            return Reply(tool_calls=[ToolUse(tool, {"word": "abc"})])
        return re.findall(r"code-\w+", call.tool_results[0])[0] if call.turn else "Ready."

    project.env |= podman.env | {"XDG_CACHE_HOME": str(agents.CACHE_HOME)}
    folder = project.write("left-handed/SKILL.md", skill("left-handed")).parent
    source = (
        DUET.replace("IMAGE", repr(BARE)).replace("AGENT", repr(agent)).replace("SKILL", repr(str(folder)))
    )
    endpoint.script = script
    project.config(endpoint, source)
    result = project.run()
    assert (result.code, result.json["reward"]["mean"]) == (0, 1), result.stderr
    assert [call.turn for call in endpoint.calls] == [0, 0, 1, 2, 1, 2]
    words = ("left-first", "left-second", "left-handed", "right-first", "right-second")
    left, right = ([word for word in words if word in everything(endpoint.calls[at])] for at in (3, 5))
    assert (left, right) == (list(words[:3]), list(words[3:]))
