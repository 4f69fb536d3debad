"""The grid of tasks by evals, against outcomes that are written out by hand."""

import pytest

from tests.ui.ranked import grid_of, question, score
from tests.ui.runs import StoredRun
from vftui.analysis.ranking.task_grid import Kind, Outcome, read_grid

LETTERS = dict(zip(Outcome, "P~F!-.", strict=True))


@pytest.fixture
def stored(tmp_path):
    runs = []

    def make(*sizes, **options):
        runs.append(StoredRun(tmp_path / f"run-{len(runs)}", *sizes, **options))
        return runs[-1]

    yield make
    for run in runs:
        run.close()


def drawn(grid, tasks):
    return ["".join(LETTERS[outcome] for outcome in grid.outcomes(task)) for task in tasks]


def test_each_outcome_and_kind(stored):
    run = stored(9, 2, evals=grid_of("abcd"), data=question)
    mixed = (1, 0)
    score(run, 1, [1, 0, 1, 1, mixed, 0, "error", None, mixed])
    score(run, 2, [1, 0, 1, 1, mixed, "error", 1, None, 1])
    score(run, 3, [1, 0.9, 1, 0, mixed, (0, "error"), None, None, 1])
    score(run, 4, [(1, "error"), 0, 0, 0, mixed, None, None, None, 1])
    grid = read_grid([run.folder.only([number]) for number in (1, 2, 3, 4)])
    assert {kind: drawn(grid, tasks) for kind, tasks in grid.kinds.items()} == {
        Kind.DISAGREE: ["PPFF", "PPPF", "~PPP"],
        Kind.ALL_FAIL: ["FFFF", "F!F."],
        Kind.ALL_PARTLY: ["~~~~"],
        Kind.ALL_PASS: ["PPPP"],
        Kind.UNDECIDED: ["!P..", "...."],
    }
    assert list(grid.order) == [3, 2, 8, 1, 5, 4, 0, 6, 7]
    assert sorted(grid.with_errors) == [5, 6]
    assert len({id(column.task_ids) for column in grid.columns}) == 1


def test_runs_pair_by_their_tasks_and_pass_by_their_own_thresholds(stored):
    asked = [0, 1, 2, 2], [3, 2, 1]
    strict = stored(4, data=lambda n: question(asked[0][n]))
    lenient = stored(3, data=lambda n: question(asked[1][n]), settings={"pass_threshold": 0.5})
    score(strict, 1, [1, 0.5, 1, 0])
    score(lenient, 1, [0, 1, 0.5])
    folders = [run.folder.only([1]) for run in (strict, lenient)]
    grid = read_grid(folders)
    assert drawn(grid, range(4)) == ["P.", "FP", "~P", ".F"]
    assert [column.tasks_at(2) for column in grid.columns] == [[3, 4], [2]]
    assert [grid.task_of(folders[0], 4), grid.task_of(folders[1], 1), grid.task_of(folders[1], 9)] == [
        2,
        3,
        None,
    ]
