import pytest

from tests.endpoint import Endpoint, Fault
from vftui.analysis.comparing.comparison import compare_runs
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder

TASKS = """
    import vftui as vf

    class Data(vf.TaskData):
        answer: str

    class Notes(vf.State):
        seen: int = 0

    class T(vf.Task[Data, Notes]):
        async def setup(self, trace, runtime):
            if self.data.idx == 2:
                raise OSError("no set-up")
            trace.state.seen = 7
            await runtime.write("marks", b"3")

        @vf.reward(weight=WEIGHT)
        async def from_disk(self, runtime):
            return {"marks": int(await runtime.read("marks"))}

        @vf.reward
        async def correct(self, task, trace):
            return RULE

    class Set(vf.Taskset[T]):
        def load(self):
            for idx, answer in enumerate(ANSWERS):
                yield T(Data(idx=idx, prompt=f"What is {idx} + 1?", answer=answer), self.config.task)
"""


def tasks(weight, rule, answers):
    return TASKS.replace("WEIGHT", str(weight)).replace("RULE", rule).replace("ANSWERS", repr(answers))


def files(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def test_rescore_applies_new_rewards_and_judges_without_the_agent(project, endpoint):
    project.config(endpoint, tasks(1, "1 / task.idx", ["1", "typo", "3"]))
    assert project.run().json["rollouts"]["errored"] == 2
    before, calls = files(project.path / "out"), len(endpoint.calls)

    rule = "trace.state.seen * (trace.last_reply == task.answer)"
    with Endpoint(lambda call: Fault.quota() if call.number == 1 else "Verdict: yes") as judge:
        judges = [
            {"id": "reference", "model": "j", "base_url": judge.url, "price": {"input": 1, "output": 1}}
        ]
        project.config(
            endpoint, tasks(2, rule, ["1", "2", "3"]), "new.toml", taskset={"task": {"judges": judges}}
        )
        stopped = project.vftui(
            "rescore", "out", "new.toml", "-o", "again", "-c", 1, "--json", env={"TEST_KEY": ""}
        )
        assert (stopped.code, stopped.json["rollouts"]["scored"]) == (3, 1)
        assert "reward 'from_disk' needs a runtime" in stopped.stderr
        summary = project.vftui("resume", "again", "--json", env={"TEST_KEY": ""}).json

    assert (len(endpoint.calls), files(project.path / "out")) == (calls, before)
    assert summary["rewards"] == {"correct": 7, "marks": 6, "reference": 1}
    assert (summary["usage"]["agent"]["calls"], summary["usage"]["judge"]["input_tokens"]) == (0, 200)
    first, second, third = project.rollouts("again")
    assert (first["last_reply"], second["last_reply"], first["calls"][0]["replayed"]) == ("1", "2", True)
    assert (first["stop_condition"], third["reward"]) == ("agent_completed", None)
    assert (third["error"]["phase"], third["error"]["type"]) == ("setup", "TaskError")


def test_rescore_refuses_what_would_change_the_traces_and_says_when_nothing_changed(project, endpoint):
    project.config(endpoint)
    project.run()
    for flags, words in (
        (["--model", "other"], 'model: "test-model" → "other"'),
        (["--taskset.seed", "1"], "no trace"),
    ):
        result = project.vftui("rescore", "out", *flags)
        assert (result.code, words in result.stderr) == (2, True), result.stderr
    assert not (project.path / "runs").exists()

    same = project.vftui("rescore", "out", "-o", "same")
    assert "no change to the scoring was found" in same.stderr and "vftui rescore out CONFIG" in same.stderr
    assert "rescores  out\n" in same.stdout
    with RunReader(RunFolder(project.path / "out")) as a, RunReader(RunFolder(project.path / "same")) as b:
        assert compare_runs(a, b).warnings == [
            "B is a rescoring of out: its cost includes the replies, but its total time does not."
        ]


def test_a_refused_rescore_names_every_setting_and_a_fix_that_works(project, endpoint):
    project.config(endpoint)
    flags = ["--model", "other", "--sampling.temperature", "0.5"]
    assert project.run(*flags).code == 0
    refused = project.vftui("rescore", "out", "config.toml")
    assert refused.code == 2
    for words in ('model: "other" → "test-model"', "temperature: 0.5 → the default", "such as --model"):
        assert words in refused.stderr
    assert project.vftui("rescore", "out", "config.toml", *flags).code == 0


def test_validate_checks_each_task_with_no_model_or_key(project):
    project.write(
        "checked.py",
        """
        import vftui as vf

        class T(vf.Task):
            async def setup(self, runtime):
                await runtime.write("answer", str(6 // self.data.idx).encode())

            async def validate(self, runtime):
                return (await runtime.run(["cat", "answer"])).stdout != "3"

        class Set(vf.Taskset[T]):
            def load(self):
                return [T(vf.TaskData(idx=idx, prompt="?")) for idx in (1, 2, 0)]
        """,
    )
    result = project.vftui("validate", "checked.py", "--json", "--harness.runtime=subprocess")
    assert result.code == 1
    found = [(task["idx"], task["result"], task["stage"]) for task in result.json["tasks"]]
    assert found == [(0, "error", "setup"), (1, "valid", None), (2, "invalid", None)]
    first = project.vftui("validate", "checked.py", "-n", 1, "--harness.runtime=subprocess")
    assert (first.code, first.stdout) == (0, "1 valid\n")
    assert not list((project.home / "tmp").iterdir())


@pytest.mark.parametrize(
    ("in_file", "flags"),
    [
        ({}, ["-n3", "-s", "--seed=4", "--select.skip=1"]),
        ({"num_tasks": 2, "shuffle": True}, ["--num-tasks=None"]),
    ],
)
def test_a_config_file_does_not_undo_the_flags_that_chose_the_tasks(project, endpoint, in_file, flags):
    def tasks_of(out):
        return [(rollout["task"]["key"], rollout["rollout"]) for rollout in project.rollouts(out)]

    project.write("rows.csv", "prompt,answer\n" + "".join(f"Say {n},{n}\n" for n in range(9)))
    project.config(endpoint, taskset={"id": "dataset", "path": "rows.csv"}, **in_file)
    endpoint.script = "1"
    assert project.run("-r2", *flags).code == 0
    for out, narrower, kept in (("whole", [], None), ("part", ["--num-tasks=1"], 2)):
        result = project.vftui("rescore", "out", "config.toml", "-o", out, *narrower)
        assert result.code == 0, result.stderr
        assert tasks_of(out) == tasks_of("out")[:kept]


@pytest.mark.parametrize(
    ("taskset", "at_first", "later", "reward"),
    [
        ("dataset", [], [], 1),
        ("gsm8k", [], [], 1),
        ("dataset", ["--taskset.match", "numeric"], [], 2),
        ("dataset", [], ["--taskset.match", "numeric"], 2),
    ],
)
def test_a_judge_added_later_replaces_a_matcher_that_was_not_named(project, taskset, at_first, later, reward):
    (project.path / "sums.jsonl").write_text('{"question": "What is 2 + 2?", "answer": "#### 4"}\n')
    source = ["--taskset.path", "sums.jsonl", "--taskset.prompt-field", "question"]
    with Endpoint(lambda call: "The answer is 4.") as agent, Endpoint(lambda call: "Verdict: yes") as judge:
        ran = project.vftui(
            "run", taskset, *source, "-m", "m", "--client.base-url", agent.url, "--json", *at_first
        )
        assert ran.json["reward"]["mean"] == 1
        judges = f'[{{"id": "reference", "model": "j", "base_url": "{judge.url}"}}]'
        judged = project.vftui("rescore", "last", "--json", "--taskset.task.judges", judges, *later)
        assert judged.json["reward"]["mean"] == reward
        unjudged = project.vftui("rescore", "last", "--json", "--taskset.task.judges.0.weight", "0")
        assert unjudged.json["reward"]["mean"] == 1
