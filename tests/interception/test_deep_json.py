"""JSON past the limit of depth, wherever it comes in."""

import json
import sqlite3
from contextlib import closing

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vftui as vf
from tests.endpoint import Reply, ToolUse
from tests.in_process import run_in_process
from tests.tools.support import Counter, Tally, calling, results, task_with
from vftui.analysis.export.records import FORMATS
from vftui.compat.traces import trace_lines
from vftui.core.errors import InputError
from vftui.core.text import from_json
from vftui.engine.plan.task_cache import entry_of
from vftui.store.reader import RunReader

COUNTING = task_with(Counter, state=Tally)
DIALECTS = pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
STREAMS = pytest.mark.parametrize("stream", [False, True])
TOO_DEEP = "error: the arguments are nested too deeply, past the limit of 190 levels. Call the tool again."


def deep_text(depth, core='"bottom"'):
    return '{"a":' * depth + core + "}" * depth


def deep(depth):
    return json.loads(deep_text(depth))


def bottom(value):
    """The depth of a `deep` value, through any part of it that is kept as text."""
    depth = 0
    while value != "bottom":
        value, depth = (json.loads(value), depth) if isinstance(value, str) else (value["a"], depth + 1)
    return depth


def exports(folder):
    with RunReader(folder) as reader:
        forms = {**FORMATS, "verifiers": trace_lines}
        return {
            name: b"".join(forms[name](reader, None)) for name in forms if name not in ("train", "parquet")
        }


@given(st.integers(200, 260), st.text('[]{}"\\ x'), st.sampled_from(["[", "[ ", '[\n"]",']))
def test_the_deep_part_is_kept_as_its_own_text(depth, text, opening):
    core = json.dumps([text, {text: [0]}])
    value = from_json("[" + core + "," + opening * (depth - 1) + core + "]" * depth)
    assert value[0] == json.loads(core)
    for _ in range(200):
        value = value[-1]
    assert value == opening * (depth - 200) + core + "]" * (depth - 200)


@DIALECTS
@STREAMS
async def test_a_reply_with_a_deep_field_is_paid_once_scored_and_exported(
    tmp_path, endpoint, dialect, stream
):
    def script(call):
        extra = {"odd": deep(int(call.prompt))}
        return (
            Reply("Done.", extra=extra)
            if call.turn
            else Reply(tool_calls=[ToolUse("counter_add")], extra=extra)
        )

    endpoint.script, depths = script, ["1", "198", "250", "600"]
    client = {"dialect": dialect, "stream": stream}
    run = await run_in_process(tmp_path, endpoint, task=COUNTING, prompts=depths, client=client)
    assert [(row.reward, row.metrics) for row in run.rows] == [(1, {"count": 1})] * 4
    assert len(endpoint.calls) == 8
    assert [data.count(b"Done.") >= 4 for data in exports(run.folder).values()] == [True] * 4


@DIALECTS
@STREAMS
async def test_deep_arguments_are_the_models_own_failure(tmp_path, endpoint, dialect, stream):
    endpoint.script = lambda call: calling(("counter_add", deep_text(int(call.prompt))))(call)
    client = {"dialect": dialect, "stream": stream}
    depths = ["190", "191", "250", "600"]
    run = await run_in_process(tmp_path, endpoint, task=COUNTING, prompts=depths, client=client)
    assert [results(trace) for trace in run.traces] == [["1"], [TOO_DEEP], [TOO_DEEP], [TOO_DEEP]]
    assert ([row.reward for row in run.rows], len(endpoint.calls)) == ([1] * 4, 8)
    assert all(exports(run.folder).values())


async def post(url, text, **headers):
    headers |= {"accept": "application/json, text/event-stream", "content-type": "application/json"}
    async with aiohttp.ClientSession() as http, http.post(url, data=text, headers=headers) as response:
        return response.status, await response.json()


async def test_an_agent_may_repeat_and_pass_on_the_models_deep_arguments(tmp_path, endpoint):
    async def agent(trace, endpoint, secret, mcp_urls):
        body = {
            "model": "m",
            "max_tokens": 9,
            "messages": [{"role": "user", "content": trace.task.data.prompt}],
        }
        _, reply = await post(f"{endpoint}/messages", json.dumps(body), authorization=f"Bearer {secret}")
        [use] = reply["content"]
        asked = {"name": "add", "arguments": use["input"]}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": asked}
        _, answer = await post(mcp_urls["counter"], json.dumps(message))
        result = {
            "type": "tool_result",
            "tool_use_id": use["id"],
            "content": answer["result"]["content"][0]["text"],
        }
        body["messages"] += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
        status, _ = await post(f"{endpoint}/messages", json.dumps(body), authorization=f"Bearer {secret}")
        assert status == 200

    endpoint.script = lambda call: calling(("counter_add", deep_text(int(call.prompt))))(call)
    run = await run_in_process(
        tmp_path, endpoint, agent, task=COUNTING, prompts=["191", "250"], client={"dialect": "messages"}
    )
    assert [results(trace) for trace in run.traces] == [[TOO_DEEP]] * 2
    assert [(row.reward, row.metrics) for row in run.rows] == [(1, {"count": 0})] * 2


async def test_deep_arguments_over_mcp_get_a_tool_error(tmp_path, endpoint):
    async def agent(ctx, mcp_urls):
        for depth in (191, 250, 100_000):
            asked = f'{{"name":"add","arguments":{deep_text(depth)}}}'
            message = f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{asked}}}'
            status, answer = await post(mcp_urls["counter"], message)
            assert (status, answer["result"]["isError"]) == (200, True)
            assert answer["result"]["content"][0]["text"] == TOO_DEEP
        await ctx.chat([vf.UserMessage(content="Hi")])

    endpoint.script = "Hello."
    run = await run_in_process(tmp_path, endpoint, agent, task=COUNTING)
    assert run.trace.metrics == {"count": 0}


async def test_a_request_with_a_deep_setting_is_refused_and_fails_only_its_rollout(tmp_path, endpoint):
    async def agent(trace, endpoint, secret):
        depth = int(trace.task.data.prompt)
        tool = f'{{"type":"function","function":{{"name":"f","parameters":{deep_text(depth - 4)}}}}}'
        body = f'{{"model":"m","messages":[{{"role":"user","content":"Hi"}}],"tools":[{tool}]}}'
        status, reply = await post(f"{endpoint}/chat/completions", body, authorization=f"Bearer {secret}")
        assert status == (200 if depth == 200 else 400)
        assert depth == 200 or "past the limit of 200 levels" in reply["error"]["message"]

    endpoint.script = "Hello."
    run = await run_in_process(tmp_path, endpoint, agent, prompts=["200", "201", "250", "100000"])
    assert [row.phase for row in run.rows] == ["success", "error", "error", "error"]
    assert [call.body["tools"][0]["function"]["parameters"] for call in endpoint.calls] == [deep(196)]
    assert all(exports(run.folder).values())


async def test_a_tools_deep_result_is_an_error_for_the_model_to_read(tmp_path, endpoint):
    class Nests(vf.Toolset):
        @vf.tool
        def nest(self, depth: int):
            return deep(depth)

    endpoint.script = calling(*(("nests_nest", {"depth": depth}) for depth in (200, 201, 600)))
    fits, *others = results((await run_in_process(tmp_path, endpoint, task=task_with(Nests))).trace)
    assert json.loads(fits) == deep(200)
    assert others == ["error: the tool's result is nested too deeply, past the limit of 200 levels."] * 2


class DeepData(vf.TaskData):
    tree: dict


@pytest.mark.parametrize("depth", [200, 600])
def test_a_tasks_deep_data_is_refused_by_name(depth):
    with pytest.raises(InputError, match=r"task 7 is nested too deeply, past the limit of 200 levels"):
        entry_of(vf.Task(DeepData(idx=7, prompt="p", tree=deep(depth))))


async def test_a_stored_run_that_holds_deep_json_opens_and_exports(tmp_path, endpoint):
    """Version 0.1.0 stored all that pydantic could write: 254 levels."""
    endpoint.script = Reply("Done.", extra={"odd": "HERE"})
    run = await run_in_process(tmp_path, endpoint)
    with closing(sqlite3.connect(run.folder.database)) as connection, connection:
        connection.execute("UPDATE messages SET body = replace(body, '\"HERE\"', ?)", [deep_text(250)])
        connection.execute("UPDATE traces SET info = ?", [deep_text(254)])
        connection.execute("UPDATE tasks SET data = json_set(data, '$.tree', json(?))", [deep_text(253)])
    written = exports(run.folder)
    assert [b"Done." in data for data in written.values()] == [True] * 4
    for record in (json.loads(written["jsonl"]), *vf.open_run(run.folder.path).rollouts()):
        assert (bottom(record["info"]), bottom(record["task"]["data"]["tree"])) == (254, 253)
        assert json.dumps(record["nodes"]).count("bottom") == 1
    [row] = vf.open_run(run.folder.path).to_pandas().to_dict("records")
    assert bottom(json.loads(row["info"])) == 254
    with RunReader(run.folder) as reader:
        assert reader.preview(run.rows[0], 1).messages[0].content == "Done."
