"""`[executor] type = "server"`"""

import asyncio

import pytest

from tests.endpoint import Reply
from tests.support import PRICE, wait_for
from tests.training.serving import TASKS, doubling, start_server
from vftui.analysis.results import summarise
from vftui.config.evals.specs import EvalSpec
from vftui.config.reading.load import load_config
from vftui.control.launch import EngineSpec
from vftui.core.errors import InputError
from vftui.engine.create import NewRun
from vftui.engine.open import StartupCallbacks, open_engine
from vftui.engine.resume.open import ResumedRun

_DIFFER_BY_RUN = {"id", "run", "start", "end", "time"}
_TIMES_AND_PLACES = {"run", "path", "phases", "running_split"}


async def finish(opening):
    async with opening as engine:
        await engine.run()
        return summarise(engine.reader).to_json()


def run(project, out, address=None, **keys):
    executor = {"executor": {"type": "server", "address": address}} if address else {}
    config = load_config(project.path / "config.toml", {"output_dir": out, **executor, **keys})
    return finish(open_engine(NewRun([EvalSpec(config)]), StartupCallbacks()))


def lasting(value, *also):
    if isinstance(value, list):
        return [lasting(item, *also) for item in value]
    if isinstance(value, dict):
        return {
            key: lasting(item, *also) for key, item in value.items() if key not in {*_DIFFER_BY_RUN, *also}
        }
    return value


def results(summary):
    own = {key: value for key, value in summary.items() if key not in _TIMES_AND_PLACES}
    return own | {"evals": [results(each) for each in summary.get("evals", [])]}


async def test_an_eval_through_a_server_equals_a_local_one(project, endpoint, monkeypatch):
    endpoint.script = doubling
    judges = [{"id": "reference", "model": "judge", "price": PRICE}]
    taskset = {"grouped": True, "task": {"judges": judges}}
    project.config(endpoint, TASKS, taskset=taskset, retries={"rollout": {"max_retries": 1}})
    server = start_server(project)
    keys = {"num_rollouts": 3, "max_concurrent": 2, "shuffle": True, "sampling": {"temperature": 0.5}}
    local = await run(project, "local", **keys)
    calls = len(endpoint.calls)

    monkeypatch.delenv("TEST_KEY")  # Only the server needs it.
    remote = await run(project, "remote", server.address, **keys)
    assert results(remote) == results(local)
    assert (local["rollouts"]["scored"], local["rollouts"]["errored"]) == (12, 3)
    assert len(endpoint.calls) == 2 * calls
    ours, theirs = (
        [lasting(rollout) | {"attempt": None} for rollout in project.rollouts(out)]
        for out in ("local", "remote")
    )
    assert theirs == ours

    with pytest.raises(InputError, match="They differ in: max_turns"):
        await run(project, "refused", server.address, max_turns=1, num_rollouts=2)
    with pytest.raises(InputError, match="does not pair"):
        await run(project, "refused", server.address, client={"api_key_var": "OTHER"}, num_rollouts=2)
    assert not (project.path / "refused").exists()


async def test_a_dead_server_stops_the_run_resumably(project, endpoint):
    project.config(endpoint, taskset={"id": "arithmetic"})
    server, solve = start_server(project), endpoint.script
    with pytest.raises(InputError, match="infinite"):
        await run(project, "out", server.address)

    endpoint.script = lambda call: Reply(solve(call), delay=600 if call.number == 2 else 0)
    running = asyncio.create_task(run(project, "out", server.address, num_tasks=4, max_concurrent=1))
    await asyncio.to_thread(wait_for, lambda: len(endpoint.calls) == 3)
    server.kill()
    stopped = await running
    assert (stopped["status"], stopped["stop_reason"]) == ("stopped", "server")
    assert [stopped["rollouts"][kind] for kind in ("scored", "errored", "unfinished")] == [2, 0, 2]

    server.wait()
    start_server(project, "--protocol", "0.4", address=server.address, out="served-again")
    resumed = await finish(
        open_engine(ResumedRun(EngineSpec(resume=str(project.path / "out"))), StartupCallbacks())
    )
    assert (resumed["status"], resumed["reward"]["mean"], len(endpoint.calls)) == ("finished", 1, 5)
