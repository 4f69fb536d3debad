"""The guide "Write a taskset in Python", run as it is written."""

import json
import re

import pytest

from tests.docs.pages import blocks, commands, config_for, succeed
from tests.endpoint import Endpoint

PAGE = "write-a-taskset.md"


def reply(call):
    """It repeats the numbers, and then sorts them."""
    numbers = json.loads(call.prompt.partition(": ")[2])
    return f"You gave me {numbers}.\n{sorted(numbers)}"


@pytest.mark.long
def test_the_fixed_reward_scores_the_stored_replies(project):
    taskset, fix = blocks(PAGE, "python")
    project.write("sorting.py", taskset)
    with Endpoint(reply) as endpoint:
        project.write("sorting.toml", config_for(PAGE, endpoint))
        _, ran, shown = succeed(project, commands(PAGE, 0))
        project.write("sorting.py", re.sub(r"def read_numbers.*\n.*\n", lambda _: fix, taskset))
        _, comparison = succeed(project, commands(PAGE, 1))
    assert "20 of 20 scored" in ran and "expected" in shown and "given" in shown
    assert "0.000 to 1.000 over 20 paired tasks" in comparison and len(endpoint.calls) == 20
