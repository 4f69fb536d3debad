"""`vftui gepa`, on an endpoint that answers rightly only under a system prompt that asks for care."""

import asyncio
import json
import signal
import sys

import pytest

import vftui as vf
from tests.endpoint import Fault
from tests.in_process import run_in_process
from tests.support import PRICE, ROOT, solve, wait_for
from vftui.config.reading.load import load_config
from vftui.core.errors import InputError
from vftui.engine.open import StartupCallbacks
from vftui.training.gepa.search import Search

SMALL = {
    "num_train": 3,
    "num_val": 4,
    "reflection_minibatch_size": 2,
    "reflection_model": "thinker",
    "reflection_client": {"price": PRICE},
}
CALL_USD = 0.0002
TASKS = """
    import os
    import vftui as vf

    class Sum(vf.Task):
        @vf.{kind}
        async def score_it(self, {parameter}):
            return {result}

    class Sums(vf.Taskset[Sum]):
        def load(self):
            for n in range(7):
                yield Sum(vf.TaskData(idx=n, prompt=f"What is {{{left}}} + 1?", system_prompt={system}))
"""


def tasks(**changed):
    plain = {"kind": "reward", "parameter": "trace", "result": "0", "left": "n", "system": "None"}
    return TASKS.format(**plain | changed)


def system_of(call):
    return call.messages[0]["text"] if call.messages[0]["role"] == "system" else ""


def rewards_care(*proposals):
    remaining = list(proposals)

    def script(call):
        if call.model == "thinker":
            return f"Try this:\n```\n{remaining.pop(0) if remaining else 'Guess.'}\n```"
        return solve(call) if "carefully" in system_of(call) else "No idea."

    return script


async def search(project, endpoint, source=None, gepa=(), **keys):
    path = project.config(endpoint, source, gepa=SMALL | dict(gepa), output_dir="out", **keys)
    found = Search(
        load_config(path), StartupCallbacks(), lambda engine: asyncio.sleep(0), lambda *trial: None
    )
    await found.run()
    return found.outcome


def test_finds_a_better_prompt_that_a_run_can_use(project, endpoint):
    endpoint.script = rewards_care("Be quick.", "Work carefully.")
    project.config(endpoint, gepa={**SMALL, "initial_prompt": "Answer.", "reflection_columns": ["answer"]})
    result = project.vftui("gepa", "config.toml", "-o", "out", "--json")
    found = result.json
    assert (result.code, found["stop_reason"]) == (0, "perfect_score"), result.stderr
    assert [(c["prompt"], c["reward"]["mean"]) for c in found["candidates"]] == [
        ("Answer.", 0),
        ("Work carefully.", 1),
    ]
    assert found == json.loads((project.path / "out/result.json").read_text())
    assert "prompt 1, train: 0.000" in result.stderr
    assert sum(used["cost_usd"] for used in found["usage"].values()) == pytest.approx(
        len(endpoint.calls) * CALL_USD
    )
    assert found["rollouts"]["total"] == len(endpoint.calls) - 2

    held_out = [rollout["task"]["data"]["prompt"] for rollout in project.rollouts(found["best"]["path"])]
    questions = [call.prompt for call in endpoint.calls if call.model == "thinker"]
    assert len(held_out) == 4
    assert "### answer" in questions[0]
    assert not any(prompt in question for prompt in held_out for question in questions)

    assert (
        project.run("--system-prompt-file", found["best_prompt_file"], out="use").json["reward"]["mean"] == 1
    )


async def test_the_rollout_budget_is_never_passed(project, endpoint):
    endpoint.script = rewards_care()
    outcome = await search(project, endpoint, gepa={"num_train": 4, "max_total_rollouts": 19})
    assert (outcome.stop.reason, outcome.exit_code(), outcome.best.number) == ("max_total_rollouts", 0, 0)
    assert sum(call.model != "thinker" for call in endpoint.calls) == outcome.rollouts == 12


async def test_the_reflection_model_is_paid_from_the_same_budget(project, endpoint):
    endpoint.script = rewards_care("Work carefully.")
    dear = {"reflection_client": {"price": {"input": 10_000, "output": 0}}}
    outcome = await search(project, endpoint, gepa=dear, max_cost_usd=0.5)
    assert (outcome.stop.reason, outcome.exit_code(), endpoint.calls[-1].model) == ("budget", 3, "thinker")
    assert outcome.to_json()["usage"]["reflection"]["cost_usd"] == 1


async def test_errors_are_reported_and_do_not_win(project, endpoint):
    def script(call):
        if call.model == "thinker":
            return "```\nFail.\n```"
        fails = call.prompt == "What is 6 + 1?" or system_of(call) == "Fail."
        return Fault.status(400, "No.") if fails else "7"

    endpoint.script = script
    outcome = await search(project, endpoint, tasks(result="-1"), {"max_total_rollouts": 12}, shuffle=False)
    (only,) = outcome.to_json()["candidates"]
    assert (only["reward"]["mean"], only["rollouts"]["errored"]) == (-1, 1)
    assert (outcome.errors, outcome.exit_code()) == (3, 1)


@pytest.mark.parametrize(
    ("broken", "reason"), [("thinker", "reflection_failed"), ("test-model", "nothing_scored")]
)
async def test_a_model_that_only_fails_ends_the_search(project, endpoint, broken, reason):
    endpoint.script = lambda call: Fault.status(400, "Not today.") if call.model == broken else "0"
    outcome = await search(project, endpoint)
    assert (outcome.stop.reason, outcome.status) == (reason, "stopped")
    assert "Not today." in outcome.stop.message
    assert outcome.best_file.exists() == (broken == "thinker")


def test_ctrl_c_keeps_the_best_so_far(project, endpoint):
    careful, signalled = rewards_care("Work carefully."), []

    async def script(call):
        while call.number >= 13 and not signalled:
            await asyncio.sleep(0.02)
        return careful(call)

    endpoint.script = script
    project.config(endpoint, gepa={**SMALL, "perfect_score": 2})
    process = project.start("gepa", "config.toml", "-o", "out")
    wait_for(lambda: len(endpoint.calls) > 13, "the second round")
    process.send_signal(signal.SIGINT)
    while "stopping: waiting for" not in process.stderr.readline():
        assert process.poll() is None
    signalled.append(True)
    result = project.finish(process)
    assert result.code == 130, result.stderr
    assert "1.000" in result.stdout
    assert (project.path / "out/best_prompt.txt").read_text() == "Work carefully.\n"


def test_ctrl_c_before_the_first_trial_leaves_no_folder(project, endpoint):
    # The tasks are loaded once to split them, and again for the trial.
    stuck = "open('stuck', 'w'), __import__('time').sleep(600)"
    source = tasks().replace("for n in", f"os.path.exists('out') and ({stuck})\n            for n in")
    project.config(endpoint, source, gepa=SMALL)
    process = project.start("gepa", "config.toml", "-o", "out")
    wait_for((project.path / "stuck").exists, "the first trial")
    process.send_signal(signal.SIGINT)
    result = project.finish(process)
    assert (result.code, "Traceback" in result.stderr, (project.path / "out").exists()) == (130, False, False)


@pytest.mark.parametrize(
    ("source", "gepa", "complaint"),
    [
        (tasks(), {"num_val": 5}, "add up to 8, but .* gives 7 tasks"),
        (tasks(kind="group_reward", parameter="traces"), {}, "has a group reward"),
        (tasks(system="str(n)"), {}, "different system prompts"),
        (tasks(left="1"), {}, "copy of a validation task"),
        (tasks(left="os.urandom(8).hex()"), {}, "other tasks each time"),
        (None, {"max_total_rollouts": 11}, "takes 12"),
        (None, {"reflection_columns": ["anwser"]}, "Did you mean 'answer'"),
    ],
    ids=["few", "group", "prompts", "copies", "random", "budget", "column"],
)
async def test_refusals_come_before_any_call(project, endpoint, source, gepa, complaint):
    with pytest.raises(InputError, match=complaint):
        await search(project, endpoint, source, gepa)
    assert not endpoint.calls
    assert not (project.path / "out").exists()


async def test_a_missing_extra_gives_the_command(project, endpoint, monkeypatch):
    monkeypatch.setitem(sys.modules, "gepa", None)
    with pytest.raises(InputError, match=r"pip install '\.\[gepa\]'"):
        await search(project, endpoint)


def test_verifiers_spellings(project):
    text = 'model = "m"\nnum_train = 7\n[env.taskset]\nid = "arithmetic"\nsystem_prompt = "best.txt"'
    config = load_config(project.write("vf.toml", text))
    assert (config.gepa.num_train, config.system_prompt_file) == (7, project.path / "best.txt")


async def test_a_prompt_file_replaces_system_messages_and_keeps_task_keys(project, endpoint):
    endpoint.script = "Hello"
    prompts = [[vf.SystemMessage(content="Old."), vf.UserMessage(content="Hi")]]
    file = str(project.write("new.txt", "New.\n"))
    runs = [
        await run_in_process(project.path, endpoint, prompts=prompts, system_prompt_file=given)
        for given in (None, file)
    ]
    assert [message["text"] for message in endpoint.calls[1].messages] == ["New.", "Hi"]
    assert len({project.rollouts(run.folder.path)[0]["task"]["key"] for run in runs}) == 1
    with pytest.raises(InputError, match="system_prompt_file: cannot read"):
        await run_in_process(project.path, endpoint, system_prompt_file=f"{file}.gone")


def test_the_sample(project, endpoint):
    endpoint.script = lambda call: (
        "```\nGive the number.\n```"
        if "### answer" in call.prompt
        else solve(call)
        if "Give" in system_of(call)
        else "Hi."
    )
    flags = ["-m", "test-model", "--client.base-url", endpoint.url, "--client.api-key-var", "TEST_KEY"]
    found = project.vftui("gepa", ROOT / "sample_configs/gepa.toml", "-o", "out", "--json", *flags).json
    assert [candidate["reward"]["mean"] for candidate in found["candidates"]] == [0, 1]
