"""The guide "Run a benchmark", and the README's benchmark, with a scripted endpoint and made-up rows."""

import json
import re

import pytest

from tests.docs.pages import commands, succeed
from tests.endpoint import Endpoint
from tests.real import installs
from tests.real.isolation import loopback_only

PAGE = "run-a-benchmark.md"
ROWS = "".join(
    json.dumps({"question": f"What is {n} + 1?", "answer": f"Add one.\n#### {n + 1}"}) + "\n"
    for n in range(120)
)
PRICE = ("--client.price", '{"input": 1, "output": 4}')


def reply(call):
    """OpenAI's model is always right, and the other half of the time."""
    number = int(re.findall(r"What is (\d+)", call.last)[-1])
    return f"ANSWER: {number + 1 if call.model.startswith('openai/') or number % 2 else 0}"


def stand_ins(project, endpoint):
    return "--client.base-url", endpoint.url, "--taskset.path", project.write("rows.jsonl", ROWS)


@pytest.mark.long
def test_the_readmes_command_ranks_two_models(project):
    with Endpoint(reply) as endpoint:
        [printed] = succeed(project, commands("README.md", 2), *stand_ins(project, endpoint))
    assert "is clearly the best" in printed and len(endpoint.calls) == 200


@pytest.mark.long
def test_a_sample_grows_to_the_whole_benchmark(project):
    listing, run, *others = commands(PAGE, 0, 1, 2)
    with Endpoint(reply) as endpoint:
        succeed(project, [run], *stand_ins(project, endpoint), *PRICE)
        listed, table, _, report = succeed(project, [listing, *others])
    assert "gsm8k" in listed and "100/100" in table and "is clearly the best" in table
    assert "120 of 120 scored" in report and "gsm8k/1" in report and len(endpoint.calls) == 240


@pytest.mark.long
@pytest.mark.timeout(900)
def test_inspects_task_ranks_two_models(project):
    venv = installs.inspect()
    for split in ("train", "test"):  # A folder with the data set's name stands in for the hub.
        project.write(f"openai/gsm8k/main/{split}.jsonl", ROWS)
    listing, run, table = commands(PAGE, 3)
    with loopback_only(), Endpoint(reply) as endpoint:
        [listed] = succeed(project, [listing], "--venv", venv)
        succeed(project, [run], "--client.base-url", endpoint.url, "--taskset.venv", venv)
    [ranked] = succeed(project, [table])
    assert "\ngsm8k " in listed and "is clearly the best" in ranked and len(endpoint.calls) == 200
