"""The `compare` command: its verdict, its groups, its gate, and its Markdown and JUnit output."""

import re
from html import unescape

import pytest
from junitparser import Error, Failure, JUnitXml
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from tests.support import strict_json
from tests.ui.runs import StoredRun
from vftui.analysis.comparing import task_pairs
from vftui.analysis.present import markdown
from vftui.cli.main import build_app
from vftui.core.errors import InputError

HOSTILE = "a|b <img src=x> ]]> [l](http://e.test) *_`&amp; \\| @me \x1b[2J\ufffe"


@pytest.fixture
def runs(stored):
    """Each character is a task's reward, and x an error."""

    def build(**rewards):
        for name, marks in rewards.items():
            each = [[None if mark == "x" else int(mark)] for mark in marks]
            stored(name, [({"prompt": f"Task {n}", "half": n % 2}, own) for n, own in enumerate(each)])

    return build


def gated(*flags):
    """The exit code and the gate's words, once the JUnit report has been seen to say the same."""
    text, report = (
        CliRunner().invoke(build_app(), ["compare", *flags, "--fail-if-worse", *form], catch_exceptions=False)
        for form in ([], ["--format", "junit"])
    )
    [suite] = JUnitXml.fromstring(report.stdout_bytes)
    kinds = [type(result) for case in suite for result in case.result]
    said = " ".join(re.findall(r"^gate +(.*)", text.stdout, re.MULTILINE))
    assert kinds == [Failure] * ("failed: " in said) + [Error] * ("cannot tell" in said or " Also, " in said)
    assert (suite.failures, suite.errors) == (kinds.count(Failure), kinds.count(Error))
    assert report.exit_code == text.exit_code == 4 * bool(kinds)
    assert ("The gate failed" in report.stderr) == bool(kinds)
    return text.exit_code, said


def test_four_tasks_lost_of_a_hundred_are_unclear_and_ten_fail_the_gate(runs, vftui, monkeypatch):
    runs(base="1" * 100, four="0" * 4 + "1" * 96, ten="0" * 10 + "1" * 90)
    monkeypatch.setattr(task_pairs, "PAGE", 30)
    found = strict_json(vftui("compare", "base", "four", "--json"))
    assert (found["p_value"], found["verdict"], found["gate"]) == (0.125, "unclear", None)
    assert found["reward"]["ci95"][0] < -0.04 < 0 < found["reward"]["ci95"][1]
    assert [task["b"]["rollouts"] for task in found["tasks"]] == [[f"{n}-0"] for n in range(100)]
    assert "with 100 tasks, a difference under about 0.079" in vftui("compare", "base", "four")
    assert gated("base", "four") == gated("ten", "base") == (0, "passed: B is not clearly worse.")
    assert gated("base", "ten") == (4, "failed: B is worse by 0.100 (p = 0.002).")
    assert [gated("base", "ten", "--margin", margin)[0] for margin in ("0.09", "0.1", "0.2")] == [4, 0, 0]
    assert strict_json(vftui("compare", "ten", "base", "--json"))["verdict"] == "better"
    assert "<failure" in vftui("compare", "base", "ten", "--format", "junit")


def test_the_gate_fails_when_too_much_is_missing_to_tell(runs):
    runs(base="1" * 40, two="xx" + "1" * 38, three="xxx" + "1" * 37, short="1" * 37, dead="x" * 40)
    runs(hiding="xx0000" + "1" * 34, flaky="1" * 38 + "xx")
    assert gated("base", "two")[0] == gated("two", "hiding")[0] == 0
    for a, b, reason in (
        ("base", "three", "B has 3 errored of 40 rollouts"),
        ("three", "base", "A has 3 errored of 40 rollouts"),
        ("base", "dead", "B has 40 errored"),
        ("two", "flaky", "of 40 tasks, 4 could not be paired: 4 with no reward"),
        ("base", "short", "of 40 tasks, 3 could not be paired: 3 only in A"),
        ("base", "hiding", "if rollouts with no score count as failed in both runs, B is worse by 0.150"),
    ):
        code, said = gated(a, b)
        assert code == 4 and f"cannot tell: {reason}" in said


def test_too_few_tasks_for_any_verdict_are_named(runs, vftui):
    runs(a="11111", b="00000")
    assert "no difference can be clear with under 6" in vftui("compare", "a", "b")
    assert gated("a", "b")[0] == 4 and "cannot tell" in gated("a", "b")[1]
    assert gated("b", "a") == (0, "passed, but with under 6 tasks no drop could have been clear.")
    for flags, said in (
        (["--margin", "0.1"], "--fail-if-worse"),
        *((["--fail-if-worse", f"--margin={bad}"], "such as 0.02") for bad in ("-1", "nan", "2%")),
        (["--format", "xml"], "Use: text, json, md, junit"),
        (["--format", "md", "--json"], "Give one of them"),
        (["--by", "reward"], "--by takes a field of the tasks"),
    ):
        with pytest.raises(InputError, match=said):
            vftui("compare", "a", "b", *flags)


def test_tasks_that_pair_alike_cannot_hide_a_drop(runs):
    runs(a="1" * 40, b="0" * 40)
    assert "cannot tell" in str(gated("a", "b", "--pair-by", "half"))


def test_a_comment_for_a_pull_request_hides_what_may_be_secret(stored, vftui):
    tasks = [({"prompt": "Why?"}, [1])]
    client = {"base_url": "http://127.0.0.1/v1?sig=LEAK", "headers": {"x-team": "LEAK"}}
    sampling = {"extra_body": {"aws_secret_access_key": "LEAK", "authorization": "LEAK", "top_k": 41}}
    harness = {"id": "null", "runtime": {"type": "auto"}, "env": {"DB": "LEAK"}}
    stored("a", tasks)
    stored("b", tasks, settings={"client": client, "sampling": sampling, "harness": harness})
    for command in (["compare", "a", "b", "--format", "md"], ["table", "a", "b", "--format", "html"]):
        written = vftui(*command)
        assert "41" in written and "LEAK" not in written


def test_each_group_gets_its_own_comparison(runs, vftui):
    runs(a="11" * 7, b="01" * 7)
    found = strict_json(vftui("compare", "a", "b", "--by", "half", "--json"))
    groups = [(g["value"], g["p_value"], g["adjusted_p_value"], g["verdict"]) for g in found["groups"]]
    assert (found["by"], groups) == ("task.half", [(0, 1 / 64, 1 / 32, "worse"), (1, 1, 1, "unclear")])
    text = vftui("compare", "a", "b", "--by", "half")
    assert re.search(r"^0 +7 +1\.000 +0\.000 +-1\.000 .* 0\.031 +worse$", text, re.MULTILINE)


def test_several_evals_are_listed_and_a_raced_one_is_warned_of(tmp_path, monkeypatch, vftui):
    monkeypatch.chdir(tmp_path)
    run = StoredRun(
        tmp_path / "runs/pick", 8, evals=[{"model": "a"}, {"model": "b", "stop_reason": "beaten"}]
    )
    for task in range(8):
        run.rollout(task).answer().score(1)
        if task < 7:
            run.rollout(task, eval_id=2).answer().score(0)
    run.end()
    with pytest.raises(InputError, match=r"several evals.*\n  runs/pick:a\n  runs/pick:b$"):
        vftui("compare", "pick", "pick:a")
    found = strict_json(vftui("compare", "runs/pick:a", "runs/pick:b", "--json"))
    assert (found["verdict"], found["tasks"][0]["b"]["rollouts"]) == ("worse", ["e2-0-0"])
    assert re.match("a race stopped B .* only approximate", found["warnings"][-1])
    assert "B has 1 unfinished of 8 rollouts" in gated("pick:a", "pick:b")[1]


def rendered(text):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)


def test_hostile_text_stays_text_in_both_reports(stored, vftui):
    for name, reward in (("a", 1), ("b", 0)):
        tasks = [({"prompt": f"{HOSTILE}{n}", "kind": HOSTILE}, [reward]) for n in range(6)]
        stored(name, tasks, model=HOSTILE + name, settings={"taskset": {"id": HOSTILE.replace("/", "")}})
    page = rendered(vftui("compare", "a", "b", "--by", "kind", "--format", "md"))
    assert set(re.findall(r"<(\w+)", page)) <= {
        *("h3", "p", "strong", "details", "summary", "table", "thead", "tbody", "tr", "th", "td")
    }
    assert ": the candidate (B) is worse</h3>" in page and "<td>a|b &lt;img src=x&gt; ]]&gt;" in page
    assert not re.search("\x1b|@me|http://", page)
    [suite] = JUnitXml.fromstring(vftui("compare", "a", "b", "--by", "kind", "--format", "junit").encode())
    assert "<img src=x> ]]>" in suite.name and "task 5\t1.000\t0.000" in next(iter(suite)).result[0].text


@pytest.mark.parametrize(
    "value", ["# a", "- a", "1. a", "> a", "a\\|b|", "_a_ b_c ~~d~~", "$x$", "-0.5", "---"]
)
def test_markdown_shows_any_text_as_it_is(value):
    assert unescape(rendered(markdown.text(value))) == f"<p>{value}</p>\n"
    assert re.findall("<td>(.*)</td>", unescape(rendered(markdown.table([["a"], [value]])))) == [value]


def test_a_regression_is_not_also_said_to_be_in_doubt(runs):
    runs(a="1" * 20, b="0" * 10 + "x" * 10)
    _, said = gated("a", "b")
    assert "failed: B is worse" in said and "Also, B has 10 errored" in said and "cannot tell" not in said
