"""`vftui check` and the search for cut prompts, against llama.cpp's server."""

from types import SimpleNamespace

import pytest

from tests.in_process import run_in_process
from tests.interception.agents import AGENTS

pytestmark = pytest.mark.usefixtures("offline")


def check(project, server, *flags, key=None, model=None):
    named = (
        "-m",
        model or server.model,
        "--client.base-url",
        server.base_url,
        "--client.api-key-var",
        "TEST_KEY",
    )
    result = project.vftui("check", "--json", *named, *flags, env={"TEST_KEY": key or server.key})
    (agent,) = result.json["endpoints"]
    # The server closes its connection after each stream, which must not cost the next call a try.
    assert result.code or not result.json["usage"]["unmetered_calls"]
    return result.code, {each["name"]: f"{each['result']}: {each['detail']}" for each in agent["checks"]}


@pytest.mark.parametrize("dialect", AGENTS)
def test_it_passes(project, llama_server, dialect):
    flags = ("--client.dialect", dialect, "--sampling.temperature", 0, "--sampling.max_tokens", 24)
    code, found = check(project, llama_server, *flags)
    assert code == 0, found
    assert {found[name][:2] for name in ("key", "model", "sampling", "streaming", "usage")} == {"ok"}


def test_it_names_a_wrong_key_model_path_and_setting(project, llama_server):
    short = ("--sampling.max_tokens", 8)
    code, found = check(project, llama_server, key="not-the-servers-key")
    assert (code, list(found)) == (1, ["key"]) and "Check TEST_KEY" in found["key"]
    # It answers whatever the name, so a run would work, under a name that is not the model's.
    assert "answers as 'smollm2'" in check(project, llama_server, *short, model="qwen3")[1]["model"]
    code, found = check(project, llama_server, "--client.base-url", f"{llama_server.url}/api/v2")
    assert (code, list(found)) == (1, ["path"]) and "most end in /v1" in found["path"]
    code, found = check(
        project, llama_server, "--sampling.repeat_last_n", "-5", "--sampling.top_k", 5, *short
    )
    assert code == 1 and "Change or remove sampling.repeat_last_n." in found["sampling"]


@pytest.mark.parametrize("dialect", AGENTS)
async def test_real_counts_of_a_growing_conversation_show_no_cut(
    tmp_path, llama_server, monkeypatch, dialect
):
    async def agent(ctx):
        talk = AGENTS["chat"](ctx, tools=())
        for text in ("the cat sat on a mat " * 190, "Go on.", "x = 1\n" * 40, "    \n" * 200 + "a"):
            await talk.say(text).ask()

    monkeypatch.setenv("TEST_KEY", llama_server.key)
    keys = {"client": {"dialect": dialect}, "sampling": {"temperature": 0, "max_tokens": 8}}
    run = await run_in_process(tmp_path, SimpleNamespace(url=llama_server.base_url), agent, **keys)
    assert (run.trace.num_turns, run.trace.calls[0].usage.input_tokens > 1024) == (4, True)
