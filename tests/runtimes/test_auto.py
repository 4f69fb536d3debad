"""`auto` on a machine with neither bubblewrap nor a container engine. tests/real/runtimes/test_auto.py has both."""

import sys

import pytest

import vftui as vf
from tests.in_process import run_in_process
from vftui.tasks.checks import runs_commands


@pytest.fixture(autouse=True)
def _no_isolation(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))


async def check(box, *words):
    return await box.run(words)


class Direct(vf.Task):
    @vf.reward
    async def passes(self, runtime):
        return (await runtime.run(["true"])).exit_code == 0


class ThroughHelpers(vf.Task):
    async def finalize(self, runtime):
        await self.collect(where=runtime)

    async def collect(self, where):
        await check(where, "true")


class Inherited(ThroughHelpers):
    async def finalize(self, trace, runtime):
        await super().finalize(runtime)


class Runner(vf.Toolset):
    @vf.tool
    async def python(self, code: str) -> str:
        """Run it."""
        box = self.runtime
        return (await box.run_uv_script(code)).stdout


class WithTools(vf.Task):
    tools = (Runner,)


class FilesOnly(vf.Task):
    async def setup(self, runtime):
        await runtime.write("in/a.txt", b"42")

    @vf.reward
    async def kept(self, trace, runtime):
        return await vf.read_answer_file_or_last_reply(runtime, "in/a.txt", trace) == "42"

    async def validate(self, runtime):
        return await check(runtime, "true")


@pytest.mark.parametrize(
    ("task", "method"),
    [
        (Direct, "Direct.passes"),
        (ThroughHelpers, "ThroughHelpers.finalize"),
        (Inherited, "Inherited.finalize"),
        (WithTools, "Runner.python"),
    ],
)
async def test_a_task_that_runs_commands_is_refused_before_any_call(tmp_path, endpoint, task, method):
    with pytest.raises(ValueError, match=rf'{method}, but bubblewrap.*"container".*Podman.*"subprocess"'):
        await run_in_process(tmp_path, endpoint, task=task)
    assert not endpoint.calls


async def test_a_task_that_only_reads_and_writes_its_folder_needs_no_sandbox(tmp_path, endpoint):
    endpoint.script = "no"
    run = await run_in_process(tmp_path, endpoint, task=FilesOnly)
    assert run.trace.reward == 1
    # Were it saved as "subprocess", a reward added later would run its commands on the host.
    assert 'type = "subprocess"' not in run.folder.config.read_text()


@pytest.mark.parametrize("how", ["run", "write"])
async def test_what_was_not_foreseen_stops_the_run_and_stays_off_the_host(tmp_path, endpoint, how):
    outside = tmp_path / "outside"
    arguments = {
        "run": [[sys.executable, "-c", f"open({str(outside)!r}, 'w')"]],
        "write": [str(outside), b""],
    }

    class Unforeseen(vf.Task):
        @vf.reward
        async def passes(self, runtime):
            try:
                await getattr(runtime, how)(*arguments[how])
            except Exception:
                return 0
            return 1

    assert runs_commands([Unforeseen], []) is None
    endpoint.script = "yes"
    run = await run_in_process(tmp_path, endpoint, task=Unforeseen, prompts=["Hi"] * 3, max_concurrent=1)
    assert (run.code, run.json["stop_reason"], run.json["rollouts"]["unfinished"]) == (3, "runtime", 3)
    assert len(endpoint.calls) == 1 and not outside.exists()


async def test_a_runtime_can_end_its_rollout_whatever_the_task_catches(tmp_path, endpoint):
    class Swallows(vf.Task):
        @vf.reward
        async def passes(self, task, runtime):
            if task.idx == 0:
                runtime.placement.fail(vf.SandboxError("past a limit"))
            return 1

    endpoint.script = "yes"
    run = await run_in_process(tmp_path, endpoint, task=Swallows, prompts=["Hi"] * 2)
    assert [row.phase for row in run.rows] == ["error", "success"]
    assert run.traces[0].error.message == "past a limit"
