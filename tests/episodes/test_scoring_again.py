"""Rescoring, resuming and regrading episodes. None may call an agent's model, or give a score that a run would not."""

import time

import pytest

from tests.endpoint import Fault, Reply
from tests.episodes.quiz import CALLS, TASKS, configure, edited, reply, traces
from tests.resume.support import fork, regrade, rescore, resume, start
from tests.resume.test_scoring_again import as_marked_by_another_version, change_the_store
from vftui.core.errors import InputError

LENIENT = edited("trace.last_reply == self", "trace.last_reply.lower() == self")
# With a tool that fails, to show that none is run.
NO_TOOL = edited('return "nothing"', "raise SystemExit", LENIENT)


def scores(project, out):
    return [
        {name: tuple(each.values()) for name, each in own.items()}
        for [own] in traces(project, out, "scores")[0]
    ]


def expected(second_is_right, bonus=1):
    solvers = [{"right": (right, 6), "has_runtime": (1, 0.25)} for right in (1, second_is_right)]
    setter = {"short": (1, 1), "solved": (2.5 + 2 * second_is_right, bonus)}
    return [setter, *solvers, {"talked": (4, 0.5), "effort": (22, 1)}]


def test_a_rescore_scores_each_trace_by_its_own_task_and_the_env_records_once(project, endpoint):
    configure(project, endpoint)
    # The second solver ends first, though it would not if both were answered at once.
    endpoint.script = lambda call: Reply("yes", delay=0.3) if call.prompt.endswith("#0") else reply(call)
    start(project)
    notes = traces(project, "out", "info", "last_reply", "stop_condition")
    assert (scores(project, "out"), notes[0][3][0]) == (expected(0), {"looks": [1, 2]})

    project.write("my_tasks.py", NO_TOOL)
    run = rescore(project, "--env.bonus=5")
    assert (run.code, scores(project, "again"), run.json["usage"]["agent"]["calls"]) == (0, expected(1, 5), 0)
    assert traces(project, "again", "info", "last_reply", "stop_condition") == notes

    project.write("my_tasks.py", TASKS)
    rescore(project, "--env.bonus=1", run="again", out="back")
    assert (traces(project, "back"), len(endpoint.calls)) == (traces(project, "out"), 2 * CALLS)


@pytest.mark.parametrize("has_an_env", [False, True])
def test_a_rescored_rollout_did_not_last_until_it_was_scored_again(
    project, endpoint, monkeypatch, has_an_env
):
    configure(project, endpoint, num_tasks=1) if has_an_env else project.config(endpoint, num_tasks=1)
    start(project)
    day, today = 24 * 3600, time.time
    monkeypatch.setattr(time, "time", lambda: today() + day)
    run = rescore(project)
    [row] = run.rows
    assert (row.phase, row.timing.elapsed(time.time()) < day / 2) == ("success", True)
    quick = project.vftui("report", "again", "--json", "--where", f"time<{day // 2} seconds<{day // 2}")
    assert quick.json["rollouts"]["scored"] == 1


@pytest.mark.long
@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("#{n}", "No. {n}", "gives 'solver' another prompt"),
        ("One said", "I heard", "after turn 0, the env now gives 'host' another message"),
        ("turns += 1", "turns += 2", "after turn 1, the env now gives 'host' another message or state"),
        (
            "async with agents.host",
            "await agents.setter.run(task)\n        async with agents.host",
            "more often",
        ),
        ("async with agents.host", "return\n        async with agents.host", "runs 'host' less often"),
        (
            "asked = (",
            "async with agents.setter.provision() as box:\n"
            "            try: await box.run(['true'], {})\n"
            "            except Exception: pass\n        asked = (",
            "works in a runtime",
        ),
    ],
)
def test_an_episode_that_is_played_otherwise_is_an_error_and_keeps_its_traces(
    project, endpoint, old, new, why
):
    configure(project, endpoint, num_tasks=1)
    start(project)
    project.write("my_tasks.py", edited(old, new))
    [row] = rescore(project).rows
    assert (row.reward, row.error.type, why in row.error.message) == (None, "ReplayError", True), row.error
    project.write("my_tasks.py", TASKS)
    rescore(project, run="again", out="back")
    assert (traces(project, "back"), len(endpoint.calls)) == (traces(project, "out"), CALLS)


@pytest.mark.long
def test_what_cannot_be_scored_from_traces_is_refused_by_name(project, endpoint):
    configure(project, endpoint, num_tasks=1)
    start(project)
    with pytest.raises(InputError, match=r"env\.solver\.max_turns"):
        rescore(project, "--env.solver.max_turns=1")
    with pytest.raises(InputError, match="it has an env"):
        fork(project, turn=0)
    project.write("my_tasks.py", "import random" + edited('answer="yes"', 'answer=random.choice("ab")'))
    for again in (rescore, regrade):
        with pytest.raises(InputError, match="Quiz draws random numbers with no seed") as refusal:
            again(project)
        assert "regrade" not in str(refusal.value).replace(str(project.path), "")
    shared = edited("self.state.looks += 1", "SEEN.append(1)", edited("chat.trace.num_turns", "len(SEEN)"))
    project.write("my_tasks.py", "SEEN = []" + shared)
    with pytest.raises(InputError, match="Quiz reads something that a rollout leaves outside its trace"):
        rescore(project)


@pytest.mark.long
@pytest.mark.parametrize("accepts", [False, True])
def test_an_agent_that_failed_fails_again_in_the_same_way(project, endpoint, accepts):
    configure(
        project, endpoint, TASKS + f"\n    def complete(self, episode): return {accepts}\n", num_tasks=1
    )
    endpoint.script = lambda call: Fault.status(400) if call.prompt.endswith("#1") else reply(call)
    [before], asked = start(project).rows, len(endpoint.calls)
    [after] = rescore(project).rows
    if accepts:  # Nor does a resume that only scores take it for a new failure.
        project.write("my_tasks.py", (project.path / "my_tasks.py").read_text().replace("< 20", "< 21"))
        assert resume(project, "--env.solver.retries.max_retries=1", rerun_changed=True).rows[0].attempt == 2
    assert (after.phase, after.reward) == (before.phase, before.reward)
    assert (before.phase == "success", traces(project, "out", "phase")[0][2]) == (accepts, ["error"])
    assert traces(project, "again") == traces(project, "out")
    assert (traces(project, "again", "error"), len(endpoint.calls)) == (
        traces(project, "out", "error"),
        asked,
    )


def test_a_resume_after_a_changed_reward_runs_no_tool_or_model(project, endpoint):
    logged = edited('return "nothing"', f'open({str(project.path / "looks")!r}, "a").write("."); return "no"')
    configure(project, endpoint, logged, num_tasks=1)
    start(project)
    project.write("my_tasks.py", edited("last_reply == self", "last_reply.lower() == self", logged))
    with pytest.raises(InputError, match="scored again from its stored trace"):
        resume(project)
    assert resume(project, rerun_changed=True).code == 0
    assert (scores(project, "out"), len(endpoint.calls)) == (expected(1), CALLS)
    assert (project.path / "looks").read_text() == ".."


@pytest.mark.long
def test_a_resume_replays_an_episode_that_a_changed_reward_sends_another_way(project, endpoint):
    tells_rewards = edited("said {trace.last_reply}", "got {trace.reward}")
    configure(project, endpoint, tells_rewards, num_tasks=1)
    start(project)
    project.write("my_tasks.py", edited("last_reply == self", "last_reply.lower() == self", tells_rewards))
    assert resume(project, rerun_changed=True).code == 0
    # Only the host's second turn is new.
    assert (scores(project, "out"), len(endpoint.calls)) == (expected(1), CALLS + 2)


@pytest.mark.long
def test_a_resume_runs_a_made_tasks_reward_live_if_that_needs_a_runtime(project, endpoint):
    configure(project, endpoint, num_tasks=1)
    start(project)
    project.write("my_tasks.py", edited("return runtime is not None", "return 2 * (runtime is not None)"))
    resume(project, rerun_changed=True)
    assert (scores(project, "out")[1]["has_runtime"], len(endpoint.calls)) == ((2, 0.25), CALLS)


@pytest.mark.long
def test_a_change_of_marking_marks_each_trace_again_and_the_env_compares_them(project, endpoint):
    project.write("rows.jsonl", '{"prompt": "Six times seven?", "answer": "42"}')
    replies = iter(["It is 42.", "It is 41."])
    endpoint.script = lambda call: next(replies)
    project.config(endpoint, taskset={"id": "dataset", "path": "rows.jsonl"}, env={"id": "best-of-n", "n": 2})
    start(project)

    def marks():
        return [
            (reward, metrics["best"]) for reward, metrics in traces(project, "out", "reward", "metrics")[0]
        ]

    assert marks() == [(1, 1), (0, 0)]
    as_marked_by_another_version(project)
    change_the_store(project, "UPDATE messages SET body = replace(body, 'is 41', 'is 42.0')")
    assert (resume(project, "--max-cost-usd=0").code, marks(), len(endpoint.calls)) == (
        0,
        [(1, 1), (1, 1)],
        2,
    )


@pytest.mark.long
def test_a_regrade_plays_every_role_again_and_asks_no_model(project, endpoint):
    configure(project, endpoint, num_tasks=1)
    start(project)
    project.write("my_tasks.py", edited("looks += 1", "looks += 2", LENIENT))
    assert regrade(project).code == 0
    assert scores(project, "again") == [*expected(1)[:3], {"talked": (4, 0.5), "effort": (24, 1)}]
    for solvers, why in (
        (3, "runs 'solver' more often"),
        (1, "with 2 of its recorded replies still to come"),
    ):
        [row] = regrade(project, f"--env.solvers={solvers}", out=f"with-{solvers}").rows
        assert (row.error.type, why in row.error.message) == ("ReplayError", True), row.error
    assert len(endpoint.calls) == CALLS


@pytest.mark.long
def test_a_model_played_user_is_not_asked_again_for_a_new_judge(project, endpoint):
    def script(call):
        if call.model.startswith("judge"):
            return f"Verdict: {'yes' if call.model == 'judge-a' else 'no'}"
        return ["What is it?", "###DONE###"][call.turn] if call.model == "person" else "It is 42."

    def configure_judge(model):
        judges = [{"id": "reference", "model": model}]
        taskset = {"id": "dataset", "path": "rows.jsonl", "match": "none", "task": {"judges": judges}}
        project.config(endpoint, taskset=taskset, env={"id": "user-sim", "user": {"model": "person"}})

    endpoint.script = script
    project.write("rows.jsonl", '{"prompt": "Six times seven?", "answer": "42"}')
    configure_judge("judge-a")
    assert start(project).json["reward"]["mean"] == 1
    assert (rescore(project, out="same").json["reward"]["mean"], len(endpoint.calls)) == (1, 4)
    as_marked_by_another_version(project)
    assert (resume(project).json["reward"]["mean"], len(endpoint.calls)) == (1, 4)
    configure_judge("judge-b")
    [row] = rescore(project, str(project.path / "config.toml")).rows
    assert (row.reward, row.metrics["user_turns"], len(endpoint.calls)) == (0, 2, 5)
    assert "Six times seven?" in endpoint.calls[-1].prompt
    saved = project.path / "out/config.toml"
    saved.write_text(saved.read_text().replace("judge-a", "judge-b"))
    [row] = resume(project, rerun_changed=True).rows
    # A third attempt, so none was lost on the way.
    assert (row.reward, row.attempt, len(endpoint.calls)) == (0, 3, 6)


@pytest.mark.long
def test_an_episode_that_cannot_be_marked_again_keeps_its_scores(project, endpoint):
    marked = edited(
        "trace.last_reply == self.data.answer", "vf.extract_boxed_answer(trace.last_reply) != 'x'"
    )
    configure(project, endpoint, marked, num_tasks=1)
    start(project)
    before = traces(project, "out")
    as_marked_by_another_version(project)
    change_the_store(project, "UPDATE messages SET body = replace(body, '\"Is 0 small?\"', '\"Other\"')")
    run = resume(project)
    assert (run.code, traces(project, "out"), len(endpoint.calls)) == (0, before, CALLS)
    assert any("keep their scores" in notice for notice in run.notices)


@pytest.mark.long
def test_a_regrade_counts_an_episode_whose_env_says_something_else_as_diverged(project, endpoint):
    configure(project, endpoint, num_tasks=1)
    start(project)
    project.write("my_tasks.py", edited("{trace.last_reply}", "{trace.last_reply.lower()}"))
    [row] = regrade(project).rows
    assert (row.phase, row.diverged, len(endpoint.calls)) == ("success", True, CALLS)
