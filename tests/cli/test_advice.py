"""What vftui tells a user to do next must work."""

import pytest

from tests.endpoint import Fault
from tests.in_process import run_in_process
from vftui.analysis.results import summarise
from vftui.cli.output.results import print_summary
from vftui.config.reading.arguments import config_from_arguments
from vftui.core.errors import InputError, did_you_mean
from vftui.store.reader import RunReader


@pytest.mark.parametrize(
    ("script", "advice"),
    [("ok", "out --max-cost-usd DOLLARS\n"), (Fault.status(401), "Resume reads the run's own config")],
)
async def test_a_stop_that_a_plain_resume_would_repeat_says_what_to_add(
    tmp_path, endpoint, capsys, script, advice
):
    endpoint.script = script
    run = await run_in_process(tmp_path, endpoint, prompts=["a", "b"], max_concurrent=1, max_cost_usd=1e-9)
    with RunReader(run.folder) as reader:
        print_summary(summarise(reader), as_json=False)
    assert advice in capsys.readouterr().err


@pytest.mark.parametrize(("budget", "said"), [(0.0001, True), (0.0006, False)])
async def test_the_summary_says_how_far_the_last_call_passed_the_budget(
    tmp_path, endpoint, capsys, budget, said
):
    endpoint.script = "ok"
    run = await run_in_process(tmp_path, endpoint, prompts=["a", "b", "c"], max_cost_usd=budget)
    with RunReader(run.folder) as reader:
        print_summary(summarise(reader), as_json=False)
    out = capsys.readouterr().out
    assert ("$0.0001 over $0.0001" in out, "reserved" in out) == (said, said)


def test_half_a_price_in_flags_is_not_blamed_on_the_file(project, endpoint):
    path = project.config(endpoint, client={"price": None})
    with pytest.raises(InputError, match=r"^--client.price.output: is required"):
        config_from_arguments([str(path), "--client.price.input", "1"])


def test_only_a_likely_slip_is_suggested():
    assert did_you_mean("solution", ["question", "answer"]) == ""
    assert did_you_mean("anwser", ["question", "answer"]) == " Did you mean 'answer'?"


def test_validate_advises_a_method_only_to_the_author_of_the_tasks(project):
    (project.path / "rows.csv").write_text("prompt,answer\nHi,1\n")
    (project.path / "mine.py").write_text(
        "import vftui as vf\nclass Mine(vf.Taskset):\n    def load(self):\n"
        "        return [vf.Task(vf.TaskData(prompt='Hi'))]\n"
    )

    built_in = project.vftui("validate", "dataset", "--taskset.path", "rows.csv")

    assert "no reference to try" in built_in.stderr and "Task.validate" not in built_in.stderr
    assert "Define Task.validate" in project.vftui("validate", "mine.py").stderr
