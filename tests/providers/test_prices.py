"""What a call costs beyond its plain tokens, and whose price holds where."""

import genai_prices
import pytest

from tests.endpoint import Reply
from tests.in_process import run_in_process
from tests.resume.support import start
from vftui.clients.pool import judge_endpoint
from vftui.clients.prices import Prices
from vftui.config.client import ClientConfig
from vftui.config.endpoint import resolve_endpoint
from vftui.config.reading.arguments import config_from_arguments
from vftui.core.calls import Usage
from vftui.dialects import get_dialect

GPT, CLAUDE = ("openai", "gpt-5.6-sol"), ("anthropic", "claude-opus-5-5")
HOUR = {"cache_creation": {"ephemeral_1h_input_tokens": 60_000, "ephemeral_5m_input_tokens": 30_000}}
# The reply's own fields, then what genai-prices is told beyond the plain tokens.
SURCHARGES = {
    "priority": (GPT, {"top": {"service_tier": "priority"}}, {}, {"service_tier": "priority"}),
    "flex": (GPT, {"top": {"service_tier": "flex"}}, {}, {"service_tier": "flex"}),
    "fast": (CLAUDE, {"usage_extra": {"speed": "fast"}}, {}, {"speed": "fast"}),
    "an hour's cache": (CLAUDE, {"usage_extra": HOUR}, {"cache_write_1h_tokens": 60_000}, {}),
    "searches": (
        CLAUDE,
        {"usage_extra": {"server_tool_use": {"web_search_requests": 100}}},
        {"web_searches": 100},
        {},
    ),
}


def listed(provider, model, context=None, **counts):
    usage = genai_prices.Usage(**counts)
    return float(
        genai_prices.calc_price(usage, model, provider_id=provider, price_context=context).total_price
    )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("who", "fields", "counts", "context"), SURCHARGES.values(), ids=SURCHARGES)
async def test_a_cost_equals_that_of_genai_prices(tmp_path, endpoint, who, fields, counts, context, stream):
    endpoint.script = Reply("ok", usage={"input": 10_000, "cache_write": 90_000, "output": 20_000}, **fields)
    client = {"provider": who[0], "price": None, "stream": stream}
    cost = (await run_in_process(tmp_path, endpoint, model=who[1], client=client)).rows[0].agent.cost_usd
    plain = {"input_tokens": 100_000, "cache_write_tokens": 90_000, "output_tokens": 20_000}
    assert cost == pytest.approx(listed(*who, context, **plain, **counts), rel=1e-9)
    assert cost != pytest.approx(listed(*who, **plain))


def test_the_tier_that_served_a_call_wins_over_the_one_that_was_asked_for():
    prices, usage = Prices(resolve_endpoint("openai/gpt-5.6-sol", ClientConfig())), Usage(1000, 1000)
    standard, asked = prices.cost(usage), {"service_tier": "priority"}
    assert prices.cost(usage, {"service_tier": "default"}, asked) == standard < prices.cost(usage, {}, asked)
    assert prices.per_token(asked) > prices.per_token({})


def test_openais_searches_are_counted_from_the_reply():
    searches = [
        {"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "search", "open_page")
    ]
    raw = get_dialect("responses").raw_usage(
        {"usage": {}, "output": [*searches, {"type": "file_search_call"}]}
    )
    cost = Prices(resolve_endpoint("openai/gpt-5.6-sol", ClientConfig())).cost(Usage(10, 10), raw)
    counts = {"input_tokens": 10, "output_tokens": 10}
    assert cost == pytest.approx(listed(*GPT, web_searches=2, storage_searches=1, **counts))
    assert cost > listed(*GPT, **counts)


async def test_an_azure_deployment_is_priced_as_the_model_that_answers(tmp_path, endpoint):
    endpoint.script = Reply("ok", top={"model": "gpt-4.1-2025-04-14"})
    run = await run_in_process(
        tmp_path, endpoint, model="prod-3", client={"provider": "azure", "price": None}
    )
    assert run.rows[0].agent.cost_usd == pytest.approx(
        listed("azure", "gpt-4.1", input_tokens=100, output_tokens=10)
    )


@pytest.mark.parametrize(
    "model", ["openai/gpt-oss-120b", "moonshotai/Kimi-K2.5", "deepseek-r1-distill-qwen-7b"]
)
def test_a_model_on_a_private_address_has_no_hosted_price(model):
    def is_priced(host):
        return Prices(resolve_endpoint(model, ClientConfig(base_url=f"http://{host}:8000/v1"))).known

    private = (
        "127.0.0.1",
        "localhost",
        "[::1]",
        "10.1.2.3",
        "192.168.0.9",
        "100.100.1.1",
        "gpu-7",
        "gpu.internal",
    )
    assert (list(filter(is_priced, private)), is_priced("gateway.example.com")) == ([], True)


def test_a_price_does_not_carry_over_to_another_model(project, endpoint):
    project.config(endpoint)
    run = start(project, "--model=other")
    assert run.json["usage"]["agent"]["cost_usd"] is None
    assert run.notices == ["the config's client.price is that of test-model, so it is not used for other."]


@pytest.mark.parametrize(
    ("flags", "price"),
    [("--model=test-model", 1), ("--model=other --client.price.input=3 --client.price.output=3", 3)],
)
def test_a_price_stays_with_its_own_model(project, endpoint, flags, price):
    config = config_from_arguments([str(project.config(endpoint)), *flags.split()])
    assert (config.client.price.input, config.notices) == (price, [])


def test_a_judge_takes_no_price_from_another_model_or_host(project, endpoint):
    judge = {
        "id": "reference",
        "model": "a",
        "base_url": "http://127.0.0.1:9/v1",
        "price": {"input": 1, "output": 1},
    }
    path = project.config(endpoint, taskset={"id": "arithmetic", "task": {"judges": [judge]}})
    config = config_from_arguments([str(path), "--taskset.task.judges.0.model=b"])
    assert not Prices(judge_endpoint(config.taskset.task.judges[0], config)).known


@pytest.mark.parametrize(
    ("own", "is_priced"),
    [
        ({"model": "grader"}, False),
        ({"model": "grader", "price": {"input": 2, "output": 2}}, True),
        ({}, True),
    ],
)
def test_a_judge_has_the_runs_price_only_if_it_is_the_runs_model(project, endpoint, own, is_priced):
    endpoint.script = Reply("Yes")
    judges = [{"id": "reference", **own}]
    project.config(endpoint, taskset={"id": "arithmetic", "task": {"judges": judges}})
    usage = start(project, "--num-tasks=2").json["usage"]
    assert (usage["judge"]["calls"], usage["judge"]["cost_usd"] is not None) == (2, is_priced)
    assert usage["agent"]["cost_usd"] > 0


def test_a_judge_that_follows_the_runs_model_loses_its_price_with_it(project, endpoint):
    judges = [{"id": "reference", "name": name, "price": {"input": 1, "output": 1}} for name in "ab"]
    judges[1]["model"] = "own"
    path = project.config(endpoint, taskset={"id": "arithmetic", "task": {"judges": judges}})
    config = config_from_arguments([str(path), "--model=other"])
    assert [judge.price is None for judge in config.taskset.task.judges] == [True, False]


@pytest.mark.parametrize(
    ("model", "dollars"), [("claude-opus-5-5", 0.1 + 0.125 * 3 + 0.2 * 6), ("m", 1 + 0.3 + 1.2)]
)
def test_cache_prices_that_a_config_leaves_out(model, dollars):
    client = ClientConfig(base_url="http://127.0.0.1:9/v1", price={"input": 10, "output": 0})
    usage = Usage(cached_input_tokens=100_000, cache_write_tokens=90_000)
    assert Prices(resolve_endpoint(model, client)).cost(usage, HOUR) == pytest.approx(dollars)
