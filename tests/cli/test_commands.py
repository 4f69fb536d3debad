import json
import shutil
import subprocess
import sys

import pytest

from tests.support import solve, strict_json

HEAVY = {"textual", "rich", "aiohttp", "openai", "anthropic", "pydantic"}
THREE_OF_FOUR = """
    import vftui as vf

    class T(vf.Task):
        async def setup(self):
            if self.data.idx == 3:
                raise RuntimeError("[/bold] \\x1b[2J broke")

        @vf.reward
        async def correct(self, task):
            return task.idx < 2

    class Set(vf.Taskset):
        def load(self):
            return [T(vf.TaskData(idx=idx, prompt=f"What is {idx} + 1?")) for idx in range(4)]
"""


def test_run_report_and_export_agree_and_a_copied_run_opens_without_its_code(project, endpoint):
    project.config(endpoint, THREE_OF_FOUR)
    ran = project.vftui("run", "config.toml", "--json")
    summary = ran.json
    assert (ran.code, summary["schema_version"], summary["status"]) == (1, 1, "finished")
    counts = {"total": 4, "scored": 3, "errored": 1, "cancelled": 0, "unfinished": 0}
    assert summary["rollouts"] == counts | {"resampled": 0, "diverged": 0, "blocked": 0, "steered": 0}
    assert summary["reward"] == {
        "mean": 2 / 3,
        "mean_errors_as_zero": 0.5,
        "ci95": pytest.approx([0.2077, 0.9385], abs=1e-4),
    }
    assert summary["usage"]["agent"] == {
        "calls": 3,
        "input_tokens": 300,
        "cache_read_tokens": 0,
        "cache_write_tokens": 0,
        "output_tokens": 30,
        "reasoning_tokens": 0,
        "cost_usd": 0.0006,
        "unmetered_calls": 0,
    }
    assert (
        project.vftui("report", summary["run"][:12], "--json", cwd=project.home).json["reward"]
        == summary["reward"]
    )

    shutil.move(project.path / summary["path"], project.home / "a copy?#")
    (project.path / "my_tasks.py").unlink()
    text = project.vftui("report", project.home / "a copy?#").stdout
    assert "0.667" in text
    assert "0.500  with errors as zero" in text
    assert "3 of 4 scored, 1 errored" in text
    assert "[/bold] ␛[2J broke" in text

    exported = project.vftui("export", project.home / "a copy?#")
    rollouts = [strict_json(line) for line in exported.stdout.splitlines()]
    assert [rollout["reward"] for rollout in rollouts] == [1, 1, 0, None]
    assert [(node["parent"], node["sampled"]) for node in rollouts[0]["nodes"]] == [(None, False), (0, True)]
    assert (rollouts[0]["calls"][0]["node"], rollouts[0]["last_reply"]) == (1, "1")


def test_fail_under_decides_between_0_and_4(project, endpoint):
    project.config(endpoint, THREE_OF_FOUR)
    assert project.run("--fail-under", "0.5", out="a").code == 0
    assert project.run("--fail-under", "0.51", out="b").code == 4


def test_bad_input_exits_2_before_any_call_and_leaves_no_run(project, endpoint):
    project.config(endpoint)
    result = project.vftui("run", "config.toml", "-n", "0")
    assert (result.code, result.stdout, endpoint.calls) == (2, "", [])
    assert result.stderr.startswith("error: --num_tasks: should be greater than or equal to 1")
    assert not (project.path / "runs").exists()


def test_a_run_is_never_overwritten(project, endpoint):
    project.config(endpoint)
    project.run()
    again = project.run()
    assert (again.code, len(endpoint.calls)) == (2, 2)
    assert "vftui resume" in again.stderr


def test_a_dry_run_loads_the_tasks_and_calls_nothing(project, endpoint):
    project.config(endpoint)
    plan = project.vftui("run", "config.toml", "--dry-run", "--json", "-n", "7", "-r", "2").json
    assert (plan["tasks"], plan["rollouts"], plan["config"]["harness"]["id"]) == (7, 14, "null")
    assert (endpoint.calls, (project.path / "runs").exists()) == ([], False)


def test_an_unknown_price_is_null_and_sampling_reaches_the_endpoint(project, endpoint):
    endpoint.script = lambda call: f"\ud800\u2028 {solve(call)}"
    project.config(endpoint, client={"price": None, "stream": False})
    summary = project.run("--sampling.temperature", "0.25").json
    assert (summary["usage"]["agent"]["cost_usd"], summary["reward"]["mean"]) == (None, 1)
    assert [(call.body["temperature"], call.stream) for call in endpoint.calls] == [(0.25, False)] * 2


def modules_after(project, *arguments):
    code = (
        "import sys, json, atexit; from vftui.cli.main import main;"
        "atexit.register(lambda: print(json.dumps(list(sys.modules)))); main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments],
        cwd=project.path,
        env=project.env,
        capture_output=True,
        check=True,
    )
    return set(json.loads(done.stdout.splitlines()[-1]))


def test_headless_imports_no_textual_and_help_imports_nothing_heavy(project, endpoint):
    project.config(endpoint)
    headless = modules_after(project, "run", "config.toml", "--no-ui")
    assert "aiohttp" in headless
    assert not headless & {"textual", "openai", "anthropic", "mcp", "genai_prices"}
    assert not modules_after(project, "--help") & HEAVY
