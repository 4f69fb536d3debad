"""The results that SQL gives, against a tally that adds up the same rollouts one by one."""

import csv
import json
import random
import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import cache

import pytest

from tests.analysis.tally import Tally
from tests.ui.runs import StoredRun
from vftui.analysis import results
from vftui.analysis.comparing.comparison import compare_runs
from vftui.analysis.export.csv import csv_lines
from vftui.analysis.figures import Mean
from vftui.analysis.listing import listed_run
from vftui.analysis.results import SummaryFollower, break_down, summarise, summary_to_store
from vftui.core.calls import Usage
from vftui.core.errors import InputError
from vftui.core.timing import TIMED_PHASES, Phase
from vftui.store import lifecycle
from vftui.store.filtering.fields import Fields
from vftui.store.filtering.filters import parse, select
from vftui.store.queries import aggregates
from vftui.store.reader import RunReader

TASKS = 23
ODD = 'a "b".c\\ [é]'


def task_data(idx):
    return {
        "n": idx % 20,
        "subject": "ABC"[idx % 3],
        "info": {"level": str(idx % 4)},
        ODD: [True, 1, None][idx % 3],
    }


def play(run, draw, task, number, attempt=1):
    """Leave one rollout in any state."""
    rollout = run.rollout(task, number, at=draw.uniform(-5, 20), attempt=attempt)
    for _ in range(draw.randrange(3)):
        usage = Usage(
            draw.randrange(999), draw.randrange(99), draw.choice([None, 7]), cost=draw.random() / 99
        )
        usage = draw.choice([usage] * 8 + [None])
        rollout._call(usage, role=draw.choice(["agent", "agent", "judge", "user"]))
    rollout.answer(cost=draw.random() / 99 if run.is_priced or draw.random() < 0.9 else None)
    rollout.trace.nodes[0].change = draw.choice([None, "diverged"])
    rollout._recorder.save_node(0)
    for _ in range(draw.choice([0, 0, 0, 1, 2]) * run.has_interventions):
        rollout.step_in(draw.choice(["finish", "say", "shell", "allow", "deny"]), "x", draw.random() < 0.7)
    state = draw.random()
    if state < 0.1:
        rollout.fail(
            draw.choice(TIMED_PHASES), draw.choice(["no", "a\nb\nc"]), draw.choice(["E", "BlockedError"])
        )
    elif state < 0.15:
        rollout.cancel()
    elif state < 0.25:
        rollout.reach(draw.choice(TIMED_PHASES), draw.choice([None, "build", "waiting on 429"]))
    elif state < 0.95:
        rollout.trace.record_metric(draw.choice(["x", ODD]), draw.gauss(0, 1e9))
        if not run.is_binary:
            rollout.trace.record_reward(draw.choice("ab"), draw.random(), draw.choice([0, 0.3, 1]))
        stop = draw.choice(["agent_completed", "max_turns", "blocked"])
        rollout.score(draw.randint(0, 1), stop, given=draw.choice("xyz"), expected="x")
    return rollout


@pytest.fixture
def random_run(tmp_path, monkeypatch):
    # Small enough that each run takes several queries, on several threads.
    monkeypatch.setattr(results, "ROLLOUTS_A_QUERY", 16)
    monkeypatch.setattr(results, "ROLLOUTS_A_LIVE_QUERY", 6)
    made = []

    def build(seed):
        draw, rollouts = random.Random(seed), [1, 2, 5][seed % 3]
        settings = {"pass_threshold": draw.choice([0.5, 1.0])}
        run = StoredRun(tmp_path / f"run-{seed}", TASKS, rollouts, data=task_data, settings=settings)
        run.is_binary, run.is_priced, run.has_interventions = seed % 2, seed % 5, seed < 9
        made.append(run)
        for task in range(TASKS):
            for number in range(rollouts):
                rollout = play(run, draw, task, number)
                if rollout._recorder.phase is not Phase.PENDING and draw.random() < 0.2:
                    run.transact(
                        *lifecycle.requeue([rollout.id]), lifecycle.forget_replies([rollout.id], task % 2)
                    )
                    play(run, draw, task, number, attempt=2)
                if draw.random() < 0.05:
                    run.transact((lifecycle.SET_COUNTED, [(False, rollout.id)]))
        return run.commit()

    yield build
    for run in made:
        run.close()


def tallied(reader, keeps=lambda row: True):
    run, rows = reader.info(), list(filter(keeps, reader.rollouts()))
    whole = Tally.of(run, rows).summary(run)
    steered = [row for row in rows if row.counted and is_steered(reader, row)]
    whole = replace(whole, rollouts=replace(whole.rollouts, steered=len(steered)))
    if all(row.reward is None for row in steered):
        return whole
    rest = (tally := Tally.of(run, (row for row in rows if row not in steered))).summary(run)
    mean = Mean(rest.mean, rest.ci95, tally.reward_counts.total(), rest.tasks_scored)
    return replace(whole, without_steered=mean)


@cache
def _has_steering(reader, rollout_id, _seq):
    return any(each.steers for each in reader.attempt(rollout_id).trace.interventions)


def is_steered(reader, row):
    return _has_steering(reader, row.id, row.seq)


@pytest.mark.parametrize("seed", range(12))
def test_whole_filtered_and_grouped_results_equal_the_tally_to_the_last_digit(random_run, seed):
    run = random_run(seed)
    with RunReader((run.crash() if seed % 4 else run).folder) as reader:
        assert summarise(reader) == (whole := tallied(reader)) == break_down(reader, "n").whole
        listed = listed_run(run.folder)
        assert (listed.rollouts, listed.mean, listed.spend) == (whole.rollouts, whole.mean, whole.spend)
        data = {row.id: reader.task(row.task_id).data for row in reader.rollouts()}
        notes = {row.id: reader.attempt(row.id).trace.info for row in reader.rollouts()}
        filters = {
            "subject=a": lambda row: data[row.id]["subject"] == "A",
            "level>=2 !n<5": lambda row: int(data[row.id]["info"]["level"]) >= 2 and data[row.id]["n"] >= 5,
            "reward<1": lambda row: row.reward is not None and row.reward < 1,
            "given!=x": lambda row: notes[row.id].get("given") != "x",
            "is:diverged": lambda row: row.diverged,
            "!is:steered": lambda row: not is_steered(reader, row),
            "cost>0.01": lambda row: (row.spend.cost_usd or 0) > 0.01,
        }
        for text, keeps in filters.items():
            assert summarise(reader, parse(text)) == replace(tallied(reader, keeps), where=text), text
        values = {
            "subject": lambda row: data[row.id]["subject"],
            "level": lambda row: data[row.id]["info"]["level"],
            ODD: lambda row: data[row.id][ODD],
            "given": lambda row: notes[row.id].get("given"),
            "stop": lambda row: row.stop_condition,
            "truncated": lambda row: row.truncated,
            "steered": lambda row: is_steered(reader, row),
            "error.type": lambda row: row.error and row.error.type,
            f"metrics.{ODD}": lambda row: row.metrics.get(ODD),
        }
        for name, value_of in values.items():
            texts = {row.id: json.dumps(value_of(row)) for row in reader.rollouts() if row.counted}
            groups = {json.dumps(group.value): group.summary for group in break_down(reader, name).groups}
            assert groups == {
                text: tallied(reader, lambda row, text=text, texts=texts: texts.get(row.id) == text)
                for text in set(texts.values())
            }, name


@pytest.mark.parametrize("seed", range(4))
def test_following_a_run_equals_the_tally_after_every_change(random_run, seed):
    run, draw = random_run(seed), random.Random(seed)
    with RunReader(run.folder) as reader:
        follower = SummaryFollower(reader)
        for _ in range(12):
            row = draw.choice(list(reader.rollouts()))
            run.transact(*lifecycle.requeue([row.id]))
            play(run, draw, row.task_id - 1, row.number, reader.rollout(row.id).attempt)
            run.commit()
            assert follower.summary() == tallied(reader)
        assert follower.summary() is follower.summary()
        run.end()
        assert follower.summary() == tallied(reader)


@pytest.mark.long
def test_every_field_that_can_be_filtered_can_be_grouped_by(random_run):
    with RunReader(random_run(2).folder) as reader:
        fields = Fields(reader, reader.info())
        for name in (*fields.own, "subject", "info.level", "rewards.correct", "correct"):
            groups = break_down(reader, name).groups
            assert sum(group.summary.rollouts.total for group in groups) == summarise(reader).rollouts.total
            group = next((group for group in groups if group.value is not None), None)
            if group and name != "error.message":
                value = json.dumps(group.value).strip('"')
                assert summarise(reader, parse(f'{name}="{value}"')).rollouts == group.summary.rollouts, name


def test_a_stored_summary_is_used_only_while_the_run_is_as_it_was(random_run, monkeypatch):
    monkeypatch.setattr(results, "STORED_FROM_ROLLOUTS", 10)
    run = random_run(2)
    with RunReader(run.folder) as reader:
        stored = summary_to_store(reader)
        run.transact((lifecycle.SET_SUMMARY, [(stored,)]))
        assert summarise(reader) == tallied(reader)
        run.transact((lifecycle.SET_SUMMARY, [(stored.replace('"tasks_scored":', '"tasks_scored":99'),)]))
        assert summarise(reader).tasks_scored > 990
        assert summarise(reader, parse("n>=0")).tasks_scored <= TASKS
        run.transact(*lifecycle.requeue(range(1, 9)))
        assert summarise(reader) == tallied(reader)


@pytest.mark.parametrize("seed", range(3))
def test_a_comparison_pairs_each_task_with_its_own_rollouts(random_run, seed):
    """Three of the tasks are copies of others."""
    first, second = random_run(seed).end(), random_run(seed + 4).end()
    with RunReader(first.folder) as a, RunReader(second.folder) as b:
        comparison = compare_runs(a, b, parse("subject!=c"))
        pairs = list(comparison.tasks)
        for side, reader in (("a", a), ("b", b)):
            kept = {row.id for row in reader.rollouts() if row.counted and (row.task_id - 1) % 3 < 2}
            assert {
                each for pair in pairs if (own := getattr(pair, side)) for each in own.rollout_ids
            } == kept
    differences = [pair.b.mean - pair.a.mean for pair in pairs if pair.difference is not None]
    assert [pair.difference for pair in pairs if pair.difference is not None] == pytest.approx(differences)
    assert comparison.difference.mean == pytest.approx(sum(differences) / len(differences))
    assert differences[: comparison.counts["lost"]] == sorted(each for each in differences if each < 0)


def test_huge_rewards_do_not_overflow(stored):
    folder = stored("a", [({}, [1, 1]), ({}, [1, 0])])
    with closing(sqlite3.connect(folder.database)) as connection, connection:
        connection.execute("""UPDATE rollouts SET rewards = '{"correct":1e308}' WHERE reward""")
    with RunReader(folder) as reader:
        assert (summarise(reader).mean, summarise(reader).ci95) == (pytest.approx(7.5e307), None)


def test_a_pass_rate_says_when_errors_left_it_fewer_tasks(stored, vftui):
    with RunReader(stored("a", [({}, [1, 0]), ({}, [0, None])])) as reader:
        assert summarise(reader).pass_tasks == {1: 2, 2: 1}
    assert "k=2 is over the 1 task with 2 scored" in vftui("report", "a")


def test_report_export_and_compare_take_a_filter(stored, vftui):
    rows = [
        {"topic": "x", "task": "t", "expected": 1},
        {"topic": "x", "task": "u"},
        {"topic": "y", "task": "u"},
    ]
    stored("a", list(zip(rows, [[1], [0], [1]], strict=True)))
    stored("b", list(zip(rows, [[1], [1], [0]], strict=True)))
    report = json.loads(vftui("report", "a", "--where", "topic:x", "--by", "task", "--json"))
    assert (report["where"], report["reward"]["mean"], report["by"]) == ("topic:x", 0.5, "task.task")
    assert [(group["value"], group["reward"]["mean"]) for group in report["groups"]] == [("t", 1), ("u", 0)]
    assert json.loads(vftui("report", "a", "--by", "rollout.task", "--json"))["groups"][2]["value"] == "2"
    assert "topic:x" in vftui("report", "a", "--where", "topic:x")
    for form, header in (("jsonl", 0), ("csv", 1), ("atif", 0), ("verifiers", 0)):
        lines = vftui("export", "a", "--where", "is:failed", "--format", form).splitlines()
        assert len(lines) == 1 + header and "uid-1-0" in lines[-1]
    compared = json.loads(vftui("compare", "a", "b", "--where", "topic=x", "--json"))
    assert (compared["reward"]["difference"], compared["counts"]["paired"]) == (0.5, 2)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("reward <1", "no space inside a term"),
        ("reward< 1", "no space inside a term"),
        ("reward < 1", "no space inside a term"),
        ("corect<1", "Did you mean 'correct'"),
        ("topc=x", "Did you mean 'topic'"),
        ("topic<x", "takes a number"),
        ("reward<x", "takes a number"),
        ("attempt!=x", "takes a number"),
        ("failed=yes", "true or false"),
        ("a " * 101, "at most 100 terms"),
    ],
)
def test_a_wrong_filter_is_refused_and_never_passed_over(stored, vftui, text, advice):
    stored("a", [({"topic": "x"}, [1])])
    with pytest.raises(InputError, match=advice):
        vftui("report", "a", "--where", text)


ANSWERS = [4, "4.0", "$5", "Infinity", 1234567890123456789, True, "true", "True, mostly", [True, 1], None]


@pytest.mark.parametrize(
    ("value", "places"),
    [("4", [0, 1]), ("$5", [2]), ("infinity", [3]), ("1234567890123456789", [4]), ("true", [5, 6])],
)
def test_a_value_of_any_type_is_either_equal_or_not(stored, value, places):
    with RunReader(stored("a", [({"x": each}, [1]) for each in ANSWERS])) as reader:
        assert kept(reader, f"x={value}") == places
        assert kept(reader, f"x!={value}") == [place for place in range(len(ANSWERS)) if place not in places]


def kept(reader, text):
    return [row.id - 1 for row in reader.rollouts(select(Fields(reader, reader.info()), parse(text)))]


def test_the_end_of_a_name_means_every_field_that_ends_so(stored):
    rows = [{"a": {"level": a}, "b": {"level": b}} for a, b in ((1, 5), (5, 1), (1, 1))]
    with RunReader(stored("a", [(row, [1]) for row in rows])) as reader:
        assert [kept(reader, f"level{test}") for test in ("=5", ">1", "!=5")] == [[0, 1], [0, 1], [2]]


def test_a_tasks_field_in_other_letter_case_is_not_the_rollouts(stored):
    with RunReader(stored("a", [({"Phase": "I"}, [1]), ({"Phase": "II"}, [1])])) as reader:
        assert [group.value for group in break_down(reader, "Phase").groups] == ["I", "II"]


def test_a_filter_that_leaves_nothing_to_compare_is_named_as_the_cause(stored):
    with RunReader(stored("a", [({"x": 1}, [1])])) as reader:
        assert "no task matches the filter" in compare_runs(reader, reader, parse("x=2")).warnings[1]


def test_the_groups_of_a_live_run_add_up_to_its_whole(tmp_path, monkeypatch):
    run, sums = StoredRun(tmp_path / "run", 2, 1), aggregates.sums
    run.rollout(0).score(1)

    def then_one_more_ends(*arguments):
        found = sums(*arguments)
        run.rollout(1).score(1)
        run.commit()
        return found

    monkeypatch.setattr(aggregates, "sums", then_one_more_ends)
    with closing(run), RunReader(run.commit().folder) as reader:
        found = break_down(reader, "phase")
    assert found.whole.rollouts.scored == sum(each.summary.rollouts.scored for each in found.groups) == 1


def test_a_row_of_csv_is_of_one_moment(tmp_path):
    run = StoredRun(tmp_path / "run", 3, 1)
    run.rollout(0).score(1)
    with closing(run), RunReader(run.commit().folder) as reader:
        lines = csv_lines(reader, None)
        early = [next(lines), next(lines)]
        run.rollout(1).score(1)
        run.rollout(2).fail(Phase.SETUP, "a\0b")
        run.commit()
        _, scored, failed = csv.DictReader(b"".join([*early, *lines]).decode("utf-8-sig").splitlines())
    assert (scored["reward"], scored["rewards.correct"], failed["error.message"]) == ("1.0", "1.0", "a␀b")


def test_a_filters_text_is_never_sql(stored, vftui):
    odd = "x'); DROP TABLE rollouts; --"
    stored("a", [({"a'b": odd}, [1]), ({"a'b": "ÄRGER"}, [0])])
    for value, mean in ((odd, 1), ("ärger", 0)):
        assert (
            json.loads(vftui("report", "a", "--where", f'a\'b="{value}"', "--json"))["reward"]["mean"] == mean
        )
