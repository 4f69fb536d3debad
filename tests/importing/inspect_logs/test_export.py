"""`export --format inspect`, read back by `import`. tests/real has Inspect's own readers."""

import json
import zipfile

import pytest
from typer.testing import CliRunner

from tests.importing.inspect_logs.support import awkward_run, imported, tokens_in_vftui
from tests.resume.support import resume, start
from vftui.cli.main import build_app
from vftui.core.errors import InputError


def vftui(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return awkward_run(tmp_path_factory.mktemp("export") / "run").path


def test_export_then_import_keeps_each_evals_scores_tokens_and_transcripts(run, tmp_path):
    vftui("export", run, "--format", "inspect", "-o", f"{tmp_path}/logs/")
    after, records = imported(tmp_path / "logs", tmp_path / "again")
    before = json.loads(vftui("report", run, "--json"))
    for ours, theirs in zip(
        before["evals"], sorted(after["evals"], key=lambda each: each["model"]), strict=True
    ):
        assert (ours["taskset"], ours["reward"]) == (theirs["taskset"], theirs["reward"])
        assert [ours["rollouts"][name] for name in ("total", "scored", "unfinished")] == [
            theirs["rollouts"][name] for name in ("total", "scored", "unfinished")
        ]
        for role in ("agent", "judge"):
            assert tokens_in_vftui(ours, role) == tokens_in_vftui(theirs, role)
            assert ours["usage"][role]["cost_usd"] == theirs["usage"][role]["cost_usd"]
    first = json.loads(vftui("export", run).splitlines()[0])
    [same] = [each for each in records if each["judges"]]
    assert [each["message"]["role"] for each in same["nodes"]] == [
        each["message"]["role"] for each in first["nodes"]
    ]
    assert (same["judges"], same["last_reply"]) == (first["judges"], first["last_reply"])
    errors = {each["error"]["message"]: each["error"]["phase"] for each in records if each["error"]}
    assert errors["git's clone\nfailed"] == "setup"


def test_no_two_samples_have_one_id(run):
    ids = json.loads(vftui("export", f"{run}:a", "--format", "inspect"))["eval"]["dataset"]["sample_ids"]
    assert ids == [0, "Human/1", "same", "same#3", 7, 5, "é 6", "0#7"]


def test_a_filter_leaves_out_an_eval_with_no_match(run, tmp_path):
    vftui("export", run, "--format", "inspect", "-o", tmp_path, "--where", "reward<1")
    [log] = tmp_path.iterdir()
    with zipfile.ZipFile(log) as members:
        values = [each["scores"]["reward"]["value"] for each in json.loads(members.read("summaries.json"))]
    assert values == [0, 0.5, 0, 0]


@pytest.mark.parametrize(
    ("evals", "arguments", "said"),
    [
        ("", ["x.eval"], "holds one eval, and this run has 2. Name a folder"),
        (":a", ["x.txt", "--format", "inspect"], "Name the file .eval or .json"),
        (":a", ["x.eval", "--format", "csv"], "cannot hold --format csv"),
        (":a", ["no/x.eval"], "cannot write no/x.eval"),
    ],
)
def test_what_inspect_could_not_read_is_refused(run, evals, arguments, said, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=said):
        vftui("export", f"{run}{evals}", "-o", *arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.long
def test_a_replayed_reply_is_billed_once_and_an_earlier_attempts_judge_too(project, endpoint, tmp_path):
    verdicts = iter(["?"])
    endpoint.script = lambda call: "Hello" if call.prompt == "Hi" else next(verdicts, "yes")
    tasks = """
        import random
        import vftui as vf

        class Judged(vf.Task):
            @vf.reward
            async def fine(self, trace):
                verdict = await vf.Judge().complete(f"Fine, {random.SystemRandom().random()}?", trace=trace)
                return {"yes": 1}[verdict.text]

        class Tasks(vf.Taskset):
            def load(self):
                return [Judged(vf.TaskData(prompt="Hi"))]
    """
    project.config(endpoint, tasks)
    start(project)
    resume(project)
    vftui("export", project.path / "out", "-o", tmp_path / "x.eval")
    summary, _ = imported(tmp_path / "x.eval", tmp_path / "again")
    assert (summary["reward"]["mean"], endpoint.tally.input) == (1, 300)
    assert [summary["usage"][role]["input_tokens"] for role in ("agent", "judge")] == [100, 200]
