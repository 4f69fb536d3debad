"""The guide "Gate a pull request", run as it is written."""

import pytest
from junitparser import JUnitXml

from tests.docs.pages import blocks, config_for, shell
from tests.endpoint import Endpoint

PAGE = "gate-a-pull-request.md"


@pytest.mark.long
def test_a_prompt_that_does_worse_fails_the_job(project):
    on_main, on_the_branch = blocks(PAGE, "sh")
    rows = "".join(f"Is {n} a number?,yes,{['even', 'odd'][n % 2]}\n" for n in range(8))
    project.write("questions.csv", f"question,answer,topic\n{rows}")
    with Endpoint(lambda call: "yes" if "one word" in call.prompt else "no") as endpoint:
        config = config_for(PAGE, endpoint)
        project.write("eval.toml", config)
        assert (made := shell(project, on_main)).returncode == 0, made.stderr
        project.write("eval.toml", config.replace("in one word", "at length"))
        job = shell(project, on_the_branch)
    said = "B is worse by 1.000 (p = 0.008), which is more than the margin of 0.02."
    assert job.returncode == 4 and f"The gate failed: {said}" in job.stderr, job.stderr
    comment = (project.path / "comment.md").read_text()
    assert f"**Gate failed:** {said}" in comment and "| odd | 4 |" in comment
    assert comment.startswith("### questions: the candidate (B) is worse\n")
    report = JUnitXml.fromfile(str(project.path / "junit.xml"))
    assert (report.tests, report.failures, report.errors) == (2, 1, 0)
