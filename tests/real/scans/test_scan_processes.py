"""Scans as real processes: killed, interrupted, run twice at once, and run beside a live engine."""

import asyncio
import json
import random
import re
import signal
import sqlite3
import threading
from collections import Counter
from contextlib import closing

import pytest

from tests.endpoint import Reply
from tests.scans.support import CHEATED, said, values
from tests.support import wait_for
from vftui.store.run_folders.folder import RunFolder

TASKS = 120
SCAN = ("scan", "out", *CHEATED, "--json", "-c", 6)


def task_of(call):
    return int(re.search(r"task (\d+)", call.prompt)[1])


def scans(calls):
    return [call for call in calls if call.model == "scanner"]


@pytest.fixture
def held(project, endpoint):
    """The scanner says yes to odd tasks. It holds back those from `held.task` on, until `held.over` is set."""

    class Held:
        task, over = TASKS, threading.Event()

    async def script(call):
        if call.model != "scanner":
            return "right" if task_of(call) % 3 else "wrong"
        while task_of(call) >= Held.task and not Held.over.is_set():
            await asyncio.sleep(0.01)
        return Reply(said(bool(task_of(call) % 2)), delay=0.02)

    rows = (json.dumps({"prompt": f"task {n}", "answer": "right"}) for n in range(TASKS))
    project.write("rows.jsonl", "\n".join(rows))
    project.config(endpoint, taskset={"id": "dataset", "path": "rows.jsonl"})
    endpoint.script = script
    return Held


def assert_all_answered(project):
    assert values(project.path / "out") == {f"{n}-0": bool(n % 2) for n in range(TASKS)}


def kill(project, process):
    process.kill()
    assert project.finish(process).code == -signal.SIGKILL


def test_a_killed_scan_pays_again_only_for_the_calls_in_flight(project, endpoint, held):
    before = project.run().json
    held.task = 40
    process = project.start(*SCAN)
    wait_for(lambda: len(scans(endpoint.calls)) == 46, "six calls to be held")
    during = project.vftui("report", "out", "--json").json
    assert (during["status"], during["usage"]["scan"]["unmetered_calls"]) == ("finished", 0)
    second = project.vftui(*SCAN)
    assert (second.code, "being scanned" in second.stderr, len(scans(endpoint.calls))) == (2, True, 46)
    kill(project, process)
    assert project.vftui("report", "out", "--json").json["usage"]["scan"]["unmetered_calls"] == 6

    held.over.set()
    assert project.vftui(*SCAN).code == 0
    assert Counter(map(task_of, scans(endpoint.calls))) == {n: 1 + (40 <= n < 46) for n in range(TASKS)}
    assert_all_answered(project)
    after = project.vftui("report", "out", "--json").json
    usage = after["usage"].pop("scan")
    assert (usage["calls"], usage["unmetered_calls"], after) == (TASKS + 6, 6, before)


def test_whenever_it_is_killed_each_request_is_recorded_and_no_stored_reply_is_asked_again(
    project, endpoint, held
):
    project.run()
    chance, seen = random.Random(18), 0
    for round_number in range(9):
        replied = project.sql("SELECT rollout_id - 1 FROM scan_calls WHERE reply IS NOT NULL")
        process = project.start(*SCAN)
        if is_last := round_number == 8:
            assert project.finish(process).code == 0
        else:
            enough = seen + chance.randint(1, 9)
            wait_for(lambda: len(scans(endpoint.calls)) >= enough, "some more calls")  # noqa: B023
            kill(project, process)
        wait_for(lambda: not endpoint.in_flight)
        asked = scans(endpoint.calls)
        assert not {(task_of(call),) for call in asked[seen:]} & set(replied)
        assert project.sql("SELECT count(*) FROM scan_calls")[0][0] >= len(asked)
        seen = len(asked)
    assert is_last and project.sql("SELECT count(reply), count(*) - count(end) FROM scan_calls") == [
        (TASKS, 0)
    ]
    assert_all_answered(project)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_waits_for_the_calls_in_flight_and_keeps_their_answers(
    project, endpoint, held, number, code
):
    project.run()
    held.task = 10
    process = project.start(*SCAN)
    wait_for(lambda: len(scans(endpoint.calls)) == 16)
    process.send_signal(number)
    wait_for(lambda: "stopping" in (project.path / "out/run.log").read_text())
    held.over.set()
    stopped = project.finish(process)
    assert (stopped.code, stopped.json["rollouts"]["answered"]) == (code, 16)
    assert (project.vftui(*SCAN).code, len(scans(endpoint.calls))) == (0, TASKS)


def test_a_second_ctrl_c_abandons_the_calls_in_flight(project, endpoint, held):
    project.run()
    held.task = 0
    process = project.start(*SCAN)
    wait_for(lambda: len(scans(endpoint.calls)) == 6)
    process.send_signal(signal.SIGINT)
    wait_for(lambda: "stopping" in (project.path / "out/run.log").read_text())
    process.send_signal(signal.SIGINT)
    stopped = project.finish(process)
    assert (stopped.code, stopped.json["usage"]["scan"]["unmetered_calls"]) == (130, 6)


def test_ctrl_c_ends_a_scan_that_waits_for_another_programs_lock(project, endpoint, held):
    project.run()
    project.vftui(*SCAN, "--where", "task:0")
    with closing(sqlite3.connect(project.path / "out/run.db", isolation_level=None)) as other:
        other.executescript("BEGIN; SELECT count(*) FROM rollouts;")
        process = project.start(*SCAN)
        wait_for(RunFolder(project.path / "out").is_being_scanned)
        process.send_signal(signal.SIGINT)
        assert (project.finish(process, timeout=20).code, len(scans(endpoint.calls))) == (130, 1)


def test_the_ended_rollouts_of_a_live_run_are_scanned(project, endpoint, held):
    script, may_end = endpoint.script, threading.Event()

    async def slow_agent(call):
        while call.model != "scanner" and task_of(call) >= 100 and not may_end.is_set():
            await asyncio.sleep(0.01)
        return await script(call)

    endpoint.script = slow_agent
    run = project.start("run", "config.toml", "--json", "-o", "out")
    wait_for(lambda: project.sql("SELECT count(*) FROM rollouts WHERE phase = 'success'") == [(100,)])
    early = project.vftui(*SCAN, "--where", "!task:99")
    assert (early.code, early.json["rollouts"]["answered"], early.json["rollouts"]["not_ended"]) == (
        0,
        99,
        20,
    )

    held.task = 99
    scan = project.start(*SCAN)  # The engine ends first this time.
    wait_for(lambda: len(scans(endpoint.calls)) == 100)
    may_end.set()
    ended = project.finish(run)
    assert (ended.code, ended.json["rollouts"]["scored"], "warning" in ended.stderr) == (0, TASKS, False)
    held.over.set()
    assert (project.finish(scan).code, project.vftui(*SCAN).code, len(scans(endpoint.calls))) == (0, 0, TASKS)
    assert_all_answered(project)
    assert not (project.path / "out/run.db-wal").exists()
