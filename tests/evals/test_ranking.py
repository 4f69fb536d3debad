"""`vftui table`: its rows and columns, its ties against statsmodels, and its formats."""

import csv
import io
import json
import random
from collections import Counter
from itertools import combinations

import pytest
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from tests.ui.pseudo_terminal import OnTerminal
from tests.ui.runs import StoredRun
from vftui.analysis.ranking.standings import standings
from vftui.analysis.ranking.task_grid import Kind, read_grid
from vftui.core.timing import Phase
from vftui.store.run_folders.folder import RunFolder


@pytest.fixture
def store(tmp_path, monkeypatch):
    """`store(name, {model: rewards})`. A reward of None is an error, and rewards that are missing have not run."""
    monkeypatch.chdir(tmp_path)

    def build(folder, rewards, taskset=None, of_each=None, **options):
        evals = [{"model": model, "taskset": taskset, **(of_each or {}).get(model, {})} for model in rewards]
        run = StoredRun(tmp_path / "runs" / folder, max(map(len, rewards.values())), evals=evals, **options)
        for eval_id, own in enumerate(rewards.values(), 1):
            for task, reward in enumerate(own):
                rollout = run.rollout(task, eval_id=eval_id)
                rollout.fail(Phase.SETUP, "no network") if reward is None else rollout.answer().score(reward)
        run.end()

    return build


def cells(vftui, *arguments, taskset="gsm8k"):
    return {
        row["name"]: row["cells"][taskset] for row in json.loads(vftui("table", *arguments, "--json"))["rows"]
    }


@pytest.mark.parametrize("seed", range(3))
def test_ties_agree_with_mcnemars_test_and_holms_correction(store, vftui, seed):
    rng = random.Random(seed)
    rewards = {f"m{rate}": [int(rng.random() < rate) for _ in range(80)] for rate in (0.3, 0.72, 0.5, 0.7)}
    store("all", rewards)
    found, pairs = cells(vftui, "all"), list(combinations(rewards, 2))
    tables = [Counter(zip(rewards[a], rewards[b], strict=True)) for a, b in pairs]
    raw = [mcnemar([[n[0, 0], n[0, 1]], [n[1, 0], n[1, 1]]], exact=True).pvalue for n in tables]
    corrected = dict(zip(map(frozenset, pairs), multipletests(raw, method="holm")[1], strict=True))
    best, *others = found
    assert list(found) == sorted(rewards, key=lambda name: -sum(rewards[name])) and found[best]["best"]
    for name in others:
        wanted = corrected[frozenset((best, name))]
        assert (found[name]["against_best"]["p_value"], found[name]["tied_with_best"]) == (
            pytest.approx(wanted),
            wanted > 0.05,
        )
    assert {cell["standing"] for cell in found.values()} == {"best", "tied", "worse"}


@pytest.mark.parametrize(("evals", "tasks", "tables"), [(2, 10, 1000), (4, 10, 400), (6, 100, 300)])
def test_equal_models_are_seldom_told_apart(evals, tasks, tables):
    rng, claims = random.Random(0), 0
    for _ in range(tables):
        rewards = [[rng.getrandbits(1) for _ in range(tasks)] for _ in range(evals)]
        by_mean = sorted(range(evals), key=lambda at: -sum(rewards[at]))
        found = standings(
            by_mean, by_mean, lambda a, b, r=rewards: Counter(y - x for x, y in zip(r[a], r[b], strict=True))
        )
        claims += any(each.standing == "worse" for each in found.values())
    assert claims <= 0.05 * tables


def test_a_high_mean_from_errors_on_hard_tasks_or_from_a_few_tasks_does_not_lead(store, vftui):
    store(
        "all",
        {"gives up": [1] * 18 + [0] * 2 + [None] * 10, "stopped": [1] * 3, "steady": [1] * 20 + [0] * 10},
    )
    found = cells(vftui, "all")
    assert {name: (cell["standing"], cell["against_best"]["paired"]) for name, cell in found.items()} == {
        "steady": ("best", 0),
        "stopped": ("tied", 3),
        "gives up": ("tied", 20),
    }
    assert "with gives up and stopped only on the tasks that both have scored (as few as 3)" in " ".join(
        json.loads(vftui("table", "--json"))["warnings"]
    )


def test_an_eval_that_is_clearly_better_leads_though_it_has_fewer_tasks(store, vftui):
    store("all", {"long": [1, 0, 0, 0] * 20, "short": [1] * 20})
    assert {name: cell["standing"] for name, cell in cells(vftui, "all").items()} == {
        "short": "best",
        "long": "worse",
    }


def test_a_lost_race_counts_only_against_the_evals_of_that_run(store, vftui):
    store("race", {"z": [1] * 10, "a": [1, 1, 0] * 3}, of_each={"a": {"stop_reason": "beaten"}})
    store("other", {"d": [1, 0, 0] * 3})
    assert [cell["standing"] for cell in cells(vftui, "race").values()] == ["best", "worse"]
    assert {name: cell["standing"] for name, cell in cells(vftui, "race:a", "other").items()} == {
        "a": "best",
        "d": "tied",
    }


def test_rows_of_two_runs_go_by_the_whole_prompt_and_not_by_its_short_name(store, vftui):
    for taskset, end in (("x", "Be brief."), ("y", "Think.")):
        own = {
            "vary": {"system_prompt": f"You are a helpful assistant. {end}"},
            "variant": "system_prompt=You-are",
        }
        store(taskset, {"a": [1]}, taskset, of_each={"a": own})
    assert [list(row["cells"]) for row in json.loads(vftui("table", "x", "y", "--json"))["rows"]] == [
        ["x"],
        ["y"],
    ]


def test_separate_runs_share_rows_and_are_told_apart_by_their_settings_or_names(store, vftui):
    for taskset in ("x", "y"):
        store(
            f"cold-{taskset}", {"a": [1, 1], "b": [0, 0]}, taskset, settings={"sampling": {"temperature": 0}}
        )
        store(f"warm-{taskset}", {"a": [1, 0]}, taskset, settings={"sampling": {"temperature": 0.7}})
    table = json.loads(vftui("table", "cold-x", "cold-y", "warm-x", "warm-y", "cold-x:a", "--json"))
    assert [(row["name"], list(row["cells"])) for row in table["rows"]] == [
        (name, ["x", "y"]) for name in ("a (temperature=0)", "a (temperature=0.7)", "b")
    ]
    store("one", {"a": [1, 1]}, name="monday")
    store("two", {"a": [1, 0]}, name="friday")
    assert list(cells(vftui, "friday", "monday")) == ["a (monday)", "a (friday)"]


def test_an_eval_with_no_task_in_common_is_not_called_tied(store, vftui):
    store("one", {"a": [1, 1]}, data=lambda n: {"prompt": f"One {n}"})
    store("two", {"b": [1, 0]}, data=lambda n: {"prompt": f"Two {n}"})
    cell = cells(vftui, "one", "two")["b"]
    assert (cell["standing"], cell["tied_with_best"]) == ("unknown", None)
    assert "a has the highest mean. It could not be tested against 1 eval." in vftui("table", "one", "two")
    assert cells(vftui, "one", "two", "--pair-by", "idx")["b"]["standing"] == "tied"


def test_each_format_has_the_results_and_keeps_a_name_as_text(store, vftui):
    name = "=1|<b>x</b>"
    store("all", {name: [1] * 12, "b": [0] * 11 + [None]})
    header, first, second, *rest = vftui("table").splitlines()
    assert header.split() == ["model", "gsm8k", "scored", "errors", "cost", "time"]
    assert first.split() == [name, "1.000", "[0.758,", "1.000]", "★", "12/12", "0", "$0.0144", "8.2s"]
    assert second.split()[:6] == ["b", "0.000", "[0.000,", "0.259]", "11/12", "1"]
    assert f"On gsm8k, {name} is clearly the best." in rest
    rows = list(csv.DictReader(io.StringIO(vftui("table", "--format", "csv"))))
    assert [(row["model"], row["mean"], row["standing"]) for row in rows] == [
        (f"'{name}", "1.0", "best"),
        ("b", "0.0", "worse"),
    ]
    assert float(rows[1]["p_value"]) == 2 / 2**11
    for form in ("md", "html"):
        written = vftui("table", "--format", form)
        assert "0.758" in written and "<b>x" not in written and "1|<" not in written


def test_a_narrow_terminal_gets_a_table_for_each_taskset_that_fits(store, project, tmp_path):
    for taskset in ("x", "y"):
        store(taskset, {"a-model-with-a-name-that-is-rather-long": [1] * 12, "b": [0] * 12}, taskset)
    with OnTerminal(project, "table", tmp_path / "runs/x", tmp_path / "runs/y", size=(80, 24)) as terminal:
        terminal.shows(r"model +x +(scored +)?cost\s[\s\S]*model +y +(scored +)?cost\s")


def test_a_narrow_terminal_shortens_the_variants_and_keeps_the_cost(store, project, tmp_path):
    store("run", {"a-model-with-a-long-name": [1] * 12})
    store("a-second-run-that-has-a-very-long-name", {"a-model-with-a-long-name": [0] * 12})
    with OnTerminal(project, "table", *sorted((tmp_path / "runs").iterdir()), size=(80, 24)) as terminal:
        terminal.shows(r"gsm8k +cost\s[\s\S]* …\S+-long-name +0\.000 \S+ \S+ +\$")


def test_tasks_that_every_eval_failed_are_counted_as_in_the_grid(store, vftui, tmp_path):
    store("run", {"a": [1, 0, 0, 0, 0, 0], "b": [0, 0, 1, None, 0, 0], "c": [0, 0, 0, None]})
    found = json.loads(vftui("table", "run", "--json"))["failed_by_all"]
    assert found == {"gsm8k": {"tasks": 3, "examples": ["1", "4", "5"]}}
    grid = read_grid([RunFolder(tmp_path / "runs/run").only([n]) for n in (1, 2, 3)])
    assert len(grid.kinds[Kind.ALL_FAIL]) == 3
    for form in (["report", "run"], ["table", "run", "--format", "md"], ["table", "run", "--format", "html"]):
        assert "every eval failed the same 3 tasks: 1, 4, 5." in vftui(*form)
    assert "`vftui browse runs/run`" in vftui("report", "run")
    assert "every eval failed" not in vftui("table", "run", "--where", "reward<1") + vftui("table", "run:a")


def test_an_exact_tie_has_no_leader_and_its_mark_goes_to_the_cheaper_model(tmp_path, vftui):
    run = StoredRun(tmp_path / "run", 2, evals=[{"model": model} for model in ("dear", "cheap", "close")])
    for eval_id, cost, rewards in ((1, 0.02, (1, 1)), (2, 0.01, (1, 1)), (3, 0.001, (1, 0))):
        for task, reward in enumerate(rewards):
            run.rollout(task, eval_id=eval_id).answer(cost=cost).judge().score(reward)
    path = str(run.end().folder.path)
    said, best = " ".join(vftui("table", path).split()), cells(vftui, path)["cheap"]
    assert "cheap ties with dear for first place, and is not clearly better than close." in said
    assert "cost judges time" in said and "★ 2/2 0 $0.0200 $0.0008" in said and "without the judges" in said
    costs = [
        best[key] for key in ("model_cost_usd", "model_cost_usd_a_rollout", "judging_cost_usd", "cost_usd")
    ]
    assert costs == pytest.approx([0.02, 0.01, 0.0008, 0.0208])


def test_a_cost_that_is_a_lower_bound_is_explained(tmp_path, vftui):
    run = StoredRun(tmp_path / "run", 1)
    rollout = run.rollout(0).answer()
    rollout._call(None)
    rollout.score(1)
    path = str(run.end().folder.path)
    for form in ("text", "md", "html"):
        assert "≥ at least: some calls reported no usage" in " ".join(
            vftui("table", path, "--format", form).split()
        )
