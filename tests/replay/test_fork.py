"""`vftui fork`: the first turns are replayed for free, and the model goes on from there."""

import pytest

from tests.endpoint import Reply, ToolUse
from tests.resume.support import CALL_USD, ON_HOST, SHELL_TASKS, budget, fork, regrade, resume, start
from vftui.core.errors import InputError


def four_notes(call):
    """It stops early once it has been told to, and signs each note."""
    if call.turn >= 4 or call.last == "Stop.":
        return "done"
    command = f"echo {call.model}{call.turn} >>notes; cat notes"
    return Reply(reasoning="Hm.", tool_calls=[ToolUse("sh", {"command": command})])


@pytest.fixture
def source(project, endpoint):
    endpoint.script = four_notes
    project.config(endpoint, SHELL_TASKS, model="a", harness=ON_HOST, num_tasks=3)
    run = start(project)
    endpoint.calls.clear()
    return run


def test_the_kept_turns_are_free_and_leave_their_files(project, endpoint, source):
    run = fork(project, "--num-rollouts=2", rollout="1-0", turn=2)
    assert sorted((call.prompt, call.turn) for call in endpoint.calls) == sorted(
        2 * [("job 1", turn) for turn in (2, 3, 4)]
    )
    assert [(row.name, row.reward, row.turns) for row in run.rows] == [("1-0", 4, 5), ("1-1", 4, 5)]
    assert run.json["usage"]["agent"]["cost_usd"] == pytest.approx(6 * CALL_USD)
    point = run.json["origin"]["forked_from"]
    assert [point[key] for key in ("run", "rollout", "turn", "turns", "reward")] == ["out", "1-0", 2, 5, 4]


@pytest.mark.parametrize("turn", [0, 2])
def test_a_message_comes_after_the_kept_turns(project, endpoint, source, turn):
    project.write(
        "my_tasks.py",
        SHELL_TASKS.replace('runtime.read("notes")', 'runtime.run(["cat", "notes"])').replace(
            ").splitlines", ").stdout.splitlines"
        ),
    )
    run = fork(project, turn=turn, say="Stop.")
    assert [(call.turn, call.last) for call in endpoint.calls] == [(turn, "Stop.")]
    assert (run.rows[0].reward, run.json["rollouts"]["steered"]) == (turn, 1)


def test_a_regrade_and_a_later_fork_keep_the_message_and_an_earlier_fork_does_not(project, endpoint, source):
    fork(project, turn=1, say="Go on.")
    endpoint.calls.clear()
    run = regrade(project, run="fork")
    assert (endpoint.calls, run.json["rollouts"]["steered"], run.json["rollouts"]["diverged"]) == ([], 1, 0)
    for turn, is_kept in ((2, True), (1, False)):
        fork(project, run="fork", out=f"at-{turn}", turn=turn)
        assert ("Go on." in [message["text"] for message in endpoint.calls[-1].messages]) is is_kept


def test_another_model_goes_on_in_another_dialect_without_the_first_ones_reasoning(project, endpoint, source):
    run = fork(project, "--client.dialect=messages", turn=3, add_models=["b"])
    assert [(call.model, call.dialect, call.turn) for call in endpoint.calls] == [
        ("b", "messages", 3),
        ("b", "messages", 4),
    ]
    assert endpoint.calls[-1].last.split() == ["a0", "a1", "a2", "b3"]
    assert "Hm." not in str(endpoint.calls[0].body) and run.json["rollouts"]["diverged"] == 0


def test_a_fork_resumes_without_its_source_and_a_retry_forks_again(project, endpoint, source):
    assert fork(project, budget(1), turn=2).json["status"] == "stopped"
    (project.path / "out").rename(project.path / "moved")
    assert resume(project, budget(100), out="fork").rows[0].reward == 4
    assert resume(project, out="fork", retry=["0-0"]).rows[0].reward == 4
    assert [call.turn for call in endpoint.calls] == [2, 3, 4, 2, 3, 4]
    with pytest.raises(InputError, match="cannot grow"):
        resume(project, "--num-rollouts=2", out="fork")


def test_refusals(project, endpoint, source):
    for flags, options, said in [
        ([], {"turn": 5}, "ended with the last.*from 0 to 4"),
        ([], {"turn": -1}, "from 0 to 4"),
        ([], {"rollout": "9-0"}, "no rollout '9-0'"),
        ([], {"say": " "}, "--say is empty"),
        (["--max-turns=2"], {"turn": 2}, "kept replies use up"),
        (["--num-tasks=2"], {}, "takes no num_tasks"),
    ]:
        with pytest.raises(InputError, match=said):
            fork(project, *flags, **options)
    project.write("my_tasks.py", SHELL_TASKS.replace("job {idx}", "work {idx}"))
    with pytest.raises(InputError, match="prompt of task 0 has changed"):
        fork(project, turn=1)
    assert not (endpoint.calls or (project.path / "fork").exists())
