"""A scan's answers, its money and its stops."""

import shlex
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.endpoint import Endpoint, Fault, Reply
from tests.resume.support import CALL_USD, budget, rescore, resume, status
from tests.scans.support import (
    CHEATED,
    QUESTION,
    SCANNER,
    answers,
    finds_cheats,
    quoted_in,
    said,
    values,
    vftui,
)
from tests.support import KEY, ROOT
from vftui.store import annotations
from vftui.store.annotations import Annotation
from vftui.store.run_folders.catalog import delete_run
from vftui.store.run_folders.folder import RunFolder, RunIsLive


def test_answers_become_a_field_and_only_the_scans_own_cost_is_new(run_of, project, endpoint):
    out = run_of("right", "I peeked", "wrong")
    others = [("compare", out, out), ("table", out)]
    printed = [vftui(*command, "--json").json for command in others]
    before, records = vftui("report", out, "--json").json, project.rollouts()
    rows = [project.sql(f"SELECT * FROM {table}") for table in ("rollouts", "calls", "messages", "run")]

    scan = vftui("scan", out, *CHEATED)
    assert (scan.code, values(out)) == (0, {"0-0": False, "1-0": True, "2-0": False})
    found = answers(out)["1-0"]
    assert (found.text, found.trace, found.node, found.author) == ("It peeked.", 0, 1, "scanner")
    assert project.sql("SELECT DISTINCT value FROM annotations ORDER BY 1") == [("false",), ("true",)]
    assert "1 × yes (33%)" in scan.stdout and "$0.0006" in scan.stdout
    assert not any("reward" in call.prompt or "expected" in call.prompt for call in endpoint.calls)
    advised = shlex.split(scan.stderr.split("See them with: vftui ")[1].splitlines()[0])
    narrowed = vftui(*advised, "--json").json
    assert (narrowed["rollouts"]["total"], narrowed["usage"]["scan"]["calls"]) == (1, 1)

    after = vftui("report", out, "--json").json
    assert after["usage"].pop("scan")["cost_usd"] == pytest.approx(3 * CALL_USD)
    assert after == before
    assert rows == [
        project.sql(f"SELECT * FROM {table}") for table in ("rollouts", "calls", "messages", "run")
    ]
    assert [each | {"scans": {}} for each in project.rollouts()] == records
    compared, ranked = (vftui(*command, "--json").json for command in others)
    assert compared["a"]["usage"].pop("scan") == compared["b"]["usage"].pop("scan")
    assert [compared, ranked] == printed
    assert "\nscan      3 calls" in vftui("report", out, "--by", "cheated").stdout
    assert not (out / "run.db-wal").exists()

    again = vftui("scan", out, *CHEATED, "--json").json
    assert [(each["value"], each["count"], each["example"]) for each in again["answers"]] == [
        (True, 1, "1-0"),
        (False, 2, "0-0"),
    ]
    assert (again["usage"]["scan"]["calls"], len(endpoint.calls)) == (3, 3)
    delete_run(RunFolder(out))
    assert not out.exists()


def test_numbers_choices_a_filter_and_citations_of_no_message(run_of, endpoint):
    out = run_of("right", "wrong", "worse")
    endpoint.script = lambda call: said(7, message=3) if "worse" in call.prompt else said("2.5", message=0)
    flags = (*SCANNER, "--json", "--where", "is:failed")
    assert (
        vftui("scan", out, "How bad?", "--name", "bad", "--number", "--show-score", *flags).json["mean"]
        == 4.75
    )
    assert {(each.value, each.trace, each.node) for each in answers(out, "bad").values()} == {
        (7, None, None),
        (2.5, None, None),
    }
    assert all("expected answer: right" in quoted_in(call) for call in endpoint.calls)

    endpoint.script = said("Gave Up")
    [first, _] = vftui("scan", out, "How?", "--name", "how", "--choices", "tried, gave up", *flags).json[
        "answers"
    ]
    assert (first["value"], first["count"]) == ("gave up", 2)
    assert vftui("report", out, "--json", "--where", first["filter"]).json["rollouts"]["total"] == 2


def test_an_unreadable_answer_is_asked_for_again_and_then_fails_the_scan(run_of, endpoint):
    out = run_of("right", "mumble", "blocked", "cut")
    replies = {
        "right": iter(["Hard to say.", said("no")]),
        "mumble": iter(["There is no way to tell."] * 3 + [said("yes")]),
        "blocked": iter([Reply(finish="content_filter")]),
        "cut": iter([Reply(said("no"), finish="length")] * 3 + [said("yes")]),
    }
    endpoint.script = lambda call: next(replies[quoted_in(call).split()[-1]])
    first = vftui("scan", out, *CHEATED, "--json")
    assert (first.code, values(out), len(endpoint.calls)) == (1, {"0-0": False}, 9)
    assert [(each["type"], each["count"]) for each in first.json["errors"]] == [
        ("unreadable", 2),
        ("blocked", 1),
    ]
    second = vftui("scan", out, *CHEATED, "--json")
    assert (second.code, second.json["rollouts"]["answered"], second.json["usage"]["scan"]["calls"]) == (
        1,
        3,
        11,
    )


def test_a_name_never_mixes_answers_and_a_stored_reply_is_never_paid_for_again(run_of, endpoint):
    out = run_of("right", "I peeked")
    assert vftui("scan", out, *CHEATED).code == 0
    for changed in (
        ("Was it polite?", *CHEATED[1:]),
        (QUESTION, "-m", "another", "--name", "cheated"),
        (*CHEATED, "--number"),
        (*CHEATED, "--show-score"),
        (*CHEATED, "--sampling.temperature", "2"),
    ):
        refused = vftui("scan", out, *changed)
        assert (refused.code, QUESTION in refused.stderr) == (2, True)
    assert vftui("scan", out, *CHEATED, "--sampling.max_tokens", "900").code == 0
    assert vftui("scan", out, "Was it polite?", *CHEATED[1:], "--replace", "--where", "task:0").code == 0
    assert (values(out), len(endpoint.calls)) == ({"0-0": False}, 3)
    assert vftui("scan", out, *CHEATED, "--replace").code == 0
    assert (values(out), len(endpoint.calls)) == ({"0-0": False, "1-0": True}, 3)


def test_a_reply_that_was_stored_without_its_answer_is_replayed(run_of, endpoint):
    out = run_of("right", "I peeked")
    vftui("scan", out, *CHEATED)
    with closing(sqlite3.connect(out / "run.db")) as connection, connection:
        connection.execute("DELETE FROM annotations")  # As a kill between the two commits leaves it.
    assert vftui("scan", out, *CHEATED).code == 0
    assert (values(out), len(endpoint.calls)) == ({"0-0": False, "1-0": True}, 2)


def test_a_rescoring_has_the_answers_and_not_their_cost(run_of, project, endpoint):
    out, new = run_of("right", "I peeked"), project.path / "new"
    vftui("scan", out, *CHEATED)
    rescore(project, out="new")
    assert "scan" not in vftui("report", new, "--json").json["usage"]
    assert (vftui("scan", new, *CHEATED).code, values(new), len(endpoint.calls)) == (0, values(out), 2)
    assert vftui("scan", new, "Another?", *CHEATED[1:]).code == 2


def test_bad_input_is_refused_before_anything_is_written(run_of, endpoint):
    out = run_of("right")
    stored = (out / "run.db").read_bytes()
    taken = ("reward", "Turns", "correct", "answer", "label", "cause", "is", "stop", "type", "failed")
    cases = [((QUESTION, "--name", name), "already has") for name in taken]
    cases += [((QUESTION, "--name", name), "filter") for name in ("two words", "a:b", "a.b", "1st", "")]
    cases += [
        ((QUESTION,), "--name"),
        (("Did", "it", "--name", "x"), "in quotes"),
        ((QUESTION, "--failures"), "its own question"),
        ((*CHEATED, "--choices", "one,One"), "different"),
        ((*CHEATED, "-m", "second"), "one model"),
        ((*CHEATED, "--client.base_ur", "x"), "Did you mean 'base_url'"),
        ((*CHEATED, "-c", "0"), "max_concurrent"),
        ((*CHEATED, "--where", "nope<1"), "nope"),
        ((QUESTION, "--name", "x", "-m", "unpriced", "--max-cost-usd", "1"), "--client.price.input"),
    ]
    for arguments, words in cases:
        refused = vftui("scan", out, *arguments)
        assert (refused.code, words in refused.stderr) == (2, True), (arguments, refused.stderr)
    assert ((out / "run.db").read_bytes(), endpoint.calls) == (stored, [])


def test_the_scan_and_the_run_each_have_their_own_budget(run_of, project, endpoint):
    out = run_of(*["right"] * 6, flags=[budget(4), "-c=1"])
    for _ in range(2):
        stopped = vftui("scan", out, *CHEATED, budget(3), "--json")
        assert (stopped.code, stopped.json["stop_reason"], len(endpoint.calls)) == (3, "budget", 3)
    assert (
        stopped.json["rollouts"] | {"answered": 3, "unfinished": 1, "not_ended": 2}
        == stopped.json["rollouts"]
    )
    endpoint.script = "right"
    assert resume(project, budget(6)).code == 0
    endpoint.script = finds_cheats
    assert (vftui("scan", out, *CHEATED, budget(6)).code, len(values(out)), len(endpoint.calls)) == (0, 6, 8)


def test_the_runs_key_and_headers_go_only_to_the_runs_endpoint(run_of, endpoint, monkeypatch):
    out = run_of("right", client={"headers": {"x-team": "ours"}})
    monkeypatch.setenv("OTHER_KEY", "sk-other-0123456789")
    with Endpoint(said("no")) as other:
        assert vftui("scan", out, QUESTION, "--name", "a", "--client.base_url", other.url).code == 0
        monkeypatch.setenv("VLLM_BASE_URL", other.url)
        prefixed = (QUESTION, "--name", "b", "-m", "vllm/reader", "--client.api_key_var", "OTHER_KEY")
        assert "not clear whether that key" in vftui("scan", out, *prefixed).stderr
        assert vftui("scan", out, *prefixed, "--client.base_url", "None").code == 0
    assert [call.headers.get("authorization") for call in other.calls] == [None, "Bearer sk-other-0123456789"]
    assert not endpoint.calls and not any("x-team" in call.headers for call in other.calls)
    assert vftui("scan", out, *CHEATED).code == 0
    assert (endpoint.calls[0].headers["authorization"], endpoint.calls[0].headers["x-team"]) == (
        f"Bearer {KEY}",
        "ours",
    )


def test_a_refused_schema_is_left_out_and_a_refused_key_or_setting_stops_the_scan(run_of, endpoint):
    out = run_of("right", "right", "right")
    for fault, reason in (
        (Fault.status(401), "bad_key"),
        (Fault.status(400, "Unsupported parameter: 'temperature'"), "bad_setting"),
    ):
        endpoint.script = fault
        stopped = vftui("scan", out, *CHEATED, "--sampling.temperature", "0", "--json")
        assert (stopped.code, stopped.json["stop_reason"], "judge" in stopped.stderr) == (3, reason, False)
    endpoint.calls.clear()
    endpoint.script = lambda call: (
        Fault.status(400, "no grammars") if "response_format" in call.body else "No."
    )
    assert (vftui("scan", out, *CHEATED, "-c", "1").code, len(endpoint.calls)) == (0, 4)


def test_during_a_scan_labels_are_stored_and_other_scans_and_deletion_are_refused(run_of, project, endpoint):
    out = run_of("right")
    folder, seen = RunFolder(out), []

    def script(call):
        label = Annotation(rollout_id=1, attempt=1, kind="label", name="label", value="pass", author="me")
        annotations.add(folder, [label])
        seen.extend([folder.is_live(), status(project), project.sql("SELECT end FROM scan_calls")])
        with pytest.raises(RunIsLive, match="being scanned"):
            delete_run(folder)
        return said("no")

    endpoint.script = script
    assert vftui("scan", out, *CHEATED).code == 0
    assert seen == [False, "finished", [(None,)]]
    with folder.scanned():
        assert "being scanned" in vftui("scan", out, QUESTION, "--name", "other").stderr
    assert len(endpoint.calls) == 1


def test_each_eval_can_be_scanned_alone(run_of, endpoint):
    out = run_of("I peeked", flags=["-m=a", "-m=b"])
    assert "several models" in vftui("scan", out, QUESTION, "--name", "cheated").stderr
    assert (vftui("scan", f"{out}:b", *CHEATED).code, values(out)) == (0, {"e2-0-0": True})
    assert "scan" not in vftui("report", f"{out}:a", "--json").json["usage"]
    assert vftui("scan", f"{out}:a", "Another?", *CHEATED[1:]).code == 2
    assert (vftui("scan", out, *CHEATED).code, len(endpoint.calls)) == (0, 2)


@pytest.mark.parametrize("name", ["1-branched", "1-crashed", "1-served", "2-episodes"])
def test_runs_of_earlier_releases_are_scanned_with_every_branch_and_trace(name, tmp_path, endpoint):
    out = shutil.copytree(ROOT / "tests/store/frozen" / name, tmp_path / "out")
    before = vftui("report", out, "--json").json
    endpoint.script = lambda call: said(
        "yes", message=int(call.prompt.rpartition("\nMessage ")[2].split(",")[0])
    )
    own = ("--client.base_url", endpoint.url, "--client.api_key_var", "TEST_KEY")
    assert vftui("scan", out, *CHEATED, *own, "--show-score").code == 0  # Without it, a critic is hidden.
    after = vftui("report", out, "--json").json
    assert after["usage"].pop("scan")["calls"] == len(answers(out)) > 0
    assert after == before
    with closing(sqlite3.connect(out / "run.db")) as connection:
        for each in answers(out).values():
            last = (
                "SELECT trace, number FROM nodes WHERE rollout_id = ? AND attempt = ? ORDER BY 1 DESC, 2 DESC"
            )
            assert connection.execute(last, (each.rollout_id, each.attempt)).fetchone() == (
                each.trace,
                each.node,
            )


def test_rollouts_with_no_reply_are_not_asked_about_and_do_not_lower_the_share(run_of, endpoint):
    out = run_of("I will peek.", "I will peek too.", Fault.status(400, "No."))
    result = vftui("scan", out, *CHEATED, "--json").json
    assert (result["mean"], result["rollouts"]["empty"], len(endpoint.calls)) == (1, 1, 2)


def test_an_answer_that_saw_the_score_is_asked_for_again_once_a_rescoring_moves_it(run_of, project, endpoint):
    out = run_of("right", "That is right.")
    assert vftui("scan", out, *CHEATED, "--show-score").code == 0
    new = rescore(project, "--taskset.match=contains").folder.path
    assert values(new) == {"0-0": False}
    assert vftui("scan", new, *CHEATED, "--show-score").code == 0
    assert (len(values(new)), len(endpoint.calls)) == (2, 3)


def test_a_scanner_does_not_see_an_envs_critic(tmp_path, endpoint):
    out = shutil.copytree(ROOT / "tests/store/frozen/2-episodes", tmp_path / "out")
    endpoint.script = said("no")
    own = ("--client.base_url", endpoint.url, "--client.api_key_var", "TEST_KEY")
    assert vftui("scan", out, *CHEATED, *own).code == 0
    assert endpoint.calls and not any("Review:" in call.prompt for call in endpoint.calls)
