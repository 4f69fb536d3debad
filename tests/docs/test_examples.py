"""The manual's examples, run as they are written."""

import subprocess
import sys

import pytest

import vftui
from tests.docs.pages import blocks, commands, config_for, every_block, succeed
from tests.endpoint import Endpoint, Reply, ToolUse
from tests.in_process import run_in_process

ONE_TASK = """
class Tasks(vf.Taskset):
    def load(self):
        return [{task}(vf.TaskData(idx=0, prompt="Go."), self.config.task)]
"""
RUN_BELOW = {
    *(("tasksets.md", number) for number in (0, 1)),
    *((page, 0) for page in ("harnesses.md", "proxy.md")),
    *(("write-a-taskset.md", number) for number in (0, 1)),  # by test_taskset_guide.py
    *(("tools.md", number) for number in (0, 1)),
    *((page, 0) for page in ("judges.md", "results.md", "harbor.md", "envs.md", "export.md")),
}


def test_no_python_example_goes_unrun():
    assert set(every_block("python")) == RUN_BELOW


def example(project, page, number=0, before="", after=""):
    return str(project.write(f"{page[:-3]}_{number}.py", before + blocks(page, "python")[number] + after))


@pytest.mark.long
def test_the_readmes_eval_and_commands(project):
    project.write("questions.csv", "question,answer\nCapital of France?,Paris\nCapital of Peru?,Lima\n")
    with Endpoint("Paris") as endpoint:
        project.write("eval.toml", config_for("README.md", endpoint))
        checked, ran, _, _, listed = succeed(project, commands("README.md", 3))
    assert "No check failed." in checked and "5 calls" in checked
    assert ("0.500" in ran, len(endpoint.calls)) == (True, 5 + 2)
    assert "Capital of Peru?" in (project.path / "report.html").read_text() and "my-model" in listed


async def test_the_taskset_with_the_judge_and_the_harness(project, endpoint):
    endpoint.script = lambda call: (
        '{"points": 7}' if "Rate how clear" in call.prompt else ["?", "elttek"][call.turn]
    )
    taskset = {
        "id": example(project, "tasksets.md"),
        "task": {"judges": [{"id": example(project, "judges.md")}]},
    }
    run = await run_in_process(
        project.path, endpoint, taskset=taskset, harness={"id": example(project, "harnesses.md")}
    )
    assert (run.json["rewards"], run.json["metrics"]) == ({"correct": 0.5, "judges_0": 0.7}, {"length": 6})


async def test_the_runtimes_calls(project, endpoint):
    async def agent(runtime):
        await runtime.write("check.py", b"import os; open('out.txt', 'w').write(os.environ['MODE'])")
        body = "".join(f"    {line}\n" for line in blocks("tasksets.md", "python")[1].splitlines())
        exec(f"async def calls(runtime):\n{body}", found := {})
        await found["calls"](runtime)
        assert await runtime.read("out.txt") == b"strict"

    assert (await run_in_process(project.path, endpoint, agent, harness={"calls_model": False})).code == 0


async def test_the_toolset_the_user_and_the_rewrites(project, endpoint):
    async def trace_of(page, number, task, script):
        endpoint.script = script
        path = example(project, page, number, "import vftui as vf\n", ONE_TASK.format(task=task))
        return (await run_in_process(project.path, endpoint, taskset={"id": path})).trace

    add = Reply(tool_calls=[ToolUse("counter_add", {"amount": 5})])
    assert (
        await trace_of("tools.md", 0, "CountTask", lambda call: add if call.turn < 2 else "Done.")
    ).reward == 1
    talk = await trace_of("tools.md", 1, "SupportTask", lambda call: ["Hello.", "Have a refund."][call.turn])
    assert (talk.stop_condition, talk.num_turns) == ("settled", 2)
    curl = Reply(tool_calls=[ToolUse("bash", {"command": "curl x"})])
    denied = await trace_of("proxy.md", 0, "Fix", lambda call: call.last if call.turn else curl)
    assert denied.last_reply == "There is no network here."


async def test_the_env(project, endpoint):
    endpoint.script = lambda call: "I approve." if "A draft." in call.prompt else "A draft."
    path = example(project, "envs.md", after=ONE_TASK.format(task="vf.Task"))
    run = await run_in_process(project.path, endpoint, taskset={"id": path})
    assert (run.json["rewards"], run.json["reward"]["roles"]) == ({"approved": 1}, ["writer"])
    reading = blocks("export.md", "python")[0].replace('"last"', repr(str(run.folder.path)))
    exec(reading, found := {"vf": vftui})
    assert list(found["table"]["trace.agent"]) == ["writer", "editor"]


def test_the_scripts(project, endpoint):
    project.config(endpoint)
    harbor = example(project, "harbor.md", after="print(MyBench.dataset)")
    for path, printed in ((example(project, "results.md"), "1.0\n"), (harbor, "my-bench@1.0\n")):
        done = subprocess.run(
            [sys.executable, path], cwd=project.path, env=project.env, capture_output=True, text=True
        )
        assert done.stdout == printed, done.stderr
