"""The benchmark's tasks, for Inspect."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash


@task
def sums(count=1, shell=False):
    return Task(
        dataset=[Sample(input=f"What is {number} + 7?", target=str(number + 7)) for number in range(count)],
        solver=[use_tools(bash()), generate()] if shell else generate(),
        scorer=match(location="exact"),
        sandbox="local" if shell else None,
    )
