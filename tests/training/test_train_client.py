"""The token-in client and `export --format train`, against a scripted generate route."""

import sys

import pytest

from tests.endpoint import Fault
from tests.endpoint.tokens import OK, TokenEndpoint, decode, save_tokenizer
from tests.in_process import run_in_process
from tests.interception.agents import AGENTS, Chat
from tests.support import KEY
from tests.training.exactness import assert_exact, samples_of
from vftui.clients.train.client import ROUTES
from vftui.core.errors import InputError

READ = '<tool_call>\n{"name": "read",  "arguments": {"path":"book"}}\n</tool_call>'


@pytest.fixture
def server():
    with TokenEndpoint("ok", key=KEY) as server:
        yield server


@pytest.fixture
def train(tmp_path, server):
    client = {
        "type": "train",
        "renderer": "qwen3",
        "renderer_model_name": save_tokenizer(tmp_path / "tokenizer"),
    }

    def run(agent=None, **keys):
        return run_in_process(tmp_path, server, agent, **keys | {"client": client | keys.get("client", {})})

    return run


def ask_three_times(ctx):
    async def talk():
        chat = Chat(ctx, tools=())
        for question in ("One?", "Two?", "Three?"):
            await chat.say(question).ask()

    return talk()


@pytest.mark.parametrize("harness", AGENTS)
async def test_a_tool_loop_is_one_exact_sample(train, server, harness):
    async def agent(ctx):
        assert (
            await AGENTS[harness](ctx, stream=True).work("Go", lambda arguments: arguments["path"]) == "ok é"
        )

    server.script = lambda call: f"<think>\nlook\n</think>\n\n{READ}" if call.turn < 2 else "ok é"
    run = await train(agent, sampling={"temperature": 0.5, "cache_salt": "step-7"})
    (sample,) = samples_of(run.folder)
    assert_exact([sample], server.generations)
    assert (sample["reward"], run.trace.num_branches) == (1, 1)
    assert decode(run.trace.nodes[2].tokens["token_ids"]).strip().endswith("book\n</tool_response><|im_end|>")
    first = server.generations[0]
    assert (first.body["cache_salt"], first.headers["x-session-id"]) == ("step-7", run.trace.id)
    assert first.body["sampling_params"]["temperature"] == 0.5
    used = run.json["usage"]["agent"]
    assert used["input_tokens"] == sum(len(call.received) for call in server.generations)
    assert used["cost_usd"] == pytest.approx((used["input_tokens"] + 10 * sum(sample["mask"])) / 1e6)


@pytest.mark.parametrize("limit", [None, 2], ids=["whole", "cut short"])
async def test_a_chat_template_alone_keeps_earlier_ids(train, server, limit):
    run = await train(ask_three_times, client={"renderer": None}, sampling={"max_tokens": limit})
    (sample,) = samples_of(run.folder)
    assert_exact([sample], server.generations)
    assert OK not in sample["token_ids"]
    assert decode(run.trace.nodes[2].tokens["token_ids"]).endswith("<|im_start|>user\nTwo?<|im_end|>\n")


async def test_a_turn_that_cannot_be_bridged_starts_a_branch(train, server):
    server.script = "<think>\nhidden later\n</think>\n\nok"
    run = await train(ask_three_times)
    samples = samples_of(run.folder)
    assert_exact(samples, server.generations)
    assert "hidden later" not in server.generations[-1].text
    assert (len(samples), run.trace.num_turns) == (3, 3)


async def test_a_shared_reply_trains_once(train, server):
    async def agent(ctx):
        chat = Chat(ctx)
        (call,) = (await chat.say("Go").ask()).calls
        for result in ("left", "right"):
            del chat.history[2:]
            chat.give([(call[0], result)])
            await chat.ask()

    server.script = lambda call: "ok" if call.turn else READ
    samples = samples_of((await train(agent)).folder)
    assert [sample["branch"] for sample in samples] == [0, 1]
    assert_exact(samples, server.generations)


async def test_changed_tools_are_shown_to_the_model(train, server):
    async def agent(ctx):
        chat = Chat(ctx)
        for tools in (("read",), ("read", "write"), ("read", "write")):
            chat.tools = tools
            (call,) = (await (chat if chat.history else chat.say("Go")).ask()).calls
            chat.history[-1]["tool_calls"][0]["function"]["arguments"] = "{}"
            chat.give([(call[0], "done")])

    server.script = READ
    samples = samples_of((await train(agent)).folder)
    assert ['"write"' in call.text for call in server.generations] == [False, True, True]
    assert len(samples) == 2
    assert_exact(samples, server.generations)


@pytest.mark.parametrize("reply", ["ok", "<think>\nhm\n</think>\n\nok"], ids=["bridged", "branched"])
async def test_tokens_survive_replay(train, server, reply):
    attempts = []

    async def agent(ctx):
        attempts.append(1)
        chat = Chat(ctx, tools=())
        for question in ("One?", "Two?", "Three?", "Four?"):
            if len(attempts) < 3 and question == "Four?":
                raise RuntimeError("lost")
            await chat.say(question).ask()

    server.script = reply
    client = {"renderer": {"name": "qwen3", "enable_thinking": reply != "ok"}}
    run = await train(agent, client=client, retries={"rollout": {"max_retries": 2}})
    assert [call.replayed for call in run.trace.calls] == [True, True, True, False]
    assert len(server.generations) == 4
    samples = samples_of(run.folder)
    assert len(samples) == (1 if reply == "ok" else 4)
    assert_exact(samples, server.generations)


async def test_unusable_replies_are_retried_and_errored_rollouts_left_out(train, server, caplog):
    def script(call):
        if "Bad" in call.text:
            return Fault.status(400, "No.")
        entry = {"token": "token_id:65", "logprob": -9999}
        unusable = {"token_ids": [65], "finish_reason": "stop", "logprobs": {"content": [entry]}}
        return "ok" if call.number else {"choices": [unusable]}

    server.script = script
    run = await train(prompts=["A", "Bad", "C"], num_rollouts=2, max_concurrent=1)
    assert "is not a log-probability" in run.traces[0].calls[0].error.message
    samples = samples_of(run.folder)
    assert_exact(samples, server.generations)
    groups = [sample["group"] for sample in samples]
    assert groups[0] == groups[1] != groups[2] == groups[3]
    assert "left out: 2 errored" in caplog.text


@pytest.mark.parametrize("numbers_tokens", [True, False], ids=["vLLM 0.36", "older"])
async def test_both_shapes_of_log_probabilities_are_read(train, server, numbers_tokens):
    server.numbers_tokens = numbers_tokens
    run = await train(ask_three_times)
    assert len(server.generations) == 3
    assert_exact(samples_of(run.folder), server.generations)


@pytest.mark.parametrize(
    ("token", "complaint"),
    [
        ({"token_id": 66}, "are not those of its tokens"),
        ({"token": "token_id:66"}, "are not those of its tokens"),
        ({"token": "65"}, "name no token ids"),
    ],
)
async def test_log_probabilities_of_other_tokens_fail_the_call(train, server, token, complaint):
    choice = {"token_ids": [65], "finish_reason": "stop", "logprobs": {"content": [token | {"logprob": -1}]}}
    server.script = lambda call: "ok" if call.number else {"choices": [choice]}
    run = await train()
    assert complaint in run.trace.calls[0].error.message


async def test_a_reply_that_vllm_ends_for_looping_is_scored_as_cut_short(train, server):
    server.script, server.cut_reason = "la la la la", "repetition"
    run = await train(sampling={"max_tokens": 5})
    assert (len(server.generations), run.trace.is_truncated) == (1, True)
    assert_exact(samples_of(run.folder), server.generations)


async def test_an_aborted_reply_is_asked_for_again(train, server):
    aborted = {"choices": [{"token_ids": [], "finish_reason": "abort", "logprobs": {"content": []}}]}
    server.script = lambda call: "ok" if call.number else aborted
    run = await train()
    assert "'abort'" in run.trace.calls[0].error.message
    assert (len(server.generations), run.trace.is_truncated) == (2, False)


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_either_name_of_the_limit_reaches_the_sampler(name):
    params = ROUTES["vllm"].write("m", {name: 7}, [])["sampling_params"]
    assert (params["max_tokens"], "max_completion_tokens" in params) == (7, False)
    body = ROUTES["llama.cpp"].write("m", {name: 7}, [])
    assert (body["n_predict"], name in body) == (7, False)


async def test_a_judge_is_called_with_text(train, server):
    server.script = lambda call: "ok" if hasattr(call, "received") else "yes"
    judges = {"judges": [{"id": "reference", "model": "judge"}]}
    run = await train(taskset={"id": "arithmetic", "task": judges}, num_tasks=1)
    assert (len(server.generations), server.calls[0].model) == (1, "judge")
    assert run.trace.judge_calls[0].reply.content == "yes"


async def test_what_cannot_be_rendered_is_an_error(train, server):
    async def agent(ctx, trace):
        chat = Chat(ctx, tools=("read",) * trace.task.data.idx)
        await (chat.say("Go") if chat.tools else chat.show("Look")).ask()

    run = await train(agent, prompts=["image", "tools"], client={"renderer": None})
    assert "text only" in run.rows[0].error.message
    assert "tool_parser" in run.rows[1].error.message
    assert not server.generations


@pytest.mark.parametrize(
    ("client", "complaint"),
    [
        ({"renderer": "qwen99"}, "client.renderer: .*qwen3"),
        ({"renderer": {"name": "qwen3", "thinks": True}}, "client.renderer.thinks"),
        ({"renderer": "llama-3"}, "does not fit"),
        ({"renderer_model_name": "./nowhere"}, "no folder .*nowhere"),
        ({"type": "eval"}, 'need type = "train"'),
        ({"base_url": None}, "needs the base_url"),
    ],
)
async def test_bad_settings_are_refused(train, client, complaint):
    with pytest.raises(InputError, match=complaint):
        await train(client=client)


async def test_a_missing_extra_gives_the_command(train, monkeypatch):
    monkeypatch.setitem(sys.modules, "renderers", None)
    with pytest.raises(InputError, match=r"pip install '\.\[train\]'"):
        await train()


async def test_a_run_without_tokens_is_refused(tmp_path, server):
    run = await run_in_process(tmp_path, server)
    with pytest.raises(InputError, match='type = "train"'):
        samples_of(run.folder)
