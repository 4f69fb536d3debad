"""Kills a run again and again, and checks it against an undisturbed one and against the endpoint's own record."""

import asyncio
import json
import random
import re
import sys
import threading
import time
from pathlib import Path

from tests.endpoint import Reply, ToolUse
from tests.resume.support import (
    JUDGED,
    ON_HOST,
    SHELL_TASKS,
    kill,
    note,
    processes_of,
    read,
    status,
    three_notes,
)
from tests.support import wait_for

AGENT = Path(__file__).with_name("agent.py")
AT_ONCE = 3
# An engine is killed after at most this many calls, and the endpoint answers it only a few more.
_LONGEST_LIFE, _SLACK = 5, 3
_NONCE = re.compile(r" n(\d+)n")


def delegating(call):
    """Three calls in the main thread, two in each of two subagents, two after the compaction, and a verdict."""
    if call.model == "judge":
        return "Verdict: yes"
    if call.turn == 0:
        return Reply(tool_calls=[note(call)])
    if call.turn == 1 and call.prompt.startswith("job"):
        return Reply(
            tool_calls=[ToolUse("delegate", {"brief": f"Do part {n} of n{call.number}n"}) for n in (1, 2)]
        )
    if call.prompt.startswith("Do part"):
        return f"part {call.prompt.split()[2]} n{call.number}n"
    if call.prompt.startswith("job"):
        assert [result.split()[1] for result in call.tool_results[1:]] == ["1", "2"], "subagents were swapped"
    return f"done n{call.number}n"


def survive(project, endpoint, kills, outside, seed=5):
    script, calls_each, threads = (delegating, 10, 2) if outside else (three_notes, 5, 1)
    tasks = kills * (_LONGEST_LIFE + _SLACK) // (2 * calls_each) + 1
    agent = [sys.executable, "-SI", str(AGENT)]
    keys = {"harness": {"id": "command", "command": agent, **ON_HOST} if outside else ON_HOST}
    keys |= {"num_tasks": tasks, "num_rollouts": 2, "max_concurrent": AT_ONCE}
    project.config(endpoint, SHELL_TASKS, taskset=JUDGED, **keys)
    endpoint.script = script
    calm = project.run(out="calm")
    assert calm.code == 0, calm.stdout + calm.stderr
    needed = len(endpoint.calls)
    assert needed == tasks * 2 * calls_each

    _kill_repeatedly(project, endpoint, script, kills, random.Random(seed))
    endpoint.script = script
    result = project.vftui("resume", "out", "--json")
    assert result.code == 0, result.stdout + result.stderr
    assert not processes_of(project)
    assert not list((project.home / "tmp").iterdir())
    assert project.sql("PRAGMA integrity_check") == [("ok",)]
    for key in ("rollouts", "reward", "rewards", "pass_at_k"):
        assert result.json[key] == calm.json[key]

    run, undisturbed = read(project), read(project, "calm")
    assert _outcomes(run) == _outcomes(undisturbed)
    assert any(call.replayed for trace in run.traces for call in trace.calls)
    usage = result.json["usage"]
    for role in ("agent", "judge"):
        assert usage[role]["input_tokens"] == calm.json["usage"][role]["input_tokens"]
        assert usage[role]["calls"] - usage[role]["unmetered_calls"] == calm.json["usage"][role]["calls"]
    sent = endpoint.calls[needed:]
    cut_off = usage["agent"]["unmetered_calls"] + usage["judge"]["unmetered_calls"]
    assert 0 < len(sent) - needed <= cut_off <= kills * AT_ONCE * threads

    # A reply that reached a harness shows in a later request. Each must be in exactly one final trace.
    delivered = {nonce for call in sent for nonce in _NONCE.findall(json.dumps(call.body))}
    kept = [{n for call in trace.calls for n in _NONCE.findall(repr(call.reply))} for trace in run.traces]
    assert delivered and delivered <= set().union(*kept)
    assert sum(map(len, kept)) == len(set().union(*kept))


def _kill_repeatedly(project, endpoint, script, kills, chance):
    for life in range(1, kills + 1):
        wanted = len(endpoint.calls) + chance.randint(0 if life > 1 else 1, _LONGEST_LIFE)
        dead, delays = threading.Event(), random.Random(chance.random())

        async def held(call, wanted=wanted, dead=dead, delays=delays):
            await asyncio.sleep(delays.uniform(0, 0.02))
            while call.number >= wanted + _SLACK and not dead.is_set():
                await asyncio.sleep(0.02)
            return script(call)

        endpoint.script = held
        process = project.start(*(("resume", "out") if life > 1 else ("run", "config.toml", "-o", "out")))

        # A kill at random may fall between calls. The first waits for a held call, so one is surely cut off.
        due = wanted + _SLACK + 1 if life == 1 else wanted

        def is_due(process=process, life=life, due=due):
            assert process.poll() is None, process.communicate()
            return len(endpoint.calls) >= due and len(project.sql("SELECT id FROM engines")) == life

        wait_for(is_due, "the moment of the kill")
        time.sleep(chance.uniform(0, 0.03))
        kill(project, process)
        dead.set()
        assert status(project) == "crashed"


def _outcomes(run):
    return [(row.name, row.rewards, row.turns, row.branches, row.stop_condition) for row in run.rows]
