"""How fast the app is: `python -m benchmarks.app [start] [open] [keys] [traces] [idle]`, from the repository's root.

Each figure is of the real `vftui` on a 140x40 pseudo-terminal, from the launch or the key to the bytes that
draw the answer. CPU is the app's process alone, in ticks of 10 ms.
Live runs have a real engine and the scripted endpoint.
"""

import os
import random
import re
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager

import psutil
from rich.console import Console
from rich.table import Table

from tests.endpoint import Endpoint, Reply
from tests.support import KEY, Project, wait_for
from tests.ui.pseudo_terminal import OnTerminal
from tests.ui.runs import StoredRun
from vftui.core.messages import AssistantMessage, UserMessage
from vftui.store.run_folders.folder import RunFolder

CURSOR = r"▌. [a-z]+ +(\d+-\d+) "
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static

class Empty(App):
    def compose(self):
        yield Static("Ready")

Empty().run()
"""


def cpu(terminal):
    return sum(psutil.Process(terminal.process.pid).cpu_times()[:2])


def timed(terminal, keys, pattern):
    terminal.idle(0)
    wall, used = time.perf_counter(), cpu(terminal)
    terminal.type(keys).shows(pattern)
    return time.perf_counter() - wall, cpu(terminal) - used


def seconds(pair):
    return [f"{value:.2f} s" for value in pair]


def finished_run(project, rollouts):
    run, dice = StoredRun(project.path / f"run-{rollouts}", rollouts // 4, 4), random.Random(0)
    for n in range(rollouts):
        run.rollout(n // 4, n % 4, at=n / 100).answer(f"It is {n}.").score(dice.random() < 0.7)
        if n % 2000 == 0:
            run.commit()
    return run.end(at=rollouts / 100 + 11).folder.path


def starting(project):
    """Time `vftui run` to the dashboard's first rows, and an empty Textual app to its first text, in turns."""

    def until(pattern, *arguments, **options):
        start = time.perf_counter()
        with OnTerminal(project, *arguments, **options) as terminal:
            terminal.shows(pattern)
            return time.perf_counter() - start

    trials = []
    with Endpoint(Reply("Late.", delay=120), key=KEY) as endpoint:
        project.config(endpoint, num_tasks=100)
        for number in range(7):
            empty = until("Ready", "-c", EMPTY_APP, program=[sys.executable])
            trials.append((empty, until(CURSOR, "run", "config.toml", "-o", name := f"start-{number}")))
            end_engine(project, name)
    empty, rows = map(statistics.median, zip(*trials, strict=True))
    yield "an empty Textual app", f"{empty:.2f} s", "", ""
    yield "vftui run: rows shown", f"{rows:.2f} s", "", ""
    yield "vftui run, against the empty app", f"{rows / empty:.2f}x", "", "under 1.5x"


def end_engine(project, name):
    if RunFolder(project.path / name).is_live():
        [(pid,)] = project.sql("SELECT pid FROM engines", name)
        psutil.Process(pid).kill()


def opening(project):
    first = {}
    for rollouts in (100, 100_000):
        path, trials = finished_run(project, rollouts), []
        for _ in range(3):
            start = time.perf_counter()
            with OnTerminal(project, "browse", path) as terminal:
                marks = []
                for pattern in (CURSOR, f"{rollouts:,} scored"):
                    terminal.shows(pattern)
                    marks.append((time.perf_counter() - start, cpu(terminal)))
                trials.append(marks)
        rows, results = (sorted(column)[1] for column in zip(*trials, strict=True))
        first[rollouts] = rows
        yield f"{rollouts:,} rollouts: rows shown", *seconds(rows), ""
        yield f"{rollouts:,} rollouts: results shown", *seconds(results), ""
    ratios = [f"{large / small:.2f}x" for large, small in zip(first[100_000], first[100], strict=True)]
    yield "rows shown, 100,000 against 100", *ratios, "under 2x"


@contextmanager
def live_run(project, name, script, **config):
    with Endpoint(script, key=KEY) as endpoint:
        project.config(endpoint, **config)
        started = project.vftui("run", "config.toml", "--detach", "-o", name)
        assert started.code == 0, started.stderr
        try:
            wait_for(lambda: endpoint.in_flight >= config["max_concurrent"] * 0.95, "the calls to start")
            with OnTerminal(project, "browse", name) as terminal:
                terminal.shows("scored")
                yield terminal
        finally:
            end_engine(project, name)


def keys(project):
    dice = random.Random(0)

    def stream(call):
        return Reply("Thinking it over. " * dice.randint(2, 8), chunk_delay=0.4)

    with live_run(project, "busy", stream, num_tasks=5000, max_concurrent=256) as terminal:
        terminal.idle(3)
        used = cpu(terminal)
        terminal.idle(10)
        yield "following, 256 live", "", f"{(cpu(terminal) - used) / 10:.1%} of a core", ""
        # The cursor is on the oldest active rollout.
        terminal.type("\x04").idle(0.5)
        name, samples = terminal.type("j").shows(CURSOR)[1], []
        # Down through the live rollouts and up again, which scrolls the table on most keys.
        for key in "j" * 150 + "k" * 150:
            terminal.idle(dice.uniform(0.03, 0.15))
            used, start = cpu(terminal), time.perf_counter()
            name = terminal.type(key).shows(rf"▌. [a-z]+ +(?!{re.escape(name)} )(\d+-\d+) ")[1]
            samples.append((time.perf_counter() - start, cpu(terminal) - used))
    twentieths = [statistics.quantiles(column, n=20) for column in zip(*samples, strict=True)]
    for label, at, target in (("median", 9, ""), ("95th percentile", 18, "under 50 ms")):
        yield (
            f"key to paint, 256 live: {label}",
            *(f"{cuts[at] * 1000:.0f} ms" for cuts in twentieths),
            target,
        )


def traces(project):
    turns = [
        message
        for n in range(1000)
        for message in (
            UserMessage(content=f"Marker, step {n}."),
            AssistantMessage(content=f"Marker {n}. " * 30),
        )
    ]
    large = [UserMessage(content="Marker."), AssistantMessage(content="Marker and so on. " * 280_000)]
    for label, messages in (("a 1,000-turn trace", turns), ("a 5 MB message", large)):
        run = StoredRun(project.path / f"trace-{len(messages)}", 1)
        run.rollout(0).say(*messages).score(1)
        with OnTerminal(project, "browse", run.end().folder.path) as terminal:
            terminal.shows("Marker")
            yield f"open {label}", *seconds(timed(terminal, "\r", "(?s)Messages.*Marker")), "under 1 s"


def idle(project):
    def share(terminal, over=20):
        terminal.idle(8)
        used = cpu(terminal)
        terminal.idle(over)
        return f"{(cpu(terminal) - used) / over:.1%} of a core"

    with live_run(project, "quiet", Reply("Late.", delay=120), num_tasks=64, max_concurrent=32) as terminal:
        yield "idle, 32 timers running", "", share(terminal), "under 2%"
    with OnTerminal(project, "browse", "quiet") as terminal:
        terminal.shows("crashed")
        yield "idle, the run over", "", share(terminal, 10), "under 2%"


def main():
    parts = {"start": starting, "open": opening, "keys": keys, "traces": traces, "idle": idle}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"No benchmark is called {', '.join(sorted(unknown))}. Choose from: {', '.join(parts)}.")
    table = Table("", "wall", "CPU", "target", "load", box=None)
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        for name in sys.argv[1:] or parts:
            for row in parts[name](project):
                table.add_row(*row, f"{os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
