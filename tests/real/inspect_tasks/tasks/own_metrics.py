"""Tasks with several scorers, reducers and metrics. The model repeats the sample's input."""

import math

from inspect_ai import Epochs, Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import (
    SampleScore,
    Score,
    accuracy,
    grouped,
    match,
    mean,
    metric,
    model_graded_qa,
    scorer,
    stderr,
)
from inspect_ai.solver import generate, solver


def samples():
    return [
        Sample(
            id=n,
            input="yes " * (n % 4) + ("no" if n % 3 else "yes"),
            target="yes",
            metadata={"topic": "ab"[n % 2], "passage": n // 3, "long": "x" * (3000 + n)},
        )
        for n in range(1, 9)
    ]


@solver
def count_words():
    async def solve(state, generate):
        state.metadata["words"] = len(state.output.completion.split())
        return state

    return solve


@metric
def sizes():
    def compute(scores: list[SampleScore]):
        return {
            "by_solver": sum(each.sample_metadata["words"] for each in scores),
            "by_dataset": sum(len(each.sample_metadata["long"]) for each in scores),
            "by_scorer": sum(each.score.metadata["size"] for each in scores),
            "by_id": sum(each.sample_id for each in scores),
        }

    return compute


@scorer(metrics=[grouped(accuracy(), "topic"), stderr(cluster="passage"), sizes()])
def last_word():
    async def score(state, target):
        word = state.output.completion.split()[-1]
        is_right = word == target.text or (state.epoch == 2 and state.sample_id == 1)
        metadata = {"size": len(state.output.completion)}
        return Score(
            value="C" if is_right else "I", answer=word, explanation=f"it ends in {word}", metadata=metadata
        )

    return score


@scorer(metrics={"words": [mean(), stderr()], "sh*": [accuracy()]})
def shape():
    async def score(state, target):
        words = state.metadata["words"]
        return Score(value={"short": math.nan if words == 1 else words < 3, "words": words})

    return score


@task
def several():
    return Task(
        dataset=samples(),
        solver=[generate(), count_words()],
        scorer=[last_word(), shape(), match()],
        epochs=Epochs(2, ["mean", "pass_at_2"]),
    )


@metric
def broken():
    def compute(scores: list[SampleScore]):
        return 1 / 0

    return compute


@scorer(metrics=[])
def uneven():
    """The order of its keys differs by sample, and some samples get no value."""

    async def score(state, target):
        if state.sample_id == 3:
            raise ValueError("no such sample")
        if state.sample_id == 4:
            return Score.unscored(reason="grader_failed")
        values = {"a": "maybe" if state.sample_id == 5 else 1, "b": 0}
        return Score(value=values if state.sample_id == 1 else dict(reversed(values.items())))

    return score


@metric
def counted():
    def compute(scores: list[SampleScore]):
        return len(scores)

    return compute


@task
def troubled():
    return Task(dataset=samples(), scorer=uneven(), metrics=[broken(), counted()])


@task
def headlined():
    return Task(
        dataset=samples(),
        solver=[generate(), count_words()],
        scorer=[match(), shape(), model_graded_qa()],
        headline_metric="shape.words",
    )
