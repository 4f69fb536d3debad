"""An env on Ray's workers: its files, its `start` and `stop`, a role's retries, the budget and stepping in."""

import asyncio
import os
import threading
from pathlib import Path

import pytest

from tests.endpoint import Fault
from tests.episodes.quiz import TASKS, configure, reply, traces
from tests.real.ray.test_ray import cluster  # noqa: F401
from tests.resume.support import budget
from tests.support import wait_for

pytestmark = pytest.mark.usefixtures("offline")

# In a folder of its own, which only `env.id` names.
ENV = """
import os
from pathlib import Path
from quizzes import Quiz as Base

class Quiz(Base):
    async def start(self):
        self.mark = Path({marks!r}, str(os.getpid()))
        self.mark.write_text("started")

    async def stop(self):
        self.mark.write_text("stopped")

    async def finalize(self, task, episode):
        await super().finalize(task, episode)
        episode.by_agent["setter"][0].info |= {{"worker": self.mark.name, "file": __file__}}

__all__ = ["Quiz"]
"""


def test_an_env_runs_on_workers(project, endpoint, cluster, tmp_path):  # noqa: F811
    (marks := tmp_path / "marks").mkdir()
    elsewhere = project.path.parent / "elsewhere"
    project.write(elsewhere / "quizzes.py", TASKS)
    own = project.write(elsewhere / "game.py", ENV.format(marks=str(marks)))
    env = {"id": str(own), "solver": {"retries": {"max_retries": 1}}}
    configure(project, endpoint, TASKS + '__all__ = ["Topics"]', env=env, num_tasks=1)
    failed, asked, told = threading.Event(), threading.Event(), threading.Event()

    async def script(call):
        if call.prompt.endswith("#1") and not failed.is_set():
            failed.set()
            return Fault.status(400)
        if call.model == "host" and call.turn == 2:
            asked.set()
            await asyncio.to_thread(told.wait, 180)
        return reply(call)

    endpoint.script = script
    stopped = project.run(*cluster.flags, budget(2))
    assert (stopped.json["stop_reason"], stopped.json["rollouts"]["unfinished"]) == ("budget", 1)

    running = project.start("resume", "out", "--json", budget(100))
    wait_for(asked.is_set, "the host's second turn", timeout=180)
    assert project.vftui("ctl", "--role", "host", "out", "say", "0-0", "Be brief.").code == 0
    told.set()
    done = project.finish(running).json
    assert (done["rollouts"]["scored"], traces(project, "out", "reward")[0][:3]) == (
        1,
        [[3.5], [6.25], [0.25]],
    )
    [rollout] = project.rollouts()
    assert [each["kind"] for each in rollout["traces"][3]["interventions"]] == ["say"]
    asked_for = sorted(call.prompt for call in endpoint.calls if call.model != "host")
    assert asked_for == ["Is 0 small? #0", "Is 0 small? #1", "Is 0 small? #1", "Topic 0"]

    assert {each.read_text() for each in marks.iterdir()} == {"stopped"}
    assert rollout["info"]["worker"] not in (str(os.getpid()), str(running.pid))
    assert Path(rollout["info"]["file"]) != own
