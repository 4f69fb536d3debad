import contextlib
import csv
import os
import pty

import pytest

from vftui.cli.printing import print_fields


@pytest.fixture
def run_file(project, endpoint):
    (project.path / "sums.csv").write_text("prompt,answer\nWhat is 1 + 1?,2\n")
    flags = ["--taskset.path", "sums.csv", "-m", "scripted", "--client.base-url", endpoint.url]
    return lambda *more: project.vftui("run", "dataset", "--json", *flags, *more)


def test_a_run_is_exported_by_the_name_that_the_app_shows_and_as_its_file_is_called(project, run_file):
    name = run_file().json["run"].split("-", 2)[2]
    assert project.vftui("export", name, "-o", "out.CSV").code == 0
    with (project.path / "out.CSV").open(encoding="utf-8-sig") as file:
        assert [row["task.data.answer"] for row in csv.DictReader(file)] == ["2"]
    assert project.vftui("export", name[-4:], "--format", "jsonl", "-o", "out.csv").code == 0
    assert (project.path / "out.csv").read_text().startswith("{")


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


def test_no_command_is_cut_short_in_the_help(project):
    commands = project.vftui("--help").stdout.split("Commands:")[1]
    assert "rescore" in commands
    assert "..." not in commands


def test_a_long_field_wraps_under_itself_in_a_terminal_only(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setenv("LINES", "24")
    fields = [("phases", "boot 0.0s  setup 0.0s  running 2.3s  scoring 0.0s")]
    print_fields("title", fields)
    assert len(capsys.readouterr().out.splitlines()) == 2
    screen, device = pty.openpty()
    with os.fdopen(screen) as shown, os.fdopen(device, "w") as terminal, contextlib.redirect_stdout(terminal):
        print_fields("title", fields)
        print("end", flush=True)
        lines = list(iter(shown.readline, "end\n"))
    assert lines[1:] == ["phases    boot 0.0s  setup 0.0s  running\n", "          2.3s  scoring 0.0s\n"]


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
    project.config(endpoint, taskset={"id": "dataset", "path": "q.csv"})
    assert 'taskset.match = "contains"' in project.vftui("run", "config.toml").stdout
