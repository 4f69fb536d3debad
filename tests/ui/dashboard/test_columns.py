"""What the table says of each rollout, and in which columns."""

import pytest

from tests.ui.driving import colours, lines, opened, row_strip, settle
from tests.ui.runs import START, tool_conversation
from vftui.analysis.progress import ProgressFollower
from vftui.core import formatting
from vftui.core.calls import ModelCall
from vftui.core.messages import AssistantMessage, ToolCall
from vftui.core.timing import Phase, Span
from vftui.store import annotations
from vftui.store.annotations import Annotation
from vftui.store.filtering import filters
from vftui.store.filtering.fields import Fields
from vftui.store.queries.progress import CODES
from vftui.store.reader import RunReader
from vftui.ui import wording

REWARDS = [-1, 0, 0.3, 0.5, 1 - 1e-12, 2, None]


def headings(pilot):
    return next(line.split() for line in lines(pilot) if line.startswith("   phase"))


@pytest.mark.parametrize(
    ("threshold", "words"),
    [
        (1.0, "failed failed scored scored passed passed scored"),
        (0.5, "failed failed failed passed passed passed scored"),
        (0, "failed passed passed passed passed passed scored"),
    ],
)
def test_the_row_the_map_and_the_filter_agree_on_a_pass(new_run, threshold, words):
    run = new_run(len(REWARDS), settings={"pass_threshold": threshold})
    for task, reward in enumerate(REWARDS):
        run.rollout(task).reach(Phase.SUCCESS) if reward is None else run.rollout(task).score(reward)
    with RunReader(run.end().folder) as reader:
        info = reader.info()
        said = {row.id: wording.phase_word(row, info) for row in reader.rollouts()}
        kept = filters.ordered_ids(Fields(reader, info), filters.parse("is:failed"), None)
        assert list(said.values()) == words.split()
        assert list(ProgressFollower(reader).read(info, START).states) == [CODES[w] for w in words.split()]
    assert all((key in kept) == (word == "failed") for key, word in said.items() if word != "scored")


def test_short_times_are_in_milliseconds():
    times = (0, 0.0002, 0.004, 0.25, 0.9996, 61)
    assert " ".join(map(formatting.duration, times)) == "0ms <1ms 4ms 250ms 1.0s 1m01s"


async def test_constant_columns_give_way_to_prompts_answers_causes_and_labels(new_run):
    run = new_run(4, data=lambda n: {"prompt": f"Answer with a number and nothing else.\n{n}+[b]\x1b?"})
    run.rollout(0).answer().score(1, expected="7", given="7")
    run.rollout(1).answer().score(0, expected="8", given="95")
    run.rollout(2).answer().score(0, "max_turns", expected="9", given=None)
    async with opened(run.commit(), (120, 24)) as pilot:
        assert not {"turns", "branches", "label"} & set(headings(pilot))
        await pilot.resize_terminal(80, 24)
        annotations.add(
            run.folder,
            [Annotation(rollout_id=2, attempt=1, kind="label", name="label", value="pass", author="me")],
        )
        await settle(pilot)
        rows = [" ".join(row_strip(pilot, f"{task}-0").text[3:].split()) for task in range(3)]
        assert rows == [
            "passed 0-0 …0+[b]␛? 10.9s ✓ 1.00 7 7",
            "failed 1-0 …1+[b]␛? 10.9s pass ✗ 0.00 95 8",
            "failed 2-0 …2+[b]␛? 10.9s ✗ 0.00 limit 9",
        ]
        assert colours(row_strip(pilot, "1-0")) == {"#d7afff"}


async def test_an_active_agent_says_what_it_is_doing_and_no_column_goes_again(new_run):
    run, start = new_run(3), tool_conversation()[:2]
    broken = AssistantMessage(tool_calls=[ToolCall(id="c", name="bash", arguments='{"command": "l')])
    first = run.rollout(0).say(*tool_conversation()[:3]).reach(Phase.RUNNING)
    thinker = run.rollout(1).say(*tool_conversation()[:4]).reach(Phase.RUNNING)
    thinker._recorder.begin_call(ModelCall(model="m", time=Span(START + 5)))
    last = run.rollout(2).say(*start, broken, broken).reach(Phase.RUNNING)
    async with opened(run.commit(), (100, 24)) as pilot:
        assert "→ python speed = 120 /" in row_strip(pilot, "0-0").text
        assert "thinking, after python" in row_strip(pilot, "1-0").text
        assert '→ bash {"command": "l' in row_strip(pilot, "2-0").text
        before = headings(pilot)
        for rollout in (first, thinker):
            rollout.say(broken)
        for rollout in (first, thinker, last):
            rollout.score(1)
        run.commit()
        await settle(pilot)
        assert "turns" in before and headings(pilot) == before


@pytest.mark.parametrize("costs", [(0.01, 0.01), (0.01, 0.02)])
async def test_tokens_and_costs_that_never_vary_do_not_cut_the_prompt(new_run, costs):
    run = new_run(2, data=lambda n: {"prompt": f"Task {n}: " + "and so on, " * 7})
    for task, cost in enumerate(costs):
        run.rollout(task).answer(cost=cost).score(1, given="320", expected="320")
    async with opened(run.end(), (120, 30)) as pilot:
        [headings] = [line.split() for line in lines(pilot) if line.split()[:2] == ["phase", "task"]]
    assert ("in/out" in headings, "cost" in headings) == (False, costs[0] != costs[1])
