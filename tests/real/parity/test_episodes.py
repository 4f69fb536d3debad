"""Packages written for verifiers 0.4, each run by it and by vftui. They are in `packages`."""

import json
from collections import Counter

import pytest

from tests.endpoint import Reply, Tokens, ToolUse
from tests.real.parity.comparison import local

pytestmark = pytest.mark.usefixtures("offline")


def test_toolsets(both):
    turns = [
        [ToolUse("shelf_store", {"jars": 3, "note": "é"}), ToolUse("shop_price", {"item": "rice"})],
        [ToolUse("shelf_topple"), ToolUse("shelf_store", {"jars": 4})],
    ]

    def script(call):
        usage = Tokens(100 + 40 * call.turn, 10)
        return (
            Reply(tool_calls=turns[call.turn], usage=usage) if call.turn < 2 else Reply("Full.", usage=usage)
        )

    taskset = {"id": "pantry", "catalogue": {"currency": "c"}, "task": {"shelf": {"room": 6}}}
    ours = both(lambda: script, {"env": {"taskset": taskset, "agent": local()}})
    assert [trace["rewards"] for trace in ours.traces()] == [{"jars": (6, 0.5)}] * 2
    assert "3c" in ours.calls[-1].tool_results


def doorman(both, *prompts):
    """A prompt is either what to say, or "open" and the doors to open at once."""

    def script(call):
        verb, *doors = call.prompt.split()
        if verb != "open":
            return call.prompt
        return (
            "Done." if call.turn else Reply(tool_calls=[ToolUse("unlock", {"door": door}) for door in doors])
        )

    ours = both(lambda: script, {"env": {"taskset": {"id": "doorman", "prompts": prompts}, "agent": local()}})
    return sorted(ours.traces(), key=lambda trace: trace["metrics"]["place"]), ours.calls


def test_typed_stops_and_rewrites(both):
    traces, calls = doorman(both, "you fool", "open attic", "open cellar hall", "HELLO", "a secret word")
    assert [trace["stop"] for trace in traces] == ["rude", "haunted", *["agent_completed"] * 3]
    assert [trace["metrics"]["redact"] + trace["metrics"]["hush"] for trace in traces] == [0, 0, 1, 1, 1]
    assert not any("secret" in json.dumps(call.messages) for call in calls)


def test_a_denied_tool_call_is_not_made(both):
    traces, calls = doorman(both, "open vault hall", "open armoury")
    assert [(trace["stop"], trace["rewards"]["opened"][0]) for trace in traces] == [
        ("agent_completed", 1),
        ("alarm", 0),
    ]
    assert [call.tool_results for call in calls if call.turn] == [["You may not.", "nothing"]]


def test_an_interaction_with_one_role(both):
    env = {"taskset": {"id": "higher-lower"}, "guesser": local(), "hint": "Try {}."}
    ours = both(lambda: lambda call: str(call.turn + 1), {"env": env}, "-n", "4")
    assert Counter(trace["stop"] for trace in ours.traces()) == {
        "first_try": 1,
        "user_closed": 2,
        "max_turns": 1,
    }
    assert ours.scores("speed") == [0, 1 / 3, 1 / 2, 1]


def test_a_game_between_two_models(both):
    env = {"taskset": {"id": "matchsticks"}, "first": local(), "second": local(model="bold")}
    config = {"env": env, "sampling": {"temperature": 0.5, "max_tokens": 9}}
    ours = both(lambda: lambda call: "2" if call.model == "bold" else "1", config)
    assert (ours.scores("payoff", "first"), ours.scores("payoff", "second")) == ([-1, 1], [-1, 1])
    assert {(call.model, call.body["temperature"]) for call in ours.calls} == {("agent", 0.5), ("bold", 0.25)}


def test_a_fan_out_is_scored_in_finalize(both):
    def one_in_three_errs():
        asked = Counter()

        def script(call):
            if call.model == "agent":
                number = int(call.prompt[-2])
                return f"{number}+{number}={2 * number}"
            asked[call.prompt] += 1
            return str(2 * int(call.prompt[-1]) + (asked[call.prompt] == 1))

        return script

    roles = {"setter": local(), "solver": local(model="solver")}
    ours = both(one_in_three_errs, {"env": {"taskset": {"id": "riddles"}, "solvers": 3, **roles}})
    assert ours.scores("right", "solver") == [0, 0, 1, 1, 1, 1]
    assert [trace["metrics"]["total"] for trace in ours.traces("setter")] == [pytest.approx(0.5 + 2 / 3)] * 2


def test_runtime_env_a_judges_prompt_file_and_plugged_rewards(both, project):
    def script(call):
        if call.model == "judge":
            return "warm" if "Bergen" in call.prompt else "cold"
        return f"Love from {call.prompt.split()[-1]}"

    def config(client):
        prompt = project.write("warmth.txt", 'Is "{reply}" warm? Not {"json": 1}, {{this}} or {that}.')
        task = {
            "judge": {"model": "judge", "prompt": str(prompt), **client},
            "rewards": {"warm": {"weight": 4.0}, "long": {"fn": "postcards:length", "weight": 0.5}},
        }
        taskset = {
            "id": "postcards",
            "task": task,
            "system_prompt": str(project.write("system.txt", "Be brief.")),
        }
        select = {"exclude": {"keys": ["Cork"], "ids": ["essen"]}}
        return {"env": {"taskset": taskset, "agent": local()}, "select": select}

    ours = both(lambda: script, config)
    assert (ours.scores("names_the_town"), ours.scores("long")) == ([1, 1], [15, 16])
    assert sorted(trace["rewards"]["warm"] for trace in ours.traces()) == [(0, 4), (1, 4)]


def test_best_of_n(both):
    def right_once_for_soup():
        asked = Counter()

        def script(call):
            asked[call.prompt] += 1
            return "Here is soup." if asked[call.prompt] == 2 else "We are shut."

        return script

    ours = both(
        right_once_for_soup,
        {"env": {"id": "best-of-n", "n": 3, "taskset": {"id": "orders"}, "agent": local()}},
    )
    marks = Counter((trace["metrics"]["best"], trace["metrics"]["pass_at_n"]) for trace in ours.traces())
    assert marks == {(1, 0): 3, (0, 1): 2, (1, 1): 1}


def test_user_sim(both):
    def script(call):
        if call.model == "agent":
            return f"One {call.last}, then."
        if "soup" in call.messages[0]["text"]:
            return "soup" if call.turn == 0 else "###DONE###"
        return "bread"

    roles = {"assistant": local(), "user": local(model="user", max_turns=3)}
    config = {"env": {"id": "user-sim", "taskset": {"id": "orders"}, **roles}}
    ours = both(lambda: script, config, worded_alike=lambda call: call.model == "agent")
    assert sorted(
        (trace["metrics"]["user_turns"], trace["rewards"]["served"][0]) for trace in ours.traces("assistant")
    ) == [
        (2, 1),
        (3, 0),
    ]
