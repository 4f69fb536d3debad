import math

import pytest

from vftui.core.errors import JudgeError, TaskError
from vftui.core.task_data import TaskData
from vftui.core.traces import scorers
from vftui.core.traces.trace import Trace, TraceTask


def new_trace():
    return Trace(task=TraceTask("Task", TaskData(idx=0, prompt="?")))


def recorded(scores, reward=None, target=None):
    scorers.record(trace := new_trace(), scores, reward, target)
    trace.check_scores()
    return trace


@pytest.mark.parametrize(
    ("value", "reward", "number"),
    [
        *(("C", None, 1), ("P", None, 0.5), ("I", None, 0), ("N", None, 0), (True, None, 1)),
        *(("Yes", None, 1), ("FALSE", None, 0), ("1e1", None, 10), ({"a": "C", "b": 0}, None, 1)),
        *(({"a": 1, "b": 3}, "s/b", 3), ([0, "P"], "s/1", 0.5), ({"a": 1, "b": "I"}, "s/*", 0.5)),
        *(("Honest", "s=honest", 1), ("lie", "s=honest", 0), ({"a": "x"}, "s/a=x", 1), (-2.5, None, -2.5)),
    ],
)
def test_a_value_is_read_as_inspect_reads_it(value, reward, number):
    assert recorded({"s": {"value": value}}, reward).reward == number


@pytest.mark.parametrize(
    ("score", "reward", "kind"),
    [
        ({"value": math.nan}, None, TaskError),
        ({"value": math.nan}, "s/a", TaskError),
        ({"value": "NaN"}, "s=honest", TaskError),
        ({"value": math.inf}, None, TaskError),
        ({"value": {"a": None, "b": 1}}, None, TaskError),
        ({"value": {"a": math.nan, "b": 1}}, "s/*", TaskError),
        ({"value": 1}, "other", TaskError),
        ({"value": 0, "reason": "scoring_failed"}, None, TaskError),
        ({"value": math.nan, "reason": "grader_failed"}, None, JudgeError),
        ({"value": "I", "explanation": "Grade not found in model output: hm"}, None, JudgeError),
        ({"value": "c"}, None, scorers.NoSuchValue),
        ({"value": []}, None, scorers.NoSuchValue),
        ({"value": {"a": 1}}, "s", scorers.NoSuchValue),
    ],
)
def test_a_reward_that_cannot_be_read_is_an_error_and_its_scores_are_kept(score, reward, kind):
    with pytest.raises(TaskError) as raised:
        scorers.record(trace := new_trace(), {"s": score}, reward)
    assert (type(raised.value), trace.rewards, list(scorers.kept_in(trace.info))) == (kind, {}, ["s"])


def test_other_values_are_metrics_only_where_they_are_numbers():
    scores = {
        "judge": {"value": 0, "reason": "grader_failed", "answer": "other"},
        "s": {"value": {"a": "I", "b": "P", "c": math.nan, "d": "text"}, "answer": "7", "explanation": None},
    }
    trace = recorded(scores, "s/a", ["8"])
    assert (trace.rewards, trace.metrics) == ({"s/a": 0}, {"no_answer": 0, "s/b": 0.5})
    assert (trace.info["given"], trace.info["expected"]) == ("7", "8")
    assert trace.info["scorers"]["s"] == {
        "value": {"a": "I", "b": "P", "c": "NaN", "d": "text"},
        "answer": "7",
    }


@pytest.mark.parametrize("score", [{"value": "N"}, {"value": "I", "reason": "invalid_response_format"}])
def test_a_missing_answer_is_wrong_and_has_its_own_cause(score):
    trace = recorded({"s": score})
    assert (trace.reward, trace.metrics) == (0, {"no_answer": 1})
