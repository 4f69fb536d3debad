"""`vftui agree`. tests/real/analysis/test_corrected_mean.py has ppi-python, and the longer simulation."""

import json
import random

import pytest

from tests.analysis.labels.judged import simulate, sums_of
from tests.ui.runs import StoredRun
from vftui.analysis.labels.annotating import label_for
from vftui.analysis.labels.measures import Confusion, corrected_mean
from vftui.analysis.labels.sample import draw
from vftui.store import annotations
from vftui.store.annotations import Annotation
from vftui.store.reader import RunReader


def label(folder, values):
    with RunReader(folder) as reader:
        annotations.add(folder, [label_for(row, values[row.id]) for row in reader.rollouts_by_id(values)])


def truth(ids):
    return {each: "fail" if each % 2 else "pass" for each in ids}


@pytest.fixture
def lenient(stored):
    """The rollouts with even ids are right. The judge also passes half of the others."""
    return stored("run", [({"n": n}, [float(n % 4 != 1)]) for n in range(1, 61)])


@pytest.fixture
def agree(vftui):
    return lambda *arguments, run="run": json.loads(vftui("agree", run, "--json", *arguments))


def test_kappa_and_the_rates_are_those_of_statsmodels():
    from statsmodels.stats.inter_rater import cohens_kappa
    from statsmodels.stats.proportion import proportion_confint

    draw = random.Random(0)
    for _ in range(30):
        tp, fn, fp, tn = own = Confusion(*(draw.randrange(least, 40) for least in (1, 0, 0, 1)))
        assert own.kappa == pytest.approx(cohens_kappa([[tp, fn], [fp, tn]], return_results=False))
        assert own.true_positive_rate.ci95 == pytest.approx(proportion_confint(tp, tp + fn, method="wilson"))
        assert own.true_negative_rate.ci95 == pytest.approx(proportion_confint(tn, tn + fp, method="wilson"))
    assert [Confusion(*cells).kappa for cells in ((5, 0, 0, 0), (0, 0, 0, 0), (5, 0, 2, 0))] == [
        None,
        None,
        0,
    ]


def test_the_interval_holds_the_truth_under_a_lenient_judge():
    draw = random.Random(0)
    intervals = [simulate(draw, 0.6, 0.4, 0.02, 50, rollouts=400).ci95 for _ in range(500)]
    assert sum(low <= 0.6 <= high for low, high in intervals) >= 0.93 * 500


def test_a_sample_with_no_disagreement_leaves_room_for_some():
    scores = [1.0, 0.0] * 50_000
    low, high = corrected_mean(scores[:20], scores[:20], sums_of(scores)).ci95
    assert low < 0.4 and high > 0.6
    perfect = corrected_mean([1.0] * 20, [1.0] * 20, sums_of([1.0] * 999))
    assert perfect.mean == 1 and perfect.ci95[0] < 0.85 and perfect.ci95[1] == 1
    assert corrected_mean([7.0] * 20, [7.0] * 20, sums_of([7.0] * 99)).ci95 is None


def test_labels_picked_by_interest_give_a_matrix_and_no_corrected_mean(lenient, agree, vftui):
    assert agree()["n"] == 0 and agree()["kappa"] is None
    before = vftui("report", "run", "--json")
    label(lenient, truth(range(1, 21)))
    found = agree()
    assert (found["n"], found["kappa"], found["random_labels"], found["corrected"]) == (20, 0.5, 0, None)
    assert list(found["confusion"].values()) == [10, 0, 5, 5] and "random sample" in found["not_corrected"]
    assert [each["rollout"] for each in found["disagreements"]] == ["2-0", "6-0", "10-0", "14-0", "18-0"]
    shown = vftui("agree", "run")
    assert "reward, rewards.correct" in shown and shown.splitlines()[3:6] == [
        "lenient   passed 5 of the 10 labelled fail",
        "          2-0  6-0  10-0  14-0  18-0",
        "strict    failed 0 of the 10 labelled pass",
    ]
    assert json.loads(vftui("report", "run", "--json"))["reward"] == json.loads(before)["reward"]


def test_only_the_labelled_start_of_the_sample_corrects_the_mean(lenient, agree):
    ids = draw(lenient, 30)
    label(lenient, truth(ids[:20]))
    corrected = agree()["corrected"]
    assert corrected["labels"] == 20 and corrected["ci95"][0] < 0.5 < corrected["ci95"][1]
    assert corrected["mean"] < agree()["mean"] == 0.75

    label(lenient, dict.fromkeys([ids[25], *({*range(1, 61)} - {*ids})], "fail"))
    found = agree()
    assert (found["n"], found["corrected"]) == (51, corrected) and "skipped" in found["remarks"][0]
    filtered = agree("--where", "label:fail")
    assert (
        30 < filtered["n"] < 51 and filtered["corrected"] is None and "--where" in filtered["not_corrected"]
    )

    label(lenient, {ids[3]: None})
    assert agree()["corrected"] is None and f"{ids[3] - 1}-0" in agree()["not_corrected"]


def test_rollouts_scored_after_a_review_must_have_their_share_of_it(tmp_path, agree):
    run, path = StoredRun(tmp_path / "run", 80), str(tmp_path / "run")
    for task in range(30):
        run.rollout(task).answer().score(1)
    early = draw(run.commit().folder, 20)
    label(run.folder, dict.fromkeys(early, "pass"))
    assert agree(run=path)["corrected"]["mean"] == 1
    for task in range(30, 80):
        run.rollout(task).answer().score(1)
    run.end()
    assert agree(run=path)["corrected"] is None and "scored after" in agree(run=path)["not_corrected"]

    late = set(draw(run.folder)) - set(early)
    assert 0 < len(late) < 20
    label(run.folder, dict.fromkeys(late, "fail"))
    found = agree(run=path)
    assert found["corrected"]["ci95"][0] < 30 / 80 < found["corrected"]["ci95"][1] and not found["remarks"]


def test_many_rollouts_of_few_tasks_widen_the_interval(stored, agree):
    widths = []
    for name, tasks, each in (("many", 40, 1), ("few", 4, 10)):
        folder = stored(name, [({"n": n}, [n % 2] * each) for n in range(tasks)])
        label(folder, {n: (n - 1) // each % 2 for n in draw(folder, 40)})
        low, high = agree(run=name)["corrected"]["ci95"]
        widths.append(high - low)
    assert widths[0] < 0.35 and widths[1] > 0.8


def test_graded_scores_and_labels_pass_from_the_threshold(stored, agree, vftui):
    scores = [n / 20 for n in range(20)]
    folder = stored("run", [({"s": s}, [s]) for s in scores], settings={"pass_threshold": 0.5})
    label(folder, {n: scores[n - 1] * 0.8 for n in draw(folder)})
    found = agree()
    assert list(found["confusion"].values()) == [7, 0, 3, 10] and found["passes_from"] == 0.5
    assert found["correlation"] == pytest.approx(1) and found["corrected"]["mean"] == pytest.approx(0.38)
    assert list(agree("--pass-threshold", "0.7")["confusion"].values()) == [2, 0, 4, 14]
    assert "a score passes from 0.5" in vftui("agree", "run")
    label(folder, {1: "pass", 2: 5})
    assert "mix" in agree()["not_corrected"]


def test_each_reward_before_its_weight_and_each_verdict_is_checked(tmp_path, agree):
    run = StoredRun(tmp_path / "run", 14)
    for task in range(14):
        rollout = run.rollout(task).answer()
        rollout.trace.record_reward("style", task % 2, weight=0.25)
        rollout.trace.record_metrics({"second_judge": 1 - task % 2, "words": task})
        rollout.score(1)
    label(run.end().folder, truth(draw(run.folder)))
    answers = [("right", n, n % 2 == 0) for n in range(1, 13)] + [("kind", 1, "slip"), ("grade", 1, 7)]
    annotations.add(
        run.folder,
        [
            Annotation(rollout_id=n, attempt=1, kind="scan", name=k, value=v, author="m")
            for k, n, v in answers
        ],
    )
    scores = agree(run=str(run.folder.path))["scores"]
    assert {each["name"]: each["kappa"] for each in scores} == {
        "reward": 0,
        "rewards.correct": 0,
        "rewards.style": 1,
        "metrics.second_judge": -1,
        "scans.right": 1,
    }
    assert "no answer for 2" in scores[-1]["not_corrected"]


def test_evals_share_a_kappa_but_never_a_mean(tmp_path, agree, vftui):
    run, path = StoredRun(tmp_path / "run", 15, evals=[{"model": "a"}, {"model": "b"}]), str(tmp_path / "run")
    for task in range(15):
        run.rollout(task).answer().score(1)
        run.rollout(task, eval_id=2).answer().score(0)
    label(run.end().folder, {n: "pass" if n <= 15 else "fail" for n in draw(run.folder)})
    found = agree(run=path)
    assert (found["n"], found["kappa"], found["mean"], found["corrected"]) == (30, 1, None, None)
    assert [(each["eval"], each["kappa"], each["corrected"]["mean"]) for each in found["evals"]] == [
        ("a", None, 1),
        ("b", None, 0),
    ]
    assert agree(run=f"{path}:b") == found["evals"][1] and "undefined" in vftui("agree", f"{path}:b")


def test_a_sample_of_passes_alone_does_not_claim_to_improve_on_a_perfect_judge(
    tmp_path, stored, agree, vftui
):
    drawn = draw(stored("probe", [({"n": n}, [1]) for n in range(80)]), 15)
    failed = sorted({*range(1, 81)} - {*drawn})[:10]
    folder = stored("run", [({"n": n}, [float(n + 1 not in failed)]) for n in range(80)])
    assert draw(folder, 15) == drawn
    label(folder, dict.fromkeys(drawn, "pass"))
    found = agree()
    assert (found["mean"], found["corrected"]["mean"], found["too_few_labels"]) == (0.875, 1, True)
    assert "from 15 labels, too few to improve on the mean as scored" in vftui("agree", "run")
    vftui("export", "run", "-o", "run.html")
    page = (tmp_path / "run.html").read_text()
    assert "too few labels" in page and "Checked against labels" not in page


def test_few_labels_that_rule_out_the_plain_mean_do_correct_it(stored, agree):
    folder = stored("run", [({"n": n}, [1]) for n in range(80)])
    label(folder, dict.fromkeys(draw(folder, 15), "fail"))
    assert (agree()["corrected"]["mean"], agree()["too_few_labels"]) == (0, False)


def test_several_evals_get_one_count_and_a_line_each_in_the_text_and_the_report(tmp_path, agree, vftui):
    run, path = StoredRun(tmp_path / "run", 40, evals=[{"model": "a"}, {"model": "b"}]), str(tmp_path / "run")
    for task in range(40):
        run.rollout(task).answer().score(1)
        run.rollout(task, eval_id=2).answer().score(1)
    folder, page = run.end().folder, tmp_path / "run.html"
    vftui("export", path, "-o", str(page))
    assert 'id="labels"' not in page.read_text()
    label(folder, {n: "fail" if n <= 20 else "pass" for n in draw(folder, 60)})
    assert "1.000  too few labels" in vftui("agree", path)
    label(folder, {n: "fail" if n <= 20 else "pass" for n in draw(folder, 80)})
    lines = [" ".join(line.split()) for line in vftui("agree", path).splitlines()]
    assert lines[3] == "lenient passed 20 of the 20 labelled fail" and len(lines) < 17
    assert (
        lines[9].startswith("a 20/20 0/20 1.000 0.500 [")
        and lines[10] == "b 0/0 0/40 1.000 1.000 [0.891, 1.000]"
    )
    vftui("export", path, "-o", str(page))
    top, _, section = page.read_text().partition('id="labels"')
    assert "Checked against labels, the scoring passed 20 of the 20 labelled fail" in top
    assert "0.500 [" in section.partition("</section>")[0] and str(tmp_path) not in section
    assert "The scores may be too high." in top
    [warning] = json.loads(vftui("table", path, "--json"))["warnings"]
    assert "the scores may be too high" in warning and "passed 20 of the 20 labelled fail" in warning
    vftui("export", path, "--where", "label:fail", "-o", str(page))
    assert "No mean is corrected under a filter." in page.read_text()


def test_labels_on_every_rollout_are_never_too_few(stored, agree):
    folder = stored("run", [({"n": n}, [float(n > 2)]) for n in range(1, 21)])
    label(folder, {n: "pass" if n > 2 else "fail" for n in draw(folder, 20)})
    found = agree()
    assert not found["too_few_labels"] and found["corrected"]["mean"] == pytest.approx(0.9)
