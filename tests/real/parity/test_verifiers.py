"""One config and taskset, run by the real verifiers 0.2.1 and by vftui, against one scripted endpoint."""

import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import tomli_w

from tests.endpoint import Endpoint, Reply, Tokens, ToolUse
from tests.real.importing.verifiers_traces import check_import
from tests.real.installs import pinned, uv, virtualenv
from tests.real.needs import cached, run
from tests.support import KEY, scrubbed_env

pytestmark = pytest.mark.usefixtures("offline")

TASKSETS = Path(__file__).with_name("verifiers_tasksets")


@pytest.fixture(scope="session")
def verifiers():
    """Its environment, and the variables with which its null harness starts without a network."""
    venv = virtualenv("verifiers")
    (program,) = venv.glob("lib/*/site-packages/verifiers/v1/harnesses/null/program.py")
    (mcp,) = (pin for pin in pinned("verifiers") if pin.startswith("mcp=="))

    def warm_up(folder):
        (folder / "bin").mkdir(parents=True)
        (folder / "bin" / "uv").symlink_to(uv())
        prepare = (
            "import asyncio, pathlib, sys; from verifiers.v1.runtimes import SubprocessConfig, make_runtime\n"
            "async def main():\n"
            "    runtime = make_runtime(SubprocessConfig()); await runtime.start()\n"
            "    await runtime.prepare_uv_script(pathlib.Path(sys.argv[1]).read_text()); await runtime.stop()\n"
            "asyncio.run(main())"
        )
        # verifiers upgrades uv in the user's home before each run. It has one, so that step is made a no-op.
        (folder / "bin" / "pip").write_text("#!/bin/sh\n")
        (folder / "bin" / "pip").chmod(0o755)
        run(venv / "bin" / "python", "-c", prepare, program, env=os.environ | settings(folder))
        # The harness is a uv script with no pins, and fails with mcp 2. Give it the one that verifiers has.
        (python,) = folder.glob("cache/environments-*/*/bin/python")
        run(uv(), "pip", "install", "--python", python, mcp)

    def settings(folder):
        return {
            "PATH": f"{folder / 'bin'}:{venv / 'bin'}:/usr/bin:/bin",
            "UV_CACHE_DIR": str(folder / "cache"),
            "UV_PYTHON": str((venv / "bin" / "python").resolve()),
        }

    return venv, settings(cached("verifiers-harness", (venv.name, mcp, uv()), warm_up)) | {"UV_OFFLINE": "1"}


@pytest.fixture
def both(verifiers, project, offline):
    """Runs a config under each, requires the same outcome, and returns vftui's."""
    venv, settings = verifiers

    def compare(script, config, *flags):
        with Endpoint(script(), key=KEY) as endpoint:
            client = {"base_url": endpoint.url, "api_key_var": "TEST_KEY"}
            table = {"model": "agent", "client": client, "harness": {"id": "null"}, **config(client)}
            path = project.write("config.toml", tomli_w.dumps(table))
            env = scrubbed_env(offline, PYTHONPATH=str(TASKSETS))
            shared = ("@", str(path), "--no-push", "--no-rich", *flags)
            command = [venv / "bin" / "eval", *shared, "-o", project.path / "theirs"]
            done = subprocess.run(command, env=env | settings, cwd=offline, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr[-4000:]
            their_calls, endpoint.script = list(endpoint.calls), script()
            result = project.vftui("run", *shared, "-o", "out", env=env)
            assert result.code == 0, result.stderr
            our_calls = endpoint.calls[len(their_calls) :]
        theirs = [
            json.loads(line) for line in (project.path / "theirs/traces.jsonl").read_text().splitlines()
        ]
        assert not any(trace.get("errors") for trace in theirs), [trace["errors"] for trace in theirs]
        ours = project.rollouts()
        assert outcomes(ours) == outcomes(theirs)
        assert requests(our_calls) == requests(their_calls)
        check_import(project.path / "theirs", their_calls, project.path / "out")
        return ours

    return compare


def outcomes(traces):
    def outcome(trace):
        data = without_empty(trace["task"]["data"])
        scores = {kind: trace.get(kind, {}) for kind in ("rewards", "metrics")}
        # The one stated difference: vftui says when a reply was cut off. `is_truncated` is compared as a metric.
        stop = trace["stop_condition"].replace("max_tokens", "agent_completed")
        return {"task": data, "stop": stop, **scores}

    return sorted(map(outcome, traces), key=lambda found: json.dumps(found, sort_keys=True))


def without_empty(value):
    if isinstance(value, list):
        return [without_empty(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: without_empty(item) for key, item in value.items()}
    return {key: item for key, item in kept.items() if item not in (None, {})}


def requests(calls):
    """What the model under test was shown. Ids are left out: the endpoint numbers them as calls arrive."""

    def shown(call):
        messages = [(m["role"], m["text"], [c["arguments"] for c in m["tool_calls"]]) for m in call.messages]
        tools = [tool["function"] for tool in call.body.get("tools") or []]
        limit = call.body.get("max_tokens") or call.body.get("max_completion_tokens")
        return json.dumps([messages, tools, call.body.get("temperature"), limit], sort_keys=True)

    return sorted(shown(call) for call in calls if call.model == "agent")


def adding():
    def script(call):
        number = int(call.prompt.split()[1])
        text = f"  It is \\boxed{{{number * 4 + (number % 3 == 0)}}}. "
        return Reply(text, finish="length" if number == 5 else "stop", usage=Tokens(50, 7, cache_read=20))

    return script


@pytest.mark.parametrize("shuffle", [(), ("--shuffle",)], ids=["in order", "shuffled"])
def test_single_turn(both, shuffle):
    table = {
        "num_examples": 6,
        "sampling": {"temperature": 0.3, "max_completion_tokens": 64},
        "taskset": {"id": "parity-single", "count": 40, "task": {"bonus": 0.25}},
    }
    ours = both(adding, lambda client: table, *shuffle)
    assert ([trace["task"]["idx"] for trace in ours] == list(range(6))) != bool(shuffle)
    assert {trace["rewards"]["correct"] for trace in ours} == {0.0, 2.0}


def banking():
    turns = [
        [ToolUse("bank_deposit", {"coins": 5, "note": "é"}), ToolUse("book_look_up", {"word": "coin"})],
        [ToolUse("bank_rob"), ToolUse("bank_deposit", {"coins": 2})],
    ]

    def script(call):
        usage = Tokens(100 + 40 * call.turn, 10)
        return (
            Reply(tool_calls=turns[call.turn], usage=usage) if call.turn < 2 else Reply("Saved.", usage=usage)
        )

    return script


@pytest.mark.parametrize("colocated", [False, True], ids=["apart", "colocated"])
def test_tools(both, colocated):
    table = {"taskset": {"id": "parity-tools", "task": {"tools": {"fee": 1, "colocated": colocated}}}}
    ours = both(banking, lambda client: table)
    assert [trace["rewards"]["coins"] for trace in ours] == [5, 12]
    assert [trace["rewards"]["ledger"] for trace in ours] == ([5, 12] if colocated else [-1, -1])


@pytest.mark.parametrize("colocated", ["false", "true"], ids=["apart", "colocated"])
def test_simulated_user(both, colocated):
    table = {"max_turns": 3, "taskset": {"id": "parity-user"}}
    flags = ("-n", "4", "--taskset.task.user.colocated", colocated)
    ours = both(lambda: lambda call: f"I heard: {call.last}", lambda client: table, *flags)
    assert {trace["stop_condition"] for trace in ours} == {"quiz_over", "max_turns"}


def test_group_reward(both):
    def longer_each_time():
        seen = Counter()

        def script(call):
            seen[call.prompt] += 1
            return "word " * seen[call.prompt]

        return script

    ours = both(longer_each_time, lambda client: {"group_size": 3, "taskset": {"id": "parity-group"}})
    assert len({trace["rewards"]["briefest"] for trace in ours}) == 6


def test_judges(both, project):
    def script(call):
        if call.model == "agent":
            return "Paris, friend."
        first = "France" in json.dumps(call.messages)
        verdicts = [
            {"name": "polite", "reason": "It is.", "verdict": "yes"},
            {"name": "full", "reason": "So so.", "verdict": "some" if first else "none"},
        ]
        return {
            "tone": "warm" if first else "cold",
            "reference": f"Verdict: {'yes' if first else 'no'}",
            "rubric": json.dumps({"verdicts": verdicts}),
        }[call.model]

    criteria = [
        {"name": "polite", "text": "Is it polite?"},
        {"name": "full", "text": "Is it complete?", "weight": 3, "choices": ["none", "some", "all"]},
    ]
    rubric = project.write("rubric.toml", tomli_w.dumps({"criteria": criteria}))

    def config(client):
        judges = [
            {"id": "reference", "model": "reference", "weight": 2.0, **client},
            {"id": "rubric", "model": "rubric", "path": str(rubric), **client},
            {"id": "parity-judge", "model": "tone", **client},
        ]
        return {
            "taskset": {"id": "parity-judge", "task": {"judges": judges, "tone": {"model": "tone", **client}}}
        }

    ours = both(lambda: script, config)
    assert [trace["reward"] for trace in ours] == [3.875, 0.25]


def test_custom_harness(both):
    table = {"taskset": {"id": "parity-harness"}, "harness": {"rounds": 2, "env": {"MARK": "!"}}}
    ours = both(lambda: lambda call: f"Again: {call.last}", lambda client: table)
    assert [trace["metrics"]["branches"] for trace in ours] == [2, 2]


def test_a_config_that_verifiers_saved_runs(both, project):
    """It holds every key, each at its default."""
    both(adding, lambda client: {"taskset": {"id": "parity-single"}}, "-n", "1")
    result = project.vftui(
        "run", "theirs/config.toml", "--dry-run", "-o", "new", env={"PYTHONPATH": str(TASKSETS)}
    )
    assert (result.code, "1 task" in result.stdout) == (0, True), result.stderr


def test_the_alias_wins_over_an_installed_verifiers_and_gives_it_back(verifiers, project, offline):
    (packages,) = verifiers[0].glob("lib/*/site-packages")
    project.write(
        "script.py",
        f"""
        import sys
        sys.path += [{str(packages)!r}, {str(TASKSETS)!r}]
        import verifiers as before
        import vftui
        run = vftui.run("config.toml", output_dir="out")
        import verifiers as after
        assert after is before and after.__version__ == "0.2.1"
        """,
    )
    with Endpoint(adding(), key=KEY) as endpoint:
        project.config(endpoint, taskset={"id": "parity-single"})
        run("python", "script.py", cwd=project.path, env=project.env)
    assert [trace["rewards"]["correct"] for trace in project.rollouts()] == [0, 2, 2]
