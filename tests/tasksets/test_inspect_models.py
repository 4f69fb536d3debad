"""The config of an Inspect task's other models, and the endpoint that each gets. No task is loaded."""

import json

import pytest
from typer.testing import CliRunner

from tests.support import KEY
from vftui.cli.main import build_app
from vftui.clients.pool import judge_endpoint
from vftui.clients.requests import RequestWriter
from vftui.config.reading.arguments import config_from_arguments
from vftui.config.reading.load import to_table
from vftui.core.errors import InputError
from vftui.dialects import get_dialect
from vftui.dialects.fields import without
from vftui.tasksets.inspect.models.choice import RequestedModel, check_models, choose, endpoint_of
from vftui.tasksets.inspect.models.config import refuse_model_keys
from vftui.tasksets.inspect.models.settings import BY_PROVIDER, adapt_settings, restore_signatures

OPENAI, OWN = "https://api.openai.com/v1", "http://127.0.0.1:8000/v1"
AT_OWN = ("-m", "mine", "--client.base_url", OWN)
GRADER = RequestedModel("grader", "openai/gpt-4o")
CHAT = get_dialect("chat")
PLAIN_TASK = {"own_model": None, "settings": {}, "wanted": []}


@pytest.fixture(autouse=True)
def no_address_from_the_environment(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)


def config_of(*flags):
    return config_from_arguments(["inspect:some/task", *flags])


def tables(**models):
    return "--taskset.models", json.dumps(models)


@pytest.mark.parametrize(
    ("flags", "wanted", "expected"),
    [
        (AT_OWN, RequestedModel("user"), ("mine", OWN)),
        (("-m", "openai/gpt-5"), GRADER, ("gpt-4o", OPENAI)),
        (("-m", "openai/gpt-5"), RequestedModel(None, "gpt-4o", OPENAI), ("gpt-4o", OPENAI)),
        ((*AT_OWN, *tables(default="a")), GRADER, ("a", OWN)),
        ((*AT_OWN, *tables(default="a", **{"openai/gpt-4o": "b"})), GRADER, ("b", OWN)),
        ((*AT_OWN, *tables(grader="c", **{"openai/gpt-4o": "b"})), GRADER, ("c", OWN)),
        ((*AT_OWN, *tables(**{"openai/gpt-4o": "b"})), RequestedModel(None, "gpt-4o", OPENAI), ("b", OWN)),
        (("-m", "anthropic/claude", *tables(**{"openai/gpt-4o": {}})), GRADER, ("gpt-4o", OPENAI)),
    ],
)
def test_the_endpoint_of_a_wanted_model(flags, wanted, expected):
    run = config_of(*flags)
    endpoint = judge_endpoint(choose(wanted, run.taskset.models, run), run)
    assert (endpoint.model, endpoint.base_url) == expected


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        (AT_OWN, GRADER),
        (("-m", "anthropic/claude"), GRADER),
        (("-m", "openai/gpt-5"), RequestedModel(None, "openai/gpt-4o", OWN)),
        (("-m", "openai/gpt-5"), RequestedModel(None, "openai/anthropic/claude")),
    ],
)
def test_an_endpoint_that_the_config_does_not_name_is_never_chosen(flags, wanted):
    with pytest.raises(InputError, match="the config names no endpoint for that"):
        choose(wanted, {}, config_of(*flags))


def test_a_budget_needs_the_price_of_a_model_that_the_task_names():
    run = config_of("-m", "openai/gpt-5", "--max_cost_usd", "1")
    with pytest.raises(InputError, match="the price of 'unlisted', which the task calls"):
        check_models(PLAIN_TASK | {"wanted": [{"name": "openai/unlisted"}]}, run.taskset, run)


def test_a_setting_of_the_tasks_that_is_not_sent_is_named(caplog):
    run = config_of(*AT_OWN, "--client.dialect", "messages")
    settings = {"seed": 1, "top_p": 1, "min_p": 1, BY_PROVIDER: {"top_k": 1, "best_of": 2}}
    check_models(PLAIN_TASK | {"settings": settings}, run.taskset, run)
    assert [message.partition(", which")[0] for message in caplog.messages] == [
        "the task sets min_p, best_of",
        "the task sets seed",
    ]


@pytest.mark.parametrize(
    ("model", "sampling", "sent"),
    [
        ("vllm/qwen", {}, {"top_k": 5, "reasoning_effort": "high"}),
        ("vllm/qwen", {"top_k": 6}, {"top_k": 6, "reasoning_effort": "high"}),
        ("google/gemini-3-pro", {}, {"reasoning_effort": "high"}),
        ("openai/gpt-4o", {}, {}),
        (
            "openai/gpt-5",
            {},
            {"reasoning": {"effort": "high", "summary": "auto"}, "text": {"verbosity": "low"}},
        ),
        ("anthropic/claude-sonnet-4-5", {}, {"thinking": {"type": "enabled", "budget_tokens": 3000}}),
        (
            "anthropic/claude-sonnet-4-5",
            {"reasoning_effort": "none"},
            {"top_k": 5, "thinking": {"type": "disabled"}},
        ),
    ],
)
def test_an_endpoint_is_sent_the_settings_that_it_takes(model, sampling, sent):
    endpoint = endpoint_of(config_of("-m", model))
    asked = {"top_k": 5, "reasoning_tokens": 3000, "reasoning_summary": "auto", "verbosity": "low"}
    body = {"messages": [{"role": "user", "content": "?"}], "reasoning_effort": "high", BY_PROVIDER: asked}
    incoming, writer = CHAT.read_request(body, {}), RequestWriter(endpoint, get_dialect(endpoint.dialect))

    adapt_settings(incoming, endpoint, sampling)

    is_relayed = endpoint.dialect == "chat"
    written = (
        writer.relay(incoming, {}, sampling, False)
        if is_relayed
        else writer.write(incoming.request, sampling, False)
    )
    assert without(written.settings, "model", "store", "include", "max_tokens") == sent


@pytest.mark.parametrize(("model", "limit"), [("openai/gpt-4o", 16), ("anthropic/claude", 1)])
def test_a_limit_of_one_token_is_raised_only_where_it_would_be_refused(model, limit):
    incoming = CHAT.read_request({"messages": [{"role": "user", "content": "?"}], "max_tokens": 1}, {})
    adapt_settings(incoming, endpoint_of(config_of("-m", model)), {})
    assert incoming.request.settings == {"max_tokens": limit}


def test_a_tool_call_gets_its_signature_back():
    call = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": "{}"}}
    signed = call | {"extra_content": {"google": {"thought_signature": "s"}}}
    choice = {"message": {"role": "assistant", "tool_calls": [signed]}, "finish_reason": "tool_calls"}
    echo = CHAT.read_request({"messages": [{"role": "assistant", "tool_calls": [call]}]}, {})
    restore_signatures(echo, [CHAT.read_response({"choices": [choice]}).message])
    assert echo.body["messages"][0]["tool_calls"] == [signed]


def test_no_model_plays_another_part_for_itself_in_a_comparison():
    run = config_of("-m", "openai/gpt-4o")
    assert choose(GRADER, {}, run, is_compared=True).model is None
    with pytest.raises(InputError, match=r"no model as 'scorer'.* Pass --taskset.models.scorer MODEL"):
        choose(RequestedModel(), {}, run, is_compared=True)


def test_the_tables_are_saved_as_tables_and_take_no_key_of_another_judge():
    run = config_of(
        *AT_OWN, "--taskset.models.user", '{"model": "a"}', "--taskset.models.grader.sampling.top_p", "0"
    )
    assert to_table(run)["taskset"]["models"] == {
        "user": {"model": "a"},
        "grader": {"sampling": {"top_p": 0}},
    }
    with pytest.raises(InputError, match="prompt does not apply"):
        config_of(*AT_OWN, "--taskset.models.grader.prompt", "Grade it")


def test_a_models_key_is_not_forwarded_under_any_name(monkeypatch):
    keys = {"GROK_API_KEY": "one", "JUDGE_KEY": "two", "COPY": "two"}
    others = {"HF_TOKEN": "three", "TAVILY_API_KEY": "four", "GOOGLE_CSE_API_KEY": "five"}
    for name, value in (keys | others).items():
        monkeypatch.setenv(name, value)
    run = config_of(*AT_OWN, "--taskset.models.grader.api_key_var", "JUDGE_KEY")
    refuse_model_keys(list(others), run)
    for name in keys:
        with pytest.raises(InputError, match=f"{name} holds a model's key"):
            refuse_model_keys([name], run)


def test_the_endpoint_check_tries_each_table(endpoint, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    endpoint.script = "ok"
    flags = ["-m", "mine", "--client.base_url", endpoint.url, "--client.api_key_var", "TEST_KEY"]
    result = CliRunner().invoke(
        build_app(), ["check", "--json", "inspect:some/task", *flags, *tables(user="a")]
    )
    checked = [(each["judge"], each["model"]) for each in json.loads(result.stdout)["endpoints"]]
    assert checked == [(None, "mine"), ("user", "a")]
