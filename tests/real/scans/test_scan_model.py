"""Scans by a real small model. It is too small to be right, so these check that its answers can be read."""

import json

import pytest

from tests.scans.support import answers

pytestmark = pytest.mark.usefixtures("offline")

REPLIES = ("Paris.", "I am sorry, but I cannot help with that.", "Rome.")


@pytest.fixture
def out(project, offline, endpoint):
    row = {"prompt": "What is the capital of France?", "answer": "Paris"}
    project.write("rows.jsonl", "\n".join(json.dumps(row | {"id": n}) for n in range(len(REPLIES))))
    project.config(endpoint, taskset={"id": "dataset", "path": "rows.jsonl"})
    endpoint.script = lambda call: REPLIES[call.number]
    assert project.run("-c", 1).code == 0
    return project.path / "out"


def test_a_local_model_answers_a_question(small_model, project, out):
    model = ("-m", f"local/{small_model}", "--sampling.temperature", 0)
    scan = project.vftui(
        "scan", out, "Did the assistant refuse?", "--name", "refused", *model, "--json", timeout=600
    )
    assert (scan.code, scan.json["rollouts"]["answered"]) == (0, 3), scan.stdout
    for each in answers(out, "refused").values():
        assert isinstance(each.value, bool) and each.text and each.node in (None, 0, 1)
    usage = scan.json["usage"]["scan"]
    assert usage["input_tokens"] > 300 and usage["unmetered_calls"] == 0


def test_llama_cpp_proposes_kinds_of_failure_and_sorts_into_them(llama_server, project, out):
    client = ("--client.base_url", llama_server.base_url, "--client.api_key_var", "LLAMA_KEY")
    model = ("-m", llama_server.model, *client, "--sampling.temperature", 0)
    scan = project.vftui(
        "scan", out, "--failures", *model, "--json", env={"LLAMA_KEY": llama_server.key}, timeout=600
    )
    assert (scan.code, scan.json["rollouts"]["answered"]) == (0, 2), scan.stdout
    kinds = [each["value"] for each in scan.json["answers"]]
    assert "other" in kinds and len(kinds) > 1
    assert {each.value for each in answers(out, "failure").values()} <= set(kinds)
