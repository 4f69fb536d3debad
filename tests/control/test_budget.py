"""The budget holds at any concurrency, and a generous one slows nothing."""

import asyncio
import time

import pytest

from tests.endpoint import Fault, Reply
from tests.resume.support import resume, start
from tests.support import solve
from vftui.config.run import RunConfig

AT_ONCE = RunConfig.model_fields["max_concurrent"].default
# Each makes a call cost $0.20.
DEAR = {
    "priced": ({"input": 1000, "output": 10000}, {}),
    "long replies": ({"input": 0, "output": 10}, {"output": 20_000}),
}


def spent(run):
    return run.json["usage"]["agent"]["cost_usd"]


@pytest.mark.parametrize("how", DEAR)
@pytest.mark.long
def test_a_dollar_buys_five_calls_of_twenty_cents_and_so_does_the_next(project, endpoint, how):
    price, usage = DEAR[how]
    endpoint.script = lambda call: Reply(solve(call), usage=usage, delay=0.02)
    project.config(endpoint, num_tasks=2 * AT_ONCE, client={"price": price})
    run = start(project, "--max-cost-usd=1")
    assert (run.code, run.json["stop_reason"]) == (3, "budget")
    assert (spent(run), len(endpoint.calls)) == (pytest.approx(1), 5)
    run = resume(project, "--max-cost-usd=2")
    assert (spent(run), len(endpoint.calls)) == (pytest.approx(2), 10)


@pytest.mark.parametrize("limit", [0.05, 0.3, 7.7, 30.1])
def test_the_total_passes_no_budget_by_more_than_one_call(project, endpoint, limit):
    endpoint.script = lambda call: Reply(solve(call), delay=0.01 * (call.number % 3))
    project.config(endpoint, num_tasks=2 * AT_ONCE, client={"price": DEAR["priced"][0]})
    run = start(project, f"--max-cost-usd={limit}")
    assert spent(run) == pytest.approx(0.2 * len(endpoint.calls))
    assert abs(spent(run) - limit) < 0.2


@pytest.mark.parametrize("sampling", [{}, {"max_tokens": 4096}], ids=["no limit", "max_tokens"])
@pytest.mark.long
def test_a_budget_of_a_hundred_times_the_need_leaves_the_full_concurrency(project, endpoint, sampling):
    """The first calls are answered at once, since nothing is known of their cost. The rest wait for each other."""

    async def together(call):
        deadline = time.monotonic() + (0.05 if call.number < AT_ONCE // 2 else 20)
        while endpoint.peak_in_flight < AT_ONCE and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        return solve(call)

    endpoint.script = together
    project.config(endpoint, num_tasks=2 * AT_ONCE, sampling=sampling)
    run = start(project, f"--max-cost-usd={100 * 2 * AT_ONCE * 0.0002}")
    assert (run.code, endpoint.peak_in_flight) == (0, AT_ONCE)


def test_replies_with_no_token_counts_still_use_up_the_budget(project, endpoint):
    endpoint.script = lambda call: Reply(solve(call), usage=None)
    project.config(endpoint, num_tasks=2 * AT_ONCE, client={"price": DEAR["priced"][0]})
    run = start(project, "--max-cost-usd=1")
    assert (run.code, run.json["stop_reason"]) == (3, "budget")
    assert (paid := len(endpoint.calls)) < 10
    assert (resume(project).code, len(endpoint.calls)) == (3, paid)


def test_a_list_price_is_not_trusted_before_the_endpoint_has_given_its_own(project, endpoint):
    endpoint.script = lambda call: Reply(solve(call), usage={"cost": 0.2}, delay=0.02)
    keys = {
        "model": "gpt-4o-mini",
        "client": {"price": None, "provider": "together"},
        "sampling": {"max_tokens": 1000},
    }
    project.config(endpoint, num_tasks=2 * AT_ONCE, **keys)
    assert (spent(start(project, "--max-cost-usd=1")), len(endpoint.calls)) == (pytest.approx(1), 5)


@pytest.mark.parametrize(("status", "unmetered"), [(429, 0), (503, 0), (502, 1)])
def test_only_a_call_that_may_be_billed_is_unmetered(project, endpoint, status, unmetered):
    endpoint.script = lambda call: solve(call) if call.number else Fault.status(status, retry_after=0)
    project.config(endpoint)
    run = start(project)
    assert (run.code, run.json["usage"]["agent"]["unmetered_calls"]) == (0, unmetered)
