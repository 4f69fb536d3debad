"""`vftui regrade`: recorded actions are played in fresh runtimes and graded again, with no call to the model."""

import asyncio

import pytest

from tests.endpoint import Fault, Reply, ToolUse
from tests.resume.support import (
    JUDGED,
    ON_HOST,
    SHELL_TASKS,
    regrade,
    rescore,
    resume,
    start,
    tell,
    three_notes,
)
from vftui.analysis.results import summarise
from vftui.cli.output.results import print_summary
from vftui.core.errors import InputError
from vftui.store.reader import RunReader


def commands(*lines, end="done"):
    """A script that runs each command in turn. A function gives its command from the call."""

    def script(call):
        if call.turn >= len(lines):
            return end
        line = lines[call.turn]
        return Reply(tool_calls=[ToolUse("sh", {"command": line(call) if callable(line) else line})])

    return script


@pytest.fixture
def configure(project, endpoint):
    def configure(script, tasks=SHELL_TASKS, **keys):
        endpoint.script = script
        project.config(endpoint, tasks, **{"harness": ON_HOST, "num_tasks": 1} | keys)

    return configure


def results(run):
    return [(row.reward, row.error and row.error.type, row.stop_condition) for row in run.rows]


def test_a_mended_verifier_gives_the_chosen_rollouts_their_grade_for_free(
    project, endpoint, configure, monkeypatch
):
    broken = SHELL_TASKS.replace("return len(", "return 1 / self.data.idx * len(")
    configure(commands("echo a >>notes", "echo b >>notes"), broken, num_tasks=3)
    assert [row.reward for row in start(project).rows] == [None, 2, 1]
    before, calls = (project.path / "out/run.db").read_bytes(), len(endpoint.calls)
    project.write("my_tasks.py", SHELL_TASKS)
    monkeypatch.delenv("TEST_KEY")

    assert any("vftui regrade" in notice for notice in rescore(project, out="same").notices)
    run = regrade(project, where="phase:error")
    assert [(row.reward, row.attempt) for row in run.rows] == [(2, 2), (2, 1), (1, 1)]
    assert run.json["origin"] == {"regraded_from": {"run": "out", "where": "phase:error"}}
    assert (run.json["usage"]["agent"]["calls"], run.json["rollouts"]["diverged"]) == (0, 0)
    assert [row.reward for row in regrade(project, run="again", out="all").rows] == [2, 2, 2]
    assert resume(project, out="all").code == 0
    assert (len(endpoint.calls), (project.path / "out/run.db").read_bytes()) == (calls, before)


def test_actions_are_played_in_the_new_folder_though_a_result_differs(project, endpoint, configure):
    configure(commands("pwd", lambda call: f"echo a >>{call.last.strip()}/notes; echo $$", "echo b >>notes"))
    start(project)
    run = regrade(project)
    assert (results(run), len(endpoint.calls)) == ([(2, None, "agent_completed")], 4)
    [changed] = [node for node in run.traces[0].nodes if node.change == "diverged"]
    assert changed.message.content.strip().isdigit() and run.json["rollouts"]["diverged"] == 1


def test_an_action_that_names_a_value_which_has_changed_is_an_error_and_no_zero(project, endpoint, configure):
    made = "name=f$(od -An -N8 -tx8 /dev/urandom | tr -d ' ')1; echo a >$name; echo made $name"
    configure(commands(made, lambda call: f"touch notes; mv {call.last.split()[1]} notes"))
    assert start(project).rows[0].reward == 1
    [row] = regrade(project).rows
    assert (row.reward, row.error.type, len(endpoint.calls)) == (None, "ReplayError", 3)
    assert "fork at --turn 1" in row.error.message


def test_a_running_commands_id_is_followed(project, configure):
    begun = "id=$((100000 + $$)); echo a >$id; echo Process running with session ID $id"
    configure(commands(begun, lambda call: f"mv {call.last.split()[-1]} notes"))
    start(project)
    assert results(regrade(project)) == [(1, None, "agent_completed")]


@pytest.mark.parametrize(
    ("keys", "last", "stop"),
    [
        ({"max_turns": 2}, "unasked", "max_turns"),
        ({}, Fault.overflow(), "context_length"),
    ],
)
def test_a_rollout_ends_where_it_first_did(project, endpoint, configure, keys, last, stop):
    configure(commands("echo a >>notes", "echo b >>notes", end=last), **keys)
    assert results(start(project)) == [(2, None, stop)]
    calls = len(endpoint.calls)
    assert (results(regrade(project)), len(endpoint.calls)) == ([(2, None, stop)], calls)


def test_a_rollout_that_timed_out_gets_no_further_turn_when_its_tool_is_now_quick(
    project, endpoint, configure
):
    # The clock is run out by the tool, so that the test does not depend on the machine's speed.
    slow = SHELL_TASKS.replace(
        '        return (await self.runtime.run(["sh"',
        """        if command == "wait" and __import__("os").path.exists(SLOW):
            from vftui.tasks.judges.context import current_judge_context
            current_judge_context().callers[0].clock.run_out()
            await __import__("asyncio").sleep(60)
        return (await self.runtime.run(["sh\"""",
    ).replace("SLOW", repr(str(flag := project.write("slow", ""))))
    configure(commands("echo a >>notes", "wait", "echo b >>notes"), slow, timeout={"rollout": 600})
    assert results(start(project)) == [(1, None, "harness_timeout")]
    flag.unlink()
    assert (results(regrade(project)), len(endpoint.calls)) == ([(1, None, "harness_timeout")], 2)


def test_work_that_an_endpoint_cut_short_stays_an_error(project, endpoint, configure):
    configure(commands("echo a >>notes", end=Fault.status(500)), client={"max_retries": 0})
    assert start(project).rows[0].error.type == "ProviderError"
    calls = len(endpoint.calls)
    [row] = regrade(project).rows
    assert (row.reward, row.error.type, len(endpoint.calls)) == (None, "ReplayError", calls)
    assert "had not finished" in row.error.message


def test_an_agent_that_now_stops_early_is_an_error(project, configure):
    configure(commands("echo a >>notes", "echo b >>notes"))
    start(project)
    stop = (
        "    @vf.stop\n    async def soon(self, trace):\n        return trace.num_turns > 0\n\n    @vf.reward"
    )
    project.write("my_tasks.py", SHELL_TASKS.replace("    @vf.reward", stop))
    [row] = regrade(project).rows
    assert (row.reward, row.error.type) == (None, "ReplayError") and "2 of its recorded" in row.error.message


def test_refusals(project, configure):
    configure(commands("echo a >>notes"))
    start(project)
    for flags, options, said in [
        (["--model=other"], {}, "model: "),
        (["--max-turns=1"], {}, "max_turns"),
        ([], {"where": "phase:error"}, "no scored or errored rollout that matches"),
        ([], {"where": "is:nothing"}, "--where"),
    ]:
        with pytest.raises(InputError, match=said):
            regrade(project, *flags, **options)
    assert not (project.path / "again").exists()
    regrade(project)
    with pytest.raises(InputError, match="is a regrade of out"):
        resume(project, "--num-rollouts=2", out="again")


def test_a_regrade_that_failed_to_set_up_can_itself_be_regraded(project, endpoint, configure):
    configure(commands("echo a >>notes"))
    start(project)
    failing = "    async def setup(self):\n        raise OSError\n\n    @vf.reward"
    project.write("my_tasks.py", SHELL_TASKS.replace("    @vf.reward", failing))
    assert regrade(project).rows[0].error.phase == "setup"
    project.write("my_tasks.py", SHELL_TASKS)
    assert (regrade(project, run="again", out="third").rows[0].reward, len(endpoint.calls)) == (1, 2)


def test_groups_of_one_eval_are_regraded_whole_and_no_judge_is_asked_again(project, endpoint, configure):
    together = "    @vf.group_reward\n    async def size(self, traces):\n        return [len(traces)] * len(traces)\n\n"
    tasks = SHELL_TASKS.replace("    @vf.reward", f"{together}    @vf.reward")
    configure(three_notes, tasks, model=["a", "b"], num_tasks=2, num_rollouts=2, taskset=JUDGED)
    start(project)
    calls = len(endpoint.calls)
    run = regrade(project, evals=[2], where="task:e2-1-0")
    assert [(row.name, row.attempt, row.reward) for row in run.rows] == [
        *[("0-0", 1, 6), ("0-1", 1, 6)],
        *[("1-0", 2, 6), ("1-1", 2, 6)],
    ]
    assert (run.json["model"], run.json["rollouts"]["diverged"], len(endpoint.calls)) == ("b", 0, calls)


def test_a_denied_call_stays_denied_though_it_names_the_working_folder(project, endpoint, configure):
    async def decide(engine):
        for turns, verb in ((1, "allow"), (2, "deny")):
            while not project.sql(f"SELECT 1 FROM rollouts WHERE turns = {turns} AND note LIKE 'awaits%'"):
                await asyncio.sleep(0.02)
            await tell(engine, verb, {"rollout": "0-0", "text": "No."})

    script = commands("pwd; echo a >>notes", lambda call: f"echo b >>{call.last.strip()}/notes")
    configure(script, approve=["sh"])
    assert start(project, watch=decide).rows[0].reward == 1
    run = regrade(project)
    assert (run.rows[0].reward, run.json["rollouts"]["steered"], len(endpoint.calls)) == (1, 1, 3)


def test_a_resume_is_suggested_only_for_an_error_that_has_replies_to_play(
    project, endpoint, configure, capsys
):
    works = commands("echo a >>notes")
    configure(lambda call: Fault.status(400) if call.prompt == "job 1" else works(call), num_tasks=2)
    assert [row.turns for row in start(project).rows] == [2, 0]
    for out, tasks, is_suggested in (
        ("sound", SHELL_TASKS, False),
        ("broken", SHELL_TASKS.replace("return len(", "return 1 / 0 * len("), True),
    ):
        project.write("my_tasks.py", tasks)
        with RunReader(regrade(project, out=out).folder) as reader:
            print_summary(summarise(reader), as_json=False)
        assert ("errored rollouts again" in capsys.readouterr().err) is is_suggested
