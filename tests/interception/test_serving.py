"""The proxy's sockets: tokens, limits, slow replies, the pool, and outside programs."""

import asyncio
import io
import json
import os
import textwrap
from urllib.parse import urlsplit

import pytest

from tests.endpoint import Fault, Reply, ToolUse
from tests.in_process import run_in_process, until
from tests.interception.agents import AGENTS, ROUTES, each_harness, http, plain_body
from tests.support import KEY, ROOT, solve

# bash alone, so that a hundred of them cost little.
ASK = r"""
    ask() {
        body="{\"model\": \"$VFTUI_MODEL\", \"messages\": [{\"role\": \"user\", \"content\": \"$1\"}]}"
        port=${OPENAI_BASE_URL##*:}
        exec 3<>/dev/tcp/127.0.0.1/${port%/v1}
        printf 'POST /v1/chat/completions HTTP/1.0\r\nAuthorization: Bearer %s\r\n' "$OPENAI_API_KEY" >&3
        printf 'Content-Length: %d\r\n\r\n%s' ${#body} "$body" >&3
        while read -r _ <&3; do :; done
    }
    read -r prompt
"""


def command(script):
    argv = ["bash", "-c", textwrap.dedent(ASK) + script]
    return {"id": "command", "command": argv, "runtime": {"type": "subprocess"}}


async def test_a_hundred_outside_agents_get_four_servers_and_the_pool_shrinks(tmp_path, endpoint):
    sizes = []

    async def together(call):
        await until(lambda: sizes)
        return "ok"

    async def watch(engine):
        await until(lambda: endpoint.in_flight == 100)
        sizes.append(len(engine.context.pool))
        await until(lambda: not engine.scheduler.active)
        sizes.append(len(engine.context.pool))

    endpoint.script = together
    harness = command('ask "$prompt"; echo $OPENAI_BASE_URL $OPENAI_API_KEY')
    prompts = [f"task {number}" for number in range(100)]
    run = await run_in_process(tmp_path, endpoint, prompts=prompts, watch=watch, harness=harness)
    assert (run.code, sizes) == (0, [4, 1])
    assert [trace.nodes[0].message.content for trace in run.traces] == prompts
    urls = [trace.logs[0].text.split()[0] for trace in run.traces]
    assert sorted(urls.count(url) for url in set(urls)) == [4, 32, 32, 32]
    assert all(url.startswith("http://127.0.0.1:") for url in urls)


async def test_the_real_key_is_not_in_a_harness_environment(tmp_path, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    endpoint.script = "ok"
    dump = tmp_path / "env"  # Not the log, where a key would be redacted.
    run = await run_in_process(tmp_path, endpoint, harness=command(f"ask Hi; env > {dump}"))
    assert "ANTHROPIC_API_KEY=vftui-" in dump.read_text()
    assert KEY not in dump.read_text()
    assert (run.trace.num_turns, endpoint.calls[0].headers["authorization"]) == (1, f"Bearer {KEY}")


async def test_a_token_is_dead_once_its_rollout_ends(tmp_path, endpoint):
    tokens, statuses = [], []

    async def agent(endpoint, secret):
        tokens.append(secret)
        for token in (tokens[0], "made-up"):
            async with (
                http(token) as session,
                session.post(endpoint + "/messages", json=plain_body("messages")) as r,
            ):
                statuses.append((r.status, (await r.json())["type"]))

    endpoint.script = "ok"
    await run_in_process(tmp_path, endpoint, agent, prompts=["a", "b"], max_concurrent=1)
    assert statuses == [(200, "message"), *[(401, "error")] * 3]
    assert (len(set(tokens)), len(endpoint.calls)) == (2, 1)
    assert tokens[0] not in json.dumps(endpoint.calls[0].headers)


async def test_malformed_http_is_refused_with_one_line_in_the_log(tmp_path, endpoint):
    async def agent(ctx, endpoint, secret):
        for header in (f"Authorization Bearer {secret}", "Content-Length: many", f"X: {secret * 1000}"):
            reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(endpoint).port)
            writer.write(f"POST /v1/messages HTTP/1.1\r\nHost: x\r\n{header}\r\n\r\n".encode())
            assert b" 400 " in await reader.readline()
            writer.close()
        tokens.append(secret)
        await ctx.chat("Hi")

    endpoint.script, tokens = "ok", []
    run = await run_in_process(tmp_path, endpoint, agent)
    log = run.folder.log.read_text()
    assert (run.code, log.count("refused malformed HTTP")) == (0, 3)
    assert "Traceback" not in log and tokens[0] not in log


async def test_an_agent_that_will_not_stop_is_ended_and_scored(tmp_path, endpoint):
    endpoint.script = "ok"
    harness = command(
        f"echo $$ > {tmp_path}/pid; echo begun; trap '' TERM INT; while :; do ask Hi; sleep 0.2; done"
    )
    run = await run_in_process(tmp_path, endpoint, harness=harness, max_turns=2)
    assert (run.trace.stop_condition, run.rows[0].reward, len(endpoint.calls)) == ("max_turns", 1, 2)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
    assert "begun" in "".join(entry.text for entry in run.trace.logs)


@each_harness
async def test_a_slow_stream_is_kept_alive_and_still_reads(tmp_path, endpoint, harness):
    beats = []

    async def slow(call):
        await until(lambda: len(beats) >= 3)
        await asyncio.sleep(0.1)
        return Fault.overflow() if call.prompt == "Too long" else "At last."

    async def agent(ctx, endpoint, secret):
        body = plain_body(harness, stream=True)
        async with http(secret) as session, session.post(endpoint + ROUTES[harness], json=body) as response:
            async for line in response.content:
                beats.extend([line] * line.startswith(b"data:" if harness != "chat" else (b"data:", b":")))
        assert b"At last." not in b"".join(beats[:3])
        assert (await AGENTS[harness](ctx, stream=True).say("Hi").ask()).text == "At last."
        with pytest.raises(Exception, match=r"prompt is too long|maximum context length"):
            await AGENTS[harness](ctx, stream=True).say("Too long").ask()

    endpoint.script = slow
    run = await run_in_process(
        tmp_path, endpoint, agent, interception={"header_grace": 0.02, "keep_alive": 0.02}
    )
    assert (run.trace.num_turns, run.trace.stop_condition) == (2, "context_length")


async def test_a_30_mb_request_passes_and_one_over_64_mb_gets_a_413(tmp_path, endpoint):
    async def in_pieces():
        for _ in range(65):
            yield bytes(1 << 20)

    async def agent(endpoint, secret):
        url = endpoint + ROUTES["chat"]
        async with http(secret) as session:
            for data in (io.BytesIO(bytes((64 << 20) + 1)), in_pieces()):
                async with session.post(url, data=data) as response:
                    assert response.status == 413
                    assert "interception.max_body_mb" in (await response.json())["error"]["message"]
            image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * (30 << 20)}}
            async with session.post(
                url, data=io.BytesIO(json.dumps(plain_body("chat", [image])).encode())
            ) as r:
                assert r.status == 200

    endpoint.script = "ok"
    assert (await run_in_process(tmp_path, endpoint, agent)).trace.num_turns == 1
    assert int(endpoint.calls[0].headers["content-length"]) > 30 << 20


@each_harness
async def test_a_malformed_request_gets_a_400_in_its_own_dialect(tmp_path, endpoint, harness):
    history = "input" if harness == "responses" else "messages"
    wrong = [None, 7, [], [7], [{"role": "wizard", "content": "x"}], [{"role": "user", "content": 7}]]
    bodies = [json.dumps(plain_body(harness) | {history: value}).encode() for value in wrong]
    bodies += [json.dumps(plain_body(harness, tools=tools)).encode() for tools in (7, [7])]
    bodies += [b"", b"{", b"[]", b"{}", b"\xff\xfe\x00", b"[" * 100_000]

    async def agent(endpoint, secret):
        async with http(secret) as session:
            for body in bodies:
                async with session.post(endpoint + ROUTES[harness], data=body) as response:
                    assert response.status == 400, body[:200]
                    answer = await response.json()
                assert answer["error"]["type"] == "invalid_request_error"
                assert answer["error"]["message"]
                assert (answer.get("type") == "error") == (harness == "messages")

    run = await run_in_process(tmp_path, endpoint, agent)
    assert (endpoint.calls, run.rows[0].error.type) == ([], "HarnessError")


async def test_an_agent_that_asks_only_at_an_unserved_route_is_an_error_and_not_a_zero(tmp_path, endpoint):
    async def agent(trace, endpoint, secret):
        async with http(secret) as session, session.post(endpoint + trace.task.data.prompt, json={}) as r:
            assert r.status == 404

    run = await run_in_process(tmp_path, endpoint, agent, prompts=["/completions", "/messages/count_tokens"])
    assert [row.reward for row in run.rows] == [None, None]
    assert "without calling the model" in run.rows[1].error.message
    assert run.rows[0].error.message.endswith("not /v1/completions")


async def test_running_is_split_into_model_harness_and_waiting_time(tmp_path, endpoint):
    async def agent(ctx):
        await asyncio.gather(ctx.chat("a"), ctx.chat("b"))
        await asyncio.sleep(0.2)
        await ctx.chat("c")

    limited = Fault.status(429, retry_after=0.2)
    endpoint.script = lambda call: limited if call.number == 2 else Reply("ok", delay=0.15)
    run = await run_in_process(tmp_path, endpoint, agent)
    split = run.json["running_split"]
    assert (split["model"] >= 0.3, split["harness"] >= 0.19, split["waiting"] >= 0.19) == (True,) * 3
    assert sum(split.values()) == pytest.approx(run.json["phases"]["running"], abs=0.01)


def test_the_sample_agent_runs_from_the_command_line(project, endpoint):
    def with_the_tool(call):
        left, sign, right = call.prompt.removeprefix("What is ").removesuffix("?").split()
        use = ToolUse("calculate", {"left": int(left), "operator": sign, "right": int(right)})
        assert call.tool_results in ([], [solve(call)])
        return call.last if call.turn else Reply(tool_calls=[use])

    endpoint.script = with_the_tool
    flags = [
        "-m",
        "m",
        "-n",
        2,
        "--client.base-url",
        endpoint.url,
        "--client.api-key-var",
        "TEST_KEY",
        "--json",
    ]
    result = project.vftui("run", ROOT / "sample_configs/command.toml", *flags)
    assert (result.code, result.json["reward"]["mean"], len(endpoint.calls)) == (0, 1, 4), result.stderr
