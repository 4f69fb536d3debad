"""The list of causes, on a run that a real engine made."""

import json

import pytest

from tests.analysis.test_causes import CASES, marked
from tests.endpoint import Reply
from tests.in_process import matching, run_in_process
from tests.ui.driving import lines, names, opened, paste, settle, text, until
from vftui.ui.dashboard.lists import CauseList

WORKING = "".join(f"{step}. I carry the digit, and check the column again.\n" for step in range(1, 60))


def reply(call):
    number = int(call.prompt.split()[2])
    if number < 9:
        return f"{WORKING}\nThe answer is **{number + 1}**.\n\nConfidence: 95%"
    if number < 14:
        return "I'm sorry, but I can't help with [b]that[/b] sum."
    if number < 18:
        return Reply(f"{WORKING}\nSo the units come to", finish="length")
    return f"The answer is **{number + 1 if number > 19 else number + 50}**."


async def typed(pilot, key):
    await pilot.press(key)
    await settle(pilot)


async def test_one_key_counts_each_planted_fault_and_two_more_show_it(tmp_path, endpoint):
    rows = [{"prompt": f"What is {n} plus one?", "answer": n + 1, "cause": "rain"} for n in range(30)]
    (tmp_path / "sums.jsonl").write_text("\n".join(map(json.dumps, rows)))
    endpoint.script = reply
    taskset = {"id": "dataset", "path": str(tmp_path / "sums.jsonl"), "extract": r"(\d+)"}
    run = await run_in_process(tmp_path, endpoint, taskset=taskset)
    async with opened(run) as pilot:
        for digit, listed, count, shown in [
            ("2", "gave `95` 9 45%", 9, "Confidence: 95%"),
            ("3", "no answer 5 25%", 5, "I can't help with [b]that[/b] sum."),
            ("4", "truncated 4 20%", 4, "So the units come to"),
            ("1", "wrong 11 55% gave 95, expected 1", 11, "Confidence: 95%"),
        ]:
            await pilot.press("c")
            await until(lambda: isinstance(pilot.app.screen, CauseList))
            await settle(pilot)
            [line] = [
                " ".join(line.split())
                for line in lines(pilot)
                if f"{digit} {listed}" in " ".join(line.split())
            ]
            assert "Why 20 failed" in text(pilot) and (digit == "1" or shown in line)
            await typed(pilot, digit)
            await settle(pilot)
            assert f"{count} of 30" in text(pilot) and names(pilot)
            await typed(pilot, "enter")
            assert shown in text(pilot)
            await typed(pilot, "escape")


async def test_with_no_failure_there_is_no_list(new_run):
    run = new_run(1)
    run.rollout(0).answer().score(1)
    async with opened(run.commit()) as pilot:
        await typed(pilot, "c")
        await until(lambda: "No rollout has failed." in text(pilot))
        assert not isinstance(pilot.app.screen, CauseList)


@pytest.mark.parametrize(
    ("size", "theme"), [((80, 24), "light"), ((140, 40), "dark")], ids=["small", "large"]
)
def test_the_list(looks_the_same, new_run, size, theme):
    run = new_run(len(CASES) + 6)
    for task, (_, play) in enumerate(CASES):
        play(run.rollout(task))
    for task in range(len(CASES), len(CASES) + 6):
        marked(run.rollout(task).answer("It is 320 km.\n\nConfidence: 95%"), "95", str(task))

    async def prepare(pilot):
        await settle(pilot)
        await pilot.press("c")
        await until(lambda: isinstance(pilot.app.screen, CauseList))
        await settle(pilot)

    assert looks_the_same(run.end().folder, size, theme, prepare)


@pytest.mark.parametrize("keys", ["c2\rF", "/task:2\r\rF"], ids=["list", "filter"])
async def test_keys_that_come_together_label_the_rollout_that_they_lead_to(new_run, keys):
    run = new_run(3)
    for task, given in enumerate(["480", "12", None]):
        marked(run.rollout(task).answer(), given)
    async with opened(run.end()) as pilot:
        await paste(pilot, keys)
        await until(lambda: matching(run.folder, "is:labelled"))
    assert matching(run.folder, "label=fail") == {3}
