"""A finished rollout is scored again from its stored trace, so no tool or user can come out differently."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import vftui
from tests.endpoint import Reply, ToolUse
from tests.in_process import until
from tests.resume.support import read, resume, start, tell
from tests.resume.test_changes import as_the_first_release_stored_it, edit
from tests.support import PRICE, solve
from vftui.engine.resume.code.marking import marking_hash

SUCCESSOR = """
import random, sqlite3
import vftui as vf

SEEN = {}
STOCK = {"kettles": {"left": 2}}
DB = sqlite3.connect(":memory:")

class Shop:
    last = None

    def order(self, what):
        self.last = what

SHOP = Shop()

class Drawn(vf.State):
    number: int = 0
    notes: dict = {}

class Asker(vf.User[vf.UserConfig, Drawn]):
    async def respond(self, message):
        if self.state.number:
            return []
        self.state.number = random.SystemRandom().randrange(1, 10**12)
        return [vf.UserMessage(content=f"What is {self.state.number} + 1?")]

class Next(vf.Task[vf.TaskData, Drawn]):
    user = Asker

    @vf.stop
    async def answered(self, trace):
        return trace.num_turns > 0

    async def finalize(self, trace):
        trace.record_metric("finalized", 1)

    @vf.reward
    async def right(self, trace):
        return trace.last_reply == str(trace.state.number + 1)

    @vf.metric
    async def in_runtime(self, runtime):
        await runtime.write("a", b"abc")
        return len(await runtime.read("a"))

class Tasks(vf.Taskset[Next]):
    def load(self):
        return [Next(vf.TaskData(idx=idx, prompt=None), self.config.task) for idx in range(2)]
"""
METRIC = """    @vf.metric
    async def digits(self, trace):
        import re
        return bool(re.fullmatch("[0-9]+", trace.last_reply))

    @vf.reward"""
MARKED = "the stored replies of {} are marked again, for free."


def add_a_metric(project):
    edit(project, "my_tasks.py", "    @vf.reward", METRIC)


def test_a_new_metric_does_not_ask_the_user_again(project, endpoint):
    project.config(endpoint, SUCCESSOR)
    before = start(project)
    add_a_metric(project)
    run = resume(project, rerun_changed=True)
    assert (run.code, run.json["reward"]["mean"], len(endpoint.calls), run.notices) == (0, 1, 2, [])
    assert run.json["metrics"] == {"digits": 1, "finalized": 1, "in_runtime": 3}
    assert [t.transcript for t in run.traces] == [t.transcript for t in before.traces]
    assert (run.json["usage"], run.json["phases"]) == (before.json["usage"], before.json["phases"])


def test_a_broken_metric_costs_no_trace(project, endpoint):
    project.config(endpoint, SUCCESSOR)
    start(project)
    add_a_metric(project)
    edit(project, "my_tasks.py", "import re\n", "import no_such_module\n")
    assert resume(project, rerun_changed=True).json["rollouts"]["errored"] == 2
    edit(project, "my_tasks.py", "import no_such_module\n", "import re\n")
    run = resume(project, rerun_changed=True)
    assert (run.code, run.json["reward"]["mean"], len(endpoint.calls)) == (0, 1, 2)


STEADY = SUCCESSOR.replace("random.SystemRandom().randrange(1, 10**12)", "7")
LEFT_OUT = {
    "a set in the state": ("trace.state.notes['a'] = {1}", "trace.state.notes['a'] == {1}"),
    "a tuple in the info": ("trace.info['a'] = (1,)", "trace.info['a'] == (1,)"),
    "a global": ("SEEN[trace.id] = 1", "trace.id in SEEN"),
    "a piece of a global": ("item = STOCK['kettles']; item['left'] = 0", "STOCK['kettles']['left'] == 0"),
    "a global's method": ("SHOP.order(1)", "SHOP.last == 1"),
    "a database": (
        "DB.execute('PRAGMA user_version = 1')",
        "DB.execute('PRAGMA user_version').fetchone()[0]",
    ),
    "the task": ("self.seen = 1", "getattr(self, 'seen', 0)"),
    "the trace": ("trace.seen = 1", "getattr(trace, 'seen', 0)"),
    "a state that scoring uses up": ("trace.state.notes['a'] = 1", "trace.state.notes.pop('a', 0)"),
}


@pytest.mark.parametrize("where", LEFT_OUT)
def test_what_the_store_would_not_give_back_is_replayed(project, endpoint, where):
    leave, find = LEFT_OUT[where]
    source = STEADY.replace('trace.record_metric("finalized", 1)', leave)
    project.config(endpoint, source.replace("trace.last_reply == str(trace.state.number + 1)", find))
    start(project)
    add_a_metric(project)
    run = resume(project, rerun_changed=True)
    assert (run.json["reward"]["mean"], run.json["metrics"]["digits"], len(endpoint.calls)) == (1, 1, 2)


@pytest.mark.parametrize("where", LEFT_OUT)
@pytest.mark.long
def test_rescore_gives_the_same_score_or_is_refused(project, endpoint, where):
    leave, find = LEFT_OUT[where]
    source = STEADY.replace('trace.record_metric("finalized", 1)', leave).replace("@vf.metric\n    ", "")
    project.config(endpoint, source.replace("trace.last_reply == str(trace.state.number + 1)", find))
    assert start(project).json["reward"]["mean"] == 1
    result = project.vftui("rescore", "out", "-o", "again", "--json")
    if where == "a state that scoring uses up":
        assert result.json["reward"]["mean"] == 1
    else:
        assert (result.code, "--rerun-changed" in result.stderr) == (2, True)


def test_a_table_that_is_only_read_does_not_keep_a_trace_from_being_scored_again(project, endpoint):
    source = SUCCESSOR.replace('"finalized", 1', '"finalized", STOCK["kettles"]["left"]')
    project.config(endpoint, source.replace("number + 1)", "number + len(STOCK))"))
    start(project)
    add_a_metric(project)
    assert (resume(project, rerun_changed=True).json["reward"]["mean"], len(endpoint.calls)) == (1, 2)


def test_a_limit_that_a_rollout_does_not_reach_leaves_it_alone(project, endpoint):
    project.config(endpoint, SUCCESSOR, max_turns=5, timeout={"rollout": 600})
    start(project)
    for flag in ("--max-turns=9", "--max-turns=3", "--timeout.rollout=900"):
        assert resume(project, flag, rerun_changed=True).json["reward"]["mean"] == 1
    assert (len(endpoint.calls), project.sql("SELECT max(attempt) FROM rollouts")) == (2, [(1,)])


def test_changed_scoring_that_needs_the_runtime_gets_one(project, endpoint):
    project.config(endpoint, STEADY)
    start(project)
    edit(project, "my_tasks.py", 'b"abc"', 'b"abcde"')
    assert (resume(project, rerun_changed=True).json["metrics"]["in_runtime"], len(endpoint.calls)) == (5, 2)


def test_a_group_that_grows_keeps_its_finished_members(project, endpoint):
    together = "    @vf.group_reward\n    async def size(self, traces):\n        return [len(traces)] * len(traces)\n"
    project.config(
        endpoint, SUCCESSOR.replace("    @vf.reward", f"{together}\n    @vf.reward"), num_rollouts=2
    )
    start(project)
    run = resume(project, "--num-rollouts=3")
    assert ([row.reward for row in run.rows], len(endpoint.calls)) == ([4] * 6, 6)


@pytest.fixture
def other_vftui(project):
    """Runs a command with a copy of vftui in which one file is edited."""

    def run(name, old, new, *command):
        copy = project.home / "other/vftui"
        shutil.copytree(Path(vftui.__file__).parent, copy, dirs_exist_ok=True)
        text = (copy / name).read_text()
        assert old in text
        (copy / name).write_text(text.replace(old, new))
        return project.vftui(*command, "--json", env={"PYTHONPATH": str(copy.parent)})

    return run


@pytest.mark.long
def test_a_changed_matcher_marks_a_finished_run_again(project, endpoint, other_vftui):
    endpoint.script = "yes"
    project.write("rows.jsonl", '{"prompt": "a", "answer": "yes"}\n{"prompt": "b", "answer": "yes"}\n')
    project.config(endpoint, taskset={"id": "dataset", "path": "rows.jsonl"})
    wrong = ("tasksets/dataset/matchers.py", "return verdict.score", "return 1 - verdict.score")
    assert other_vftui(*wrong, "run", "config.toml", "-o", "out").json["reward"]["mean"] == 0
    run = resume(project)
    assert (run.code, run.json["reward"]["mean"], len(endpoint.calls)) == (0, 1, 2)
    assert [notice.endswith(MARKED.format("2 rollouts")) for notice in run.notices] == [True]
    again = resume(project)
    assert (again.notices, [row.attempt for row in again.rows]) == ([], [2, 2])


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("tasksets/dataset/matchers.py", True),
        ("tasks/answers/letters.py", True),
        ("tasks/answers/numbers.py", True),
        ("tasks/answers/text/names.py", True),
        ("tasks/answers/formulas/math_answers.py", True),
        ("tasks/answers/formulas/math_worker.py", True),
        ("tasks/judges/reference.py", True),
        ("tasksets/dataset/download.py", False),
    ],
)
def test_the_hash_follows_the_marking_code_but_not_its_comments(project, endpoint, monkeypatch, name, counts):
    async def watch(engine):
        path, read_bytes = Path(vftui.__file__).parent / name, Path.read_bytes
        for old, new in ((b"", b""), (b"\ndef ", b"\n# A comment.\n\ndef "), (b"\ndef ", b"\n@new\ndef ")):
            edited = read_bytes(path).replace(old, new)
            monkeypatch.setattr(Path, "read_bytes", lambda p, e=edited: e if p == path else read_bytes(p))
            hashes.append(marking_hash(engine.plans[1]))

    hashes = []
    project.write("rows.jsonl", '{"prompt": "a", "answer": "yes"}\n')
    judges = {"judges": [{"id": "reference", "model": "judge", "price": PRICE}]}
    project.config(endpoint, taskset={"id": "dataset", "path": "rows.jsonl", "match": "text", "task": judges})
    start(project, "--max-cost-usd=0", watch=watch)
    assert (hashes[0] == hashes[1], hashes[0] != hashes[2]) == (True, counts)


JUDGED = '''
import random, time
import vftui as vf

class Dice(vf.Toolset):
    TOOL_PREFIX = None

    @vf.tool
    async def roll(self) -> str:
        """Roll."""
        return str(random.random())

class Data(vf.TaskData):
    answer: str = "done"

class Job(vf.Task[Data]):
    tools = (Dice,)

    @vf.reward
    async def luck(self):
        return random.random()

    @vf.reward
    async def in_runtime(self, runtime):
        return 1

class Jobs(vf.Taskset[Job]):
    def load(self):
        return (Job(Data(idx=idx, prompt=f"job {idx}"), self.config.task) for idx in range(3))
'''


def change_the_store(project, *statements):
    with closing(sqlite3.connect(project.path / "out/run.db")) as connection, connection:
        for statement in statements:
            connection.execute(statement)


def as_marked_by_another_version(project):
    change_the_store(
        project,
        "UPDATE evals SET identity = json_set(identity, '$.marking', 'another')",
        "UPDATE rollouts SET rewards = json_set(rewards, '$.reference', 0.0) WHERE phase = 'success'",
    )


@pytest.fixture
def judged(project, endpoint):
    def script(call):
        if call.model == "judge":
            return "Verdict: yes"
        return "done" if call.turn else Reply(tool_calls=[ToolUse("roll", {})])

    endpoint.script = script
    judge = {"id": "reference", "model": "judge", "view": "full_trace", "price": PRICE}
    project.config(endpoint, JUDGED, max_concurrent=1, taskset={"task": {"judges": [judge]}})


def test_stored_verdicts_are_read_again_and_all_else_stays(project, endpoint, judged):
    async def watch(engine):
        await tell(engine, "cancel", "2-0")
        cancelled.append(True)

    async def script(call, answer=endpoint.script):
        await until(lambda: cancelled)
        return answer(call)

    cancelled, endpoint.script = [], script
    before = start(project, watch=watch)
    as_marked_by_another_version(project)
    # The other version also worded its question differently.
    change_the_store(project, "UPDATE messages SET body = replace(body, 'Decide whether', 'Say if')")
    run = resume(project, "--max-cost-usd=0", replay="off")
    assert [row.phase for row in run.rows] == ["success", "success", "cancelled"]
    assert [row.rewards for row in run.rows] == [row.rewards for row in before.rows]
    assert (run.json["usage"], len(endpoint.calls)) == (before.json["usage"], 6)
    assert [len(trace.judge_calls) for trace in run.traces] == [1, 1, 0]


def test_marking_goes_on_after_a_kill(project, endpoint, judged):
    before = start(project)
    as_marked_by_another_version(project)
    # Dies as the second rollout is being marked, once the first is stored.
    project.write(
        "hook/sitecustomize.py",
        """
        import os, signal
        from vftui.engine.rescoring.agent_run import MarkingAgain

        async def mark(self, mark=MarkingAgain._mark):
            await self.caller.flush()
            if self.job.name == "1-0":
                os.kill(os.getpid(), signal.SIGKILL)
            await mark(self)

        MarkingAgain._mark = mark
        """,
    )
    assert project.vftui("resume", "out", env={"PYTHONPATH": str(project.path / "hook")}).code == -9
    assert [row.phase for row in read(project).rows] == ["success", "scoring", "pending"]
    run = resume(project)
    assert ([row.rewards for row in run.rows], len(endpoint.calls)) == ([r.rewards for r in before.rows], 9)
    assert run.notices[0].endswith(MARKED.format("2 rollouts"))


def test_a_verdict_that_can_no_longer_be_read_is_an_error_until_it_is_asked_for(project, endpoint, judged):
    before = start(project)
    as_marked_by_another_version(project)
    change_the_store(project, "UPDATE messages SET body = replace(body, 'Verdict: yes', 'Who knows')")
    run = resume(project)
    assert ({row.error.type for row in run.rows}, len(endpoint.calls)) == ({"JudgeError"}, 9)
    endpoint.script = "Grade: yes"
    run = resume(project)
    assert ([row.rewards for row in run.rows], len(endpoint.calls)) == ([r.rewards for r in before.rows], 12)


def test_a_judge_that_is_asked_something_new_keeps_its_score(project, endpoint, judged):
    asks = """try:
            await vf.Judge(vf.JudgeConfig(model="judge")).complete(f"It is {time.time()}.")
        except Exception:
            return 0
        return 1"""
    project.config(endpoint, JUDGED.replace("return random.random()", asks))
    start(project)
    change_the_store(project, "UPDATE evals SET identity = json_remove(identity, '$.marking')")
    run = resume(project)
    assert ([row.reward for row in run.rows], len(endpoint.calls)) == ([2] * 3, 9)
    assert "keep their scores" in run.notices[1]


def test_a_run_of_the_first_release_is_marked_again(project, endpoint):
    endpoint.script = solve
    project.config(endpoint)
    start(project)
    as_the_first_release_stored_it(project)
    change_the_store(project, f"UPDATE rollouts SET reward = 0, rewards = '{json.dumps({'correct': 0})}'")
    run = resume(project, "--num-tasks=3")
    assert (run.json["reward"]["mean"], len(endpoint.calls)) == (1, 3)
    assert run.notices[0].endswith(MARKED.format("2 rollouts"))
