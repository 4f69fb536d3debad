import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from tests.ui.driving import lines, opened, row_strip, settle, strips, text, until
from vftui.core.messages import AssistantMessage, ToolCall, ToolMessage, UserMessage
from vftui.core.text import clean, to_json_text
from vftui.core.timing import Phase
from vftui.ui.wrapping import wrapped

HOSTILE = "[/b][@click=app.quit]\x1b]0;x\x07\x9b\u202e[b x"
INERT = "[/b][@click=app.quit]␛]0;x␇��[b x"


async def test_a_live_trace_is_followed_unless_the_reader_scrolls_up(new_run):
    run = new_run(1)
    rollout = run.rollout(0).answer("step\n" * 40 + "first").reach(Phase.RUNNING)

    async def grow(reply):
        rollout.say(UserMessage(content="go on"), AssistantMessage(content=reply))
        run.commit()
        await settle(pilot)

    run.commit()
    async with opened(run) as pilot:
        await pilot.press("enter")
        await grow("second")
        assert "second" in text(pilot)
        await pilot.press("k")
        before = [line[:-1] for line in lines(pilot)[2:]]
        await grow("third")
        assert [line[:-1] for line in lines(pilot)[2:]] == before
        await pilot.press("G")
        rollout.score(0, expected="320", given=None)
        await grow("fourth")
        assert re.search(r"reward 0\.00 +expected 320 +given \(nothing\)", lines(pilot)[1])
        assert re.search(r"fourth.*scores.*correct +0\.00", text(pilot), re.DOTALL)
        await pilot.press("escape")
        assert "success" in row_strip(pilot, "0-0").text


async def test_a_branch_says_where_it_left(new_run):
    run = new_run(1)
    run.rollout(0).answer().say(AssistantMessage(content="again"), parent=0).score(1)
    async with opened(run.end()) as pilot:
        await pilot.press("enter")
        await settle(pilot)
        assert re.search(r"user +#1.*continues from #1\s+assistant +#3", text(pilot), re.DOTALL)


async def test_a_5_mb_message_can_be_read_from_end_to_end(new_run):
    run = new_run(1)
    run.rollout(0).answer("opening " + "many words " * 460_000 + "closing").score(1)
    async with opened(run.end()) as pilot:
        await pilot.press("enter")
        await settle(pilot)
        assert "opening many words" in text(pilot)
        await pilot.press("G")
        assert "closing" in text(pilot)
        await pilot.press("g")
        await pilot.resize_terminal(100, 24)
        await until(lambda: "opening" + " many words" * 8 in text(pilot))


async def test_foreign_text_is_inert_on_every_screen(new_run):
    run = new_run(2, model=HOSTILE, notices=[HOSTILE], title=HOSTILE)
    calls = [
        ToolCall(id="a", name=HOSTILE, arguments=to_json_text({HOSTILE: HOSTILE})),
        ToolCall(id="b", name="raw", arguments=HOSTILE),
    ]
    rollout = run.rollout(0).say(
        UserMessage(content=HOSTILE),
        AssistantMessage(content=HOSTILE, reasoning_content=HOSTILE, tool_calls=calls),
        ToolMessage(tool_call_id="a", content=HOSTILE),
    )
    rollout.trace.log(HOSTILE, HOSTILE)
    rollout.trace.stamp(expected=HOSTILE, **{HOSTILE: 1})
    rollout.trace.stop(HOSTILE)
    rollout.fail(Phase.SCORING, HOSTILE, HOSTILE)
    run.rollout(1, at=1).reach(Phase.RUNNING, HOSTILE)
    async with opened(run.commit(), (200, 50)) as pilot:
        for keys, times in (((), 4), (("n",), 1), (("escape", "enter"), 17)):
            await pilot.press(*keys)
            await settle(pilot)
            assert text(pilot).count(INERT) >= times
            assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text(pilot))
            styles = [segment.style for strip in strips(pilot)[:-1] for segment in strip if segment.style]
            assert not any("@click" in style.meta for style in styles)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.text("ab \n\t\r\x1b語é\u0301🙂", max_size=60), st.sampled_from([1, 300]), st.integers(2, 40))
def test_wrapping_fits_the_width_and_loses_only_spaces(piece, times, width):
    result = list(wrapped(piece * times, width))
    assert max(map(cell_len, result)) <= width
    assert "".join("".join(result).split()) == "".join(clean(piece * times).split())


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("one two three", ["one two", "three"]),
        ("a\r\n\n\tb", ["a", "", "    b"]),
        ("0123456789", ["01234567", "89"]),
        ("日本語の文章", ["日本語の", "文章"]),
    ],
)
def test_wrapping(source, expected):
    assert list(wrapped(source, 8)) == expected
