"""An env's episodes, as verifiers 0.4.0's own client and loader read them, and as training samples."""

import json

import pytest

from tests.endpoint.tokens import save_tokenizer
from tests.episodes.quiz import configure, reply
from tests.real.training.test_env_server import asked, model, peer, pythons  # noqa: F401
from tests.training.exactness import assert_exact
from tests.training.serving import start_server

pytestmark = pytest.mark.usefixtures("offline")


def in_tokens(call):
    if call.body["model"] == "host":
        return reply(call)
    return "yes" if "#0" in call.text else "Yes" if "#1" in call.text else "Is it?"


def test_the_client_gets_each_role_with_its_rewards_and_tokens(peer, project, model):  # noqa: F811
    tokenizer = save_tokenizer(project.path / "tokenizer")
    client = {"type": "train", "renderer": "qwen3", "renderer_model_name": tokenizer}
    configure(project, model, client=client, env={"solver": {"sampling": {"temperature": 0.1}}})
    model.script = in_tokens
    server = start_server(project, "--protocol", "0.4")
    got = peer("0.4", "episode", server.address, asked(model, "train"))

    assert (got["ok"], got["errors"]) == (True, [])
    setter, *solvers, host = got["traces"]
    solvers.sort(key=lambda each: each["prompt"])
    assert [
        [each[name] for name in ("role", "trainable", "model", "rewards")]
        for each in (setter, *solvers, host)
    ] == [
        ["setter", True, "policy", {"short": [1, 1], "solved": [2.5, 1]}],
        ["solver", True, "policy", {"right": [1, 6], "has_runtime": [1, 0.25]}],
        ["solver", True, "policy", {"right": [0, 6], "has_runtime": [1, 0.25]}],
        ["host", False, "host", {"talked": [4, 0.5], "effort": [22, 1]}],
    ]
    assert [each["prompt"] for each in solvers] == ["Is it? #0", "Is it? #1"]
    assert_exact([sample for each in (setter, *solvers) for sample in each["samples"]], model.generations)
    sent = [(each.body["model"], each.body["sampling_params"]["temperature"]) for each in model.generations]
    assert sent == [("policy", 0.7), ("policy", 0.1), ("policy", 0.1)]

    def exported(form):
        return project.vftui("export", "served", "--format", form).stdout

    assert peer("0.4", "load_episodes", stdin=lambda: exported("verifiers")) == [got]
    samples = [json.loads(line) for line in exported("train").splitlines()]
    assert_exact(samples, model.generations)
    assert [(each["agent"], each["model"], each["reward"]) for each in samples] == [
        ("setter", "policy", 3.5),
        ("solver", "policy", 6.25),
        ("solver", "policy", 0.25),
    ]
    # The solvers had different questions, so no two of these may be compared.
    assert len({each["group"] for each in samples}) == 3
