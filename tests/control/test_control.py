"""The commands of the control API, sent to a live run."""

import asyncio
import json
import shutil
import stat

import httpx
import psutil
import pytest

from tests.in_process import until
from tests.resume.support import read, resume, start, status, tell
from tests.resume.test_resume import GROUPS
from tests.support import wait_for
from vftui.control.client import Controller, NotLive
from vftui.core.errors import InputError
from vftui.store.run_folders.folder import RunFolder


@pytest.fixture
def released(endpoint):
    """The endpoint holds each call until its number is in this set."""
    numbers = set()

    async def script(call):
        await until(lambda: call.number in numbers, timeout=170)
        return f"reply {call.number}"

    endpoint.script = script
    return numbers


def phases(engine):
    return [row.phase for row in engine.reader.rollouts()]


def test_pause_concurrency_and_continue(project, endpoint, released):
    async def watch(engine):
        await until(lambda: endpoint.calls)
        await tell(engine, "pause")
        assert status(project) == "paused"
        await tell(engine, "concurrency", 3)
        released.add(0)
        await until(lambda: phases(engine) == ["success", *["pending"] * 5])
        await tell(engine, "continue")
        await until(lambda: endpoint.in_flight == 3)
        released.update(range(6))

    project.config(endpoint, num_tasks=6, max_concurrent=1)
    assert (start(project, watch=watch).code, endpoint.peak_in_flight) == (0, 3)


def test_stop_stores_the_calls_in_flight_and_a_second_abandons_them(project, endpoint, released):
    async def watch(engine):
        await until(lambda: len(endpoint.calls) == 2)
        await tell(engine, "stop")
        with pytest.raises(InputError, match="the run is ending"):
            await tell(engine, "pause")
        released.add(0)
        await until(lambda: "success" in phases(engine))
        await tell(engine, "stop")

    project.config(endpoint, num_tasks=3, max_concurrent=2)
    run = start(project, watch=watch)
    assert (run.code, run.json["stop_reason"], run.json["rollouts"]["unfinished"]) == (3, "user", 2)
    assert run.json["usage"]["agent"]["unmetered_calls"] == 1


def test_cancel_and_retry(project, endpoint, released):
    async def watch(engine):
        await until(lambda: endpoint.calls)
        await tell(engine, "cancel", "2-0")
        await tell(engine, "cancel", "0-0")
        released.add(1)
        await until(lambda: len(endpoint.calls) == 3)
        assert phases(engine) == ["cancelled", "success", "cancelled", "running"]
        for command, value, why in [
            ("cancel", "1-0", "already ended"),
            ("retry", "9-9", "no rollout '9-9'"),
            ("concurrency", 0, "whole number"),
        ]:
            with pytest.raises(InputError, match=why):
                await tell(engine, command, value)
        await tell(engine, "retry", "1-0")
        await tell(engine, "retry", "3-0")
        released.update(range(9))

    project.config(endpoint, num_tasks=4, max_concurrent=1)
    run = start(project, watch=watch)
    counts = {"total": 4, "scored": 2, "errored": 0, "cancelled": 2, "unfinished": 0}
    counts |= {"resampled": 2, "diverged": 0, "blocked": 0, "steered": 0}
    assert (run.code, run.json["rollouts"]) == (1, counts)
    assert run.traces[1].last_reply != "reply 1"
    assert resume(project).json["rollouts"] == counts
    assert resume(project, retry=["0-0"]).json["rollouts"]["scored"] == 3


def test_cancelling_a_member_that_waits_leaves_its_group_unscored(project, endpoint, released):
    async def watch(engine):
        released.update(range(3))
        await until(lambda: len(endpoint.calls) == 4)
        await tell(engine, "cancel", "1-0")
        released.update(range(9))

    project.config(endpoint, GROUPS, num_rollouts=2, max_concurrent=1)
    assert [row.phase for row in start(project, watch=watch).rows[2:]] == ["cancelled", "error"]
    assert [row.phase for row in resume(project).rows[2:]] == ["cancelled", "error"]
    assert [row.reward for row in resume(project, retry=["1-0"]).rows[2:]] == [2, 2]
    assert len(endpoint.calls) == 5


def test_retrying_a_member_replays_the_rest_of_its_group(project, endpoint, released):
    async def watch(engine):
        released.update(range(3))
        await until(lambda: len(endpoint.calls) == 4)
        await tell(engine, "retry", "1-1")
        released.update(range(9))

    project.config(endpoint, GROUPS, num_rollouts=2, max_concurrent=1)
    run = start(project, watch=watch)
    assert [(trace.reward, trace.last_reply) for trace in run.traces[2:]] == [(2, "reply 2"), (2, "reply 4")]


def test_the_api_needs_the_token_and_survives_bad_requests(project, endpoint, released):
    async def watch(engine):
        assert stat.S_IMODE(engine.folder.control.stat().st_mode) == 0o600
        address = json.loads(engine.folder.control.read_text())
        async with httpx.AsyncClient(base_url=address["url"], trust_env=False, verify=False) as http:
            assert (await http.post("/stop")).status_code == 401
            http.headers["authorization"] = f"Bearer {address['token']}"
            assert (await http.post("/cancel", content="{")).status_code == 400
            assert (await http.post("/concurrency", json=[1])).status_code == 409
            assert (await http.get("/live")).status_code == 400
            assert (await http.get("/stop")).status_code == 404
        released.update(range(2))

    project.config(endpoint)
    run = start(project, watch=watch)
    assert run.code == 0
    with Controller(run.folder) as controller, pytest.raises(NotLive, match="vftui resume"):
        controller.send("pause")


def test_a_copy_cannot_disturb_the_live_run(project, endpoint, released):
    async def watch(engine):
        with pytest.raises(InputError, match="copy of a run that is still running"):
            await asyncio.to_thread(resume, project, out="copy")
        released.update(range(2))

    project.config(endpoint)
    start(project, "--max-cost-usd=0")
    shutil.copytree(project.path / "out", project.path / "copy")
    assert resume(project, "--max-cost-usd=1", watch=watch).code == 0


@pytest.mark.long
def test_a_detached_run_is_found_and_steered_from_another_folder(project, endpoint, released):
    def elsewhere(*words):
        return project.vftui(*words, cwd=project.home)

    project.config(endpoint, num_tasks=3, max_concurrent=1)
    assert project.vftui("run", "config.toml", "-o", "out", "--detach").stdout == "out\n"
    engine = psutil.Process(project.sql("SELECT pid FROM engines")[0][0])
    try:
        assert [run["status"] for run in elsewhere("ls", "--json").json] == ["running"]
        with pytest.raises(InputError, match="is still running"):
            resume(project)
        assert elsewhere("ctl", "cancel", "2-0").stdout == "Cancelled 2-0.\n"
        assert elsewhere("ctl", "out", "concurrency", "2").stdout == "Concurrency is 2.\n"
        wait_for(lambda: endpoint.in_flight == 2)
        assert (elsewhere("ctl", "pause").code, status(project)) == (0, "paused")
        assert elsewhere("ctl", "retry", "2-0").stdout == "Sampling 2-0 afresh.\n"
        assert (elsewhere("ctl", "continue").code, status(project)) == (0, "running")
        assert elsewhere("ctl", "stop").code == 0
        released.update(range(2))
        wait_for(lambda: not RunFolder(project.path / "out").is_live())
    finally:
        if RunFolder(project.path / "out").is_live():
            engine.kill()
    assert [row.phase for row in read(project).rows] == ["success", "success", "pending"]
