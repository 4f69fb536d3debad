"""`vftui check`"""

import pytest
from typer.testing import CliRunner

from tests.endpoint import PROFILES, Endpoint, Fault, Reply, ToolUse
from tests.support import KEY, PRICE, strict_json
from vftui.cli.main import build_app


def helpful(call):
    if call.tools and not call.tool_results:
        return Reply(reasoning="I need the tool.", tool_calls=[ToolUse(call.tools[0], {"city": "Paris"})])
    return "OK."


def check(ep, *flags, model="m"):
    """The exit code, and each of the agent's checks by name."""
    named = ["-m", model, "--client.base-url", ep.url, "--client.api-key-var", "TEST_KEY"]
    result = CliRunner().invoke(build_app(), ["check", "--json", *named, *flags], catch_exceptions=False)
    (agent,) = strict_json(result.stdout)["endpoints"]
    return result.exit_code, {each["name"]: f"{each['result']}: {each['detail']}" for each in agent["checks"]}


def test_it_tries_the_agent_and_each_judge_and_says_what_it_spent(project, endpoint):
    endpoint.script = helpful
    project.write("rubric.json", '{"criteria": [{"name": "kind", "text": "It is kind."}]}')
    judge = {
        "id": "rubric",
        "model": "judge",
        "path": "rubric.json",
        "structured_output": True,
        "price": PRICE,
    }
    project.config(
        endpoint, sampling={"top_p": 0.5}, taskset={"id": "arithmetic", "task": {"judges": [judge]}}
    )
    result = project.vftui("check", "config.toml", "--json")
    agent, judged = (
        {each["name"]: each["result"] for each in one["checks"]} for one in result.json["endpoints"]
    )
    assert agent == dict.fromkeys(["key", "model", "sampling", "streaming", "tools", "usage", "price"], "ok")
    assert (result.code, judged) == (0, agent | {"tools": "skipped", "schema": "ok"})
    assert (result.json["usage"]["calls"], result.json["usage"]["cost_usd"]) == (9, pytest.approx(9 * 0.0002))
    assert len(endpoint.calls) == 9
    assert "9 calls  900 in  90 out  $0.0018" in project.vftui("check", "config.toml").stdout
    assert not (project.path / "runs").exists()


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("openai", "gpt-5.6-sol"),
        ("azure", "gpt-4.1"),
        ("anthropic", "claude-opus-5-5"),
        ("openrouter", "anthropic/claude-opus-5.5"),
        ("google", "gemini-3.8-flash"),
        ("deepseek", "deepseek-v4-pro"),
        ("mistral", "mistral-large-4"),
        ("groq", "openai/gpt-oss-120b"),
        ("together", "openai/gpt-oss-120b"),
        ("xai", "grok-4.7"),
    ],
)
def test_it_passes_on_each_provider(provider, model):
    with Endpoint(helpful, key=KEY, profile=provider) as ep:
        code, found = check(ep, "--client.provider", provider, model=model)
    assert (code, ep.refused, [said for said in found.values() if not said.startswith("ok")]) == (0, [], [])


def test_it_names_a_wrong_key_model_path_and_dialect(monkeypatch):
    with Endpoint(helpful, key=KEY, profile=PROFILES["vllm"](models=["scripted"])) as ep:
        code, found = check(ep, model="scriptd")
        assert (code, list(found)) == (1, ["model"]) and "Did you mean 'scripted'?" in found["model"]
        assert "most end in /v1" in check(ep, "--client.base-url", ep.url.removesuffix("/v1"))[1]["path"]
        monkeypatch.setenv("TEST_KEY", "sk-another-0123456789")
        assert "Check TEST_KEY" in check(ep)[1]["key"]
        monkeypatch.delenv("TEST_KEY")
        assert "export TEST_KEY=" in check(ep)[1]["key"]
    with Endpoint(helpful, dialects=["chat"]) as ep:
        monkeypatch.setenv("TEST_KEY", KEY)
        assert "Set client.dialect" in check(ep, "--client.dialect", "messages")[1]["path"]
    assert "nothing is listening" in check(ep)[1]["endpoint"]


@pytest.mark.parametrize("said", ["Unsupported parameter: 'min_p'.", "Bad request."])
def test_it_names_the_setting_whether_or_not_the_server_does(endpoint, said):
    endpoint.script = lambda call: Fault.status(400, said) if "min_p" in call.body else helpful(call)
    code, found = check(endpoint, "--sampling.top_p", "0.5", "--sampling.min_p", "0.1")
    assert (code, found["tools"][:2]) == (1, "ok")
    assert found["sampling"].startswith("failed") and "Change or remove sampling.min_p." in found["sampling"]


@pytest.mark.parametrize(
    ("script", "name", "fix"),
    [
        (
            lambda call: Fault.status(400) if call.stream else helpful(call),
            "streaming",
            "client.stream = false",
        ),
        (lambda call: Fault.status(400) if call.tool_results else helpful(call), "tools", "server flag"),
        (
            lambda call: Reply("OK", usage=None) if call.stream else helpful(call),
            "usage",
            "client.stream = false",
        ),
    ],
)
def test_it_gives_the_fix_for_what_fails(endpoint, script, name, fix):
    endpoint.script = script
    code, found = check(endpoint)
    assert (code, [name for name, said in found.items() if said.startswith("failed")]) == (1, [name])
    assert fix in found[name]


def test_an_unknown_price_fails_only_where_there_is_a_budget(endpoint):
    endpoint.script = helpful
    for flags, code, result in (((), 0, "warning"), (("--max-cost-usd", "1"), 1, "failed")):
        exit_code, found = check(endpoint, *flags)
        assert (exit_code, found["price"].partition(":")[0]) == (code, result)


def test_it_sends_tools_and_limits_as_a_run_would(endpoint):
    endpoint.script = lambda call: Fault.status(400) if call.tools and call.stream else helpful(call)
    assert check(endpoint, "--client.dialect", "messages")[1]["tools"].startswith("failed")
    assert endpoint.calls[1].body["max_tokens"] == 32_000


@pytest.mark.parametrize(
    ("fault", "fix"),
    [
        (Fault.body(200, "A page"), "client.dialect"),
        (Fault.body(308, {}, {"Location": "/new"}), "client.base_url"),
    ],
)
def test_it_names_an_address_that_is_not_the_api(endpoint, fault, fix):
    endpoint.script = fault
    assert fix in check(endpoint)[1]["path"]
