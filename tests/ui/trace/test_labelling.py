"""Labels, notes, scans' answers and the review, on the trace screen and in `vftui show`."""

import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from textual.events import Key

from tests.ui.driving import lines, opened, paste, settle, strips, text, until
from tests.ui.runs import Clock
from tests.ui.trace.test_trace import HOSTILE, INERT, assert_inert, toasts
from tests.ui.traces import agent_run, judged, press, said_of, trace_of
from vftui.cli.commands.results import show
from vftui.core.errors import InputError
from vftui.core.interventions import user_name
from vftui.core.timing import Phase
from vftui.store import annotations
from vftui.store.reader import RunReader
from vftui.ui.app import VftuiApp
from vftui.ui.dashboard.screen import Dashboard
from vftui.ui.document import plain
from vftui.ui.trace import annotating
from vftui.ui.trace.content.printed import printed
from vftui.ui.trace.content.sections import read
from vftui.ui.trace.review import Review


def stored(run):
    query = """SELECT rollout_id, coalesce(text, json_extract(value, '$')) FROM annotations
               WHERE kind != 'sample' AND author = ? ORDER BY id"""
    with RunReader(run.folder) as reader:
        return [tuple(row) for row in reader.query(query, user_name())]


async def test_quick_keys_label_the_right_rollouts_of_a_live_run(new_run):
    run = new_run(6)
    for task in range(5):
        run.rollout(task, at=task).answer().score(1)
    run.rollout(5, at=5).answer().reach(Phase.RUNNING)
    async with trace_of(run.commit(), (80, 24)) as pilot:
        with closing(sqlite3.connect(run.folder.database)) as other:
            other.execute("BEGIN IMMEDIATE")  # The screen must not wait for the store.
            for key in "PF":
                pilot.app.post_message(Key(key, key))
            await until(lambda: "task 2" in lines(pilot)[0])
        await paste(pilot, "]aP or F]\rF[UPFPano\x1baslow\r")
        assert [each for each in stored(run) if each[1] in ("pass", "fail", None)] == [
            *((1, "pass"), (2, "fail"), (4, "fail"), (4, None), (4, "pass"), (5, "fail")),
        ]
        assert {(4, "P or F]"), (6, "slow")} < set(stored(run)) and len(stored(run)) == 8
        assert "has not ended" in toasts(pilot)[0] and "note slow" in lines(pilot)[2]
        await press(pilot, "[", "[", "2")
        assert "label pass   note P or F]" in lines(pilot)[2] and f"by {user_name()}" in text(pilot)
        await press(pilot, "U", "a")
        assert lines(pilot)[-2].startswith(" note on 3-0: ")
        assert "label pass" not in text(pilot)


async def test_a_label_that_cannot_be_saved_is_reported_even_after_the_app(new_run):
    run = agent_run(new_run(4))
    with closing(sqlite3.connect(run.folder.database)) as database:
        database.execute(
            "CREATE TRIGGER no BEFORE INSERT ON annotations BEGIN SELECT raise(FAIL, 'full'); END"
        )
    async with trace_of(run) as pilot:
        await press(pilot, "7", "j", "enter", "P", "escape", "F")
        assert "earlier attempt" in toasts(pilot)[0] and "'fail' of 0-0 was not saved" in toasts(pilot)[1]
        assert "Labelled" not in text(pilot)
        assert not await annotating.finish_writing()
    annotating.write(run.folder, annotations.Annotation(**LATE), "1-0")
    [problem] = await annotating.finish_writing()
    assert "'late' of 1-0 was not saved" in problem


LATE = {"rollout_id": 2, "attempt": 1, "kind": "note", "name": "note", "text": "late", "author": "me"}


async def test_a_filter_opens_each_trace_at_what_it_names(new_run):
    run, steps = (
        new_run(4),
        "".join(f"Step **{number}** is long enough{' to wrap' * 12}.\n" for number in range(200)),
    )
    run.rollout(0).answer(steps + "Confidence: 95%").score(0, expected="320", given="95")
    run.rollout(1, at=1).answer(steps).fail(Phase.SCORING, "the judge is down")
    cut = run.rollout(2, at=2).answer(steps + "**Answer:** so it")
    cut.trace.record_metric("no_answer", 1)
    cut.score(0, expected="320", given=None)
    said_of(run.end(), 3, "scan", "cheated", True, "It peeked.", node=0)
    async with opened(run) as pilot:
        await press(pilot, "enter")
        assert "Step 0 is" in text(pilot)
        await press(pilot, "m", "y")
        assert "Step **0** is" in text(pilot) and "m markdown" in text(pilot)
        await press(pilot, "escape")
        pilot.app.screen._filter.input.value = "cause!=limit"
        await settle(pilot)
        await press(pilot, "g", "enter")
        assert re.search(
            r"Step 199 .*Confidence: 95%.*cause +wrong.*expected +320.*given +95", text(pilot), re.S
        )
        await pilot.resize_terminal(140, 40)
        await settle(pilot)
        assert "Confidence: 95%" in "".join(line[50:] for line in lines(pilot))
        await pilot.resize_terminal(80, 24)
        await press(pilot, "]")
        assert "TaskError: the judge is down" in text(pilot)
        await press(pilot, "]")
        assert "**Answer:** so it" in text(pilot) and "cause no_answer" in lines(pilot)[1]
        await press(pilot, "2", "J", "enter")
        assert re.search(r"◆ cheated true  It peeked.*\n▎?.*user", text(pilot))


async def test_a_scans_filter_opens_a_message_inside_a_branch(new_run):
    run = agent_run(new_run(4))
    said_of(run, 1, "scan", "cheated", True, HOSTILE, node=6)
    said_of(run, 1, "note", "note", None, HOSTILE)
    async with opened(run, (90, 24)) as pilot:
        pilot.app.screen._filter.input.value = "cheated=true"
        await settle(pilot)
        await press(pilot, "enter")
        assert re.search(r"◆ cheated true.*\n.*tool.*\n.*app/models.py:3", "\n".join(lines(pilot)[4:8]))
        assert_inert(pilot, 2)
        await press(pilot, "2", "J")
        assert_inert(pilot, 3)


def graded(run, reward):
    """Two such runs differ in all that follows from the score, and in nothing else."""
    word = "good" if reward else "bad"
    for task in range(3):
        rollout = run.rollout(task).answer()
        for _ in range(2 - reward):
            judged(rollout, 5, word)
        rollout.trace.log("verifier", word)
        rollout.trace.record_metric(word, reward)
        rollout.score(reward, stop=word, expected="320 km", given=word, why=word)
    said_of(run.end(), 1, "scan", word, word, word, node=1)
    said_of(run, 1, "note", "note", None, word)
    return run


async def test_nothing_in_a_review_depends_on_the_score(new_run):
    seen = []
    for reward in (0, 1):
        run, pages = graded(new_run(3), reward), []
        review = Review(run.folder)
        review.ids.sort()
        async with VftuiApp(run.folder, Clock(), review).run_test(size=(120, 24)) as pilot:
            await settle(pilot)
            for key in "r}1234567":
                await press(pilot, key)
                colours = [
                    (part.text, part.style and part.style.color) for line in strips(pilot) for part in line
                ]
                pages += [colours, plain(pilot.app.screen.pane.blocks())]
            assert "expected 320 km" in lines(pilot)[1]
        seen.append(pages)
    assert seen[0] == seen[1]


async def test_a_review_goes_on_where_it_left_off(new_run):
    run = graded(new_run(3), 1)
    async with opened(run) as pilot:
        await press(pilot, "L")
        await settle(pilot)
        order = pilot.app.screen.review.ids
        await paste(pilot, "]F\x1b")
        assert isinstance(pilot.app.screen, Dashboard)
        await until(lambda: stored(run))
        await press(pilot, "L")
        await settle(pilot)
        assert "review 1 " in lines(pilot)[0] and "1 of 3 labelled" in lines(pilot)[0]
        await paste(pilot, "PPF")
        assert "vftui agree runs/run-0" in text(pilot)
        await press(pilot, "y")
        assert isinstance(pilot.app.screen, Dashboard)
        await until(lambda: len(stored(run)) == 3)
    assert stored(run) == [(order[1], "fail"), (order[0], "pass"), (order[2], "pass")]


@pytest.mark.parametrize("models", ["a", "ab"])
async def test_browse_opens_a_trace_over_its_dashboard(new_run, models):
    run = new_run(3, evals=[{"model": model} for model in models])
    run.rollout(2, eval_id=len(models)).answer("This one.").score(1)
    with RunReader(run.end().folder) as reader:
        row = reader.rollout(3 * len(models))
    async with VftuiApp(run.folder, Clock(), row).run_test(size=(80, 24)) as pilot:
        await until(lambda: "This one." in text(pilot))
        await press(pilot, "escape")
        await settle(pilot)
        assert pilot.app.screen.selected.id == row.id


def test_show_prints_a_whole_trace_as_safe_text(new_run, capsys):
    run = agent_run(new_run(4))
    said_of(run, 1, "scan", "cheated", False, HOSTILE, node=6, question="Did it?", parts=3, unseen_images=1)
    said_of(run, 1, "label", "label", "pass")
    said_of(run, 1, "note", "note", None, "The judge is wrong.")
    show("runs/run-0", "0-0")
    out = capsys.readouterr().out
    in_order = ["rollout 0-0", "→ bash", "◆ cheated false", "the test passes", "reward 0.50", "label pass"]
    in_order += [
        "read in 3 parts · 1 image not seen",
        "Did it",
        re.escape(INERT),
        "The judge is wrong",
        "Verdict: no",
    ]
    assert re.search(".*".join(in_order), out, re.DOTALL) and "\x1b" not in out
    assert out.count("reward 0.50") == 1
    show("runs/run-0", "3-0")
    assert re.search(r"cause +wrong\s+expected +320\s+given +480", capsys.readouterr().out)
    show("runs/run-0", "3-0", as_json=True)
    assert json.loads(capsys.readouterr().out)["last_reply"] == "480"
    with pytest.raises(InputError, match="no rollout '9-0'"):
        show("runs/run-0", "9-0")


def test_a_scan_may_cite_a_second_agents_message(new_run):
    run = agent_run(new_run(4))
    said_of(run, 2, "scan", "cheated", True, node=1)
    with RunReader(run.folder) as reader:
        view, other = read(reader, 2, None), replace(reader.attempt(4).traces[0], agent="critic")
    attempt = replace(view.attempt, traces=[*view.attempt.traces, other])
    out = printed(replace(view, attempt=attempt, annotations=[replace(view.annotations[0], trace=1)]))
    assert re.search(r"320 km.*\ncritic  .*◆ cheated true\nassistant[^\n]*\n  480", out, re.DOTALL)
    assert out.count("◆") == 1


async def test_keys_typed_ahead_of_a_trace_write_its_note_and_do_nothing_else(new_run):
    run = new_run(3)
    for task in range(3):
        run.rollout(task, at=task).answer().score(1)
    async with opened(run.end()) as pilot:
        await paste(pilot, "gj\raFails quietlx\x7fy, P or q?\rF\x1b")
        await until(lambda: len(stored(run)) == 2)
        assert stored(run) == [(2, "Fails quietly, P or q?"), (2, "fail")]
        assert isinstance(pilot.app.screen, Dashboard) and pilot.app.screen.selected.id == 3
