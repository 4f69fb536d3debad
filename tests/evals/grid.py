"""Three models of known skill, two prompts and two tasksets, and the check that one run of them equals twelve."""

import random
from itertools import product

import pytest

from tests.endpoint import Reply, Tokens
from tests.resume.support import start
from tests.support import wait_for

SKILL = {"a": 0.56, "b": 0.39, "c": 0.35, "d": 0.22}
PRICES = {"a": {"input": 3, "output": 15}, "b": {"input": 1, "output": 4}, "c": {"input": 0.1, "output": 0.4}}
PROMPTS = ["Be brief.", "Think, then answer."]


def write_sums(project, name, count, first=0):
    rows = (f"What is {n} + 1?,{n + 1},{'odd' if n % 2 else 'even'}" for n in range(first, first + count))
    project.write(f"{name}.csv", "\n".join(["question,answer,kind", *rows]))
    return {"id": "dataset", "path": f"{name}.csv", "prompt_field": "question"}


def by_skill(call):
    """Whether it is right depends only on the model and on all that it was asked."""
    number, draw = int(call.prompt.split()[2]), random.Random(f"{call.model}{call.messages}")
    answer = number + (1 if draw.random() < SKILL[call.model] else 2)
    return Reply(f"Adding one to {number} gives **{answer}**.", usage=Tokens(100, draw.randrange(10, 90)))


def check_equals_twelve_runs(project, endpoint, *flags):
    answered, allowed = [], 30

    def script(call):
        if len(answered) >= allowed:
            return Reply("Too late.", delay=600)
        answered.append(call)
        return by_skill(call)

    endpoint.script = script
    tasksets = [write_sums(project, "small", 6), write_sums(project, "large", 10, first=100)]
    models = [{"model": name, "client": {"price": price}} for name, price in PRICES.items()]
    keys = {"models": models, "tasksets": tasksets, "vary": {"taskset.system_prompt": PROMPTS}}
    project.config(endpoint, taskset={}, max_concurrent=5, max_cost_usd=5, **keys)
    for command, allowed in ((["run", "config.toml", "-o", "out", *flags], 30), (["resume", "out"], 70)):
        held = len(endpoint.calls) - len(answered) + 5
        process = project.start(*command)
        wait_for(lambda n=allowed + held: len(endpoint.calls) == n, "every place to be held")
        process.kill()
        process.wait()
    allowed = 1000
    whole = project.vftui("resume", "out", "--json")
    assert (whole.code, whole.json["reward"]["mean"], whole.json["model"]) == (0, None, None)
    assert len(answered) == len({(call.model, str(call.messages)) for call in answered}) == 96
    bill = sum(
        (100 * PRICES[call.model]["input"] + by_skill(call).usage.output * PRICES[call.model]["output"]) / 1e6
        for call in answered
    )
    usage = whole.json["usage"]["agent"]
    assert (usage["cost_usd"], usage["calls"], usage["unmetered_calls"]) == (pytest.approx(bill), 106, 10)

    evals = {
        (each["model"], each["taskset"], each["vary"]["taskset.system_prompt"]): each
        for each in whole.json["evals"]
    }
    assert len(evals) == 12 and len({each["reward"]["mean"] for each in evals.values()}) > 4
    for number, (model, taskset, prompt) in enumerate(product(PRICES, tasksets, PROMPTS)):
        table = taskset | {"system_prompt": prompt}
        project.config(endpoint, name="one.toml", model=model, taskset=table, client={"price": PRICES[model]})
        alone, within = (
            start(project, config="one.toml", out=f"alone{number}").json,
            evals[model, taskset["path"][:-4], prompt],
        )
        for key in (
            "status",
            "rollouts",
            "tasks_scored",
            "reward",
            "rewards",
            "metrics",
            "pass_at_k",
            "match",
        ):
            assert within[key] == alone[key], key
        for key in ("input_tokens", "output_tokens", "cost_usd"):
            assert within["usage"]["agent"][key] == alone["usage"]["agent"][key], key
