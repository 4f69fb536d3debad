"""What the outside environments refuse before a model is called. tests/real has them against real servers."""

import json
import socket
import subprocess
import sys

import pytest

from tests.in_process import run_in_process
from tests.support import ROOT
from vftui.config.reading.arguments import config_from_arguments
from vftui.config.reading.load import load_config, to_toml
from vftui.core.errors import InputError
from vftui.tasksets.legacy.taskset import LegacyTaskset

ROW = {"responses_create_params": {"input": "Hi"}}


@pytest.fixture
def dead_url():
    """A port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def refusal(tmp_path, endpoint):
    async def refuse(taskset, **keys):
        with pytest.raises(InputError) as caught:
            await run_in_process(tmp_path, endpoint, taskset=taskset, **keys)
        assert not endpoint.calls
        assert not list(tmp_path.glob("*/out"))
        return str(caught.value)

    return refuse


def gym(tmp_path, url, *rows):
    path = tmp_path / "rows.jsonl"
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return {"id": "nemo-gym", "dataset": str(path), "task": {"resources_url": url}}


def with_tool(**tool):
    return {"responses_create_params": {"input": "Hi", "tools": [tool]}}


async def test_a_dead_server_refuses_the_run(refusal, tmp_path, dead_url):
    openenv = {"id": "openenv", "base_url": dead_url}
    for taskset in (openenv, openenv | {"style": "step"}, gym(tmp_path, dead_url, ROW)):
        assert f"nothing answers at {dead_url}" in await refusal(taskset)


@pytest.mark.parametrize(
    ("taskset", "words"),
    [
        ({"id": "openenv", "env": "openenv/wordle"}, "'openenv/wordle' is not installed"),
        ({"id": "openenv", "env": "a/b", "system_prompt": "rules.md"}, "taskset.system_prompt"),
        ({"id": "openenv", "env": "a/b", "use_docker": True}, "use_docker = true is not supported"),
        (
            {"id": "openenv", "env": "a/b", "provider_kwargs": {"workers": 2}},
            "provider_kwargs.workers is not",
        ),
        (
            {"id": "openenv", "env": "a/b", "provider_kwargs": {"project_path": "git+https://a/b"}},
            "clones no",
        ),
        ({"id": "openenv", "env": "a/b", "task": {"venv": "nowhere"}}, "Set taskset.task.venv"),
        ({"id": "nemo-gym", "dataset": "a", "task": {"headers": {"Authorization": "x"}}}, "headers_from_env"),
        ({"id": "nemo-gym", "dataset": "a", "tools": {"url": "http://127.0.0.1:1"}}, "Remove this table"),
        ({"id": "openenv", "base_url": "127.0.0.1:8000"}, "should be a URL"),
        ({"id": "openenv", "base_url": "http://me:secret@127.0.0.1"}, "must not hold a password"),
        ({"id": "nemo-gym", "dataset": "rows.jsonl"}, "taskset.task.resources_url"),
        ({"id": "legacy", "env_id": "gsm8k"}, "set taskset.venv"),
        ({"id": "legacy", "env_id": "gsm8k", "venv": "."}, "go only with each other"),
    ],
)
async def test_bad_configs(refusal, taskset, words):
    assert words in await refusal(taskset)


@pytest.mark.parametrize(
    ("taskset", "key"),
    [("nemo-gym", "dataset"), ("harbor", "path"), ("harbor", "repo"), ("harbor", "registry_url")],
)
def test_a_token_in_an_address_is_neither_saved_nor_shown(taskset, key):
    with pytest.raises(InputError, match="must not hold a password") as caught:
        load_config(None, {"model": "m", "taskset": {"id": taskset, key: "http://made-up@127.0.0.1/x"}})
    assert "made-up" not in str(caught.value)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"prompt": "Hi"}, "needs a 'responses_create_params' object"),
        ({"responses_create_params": {"input": []}}, "at least one message"),
        (with_tool(type="web_search"), "a web_search tool is not supported"),
        (with_tool(type="function", name="verify"), "'verify' cannot be a tool"),
        (with_tool(type="function", name="../verify"), "'../verify' cannot be a tool"),
    ],
)
async def test_a_bad_row_is_named_by_its_line(refusal, tmp_path, dead_url, row, words):
    message = await refusal(gym(tmp_path, dead_url, ROW, row))
    assert "rows.jsonl:2: " in message
    assert words in message


def test_verifiers_v0_keys_lead_to_the_legacy_taskset(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text(
        'model = "m"\nid = "gsm8k"\nargs.n = 3\nextra_env_kwargs.max_turns = 2\n'
        'taskset = {id = "", venv = "v0"}\nharness.id = "bash"\n'
    )
    config = load_config(path)
    assert (config.taskset.id, config.harness.id) == ("legacy", "legacy")
    assert (config.taskset.env_id, config.taskset.venv) == ("gsm8k", tmp_path / "v0")
    assert (config.taskset.args, config.taskset.extra_env_kwargs) == ({"n": 3}, {"max_turns": 2})
    assert "[harness] is ignored" in config.notices[0]
    path.write_text(to_toml(config))
    assert load_config(path).taskset == config.taskset
    flags = ["-m", "m", "--id", "gsm8k", "--args", '{"n": 3}', "--taskset.venv", "v0"]
    assert config_from_arguments(flags).taskset.args == {"n": 3}


@pytest.mark.parametrize(("given", "used"), [("subprocess", "subprocess"), ("docker", "auto")])
def test_a_v0_config_can_choose_its_runtime(given, used):
    flags = ["-m", "m", "--id", "gsm8k", "--taskset.venv", "v0", "--harness.runtime.type", given]
    assert config_from_arguments(flags).harness.runtime.type == used


@pytest.mark.parametrize(
    ("venv", "words"), [(ROOT / "docs", "is no virtual environment"), (sys.prefix, "No module named")]
)
def test_a_venv_that_cannot_load_the_environment(venv, words):

    config = load_config(None, {"model": "m", "id": "absent", "taskset": {"venv": str(venv)}})
    with pytest.raises(InputError, match=words):
        LegacyTaskset(config.taskset).select()


def test_the_engine_imports_none_of_them():
    code = "import sys, vftui.engine.open; print([m for m in sys.modules if m.startswith('vftui.tasksets.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
