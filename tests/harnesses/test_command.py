import json

import pytest

import vftui as vf
from tests.in_process import run_in_process
from vftui.core.errors import InputError


async def test_a_list_of_messages_comes_in_chat_form_after_the_system_prompt(tmp_path, endpoint):
    call = vf.ToolCall(id="a", name="f", arguments="{}")
    prompt = [vf.AssistantMessage(tool_calls=[call]), vf.ToolMessage(tool_call_id="a", content="1")]
    (system := tmp_path / "system.txt").write_text("Be brief.")
    keys = {"harness": {"id": "command", "command": ["cat"]}, "system_prompt_file": str(system)}
    run = await run_in_process(tmp_path, endpoint, prompts=[prompt, "Hi"], **keys)
    messages, text = (trace.logs[0].text for trace in run.traces)
    written = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    assert json.loads(messages) == [
        {"role": "system", "content": "Be brief."},
        {"role": "assistant", "content": None, "tool_calls": [written]},
        {"role": "tool", "tool_call_id": "a", "content": "1"},
    ]
    assert text == "Be brief.\n\nHi"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"command": ["no-such-program"]}, "no program 'no-such-program'"),
        ({"command": [__file__]}, "is not executable"),
        ({"command": ["cat"], "disabled_tools": ["misspelt"]}, "no tool 'misspelt'"),
    ],
    ids=["missing", "script", "tool"],
)
async def test_a_mistake_is_refused_before_the_run(tmp_path, endpoint, keys, message):
    with pytest.raises(InputError, match=message):
        await run_in_process(tmp_path, endpoint, harness={"id": "command", **keys})
