"""The commands on an imported run: those that work, and those that would need the source's code."""

import json
import shutil

import pytest

from tests.importing.lines import episode, failure, new_trace, old_trace, write
from tests.scans.support import CHEATED, said, values, vftui
from vftui.engine.importing.run import import_run


@pytest.fixture
def out(tmp_path, monkeypatch):
    """Its source names a file as its taskset, harness, runtime and class. No test may end with that loaded."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'loaded')!r}, 'w').close()")
    agent = {"model": "m", "harness": {"id": "trap", "runtime": {"type": "trap"}}}
    lines = [
        old_trace(idx, reward, agent=agent, runtime={"type": "trap"}, errors=errors)
        for idx, (reward, errors) in enumerate([(1.0, []), (0.0, []), (0.0, [failure()])])
    ]
    folder = write(tmp_path / "theirs", *lines).parent
    (folder / "config.toml").write_text('[taskset]\nid = "trap"\n[client]\napi_key_var = "TEST_KEY"')
    result = vftui("import", "theirs", "-o", "out", "--name", "theirs", "--json")
    assert (result.code, result.stderr, result.json["reward"]["mean"]) == (0, "", 0.5)
    yield "out"
    assert not (tmp_path / "loaded").exists()


def test_it_says_where_it_came_from_and_gives_no_advice_that_cannot_be_followed(out, tmp_path):
    source = {"tool": "verifiers", "version": "0.2.1", "path": str(tmp_path / "theirs/traces.jsonl")}
    assert vftui("report", out, "--json").json["origin"] == {"imported_from": source}
    assert vftui("ls", "--json").json[0]["imported_from"] == source
    assert "imported  verifiers 0.2.1" in vftui("ls").stdout
    report = vftui("report", out)
    assert f"from verifiers 0.2.1: {source['path']}" in report.stdout
    assert ("resume" in report.stderr, "client.price" in report.stdout) == (False, False)
    page = vftui("export", out, "--format", "html").stdout
    assert ("from verifiers 0.2.1" in page, str(tmp_path) in page, "It is 2." in page) == (True, False, True)
    assert vftui("clean", out).code == 0


@pytest.mark.long
@pytest.mark.parametrize(
    ("command", "done"),
    [
        ("resume out", "resumed"),
        ("resume out --retry 2-0", "retried"),
        ("ctl out retry 2-0", "retried"),
        ("ctl out pause", "steered"),
        ("shell out 0-0", "steered"),
        ("rescore out", "rescored"),
        ("regrade out", "regraded"),
        ("fork out 0-0 --turn 0", "forked"),
    ],
)
def test_what_needs_its_code_is_refused(out, tmp_path, command, done):
    before = (tmp_path / "out/run.db").read_bytes()
    result = vftui(*command.split())
    assert (result.code, f"from verifiers 0.2.1, so it cannot be {done}" in result.stderr) == (2, True)
    assert (tmp_path / "out/run.db").read_bytes() == before


@pytest.mark.long
def test_labels_scans_comparisons_and_exports_work(out, tmp_path, endpoint):
    assert vftui("label", out, "1-0", "pass").code == 0
    assert vftui("report", out, "--where", "label:pass", "--json").json["rollouts"]["total"] == 1

    assert "no endpoint. Name the model" in vftui("scan", out, "Did it?", "--name", "did").stderr
    endpoint.script = lambda call: said("yes" if "It is 2." in call.prompt else "no")
    address = ("--client.base-url", endpoint.url, "--client.api-key-var", "TEST_KEY")
    assert vftui("scan", out, *CHEATED, *address).code == 0
    assert [name for name, value in values(tmp_path / out).items() if value] == ["1-0"]

    user = {"model": "other", "role": "user", "trainable": False}
    episodes = [
        episode(new_trace(idx, 1.0, "n"), new_trace(idx, None, **user), env="trap") for idx in range(3)
    ]
    assert vftui("import", write(tmp_path / "newer", *episodes), "-o", "new").code == 0
    assert "no endpoint" in vftui("scan", "new", "Did it?", "--name", "did").stderr
    compared = vftui("compare", out, "new", "--json").json
    assert sorted(each["outcome"] for each in compared["tasks"]) == ["tied", "unscored", "won"]
    assert [row["model"] for row in vftui("table", out, "new", "--json").json["rows"]] == ["n", "m"]

    shutil.rmtree(tmp_path / "theirs")  # The run needs nothing of it.
    for run in (out, "new"):
        for name in ("jsonl", "csv", "parquet", "html", "atif", "inspect", "verifiers"):
            target = f"{run}-{name}" + "/" * (name in ("atif", "inspect"))
            assert vftui("export", run, "--format", name, "-o", target).code == 0, name
    first = json.loads((tmp_path / "new-jsonl").read_text().splitlines()[0])
    assert [(each["agent"], each["model"]) for each in first["traces"]] == [("agent", "n"), ("user", "other")]


def test_a_path_or_an_option_that_does_not_fit_is_refused(out, tmp_path):
    (tmp_path / "empty.jsonl").touch()
    for arguments, reason in {
        "nowhere": "does not exist",
        "trap.py": "holds no results that vftui can import",
        "empty.jsonl": "holds no rollouts",
        "out": "is a run of vftui",
        "theirs -o out": "already holds a run",
        "theirs -o theirs": "holds a config.toml",
        "theirs --reward right": "--reward does not apply",
    }.items():
        result = vftui("import", *arguments.split())
        assert (result.code, reason in result.stderr) == (2, True), arguments
    assert not (tmp_path / "runs").exists()


@pytest.mark.long
def test_its_failed_tasks_can_be_run_with_a_config_of_ones_own(project, endpoint):
    source = """
        import vftui as vf

        class Sums(vf.Taskset):
            def load(self):
                return [vf.Task(vf.TaskData(idx=n, prompt=f"What is {n} + {n}?"), self.config.task) for n in range(3)]
        """
    endpoint.script = "Two."
    project.config(endpoint, source)
    import_run(write(project.path / "theirs", old_trace(0, 1.0), old_trace(1, 0.0)), project.path / "old")
    assert project.run("--from", "old", "--where", "is:failed").code == 0
    assert [call.prompt for call in endpoint.calls] == ["What is 1 + 1?"]
