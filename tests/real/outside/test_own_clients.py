"""Model calls that a v0 environment makes with clients of its own, under the real verifiers 0.2.1."""

import asyncio

import pytest

from tests.endpoint import Endpoint, Fault, Reply
from tests.real.outside import installs
from tests.real.outside.support import AWKWARD, rewards

pytestmark = pytest.mark.usefixtures("offline")

JUDGE_KEY = "made-up-judge-key-1234"
CLIENTS = "stock own choices streamed responses anthropic blocking pool thread httpx requests".split()  # noqa: SIM905
# A scripted call has 100 tokens of input, so it costs $1.
PRICES = {"judge": {"input": 10_000, "output": 0}}


@pytest.fixture(scope="session")
def venv():
    return installs.verifiers_v0()


@pytest.fixture
def judge(offline):
    with Endpoint(lambda call: "yes" if call.last.endswith("Right.") else "no", key=JUDGE_KEY) as served:
        yield served


@pytest.fixture
def configure(venv, project, endpoint, judge):
    def write(*cases, **keys):
        endpoint.script = lambda call: "Wrong." if "wrong" in call.prompt else "Right."
        given = {"JUDGE_KEY": JUDGE_KEY, "OPENAI_API_KEY": JUDGE_KEY, "OPENAI_BASE_URL": judge.url}
        project.env |= given
        taskset = {"venv": venv, "forward_env": list(given), "prices": PRICES}
        args = {"cases": cases, "url": judge.url}
        project.config(endpoint, id=str(AWKWARD / "judged_v0.py"), args=args, taskset=taskset, **keys)

    return write


def judge_calls(rollout):
    return [call for call in rollout["calls"] if call["role"] == "judge"]


def test_each_kind_of_client_is_billed_to_its_rollout_and_replayed(configure, project, endpoint, judge):
    cases = [*CLIENTS, "stock wrong"]
    configure(*cases)
    result = project.run()
    rollouts = project.rollouts()
    assert rewards(rollouts) == [1] * len(CLIENTS) + [0], [rollout["error"] for rollout in rollouts]
    assert [rollout["usage"]["judge"]["cost_usd"] for rollout in rollouts] == [1] * len(cases)
    assert (result.code, len(judge.calls), len(endpoint.calls)) == (0, len(cases), len(cases))
    by_case = {call.last.split(":")[0]: call for call in judge.calls}
    assert (by_case["own"].headers["x-team"], by_case["choices"].body["n"]) == ("blue", 2)
    assert not any(JUDGE_KEY.encode() in file.read_bytes() for file in (project.path / "out").glob("*.*"))

    result = project.vftui("resume", "out", "--timeout.rollout", "600", "--rerun-changed")
    assert result.code == 0, result.stderr
    again = project.rollouts()
    assert [[call["replayed"] for call in judge_calls(rollout)] for rollout in again] == [[True]] * len(cases)
    assert (rewards(again), len(judge.calls)) == (rewards(rollouts), len(cases))


def test_the_budget_stops_them_and_a_resume_pays_only_for_the_rest(configure, project, endpoint, judge):
    configure(*[f"swallowed {n}" for n in range(3)], "blocking", max_cost_usd=1.5, max_concurrent=1)
    assert project.run().code == 3
    assert 1 <= len(judge.calls) <= 2
    assert [reward for reward in rewards(project.rollouts()) if reward is not None] == [1] * len(judge.calls)
    assert project.vftui("resume", "out", "--max-cost-usd", "100").code == 0
    assert (rewards(project.rollouts()), len(judge.calls), len(endpoint.calls)) == ([1] * 4, 4, 4)


def test_a_judge_that_fails_is_an_error_even_if_the_rubric_gives_zero(configure, project, endpoint, judge):
    async def failing(call):
        if call.last.startswith("impatient"):
            await asyncio.sleep(2)
        return {"swallowed": Fault.status(400), "own": "perhaps"}.get(call.last.split(":")[0], "yes")

    configure("swallowed", "impatient", "own", "stock", "math")
    judge.script = failing
    assert project.run().code == 1
    refused, late, unreadable, _, slow = rollouts = project.rollouts()
    assert rewards(rollouts) == [None, None, None, 1, None]
    assert refused["error"]["type"] == "ProviderError"
    assert "stopped waiting" in late["error"]["message"]
    assert "perhaps" in unreadable["error"]["message"]
    assert "exceeded time limit" in slow["error"]["message"]
    judge.script = "yes"
    project.vftui("resume", "out")
    # The late verdict was stored. The refused and the unreadable one are asked for again.
    assert (rewards(project.rollouts()), len(judge.calls), len(endpoint.calls)) == ([1, 1, 1, 1, None], 6, 5)


def test_a_verdict_that_the_provider_blocks_is_an_error_and_not_a_zero(configure, project, judge):
    configure("stock", "swallowed")
    judge.script = lambda call: Reply("no", finish="content_filter")
    assert project.run().code == 1
    rollouts = project.rollouts()
    assert rewards(rollouts) == [None, None]
    assert [rollout["error"]["type"] for rollout in rollouts] == ["BlockedError"] * 2


def test_the_environments_own_time_limit_counts_only_if_the_model_used_it(configure, project, endpoint):
    configure("own slow", "own throttled", extra_env_kwargs={"timeout_seconds": 3})
    endpoint.script = lambda call: (
        Reply("Right.", delay=6) if "slow" in call.prompt else Fault.status(500, retry_after=20)
    )
    project.run()
    slow, throttled = project.rollouts()
    assert (slow["reward"], slow["info"]["v0_stop_condition"], throttled["reward"]) == (
        0,
        "timeout_reached",
        None,
    )
