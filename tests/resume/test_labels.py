"""Annotations follow a rollout's replies through the engine, and no other replies."""

import shutil

import pytest

import vftui as vf
from tests.evals.grid import write_sums
from tests.resume.support import JUDGED, rescore, resume, start
from tests.store.test_frozen_runs import FROZEN, doubling, vftui
from vftui.analysis.labels.agreement import agreement
from vftui.analysis.labels.sample import draw
from vftui.core.errors import InputError
from vftui.store import annotations
from vftui.store.annotations import Annotation
from vftui.store.reader import RunReader
from vftui.store.run_folders.lookup import find_run


@pytest.fixture(autouse=True)
def _in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.path)


def said(run):
    return [(each["label"], each["notes"], each["scans"]) for each in vf.open_run(run).rollouts()]


def agreed(run):
    with RunReader(find_run(run)) as reader:
        return agreement(reader).to_json()


def test_annotations_follow_replies_through_a_resume_and_a_rescoring_but_not_a_retry(project, endpoint):
    endpoint.script = lambda call: "Verdict: yes" if call.model == "judge" else f"It is {call.number}."
    project.config(endpoint, taskset=write_sums(project, "sums", 12) | JUDGED)
    folder = start(project).folder
    sheet = vftui("review", "out").replace(',"","","What', ',"fail","seen","What')
    project.write("labels.csv", sheet)
    vftui("label", "out", "--from", "labels.csv")
    scan = {"kind": "scan", "name": "guessed", "value": True, "text": "No working.", "trace": 0, "node": 1}
    annotations.add(folder, [Annotation(rollout_id=1, attempt=1, author="m", **scan)])
    before, order = said("out"), draw(folder)
    assert {label for label, _, _ in before} == {"fail"} and before[0][2] and agreed("out")["corrected"]

    endpoint.script = lambda call: "Verdict: no" if call.model == "judge" else f"It is {call.number}."
    stricter = '--taskset.task.judges=[{"id": "reference", "model": "judge", "sampling": {"temperature": 0}}]'
    assert {row.attempt for row in resume(project, stricter, rerun_changed=True).rows} == {2}
    assert said("out") == before and agreed("out")["disagreements"] == []
    vftui("label", "out", "--from", "labels.csv")

    again = rescore(project)
    assert said("again") == before == said("out") and draw(again.folder) == order
    assert agreed("again")["corrected"] == agreed("out")["corrected"]

    resume(project, retry=["0-0"])
    assert said("out") == [(None, [], {}), *before[1:]] and agreed("out")["n"] == 11
    with pytest.raises(InputError, match="attempt 1 of rollout 0-0, which has other replies"):
        vftui("label", "out", "--from", "labels.csv")
    rescore(project, out="third")
    assert said("third") == said("out")


def test_the_rescoring_of_one_eval_keeps_its_labels_and_its_sample(project, endpoint):
    endpoint.script = lambda call: call.model
    project.config(endpoint, taskset=write_sums(project, "sums", 6), models=[{"model": "a"}, {"model": "b"}])
    start(project)
    for place, rollout_id in enumerate(draw(find_run("out:b"), 3)):
        with RunReader(find_run("out")) as reader:
            vftui("label", "out", reader.rollout(rollout_id).name, str(place))
    rescore(project, evals=[2])
    assert said("again") == said("out:b") and agreed("again")["random_labels"] == 3


def test_a_label_migrates_an_old_run_which_then_resumes_as_it_would_have(project, endpoint):
    endpoint.script = doubling
    shutil.copy(FROZEN / "my_tasks.py", project.path)
    flags = [f"--taskset.id={project.path}/my_tasks.py", f"--client.base-url={endpoint.url}"]
    outcomes = []
    for name in ("plain", "labelled"):
        shutil.copytree(FROZEN / "1-crashed", project.path / name)
        assert agreed(name)["n"] == 0 and project.sql("PRAGMA user_version", name) == [(1,)]
        if name == "labelled":
            vftui("label", name, "0-0", "fail")
            assert project.sql("PRAGMA user_version", name) == [(2,)]
        asked = len(endpoint.calls)
        run = resume(project, *flags, out=name)
        calls = sorted(str(call.body) for call in endpoint.calls[asked:])
        identity = project.sql("SELECT identity FROM evals", name)
        outcomes.append((calls, [row.reward for row in run.rows], run.notices, identity))
    assert outcomes[0] == outcomes[1] and len(outcomes[0][0]) == 4
    assert said("labelled")[0][0] == "fail"
