"""Harnesses that call the model over the proxy, with a simulated user."""

import sys

import pytest

import vftui as vf
from tests.in_process import run_in_process
from vftui.core.errors import HarnessError, InputError
from vftui.harnesses.agents.base import user_text

PROGRAM = """
import json, os, sys, urllib.request
mode, said = sys.argv[1], sys.stdin.read()
earlier = json.load(open("saved.json")) if mode == "again" else []
messages = json.loads(said) if mode == "whole" else [*earlier, {"role": "user", "content": said}]
request = urllib.request.Request(
    os.environ["OPENAI_BASE_URL"] + "/chat/completions",
    json.dumps({"model": "m", "messages": messages}).encode(),
    {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"},
)
reply = json.load(urllib.request.urlopen(request))["choices"][0]["message"]
json.dump([*messages, reply], open("saved.json", "w"))
"""


class Echo(vf.User):
    async def respond(self, message):
        return f"You said '{message}'"


class Talk(vf.Task):
    user = Echo


def program(mode):
    return [sys.executable, "-IS", "-c", PROGRAM, mode]


@pytest.mark.parametrize(
    ("keys", "prompt"),
    [
        ({"command": program("first"), "resume_command": program("again")}, None),
        ({"command": program("whole"), "takes_conversation": True}, "You said ''"),
    ],
    ids=["resume_command", "takes_conversation"],
)
async def test_a_command_goes_on_in_one_thread(tmp_path, endpoint, keys, prompt):
    endpoint.script = lambda call: f"reply {call.turn}"
    harness = {"id": "command", **keys}
    run = await run_in_process(tmp_path, endpoint, task=Talk, prompts=[prompt], harness=harness, max_turns=2)
    said = [node.message.content for node in run.trace.nodes][:4]
    assert said == ["You said ''", "reply 0", "You said 'reply 0'", "reply 1"]
    assert (run.trace.num_branches, run.trace.stop_condition) == (1, "max_turns")


@pytest.mark.parametrize(
    ("harness", "advice"),
    [
        ({"id": "command", "command": ["cat"]}, "harness.resume_command or harness.takes_conversation"),
        ({"id": "terminus-2"}, "null, bash, codex or claude-code"),
        ({"id": "mini-swe-agent"}, "null, bash, codex or claude-code"),
    ],
)
async def test_a_harness_that_cannot_resume_is_refused_by_name(tmp_path, endpoint, harness, advice):
    with pytest.raises(InputError, match=f"'{harness['id']}' cannot go on with a conversation.*{advice}"):
        await run_in_process(tmp_path, endpoint, task=Talk, harness=harness | {"runtime": "subprocess"})


def test_an_outside_agent_is_not_given_less_than_the_user_said():
    image = vf.ImageUrlContentPart(image_url=vf.ImageUrlSource(url="data:image/png;base64,AAAA"))
    assert user_text([vf.UserMessage(content="a"), vf.UserMessage(content="b")]) == "a\n\nb"
    with pytest.raises(HarnessError, match="an image"):
        user_text([vf.UserMessage(content=[image])])
    with pytest.raises(HarnessError, match="the role 'system'"):
        user_text([vf.SystemMessage(content="a")])
