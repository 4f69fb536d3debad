import json

import pytest

import vftui as vf
from tests.dialects.support import CHAT, MESSAGES, RESPONSES, validate
from tests.in_process import run_in_process
from vftui.clients.replay.cache import Question
from vftui.config.providers import PROVIDERS
from vftui.core.messages import as_messages, fingerprint, to_dict
from vftui.dialects.chat.outgoing import adapt

NAMED = [
    {"role": "system", "content": "Be brief."},
    {"role": "system", "name": "example_user", "content": "1+1"},
    {"role": "system", "name": "example_assistant", "content": "2"},
    {"role": "system", "content": "Now for real."},
    {"role": "user", "name": "ann", "content": "Hello"},
    {"role": "assistant", "name": "bot", "content": "Hi"},
    {"role": "user", "content": "2+2"},
]


async def test_names_reach_a_chat_endpoint_and_the_store(tmp_path, endpoint):
    endpoint.script = lambda call: "4"
    run = await run_in_process(tmp_path, endpoint, task=vf.Task, prompts=[NAMED])
    assert endpoint.calls[0].body["messages"] == NAMED
    assert [to_dict(node.message) for node in run.trace.nodes[:-1]] == NAMED


@pytest.mark.parametrize("dialect", [RESPONSES, MESSAGES], ids=lambda dialect: dialect.name)
def test_a_dialect_without_names_gets_the_rest(dialect):
    request = CHAT.read_request({"messages": NAMED}, {}).request
    assert [to_dict(message) for message in request.messages] == NAMED
    sent = dialect.write_request(request, "m", {}, True)
    validate(dialect, "request", sent.body)
    text = json.dumps(sent.body)
    assert all(message["content"] in text for message in NAMED)
    assert (sent.dropped, '"name"' in text) == (["message name"], False)


@pytest.mark.parametrize(("provider", "names"), [("mistral", 0), ("groq", 4)])
def test_only_a_provider_that_refuses_names_loses_them(provider, names):
    body = adapt({"messages": NAMED}, PROVIDERS[provider], {})
    assert sum("name" in message for message in body["messages"]) == names


def test_a_message_without_a_name_is_dumped_as_if_there_were_no_such_field():
    data = vf.TaskData(
        idx=0, prompt=[{"role": role, "content": "a"} for role in ("system", "user", "assistant")]
    )
    assert not any("name" in message for message in data.model_dump()["prompt"])
    assert data.model_dump_json().count('"name"') == 1  # The task's own.


def test_another_name_makes_another_question():
    ann, bob = as_messages({"role": "user", "name": name, "content": "a"} for name in ("ann", "bob"))
    assert fingerprint(ann) != fingerprint(bob)
    assert not Question([ann], 0, 0).has_the_messages_of(Question([bob], 0, 0))
