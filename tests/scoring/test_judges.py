import asyncio
import json
from collections import Counter

import pytest
from pydantic import BaseModel

import vftui as vf
from tests.endpoint import Endpoint, Fault, Reply
from tests.in_process import run_in_process
from tests.support import solve
from vftui.core.errors import InputError


def judged(judge, num_tasks=1, **keys):
    table = {"id": "reference", "model": "grader", "base_url": judge.url, "price": {"input": 2, "output": 20}}
    return {"num_tasks": num_tasks, "taskset": {"id": "arithmetic", "task": {"judges": [table | keys]}}}


@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
async def test_judge_spend_is_its_endpoints_own_tally_with_failed_verdicts(tmp_path, endpoint, dialect):
    asked = Counter()

    def grade(call):
        asked[call.prompt] += 1
        usage = {"input": 70, "cache_read": 30, "output": 7}
        bad = [
            Reply(text="Hard to say.", usage=usage),
            Fault.status(500, retry_after=0),
            Reply(text="", usage=usage),
        ]
        return [*bad, Reply(text="Verdict: yes", usage=usage)][asked[call.prompt] - 1]

    with Endpoint(grade, dialects=(dialect,)) as judge:
        run = await run_in_process(tmp_path, endpoint, **judged(judge, 3, dialect=dialect, weight=0.5))
    assert run.json["rewards"] == {"correct": 1.0, "reference": 0.5}
    spent, tally = run.json["usage"]["judge"], judge.tally
    assert (tally.calls, spent["calls"], spent["unmetered_calls"]) == (9, 12, 3)
    assert [spent[f"{name}_tokens"] for name in ("input", "cache_read", "output")] == [
        tally.input,
        tally.cache_read,
        tally.output,
    ]
    assert spent["cost_usd"] == pytest.approx(
        ((tally.input + tally.cache_read) * 2 + tally.output * 20) / 1e6
    )
    assert run.json["usage"]["agent"]["calls"] == 3
    # A judge on its own host never gets the run's key.
    assert not any({"authorization", "x-api-key"} & call.headers.keys() for call in judge.calls)
    trace = run.traces[0]
    assert (trace.num_branches, len(trace.nodes)) == (1, 2)
    first, last = trace.judge_calls[0], trace.judge_calls[-1]
    assert (first.reply.content, first.error.type, last.reply.content) == (
        "Hard to say.",
        "JudgeError",
        "Verdict: yes",
    )
    assert trace.task.data.prompt in last.prompt[0].content


async def test_a_verdict_that_stays_unreadable_is_an_error_and_still_paid_for(tmp_path, endpoint):
    with Endpoint("There is no way to tell.") as judge:
        run = await run_in_process(tmp_path, endpoint, **judged(judge))
    [row] = run.rows
    assert (row.reward, row.error.type, row.error.phase) == (None, "JudgeError", "scoring")
    assert (run.json["reward"]["mean"], run.json["usage"]["judge"]["input_tokens"]) == (None, 300)


async def test_a_judge_inherits_the_runs_client_and_its_bad_key_stops_the_run(tmp_path, endpoint):
    endpoint.script = lambda call: "no" if call.model == "grader" else solve(call)
    run = await run_in_process(tmp_path, endpoint, **judged(endpoint, base_url=None, price=None))
    assert run.json["rewards"] == {"correct": 1.0, "reference": 0.0}
    with Endpoint("yes", key="another") as judge:
        run = await run_in_process(tmp_path, endpoint, **judged(judge))
    assert (run.code, run.json["stop_reason"], run.json["rollouts"]["unfinished"]) == (3, "bad_key", 1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"answer_field": "answr"}, "no 'answr'.*Did you mean 'answer'"),
        ({"prompt": 'Reply {"ok": true} to {response}'}, "write any other brace twice"),
        ({"api_key_var": "NO_SUCH_KEY"}, "NO_SUCH_KEY is not set"),
        ({"modle": "x"}, r"judges\.0\.modle.*Did you mean 'model'"),
        ({"id": "rubric", "path": "absent.toml"}, "no rubric file"),
    ],
)
async def test_a_judge_that_cannot_work_is_refused_before_any_call(tmp_path, endpoint, keys, message):
    with pytest.raises(InputError, match=message):
        await run_in_process(tmp_path, endpoint, **judged(endpoint, **keys))
    assert not endpoint.calls


async def test_a_rubric_weighs_its_criteria_and_asks_again_for_a_missing_one(tmp_path, endpoint):
    criteria = [{"name": "a", "text": "A?"}, {"name": "b", "text": "B?", "choices": ["bad", "so-so", "good"]}]
    (tmp_path / "r.json").write_text(json.dumps(criteria))
    verdicts = [
        {"name": "a", "reason": "{yes}", "verdict": "Yes"},
        {"name": "b", "reason": "", "verdict": "so-so"},
    ]
    with Endpoint(lambda call: f"Here: {json.dumps({'verdicts': verdicts[: call.number + 1]})}") as judge:
        keys = judged(judge, id="rubric", name="style", path=str(tmp_path / "r.json"), weights={"b": 3})
        run = await run_in_process(tmp_path, endpoint, **keys)
    assert (run.trace.rewards["style"], run.trace.metrics) == (
        0.625,
        {"no_answer": 0, "style/a": 1.0, "style/b": 0.5},
    )
    assert len(judge.calls) == 2


class Grade(BaseModel):
    points: int


class PointsJudge(vf.Judge[Grade]):
    prompt = "Grade: {reply}"
    schema = Grade


async def test_a_judge_called_from_code_is_charged_to_the_right_rollout(tmp_path, endpoint):
    class Graded(vf.Task):
        @vf.intercept
        async def screen(self, reply: vf.AssistantMessage):
            await PointsJudge().evaluate(reply=reply.content)

        @vf.reward
        def points(self, trace):
            return asyncio.run(PointsJudge().evaluate(reply=trace.last_reply)).parsed.points

    async def agent(ctx, trace):
        await ctx.openai.chat.completions.create(
            model="m", messages=[{"role": "user", "content": trace.task.data.prompt}]
        )

    endpoint.script = lambda call: (
        f'{{"points": {call.prompt[-1]}}}' if "response_format" in call.body else call.prompt
    )
    run = await run_in_process(tmp_path, endpoint, agent, task=Graded, prompts=["1", "2", "3"])
    assert [row.reward for row in run.rows] == [1, 2, 3]
    for trace in run.traces:
        assert [call.prompt[0].content for call in trace.judge_calls] == [f"Grade: {trace.last_reply}"] * 2


@pytest.mark.parametrize(
    "cut", [Reply(text="Verdict: yes", finish="length"), '```json\n{"verdict": "yes", "reason": "it']
)
async def test_no_verdict_is_taken_from_a_cut_off_reply(tmp_path, endpoint, cut):
    with Endpoint(lambda call: "Verdict: no" if call.number else cut) as judge:
        run = await run_in_process(tmp_path, endpoint, **judged(judge))
    assert run.trace.rewards["reference"] == 0
    assert "cut off" in run.trace.judge_calls[0].error.message


async def test_a_rubric_reads_near_json_where_the_schema_was_not_enforced(tmp_path, endpoint):
    (tmp_path / "r.json").write_text('[{"name": "tone", "text": "Polite?"}]')
    with Endpoint("{'Tone': True}") as judge:
        keys = judged(judge, id="rubric", path=str(tmp_path / "r.json"), structured_output=True, weight=0)
        run = await run_in_process(tmp_path, endpoint, **keys)
    assert "response_format" in judge.calls[0].body
    assert (run.trace.reward, run.trace.metrics) == (1, {"no_answer": 0, "rubric/tone": 1, "rubric": 1})
