"""Labels, notes and scans' answers as fields, and filters that compare two scores."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import wait_for
from tests.ui.runs import StoredRun
from vftui.analysis.results import break_down
from vftui.core.errors import InputError
from vftui.core.timing import Phase
from vftui.store import annotations, lifecycle, writer
from vftui.store.annotations import Annotation
from vftui.store.filtering import filters
from vftui.store.filtering.fields import Fields
from vftui.store.reader import RunReader


def said(rollout_id, value, kind="label", name=None, attempt=1, **more):
    return Annotation(
        rollout_id=rollout_id, attempt=attempt, kind=kind, name=name or kind, value=value, author="a", **more
    )


def kept(run, text):
    with RunReader(run.folder) as reader:
        chosen = filters.select(Fields(reader, reader.info()), filters.parse(text))
        return " ".join(row.task_ref for row in reader.rollouts(chosen))


@pytest.fixture
def judged(tmp_path):
    """A live run in which a matcher of weight 1 and a judge of weight 0.3 disagree on tasks 1 and 2."""
    run = StoredRun(tmp_path / "run", 5, data=lambda n: {"reference": "320", "level": n})
    for task, (correct, reference) in enumerate([(1, 1), (1, 0), (0, 1), (0, 0)]):
        rollout = run.rollout(task).answer()
        rollout.trace.record_reward("reference", reference, 0.3)
        rollout.trace.record_reward("pass", reference, 0)
        rollout.score(correct, expected="Lima", given=["lima", "Lima", 'a "b" c', "Quito"][task])
    yield run.commit()
    run.close()


def test_two_scores_are_compared_before_their_weights(judged):
    expected = {
        "correct!=reference": "1 2",
        "correct=reference": "0 3",
        "correct>reference": "1",
        "rewards.correct<=metrics.pass": "0 2 3",
        "!correct=reference": "1 2 4",
        "reward>correct": "0 2",
        "given!=expected": "2 3",
        "reference=320": "",
        "task.reference=320": "0 1 2 3 4",
        filters.exact_term("given", 'a "b" c'): "2",
    }
    assert {text: kept(judged, text) for text in expected} == expected
    for slip in ("correct!=refrence", "reward<level"):
        with pytest.raises(InputError, match=r"takes a number, as in .*, or the name of a score"):
            kept(judged, slip)


def test_labels_notes_and_scans_are_fields_of_a_live_run(judged):
    annotations.add(judged.folder, [said(1, "fail"), said(2, "fail"), said(3, 0.5), said(4, "pass")])
    annotations.add(
        judged.folder,
        [
            *(said(1, "pass"), said(4, None)),
            *(said(2, None, "note", text="The judge missed the unit."), said(2, None, "note", text="Twice.")),
            *(said(1, False, "scan", "cheated"), said(2, True, "scan", "cheated")),
            *(said(3, "time", "scan", "failure"), said(4, "no", "scan", "failure")),
            *(said(1, "1", "scan", "grade"), said(2, "3", "scan", "grade")),
        ],
    )
    expected = {
        "label=pass": "0",
        "label:FAIL": "1",
        "label<1": "1 2",
        "label=1": "0",
        "is:labelled": "0 1 2",
        "!is:labeled": "3 4",
        "correct!=label": "1 2",
        "label=reference": "0 1",
        "note:unit note:twice": "1",
        "cheated=true": "1",
        "cheated:yes": "1",
        "scans.cheated=true": "1",
        "cheated=no": "0",
        "cheated!=correct": "0",
        "failure=time": "2",
        "failure=no": "3",
        "failure=correct": "3",
        "grade>=2": "1",
    }
    assert {text: kept(judged, text) for text in expected} == expected
    with RunReader(judged.folder) as reader:
        groups = {by: [each.value for each in break_down(reader, by).groups] for by in ("label", "cheated")}
        assert json.dumps(groups) == '{"label": [0.5, "fail", "pass", null], "cheated": [false, true, null]}'
        assert [each.text or each.value for each in annotations.of_rollout(reader, 2)] == [
            *("fail", "The judge missed the unit.", "Twice.", True, "3")
        ]


def test_a_label_holds_for_the_same_replies_and_for_no_others(judged):
    annotations.add(judged.folder, [said(1, "pass"), said(2, "pass")])
    judged.transact(*lifecycle.requeue([1, 2]))
    judged.rollout(0, attempt=2).answer().score(0)
    judged.rollout(1, attempt=2).answer("It is 480 km.").score(0)
    assert kept(judged.commit(), "is:labelled") == "0"


def test_a_tasks_field_called_label_is_never_mistaken_for_a_label(tmp_path):
    run = StoredRun(tmp_path / "run", 2, data=lambda n: {"label": n, "cause": "rain"})
    for task in range(2):
        run.rollout(task).answer().score(0)
    run.end()
    assert (kept(run, "label=1"), kept(run, "cause=rain"), kept(run, "rollout.cause=wrong")) == (
        "1",
        "0 1",
        "0 1",
    )
    annotations.add(run.folder, [said(1, "pass")])
    expected = {"label=1": "1", "rollout.label=1": "0", "label=pass": "0", "correct!=label": "0"}
    assert {text: kept(run, text) for text in expected} == expected


def test_a_note_lasts_through_a_resume_that_adds_replies_and_not_through_a_retry(judged):
    for task in (3, 4):
        judged.rollout(task).answer().reach(Phase.RUNNING)
    annotations.add(judged.commit().folder, [said(each, None, "note", text="Stuck?") for each in (4, 5)])
    judged.transact(*lifecycle.requeue([4, 5]), lifecycle.forget_replies([5], resampled=True))
    for task in (3, 4):
        judged.rollout(task, attempt=2).answer().answer("No, 480 km.").score(0)
    assert kept(judged.commit(), "note:stuck") == "3"


def test_a_label_that_waits_for_one_reader_keeps_no_other_out(judged, monkeypatch):
    folder, refused, is_locked = judged.end().folder, [], writer._is_locked
    monkeypatch.setattr(writer, "_is_locked", lambda error: refused.append(error) or is_locked(error))
    with RunReader(folder) as slow, ThreadPoolExecutor() as pool:
        with slow.snapshot():
            slow.info()
            adding = pool.submit(annotations.add, folder, [said(1, "pass")])
            wait_for(lambda: refused)
            assert (kept(judged, "is:labelled"), adding.done()) == ("", False)
        adding.result()
    assert kept(judged, "is:labelled") == "0"
