"""The config of an Inspect task's other models, and the endpoint that each gets. No task is loaded."""

import json

import pytest
from typer.testing import CliRunner

from tests.support import KEY
from vftui.cli.main import build_app
from vftui.clients.pool import judge_endpoint
from vftui.config.arguments import config_from_arguments
from vftui.config.load import to_table
from vftui.core.errors import InputError
from vftui.tasksets.inspect.model_choice import Wanted, check_models, choose
from vftui.tasksets.inspect.model_config import refuse_model_keys

OPENAI, OWN = "https://api.openai.com/v1", "http://127.0.0.1:8000/v1"
AT_OWN = ("-m", "mine", "--client.base_url", OWN)
GRADER = Wanted("grader", "openai/gpt-4o")
PLAIN_TASK = {"own_model": None, "unsent": [], "settings": {}, "wanted": []}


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
        (AT_OWN, Wanted("user"), ("mine", OWN)),
        (("-m", "openai/gpt-5"), GRADER, ("gpt-4o", OPENAI)),
        (("-m", "openai/gpt-5"), Wanted(None, "gpt-4o", OPENAI), ("gpt-4o", OPENAI)),
        ((*AT_OWN, *tables(default="a")), GRADER, ("a", OWN)),
        ((*AT_OWN, *tables(default="a", **{"openai/gpt-4o": "b"})), GRADER, ("b", OWN)),
        ((*AT_OWN, *tables(grader="c", **{"openai/gpt-4o": "b"})), GRADER, ("c", OWN)),
        ((*AT_OWN, *tables(**{"openai/gpt-4o": "b"})), Wanted(None, "gpt-4o", OPENAI), ("b", OWN)),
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
        (("-m", "openai/gpt-5"), Wanted(None, "openai/gpt-4o", OWN)),
        (("-m", "openai/gpt-5"), Wanted(None, "openai/anthropic/claude")),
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
    check_models(PLAIN_TASK | {"unsent": ["top_k"], "settings": {"seed": 1, "top_p": 1}}, run.taskset, run)
    assert [message.partition(",")[0] for message in caplog.messages] == [
        "the task's config sets top_k",
        "the task's config sets seed",
    ]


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
