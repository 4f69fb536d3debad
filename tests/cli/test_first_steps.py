import contextlib
import csv
import os
import pty
import sys
import termios

import pytest
from typer.testing import CliRunner

from tests.support import wait_for
from vftui.cli.main import build_app
from vftui.cli.output import print_fields, say
from vftui.store.run_folders.folder import RunFolder


@pytest.fixture
def run_file(project, endpoint):
    (project.path / "sums.csv").write_text("prompt,answer\nWhat is 1 + 1?,2\n")
    flags = ["--taskset.path", "sums.csv", "-m", "scripted", "--client.base-url", endpoint.url]
    return lambda *more: project.vftui("run", "dataset", "--json", *flags, *more)


def test_a_run_is_exported_by_the_name_that_the_app_shows_and_as_its_file_is_called(project, run_file):
    name = run_file().json["run"].split("-", 2)[2]
    exported = project.vftui("export", name, "-o", "out.CSV")
    assert (exported.code, exported.stderr) == (0, "Wrote 1 rollout to out.CSV, as csv.\n")
    with (project.path / "out.CSV").open(encoding="utf-8-sig") as file:
        assert [row["task.data.answer"] for row in csv.DictReader(file)] == ["2"]
    assert project.vftui("export", name[-4:], "--format", "jsonl", "-o", "out.csv").code == 0
    assert (project.path / "out.csv").read_text().startswith("{")
    refused = project.vftui("export", "-o", "sums.csv")
    assert (refused.code, "a file that the run reads" in refused.stderr) == (2, True)
    assert (project.path / "sums.csv").read_text().startswith("prompt,answer")


@pytest.mark.parametrize(
    ("match", "weight", "warned"), [("exact", 1, True), ("exact", 0, False), ("none", 1, False)]
)
def test_a_judge_on_top_of_a_matcher_is_warned_of(project, endpoint, run_file, match, weight, warned):
    (project.path / "judged.toml").write_text(
        f'model = "m"\nclient.base_url = "{endpoint.url}"\n[taskset]\nid = "dataset"\npath = "sums.csv"\n'
        f'match = "{match}"\n[[taskset.task.judges]]\nid = "reference"\nmodel = "j"\nweight = {weight}\n'
    )
    checked = project.vftui("run", "judged.toml", "--dry-run")
    assert (checked.code, "can exceed 1" in checked.stderr) == (0, warned)


def test_a_wrong_column_does_not_cast_doubt_on_a_good_header(run_file):
    error = run_file("--taskset.answer-field", "gold").stderr
    assert "Found: prompt, answer" in error
    assert "header row" not in error


def on_a_terminal(redirect, write):
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 50))
    with os.fdopen(screen) as shown, os.fdopen(device, "w") as terminal, redirect(terminal):
        write()
        print("end", file=terminal, flush=True)
        return [line.rstrip("\n") for line in iter(shown.readline, "end\n")]


def test_a_long_field_wraps_between_its_items_in_a_terminal_only(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "dumb")
    fields = [("phases", "boot 0.0s  running 2.3s (a + b)  scoring 0.0s")]
    print_fields("title", fields)
    assert len(capsys.readouterr().out.splitlines()) == 2
    lines = on_a_terminal(contextlib.redirect_stdout, lambda: print_fields("title", fields))
    assert lines[1:] == ["phases    boot 0.0s  running 2.3s (a + b)", "          scoring 0.0s"]


def test_a_remark_wraps_in_a_terminal_only_and_its_command_stays_whole(capsys):
    command = "vftui resume runs/20260101-120000-questions-e972 --retry 17-0"
    remark = f"The run that you named is not running any more, so use: {command}"
    say(remark)
    assert capsys.readouterr().err == f"{remark}\n"
    lines = on_a_terminal(contextlib.redirect_stderr, lambda: say(remark))
    assert lines == ["The run that you named is not running any more, so", "  use:", f"  {command}"]


@pytest.mark.parametrize("installed", [True, False])
def test_init_says_that_its_model_needs_an_extra(tmp_path, monkeypatch, installed):
    (tmp_path / "mistralrs.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    if not installed:
        monkeypatch.setitem(sys.modules, "mistralrs", None)
    said = CliRunner().invoke(build_app(), ["init", str(tmp_path / "mine")]).stdout
    assert ("pip install '.[local]'" in said) != installed
    assert "pip install '.[local]'" in (tmp_path / "mine/config.toml").read_text()


def test_a_detached_run_gives_its_warnings(project, endpoint):
    project.config(endpoint, num_tasks=1, push=True)
    started = project.vftui("run", "config.toml", "-o", "out", "--detach")
    wait_for(lambda: not RunFolder(project.path / "out").is_live())
    assert "warning: push is ignored" in started.stderr


def test_a_near_miss_at_running_says_how(project):
    for words, hint in (
        (["eval", "a.toml"], "vftui run a.toml"),
        (["run", "q.csv"], "dataset --taskset.path q.csv"),
    ):
        result = project.vftui(*words)
        assert (result.code, hint in result.stderr) == (2, True), result.stderr


def test_when_no_reply_is_exact_the_summary_names_the_other_matchers(project, endpoint):
    endpoint.script = "The answer is 4."
    project.write("q.csv", "prompt,answer\n2 + 2?,4\n")
    project.config(endpoint, taskset={"id": "dataset", "path": "q.csv", "match": "exact"})
    result = project.vftui("run", "config.toml")
    assert 'taskset.match = "auto"' in result.stdout
    assert (result.stderr + result.stdout).count("q · test-model") == 1
