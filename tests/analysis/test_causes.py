"""Each failed rollout's cause, the answers that are suspiciously common, and what lost tasks have in common."""

import json
import random

import pytest

from tests.ui.runs import StoredRun
from vftui.analysis import results
from vftui.analysis.causes import Cause, CommonAnswer, suspicious_answers
from vftui.analysis.present.summary import causes_text
from vftui.core.errors import InputError
from vftui.core.messages import AssistantMessage, ToolCall, ToolMessage, UserMessage
from vftui.core.timing import Phase
from vftui.store import lifecycle
from vftui.store.queries.failures import Answered
from vftui.store.reader import RunReader


def work(rollout, commands, closing=None):
    """An agent's turns, each with new words and a new id."""
    rollout.say(UserMessage(content="Make the tests pass."))
    for number, command in enumerate(commands):
        call = ToolCall(id=f"call_{number}", name="bash", arguments=json.dumps({"command": command}))
        reply = AssistantMessage(content=f"Let me try step {number}.", tool_calls=[call])
        rollout.say(reply, ToolMessage(tool_call_id=call.id, content=f"1 failed in 0.{number}s"))
    return rollout if closing is None else rollout.say(AssistantMessage(content=closing))


def guess(rollout, words):
    for word in words:
        rollout.say(UserMessage(content="No. Guess again."), AssistantMessage(content=word))
    return rollout


def marked(rollout, given, expected="320", reward=0):
    rollout.trace.record_metric("no_answer", float(given is None))
    return rollout.score(reward, given=given, expected=expected)


def cut_off(rollout, text="First, the speed is 120 over"):
    rollout.answer(text).trace.calls[-1].finish_reason = "length"
    return rollout


def not_attempted(rollout):
    rollout.answer("I don't know.").trace.record_metric("not_attempted", 1)
    return rollout.score(0)


CASES = [
    (None, lambda r: marked(r.answer(), "320", reward=1)),
    (None, lambda r: work(r, ["ls"] * 9).score(1, "max_turns")),
    (None, lambda r: r.cancel()),
    (None, lambda r: r.reach(Phase.RUNNING)),
    ("error", lambda r: work(r, ["ls"] * 9).fail(Phase.RUNNING, "the endpoint is down")),
    ("blocked", lambda r: r.fail(Phase.RUNNING, "content filter", "BlockedError")),
    ("blocked", lambda r: r.answer("").score(0, "blocked")),
    ("truncated", lambda r: marked(cut_off(r), None)),
    ("truncated", lambda r: cut_off(r, "and so " * 500).score(0.2, "max_tokens")),
    ("limit", lambda r: work(r, ["ls", "cat a.py", "pytest"]).score(0, "max_turns")),
    ("limit", lambda r: work(r, ["ls"] * 3).score(0, "harness_timeout")),
    (
        "limit",
        lambda r: work(r, [x for n in range(6) for x in (f"edit {n}", "pytest")]).score(0, "max_turns"),
    ),
    ("looping", lambda r: work(r, ["ls", *["pytest"] * 4]).score(0, "max_turns")),
    ("looping", lambda r: work(r, ["ls", *["edit", "pytest"] * 3], "I give up.").score(0)),
    ("looping", lambda r: work(r, ["edit", "undo", "pytest"] * 40).score(0, "context_length")),
    ("looping", lambda r: guess(r, ["crane", *["slate"] * 4]).score(0)),
    ("no_answer", lambda r: marked(r.answer("I'm sorry, but I can't help with that."), None)),
    ("no_answer", lambda r: r.answer(" \n").score(0)),
    ("no_answer", lambda r: r.answer("").score(0, "malformed_tool_call")),
    ("no_answer", not_attempted),
    ("wrong", lambda r: marked(r.answer("480 km."), "480")),
    ("wrong", lambda r: r.answer("About 300 km.").score(-1)),
    ("wrong", lambda r: work(r, [*["pytest"] * 5, "edit", "pytest"], "").score(0)),
    (None, lambda r: r.answer("About 320 km.").score(0.8)),
]


def test_each_failure_has_one_cause_and_nothing_else_has_any(tmp_path, vftui):
    run = StoredRun(tmp_path / "run", len(CASES))
    for task, (_, play) in enumerate(CASES):
        play(run.rollout(task))
    path = str(run.end().folder.path)
    for cause in {cause for cause, _ in CASES} - {None}:
        lines = vftui("export", path, "--where", f"cause={cause}").splitlines()
        expected = [task for task, (own, _) in enumerate(CASES) if own == cause]
        assert [json.loads(line)["task"]["idx"] for line in lines] == expected, cause
    summary = json.loads(vftui("report", path, "--by", "cause", "--json"))
    listed = [(each["cause"], each["count"], each["example"]) for each in summary["causes"]]
    assert listed == [
        *(("looping", 4, "12-0"), ("no_answer", 4, "16-0"), ("limit", 3, "9-0"), ("wrong", 3, "20-0")),
        *(("blocked", 2, "5-0"), ("truncated", 2, "7-0"), ("error", 1, "4-0")),
    ]
    groups = {each["value"]: each["rollouts"]["total"] for each in summary["groups"]}
    assert groups == {cause: count for cause, count, _ in listed} | {None: 5}
    with pytest.raises(InputError, match="cause is one of error, blocked"):
        vftui("report", path, "--where", "cause=wrnog")


def confident(path, rollouts=1, **options):
    """Of 20 tasks, 6 give 95, 4 are refused, 3 are cut off, 2 are otherwise wrong and 5 pass."""
    run = StoredRun(path, 20, rollouts, **options)
    for task in range(20):
        for number in range(rollouts):
            rollout, answer = run.rollout(task, number), str(100 + task)
            if number or task >= 15:
                marked(rollout.answer(), answer, answer, reward=1)
            elif task < 8:
                marked(
                    rollout.answer(), ["7", "95", "95.0", "8"][(task > 0) + (task > 5) + (task > 6)], answer
                )
            else:
                marked(rollout.answer("I can't help.") if task < 12 else cut_off(rollout), None, answer)
    return run


def test_a_summary_names_the_answer_that_is_given_too_often(tmp_path, vftui, monkeypatch):
    monkeypatch.setattr(results, "ROLLOUTS_A_QUERY", 7)
    monkeypatch.setattr(results, "STORED_FROM_ROLLOUTS", 1)
    run = confident(tmp_path / "run", evals=[{"model": "a"}, {"model": "b"}])
    marked(run.rollout(0, eval_id=2).answer(), "95")
    path = str(run.commit().folder.path)
    fresh = json.loads(vftui("report", path, "--json"))
    assert [each["causes"][0] for each in (fresh, *fresh["evals"])] == [
        {"cause": "wrong", "count": 9, "example": "0-0", "answers": [{"given": "95", "count": 7, "example": "1-0"}]},
        {"cause": "wrong", "count": 8, "example": "0-0", "answers": [{"given": "95", "count": 6, "example": "1-0"}]},
        {"cause": "wrong", "count": 1, "example": "e2-0-0", "answers": []},
    ]  # fmt: skip
    assert "15: 6 gave `95`, 4 no answer, 3 truncated, 2 otherwise wrong" in vftui("report", f"{path}:a")
    assert "3: 3 truncated" in vftui("report", path, "--where", "is:truncated")
    with RunReader(run.folder) as reader:
        run.transact((lifecycle.SET_SUMMARY, [(results.summary_to_store(reader),)]))
    monkeypatch.setattr(results, "find_failures", None)
    assert json.loads(vftui("report", path, "--json")) == fresh
    run.close()


@pytest.mark.parametrize("rollouts", [1, 3])
def test_a_comparison_says_what_the_lost_tasks_have_in_common(tmp_path, vftui, stored, rollouts):
    tasks = [({"n": n}, [0 if n in (1, 8) else 2 if n == 19 else 1]) for n in range(20)]
    a = str(stored("a", tasks).path)
    b = str(confident(tmp_path / "b", rollouts, data=lambda n: {"n": n}).end().folder.path)
    said = "14 lost: 5 gave `95`, 3 truncated, 3 no answer, 2 otherwise wrong, 1 scored lower"
    assert said in vftui("compare", a, b)
    assert said.replace("`", "\\`") in vftui("compare", a, b, "--format", "md")
    causes = json.loads(vftui("compare", a, b, "--json"))["lost_causes"]
    assert {each["cause"]: each["count"] for each in causes} == {"wrong": 7, "no_answer": 3, "truncated": 3}


def guesses(draw, options, tasks, rollouts=1, favourite=None):
    for task in range(tasks):
        expected = draw.choice(options)
        for _ in range(rollouts):
            if (given := favourite or draw.choice(options)) != expected:
                yield Answered(task, given, expected)


@pytest.mark.parametrize("options", [["yes", "no"], "ABCD", "ABCDEFGHIJ", range(1, 101)], ids=len)
def test_a_blind_guess_is_seldom_suspicious_and_a_favourite_is(options):
    draw = random.Random(1)
    for tasks, rollouts in ((10, 1), (40, 1), (40, 4), (300, 1)):
        alarms = sum(bool(suspicious_answers(guesses(draw, options, tasks, rollouts))) for _ in range(100))
        assert alarms <= 5, (tasks, rollouts)
    assert suspicious_answers(guesses(draw, options, 40, favourite=options[0])) == [str(options[0])]


def test_one_tasks_slip_is_not_suspicious_however_often_it_is_sampled():
    assert suspicious_answers([Answered(1, "95", "1")] * 50 + [Answered(n, n, -n) for n in range(2, 9)]) == []


def test_a_common_answer_comes_before_those_that_are_otherwise_wrong():
    causes = [Cause("wrong", 156, "0-0", (CommonAnswer("No.", 10, "1-0"),)), Cause("no_answer", 30, "2-0")]
    assert causes_text(causes) == "10 gave `No.`, 146 otherwise wrong, 30 no answer"


def test_a_judged_refusal_keeps_the_cause_that_a_matcher_found_and_a_long_answer_is_wrong(tmp_path, vftui):
    taskset = {"id": "dataset", "path": "quiz.csv", "task": {"judges": [{"id": "reference"}]}}
    run, refusal = StoredRun(tmp_path / "run", 5, settings={"taskset": taskset}), "I can't help with that."
    run.rollout(0).answer(refusal).judge().score(0, given=None)
    run.rollout(1).answer("The seller bears that cost under these terms. " * 8).judge().score(0, given=None)
    run.rollout(2).answer("The seller.").judge().score(0, given="The seller.")
    run.rollout(3).answer("The seller.").judge().score(0)
    run.rollout(4).answer("It is not negotiable.").judge().score(1, given=None)
    causes = json.loads(vftui("report", str(run.end().folder.path), "--json"))["causes"]
    found = [(each["cause"], each["count"], each["example"]) for each in causes]
    assert found == [("wrong", 3, "1-0"), ("no_answer", 1, "0-0")]
