"""The guide "Check a judge", run as it is written."""

import csv
import random
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.docs.pages import blocks, commands, config_for
from tests.endpoint import Endpoint
from tests.evals.grid import write_sums
from vftui.cli.main import build_app

PAGE = "check-a-judge.md"


def reply(call):
    """The model is right on three tasks in five. The small judge also passes half of its wrong answers."""
    number = int(re.search(r"What is (\d+)", call.prompt)[1])
    is_right = number % 5 not in (2, 4)
    if call.model == "my-model":
        return str(number + 1 if is_right else 0)
    is_fooled = call.model == "small-judge" and random.Random(number).random() < 0.5
    return f"Verdict: {'yes' if is_right or is_fooled else 'no'}"


def fill_in(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(
            row | {"label": "pass" if row["reply"] == row["expected"] else "fail"} for row in rows
        )


@pytest.mark.long
def test_the_guide_finds_a_lenient_judge_and_corrects_its_mean(project, monkeypatch):
    monkeypatch.chdir(project.path)
    write_sums(project, "questions", 200)
    shown = []
    with Endpoint(reply) as endpoint:
        config = config_for(PAGE, endpoint)
        for words in commands(PAGE):
            project.write("judged.toml", config.replace("small-", "large-") if "rescore" in words else config)
            if "--from" in words:
                fill_in(Path("sample.csv"))
            if words[0] in ("run", "rescore"):
                assert (ran := project.vftui(*words)).code == 0, ran.stderr
                continue
            result = CliRunner().invoke(build_app(), words, catch_exceptions=False)
            assert result.exit_code == 0, result.output
            shown += [result.stdout] if words[0] == "agree" else []
    before, after = shown
    assert before.partition("\n")[2] == blocks(PAGE, "text")[0].partition("\n")[2], before
    mean, low, high = map(
        float, re.search(r"mean +(\S+) .*\ncorrected \S+ \[(\S+), (\S+)\]", before).groups()
    )
    assert low < 0.6 < high < mean and "kappa     1.000" in after
    agreed = int(re.search(r"agrees on (\d+) of 100", before)[1])
    assert len(Path("disagreements.jsonl").read_text().splitlines()) == 100 - agreed
    assert sum(call.model == "my-model" for call in endpoint.calls) == 200
