"""Interventions on the screen. tests/real/steering/test_keys_that_step_in.py makes them with the keys."""

import pytest

from tests.ui.driving import cursor, lines, names, opened, paste, settle, text
from tests.ui.runs import tool_conversation
from vftui.core.messages import AssistantMessage, ToolCall, ToolMessage
from vftui.core.timing import Phase
from vftui.ui.trace.review import open_review


def command(text):
    return AssistantMessage(tool_calls=[ToolCall(id="c2", name="bash", arguments=f'{{"command": "{text}"}}')])


def stepped_into(rollout):
    rollout.say(*tool_conversation()[1:3]).step_in("allow", tool="python").say(tool_conversation()[3])
    rollout.step_in("say", "Save it as answer.txt.").say(command("rm -r ~"))
    rollout.step_in("deny", "Delete nothing.", tool="bash")
    rollout.say(ToolMessage(tool_call_id="c2", content="The user denied this call."))
    return rollout.step_in("shell", "$ cat tests.log\n1 passed").step_in("finish")


@pytest.fixture
def steered(new_run):
    run = new_run(6)
    stepped_into(run.rollout(0)).score(1, "finished_by_user")
    run.rollout(1, at=1).answer().score(0)
    run.rollout(2, at=2).answer().score(1)
    run.rollout(3, at=20).answer().reach(Phase.RUNNING).step_in("say", "Hurry.", is_delivered=False)
    for task, line in ((4, "make test"), (5, "git push")):
        held = run.rollout(task, at=18 + task).say(tool_conversation()[1], command(line))
        held.reach(Phase.RUNNING, f'awaits approval: bash {{"command":"{line}"}}')
    return run.commit()


@pytest.mark.parametrize(
    ("size", "theme", "keys"),
    [((80, 24), "dark", "GMGo on"), ((120, 40), "light", "g\r")],
    ids=["dashboard", "trace"],
)
def test_picture(looks_the_same, steered, size, theme, keys):
    async def prepare(pilot):
        await settle(pilot)
        await paste(pilot, keys)

    assert looks_the_same(steered.folder, size, theme, prepare)


async def test_held_rows_are_counted_filtered_and_reached_with_one_key(steered):
    async with opened(steered) as pilot:
        assert "2 awaiting approval" in lines(pilot)[1] and "A approve (2)" in lines(pilot)[-1]
        assert "1 steered" in lines(pilot)[1] and "unsteered 0.500" in lines(pilot)[2]
        await paste(pilot, "gA")
        # No engine gives the call, so nothing has been seen and nothing can be allowed.
        assert "Allow this call of rollout 4-0?" in text(pilot) and "does not answer" in text(pilot)
        await paste(pilot, "y")
        assert "Allow this call" in text(pilot)
        await paste(pilot, "\x1b")
        assert cursor(pilot) == "4-0"
        for term, kept in (("is:steered", ["0-0"]), ("phase:held", ["4-0", "5-0"])):
            await paste(pilot, f"/{term}")
            assert names(pilot) == kept
            await paste(pilot, "\x1b")
        steered.crash()
        await settle(pilot)
        assert "approv" not in text(pilot)


async def test_a_review_keeps_what_the_agent_was_told_and_hides_the_shell_and_the_finish(new_run):
    run = new_run(2)
    stepped_into(run.rollout(0)).score(1, "finished_by_user")
    run.rollout(1).reach(Phase.RUNNING, "awaits approval: bash ls")
    async with opened(run.commit(), (120, 60)) as pilot:
        await open_review(pilot.app.screen)
        await paste(pilot, "A")
        shown = text(pilot)
        assert "0 of 1 labelled" in shown and "said by ada" in shown and "Delete nothing." in shown
        assert not any(word in shown for word in ("1 passed", "finish", "approv", "Allow this"))
