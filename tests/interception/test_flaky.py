"""An endpoint that fails, limits, refuses or goes away."""

import asyncio
import contextlib
import random
import time

import pytest

from tests.endpoint import Fault, Reply, Tokens, ToolUse
from tests.in_process import run_in_process, until
from tests.interception.agents import AGENTS, each_endpoint
from vftui.clients import retry as health

TEN = [f"task {number}" for number in range(10)]
FAULTS = [
    *(Fault.status(code) for code in (500, 502, 503, 504, 529)),
    Fault.status(429, retry_after=0.01),
    *(Fault.error_in_200(), Fault.error_in_200(429), Fault.no_choices(), Fault.cut(), Fault.disconnect()),
]


@pytest.fixture(autouse=True)
def _short_backoff(monkeypatch):
    monkeypatch.setattr(health, "_FIRST_BACKOFF_SECONDS", 0.01)


def notes(engine):
    return {row.note for row in engine.reader.rollouts()}


def counts(run):
    return tuple(run.json["rollouts"][name] for name in ("scored", "errored", "unfinished"))


@each_endpoint
@pytest.mark.long
async def test_with_30_percent_of_calls_failing_the_bill_is_exact(tmp_path, endpoint, speaks):
    dice, faults = random.Random(1), []

    def flaky(call):
        if dice.random() < 0.3:
            faults.append(FAULTS[len(faults) // 2 % len(FAULTS)])
            return faults[-1]
        usage = Tokens(input=call.number + 1, output=7, cache_read=30, reasoning=2)
        return Reply("Done.", usage=usage) if call.turn else Reply(tool_calls=[ToolUse("read")], usage=usage)

    async def agent(ctx, trace):
        idx = trace.task.data.idx
        await list(AGENTS.values())[idx % 3](ctx, stream=bool(idx % 2)).work("Go", lambda arguments: "text")

    endpoint.script = flaky
    client = {"dialect": speaks, "max_retries": 12}
    run = await run_in_process(tmp_path, endpoint, agent, prompts=TEN * 3, client=client)
    tally = endpoint.tally
    refused = [fault for fault in faults if fault.kind == "status" and fault.code in (429, 503, 529)]
    assert (counts(run), tally.calls, set(faults)) == ((30, 0, 0), 60, set(FAULTS))
    assert run.json["usage"]["agent"] == {
        "calls": len(endpoint.calls),
        "unmetered_calls": len(faults) - len(refused),
        "cache_write_tokens": 0,
        "input_tokens": tally.input,
        "cache_read_tokens": tally.cache_read,
        "output_tokens": tally.output,
        "reasoning_tokens": tally.reasoning,
        "cost_usd": pytest.approx((tally.input + tally.cache_read + 10 * tally.output) / 1e6),
    }
    assert {(trace.last_reply, len(trace.nodes)) for trace in run.traces} == {("Done.", 4)}


async def test_retry_after_is_obeyed_shown_and_kept_off_the_clock(tmp_path, endpoint):
    arrived = []

    def limited(call):
        arrived.append(time.monotonic())
        return Fault.status(429, retry_after=1) if call.number < 2 else "ok"

    async def watch(engine):
        await until(lambda: "waiting on 429" in notes(engine))

    endpoint.script = limited
    run = await run_in_process(tmp_path, endpoint, watch=watch, timeout={"rollout": 1.9})
    assert min(arrived[1] - arrived[0], arrived[2] - arrived[1]) >= 1
    assert (run.trace.stop_condition, run.rows[0].note) == ("agent_completed", None)
    assert [call.error and call.error.status_code for call in run.trace.calls] == [429, 429, None]


async def test_concurrency_backs_off_under_429s_and_recovers(tmp_path, endpoint):
    in_flight = []

    async def limited_at_first(call):
        if call.number < 100:
            return Fault.status(429, retry_after=0)
        await until(lambda: len(in_flight) > (call.number >= 240))
        return "ok"

    async def watch(engine):
        await until(lambda: len(endpoint.calls) > 100)
        await asyncio.sleep(0.2)  # Time for more calls to arrive, if they were allowed to.
        in_flight.append(endpoint.in_flight)
        await until(lambda: endpoint.tally.calls == 140 and endpoint.in_flight == 32, "the limit to recover")
        in_flight.append(endpoint.in_flight)

    endpoint.script = limited_at_first
    keys = {"max_concurrent": 32, "client": {"max_retries": 100}}
    run = await run_in_process(tmp_path, endpoint, prompts=TEN * 18, watch=watch, **keys)
    assert counts(run) == (180, 0, 0)
    assert in_flight[0] <= 16


async def test_200_calls_are_in_flight_at_once(tmp_path, endpoint):
    async def together(call):
        await until(lambda: endpoint.peak_in_flight == 200)
        return "ok"

    endpoint.script = together
    assert counts(await run_in_process(tmp_path, endpoint, prompts=TEN * 20, max_concurrent=200)) == (
        200,
        0,
        0,
    )


@pytest.mark.parametrize("good", [0, 5])
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (Fault.status(401), "bad_key"),
        (Fault.status(403), "bad_key"),
        (Fault.quota(), "quota"),
        (Fault.status(402), "quota"),
        (Fault.status(404), "endpoint"),
    ],
    ids=["401", "403", "quota", "402", "404"],
)
async def test_a_bad_key_or_spent_quota_stops_the_run(tmp_path, endpoint, fault, reason, good):
    endpoint.script = lambda call: "ok" if call.number < good else fault
    run = await run_in_process(tmp_path, endpoint, prompts=TEN * 20, max_concurrent=1 if good else 4)
    assert (run.code, run.json["status"], run.json["stop_reason"]) == (3, "stopped", reason)
    # After a success, a 403 or 404 may be about one request. Only a streak of them is about the endpoint.
    errors = 15 if good and fault.code in (403, 404) else 0
    assert counts(run) == (good, errors, 200 - good - errors)
    assert len(endpoint.calls) <= good + errors + 4


async def test_a_prompt_that_moderation_flags_is_not_a_bad_key(tmp_path, endpoint):
    flagged = Fault.status(403, "This model requires moderation. Your input was flagged for violence.")
    endpoint.script = lambda call: flagged if call.prompt == "task 0" else "ok"
    assert counts(await run_in_process(tmp_path, endpoint, prompts=TEN, max_concurrent=1)) == (9, 1, 0)


async def test_an_endpoint_that_was_never_up_stops_the_run(tmp_path, endpoint):
    endpoint.stop()
    run = await run_in_process(tmp_path, endpoint, prompts=TEN)
    assert (run.code, run.json["stop_reason"], counts(run)) == (3, "endpoint", (0, 0, 10))


@pytest.mark.parametrize("how", ["refused", "503"])
@pytest.mark.parametrize("ends", [True, False], ids=["ends", "lasts"])
async def test_an_outage_is_waited_out_until_its_timeout(tmp_path, endpoint, how, ends):
    down = asyncio.Event()

    async def agent(ctx):
        talk = AGENTS["chat"](ctx)
        await talk.say("Before").ask()
        await down.wait()
        await talk.say("After").ask()

    async def watch(engine):
        await until(lambda: endpoint.tally.calls == 10 and not engine.context.gate.in_flight)
        endpoint.script = Fault.status(503)
        if how == "refused":
            endpoint.stop()
        down.set()
        if ends:
            await until(lambda: notes(engine) == {"waiting on an outage"})
            await asyncio.sleep(0.5)
            endpoint.script = "ok"
            endpoint.start()

    endpoint.script = "ok"
    client = {"max_retries": 1, "outage_timeout": 120 if ends else 0.3}
    run = await run_in_process(tmp_path, endpoint, agent, prompts=TEN, watch=watch, client=client)
    expected = (0, None, (10, 0, 0)) if ends else (3, "outage", (0, 0, 10))
    assert (run.code, run.json["stop_reason"], counts(run)) == expected
    assert run.json["usage"]["agent"]["output_tokens"] == endpoint.tally.output


@pytest.mark.parametrize("at_once", [1, 10])
async def test_tasks_that_always_get_504_are_errors_and_no_outage(tmp_path, endpoint, at_once):
    endpoint.script = lambda call: Fault.status(504) if call.prompt in TEN[::4] else "ok"
    run = await run_in_process(
        tmp_path, endpoint, prompts=TEN, max_concurrent=at_once, client={"max_retries": 2}
    )
    assert (run.code, counts(run), len(endpoint.calls), run.json["reward"]["mean"]) == (1, (7, 3, 0), 16, 1)
    assert {(row.error.type, row.error.status_code) for row in run.rows if row.error} == {
        ("ProviderError", 504)
    }


async def test_an_agent_that_gives_up_on_a_held_call_is_an_error_and_not_a_zero(tmp_path, endpoint):
    async def agent(ctx, trace):
        asking = asyncio.create_task(AGENTS["chat"](ctx).say("Hi").ask())
        await until(lambda: trace.calls and trace.calls[0].error)
        asking.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await asking

    endpoint.script = Fault.status(429, retry_after=60)
    (row,) = (await run_in_process(tmp_path, endpoint, agent)).rows
    assert (row.reward, row.error.type, len(endpoint.calls)) == (None, "ProviderError", 1)


@pytest.mark.parametrize(
    ("model", "price", "reported", "cost"),
    [
        ("gpt-4o-mini", {"input": 2, "output": 4}, 0.5, 0.0024),
        ("gpt-4o-mini", None, 0.5, 0.5),
        ("gpt-4o-mini", None, None, 0.00021),
        ("nobody-knows-me", None, None, None),
    ],
    ids=["config", "provider", "table", "unknown"],
)
async def test_where_a_price_comes_from(tmp_path, endpoint, model, price, reported, cost):
    endpoint.script = Reply("ok", usage=Tokens(input=1000, output=100, cost=reported))
    run = await run_in_process(tmp_path, endpoint, model=model, client={"price": price, "provider": "openai"})
    assert run.json["usage"]["agent"]["cost_usd"] == pytest.approx(cost)


async def test_a_reply_without_usage_is_unmetered_and_not_free(tmp_path, endpoint):
    endpoint.script = Reply("ok", usage=None)
    run = await run_in_process(tmp_path, endpoint)
    usage = run.json["usage"]["agent"]
    assert (run.code, usage["unmetered_calls"], usage["cost_usd"]) == (0, 1, None)
