"""vftui, Inspect, verifiers and a bare loop on the same work: `python -m benchmarks.side_by_side [REPEATS]`.

The peers are installed into throwaway environments, then everything runs in a loopback-only network namespace,
which needs root on Linux. Each run is a whole process, and is checked for its answers and its number of calls.
"""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace

from benchmarks.instant_endpoint import COMMANDS
from benchmarks.measuring import PEERS, bench, machine, median, verdict
from tests.real.installs import uv, virtualenv
from tests.real.isolation import loopback_only
from tests.real.needs import cached, run
from tests.support import VFTUI


@dataclass(frozen=True)
class Work:
    name: str
    rollouts: int
    at_once: int
    shell: bool
    times_faster: int
    """The target against the faster peer."""
    times_the_floor: float
    """The target against the bare loop."""

    @property
    def calls(self):
        return self.rollouts * (1 + COMMANDS * self.shell)


ONE = Work("1 single-turn rollout", 1, 1, False, 6, 2)
MANY = Work("1,000 single-turn rollouts, 128 at once", 1000, 128, False, 10, 3)
SHELL = Work("100 rollouts of 10 shell commands, 32 at once", 100, 32, True, 6, 1.5)
# verifiers starts a Python process for each rollout, so it is given a tenth of that work.
MANY_FOR_VERIFIERS = replace(MANY, rollouts=100, at_once=32)


class Runners:
    def __init__(self):
        self.inspect_env = virtualenv("inspect")
        self.verifiers_env = virtualenv("verifiers-0.4")
        for venv in (self.inspect_env, self.verifiers_env):
            subprocess.run(
                [venv / "bin/python", "-m", "compileall", "-q", "-j0", venv / "lib"], capture_output=True
            )
        self.scripts = cached(
            "benchmark-harness", (self.verifiers_env.name, uv()), self._install_harness_script
        )

    def floor(self, bench, work):
        kind = "shell" if work.shell else "chat"
        measured = bench.measure(
            [sys.executable, PEERS / "floor.py", bench.url, work.rollouts, work.at_once, kind]
        )
        assert int(measured.stdout) == work.rollouts
        return measured

    def vftui(self, bench, work):
        shell = ["--harness.id", "bash", "--harness.runtime.type", "subprocess"]
        return bench.vftui(work.rollouts, work.at_once, *shell * work.shell)

    def inspect(self, bench, work):
        program, logs = self.inspect_env / "bin/inspect", bench.new_folder()
        command = [
            program,
            "eval",
            "inspect_sums.py",
            "-T",
            f"count={work.rollouts}",
            "-T",
            f"shell={work.shell}",
        ]
        command += ["--model", "openai-api/mock/instant", "--model-base-url", bench.url, "--display", "plain"]
        command += ["--max-connections", work.at_once, "--max-samples", work.at_once, "--log-dir", logs]
        measured = bench.measure(command, {"MOCK_API_KEY": "none"}, cwd=PEERS)
        results = json.loads(
            run(program, "log", "dump", "--header-only", *logs.glob("*.eval"), env=bench.env)
        )["results"]
        assert (results["completed_samples"], results["scores"][0]["metrics"]["accuracy"]["value"]) == (
            work.rollouts,
            1,
        )
        return measured

    def verifiers(self, bench, work):
        out = bench.new_folder()
        command = [
            self.verifiers_env / "bin/vf-eval",
            *bench.vftui_flags(work.rollouts, work.at_once),
            "-o",
            out,
        ]
        command += ["--no-push", "--no-rich", "--client.api-key-var", "TEST_KEY"]
        command += [
            "--env.agent.runtime.type",
            "subprocess",
            "--env.agent.harness.id",
            "bash" if work.shell else "null",
        ]
        measured = bench.measure(command, self._uv_settings(self.scripts))
        [traces] = out.rglob("traces.jsonl")
        scores = [
            json.loads(line)["traces"][0]["rewards"]["correct"]["score"]
            for line in traces.read_text().splitlines()
        ]
        assert scores == [1] * work.rollouts
        return measured

    def _uv_settings(self, folder):
        return {
            "PATH": f"{folder / 'bin'}:{self.verifiers_env / 'bin'}:/usr/bin:/bin",
            "UV_CACHE_DIR": str(folder / "cache"),
            "UV_PYTHON": str((self.verifiers_env / "bin/python").resolve()),
            "UV_COMPILE_BYTECODE": "1",
        }

    def _install_harness_script(self, folder):
        """verifiers' harnesses install an environment on first use. That is done here, and not timed."""
        (folder / "bin").mkdir(parents=True)
        (folder / "bin/uv").symlink_to(uv())
        prepare = (
            "import asyncio; from verifiers.v1.runtimes import SubprocessConfig, make_runtime\n"
            "from verifiers.v1.harnesses.utils.launch import CHAT_PROGRAM_SOURCE\n"
            "async def main():\n"
            "    runtime = make_runtime(SubprocessConfig()); await runtime.start()\n"
            "    await runtime.prepare_uv_script(CHAT_PROGRAM_SOURCE); await runtime.stop()\n"
            "asyncio.run(main())"
        )
        run(self.verifiers_env / "bin/python", "-c", prepare, env=os.environ | self._uv_settings(folder))
        # It has uv ask the package index on each run, whatever UV_OFFLINE says, and the namespace has no network.
        (folder / "bin/uv").unlink()
        (folder / "bin/uv").write_text(f'#!/bin/sh\nUV_OFFLINE=1 exec {uv()} "$@"\n')
        (folder / "bin/uv").chmod(0o755)


def main(repeats):
    runners, names, results = Runners(), ("floor", "inspect", "verifiers", "vftui"), {}
    print(machine(), flush=True)
    with loopback_only(), bench() as place:

        def checked(name, work):
            work = MANY_FOR_VERIFIERS if (name, work) == ("verifiers", MANY) else work
            measured = getattr(runners, name)(place, work)
            assert place.stats()["calls"] == work.calls, f"{name} did not make {work.calls} calls"
            return measured

        for name in names:
            checked(name, replace(SHELL, rollouts=1))  # Fills the caches.
        for work in (ONE, MANY, SHELL):
            # In turns, so that a change in the machine's load falls on all alike.
            rounds = [{name: checked(name, work) for name in names} for _ in range(repeats)]
            results[work] = {name: median([each[name] for each in rounds]) for name in names}
            print(work.name, "(verifiers: only 100, 32 at once)" * (work is MANY))
            for name, got in results[work].items():
                print(
                    f"  {name:<10}{got.seconds:7.2f} s{got.cpu_seconds:8.2f} s of CPU{got.megabytes:7.0f} MB",
                    flush=True,
                )
        helping = median([place.measure([VFTUI, "--help"]) for _ in range(repeats)])

    for work, got in results.items():
        share = MANY.rollouts / MANY_FOR_VERIFIERS.rollouts if work is MANY else 1
        times = min(got["inspect"].seconds, got["verifiers"].seconds * share) / got["vftui"].seconds
        verdict(work.name, f"{times:.1f} times faster", work.times_faster, times >= work.times_faster)
        times = got["vftui"].seconds / got["floor"].seconds
        verdict(
            work.name, f"{times:.1f} times the floor", work.times_the_floor, times <= work.times_the_floor
        )
    share = results[MANY]["vftui"].megabytes / results[MANY]["inspect"].megabytes
    verdict("memory on 1,000 rollouts", f"{share:.2f} of Inspect's", "0.5", share <= 0.5)
    share = helping.seconds / results[ONE]["inspect"].seconds
    verdict("--help", f"{helping.seconds:.2f} s, {share:.3f} of Inspect's one rollout", "0.1", share < 0.1)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
