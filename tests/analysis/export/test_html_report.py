"""The HTML report, read with Python's parser. tests/real/analysis/test_report_in_chromium.py opens it in a browser."""

import base64
import hashlib
import json
import shutil
from collections import Counter
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

import pytest

from tests.analysis.export.hostile_run import PLACES, hostile_run
from tests.support import ROOT
from tests.ui.runs import StoredRun, fill_with_every_phase, tool_conversation
from vftui.analysis.report import transcripts
from vftui.core import secrets
from vftui.core.errors import InputError
from vftui.core.messages import AssistantMessage, UserMessage
from vftui.core.timing import Phase


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self._tree = source, TreeBuilder()
        self.feed(source)
        self.root = self._tree.close()

    def handle_starttag(self, name, attributes):
        self._tree.start(name, dict(attributes))
        if name in ("meta", "link", "input", "img"):
            self._tree.end(name)

    def handle_endtag(self, name):
        assert self._tree.end(name).tag == name

    def handle_data(self, data):
        self._tree.data(data)

    def text(self, section=None):
        return words(self.root.find(f".//*[@id='{section}']" if section else "body/header"))

    def rows(self, section):
        return [[words(cell) for cell in row] for row in self.root.findall(f".//*[@id='{section}']//tr")]

    @property
    def sections(self):
        return [each.get("id") for each in self.root.iter("section")]

    @property
    def rollouts(self):
        return self.root.findall(".//details[@class='rollout']")


def words(element):
    return " ".join(" ".join(element.itertext()).split())


@pytest.fixture
def report(vftui, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: Page(vftui("export", *arguments, "--format", "html"))


@pytest.fixture
def pick(tmp_path):
    """Of 24 tasks, `weak` gets the last 5 right and has an error on the first. `strong` fails only the first 4."""
    data = lambda n: {"n": n, "level": "hard" if n < 12 else "easy", "answer": "AB"[n % 2]}  # noqa: E731
    run = StoredRun(tmp_path / "runs/pick", 24, evals=[{"model": "weak"}, {"model": "strong"}], data=data)
    run.rollout(0).fail(Phase.SETUP, "no network")
    for task in range(24):
        if task:
            run.rollout(task).answer(cost=0.001).score(task >= 19)
        run.rollout(task, eval_id=2).answer(cost=0.003).score(task >= 4)
    run.end()


def test_it_leads_with_the_answer_and_has_the_figures_of_the_table(pick, report, vftui):
    page = report("pick")
    assert "gsm8k strong is clearly the best. It scored 0.833" in page.text()
    assert "47 rollouts scored 1 errored $0.0950 total cost" in page.text()
    _, strong, weak = page.rows("ranking")
    for cells, row in zip((strong, weak), json.loads(vftui("table", "pick", "--json"))["rows"], strict=True):
        reward = row["cells"]["gsm8k"]["reward"]
        assert cells[0].endswith(row["model"]) and cells[1].startswith(f"{reward['mean']:.3f}")
        assert cells[1].endswith("[{:.3f}, {:.3f}]".format(*reward["ci95"]))
    assert "★" in strong[1] and weak[2:5] == ["23/24", "1", "$0.0230"]
    assert page.rows("errors")[1] == ["1", "TaskError", "setup", "no network", "2 weak ×1"]


def test_each_point_is_where_the_axes_say(pick, report):
    intervals, scatter = report("pick").root.iter("figure")

    def read(figure, place, along, is_tick):
        texts = [each for each in figure.iter("text") if not each.get("class") and is_tick(each.text)]
        (low, start), (high, end) = (
            (float(each.text.lstrip("$")), float(each.get(along).rstrip("%")))
            for each in (texts[0], texts[-1])
        )
        start, end = (at - 4 * (along == "y") for at in (start, end))  # A label's y is that of its baseline.
        places = [float(each.get(place).rstrip("%")) for each in figure.iter("circle")]
        return sorted(low + (at - start) / (end - start) * (high - low) for at in places)

    means = pytest.approx([5 / 23, 20 / 24], abs=0.001)
    assert read(intervals, "cx", "x", bool) == means
    assert read(scatter, "cy", "y", lambda text: "$" not in text) == means
    assert read(scatter, "cx", "x", lambda text: "$" in text) == pytest.approx([0.001, 0.003], rel=0.001)


def test_costs_far_apart_are_on_a_log_scale_and_the_line_skips_a_poor_buy(tmp_path, report):
    evals = [{"model": "m", "variant": f"system_prompt_file={name}"} for name in ("cheap", "poor", "dear")]
    run = StoredRun(tmp_path / "run", 2, evals=evals)
    for eval_id, (cost, right) in enumerate([(0.001, 1), (0.01, 0), (0.1, 2)], 1):
        for task in range(2):
            run.rollout(task, eval_id=eval_id).answer(cost=cost).score(task < right)
    run.end()
    page = report("run")
    assert [row[0] for row in page.rows("ranking")[1:]] == ["1 m dear", "2 m cheap", "3 m poor"]
    scatter = page.root.find(".//div[@class='scatter']")
    ticks = {each.text: each.get("x") for each in scatter.iter("text")}
    assert [ticks[number] for number in "231"] == [ticks[cost] for cost in ("$0.001", "$0.01", "$0.10")]
    [line] = scatter.findall(".//line[@class='frontier']")
    assert (ticks["3"], line.get("x1"), line.get("x2")) == ("50.00%", ticks["2"], ticks["1"])


def test_points_that_coincide_or_have_no_price_are_accounted_for(tmp_path, report):
    models = [f"{host}/an-owner-with-a-long-name/m" for host in "abc"]
    run = StoredRun(tmp_path / "run", 1, evals=[{"model": model} for model in models])
    for eval_id, cost in enumerate([0.001, 0.001, None], 1):
        run.rollout(0, eval_id=eval_id).answer(cost=cost).score(1)
    run.end()
    page = report("run")
    assert "and 2" in page.text("plots") and "for want of a price: 1." in page.text("plots")
    assert [row[0].split()[1] for row in page.rows("ranking")[1:]] == models
    assert "3 models on gsm8k" in page.text() and " m on gsm8k" in report("run:e1").text()


def test_groups_are_of_fields_with_few_values_and_of_the_one_asked_for(pick, report):
    head, easy, hard = report("pick").rows("groups")
    assert head == ["level", "tasks", "1 strong", "2 weak"]
    assert [cell.split()[0] for cell in easy + hard] == [
        *("easy", "12", "1.000", "0.417"),
        *("hard", "11–12", "0.667", "0.000"),
    ]
    asked = report("pick", "--by", "answer").rows("groups")
    assert [row[0] for row in asked] == ["answer", "A", "B", "level", "easy", "hard"]
    with pytest.raises(InputError, match="no field 'levle'"):
        report("pick", "--by", "levle")


def test_a_benchmark_is_split_by_its_usual_field_however_many_values_it_has(stored, report):
    taskset = {"id": "vftui/mmlu", "protocol": "mmlu/1"}
    stored("a", [({"subject": f"s{n}"}, [1]) for n in range(14)], settings={"taskset": taskset})
    assert len(report("a").rows("groups")) == 15


def test_failures_come_first_and_evals_share_the_room(pick, report, monkeypatch):
    page = report("pick")
    assert [each.get("data-outcome") for each in page.rollouts] == ["failed"] * 22 + ["errored"] + [
        "passed"
    ] * 25
    assert "Every rollout that began is here" in page.text("transcripts")
    monkeypatch.setattr(transcripts, "MOST_TRANSCRIPTS", 20)
    page = report("pick")
    assert Counter((each.get("data-eval"), each.get("data-outcome")) for each in page.rollouts) == {
        ("1", "failed"): 13,
        ("1", "errored"): 1,
        ("1", "passed"): 1,
        ("2", "failed"): 4,
        ("2", "passed"): 1,
    }
    assert "28 of the 48 rollouts that began are left out" in page.text("transcripts")
    assert "17 of 22 failed, 1 errored, 2 of 25 passed" in page.text("transcripts")


def test_a_filter_applies_to_all_of_it_and_is_stated(pick, report):
    page = report("pick", "--where", "level=easy")
    assert "match the filter level=easy" in page.text() and "It scored 1.000" in page.text()
    assert len(page.rollouts) == 24 and "errors" not in page.sections
    assert "Nothing was scored" in report("pick", "--where", "reward>5").text()
    assert "weak scored 0.217" in report("pick:weak").text()


def test_a_transcript_holds_the_whole_story(tmp_path, report):
    run = StoredRun(tmp_path / "run", 1)
    rollout = run.rollout(0).say(*tool_conversation()).say(AssistantMessage(content="Or 80."), parent=1)
    rollout.judge("agrees", "grader", "Is it right?", "Verdict: no").score(0, expected="321", given="320")
    run.end()
    [shown] = map(words, report("run").rollouts)
    for part in (
        *(
            "gave 320, expected 321",
            "The speed is the distance",
            "python code: speed = 120 / 1.5",
            "tool 320.0",
        ),
        *(
            "another branch, from message 2 assistant Or 80.",
            "agrees · grader Verdict: no Its prompt Is it right?",
        ),
    ):
        assert part in shown


def test_hostile_text_adds_no_element_or_attribute_and_is_shown(tmp_path, report, vftui):
    text = "</pre></title><x y=\"z\" w='v'>&lt;<!--"
    for name, own in (("hostile", text), ("tame", "plain")):
        hostile_run(tmp_path / name, own, "http://127.0.0.1:1/x.png")
    for open_page in (lambda name: Page(vftui("table", name, "--format", "html")), report):
        hostile, tame = map(open_page, ("hostile", "tame"))
        shapes = [[(each.tag, *each.attrib) for each in page.root.iter()] for page in (hostile, tame)]
        assert shapes[0] == shapes[1]
    shown = words(hostile.root.find("body"))
    assert [place for place in PLACES if f"{place}:{text}" not in shown] == []
    links = {each.get(key) for each in hostile.root.iter() for key in ("href", "src") if each.get(key)}
    assert links == {"data:,", *(f"#{name}" for name in hostile.sections)}


def test_the_policy_allows_only_the_pages_own_style_and_script(pick, report):
    root = report("pick").root
    style, script = (
        base64.b64encode(hashlib.sha256(root.find(f".//{name}").text.encode()).digest()).decode()
        for name in ("style", "script")
    )
    assert root.find("head/meta[@http-equiv='Content-Security-Policy']").get("content") == (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def test_settings_are_shared_or_by_model_and_hold_no_secret(stored, vftui, report, monkeypatch):
    client = {"base_url": "https://host.test/v1?sig=SECRET", "headers": {"x-team": "SECRET"}}
    harness = {"id": "null", "runtime": {"type": "subprocess"}, "env": {"DATABASE": "SECRET"}}
    for name, temperature in (("a", 0), ("b", 0.7)):
        sampling = {"temperature": temperature, "seed": 7, "extra_body": {"api_key": "SECRET"}}
        settings = {"client": client, "harness": harness, "sampling": sampling}
        reply = "x" * 1990 + "SECRET-0123456789abcdef" + "x" * 4000  # The cut falls inside it.
        stored(name, [({}, [1])], reply, model=name, settings=settings)
    page = Page(vftui("table", "a", "b", "--format", "html"))
    shared, a, b = map(words, page.root.findall(".//div[@class='card']"))
    assert "sampling.seed 7" in shared and "https://host.test/v1" in shared and "x-team [redacted]" in shared
    assert (a, b) == ("a model a sampling.temperature 0", "b model b sampling.temperature 0.7")
    assert page.sections == ["ranking", "plots", "settings"] and page.root.find(".//script") is None
    monkeypatch.setattr(secrets, "_secrets", {"SECRET-0123456789abcdef"})
    assert "SECRET" not in page.source + report("a").source


def test_huge_texts_and_long_conversations_keep_their_ends_within_the_limit(tmp_path, report):
    run = StoredRun(tmp_path / "run", 60, settings={"sampling": {f"k{n}": "<" * 9000 for n in range(99)}})
    filler = [UserMessage(content=f"{n}{'&' * 1000}") for n in range(16)]
    for task in range(60):
        last = AssistantMessage(content="start" + "<" * (10**6 if task == 0 else 1) + "end")
        run.rollout(task).say(*filler, last).score(task > 0)
    run.end()
    page = report("run")
    assert 2_500_000 < len(page.source.encode()) < 5_000_000 and len(page.rollouts) < 60
    shown = words(page.rollouts[0])
    assert "messages left out" in shown and "996,008 characters left out" in shown
    assert "user 0&" in shown and "start<" in shown and shown.endswith("<end")
    assert "settings are shown" in page.text("settings")


def test_a_live_run_says_so_and_one_with_nothing_scored_has_no_plot(tmp_path, report):
    with closing(StoredRun(tmp_path / "run", 8, 2)) as run:
        empty = report("run")
        fill_with_every_phase(run)
        live = report("run")
    assert "Nothing was scored" in empty.text() and empty.sections == ["ranking", "summary", "settings"]
    assert "still going when this was written, with 10 rollouts unfinished" in live.text()
    assert Counter(each.get("data-outcome") for each in live.rollouts) == Counter(
        failed=1, errored=2, passed=2, unscored=7
    )
    assert "The run stopped early" in report("run").text()


@pytest.mark.parametrize("rewards", [[0, 0], [-3, 250], [1e-9, 2e-9], [-1e99, 1e99], [7]])
def test_any_rewards_are_drawn_inside_the_plot(stored, report, rewards):
    stored("a", [({"n": n}, [reward]) for n, reward in enumerate(rewards)])
    places = [float(each.get("cx").rstrip("%")) for each in report("a").root.iter("circle")]
    assert [0 <= at <= 100 for at in places] == [True]


@pytest.mark.parametrize("name", ["1-crashed", "1-branched", "1-served", "2-episodes"])
def test_a_stored_run_of_each_format_has_a_report(tmp_path, report, vftui, name):
    shutil.copytree(ROOT / "tests/store/frozen" / name, tmp_path / name)
    vftui("export", name, "-o", "report.html")
    page, records = Page(Path("report.html").read_text()), map(json.loads, vftui("export", name).splitlines())
    assert len(page.rollouts) == sum(each["phase"] != "pending" for each in records) > 0
