"""The corrected mean against ppi-python, and how often its interval holds the truth. `-s` prints the figures."""

import json
import random
from collections import Counter
from itertools import product

import pytest
from typer.testing import CliRunner

from tests.analysis.labels.judged import judged, simulate, sums_of
from tests.real.installs import virtualenv
from tests.real.needs import run
from tests.ui.runs import StoredRun
from vftui.analysis.labels import sample
from vftui.analysis.labels.annotating import label_for
from vftui.analysis.labels.measures import corrected_mean
from vftui.cli.main import build_app
from vftui.store import annotations
from vftui.store.reader import RunReader

RUNS = 2000
SIZES = (10, 20, 50, 100, 300)


ORACLE = """
import json, sys, numpy, ppi_py
for case in json.load(open(sys.argv[1])):
    arrays = [numpy.array(column, float) for column in case]
    low, high = ppi_py.ppi_mean_ci(*arrays, alpha=0.05)
    print(json.dumps([ppi_py.ppi_mean_pointestimate(*arrays).item(), [low.item(), high.item()]]))
"""


@pytest.fixture(scope="session")
def ppi_install():
    return virtualenv("ppi", compiled=False)


@pytest.fixture
def ppi(ppi_install, offline):
    """Gives ppi-python's mean and 95% interval for each case of labels, their scores and the other scores."""

    def estimate(cases):
        (offline / "cases.json").write_text(json.dumps(cases))
        lines = run(ppi_install / "bin" / "python", "-c", ORACLE, offline / "cases.json", cwd=offline)
        return [json.loads(line) for line in lines.splitlines()]

    return estimate


def test_the_mean_is_ppi_pythons_and_the_interval_tends_to_its(ppi):
    draw, cases, furthest = random.Random(0), [], Counter()
    for size, is_graded, _ in product((20, 100, 300, 3000), (False, True), range(10)):
        truths = [draw.random() if is_graded else float(draw.random() < 0.6) for _ in range(size * 11)]
        noisy = [min(1, truth + 0.4 * draw.random()) for truth in truths]
        scores = noisy if is_graded else judged(draw, truths, 0.4, 0.02)
        cases.append((truths[:size], scores[:size], scores[size:]))
    for (labels, scores, others), (mean, interval) in zip(cases, ppi(cases), strict=True):
        ours = corrected_mean(labels, scores, sums_of(scores + others))
        assert ours.mean == pytest.approx(mean, abs=1e-9)
        apart = (abs(a - b) for a, b in zip(ours.ci95, interval, strict=True))
        furthest[len(labels)] = max(furthest[len(labels)], *apart)
    print("The most that the intervals' ends differ by, for each number of labels:", dict(furthest))
    assert furthest[100] < 0.025 and furthest[300] < 0.01 and furthest[3000] < 0.001


def test_agree_gives_ppi_pythons_mean_for_a_reviewed_run(ppi, tmp_path):
    draw, stored = random.Random(1), StoredRun(tmp_path / "run", 600)
    truths = [draw.random() < 0.6 for _ in range(600)]
    scores = judged(draw, truths, 0.4, 0.02)
    for task, score in enumerate(scores):
        stored.rollout(task).answer().score(score)
    ids = sample.draw(stored.end().folder, 100)
    with RunReader(stored.folder) as reader:
        rows = reader.rollouts_by_id(ids)
    annotations.add(stored.folder, [label_for(row, "pass" if truths[row.id - 1] else "fail") for row in rows])
    found = json.loads(CliRunner().invoke(build_app(), ["agree", str(stored.folder.path), "--json"]).stdout)
    rest = [score for place, score in enumerate(scores, 1) if place not in ids]
    [(mean, interval)] = ppi([([truths[n - 1] for n in ids], [scores[n - 1] for n in ids], rest)])
    assert found["corrected"]["mean"] == pytest.approx(mean, abs=1e-9)
    assert found["corrected"]["ci95"] == pytest.approx(interval, abs=0.02)


@pytest.mark.parametrize(
    ("rate", "lenient", "strict", "each"),
    [
        (0.6, 0.4, 0.02, 1),
        (0.1, 0.4, 0.02, 1),
        (0.9, 0.4, 0.02, 1),
        (0.6, 0.05, 0, 1),
        (0.3, 0.8, 0, 1),
        (0.6, 1, 0, 1),
        (0.6, 0.4, 0.02, 10),
    ],
)
def test_the_interval_holds_the_truth_under_a_lenient_judge(rate, lenient, strict, each):
    draw, covered, cells = random.Random(0), [], []
    for size in SIZES:
        intervals = [simulate(draw, rate, lenient, strict, size, each=each).ci95 for _ in range(RUNS)]
        covered.append(sum(low <= rate <= high for low, high in intervals) / RUNS)
        cells.append(f"{covered[-1]:.1%} ±{50 * sum(high - low for low, high in intervals) / RUNS:.0f}")
    print(f"| {rate} | {lenient} | {strict} | {each} | {' | '.join(cells)} |")
    assert min(covered) >= 0.93
