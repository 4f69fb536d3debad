"""The dashboard's filter, sort, list of errors and preview."""

import json
import re

import pytest

from tests.in_process import run_in_process
from tests.ui.driving import cursor, lines, names, opened, paste, settle, text, type_slowly
from tests.ui.runs import Clock
from vftui.core.errors import InputError
from vftui.core.messages import AssistantMessage, UserMessage
from vftui.core.timing import Phase
from vftui.store import lifecycle
from vftui.store.filtering.filters import Sort, as_typed, parse
from vftui.ui.dashboard.preview import Preview
from vftui.ui.dashboard.rows import RowView, TableQuery
from vftui.ui.watched_run import WatchedRun

WIDE = (140, 40)
MATCHES = {
    "phase:error": "1-0 1-1",
    "PHASE:s": "0-0 0-1 2-0 3-0 5-0",
    "phase:failed": "0-1",
    "phase:Fail": "0-1",
    "phase:pa": "0-0 2-0",
    "phase=passed": "0-0 2-0",
    "phase:scored": "",
    "reward<1": "0-1",
    "reward>=1": "0-0 2-0",
    "reward!=1": "0-1",
    "correct=0": "0-1",
    "stop:max_turns": "0-1",
    "phase:success !stop:max_turns": "0-0 2-0",
    "phase:success stop!=max_turns": "0-0 2-0",
    "error:sandbox": "1-0",
    "error=Error": "",
    "in:setup": "1-1",
    "task:1": "1-0 1-1",
    "is:failed": "0-1 1-0 1-1",
    "is:truncated": "0-1",
    "is:active time<7": "4-1 5-0 5-1",
    "turns>1": "0-0",
    "cost>$0.002": "0-0",
    "arithmetic": "0-0",
    "arithm": "0-0",
    '"four hours" !480 phase:success': "0-0 2-0",
    '"hours four"': "",
    "clone": "1-1",
    "429": "4-1",
    "task:0 reward< ! phase:": "0-0 0-1",
    "https://example.test/a?b=c [/x] * NEAR( '": "",
}


async def followed(run):
    watched = WatchedRun(run.folder, Clock())
    await watched.catch_up()
    return watched, RowView(watched)


def listed(view):
    return " ".join(view[index].name for index in range(len(view)))


async def typed(pilot, *keys):
    await pilot.press(*keys)
    await settle(pilot)


async def test_what_each_filter_keeps(every_phase):
    watched, view = await followed(every_phase)
    kept = {}
    for typed_in in MATCHES:
        await view.read(TableQuery(as_typed(typed_in)))
        kept[typed_in] = view.problem or listed(view)
    watched.close()
    view.close()
    assert kept == MATCHES


async def test_a_filter_on_a_tasks_own_field(tmp_path, endpoint):
    rows = [
        {"subject": "Math", "level": 1, "hard": True, "my topic": "x", "分類": "多言語"},
        {"subject": "mathematics", "level": 10, "hard": False, "about": {"sub_level": 1, "time": "old"}},
    ]
    data = tmp_path / "rows.json"
    data.write_text(json.dumps([row | {"prompt": f"p{n}", "answer": "a"} for n, row in enumerate(rows)]))
    endpoint.script = "a"
    watched, view = await followed(
        await run_in_process(tmp_path, endpoint, taskset={"id": "dataset", "path": str(data)})
    )
    expected = {
        "subject:math": "0-0",
        "!subject:math": "1-0",
        "level:1": "0-0",
        "about.sub_level:1": "1-0",
        "hard:false": "1-0",
        "task.time:old": "1-0",
        '"my topic:x"': "0-0",
        "分類:多言語": "0-0",
        "other:math": "",
        "%:%": "",
        "zz\0'\udc80:\0": "",
    }
    kept = {}
    for typed_in in expected:
        await view.read(TableQuery(parse(typed_in)))
        kept[typed_in] = view.problem or listed(view)
    watched.close()
    view.close()
    assert kept == expected


@pytest.mark.parametrize(
    ("term", "advice"),
    [("phase:eror", "one of pending"), ("reward<1x", "a number"), ("is:odd", "failed"), ("stop<1", "a word")],
)
def test_a_wrong_term_says_what_it_takes(term, advice):
    with pytest.raises(InputError, match=advice):
        parse(term)


async def test_a_view_keeps_its_filter_and_order_as_rows_change(every_phase):
    watched, view = await followed(every_phase)
    await view.read(TableQuery(parse("is:failed"), sort=Sort("reward", descending=True)))
    assert listed(view) == "0-1 1-0 1-1"
    every_phase.transact(*lifecycle.requeue([3]))
    every_phase.rollout(6, 0, at=25).answer().score(0.5)
    every_phase.commit()
    await watched.catch_up()
    await view.read(view.query)
    assert listed(view) == "6-0 0-1 1-1"
    # Rollout 1 is not in the view, and would stand first.
    assert [view.neighbour(1, step, False) for step in (-1, 1)] == [None, 13]
    assert [view.neighbour(2, step, True) for step in (-1, 1)] == [13, 4]
    await view.read(TableQuery())
    assert [view.neighbour(2, 1, failures) for failures in (False, True)] == [4, 4]
    assert [view.neighbour(4, 1, failures) for failures in (False, True)] == [3, 13]
    watched.close()
    view.close()


async def test_filtering_as_you_type(every_phase):
    async with opened(every_phase) as pilot:
        await paste(pilot, "/phase:e")
        assert names(pilot) == ["1-0", "1-1"] and "2 of 16" in text(pilot)
        await typed(pilot, "x")
        assert not names(pilot) and "phase is one of" in text(pilot) and "0 of 16" in text(pilot)
        await typed(pilot, "backspace")
        await typed(pilot, "down")
        assert cursor(pilot) == "1-1"
        await typed(pilot, "enter", "k")
        assert cursor(pilot) == "1-0"
        await typed(pilot, "/", " ", "q", "z")
        assert "No rollout matches" in text(pilot) and "0 of 16" in text(pilot)
        await typed(pilot, "enter", "enter", "r", "x", "escape")
        assert len(names(pilot)) == 13 and "of 16" not in text(pilot)


@pytest.mark.parametrize("type_in", [paste, type_slowly])
async def test_the_cursor_keeps_its_rollout_through_a_filters_first_letters(every_phase, type_in):
    async with opened(every_phase) as pilot:
        await paste(pilot, "gjjj")
        assert cursor(pilot) == "1-1"
        await type_in(pilot, "/phase:error")
        assert names(pilot) == ["1-0", "1-1"] and cursor(pilot) == "1-1"


async def test_a_mistyped_score_is_pointed_out(every_phase):
    async with opened(every_phase) as pilot:
        await paste(pilot, "/corect=0")
        await typed(pilot, "enter")
        assert "No rollout has a score or a field 'corect'. Did you mean 'correct'?" in text(pilot)
        assert "esc clear" in lines(pilot)[-1] and not names(pilot)
        await typed(pilot, "/", "ctrl+u")
        await paste(pilot, "correct=0 Reward<1")
        assert names(pilot) == ["0-1"] and "No rollout has" not in text(pilot)


async def test_a_filter_on_a_score_that_comes_later_starts_to_match(new_run):
    run = new_run(2)
    run.rollout(0).answer().score(1)
    async with opened(run.commit()) as pilot:
        await paste(pilot, "/style>0\r")
        assert "a field 'style'" in text(pilot)
        run.rollout(1).answer().score(1, name="style")
        run.commit()
        await settle(pilot)
        assert names(pilot) == ["1-0"] and "a field 'style'" not in text(pilot)


async def test_an_error_kind_becomes_the_filter(every_phase):
    async with opened(every_phase) as pilot:
        await typed(pilot, "e")
        assert "1  SandboxError in boot" in text(pilot)
        await typed(pilot, "j", "enter")
        assert names(pilot) == ["1-1"] and "error=TaskError in=setup" in text(pilot)
        await typed(pilot, "escape")
        assert cursor(pilot) == "1-1" and len(names(pilot)) == 13


async def test_sorting_by_key_and_by_click(every_phase):
    async with opened(every_phase) as pilot:
        await typed(pilot, "s", "j", "enter")
        assert names(pilot)[:3] == ["0-1", "0-0", "2-0"] and "result↑" in text(pilot)
        await typed(pilot, "S")
        assert names(pilot)[:3] == ["0-0", "2-0", "0-1"] and cursor(pilot) == "0-0"
        [heading] = [line for line in lines(pilot) if "result↓" in line]
        await pilot.click("RolloutTable", offset=(heading.index("turns"), 0))
        await settle(pilot)
        assert "turns↓" in text(pilot) and names(pilot)[:4] == ["0-0", "0-1", "2-0", "3-0"]
        await typed(pilot, "s", "home", "enter")
        assert names(pilot)[:3] == ["0-0", "0-1", "1-0"] and not re.search("[↑↓]", text(pilot))


async def test_a_trace_steps_through_the_filtered_rows_and_the_cursor_follows(every_phase):
    async with opened(every_phase) as pilot:
        await paste(pilot, "/reward=1")
        await typed(pilot, "enter", "enter")
        await typed(pilot, "]")
        await typed(pilot, "escape")
        assert cursor(pilot) == "2-0"


async def test_the_preview_follows_the_cursor_and_goes_first_when_narrow(every_phase):
    async with opened(every_phase, WIDE) as pilot:
        assert "task 0 · rollout 0" in text(pilot) and "→ python" in text(pilot) and "turns" in text(pilot)
        await typed(pilot, "j")
        assert re.search(r"expected +320.*\n.*given +480", text(pilot))
        await typed(pilot, "v")
        assert "task 0" not in text(pilot)
        await typed(pilot, "v", "j")
        assert "SandboxError in boot" in text(pilot)
    async with opened(every_phase, (110, 30)) as pilot:
        assert not pilot.app.screen.query_one(Preview).display and "in/out" in text(pilot)
        await pilot.click("KeyBar", offset=(lines(pilot)[-1].index("filter"), 0))
        await settle(pilot)
        assert "16 of 16" in text(pilot)


async def test_foreign_text_stays_text(new_run):
    odd = "[/b][@click=app.quit]\x1b]0;t\x07"
    run = new_run(2, settings={"sampling": {odd: odd}})
    run.rollout(0).say(UserMessage(content=odd), AssistantMessage(content="x" * 5_000_000 + odd)).score(
        1, name=odd
    )
    run.rollout(1).fail(Phase.SETUP, odd, kind=odd)
    async with opened(run.commit(), WIDE) as pilot:
        for keys in (["g"], ["j"], ["s"], ["escape", "i"], ["escape", "e"], ["enter"]):
            await typed(pilot, *keys)
            assert "[/b][@click" in text(pilot) and "\x1b" not in text(pilot), keys
        assert names(pilot) == ["1-0"]
