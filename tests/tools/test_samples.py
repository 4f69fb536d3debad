"""The sample configs with tools, a user, images and a rewrite."""

import base64
import json
import re
import zlib

import pytest
import tomli

from tests.endpoint import Reply, ToolUse
from tests.in_process import run_in_process
from tests.support import ROOT

SAMPLES = ROOT / "sample_configs"


async def run_sample(name, folder, endpoint, **keys):
    table = tomli.loads((SAMPLES / f"{name}.toml").read_text()) | {"model": "test-model"} | keys
    table["taskset"]["id"] = str(SAMPLES / table["taskset"]["id"])
    return await run_in_process(folder, endpoint, **table)


def context(call):
    count, *items = re.search(r"Put (\d+) .*: (\w+) or (\w+)", call.prompt).groups()
    if call.turn == 0:
        return Reply(tool_calls=[ToolUse("catalogue_price", {"item": item}) for item in items])
    if call.turn == 1:
        prices = [int(result.split()[0]) for result in call.tool_results]
        cheaper = items[prices.index(min(prices))]
        return Reply(tool_calls=[ToolUse("basket_add", {"item": cheaper, "count": int(count)})])
    return "Done."


def test_tools_through_the_command_line(project, endpoint):
    endpoint.script = context
    client = ("--client.base-url", endpoint.url, "--client.api-key-var", "TEST_KEY")
    summary = project.vftui("run", SAMPLES / "tools.toml", "--json", "-r", 2, "-m", "scripted", *client).json
    assert summary["rollouts"]["scored"] == 6
    # Seven plums fit only in the basket that the config enlarges.
    assert (summary["rewards"], summary["metrics"]) == ({"right_basket": 1}, {"lookups": 2})


async def test_simulated_user(tmp_path, endpoint):
    def halve(call):
        low, high = 1, 20
        for guess, hint in zip(call.messages[1::2], call.messages[2::2], strict=True):
            guess = int(guess["text"])
            low, high = (guess + 1, high) if hint["text"] == "Higher." else (low, guess - 1)
        return str((low + high) // 2)

    endpoint.script = halve
    run = await run_sample("simulated_user", tmp_path, endpoint, max_turns=4)
    outcomes = [(trace.reward, trace.num_turns, trace.stop_condition) for trace in run.traces]
    assert outcomes == [(1, 1, "guessed"), (0, 4, "max_turns"), (1, 4, "max_turns")]
    assert endpoint.calls[0].prompt.startswith("Guess my number, from 1 to 20.")


@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
async def test_images(tmp_path, endpoint, dialect):
    names = {(220, 30, 30): "red", (30, 170, 60): "green", (30, 60, 220): "blue", (250, 220, 30): "yellow"}

    def look(call):
        if call.turn == 0:
            return Reply(tool_calls=[ToolUse("card_turn_over")])
        assert sum(message["images"] for message in call.messages) == 2
        files = map(base64.b64decode, re.findall(r'iVBOR[^"]+', json.dumps(call.body)))
        return ", ".join(names[tuple(zlib.decompress(png.partition(b"IDAT")[2])[1:4])] for png in files)

    endpoint.script = look
    run = await run_sample(
        "images", tmp_path, endpoint, client={"dialect": dialect}, sampling={"max_tokens": 99}
    )
    assert [trace.reward for trace in run.traces] == [1, 1, 1]


async def test_rewrite(tmp_path, endpoint):
    def search(call):
        if call.turn == 0:
            return Reply(tool_calls=[ToolUse("archive_search", {"word": call.prompt.split()[5]})])
        begun, opened = map(int, re.findall(r"\d+", call.last))
        return str(opened - begun)

    endpoint.script = search
    run = await run_sample("rewrite", tmp_path, endpoint)
    assert (run.json["rewards"], run.json["metrics"]) == ({"correct": 1}, {"leaks_hidden": 1})
    assert not any("Answer key" in json.dumps(call.body) for call in endpoint.calls)
    [rewritten] = [node for node in run.traces[0].nodes if node.original]
    assert rewritten.original.content.endswith("took 9 years.")
    assert rewritten.message.content.endswith("[hidden]")
