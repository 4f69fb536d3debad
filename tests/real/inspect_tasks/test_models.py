"""The model calls of Inspect tasks: the agent's, and those of graders, simulated users and a task's own clients."""

import re
import shutil
from collections import Counter

import pytest

from tests.endpoint import Endpoint, Fault, Reply, ToolUse
from tests.real.inspect_tasks.support import TASKS, assert_alike
from tests.support import KEY, PRICE

GRADED, CASES = "other_models.py@graded", "other_models.py@cases"


@pytest.fixture
def url(bench):
    """The address to which the tasks send their own calls. No call may arrive there."""
    shutil.copy(TASKS / "other_models.py", bench.project.path)
    with Endpoint("1") as unnamed:
        yield unnamed.url
    assert unnamed.calls == []


def graded_script(call):
    if call.prompt.startswith("mark:"):
        return "1" if "5" in call.prompt else "0"
    if "GRADE" in call.prompt:
        return "GRADE: C" if "It is 5" in call.prompt else "GRADE: I"
    if call.turn == 0:
        return Reply(
            reasoning="Hmm.", tool_calls=[ToolUse("add", {"a": 2, "b": 3 + (call.prompt == "two")}, "c1")]
        )
    return Reply(f"It is {call.tool_results[0]}.", reasoning="So.")


def without_nonces(ran):
    """Inspect's graders mark their fields with a random code."""
    for message in (message for body in ran.requests for message in body["messages"]):
        if isinstance(message["content"], str):
            message["content"] = re.sub(r"\([0-9a-f]{8}\)", "(code)", message["content"])
    return ran


def paid_calls(bench):
    query = "SELECT role, label, count(*) FROM calls WHERE replay_of IS NULL GROUP BY 1, 2"
    return {label or role: count for role, label, count in bench.project.sql(query)}


def by_id(bench):
    return {rollout["task"]["data"]["id"]: rollout for rollout in bench.project.rollouts()}


def test_graders_and_a_simulated_user_get_inspects_requests_and_are_billed_apart(bench, url):
    bench.endpoint.script = graded_script
    models = {"grader": "big", "openai/gpt-4.1": "gpt-4.1"}

    ours = bench.vftui(GRADED, {"url": url}, taskset={"models": models})

    bench.project.write("other_models.py", _through_chat((TASKS / "other_models.py").read_text()))
    theirs = bench.inspect(GRADED, {"url": bench.endpoint.url}, "--model-role", "grader=openai-api/test/big")
    assert_alike(without_nonces(ours), without_nonces(theirs))
    assert [each["model_graded_qa"] for _, each in sorted(ours.scores.items())] == ["C", "I", "C"]
    assert paid_calls(bench) == {"agent": 9, "user": 6, "grader": 3, "openai/gpt-4.1": 3, "scorer": 3}
    assert [ours.report["usage"][role]["calls"] for role in ("agent", "judge")] == [9, 15]
    assert not any(each["differs"] for each in ours.report["task_models"])


def _through_chat(source):
    """Inspect's own `openai` provider would write a Responses request."""
    return source.replace("openai/gpt-4.1", "openai-api/test/gpt-4.1")


def test_tau2_with_its_simulated_user_is_as_under_inspect(bench):
    def script(call):
        if not call.tools:
            return "###STOP###" if call.turn > 1 else "I am Emma, and want to cancel."
        lookup = ToolUse("get_user_details", {"user_id": "emma_kim_9957"}, f"c{call.turn}")
        return "I cannot do that." if call.messages[-1]["role"] == "tool" else Reply(tool_calls=[lookup])

    bench.endpoint.script = script
    task, args = "inspect_evals/tau2_airline", {"shuffle": False}

    ours = bench.vftui(task, args, "-n", "4", taskset={"models": {"user": "small"}})

    theirs = bench.inspect(task, args, "--limit", "4", "--model-role", "user=openai-api/test/small")
    assert_alike(ours, theirs)
    assert paid_calls(bench)["user"] == sum(body["model"] == "small" for body in theirs.requests) > 4


def test_other_dialects_get_their_reasoning_back_and_a_changed_grader_pays_only_for_itself(bench, url):
    bench.endpoint.script = graded_script
    other = {"model": "other", "price": PRICE, "dialect": "messages", "sampling": {"top_p": 0.25}}
    keys = {"client": {"dialect": "responses"}, "sampling": {"temperature": 0.7}, "max_cost_usd": 5}

    ours = bench.vftui(GRADED, {"url": url}, taskset={"models": {"default": other}}, **keys)

    assert [ours.report["rollouts"]["scored"], ours.report["reward"]["mean"]] == [3, pytest.approx(2 / 3)]
    agent = [call for call in bench.endpoint.calls if call.dialect == "responses"]
    user = [call for call in bench.endpoint.calls if call.prompt.startswith("user:")]
    assert {
        (call.body["temperature"], call.body["top_p"], call.body["max_output_tokens"]) for call in agent
    } == {(0.7, 0.5, 2000)}
    assert Counter(str(call.body).count("'enc-") for call in agent) == {0: 3, 1: 3, 2: 3}
    assert Counter(str(call.body).count("'sig-") for call in user) == {0: 3, 1: 3}
    assert {(call.model, call.body["top_p"], call.body["top_k"]) for call in user} == {("other", 0.25, 7)}
    assert {(call.stream, call.body["text"]["verbosity"]) for call in agent} == {(True, "low")}
    billed = [ours.report["usage"][role] for role in ("agent", "judge")]
    assert sum(each["calls"] for each in billed) == bench.endpoint.tally.calls
    assert sum(each["output_tokens"] for each in billed) == bench.endpoint.tally.output
    assert not any(tool.get("strict") for call in (*agent, *user) for tool in call.body["tools"])
    named = {"role": "openai/gpt-4.1", "model": "other", "asked_for": "openai/gpt-4.1", "differs": True}
    assert [each for each in ours.report["task_models"] if each["differs"]] == [named]
    assert "other, where the task asks for openai/gpt-4.1" in bench.project.vftui("report", "out").stdout

    before = len(bench.endpoint.calls)
    changed = ("--taskset.models.scorer", '{"model": "new", "price": {"input": 1, "output": 1}}')
    resumed = bench.project.vftui("resume", "out", *changed, "--rerun-changed")

    assert resumed.code == 0, resumed.stderr
    assert [call.model for call in bench.endpoint.calls[before:]] == ["new"] * 3


def test_each_way_of_calling_a_model_is_metered_and_no_failure_is_a_zero(bench, url):
    broken = {"grader_down": Fault.status(400), "grader_empty": Reply(""), "grader_unreadable": "Who knows?"}
    broken["grader_cut_off"] = Reply("0", finish="length")

    def script(call):
        if call.prompt in ("at once", "cached"):
            return Reply(f"reply {call.number}", delay=0.2)
        if call.prompt == "blocked":
            return Reply("No.", finish="content_filter")
        if call.prompt == "impatient":
            return Reply("1", delay=1.5)
        return broken.get(call.prompt.removeprefix("mark: "), "1") if "mark" in call.prompt else "1"

    bench.endpoint.script = script
    bench.project.write(".env", f"OPENROUTER_API_KEY={KEY}\n")
    rewards = {"at_once": 3, "cached": 2, "blocked": 0} | dict.fromkeys(
        [*broken, "embeddings", "own_aiohttp"]
    )
    rewards |= dict.fromkeys(("impatient", "endless", "by_its_name", "as_a_role", "bridged", "no_key"), 1)
    rewards |= dict.fromkeys(
        ("every_provider", "own_openai", "own_requests", "own_httpx", "own_urllib", "grader_fine"), 1
    )
    taskset = {"models": {"default": "other"}, "worker": "subprocess"}
    args = {"url": url, "ids": list(rewards), "names_models": True}

    ours = bench.vftui(CASES, args, taskset=taskset, max_turns=3, on_block="score")

    rollouts = by_id(bench)
    assert {id: rollout["reward"] for id, rollout in rollouts.items()} == rewards
    assert rollouts["endless"]["stop_condition"] == "max_turns"
    assert "/v1/embeddings with a client of its own" in rollouts["embeddings"]["error"]["message"]
    assert "/v1/chat/completions with aiohttp" in rollouts["own_aiohttp"]["error"]["message"]
    assert "I am openai-api/test-model, or test-model" in [call.prompt for call in bench.endpoint.calls]
    assert {each["role"]: each["asked_for"] for each in ours.report["task_models"]}[
        "grader"
    ] == "openai/its-grader"
    paid = paid_calls(bench)
    assert sum(paid.values()) == len(bench.endpoint.calls)
    assert (
        paid["agent"] == sum(call.model == "test-model" for call in bench.endpoint.calls) == len(rewards) + 5
    )
    assert paid["plain"] == 1
    assert (paid["grader"], paid["gpt-4o"], paid["claude"], paid["anthropic/some/model"]) == (5, 2, 1, 1)

    asked_again, before = sorted(f"mark: {id}" for id in broken), len(bench.endpoint.calls)
    broken.clear()
    bench.project.vftui("resume", "out")

    assert sorted(call.prompt for call in bench.endpoint.calls[before:]) == asked_again
    unscored = [id for id, rollout in by_id(bench).items() if rollout["reward"] is None]
    assert unscored == ["embeddings", "own_aiohttp"]


def test_a_model_with_no_endpoint_stops_the_run_and_the_agents_own_endings_are_scored(bench, url):
    def script(call):
        if call.prompt == "cached":
            return (
                Fault.overflow() if sum(each.prompt == "cached" for each in bench.endpoint.calls) > 1 else "1"
            )
        return Reply("1", finish="content_filter") if call.prompt == "no_key" else "1"

    bench.endpoint.script = script
    args = {"url": url, "ids": ["cached", "no_key", "endless", "grader_fine"], "token_limit": 300}
    bench.configure(CASES, args, max_concurrent=1)

    stopped = bench.project.run()

    assert (stopped.code, stopped.json["stop_reason"]) == (3, "bad_model")
    assert "the task calls openai/gpt-4o as 'grader'" in stopped.stderr
    rollouts = by_id(bench)
    assert rollouts["cached"]["stop_condition"] == "context_length"
    assert rollouts["no_key"]["error"]["type"] == "BlockedError"
    assert (rollouts["endless"]["reward"], rollouts["endless"]["stop_condition"]) == (1, "max_total_tokens")

    before = len(bench.endpoint.calls)
    resumed = bench.project.vftui("resume", "out", "--taskset.models.grader", "big", "--rerun-changed")

    assert [call.model for call in bench.endpoint.calls[before:] if call.prompt != "cached"] == ["big"]
    assert "the task asks for openai/gpt-4o as 'grader', and gets big" in resumed.stderr


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], """Pass --taskset.models '{"openai/gpt-4.1":"MODEL"}'"""),
        (["--taskset.forward_env", '["TEST_KEY"]'], "TEST_KEY holds a model's key"),
        (["--taskset.models", '{"openai/gpt-4.1": "x"}', "-m", "a", "-m", "b"], "no model as 'grader'"),
    ],
    ids=["no endpoint", "a key", "each its own grader"],
)
def test_what_is_known_at_the_start_is_refused_before_any_call(bench, url, flags, said):
    bench.configure(GRADED, {"url": url})

    result = bench.project.run(*flags)

    assert (result.code, bench.endpoint.calls) == (2, []), result.stderr
    assert said in result.stderr


def test_validate_needs_neither_a_model_nor_a_grader(bench, url):
    flags = ("--taskset.venv", bench.venv, "--taskset.args.url", url)

    result = bench.project.vftui("validate", f"inspect:{GRADED}", *flags, timeout=600)

    assert result.code == 0, result.stdout + result.stderr
    assert "run only with a model" in result.stderr and "Task.validate" not in result.stderr
