"""Run by Inspect's Python: writes a log of each kind into the working folder, and prints what Inspect reads in them."""

import json
import shutil
from pathlib import Path

from inspect_ai import Task, eval, eval_retry, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.log import edit_score, read_eval_log, write_eval_log
from inspect_ai.model import ChatMessageUser, ContentImage, ContentText, get_model
from inspect_ai.scorer import Score, ScoreEdit, includes, match, mean, model_graded_qa, scorer
from inspect_ai.solver import generate, solver, system_message, use_tools
from inspect_ai.tool import ToolError, tool

MODEL, GRADER = "openai-api/test/test-model", "openai-api/test/grader"
PIXEL = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


@tool
def add():
    async def execute(a: int, b: int):
        """Add two numbers.

        Args:
            a: The first.
            b: The second.
        """
        if a < 0:
            raise ToolError("a is negative")
        return a + b

    return execute


@solver
def awkward():
    async def solve(state, generate):
        if state.sample_id == "fails":
            raise RuntimeError("the solver's own fault")
        if state.sample_id == "endless":
            state.message_limit = 6
        return state

    return solve


@scorer(metrics={"*": [mean()]})
def style():
    async def score(state, target):
        return Score(value={"short": len(state.output.completion) < 9, "words": len(state.messages)})

    return score


@task
def sums():
    picture = ChatMessageUser(content=[ContentText(text="add 4 4"), ContentImage(image=PIXEL)])
    samples = [
        Sample("add 1 2 " + "and be careful. " * 20, id=1, target="3", metadata={"level": "easy"}),
        Sample("add 2 2", id="a/b", target="5", metadata={"level": "hard"}),
        Sample("add -1 2", id="negative", target="1"),
        Sample([picture], id="picture", target="8"),
        Sample("add 0 1", id="fails", target="1"),
        Sample("add 7 7 for ever", id="endless", target="99"),
    ]
    return Task(
        dataset=samples,
        solver=[system_message("Use the tool."), awkward(), use_tools(add()), generate()],
        scorer=[match(), model_graded_qa(), style()],
        epochs=2,
    )


@task
def submits():
    return Task(dataset=[Sample("submit 42", target="42")], solver=react(), scorer=includes())


@solver
def fails_once():
    async def solve(state, generate):
        state = await generate(state)
        if state.sample_id == 3 and not Path("running").exists():
            shutil.copytree("retried", "running")
            raise RuntimeError("only the first time")
        return state

    return solve


@task
def flaky():
    samples = [Sample(f"say {n}", target=str(n)) for n in range(1, 7)]
    return Task(dataset=samples, solver=fails_once(), scorer=match())


def main():
    quiet = {"display": "none", "log_realtime": False}
    graded = {"model": MODEL, "model_roles": {"grader": get_model(GRADER)}, "fail_on_error": False, **quiet}
    [log] = eval(sums(), log_dir="eval", **graded)
    eval(sums(), log_dir="json", log_format="json", **graded)
    eval(submits(), model=MODEL, log_dir="agent", **quiet)
    eval(submits(), model=MODEL, log_dir="bare", log_samples=False, **quiet)
    [failed] = eval(flaky(), model=MODEL, log_dir="retried", max_samples=1, log_buffer=1, **quiet)
    shutil.copytree("retried", "failed")
    eval_retry(failed, log_dir="retried", **quiet)
    log = read_eval_log(log.location)
    edit_score(log, "a/b", "match", ScoreEdit(value="C"), epoch=1)
    write_eval_log(log, "edited/edited.eval")
    logs = {
        each.name: max(each.iterdir()) for each in Path().iterdir() if each.is_dir() and any(each.glob("*.*"))
    }
    print(json.dumps({name: facts(path) for name, path in logs.items()}))


def facts(path):
    log = read_eval_log(path)
    return {
        "path": str(path),
        **log.model_dump(mode="json", include={"status", "results", "stats"}),
        "samples": [
            each.model_dump(mode="json", include={"id", "epoch", "scores", "model_usage", "error"})
            for each in log.samples or ()
        ],
    }


if __name__ == "__main__":
    main()
