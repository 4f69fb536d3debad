"""A NeMo Gym server that forgets a session with no sign of it. tests/real restarts the real one behind a proxy."""

import itertools
import json
import time
import uuid
from collections import Counter

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.endpoint import Reply, ToolUse
from tests.in_process import run_in_process


class Gym:
    """A counter for each session, which starts at 3 and must reach 5."""

    def __init__(self):
        self.counters, self.requests, self.paths = {}, Counter(), {"/verify": {}}
        self.extra = dict

    async def handle(self, request):
        name, session = request.path[1:], request.cookies.get("session") or uuid.uuid4().hex
        self.requests[name] += 1
        body = await request.json() if request.method == "POST" else {}
        reply = web.json_response(self.answer(name, session, body))
        reply.set_cookie("session", session)
        return reply

    def answer(self, name, session, body):
        if name == "seed_session":
            self.counters[session] = 3
            return {}
        if name == "add":
            self.counters[session] = self.counters.get(session, 0) + body["count"]
            return {"count": self.counters[session], **self.extra()}
        if name == "verify":
            return {"reward": float(self.counters.get(session) == 5)}
        return {"paths": self.paths}


@pytest.fixture
async def gym(tmp_path, endpoint):
    gym, app = Gym(), web.Application()
    app.router.add_route("*", "/{name:.*}", gym.handle)
    row = {"responses_create_params": {"input": "Reach 5.", "tools": [{"type": "function", "name": "add"}]}}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))

    async def play(*counts, forget_at=None, **task):
        def script(call):
            if call.turn == forget_at:
                gym.counters.clear()
            return Reply(
                tool_calls=[ToolUse("add", {"count": n}) for n in counts[call.turn :][:1]], text="So."
            )

        endpoint.script = script
        task["resources_url"] = str(server.make_url(""))
        taskset = {"id": "nemo-gym", "dataset": str(tmp_path / "rows.jsonl"), "task": task}
        return await run_in_process(tmp_path, endpoint, taskset=taskset)

    async with TestServer(app) as server:
        gym.play = play
        yield gym


@pytest.mark.parametrize(
    ("counts", "forget_at", "is_noisy", "words"),
    [
        ((1, 1), 2, False, "/verify gave 0, but the same requests give 1"),
        ((1, 1), 2, True, "/verify gave 0, but the same requests give 1"),
        # Misled by the first result, the model would have been wrong in a kept session too.
        ((1, 7), 0, False, 'tool call 1 gave {"count": 1}, but the same requests give {"count": 4}'),
    ],
)
async def test_a_lost_session_is_an_error(gym, counts, forget_at, is_noisy, words):
    if is_noisy:
        gym.extra = lambda: {"handle": uuid.uuid4().hex}
    run = await gym.play(*counts, forget_at=forget_at)
    (row,) = run.rows
    assert (run.code, row.phase, row.reward) == (1, "error", None)
    assert words in run.traces[0].errors[-1].message


@pytest.mark.parametrize(
    ("count", "keys", "reward", "sessions"),
    [(2, {}, 1, 1), (9, {}, 0, 2), (9, {"check_sessions": False}, 0, 1)],
)
async def test_only_a_lower_reward_is_repeated_and_only_once(gym, count, keys, reward, sessions):
    assert (await gym.play(count, **keys)).trace.reward == reward
    assert [gym.requests[name] for name in ("seed_session", "add", "verify")] == [sessions] * 3


async def test_a_wrong_episode_with_a_random_tool_scores_zero(gym):
    tosses = itertools.cycle(["heads", "tails", "tails", "tails"])
    gym.extra = lambda: {"coin": next(tosses)}
    assert (await gym.play(9)).trace.reward == 0


async def test_a_clock_that_has_moved_on_is_no_sign_of_a_lost_session(gym):
    now = int(time.time())
    times = iter([now - 1])
    gym.extra = lambda: {"time": next(times, now)}
    assert ((await gym.play(9)).trace.reward, gym.requests["seed_session"]) == (0, 2)


async def test_a_server_that_keeps_nothing_verifies_once(gym):
    schemas = [f"#/components/schemas/BaseSeedSession{kind}" for kind in ("Request", "Response")]
    gym.paths["/seed_session"] = schemas
    assert ((await gym.play()).trace.reward, gym.requests["verify"]) == (0, 1)
