"""A v0 environment with tools. Each row's prompt tells the scripted model, and its answer the rubric, what to do."""

import json
import os
import subprocess

import verifiers as vf
from datasets import Dataset


def look_around() -> str:
    """Start a daemon, and report on this process."""
    print("noise on stdout")
    daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
    return json.dumps({"pids": [os.getpid(), daemon.pid], "env": dict(os.environ)})


def add(a: int, b: int) -> str:
    """Add two numbers."""
    return str(a + b)


def die() -> str:
    """End this process."""
    os._exit(9)


def load_environment(cases, in_groups=False):
    def added(completion, answer):
        if answer == "raise":
            raise RuntimeError("the grader broke")
        return float(any(message.get("content") == "5" for message in completion))

    def ranked(completions):
        return list(range(len(completions)))

    return vf.ToolEnv(
        eval_dataset=Dataset.from_list([{"question": case, "answer": case} for case in cases]),
        tools=[look_around, add, die],
        rubric=vf.Rubric(funcs=[ranked if in_groups else added]),
    )
