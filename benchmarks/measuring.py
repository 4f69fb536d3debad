"""What the benchmarks share: the instant endpoint, a scratch home, and the timing of a whole process."""

import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.real.processes import background
from tests.support import VFTUI, scrubbed_env

HERE = Path(__file__).parent
PEERS = HERE / "peers"


@dataclass
class Measured:
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak, over the process and its children together."""
    stdout: str = ""


@dataclass
class Bench:
    url: str
    folder: Path

    @property
    def env(self):
        return scrubbed_env(self.folder / "home", PYTHONPATH=str(PEERS))

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder)) / "out"

    def stats(self):
        """What the endpoint has served since the last look."""
        with urllib.request.urlopen(self.url.replace("/v1", "/stats")) as response:
            return json.load(response)

    def vftui_flags(self, rollouts, at_once, model="instant"):
        return ["bench_sums", "-m", model, "--client.base-url", self.url, "-n", rollouts, "-c", at_once]

    def vftui(self, rollouts, at_once, *flags, model="instant"):
        """Its default settings, and a check that every rollout was right."""
        command = [
            VFTUI,
            "run",
            *self.vftui_flags(rollouts, at_once, model),
            "--json",
            "-o",
            self.new_folder(),
        ]
        measured = self.measure([*command, *flags])
        summary = json.loads(measured.stdout)
        assert (summary["rollouts"]["scored"], summary["reward"]["mean"]) == (rollouts, 1), summary
        assert summary["usage"]["agent"]["unmetered_calls"] == 0, summary
        return measured

    def measure(self, command, env=None, cwd=None):
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            began = time.perf_counter()
            options = {"env": self.env | (env or {}), "cwd": cwd or self.folder, "stdout": out, "stderr": err}
            with background(*command, **options) as process, _peak_memory(process.pid) as peak:
                _, status, usage = os.wait4(process.pid, 0)
                seconds = time.perf_counter() - began
            out.seek(0)
            err.seek(0)
            assert status == 0, f"{command[0]} failed:\n{out.read()[-2000:]}{err.read()[-3000:]}"
            return Measured(seconds, usage.ru_utime + usage.ru_stime, peak[0] / 2**20, out.read())


@contextmanager
def _peak_memory(pid):
    """Sampled, as the sum of resident sizes; the main process counts with its exact high-water mark."""
    peak, done = [0], threading.Event()

    def sample():
        with suppress(psutil.Error, OSError):
            root = psutil.Process(pid)
            while not done.wait(0.1):
                status = Path(f"/proc/{pid}/status").read_text()
                high = int(status.partition("VmHWM:")[2].split()[0]) * 1024 if "VmHWM" in status else 0
                total = root.memory_info().rss
                for child in root.children(recursive=True):
                    with suppress(psutil.Error):
                        total += child.memory_info().rss
                peak[0] = max(peak[0], total, high)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peak
    finally:
        done.set()
        sampler.join()


@contextmanager
def bench():
    with tempfile.TemporaryDirectory(prefix="vftui-bench-") as folder:
        script = HERE / "instant_endpoint.py"
        with background(sys.executable, script, stdout=subprocess.PIPE, text=True) as endpoint:
            yield Bench(f"http://127.0.0.1:{endpoint.stdout.readline().strip()}/v1", Path(folder))


def median(runs):
    return Measured(
        *(
            statistics.median(getattr(run, name) for run in runs)
            for name in ("seconds", "cpu_seconds", "megabytes")
        )
    )


def machine():
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{os.cpu_count()} cores, {memory:.0f} GB, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}"
    )


def verdict(what, value, target, met):
    print(f"{'met   ' if met else 'MISSED'}  {what}: {value} (target: {target})", flush=True)
