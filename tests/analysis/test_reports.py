"""report --by, compare, ls and the CSV export, on stored runs."""

import asyncio
import codecs
import csv
import json
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
import scipy

import vftui as vf
from tests.support import strict_json
from tests.ui.runs import StoredRun, fill_with_every_phase
from vftui.analysis.comparing.comparison import compare_runs
from vftui.cli.output.progress import Progress
from vftui.core.errors import InputError
from vftui.store.reader import RunReader


def tasks(**rewards):
    return [({"prompt": name.rstrip("_")}, values) for name, values in rewards.items()]


def csv_rows(vftui, run):
    vftui("export", run, "--format", "csv", "-o", "out.csv")
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_every_view_gives_one_mean_and_an_error_is_not_a_zero(stored, vftui):
    stored("a", tasks(p=[1], q=[1], r=[0], s=[None]))
    report = strict_json(vftui("report", "a", "--json"))
    assert report["reward"]["mean"] == 2 / 3
    assert report["reward"]["mean_errors_as_zero"] == 0.5
    [listed] = strict_json(vftui("ls", "--json"))
    assert (listed["reward"]["mean"], listed["rollouts"]) == (2 / 3, report["rollouts"])
    assert listed["cost_usd"] == report["usage"]["agent"]["cost_usd"] == 0.0036
    assert strict_json(vftui("compare", "a", "a", "--json"))["reward"]["a"] == 2 / 3
    assert [row["reward"] for row in csv_rows(vftui, "a")] == ["1.0", "1.0", "0.0", ""]
    run = vf.open_run("a")
    assert run.summary() == report
    assert list(run.rollouts()) == [strict_json(line) for line in vftui("export", "a").splitlines()]
    assert [trace.last_reply for trace in run.traces()] == ["320 km."] * 3 + [""]


def by(vftui, field):
    groups = strict_json(vftui("report", "--by", field, "--json"))["groups"]
    return [(group["value"], group["reward"]["mean"], group["rollouts"]["total"]) for group in groups]


def test_report_by_a_nested_field_or_a_rollouts(stored, vftui):
    levels = [(10, [1, 1]), (2, [0, None]), (2, [1, 1]), ("\x1b[2J", [None, None])]
    stored("a", [*(({"row": {"level": level}}, rewards) for level, rewards in levels), ({}, [0, 1])])
    expected = [(2, 2 / 3, 4), (10, 1, 2), ("\x1b[2J", None, 2), (None, 0.5, 2)]
    assert by(vftui, "row.level") == by(vftui, "level") == expected
    assert by(vftui, "stop_condition") == [("agent_completed", 5 / 7, 7), ("error", None, 3)]
    assert by(vftui, "rewards.correct") == [(0, 0, 2), (1, 1, 5), (None, None, 3)]
    text = vftui("report", "--by", "level")
    assert "\x1b" not in text
    assert text.splitlines()[-4].split()[:2] == ["2", "0.667"]


def test_an_unknown_or_ambiguous_field_lists_the_known_ones(stored, vftui):
    stored("a", [({"subject": "law", "a": {"x": 1}, "b": {"x": 2}}, [1])])
    with pytest.raises(vf.InputError, match=r"(?s)Did you mean 'subject'.*a\.x.*stop_condition"):
        vftui("report", "--by", "subjet")
    with pytest.raises(vf.InputError, match=r"task\.a\.x, task\.b\.x"):
        vftui("report", "--by", "x")


def test_compare_pairs_by_content_and_lists_regressions_first(stored, vftui):
    a = stored("a", tasks(tie=[1, 1], up=[0, 0], dip=[1, 1], fall=[1, 1], broke=[1, 1], old=[0, 0]))
    b = stored(
        "b",
        tasks(new=[1, 1], broke=[None, None], dip=[1, 0], fall=[0, 0], up=[1, None], tie=[1, 1]),
        model="next",
    )
    found = strict_json(vftui("compare", "a", "b", "--json"))
    assert [(task["outcome"], task["difference"]) for task in found["tasks"]] == [
        *[("lost", -1), ("lost", -0.5), ("won", 1)],
        *[("unscored", None), ("tied", 0), ("only_a", None), ("only_b", None)],
    ]
    assert found["tasks"][2]["b"] == {"mean": 1, "rollouts": ["4-0", "4-1"], "rewards": [1, None]}
    assert (found["reward"]["a"], found["reward"]["b"], found["reward"]["difference"]) == (
        0.75,
        0.625,
        -0.125,
    )
    assert found["config_changes"] == [{"key": "model", "a": "my-model", "b": "next"}]
    assert not found["same_tasks"]
    text = vftui("compare", "a", "b")
    assert "1 won, 2 lost, 1 tied" in text
    assert "the task sets differ: 5 tasks in both, 1 only in A, 1 only in B" in text
    with RunReader(a) as first, RunReader(b) as second:
        dip = compare_runs(first, second).tasks[1]
        assert [second.attempt(id_).task.data["prompt"] for id_ in dip.b.rollout_ids] == ["dip", "dip"]


def test_compare_shows_what_each_changed_task_asks(stored, vftui):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    prompts = ["Two\nlines " + "x" * 50, messages, {"own": "shape"}, ["odd"], None, "\x1b[2Jwiped"]
    for name, reward in (("a", 1), ("b", 0)):
        stored(name, [({"prompt": prompt}, [reward]) for prompt in prompts])
    lines = vftui("compare", "a", "b").splitlines()
    *plain, hostile = [line.partition("-1.000")[2].strip() for line in lines if line.startswith("task ")]
    assert plain == ["Two lines " + "x" * 29 + "…", "Why?", '{"own":"shape"}', '["odd"]', ""]
    assert hostile.endswith("wiped") and "\x1b" not in hostile


def test_compare_fits_a_small_terminal_and_leaves_its_verdict_on_the_screen(stored, vftui):
    names = [f"20260101-120000-a-taskset-with-a-long-name-{side}" for side in "ab"]
    for odd, name in enumerate(names):
        stored(name, [({"prompt": f"Task {n}"}, [int(n % 2 == odd)]) for n in range(40)])
    lines = vftui("compare", *names).splitlines()
    assert max(map(len, lines)) <= 80
    assert lines[1].endswith(names[0]) and lines[2].endswith(names[1])
    assert lines[-6] == "B against A" and lines[-2].endswith("20 won, 20 lost, 0 tied")
    assert lines[-1] == "why       20 lost: 20 wrong"


def test_compare_gives_the_paired_interval(stored, vftui):
    before, after = [0, 1, 0, 0, 1, 0, 1, 0], [1, 1, 0, 1, 0, 1, 1, 0]
    for name, rewards in (("a", before), ("b", after)):
        stored(name, [({"n": n}, [reward]) for n, reward in enumerate(rewards)])
    found = strict_json(vftui("compare", "a", "b", "--json"))
    assert found["reward"]["ci95"] == pytest.approx(
        list(scipy.stats.ttest_rel(after, before).confidence_interval())
    )
    assert found["same_tasks"]
    assert found["warnings"] == []


def test_compare_pools_copies_of_a_task(stored, vftui):
    stored("a", tasks(p=[1], p_=[0], q=[1]))
    stored("b", tasks(q=[1], p=[0], p_=[1]))
    found = strict_json(vftui("compare", "a", "b", "--json"))
    assert found["counts"]["tied"] == found["counts"]["paired"] == 2
    assert found["tasks"][0]["b"]["rollouts"] == ["1-0", "2-0"]


def test_ls_lists_live_and_damaged_runs(stored, vftui, tmp_path):
    assert strict_json(vftui("ls", "--json")) == []
    stored("junk", tasks(p=[1])).database.write_bytes(b"not a database" * 100)
    with closing(sqlite3.connect(stored("odd", tasks(p=[1])).database)) as connection, connection:
        connection.execute("UPDATE evals SET config = '{}'")
    live = fill_with_every_phase(StoredRun(tmp_path / "runs" / "live", 8, 2))
    runs = {run["run"]: run for run in strict_json(vftui("ls", "--json"))}
    text = vftui("ls")
    live.close()
    assert {name: run["status"] for name, run in runs.items()} == {
        "junk": "unreadable",
        "odd": "unreadable",
        "live": "running",
    }
    assert "is damaged" in runs["junk"]["problem"]
    assert "6/16" in text
    assert text.count("unreadable") == 2


def test_ls_fits_80_columns_and_each_name_finds_its_run(stored, vftui):
    ids = [
        f"20260101-12000{n}-{name}" for n, name in enumerate(["questions-e972", "q-0001", "q-0001", "q-0002"])
    ]
    stored(ids[0], tasks(p=[1], q=[None]), model="local/HuggingFaceTB/SmolLM2-360M-Instruct")
    _, line = lines = vftui("ls").splitlines()
    assert max(map(len, lines)) <= 80
    assert line.startswith("questions-e972 ")
    assert "SmolLM2-360M" in line
    for name in (*ids[1:], "q-0002-rescored"):
        stored(name, tasks(p=[1]))
    names = [line.split()[0] for line in vftui("ls").splitlines()[1:]]
    assert {vf.open_run(name).path.name for name in names} == {*ids, "q-0002-rescored"}


def test_a_name_that_fits_two_runs_lists_their_sizes(stored):
    stored("20260101-120000-q-0001", tasks(p=[1], q=[1]))
    stored("20260101-120001-q-0001", tasks(p=[1]))
    with pytest.raises(ValueError, match="fits 2 runs") as refusal:
        vf.open_run("q-0001")
    assert "120000-q-0001  2 rollouts, finished" in str(refusal.value)
    assert "120001-q-0001  1 rollout, finished" in str(refusal.value)


def test_the_summary_says_why_pass_at_1_is_not_the_reward(stored, vftui):
    stored("same", tasks(p=[1, 1], q=[0, 1]))
    stored("uneven", tasks(p=[1, 1], q=[0, None]))
    stored("partial", tasks(p=[1, 0.5], q=[0, 1]))
    texts = [vftui("report", name) for name in ("same", "uneven", "partial")]
    assert ["weighs tasks equally" in text for text in texts] == [False, True, False]
    assert ["a pass is a reward of 1 or more" in text for text in texts] == [False, True, True]


def test_a_tiny_mean_never_reads_as_zero(stored, vftui):
    stored("a", tasks(p=[0.0003], q=[0.0005]))
    stored("b", tasks(p=[0.0001], q=[0.0001]))
    for command in (["report", "a"], ["report", "a", "--by", "phase"], ["ls"], ["compare", "a", "b"]):
        text = vftui(*command)
        assert " 0.0004 " in text and not re.search(r"[ +-]0\.000\b", text), text
    assert "-0.0003 " in text


async def test_the_progress_line_shows_a_tiny_mean(stored, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with RunReader(stored("a", tasks(p=[0.0004]))) as reader:
        following = asyncio.create_task(Progress().follow(reader.folder))
        async with asyncio.timeout(60):
            while "reward" not in (line := capsys.readouterr().err):
                await asyncio.sleep(0.05)
        following.cancel()
        await asyncio.wait([following])
    assert "reward 0.0004" in line


def test_wins_and_losses_that_cancel_are_no_difference(stored, vftui):
    stored("a", tasks(p=[0.1], q=[0.4]))
    stored("b", tasks(p=[0.3], q=[0.2]))
    assert re.search(r"reward +0\.000  95% CI .*  no clear difference", vftui("compare", "a", "b"))


def test_csv_cells_are_inert_and_numbers_stay_numbers(stored, vftui):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " \n=1", "＝1", "-inf"]
    plain = ["-5", "-1.5e3", 'a,"b"\nc', "naïve 日本語 🙂", "1-1"]
    stored(
        "a", [({"=x": value}, [-0.5]) for value in [*formulas, *plain, "\r=1\0", -3]], reply="=HYPERLINK(A1)"
    )
    rows = csv_rows(vftui, "a")
    assert [row["task.data.=x"] for row in rows] == [*(f"'{text}" for text in formulas), *plain, "␍=1␀", "-3"]
    assert {(row["reward"], row["last_reply"]) for row in rows} == {("-0.5", "'=HYPERLINK(A1)")}
    written = Path("out.csv").read_bytes()
    assert written.startswith(codecs.BOM_UTF8)
    assert b",-0.5," in written


def test_a_long_csv_cell_fits_excel_and_keeps_its_ends(stored, vftui):
    stored("a", tasks(p=[1]), reply="start" + "🙂" * 30_000 + "end")
    [cell] = [row["last_reply"] for row in csv_rows(vftui, "a")]
    assert len(cell.encode("utf-16-le")) // 2 <= 32_767
    assert (cell[:5], cell[-3:]) == ("start", "end")
    assert f"{30_000 - cell.count('🙂'):,} characters cut" in cell


def test_a_field_is_found_in_any_letter_case_if_only_one_fits(stored, vftui):
    rows = [({"Topic": "ab"[n % 2], "Sub Topic": n, "Kind": 1, "KIND": 2}, [n % 2]) for n in range(4)]
    stored("run", rows)

    def report(*flags):
        return json.loads(vftui("report", "run", "--json", *flags))

    names = {"topic": "task.Topic", "task.TOPIC": "task.Topic", "KIND": "task.KIND"}
    assert {name: report("--by", name)["by"] for name in names} == names
    filters = {"topic=a": 2, "TOPIC:b": 2, '"sub topic:3"': 1, "CORRECT<1": 2, "reward=Rewards.Correct": 4}
    assert {text: report("--where", text)["rollouts"]["total"] for text in filters} == filters
    assert "\nTopic " in vftui("compare", "run", "run", "--by", "topic", "--pair-by", "sub topic")
    with pytest.raises(InputError, match="no field 'kind'"):
        report("--by", "kind")
