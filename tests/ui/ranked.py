"""Stored runs of several evals, for the ranking and the grid."""

import random
import re

from tests.ui.driving import lines, settle
from vftui.core.timing import Phase

MODELS = {
    "openai/gpt-large": (0.8, 0.0062),
    "anthropic/big-model": (0.76, 0.011),
    "local/small": (0.3, 0.0012),
}
"""How often each is right, and what a call costs."""
THINGS = ("apples", "tickets", "bricks", "letters", "marbles")


def question(number):
    prompt = f"Mia has {number + 3} boxes of {THINGS[number % 5]}, with {number * 7 % 11 + 2} in each."
    return {"prompt": f"Solve this, and end with the number alone.\n\n{prompt} How many has she in all?"}


def grid_of(models=MODELS, variants=("",), tasksets=("gsm8k",)):
    return [
        {"model": model, "taskset": taskset, "variant": variant}
        for model in models
        for variant in variants
        for taskset in tasksets
    ]


def fill_by_skill(run, evals, tasks, skills=MODELS):
    """Score the first tasks of every eval. A task that is hard for one is hard for all."""
    chance = random.Random(3)
    hardness = [chance.random() for _ in range(tasks)]
    for eval_id, each in enumerate(evals, 1):
        skill, cost = skills.get(each["model"], (None, None))
        is_varied = each["variant"] != evals[0]["variant"]
        for task in range(tasks if skill else 0):
            for number in range(run.rollouts):
                rollout = run.rollout(task, number, eval_id=eval_id)
                if chance.random() < 0.015:
                    rollout.fail(Phase.RUNNING, "the endpoint answered 500", "ProviderError")
                    continue
                is_right = hardness[task] + chance.gauss(0, 0.15) < skill - 0.08 * is_varied
                rollout.answer(cost=cost and cost * (1 + 0.3 * is_varied))
                rollout.score(int(is_right), expected="320", given="320" if is_right else "480")
    return run.commit()


def score(run, eval_id, rewards, first=0, cost=0.0012):
    """Each reward is a number, a tuple for several rollouts, "error", or None for a task that has not run."""
    for task, given in enumerate(rewards, first):
        for number, reward in enumerate(given if isinstance(given, tuple) else (given,)):
            rollout = run.rollout(task, number, eval_id=eval_id)
            if reward == "error":
                rollout.fail(Phase.RUNNING, "the endpoint answered 500", "ProviderError")
            elif reward is not None:
                rollout.answer(cost=cost).score(reward)
    return run.commit()


def ranked(pilot):
    """The words of each row of the table, after its number."""
    found = (re.match(r"[ ▌] *\d+  (\S.*)", line) for line in lines(pilot))
    return [row[1].split() for row in found if row]


def chosen(pilot):
    [line] = [line for line in lines(pilot) if line.startswith("▌")]
    return line[1:].split()


async def press(pilot, *keys):
    for key in keys:
        await pilot.press(key)
        await settle(pilot)
