"""vftui alone, at its limits: `python -m benchmarks.limits [growth] [crowd] [proxy] [watching] [writer]
[marking]`."""

import asyncio
import json
import statistics
import sys
import time
import timeit
from contextlib import suppress
from functools import partial

from benchmarks.instant_endpoint import SLOW_SECONDS
from benchmarks.measuring import PEERS, bench, machine, median, verdict
from tests.support import VFTUI, Project
from tests.ui.pseudo_terminal import OnTerminal
from vftui.core.calls import ModelCall, Usage
from vftui.core.messages import AssistantMessage, UserMessage
from vftui.core.task_data import TaskData
from vftui.core.timing import Span
from vftui.core.traces.graph import MessageNode
from vftui.core.traces.trace import Trace, TraceTask
from vftui.store import lifecycle
from vftui.store.reader import RunReader
from vftui.store.recorder import Recorder
from vftui.store.run_folders.folder import RunFolder
from vftui.store.writer import open_writer
from vftui.tasks.answers.json_answers import find_json
from vftui.tasks.answers.reader import Reply
from vftui.tasksets.dataset.matchers import Matcher


def growth(place):
    small, large = median([place.vftui(10_000, 128) for _ in range(3)]), place.vftui(100_000, 128)
    for what, unit, most in (("seconds", "s", 11), ("megabytes", "MB", 1.5)):
        before, after = getattr(small, what), getattr(large, what)
        shown = f"{before:.1f} to {after:.1f} {unit}, {after / before:.2f} times"
        verdict("10,000 to 100,000 rollouts", shown, most, after / before <= most)


def crowd(place, at_once=2000, waves=10):
    """Busy is the mean share of the 2,000 places that a call takes, as the endpoint sees it."""

    def busy(arrivals, start, end):
        taken = sum(max(0, min(end, at + SLOW_SECONDS) - max(start, at)) for at in arrivals)
        return taken / (at_once * (end - start))

    runs, full, whole = [], [], []
    for _ in range(3):
        place.stats()
        runs.append(place.vftui(at_once * waves, at_once, model="slow"))
        arrivals = place.stats()["slow_calls"]
        assert len(arrivals) == at_once * waves
        full.append(busy(arrivals, arrivals[at_once - 1], arrivals[-1]))
        whole.append(busy(arrivals, arrivals[0], arrivals[-1] + SLOW_SECONDS))
    for what, shares in (("while 2,000 are in flight", full), ("with the filling and the draining", whole)):
        share = statistics.median(shares)
        shown = f"{share:.1%} busy ({min(shares):.1%} to {max(shares):.1%})"
        verdict(what, f"{shown}, no errors, {median(runs).megabytes:.0f} MB", "90%", share >= 0.9)


def proxy(place):
    def timed(kind):
        out, command = (
            place.new_folder(),
            json.dumps([sys.executable, str(PEERS / "proxy_client.py"), place.url, kind]),
        )
        flags = ["--harness.id", "command", "--harness.command", command, "-o", out]
        place.measure([VFTUI, "run", *place.vftui_flags(1, 1), *flags])
        with RunReader(RunFolder(out)) as reader:
            return json.loads(reader.attempt(1).trace.logs[0].text)

    direct, through = timed("latency")
    verdict("the proxy adds", f"{(through - direct) * 1000:.2f} ms", "5 ms", through - direct < 0.005)
    direct, through = map(statistics.median, zip(*(timed("throughput") for _ in range(3)), strict=True))
    shown = f"{through:,.0f} of {direct:,.0f} calls a second, {through / direct:.2f}"
    verdict("the proxy serves", shown, "0.2", through / direct >= 0.2)
    early, late = (through - direct for direct, through in zip(*timed("turns"), strict=True))
    shown = f"{early * 1000:.1f} ms at turn 50, {late * 1000:.1f} ms at turn 500, {late / early:.1f} times"
    verdict("a turn's cost, as the request grows 10 times", shown, "10", late / early <= 10)


def watching(place, rollouts=10_000):
    """The engine's own seconds, started in the background with nobody looking, or under the app."""

    def seconds(watched):
        out = place.new_folder()
        project = Project(out.parent)
        project.env = place.env
        flags = ["run", *map(str, place.vftui_flags(rollouts, 128)), "-o", str(out)]
        folder = RunFolder(out)
        if watched:
            with OnTerminal(project, *flags) as terminal:
                terminal.shows("running")
                while folder.is_live():
                    terminal.idle(0.1)
        else:
            project.vftui(*flags, "--detach")
            while folder.is_live():
                time.sleep(0.1)
        with RunReader(folder) as reader:
            assert reader.info().status == "finished"
            return reader.info().elapsed(0)

    pairs = [(seconds(False), seconds(True)) for _ in range(3)]
    alone, watched = map(statistics.median, zip(*pairs, strict=True))
    verdict(
        "watching",
        f"{alone:.1f} to {watched:.1f} s, {watched / alone - 1:+.1%}",
        "+10%",
        watched / alone < 1.1,
    )


class _Rows(list):
    def put(self, sql, key, row):
        self.append((sql, key, row() if callable(row) else row))


def writer(place, rollouts=256, turns=40):
    """Calls a second that one store takes, from writes made beforehand, as Ray's workers send them."""
    rounds = [_Rows() for _ in range(2 * turns)]
    for rollout in range(1, rollouts + 1):
        trace = Trace(task=TraceTask("T", TaskData(idx=0, prompt="")))
        recorder = Recorder(sink := _Rows(), rollout, 1, trace)
        for turn in range(turns):
            text = " ".join(f"w{rollout * turn * word % 5003}" for word in range(340))
            trace.nodes.append(
                MessageNode(parent=None, message=UserMessage(content=f"{rollout} {turn} {text}"))
            )
            recorder.begin_call(call := ModelCall(time=Span(1.0)))
            rounds[2 * turn] += sink
            sink.clear()
            call.reply, call.usage = AssistantMessage(content=f"{text} {rollout} {turn}"), Usage(100, 10)
            trace.nodes.append(MessageNode(parent=2 * turn, message=call.reply, sampled=True))
            recorder.save_call(call)
            recorder.save()
            rounds[2 * turn + 1] += sink
            sink.clear()

    async def store():
        path = place.new_folder()
        async with open_writer(path, create=True) as store:
            run = lifecycle.new_row("run", id="id", uid="uid", created=0, concurrency=1, cwd="")
            await store.transact(lifecycle.add_rollouts((task, 1, 0) for task in range(rollouts)), run)
            began = time.perf_counter()
            for writes in rounds:
                for write in writes:
                    store.put(*write)
                await store.flush()
            await store.index_messages()
            return time.perf_counter() - began

    rate = rollouts * turns / asyncio.run(store())
    print(f"        the writer stores and indexes {rate:,.0f} calls a second, of 4 KB each")


def marking(_):
    """How the time to mark a reply grows with its length, for the replies of a model that is stuck in a loop."""

    def seconds(mark, piece, length):
        reply = piece * (length // len(piece)) + "."
        return min(timeit.repeat(lambda: mark(reply), number=1, repeat=3))

    def as_text(answer, reply):
        Matcher("text").judge(Reply(reply, "Who?"), [answer])

    def as_json(reply):
        with suppress(ValueError):
            find_json(reply)

    pieces = ("Mary Shelley or ", "not Shelley ", "not 20 July 1969 ", "5 km or ", "1. eight\n", "$1,")
    cases = [(partial(as_text, a), piece) for a in ("Shelley", "1969-07-20", "5 km", "8") for piece in pieces]
    cases += [
        (as_json, piece) for piece in ('{"a":', "[", '{"a" x} ', '["a" ', "`", "{ ", "[1,", '{"a": /* ')
    ]
    times = [(seconds(*case, 50_000), seconds(*case, 500_000)) for case in cases]
    most = max(long / short for short, long in times)
    shown = f"at most {most:.1f} times, and {max(long for _, long in times):.1f} s"
    verdict("marking a reply of 50 kB and of 500 kB", shown, 20, most <= 20)


if __name__ == "__main__":
    print(machine(), flush=True)
    with bench() as place:
        for measure in (growth, crowd, proxy, watching, writer, marking):
            if measure.__name__ in sys.argv or not sys.argv[1:]:
                measure(place)
