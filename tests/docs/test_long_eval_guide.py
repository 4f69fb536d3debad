"""The guide "Run a long, paid eval", run as it is written."""

import asyncio
import threading
from collections import Counter

import psutil
import pytest

from tests.docs.pages import commands, config_for, succeed
from tests.endpoint import Endpoint, Reply, Tokens
from tests.evals.grid import write_sums
from tests.support import KEY, wait_for

PAGE = "run-a-long-eval.md"
TASKS, BEFORE_THE_KILL = 300, 60
USAGE = Tokens(100, 1900)
COST_A_CALL = (USAGE.input * 3 + USAGE.output * 15) / 1e6


def last_engine(project):
    [folder] = (project.path / "runs").iterdir()
    return psutil.Process(project.sql("SELECT pid FROM engines ORDER BY id", out=folder)[-1][0])


@pytest.mark.long
def test_the_run_survives_a_kill_and_its_budget_and_no_stored_reply_is_paid_for_twice(project):
    answered, killed = Counter(), threading.Event()

    async def reply(call):
        if not call.prompt.endswith("+ 1?"):
            return "Yes."
        if answered.total() >= BEFORE_THE_KILL and not killed.is_set():
            await asyncio.sleep(600)
        answered[call.prompt] += 1
        return Reply(str(int(call.prompt.split()[2]) + 1), usage=USAGE)

    write_sums(project, "questions", TASKS)
    project.env["MY_KEY"] = KEY
    with Endpoint(reply, key=KEY) as endpoint:
        project.write("long.toml", config_for(PAGE, endpoint))
        assert "20 of 20 scored" in succeed(project, commands(PAGE, 0, 1))[2]
        engine = last_engine(project)
        try:
            wait_for(
                lambda: (answered.total(), endpoint.in_flight) == (BEFORE_THE_KILL, 16), "the run to stall"
            )
            assert "running" in succeed(project, commands(PAGE, 2))[0]
        finally:
            engine.kill()
        wait_for(lambda: "crashed" in project.vftui("ls").stdout, "the engine to end")
        killed.set()
        listed, stopped = (project.vftui(*words) for words in commands(PAGE, 3))
        assert (listed.code, stopped.code) == (0, 3), stopped.stderr
        assert answered.total() * COST_A_CALL <= 5 + COST_A_CALL
        [finished] = succeed(project, commands(PAGE, 4))
    assert f"{TASKS} of {TASKS} scored" in finished and "≥" in finished
    assert list(answered.values()) == [1] * TASKS
