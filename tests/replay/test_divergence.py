"""A rollout whose world came out differently goes back to the model, and keeps the score that it would have had."""

import asyncio
import json
import re
import threading

import pytest

from tests.endpoint import Reply, ToolUse
from tests.resume.support import ON_HOST, budget, read, resume, start
from tests.support import stalling, wait_for

ENOUGH = budget(10**6)
COPY = """
import vftui as vf

class Copy(vf.Task):
    @vf.reward
    async def copied(self, runtime):
        return (await runtime.run(["cat", "answer"])).stdout == "42\\n"

class Tasks(vf.Taskset[Copy]):
    def load(self):
        return [Copy(vf.TaskData(idx=0, prompt="Keep 42 in a temporary folder, then copy it to `answer`."))]
"""
TICKETS = '''
import time, uuid
import vftui as vf

class Held(vf.State):
    ticket: str = ""
    closed: bool = False

class Desk(vf.Toolset[vf.ToolsetConfig, Held]):
    TOOL_PREFIX = None

    @vf.tool
    def open(self) -> str:
        """Open a ticket."""
        self.state.ticket = TICKET
        return self.state.ticket

    @vf.tool
    def close(self, ticket: str) -> str:
        """Close a ticket."""
        self.state.closed = ticket == self.state.ticket
        return "Thank you."

class Ticket(vf.Task[vf.TaskData, Held]):
    tools = (Desk,)

    @vf.reward
    async def closed(self, trace):
        return trace.state.closed

class Tasks(vf.Taskset[Ticket]):
    def load(self):
        return [Ticket(vf.TaskData(idx=0, prompt="Open a ticket and close it."))]
'''
SUMS = """
import asyncio
import vftui as vf

class Gather(vf.Harness):
    IN_PROCESS = True

    async def launch(self, ctx, trace):
        replies = await asyncio.gather(*(ctx.chat(f"What is {n} + {n}?") for n in (1, 20, 300)))
        trace.info["sums"] = [reply.message.content for reply in replies]

class Sums(vf.Task):
    @vf.reward
    async def right(self, trace):
        return trace.info["sums"] == ["2", "40", "600"]

class Tasks(vf.Taskset[Sums]):
    def load(self):
        return [Sums(vf.TaskData(idx=0, prompt="Hi"))]
"""


def copying(call):
    if call.turn == 2:
        return "The copy is in `answer`."
    folder = call.turn and re.search(r"/\S+", call.tool_results[0])[0]
    command = f"cp {folder}/a answer" if folder else "d=$(mktemp -d -p $PWD); echo 42 > $d/a; echo $d"
    return Reply(tool_calls=[ToolUse("bash", {"command": command})])


def closing(call):
    if call.turn == 2:
        return "The ticket is closed."
    return Reply(tool_calls=[ToolUse("close", {"ticket": call.last}) if call.turn else ToolUse("open")])


def test_a_new_temporary_name_goes_back_to_the_model(project, endpoint):
    endpoint.script = copying
    project.config(endpoint, COPY, harness={"id": "bash", **ON_HOST})
    assert start(project, budget(2)).code == 3
    result = project.vftui("resume", "out", ENOUGH)
    run = read(project)
    assert (result.code, run.json["reward"]["mean"], run.json["rollouts"]["diverged"]) == (0, 1, 1)
    assert "diverged 1 rollout came out differently" in " ".join(result.stdout.split())
    assert [call.replayed for call in run.trace.calls] == [True, False, False]
    assert [node.message.role for node in run.trace.nodes if node.change == "diverged"] == ["tool"]
    assert endpoint.calls[2].tool_results != endpoint.calls[1].tool_results


@pytest.mark.parametrize("ticket", ["str(uuid.uuid4())", "str(time.time())"], ids=["uuid", "repeated noise"])
def test_a_handle_that_the_model_passes_on_survives_a_kill(project, endpoint, ticket):
    killed = threading.Event()
    endpoint.script = stalling(closing, 2, killed)
    project.config(endpoint, TICKETS.replace("TICKET", ticket))
    process = project.start("run", "config.toml", "-o", "out")
    wait_for(lambda: len(endpoint.calls) == 3)
    process.kill()
    process.wait()
    killed.set()
    run = resume(project)
    assert (run.trace.reward, run.json["rollouts"]["diverged"], len(endpoint.calls)) == (1, 1, 5)


def test_a_rollout_that_diverged_is_still_counted_after_a_later_resume(project, endpoint):
    endpoint.script = closing
    project.config(endpoint, TICKETS.replace("TICKET", "open('ticket').read()"))
    project.write("ticket", "first")
    assert project.run(budget(2)).code == 3
    project.write("ticket", "second")
    assert resume(project, budget(3)).code == 3
    run = resume(project, ENOUGH)
    assert [call.replay_of for call in run.trace.calls] == ["1.0", "2.1", None]
    assert (run.trace.reward, run.json["rollouts"]["diverged"]) == (1, 1)


@pytest.mark.long
def test_background_work_gets_as_far_in_a_replay(project, endpoint):
    commands = ["(sleep 0.3; echo 42 > built) >/dev/null 2>&1 &", "cat built > answer 2>/dev/null; true"]

    def script(call):
        if call.turn == 2:
            return "It is built."
        return Reply(tool_calls=[ToolUse("bash", {"command": commands[call.turn]})], delay=2 * call.turn)

    endpoint.script = script
    project.config(endpoint, COPY, harness={"id": "bash", **ON_HOST})
    assert start(project, budget(2)).code == 3
    assert (resume(project, ENOUGH).trace.reward, len(endpoint.calls)) == (1, 3)


def test_calls_made_at_once_each_get_their_own_reply(project, endpoint):
    killed = threading.Event()

    async def adding(call):
        number = int(call.prompt.split()[2])
        while number != 300 and not killed.is_set():
            await asyncio.sleep(0.02)
        return str(2 * number)

    endpoint.script = adding
    project.config(endpoint, SUMS)
    process = project.start("run", "config.toml", "-o", "out")
    wait_for(lambda: len(endpoint.calls) == 3 and project.sql("SELECT 1 FROM calls WHERE output_tokens"))
    process.kill()
    process.wait()
    killed.set()
    run = resume(project)
    assert (run.trace.reward, run.json["rollouts"]["diverged"]) == (1, 0)
    assert sorted(call.prompt for call in endpoint.calls[3:]) == ["What is 1 + 1?", "What is 20 + 20?"]


def test_what_an_interceptor_notes_is_there_after_a_replay(project, endpoint):
    hidden = """
    @vf.intercept
    async def hide(self, message: vf.ToolMessage, trace):
        if "secret" in message.content:
            trace.record_metric("hidden", 1)
            return message.content.removesuffix(" secret")

    @vf.reward
"""
    tasks = TICKETS.replace("TICKET", "'T-1'").replace("return self.state.ticket", "return 'T-1 secret'")
    endpoint.script = closing
    project.config(endpoint, tasks.replace("\n    @vf.reward\n", hidden))
    assert start(project, budget(2)).code == 3
    run = resume(project, ENOUGH)
    assert (run.trace.reward, run.trace.metrics, run.json["rollouts"]["diverged"]) == (1, {"hidden": 1}, 0)
    assert len(endpoint.calls) == 3
    assert "secret" not in json.dumps([call.body for call in endpoint.calls])
