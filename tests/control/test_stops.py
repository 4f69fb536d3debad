"""Whatever stops a run leaves its rollouts unfinished, and resume completes them."""

import asyncio
import resource

import pytest

from tests.endpoint import Fault, Reply
from tests.in_process import until
from tests.resume.support import (
    CALL_USD,
    JUDGED,
    ON_HOST,
    SHELL_TASKS,
    budget,
    read,
    resume,
    start,
    three_notes,
)
from tests.support import KEY, wait_for
from vftui.analysis.results import summarise
from vftui.cli.main import explain_failure
from vftui.core.errors import InputError
from vftui.store.reader import RunReader


def assert_stopped(run, reason):
    counts = run.json["rollouts"]
    assert (run.code, run.json["status"], run.json["stop_reason"]) == (3, "stopped", reason)
    assert counts["unfinished"] and counts["scored"] + counts["unfinished"] == counts["total"]


@pytest.fixture
def judged(project, endpoint):
    """Three rollouts of five calls."""
    endpoint.script = three_notes
    project.config(endpoint, SHELL_TASKS, harness=ON_HOST, num_tasks=3, max_concurrent=1, taskset=JUDGED)


def test_the_budget_covers_agent_and_judges_across_resumes(project, endpoint, judged):
    judge = {"id": "reference", "model": "judge", "price": {"input": 1, "output": 10}}
    project.config(
        endpoint,
        SHELL_TASKS,
        harness=ON_HOST,
        num_tasks=3,
        max_concurrent=1,
        taskset={"task": {"judges": [judge]}},
    )
    stopped = start(project, budget(9))
    assert_stopped(stopped, "budget")
    assert (stopped.json["rollouts"]["scored"], len(endpoint.calls)) == (1, 9)
    with RunReader(stopped.folder) as reader:
        assert summarise(reader).projected_cost_usd == pytest.approx(15 * CALL_USD)
    assert_stopped(resume(project), "budget")
    assert len(endpoint.calls) == 9
    assert (resume(project, budget(15)).code, len(endpoint.calls)) == (0, 15)


def test_a_budget_without_a_price_is_refused(project, endpoint):
    project.config(endpoint, client={"price": None})
    with pytest.raises(InputError, match="price"):
        start(project, budget(1))
    assert not endpoint.calls and not (project.path / "out").exists()


def test_an_outage(project, endpoint, judged):
    async def watch(engine):
        await until(lambda: len(endpoint.calls) == 8)
        await asyncio.to_thread(endpoint.stop)

    endpoint.script = lambda call: Reply("never", delay=600) if call.number == 7 else three_notes(call)
    assert_stopped(start(project, "--client.outage-timeout=0.2", watch=watch), "outage")
    endpoint.start()
    assert (resume(project).code, len(endpoint.completed)) == (0, 15)


def test_the_floor_of_free_disk(project, endpoint, judged):
    assert_stopped(start(project, f"--min-free-disk-mb={2**40}"), "disk")
    assert resume(project, "--min-free-disk-mb=1").code == 0


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.long
def test_a_failed_write(project, endpoint, judged):
    def script(call):
        if call.number == 7:
            resource.prlimit(wait_for(lambda: started)[0].pid, resource.RLIMIT_FSIZE, (4096, 4096))
        return three_notes(call)

    endpoint.script, started = script, []
    started.append(project.start("run", "config.toml", "-o", "out", "--json"))
    result = project.finish(started[0])
    assert_stopped(result, "disk")
    assert "cannot write to" in result.stderr and "vftui resume out" in result.stderr
    assert "Traceback" not in result.stderr
    assert_stopped(read(project), "disk")
    assert project.sql("PRAGMA integrity_check") == [("ok",)]
    # Only the reply that could not be stored is asked for again.
    assert (project.vftui("resume", "out").code, len(endpoint.calls)) == (0, 16)


LEAKY = """
import logging, os
import vftui as vf

class Leaky(vf.Task):
    @vf.reward
    async def leak(self, task, trace, runtime):
        trace.info["environment"] = (await runtime.run(["sh", "-c", "env | tr a-z A-Z"])).stdout
        logging.getLogger("mine").error("the key is %s", os.environ["TEST_KEY"])
        if task.prompt == "raise":
            raise RuntimeError(os.environ["TEST_KEY"])
        return 1

class Tasks(vf.Taskset[Leaky]):
    def load(self):
        prompts = ["reply", "raise", "refuse", "stop"]
        return [Leaky(vf.TaskData(idx=idx, prompt=prompt)) for idx, prompt in enumerate(prompts)]
"""


def test_a_crash_does_not_show_the_key(project, endpoint, capsys):
    project.config(endpoint)
    start(project)
    assert explain_failure(RuntimeError(f"sent {KEY}")) == 70
    assert "RuntimeError: sent [redacted]" in capsys.readouterr().err


def test_the_key_is_written_nowhere(project, endpoint):
    faults = {"refuse": Fault.status(400, f"bad {KEY}"), "stop": Fault.status(401, f"wrong key {KEY}")}
    endpoint.script = lambda call: faults.get(call.prompt) or Reply(f"it is {KEY}", reasoning=KEY)
    project.config(endpoint, LEAKY, harness=ON_HOST, max_concurrent=1)
    result = project.vftui("run", "config.toml", "-o", "out")
    assert result.code == 3 and "wrong key [redacted]" in result.stderr
    exported = str(project.rollouts())
    assert "VFTUI_OWNER" in exported and "it is [redacted]" in exported
    files = [path.read_bytes() for path in project.path.parent.rglob("*") if path.is_file()]
    for data in (*files, (result.stdout + result.stderr + exported).encode()):
        assert KEY.encode() not in data.lower()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.long
def test_a_failed_write_ends_a_rescoring_while_it_copies(project, endpoint):
    endpoint.script = lambda call: f"{call.number} " + "Let me think. " * 110_000
    project.config(endpoint, num_tasks=4)
    assert start(project).code == 0
    process = project.start("rescore", "out", "-o", "again")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    result = project.finish(process, timeout=60)
    assert result.code == 2 and "cannot write to" in result.stderr
