"""Where a prefix leads, and what is sent there by default."""

import json

import pytest
from pydantic import BaseModel

import vftui as vf
from tests.endpoint import Endpoint, Reply, ToolUse
from tests.in_process import run_in_process
from tests.interception.agents import AGENTS
from tests.support import KEY
from vftui.clients.pool import judge_endpoint
from vftui.clients.prices import Prices
from vftui.clients.requests import RequestWriter
from vftui.config.endpoint import resolve_endpoint
from vftui.config.reading.arguments import config_from_arguments
from vftui.config.reading.load import to_table
from vftui.core.calls import Request
from vftui.core.errors import InputError
from vftui.core.messages import as_messages
from vftui.dialects import get_dialect
from vftui.dialects.settings import closed_schema
from vftui.tasks.judges.base import format_for

AZURE = "https://mine.openai.azure.com"


def configured(flags):
    return config_from_arguments(["arithmetic", *flags.split()])


def resolved(flags):
    config = configured(flags)
    return resolve_endpoint(config.model, config.client, config.sampling)


def written(flags, **own):
    """The request for a config, from a harness with settings of its `own`. Nothing is sent."""
    endpoint, sampling = resolved(flags), configured(flags).sampling.model_dump(exclude_none=True)
    writer = RequestWriter(endpoint, get_dialect(endpoint.dialect))
    return writer.write(Request(messages=as_messages("Hi"), settings=own), sampling, False)


@pytest.mark.parametrize(
    ("model", "url", "key"),
    [
        ("google/gemini-3.8-flash", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI"),
        ("azure/gpt-4.1", f"{AZURE}/openai/v1", "AZURE_OPENAI"),
        ("deepseek/deepseek-v4-pro", "https://api.deepseek.com/v1", "DEEPSEEK"),
        ("mistral/mistral-large-4", "https://api.mistral.ai/v1", "MISTRAL"),
        ("groq/openai/gpt-oss-120b", "https://api.groq.com/openai/v1", "GROQ"),
        ("together/openai/gpt-oss-120b", "https://api.together.xyz/v1", "TOGETHER"),
        ("xai/grok-4.7", "https://api.x.ai/v1", "XAI"),
    ],
)
def test_a_prefix_gives_the_address_the_key_and_the_providers_own_price(monkeypatch, model, url, key):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{AZURE}/")
    endpoint = resolved(f"-m {model}")
    assert (endpoint.model, endpoint.base_url) == (model.partition("/")[2], url)
    assert (endpoint.api_key_var, Prices(endpoint).known, Prices(endpoint).are_sure) == (
        f"{key}_API_KEY",
        True,
        True,
    )
    by_url = resolved(f"-m {endpoint.model} --client.base-url {url}")
    assert (by_url.provider, by_url.api_key_var) == (endpoint.provider, None)


def test_azure_needs_an_address(monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT", raising=False)
    with pytest.raises(InputError, match="AZURE_OPENAI_ENDPOINT"):
        resolved("-m azure/prod")
    endpoint = resolved(f"-m azure/prod --client.base-url {AZURE}")
    assert (endpoint.model, endpoint.base_url, endpoint.dialect) == (
        "prod",
        f"{AZURE}/openai/v1",
        "responses",
    )
    assert endpoint.api_key_var == "AZURE_OPENAI_API_KEY"
    assert resolved(f"-m x --client.base-url {AZURE}/openai/deployments/x?api-version=1").dialect == "chat"


def test_vllm_takes_its_address_and_any_key_from_the_environment(project, endpoint):
    env = {"VLLM_BASE_URL": endpoint.url.removesuffix("/v1"), "VLLM_API_KEY": KEY}
    result = project.vftui("run", "arithmetic", "-m", "vllm/openai/gpt-oss-20b", "-n", 1, "--json", env=env)
    assert (result.json["reward"]["mean"], result.json["usage"]["agent"]["cost_usd"]) == (1, None)
    assert (endpoint.calls[0].model, resolved("-m vllm/m").api_key_var) == ("openai/gpt-oss-20b", None)
    moved = env | {"VLLM_BASE_URL": endpoint.url.replace("127.0.0.1", "localhost")}
    assert "the endpoint has moved" in project.vftui("resume", "-n", 2, env=moved).stderr
    assert resolved("-m vllm/a/b --client.base-url http://gpu:1/v1").model == "a/b"
    assert resolved("-m azure/a --client.base-url http://gateway:1/v1").model == "azure/a"


def test_a_setting_that_responses_lacks_keeps_an_older_model_on_chat(caplog):
    assert written("-m openai/gpt-4.1 --sampling.seed 3").body["seed"] == 3
    assert written("-m openai/gpt-5.6-sol --sampling.seed 3").dropped == ["seed"]
    assert written("-m openai/gpt-4.1 --sampling.max_tokens 5").body["max_completion_tokens"] == 5
    assert "sampling.seed is not sent" in caplog.text


def test_a_judge_on_another_provider_speaks_that_providers_dialect():
    judges = "--taskset.task.judges.0.id reference --taskset.task.judges.0.model"
    for model, judge, dialect in [("anthropic/c", "openai/g", "responses"), ("openai/g", "google/g", "chat")]:
        config = configured(f"-m {model} {judges} {judge}")
        endpoint = judge_endpoint(config.taskset.task.judges[0], config)
        assert (endpoint.model, endpoint.dialect, endpoint.stream) == ("g", dialect, None)


@pytest.mark.parametrize(
    ("run", "judge", "host"),
    [
        ("openrouter/qwen/qwen3", "google/gemini-2.5-pro", "openrouter.ai"),
        (
            "openrouter/qwen/qwen3",
            "google/gemini-2.5-pro --taskset.task.judges.0.provider google",
            "googleapis",
        ),
        ("together/m", "google/gemma-4-31b-it", "together"),
        ("together/m", "google/gemini-2.5-pro", "googleapis"),
    ],
)
def test_a_judge_stays_with_the_runs_provider_if_that_has_the_name(run, judge, host):
    config = configured(
        f"-m {run} --taskset.task.judges.0.id reference --taskset.task.judges.0.model {judge}"
    )
    assert host in judge_endpoint(config.taskset.task.judges[0], config).base_url


GATEWAY = "-m m --client.base-url http://127.0.0.1:9/v1"


@pytest.mark.parametrize(
    ("flags", "own", "sent"),
    [
        (f"{GATEWAY} --sampling.max_completion_tokens 5", {"max_tokens": 9}, {"max_completion_tokens": 5}),
        (f"{GATEWAY} --sampling.extra_body.max_completion_tokens 5", {}, {"max_completion_tokens": 5}),
        (f"{GATEWAY} --sampling.max_tokens 5", {"max_completion_tokens": 9}, {"max_tokens": 5}),
        ("-m openai/m --client.dialect chat --sampling.max_tokens 5", {}, {"max_completion_tokens": 5}),
        ("-m openai/m --client.dialect chat", {"max_tokens": 9}, {"max_completion_tokens": 9}),
        ("-m ollama/m", {"max_completion_tokens": 9}, {"max_tokens": 9}),
        ("-m mistral/m --sampling.seed 1", {"user": "me"}, {"random_seed": 1}),
        ("-m openai/gpt-5.6-sol --client.dialect chat", {"temperature": 0}, {}),
        ("-m openai/gpt-5-2025-08-07 --client.dialect chat", {"temperature": 0}, {}),
        ("-m ollama/Qwen3.5-27B-Claude-5-Opus-Distilled", {"temperature": 0}, {"temperature": 0}),
        ("-m openai/gpt-5.4 --client.dialect chat", {"temperature": 0}, {"temperature": 0}),
        ("-m openrouter/anthropic/claude-opus-4.7", {"temperature": 0}, {}),
        ("-m openrouter/anthropic/claude-opus-4.7 --sampling.temperature 0", {}, {"temperature": 0}),
    ],
)
def test_what_the_config_gives_is_sent_and_what_a_harness_adds_is_adapted(flags, own, sent):
    settings = written(flags, **own).settings
    assert {key: value for key, value in settings.items() if key != "model"} == sent


def test_the_limit_is_one_setting_by_either_name(project, endpoint):
    path = str(project.config(endpoint, sampling={"max_completion_tokens": 5}))
    config = config_from_arguments([path])
    assert (config.sampling.max_tokens, to_table(config)["sampling"]) == (5, {"max_completion_tokens": 5})
    assert to_table(config_from_arguments([path, "--sampling.max_tokens=7"]))["sampling"] == {"max_tokens": 7}


ADAPTIVE = {"type": "adaptive", "display": "summarized"}


@pytest.mark.parametrize(
    ("model", "effort", "limit", "thinking", "sent_effort"),
    [
        ("claude-opus-5-6", None, 128_000, None, None),
        ("claude-opus-4-6", "high", 128_000, ADAPTIVE, "high"),
        ("claude-opus-4-8", "minimal", 128_000, ADAPTIVE, "low"),
        ("claude-haiku-4-5-20251001", "high", 64_000, {"type": "enabled", "budget_tokens": 16_000}, None),
        ("claude-opus-4-5", "max", 64_000, {"type": "enabled", "budget_tokens": 32_000}, None),
        ("claude-sonnet-5", "none", 128_000, {"type": "disabled"}, None),
        ("claude-sonnet-5-5", "none", 128_000, {"type": "between_tools"}, None),
        ("claude-opus-5-5", "none", 128_000, None, "low"),
        ("claude-fable-5", "none", 128_000, None, "low"),
    ],
)
async def test_claude_thinks_as_asked_with_room_to_answer(
    tmp_path, model, effort, limit, thinking, sent_effort
):
    async def agent(ctx):
        await ctx.chat("Hi", **({} if "disabled" in str(thinking) else {"temperature": 0}))

    with Endpoint("Hello.", key=KEY, profile="anthropic") as ep:
        keys = {"model": model, "client": {"provider": "anthropic"}, "sampling": {"reasoning_effort": effort}}
        run = await run_in_process(tmp_path, ep, agent, **keys)
    body = ep.calls[0].body
    assert (ep.refused, body["max_tokens"], body.get("thinking")) == ([], limit, thinking)
    assert body.get("output_config", {}).get("effort") == sent_effort
    assert any("cannot turn its thinking off" in notice for notice in run.notices) == (
        effort == "none" and not thinking
    )


def test_a_dated_or_renamed_claude_has_its_own_limit():
    limits = {
        "claude-3-haiku-20240307": 4096,
        "claude-opus-4-20250514": 32_000,
        "claude-opus-4-1-20250805": 32_000,
        "claude-sonnet-4-20250514": 64_000,
        "us.anthropic.claude-opus-4-5-20251101-v1:0": 64_000,
        "Claude-Sonnet-4.6": 128_000,
        "claude-poem-7": 128_000,
    }
    assert {name: written(f"-m anthropic/{name}").body["max_tokens"] for name in limits} == limits


def test_a_schema_that_claude_cannot_be_held_to_goes_in_the_prompt():
    class Marks(BaseModel):
        by_name: dict[str, int]

    body = written("-m anthropic/claude-opus-5-5", **format_for(Marks)).body
    assert "output_config" not in body and "by_name" in body["system"][0]["text"]
    older = {"type": "array", "items": {"$ref": "#/definitions/a"}, "definitions": {"a": {"type": "string"}}}
    assert [closed_schema(schema) for schema in ({"type": "object"}, older)] == [None, None]


CLAUDE = {"model": "claude-opus-5-5", "client": {"provider": "anthropic", "price": None}, "max_concurrent": 1}
LONG = "".join(f"Rule {number}: be fair to the reply.\n" for number in range(400))


def marks(call):
    return json.dumps(call.body).count("cache_control")


@pytest.mark.parametrize("speaks", AGENTS)
async def test_an_outside_agents_history_is_cached_whatever_it_speaks(tmp_path, speaks):
    async def agent(ctx):
        talk = AGENTS[speaks](ctx, tools=())
        for _ in range(4):
            await talk.say(LONG).ask()

    with Endpoint("Noted.", key=KEY, profile="anthropic") as ep:
        run = await run_in_process(tmp_path, ep, agent, **CLAUDE)
    assert [bool(call.usage.cached_input_tokens) for call in run.trace.calls] == [False, False, True, True]
    assert (marks(ep.calls[0]), run.rows[0].agent.cost_usd) == (0, pytest.approx(ep.bill))


async def test_marks_of_the_agents_own_are_left_alone_and_caching_can_be_turned_off(tmp_path, endpoint):
    async def agent(ctx):
        said = [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]
        tools = [{"name": "add", "input_schema": {"type": "object"}}]
        await ctx.anthropic.messages.create(
            model="m", max_tokens=9, tools=tools, messages=[{"role": "user", "content": said}]
        )

    endpoint.script = lambda call: Reply(tool_calls=[ToolUse("none")]) if call.number == 1 else "Done."
    await run_in_process(tmp_path, endpoint, agent, client={"dialect": "messages"})
    await run_in_process(tmp_path, endpoint, client={"dialect": "messages", "cache": False})
    assert list(map(marks, endpoint.calls)) == [1, 0, 0]


async def test_a_single_turns_system_prompt_is_cached_only_once_it_is_seen_to_repeat(tmp_path):
    async def agent(ctx, trace):
        system = LONG + trace.task.data.prompt[0]
        await ctx.chat([vf.SystemMessage(content=system), vf.UserMessage(content=trace.task.data.prompt)])

    with Endpoint("Noted.", key=KEY, profile="anthropic") as ep:
        await run_in_process(tmp_path, ep, agent, prompts=["a1", "b1", "c1", "c2", "c3"], **CLAUDE)
    assert list(map(marks, ep.calls)) == [0, 0, 0, 1, 1]
    assert ep.tally.cache_read == ep.tally.cache_write > 0


@pytest.mark.parametrize("provider", ["anthropic", "openrouter"])
@pytest.mark.parametrize("kind", ["reference", "rubric"])
async def test_a_judges_long_fixed_prompt_is_cached(tmp_path, endpoint, provider, kind):
    (tmp_path / "rubric.json").write_text(json.dumps({"criteria": [{"name": "fair", "text": LONG}]}))
    own = {"prompt": LONG + "{response}"} if kind == "reference" else {"path": str(tmp_path / "rubric.json")}
    verdict = "Verdict: yes" if kind == "reference" else '{"verdicts": [{"name": "fair", "verdict": "yes"}]}'
    model = "claude-opus-5-5" if provider == "anthropic" else "anthropic/claude-opus-5.5"
    with Endpoint(verdict, key=KEY, profile=provider) as ep:
        judge = {
            "id": kind,
            "model": model,
            "provider": provider,
            "base_url": ep.url,
            "api_key_var": "TEST_KEY",
        }
        taskset = {"id": "arithmetic", "task": {"judges": [judge | own]}}
        run = await run_in_process(tmp_path, endpoint, taskset=taskset, num_tasks=10, max_concurrent=1)
    assert (ep.refused, run.json["reward"]["mean"]) == ([], 2)
    assert run.json["usage"]["judge"]["cost_usd"] == pytest.approx(ep.bill) and ep.bill < ep.uncached_bill / 3
