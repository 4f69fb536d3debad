"""The results of each role of an env, and what is said of a mean over several."""

import csv
import io
import json
import random
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from tests.analysis.tally import Tally, tally_role
from tests.ui.episodes import StoredEpisode, env_run, fill_with_games, play_game
from vftui.analysis import results
from vftui.analysis.labels.sheets import sheet_lines
from vftui.analysis.listing import listed_run
from vftui.analysis.present.cells import run_rows
from vftui.analysis.report import report_page
from vftui.analysis.results import SummaryFollower, break_down, summarise, summary_to_store
from vftui.cli.main import build_app
from vftui.core.calls import Usage, total_spend
from vftui.core.timing import TIMED_PHASES, Phase
from vftui.engine.scans.transcript import Transcript
from vftui.store import lifecycle
from vftui.store.filtering.fields import Fields
from vftui.store.filtering.filters import parse, select
from vftui.store.reader import RunReader

ROLES = {"proposer": "big", "solver": "small", "judge": "big", "spare": "small"}
TASKS = 9


def play(run, draw, task, number, attempt=1):
    """Leave an episode of a proposer, some solvers and a judge in any state."""
    episode = StoredEpisode(run, task, number, draw.uniform(0, 20), attempt)
    for role in ["proposer", *["solver"] * draw.randrange(4), *["judge"] * draw.randrange(2)]:
        agent = episode.add(role, trainable=role != "judge", after=draw.random())
        for _ in range(draw.randrange(3)):
            agent.answer(cost=draw.random() / 99)
        agent._call(draw.choice([Usage(9, 9, cost=0.001), None]), role=draw.choice(["agent", "judge"]))
        agent.reach(draw.choice(TIMED_PHASES))
    state = draw.random()
    for agent in episode.traces if state > 0.15 else ():
        if state < 0.2:
            agent.cancel()
        elif draw.random() < 0.12:
            agent._recorder.is_tolerated = state > 0.5 and agent is not episode.traces[0]
            agent.fail(
                draw.choice(TIMED_PHASES),
                draw.choice(["no", "never"]),
                draw.choice(["TaskError", "EnvError"]),
            )
        else:
            agent.trace.record_metric(draw.choice("xy"), draw.gauss(0, 9))
            agent.trace.record_reward(draw.choice("ab"), draw.uniform(-1, 1), draw.choice([0, 0.3, 1]))
            agent.score(draw.randint(0, 1), draw.choice(["agent_completed", "max_turns"]))
    return episode


@pytest.fixture
def random_run(tmp_path, monkeypatch, request):
    monkeypatch.setattr(results, "ROLLOUTS_A_QUERY", 8)
    monkeypatch.setattr(results, "ROLLOUTS_A_LIVE_QUERY", 4)
    draw, rollouts = random.Random(request.param), 1 + request.param % 3
    run = env_run(tmp_path / "run", TASKS, rollouts, ROLES, data=lambda idx: {"odd": idx % 2})
    for task, number in ((task, number) for task in range(TASKS) for number in range(rollouts)):
        episode = play(run, draw, task, number)
        if draw.random() < 0.2:
            run.transact(*lifecycle.requeue([episode.id]))
            play(run, draw, task, number, attempt=2)
        if draw.random() < 0.1:
            run.transact((lifecycle.SET_COUNTED, [(False, episode.id)]))
    yield run.commit()
    run.close()


def tallied(reader, keeps=lambda row: True):
    rollouts = [
        [reader.attempt(row.id, number) for number in range(1, row.attempt + 1)]
        for row in filter(keeps, reader.rollouts())
    ]
    return tuple(tally_role(reader.info(), name, rollouts) for name in ROLES)


@pytest.mark.parametrize("random_run", range(3), indirect=True)
def test_each_role_equals_the_tally_and_their_costs_add_up_to_the_bill(random_run, monkeypatch):
    with RunReader(random_run.folder) as reader:
        summary, run = summarise(reader), reader.info()
        assert summary.roles == tallied(reader)
        assert total_spend(role.spend for role in summary.roles) == summary.spend
        assert summary.mean == Tally.of(run, reader.rollouts()).summary(run).mean
        assert summarise(reader, parse("odd=1")).roles == tallied(reader, lambda row: row.task_id % 2 == 0)
        assert [group.summary.roles for group in break_down(reader, "odd").groups] == [
            tallied(reader, lambda row, odd=odd: row.counted and row.task_id % 2 != odd) for odd in (0, 1)
        ]
        monkeypatch.setattr(results, "STORED_FROM_ROLLOUTS", 1)
        random_run.transact((lifecycle.SET_SUMMARY, [(summary_to_store(reader),)]))
        assert summarise(reader) == summary
    for role in summary.roles[:3]:
        with RunReader(random_run.folder.scored_by(role.name)) as reader:
            alone = summarise(reader)
            assert (alone.mean, alone.ci95, alone.metrics) == (
                role.reward.mean,
                role.reward.ci95,
                role.metrics,
            )


@pytest.mark.parametrize("random_run", [4], indirect=True)
def test_following_the_roles_equals_the_tally_after_every_change(random_run):
    draw = random.Random(0)
    with RunReader(random_run.folder) as reader:
        follower = SummaryFollower(reader)
        for _ in range(4):
            row = draw.choice(list(reader.rollouts()))
            random_run.transact(*lifecycle.requeue([row.id]))
            play(random_run, draw, row.task_id - 1, row.number, reader.rollout(row.id).attempt)
            random_run.commit()
            assert follower.summary().roles == tallied(reader)


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    return fill_with_games(env_run(tmp_path_factory.mktemp("roles") / "games", 8)).end().folder


def vftui(*arguments, code=0):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stdout if "--json" in arguments else result.output


def test_a_zero_sum_game_is_nowhere_shown_as_one_models_score(games):
    said = "a mean over white 0.500 (model-a) and black -0.500 (model-b), and so no one model's score"
    assert f"reward    0.000  over 4 tasks\n          {said}\n" in vftui("report", games.path)
    assert said in vftui("table", games.path) and said in vftui("compare", games.path, games.path)
    markdown = vftui("table", games.path, "--format=md")
    assert "| model-a + model-b | 0.000 ★ (2 roles) |" in markdown
    assert "| black | model-b | yes | -0.500 |" in markdown and "blunders 2 | max_turns 4" in markdown
    [listed] = run_rows([listed_run(games)], 0)
    assert (listed["model"], listed["reward"]) == ("model-a + model-b", "0.000 (2 roles)")

    whole = json.loads(vftui("report", games.path, "--json"))
    assert (whole["model"], whole["reward"]["roles"], whole["reward"]["ci95"]) == (
        None,
        ["white", "black"],
        None,
    )
    assert [(name, each["trainable"], each["reward"]["mean"]) for name, each in whole["roles"].items()] == [
        ("white", True, 0.5),
        ("black", True, -0.5),
        ("referee", False, 0.5),
    ]
    assert (whole["pass_at_k"], [each["cause"] for each in whole["causes"]]) == ({}, ["error"])
    assert (whole["phases"]["boot"], whole["roles"]["white"]["phases"]["boot"]) == (None, pytest.approx(0.4))
    with RunReader(games) as reader:
        page = report_page(reader)
    assert said in page and 'id="roles"' in page
    assert [page.count(f'data-outcome="{each}"') for each in ("scored", "passed", "failed")] == [4, 0, 0]


def test_the_gate_needs_a_role_and_a_role_can_be_compared_with_another(games):
    assert "Name one with --role" in vftui("compare", games.path, games.path, "--fail-if-worse", code=4)
    found = json.loads(vftui("compare", games.path, games.path, "--role=white", "--role=black", "--json"))
    assert (found["a"]["model"], found["b"]["model"]) == ("model-a", "model-b")
    assert (found["counts"]["lost"], found["counts"]["won"]) == (3, 1)
    assert (found["a"]["stop_conditions"], found["a"]["truncated"]) == ({"agent_completed": 4, "error": 1}, 0)
    assert (found["b"]["stop_conditions"], found["b"]["truncated"]) == ({"max_turns": 4, "error": 1}, 1)
    [row] = json.loads(vftui("table", games.path, "--role=black", "--json"))["rows"]
    assert (row["model"], row["cells"]["gsm8k"]["reward"]["mean"]) == ("model-b", -0.5)
    with pytest.raises(Exception, match="Its roles are: white, black, referee"):
        vftui("report", games.path, "--role=whit")


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("white.reward<0", [1]),
        ("roles.white.reward>black.reward", [2, 3, 4]),
        ("black.won=1", [1]),
        ("black.metrics.blunders=2 referee.rewards.clear=0.5", [1, 2, 3, 4]),
        ("black.stop:max_turns white.turns=2", [1, 2, 3, 4]),
        ("black.error:Provider", [5]),
        ("white.error:Provider", []),
        ("referee.traces=0 black.cost=0.0012 black.tokens=306", [5, 6]),
        ("is:failed", [5]),
    ],
)
def test_a_filter_takes_the_fields_of_a_role(games, text, ids):
    with RunReader(games) as reader:
        assert [row.id for row in reader.rollouts(select(Fields(reader, reader.info()), parse(text)))] == ids


def test_a_judges_trace_is_kept_from_whoever_must_not_know_the_score(games):
    with RunReader(games) as reader:
        blind, told = (Transcript(reader.attempt(1), shows_score) for shows_score in (False, True))
        [sheet] = csv.DictReader(io.StringIO(b"".join(sheet_lines(reader, [1])).decode("utf-8-sig")))
    assert "The winner is" in told.text(told.whole) and '{"white":-1.0,"black":1.0,' in told.outcome
    for text in (blind.text(blind.whole), " ".join(sheet.values())):
        assert "I take three." in text and "black" in text and "The winner is" not in text


def test_the_cause_and_the_answer_are_those_of_the_trainable_agent(tmp_path):
    run = env_run(tmp_path / "run", 1, roles={"assistant": "a", "user": "b"})
    episode = StoredEpisode(run, 0)
    assistant, user = episode.add("assistant"), episode.add("user", trainable=False)
    for turn in range(5):
        episode.turn(assistant, "Go on.", f"Step {turn}.")
        episode.turn(user, f"Step {turn}.", "Go on.")
    assistant.score(0, given="4")
    user.score(1, "max_turns", given="none")
    with RunReader(run.commit().end().folder) as reader:
        values = Fields(reader, reader.info()).values(["cause", "given", "stop", "truncated"], 1)
        assert values == {"cause": "wrong", "given": "4", "stop": "agent_completed", "truncated": False}
        summary = summarise(reader)
    assert (summary.mean, summary.model_name, summary.to_json()["model"]) == (0, "a", "a")


def test_a_failure_that_the_env_accepts_is_said_beside_the_mean_and_its_own_is_no_roles(tmp_path):
    run = env_run(tmp_path / "run", 2, roles={"solver": "a"})
    first, second = (episode := StoredEpisode(run, 0)).add("solver"), episode.add("solver")
    second._recorder.is_tolerated = True
    first.score(1), second.fail(Phase.RUNNING, "down")
    StoredEpisode(run, 1).add("solver").fail(Phase.SCORING, "finalize raised", "EnvError")
    path = run.commit().end().folder.path
    assert "without 1 trace of solver, which failed in episodes that were scored" in vftui("report", path)
    whole = json.loads(vftui("report", path, "--json"))
    traces = {"total": 3, "scored": 1, "errored": 1, "unscored": 1, "unfinished": 0, "left_out": 1}
    assert (whole["reward"]["mean"], whole["roles"]["solver"]["traces"]) == (1, traces)
    assert [each["type"] for each in (*whole["errors"], *whole["roles"]["solver"]["errors"])] == [
        "EnvError",
        "TaskError",
    ]


def test_agents_that_work_at_once_take_no_more_time_than_their_episode(tmp_path):
    run = env_run(tmp_path / "run", 1)
    for agent in play_game(run, 0, white_wins=True).traces:
        agent.trace.timing.waiting_seconds = agent._recorder.idle_seconds = 5.0
        agent._save(Phase.SUCCESS)
    with RunReader(run.commit().end().folder) as reader:
        # The calls of white and black are at the same 2.1 seconds, and the referee's come later.
        split = summarise(reader).running_split
    assert split == pytest.approx({"model": 4.2, "harness": 18.7, "waiting": 0})


def test_a_run_without_an_env_has_no_word_of_roles(stored):
    with RunReader(stored("plain", [({}, [1, 0])])) as reader:
        summary = summarise(reader)
        assert "roles" not in json.dumps(replace(summary, run=replace(summary.run, path="")).to_json())
