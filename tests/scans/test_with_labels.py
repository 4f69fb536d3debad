"""A scan's answers, set against labels and carried into a rescoring."""

from tests.resume.support import rescore
from tests.scans.support import CHEATED, vftui


def test_a_rescoring_keeps_a_scans_answers_for_agree_and_the_export(run_of, project, endpoint):
    out = run_of("right", "I peeked")
    assert vftui("scan", out, *CHEATED).code == 0
    assert [vftui("label", out, *each).code for each in (("0-0", "pass"), ("1-0", "fail"))] == [0, 0]
    again = rescore(project).folder.path
    kappas = {each["name"]: each["kappa"] for each in vftui("agree", again, "--json").json["scores"]}
    assert (kappas["reward"], kappas["scans.cheated"]) == (1, -1)
    record = project.rollouts("again")[1]
    assert record["nodes"][record["scans"]["cheated"]["node"]]["message"]["content"] == "I peeked"
    assert vftui("scan", again, *CHEATED).code == 0 and len(endpoint.calls) == 2
