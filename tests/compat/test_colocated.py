"""Toolsets and users with `colocated = true`."""

import psutil
import pytest

import vftui as vf
from tests.endpoint import Reply, ToolUse
from tests.in_process import run_in_process
from vftui.tasks.checks import check_colocation

TASKSET = """
import os
import verifiers.v1 as vf

class Seen(vf.State):
    pids: list[int] = []

class Desk(vf.Toolset[vf.ToolsetConfig, Seen]):
    @vf.tool
    async def act(self, how: str) -> str:
        "Do something."
        self.state.pids.append(os.getpid())
        if how == "die":
            os._exit(3)
        with open("note.txt", "w") as note:
            note.write("12")
        return (await self.runtime.run(["sh", "-c", "cat note.txt; echo ${TEST_KEY:-keyless}"])).stdout

class DeskConfig(vf.TaskConfig):
    tools: vf.ToolsetConfig = vf.ToolsetConfig(colocated=True)

class Config(vf.TasksetConfig):
    task: DeskConfig = DeskConfig()

class DeskTask(vf.Task[vf.TaskData, Seen, DeskConfig]):
    tools = (Desk,)

    @vf.reward
    async def note(self, trace, runtime):
        trace.info["pids"] = trace.state.pids
        return float(await runtime.read("note.txt"))

class Tasks(vf.Taskset[DeskTask, Config]):
    def load(self):
        return [DeskTask(vf.TaskData(idx=i, prompt=p), self.config.task) for i, p in enumerate(["write", "die"])]
"""


async def test_it_runs_in_the_rollouts_folder_and_its_death_is_an_error(tmp_path, endpoint):
    # The name is taken, so the engine loads the file under another, which the process must find too.
    path = tmp_path / "json.py"
    path.write_text(TASKSET)
    endpoint.script = lambda call: (
        call.last if call.turn else Reply(tool_calls=[ToolUse("desk_act", {"how": call.prompt})])
    )
    run = await run_in_process(tmp_path, endpoint, taskset=str(path), harness={"runtime": "subprocess"})
    wrote, died = run.traces
    assert (wrote.rewards, wrote.last_reply) == ({"note": 12}, "12keyless")
    (pid,) = wrote.info["pids"]
    states = {each.pid: each.info["status"] for each in psutil.process_iter(["status"])}
    assert states.get(pid) in (None, psutil.STATUS_ZOMBIE)
    assert (died.error.type, died.rewards) == ("ToolsetError", {})
    assert "the process of Desk ended" in died.error.message


async def test_a_class_that_cannot_be_imported_is_refused(tmp_path, endpoint):
    class Inner(vf.User):
        async def respond(self, message): ...

    class Talk(vf.Task):
        def user_server(self):
            return Inner(vf.UserConfig(colocated=True))

    with pytest.raises(vf.InputError, match="top level of a module"):
        await run_in_process(tmp_path, endpoint, task=Talk)


def test_an_isolated_runtime_is_refused():
    with pytest.raises(vf.InputError, match="needs the subprocess runtime, not container"):
        check_colocation("Desk", "container")
