"""The guides "Pick a model" and "Share results", run as they are written."""

import json
from collections import Counter

import pytest
import xlsxwriter

from tests.docs.pages import blocks, commands, config_for, shell, succeed
from tests.endpoint import Endpoint
from tests.evals.grid import write_sums

PAGE = "pick-a-model.md"


def reply(call):
    """Only the large model is always right, and only when it is told to think."""
    number, thinks = int(call.prompt.split()[2]), "step by step" in str(call.messages)
    is_right = call.model == "large" and (thinks or number % 2)
    return f"The answer is **{number + 1 if is_right else 0}**."


def write_workbook(project, rows):
    with xlsxwriter.Workbook(project.path / "questions.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["question", "answer"])
        for number in range(rows):
            sheet.write_row(number + 1, 0, [f"What is {number} + 1?", number + 1])


@pytest.mark.long
def test_the_guide_finds_the_best_for_less_than_a_whole_run(project):
    write_workbook(project, 400)
    plan, check, *others = (words for words in commands(PAGE) if words[0] != "browse")
    with Endpoint("Yes.") as endpoint:
        project.write("pick.toml", config_for(PAGE, endpoint))
        planned, checked = succeed(project, [plan, check])
        endpoint.script, checks = reply, len(endpoint.calls)
        _, _, table, comparison, added, _ = succeed(project, others)
    assert "6 evals, 2,400 rollouts" in planned and "No check failed." in checked
    assert table.splitlines()[1].split()[:3] == ["large", "system_prompt=Think-step-by-step", "1.000"]
    assert "is clearly the best" in table and "is clearly the best" in added
    assert "B is worse" in comparison and "lost: " in comparison.partition("\nwhy ")[2]
    asked = Counter((call.model, str(call.messages)) for call in endpoint.calls[checks:])
    assert (
        set(asked.values()) == {1} and len(asked) < 8 * 400 * 0.75 and "new" in {model for model, _ in asked}
    )
    assert "Think-step-by-step" in (project.path / "report.html").read_text()


@pytest.mark.long
def test_only_the_report_and_the_data_hold_the_questions(project):
    with Endpoint(reply) as endpoint:
        project.config(endpoint, models=["large", "small"], taskset=write_sums(project, "questions", 4))
        succeed(project, [["run", "config.toml", "--name", "pick"]])
    done = shell(project, "".join(blocks("share-results.md", "sh")))
    assert done.returncode == 0, done.stderr
    names = ("report.html", "scores.html", "scores.md", "rollouts.csv", "failures.jsonl")
    written = {name: (project.path / name).read_text() for name in names}
    assert all("small" in text for text in written.values())
    assert [name for name in names if "What is 2 + 1?" not in written[name]] == ["scores.html", "scores.md"]
    assert [json.loads(line)["reward"] for line in written["failures.jsonl"].splitlines()] == [0] * 6
    assert len(list(project.path.glob("logs/*.eval"))) == 2
