"""A run of several evals: turns, one budget, stops of single evals, resume, and `RUN:EVAL`."""

import json
from collections import Counter

import pytest

import vftui as vf
from tests.endpoint import Endpoint, Fault, Reply
from tests.evals.grid import by_skill, check_equals_twelve_runs, write_sums
from tests.in_process import until
from tests.resume.support import JUDGED, budget, read, resume, start, tell
from tests.support import KEY, PRICE, solve
from vftui.core.errors import InputError
from vftui.store.run_folders.lookup import find_run


@pytest.fixture(autouse=True)
def _in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.path)


def states(run):
    return {
        each["name"]: (each["status"], each["stop_reason"], each["rollouts"]["scored"])
        for each in run.json["evals"]
    }


@pytest.mark.long
def test_three_models_two_prompts_and_two_tasksets_killed_twice_equal_twelve_runs(project, endpoint):
    check_equals_twelve_runs(project, endpoint)


def test_one_budget_stops_all_evals_on_the_same_tasks(project, endpoint):
    endpoint.script = lambda call: Reply(solve(call), delay=0.03 * (call.model == "slow"))
    project.config(endpoint, num_tasks=40, max_concurrent=4, models=["quick", "slow", "other"])
    run = start(project, f"--client.price={json.dumps(PRICE)}", budget(31))
    scored = [each["rollouts"]["scored"] for each in run.json["evals"]]
    assert (run.code, sum(scored), max(scored) - min(scored)) == (3, 31, 1)


def test_a_bad_key_stops_only_its_evals_and_a_resume_of_them_takes_another(project, endpoint, monkeypatch):
    monkeypatch.setenv("WRONG", "sk-wrong-0123456789")
    monkeypatch.setenv("RIGHT", "sk-right-0123456789")
    with Endpoint(solve, key="sk-right-0123456789") as other:
        models = ["a", {"model": "b", "client": {"base_url": other.url, "api_key_var": "WRONG"}}]
        project.config(
            endpoint, num_tasks=20, max_concurrent=4, models=models, vary={"sampling.seed": [1, 2]}
        )
        run = start(project)
        assert (run.code, run.json["stop_reason"], run.json["rollouts"]["errored"]) == (3, "bad_key", 0)
        assert list(states(run).values()) == [("finished", None, 20)] * 2 + [("stopped", "bad_key", 0)] * 2
        assert {row.phase for row in run.rows} == {"success", "pending"}
        with pytest.raises(InputError, match="several endpoints"):
            resume(project, "--client.api-key-var=RIGHT")
        monkeypatch.delenv("TEST_KEY")  # The other evals' key is not needed.
        run = resume(project, "--client.api-key-var=RIGHT", evals=list(find_run("out:b").evals))
        assert (run.code, set(states(run).values()), len(endpoint.calls)) == (0, {("finished", None, 20)}, 40)
    monkeypatch.setenv("TEST_KEY", KEY)
    assert resume(project).code == 0


def test_an_endpoint_that_is_down_does_not_hold_up_the_others(project, endpoint):
    def script(call):
        done = Counter(each.model for each in endpoint.calls)
        is_down = call.model == "b" and done["b"] > 2 and done["a"] < 60
        return Fault.status(503, retry_after=0.05) if is_down else solve(call)

    endpoint.script = script
    project.config(
        endpoint,
        num_tasks=60,
        max_concurrent=8,
        models=["a", "b"],
        client={"max_retries": 1000, "outage_timeout": 60},
    )
    assert states(start(project)) == dict.fromkeys("ab", ("finished", None, 60))


@pytest.mark.parametrize("places", [6, 1])
def test_an_endpoint_that_fills_every_place_before_it_fails_gives_them_back(
    project, endpoint, monkeypatch, places
):
    async def script(call):
        def calls_of(model):
            return sum(each.model == model for each in endpoint.calls)

        if call.model == "b" and calls_of("a") < 30:
            await until(lambda: calls_of("b") >= places)
            return Fault.status(503, retry_after=0.1)
        return solve(call)

    monkeypatch.setattr("vftui.engine.scheduling.shares.PATIENCE_SECONDS", 0.2)
    endpoint.script = script
    project.config(
        endpoint, num_tasks=30, max_concurrent=places, models=["a", "b"], client={"max_retries": 1000}
    )
    assert states(start(project)) == dict.fromkeys("ab", ("finished", None, 30))


def test_an_outage_that_lasts_stops_its_eval_alone(project, endpoint):
    endpoint.script = lambda call: Fault.status(503) if call.model == "b" and call.number > 2 else solve(call)
    project.config(
        endpoint,
        num_tasks=9,
        max_concurrent=1,
        models=["a", "b"],
        client={"max_retries": 0, "outage_timeout": 0},
    )
    assert states(start(project)) == {"a": ("finished", None, 9), "b": ("stopped", "outage", 1)}


def test_a_refused_value_stops_its_variant_alone_which_can_then_be_changed(project, endpoint):
    refusal = Fault.status(400, "Unsupported value: 'temperature' must be at most 1.")
    endpoint.script = lambda call: refusal if call.body["temperature"] > 1 else solve(call)
    project.config(endpoint, num_tasks=5, model="a")
    run = start(project, "--vary=sampling.temperature=0,2")
    assert states(run) == {
        "a,temperature=0": ("finished", None, 5),
        "a,temperature=2": ("stopped", "bad_setting", 0),
    }
    run = resume(project, "--sampling.temperature=1", evals=[2])
    assert states(run) == {f"a,temperature={value}": ("finished", None, 5) for value in (0, 1)}


def test_one_eval_can_be_stopped_with_its_calls_in_flight_kept(project, endpoint):
    is_told = False

    async def script(call):
        await until(lambda: is_told)
        return solve(call)

    async def watch(engine):
        nonlocal is_told
        await until(lambda: len(endpoint.calls) == 4)
        await tell(engine, "stop", [2])
        is_told = True

    endpoint.script = script
    project.config(endpoint, num_tasks=6, max_concurrent=4, models=["a", "b"])
    assert states(start(project, watch=watch)) == {"a": ("finished", None, 6), "b": ("stopped", "user", 2)}
    assert (resume(project).code, len(endpoint.calls)) == (0, 12)


def test_an_added_model_runs_only_what_is_new_with_the_shared_settings(project, endpoint):
    endpoint.script = by_skill
    own = {
        "model": "a",
        "sampling": {"max_tokens": 99, "seed": 1},
        "client": {"price": {"input": 50, "output": 50}},
    }
    tasksets = [write_sums(project, "x", 3), write_sums(project, "y", 2, first=10)]
    project.config(
        endpoint,
        taskset={},
        models=[own, "b"],
        tasksets=tasksets,
        sampling={"max_tokens": 20},
        max_concurrent=1,
    )
    before = start(project, "--vary=sampling.temperature=0,1", f"--client.price={json.dumps(PRICE)}").json[
        "evals"
    ]
    run = resume(project, "--sampling.top-p=0.5", add_models=["c"])
    sent = [
        (call.model, call.body["max_tokens"], call.body.get("seed"), call.body["top_p"])
        for call in endpoint.calls[20:]
    ]
    assert (sent, run.json["evals"][:8]) == ([("c", 20, None, 0.5)] * 10, before)
    assert [call.prompt.split()[2] for call in endpoint.calls[20:24]] == ["0", "0", "10", "10"]
    assert [each["name"] for each in run.json["evals"][8:]] == [
        f"c,{t},temperature={v}" for t in "xy" for v in (0, 1)
    ]
    assert run.json["evals"][8]["usage"]["agent"]["cost_usd"] > 0
    assert project.sql("SELECT count(*) FROM tasks") == [(5,)]
    assert (resume(project, "--sampling.top-p=0.5", add_models=["c"]).json["evals"], len(endpoint.calls)) == (
        run.json["evals"],
        30,
    )


def test_an_added_model_gets_nothing_that_was_anothers_own(project, endpoint, monkeypatch):
    monkeypatch.setenv("SECRET", "a-secret-0123456789")
    own = {
        "taskset": {"system_prompt": "/no_think"},
        "client": {"headers": {"x-team": "t"}, "headers_from_env": {"x-own": "SECRET"}},
    }
    project.config(endpoint, num_tasks=1, models=[{"model": "a", **own}, "b"])
    start(project)
    resume(project, "--sampling.seed=4", evals=[1], rerun_changed=True)
    resume(project, add_models=["c"])
    [b], [c] = ([call for call in endpoint.calls if call.model == name] for name in "bc")
    assert (c.body | {"model": "b"}, c.headers) == (b.body, b.headers)


def test_a_model_added_at_another_address_gets_no_key_and_keeps_the_judge(project, endpoint):
    endpoint.script = lambda call: "Verdict: yes"
    project.config(
        endpoint,
        num_tasks=1,
        taskset={"id": "arithmetic", **JUDGED},
        client={"headers_from_env": {"x-own": "TEST_KEY"}},
    )
    start(project)
    with Endpoint("It is 5.") as other:
        assert resume(project, f"--client.base-url={other.url}", add_models=["c"]).code == 0
    assert [(call.model, KEY in str(call.headers)) for call in other.calls] == [("c", False)]
    assert [call.model for call in endpoint.calls] == ["test-model", "judge", "judge"]
    with pytest.raises(InputError, match="vftui resume out --add-model=d --max-turns=3 --rerun-changed"):
        resume(project, "--max-turns=3", add_models=["d"])


def test_a_model_is_added_to_a_run_of_one_even_if_that_was_interrupted(project, endpoint):
    project.config(endpoint, model="a")
    start(project)
    database = (project.path / "out/run.db").read_bytes()
    resume(project, add_models=["b"])
    (project.path / "out/run.db").write_bytes(database)  # As if it was killed once it had saved its config.
    run = resume(project)
    assert states(run) == dict.fromkeys("ab", ("finished", None, 2))
    # The price in the config was that of its own model.
    assert [each["usage"]["agent"]["cost_usd"] for each in run.json["evals"]] == [0.0004, None]


def test_a_change_to_one_eval_is_refused_by_its_name(project, endpoint):
    project.config(endpoint, models=["a", "b"])
    start(project)
    with pytest.raises(
        InputError, match=r"out:b cannot go on(.|\n)*vftui resume out:b --max-turns=3 --rerun"
    ):
        resume(project, "--max-turns=3", evals=[2])
    with pytest.raises(InputError, match="several models"):
        resume(project, "--model=c")


def test_fail_under_is_asked_of_each_eval(project, endpoint):
    endpoint.script = lambda call: solve(call) if call.model == "a" else "No idea."
    project.config(endpoint, models=["a", "b"], fail_under=0.4)
    assert start(project).code == 4
    assert project.vftui("resume", "out:a").code == 0


@pytest.fixture
def picked(project, endpoint):
    endpoint.script = by_skill
    tasksets = [write_sums(project, "x", 8), write_sums(project, "y", 4, first=10)]
    project.config(endpoint, taskset={}, models=[{"model": "a", "name": "org/a:8b"}, "b"], tasksets=tasksets)
    return {
        each["name"]: each
        for each in start(project, "--name=pick", "--tag=nightly", "--tag=v2").json["evals"]
    }


def test_commands_take_a_runs_name_and_some_of_its_evals(project, picked, vftui):
    for address, name in (
        ("pick:org/a:8b,y", "org/a:8b,y"),
        ("last:x,b", "b,x"),
        ("out:e3", "org/a:8b,y"),
        ("pick:a,x", "org/a:8b,x"),
    ):
        report = json.loads(vftui("report", address, "--json"))
        assert (report["evals"], report["reward"], report["usage"]) == (
            [picked[name]],
            picked[name]["reward"],
            picked[name]["usage"],
        )
    assert [each["name"] for each in vf.open_run("pick:b").summary()["evals"]] == ["b,x", "b,y"]
    assert {json.loads(line)["eval"] for line in vftui("export", "pick:b,y").splitlines()} == {"b,y"}
    assert json.loads(vftui("compare", "pick:a,x", "pick:b,x", "--json"))["counts"]["paired"] == 8
    with pytest.raises(InputError, match=r"has no eval 'c'. It has:\n  e1  org/a:8b,x"):
        vftui("report", "pick:c")
    groups = json.loads(vftui("report", "pick:x", "--by", "kind", "--json"))["groups"]
    assert [(group["reward"]["mean"], len(group["evals"])) for group in groups] == [(None, 2)] * 2
    assert sum(group["evals"][1]["reward"]["mean"] for group in groups) / 2 == picked["b,x"]["reward"]["mean"]


def test_the_list_shows_names_and_tags_and_filters_by_them(project, picked, vftui):
    assert vftui("ls").splitlines()[1].split()[1:3] == ["pick", "nightly,v2"]
    for flags, count in (
        ("--tag v2 --tag nightly", 1),
        ("--tag v2 --tag v3", 0),
        ("--name p*", 1),
        ("--name p", 0),
    ):
        assert len(json.loads(vftui("ls", "--json", *flags.split()))) == count
    resume(project, "--name=final", "--tag=kept")
    assert [(run["name"], run["tags"]) for run in json.loads(vftui("ls", "--json"))] == [("final", ["kept"])]


@pytest.mark.parametrize("address", ["pick", "pick:b,y"])
@pytest.mark.long
def test_a_rescoring_keeps_each_evals_own_replies(project, endpoint, picked, address):
    again = project.vftui("rescore", address.replace("pick", "out"), "--json", "-o", "again").json
    wanted = list(picked) if address == "pick" else ["b,y"]
    assert [(each["name"], each["reward"]) for each in again["evals"]] == [
        (name, picked[name]["reward"]) for name in wanted
    ]
    replies = [
        [
            (row["eval"], row["task"]["idx"], row["last_reply"])
            for row in project.rollouts(out)
            if row["eval"] in wanted
        ]
        for out in ("out", "again")
    ]
    assert (replies[0], len(endpoint.calls), again["name"]) == (replies[1], 24, None)


def test_a_dry_run_shows_the_grid_and_a_range_that_holds_the_bill(project, endpoint, vftui):
    endpoint.script = by_skill
    project.config(endpoint, taskset=write_sums(project, "x", 8), sampling={"max_tokens": 200})
    flags = ["-m", "a", "-m", "b", "--vary", "num_rollouts=1,2", "--client.price", json.dumps(PRICE)]
    plan = json.loads(vftui("run", "config.toml", *flags, "--dry-run", "--json"))
    assert ([each["rollouts"] for each in plan["evals"]], plan["rollouts"], endpoint.calls) == (
        [8, 16] * 2,
        48,
        [],
    )
    assert "b,num_rollouts=2      8        16  $" in vftui("run", "config.toml", *flags, "--dry-run")
    start(project, *flags)
    assert plan["cost_usd"][0] < read(project).json["usage"]["agent"]["cost_usd"] < plan["cost_usd"][1] < 0.1


def test_a_script_runs_a_grid(project, endpoint):
    run = vf.run(project.config(endpoint), models=["a", "b"], vary={"sampling.temperature": [0, 1]})
    assert [each["vary"] for each in run.summary()["evals"]] == [
        {"sampling.temperature": t} for t in (0, 1)
    ] * 2
