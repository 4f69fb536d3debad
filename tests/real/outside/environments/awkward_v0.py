"""A v0 environment with tools. Each row's prompt tells the scripted model, and its answer the rubric, what to do."""

import json
import os
import subprocess
import time
import uuid

import verifiers as vf
from datasets import Dataset


def look_around() -> str:
    """Start a daemon, and report on this process."""
    print("noise on stdout")
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    return json.dumps({"env": dict(os.environ)})


def shell(command: str) -> str:
    """Run a command."""
    return subprocess.run(command, shell=True, capture_output=True, text=True, check=False).stdout


def add(a: int, b: int) -> str:
    """Add two numbers."""
    return str(a + b)


def die() -> str:
    """End this process, but not a fork of it, such as a process pool has."""
    if os.fork() == 0:
        time.sleep(600)
    os._exit(9)


def load_environment(cases, in_groups=False, data=None):
    vf.setup_logging("CRITICAL")
    math = vf.MathRubric()
    math.executor.shutdown()

    async def added(completion, answer, state):
        if answer == "password":
            return float(completion[-1]["content"] == state["password"])
        if answer == "raise":
            raise RuntimeError(f"the grader broke on {os.environ['JUDGE_KEY']}")
        if answer == "math":
            return await math.correct_answer(vf.Parser(), completion, answer)
        return float(any(message.get("content") == "5" for message in completion))

    def ranked(completions):
        return list(range(len(completions)))

    class Awkward(vf.ToolEnv):
        async def setup_state(self, state):
            if state["answer"] == "own prompt":
                state["prompt"] = [vf.UserMessage(content="Add.")]
            return state

        async def env_response(self, messages, state, **keys):
            results = await super().env_response(messages, state, **keys)
            if state["answer"] != "password":
                return results
            state["password"] = uuid.uuid4().hex
            return [*results, vf.UserMessage(content=state["password"])]

    return Awkward(
        eval_dataset=Dataset.from_list([{"question": case, "answer": case} for case in cases]),
        tools=[look_around, add, die, shell],
        rubric=vf.Rubric(funcs=[ranked if in_groups else added]),
    )
