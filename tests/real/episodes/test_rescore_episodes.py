"""The bundled envs that need a sandbox, rescored and regraded."""

import json

import pytest

from tests.endpoint import Reply, ToolUse
from tests.episodes.quiz import traces
from tests.resume.support import regrade, rescore, resume, start
from vftui.core.errors import InputError

TASKS = """
import vftui as vf

class Job(vf.Task):
    @vf.reward
    async def points(self, trace):
        return 1

class Jobs(vf.Taskset[Job]):
    def load(self):
        return [Job(vf.TaskData(idx=0, prompt="Write a.txt"))]
"""
VERDICT = json.dumps({"verdicts": [{"name": "solved", "reason": "It is there.", "verdict": "yes"}]})


def work(call):
    command = f"echo '{VERDICT}' >/tmp/verdict.json" if "verdicts" in call.prompt else "echo hi >a.txt"
    return "Done." if call.turn else Reply(tool_calls=[ToolUse("bash", {"command": command})])


@pytest.mark.parametrize("env", ["agentic-judge", "shared-agentic-judge"])
def test_a_judges_verdict_is_weighed_anew_and_its_model_is_not_asked(project, endpoint, env):
    endpoint.script = work
    project.config(endpoint, TASKS, env={"id": env}, harness={"id": "bash"})
    assert start(project).rows[0].reward == 1
    for derive, out in ((rescore, "rescored"), (regrade, "regraded")):
        [row] = derive(project, "--env.score.task_weight=0.5", out=out).rows
        assert (row.error, row.rewards, len(endpoint.calls)) == (None, {"points": 0.5, "judge": 1}, 4)
    assert project.sql("SELECT trace, path FROM files WHERE attempt = 2", "rescored") == [
        (0, b"/workspace/a.txt")
    ]


def test_a_verdict_does_not_stand_for_a_record_that_the_judge_never_read(project, endpoint):
    endpoint.script = work
    project.config(endpoint, TASKS, env={"id": "agentic-judge"}, harness={"id": "bash"})
    start(project)
    [with_reasoning] = rescore(project, "--env.task.include_hidden_reasoning=true", out="reasoning").rows
    project.write("my_tasks.py", TASKS.replace("idx=0", 'idx=0, description="It must say bye."'))
    [with_other_data] = rescore(project).rows
    for row in (with_reasoning, with_other_data):
        assert (row.reward, "gives 'judge' other files" in row.error.message) == (None, True)


def test_an_isolated_verifier_is_never_given_a_trace_without_its_artifacts(project, endpoint):
    endpoint.script = work
    project.config(endpoint, TASKS, env={"id": "isolated-verifier"}, harness={"id": "bash"})
    start(project)
    project.write("my_tasks.py", TASKS.replace("return 1", "return 2"))
    with pytest.raises(InputError, match=r"starts a runtime of its own.*vftui regrade"):
        rescore(project)
    assert regrade(project).rows[0].reward == 2
    resume(project, rerun_changed=True)
    assert (traces(project, "out", "reward"), len(endpoint.calls)) == ([[[2]]], 2)
