"""How any source's records are stored: unknown values, totals, and a run that appears whole or not at all."""

import json
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.importing.lines import START, Imported, old_trace, write
from tests.support import wait_for
from vftui.analysis.export.rows import RolloutTable
from vftui.core.calls import ModelCall, Usage
from vftui.core.errors import Error, InputError
from vftui.core.messages import AssistantMessage, UserMessage
from vftui.core.timing import Span, Timing
from vftui.engine.importing.records import (
    ImportedEval,
    ImportedRollout,
    ImportedTask,
    ImportedTrace,
    Source,
    UsageTotal,
    chain_of,
)
from vftui.engine.importing.run import import_run
from vftui.store.reader import RunReader
from vftui.store.run_folders.catalog import known_runs


class Given(Source):
    """A rollout for each trace."""

    tool = "Other"

    def __init__(self, path, traces, **keys):
        super().__init__(path)
        self.traces, self.eval = traces, ImportedEval(taskset=None, model=None, **keys)

    @classmethod
    def at(cls, path):
        return None

    def rollouts(self):
        for number, trace in enumerate(self.traces):
            task = ImportedTask(id=str(number), data={})
            yield ImportedRollout(eval=self.eval, task=task, traces=[trace], where=f"place {number}")


def stored(folder, *traces, **keys):
    return Imported(Given(folder, traces, **keys), folder / "out")


def talk(*usages, **keys):
    """A scored trace with a reply and a call for each usage."""
    nodes = chain_of([UserMessage(content="Go."), AssistantMessage(content="Gone.")] * len(usages))
    calls = [ModelCall(node=2 * at + 1, usage=usage) for at, usage in enumerate(usages)]
    return ImportedTrace(nodes=nodes, calls=calls, **{"rewards": {"r": 1}} | keys)


def test_what_the_source_does_not_give_is_unknown(tmp_path):
    running = Timing(running=Span(START, START + 5), scoring=Span(START + 5, None))
    run = stored(
        tmp_path, ImportedTrace(rewards={"r": 1}), talk(None, Usage(10**30, 1), Usage(), timing=running)
    )
    usage = run.json["usage"]["agent"]
    assert (usage["input_tokens"], usage["cost_usd"], usage["unmetered_calls"]) == (None, None, 4)
    assert {name: mean for name, mean in run.json["phases"].items() if mean is not None} == {"running": 5}
    assert set(run.json["running_split"].values()) == {None}
    assert run.attempts[1].trace.calls[0].time == Span()
    with RunReader(run.folder) as reader:
        assert [row["seconds"] for row in RolloutTable(reader, None).rows()] == [None, 5]


TOTAL = Usage(30, 6, cached_input_tokens=4, cost=0.75)


@pytest.mark.parametrize(
    ("usages", "calls", "own"),
    [
        ((), 1, []),
        ((None, None, None), 3, [None, None]),
        ((Usage(10, 2), None, None), 3, [Usage(10, 2), None]),
        ((Usage(10, 2), Usage(20, 4, 4)), 2, [Usage(10, 2)]),
        ((Usage(10, 2, cost=0.25),), 2, [Usage(10, 2, cost=0.25)]),
        ((Usage(99, 2), Usage(1, 1)), 2, [None]),
    ],
    ids=["no calls", "no usage", "some usage", "no cost", "a call is missing", "calls exceed it"],
)
def test_a_total_is_kept_and_no_call_reads_as_free(tmp_path, usages, calls, own):
    run = stored(tmp_path, talk(*usages, totals=[UsageTotal(usage=TOTAL)]))
    spend = run.summary.agent
    assert (spend.input_tokens, spend.cache_read_tokens, spend.output_tokens) == (30, 4, 6)
    assert (spend.cost_usd, spend.calls, spend.unmetered_calls(live=False)) == (0.75, calls, 0)
    assert [call.usage for call in run.attempts[0].trace.calls[:-1]] == own
    assert run.attempts[0].trace.usage == TOTAL


def test_a_rollout_with_no_score_is_an_error_and_the_two_means_are_told_apart(tmp_path):
    failed = talk(None, error=Error("SandboxError", "gone"), rewards={"r": 0})
    traces = talk(None), failed, talk(None, rewards={}), talk(None, rewards={"r": float("inf")})
    run = stored(tmp_path, *traces, counts_errors_as_zero=True)
    assert [row.reward for row in run.rows] == [1, None, None, None]
    assert run.notices == [
        "the mean in Other is 0.250, and here it is 1.000. "
        "Other counts 3 errored rollouts as 0; here an error is outside the mean."
    ]


def test_a_run_that_takes_the_folder_meanwhile_is_not_overwritten(tmp_path):
    def traces():
        with ThreadPoolExecutor() as pool:
            pool.submit(import_run, write(tmp_path / "theirs", old_trace()), tmp_path / "out").result()
        before.append((tmp_path / "out/run.db").read_bytes())
        yield talk(None)

    before = []
    with pytest.raises(InputError, match="already holds a run"):
        import_run(Given(tmp_path, traces()), tmp_path / "out")
    assert [(tmp_path / "out/run.db").read_bytes()] == before
    assert sorted(each.name for each in tmp_path.iterdir()) == ["out", "theirs"]


@pytest.mark.long
def test_a_killed_import_leaves_no_run_and_the_next_removes_its_draft(project, monkeypatch):
    os.mkfifo(pipe := project.path / "piped.jsonl")
    (runs := project.path / "runs").mkdir()
    process = project.start("import", pipe)
    with pipe.open("w") as file:
        file.writelines(f"{json.dumps(old_trace(idx))}\n" for idx in range(600))
        file.flush()
        wait_for(lambda: sum(each.stat().st_size for each in runs.glob("*/run/run.db*")) > 300_000)
        process.kill()
        process.wait()
    monkeypatch.chdir(project.path)
    assert (known_runs(), len(list(runs.iterdir()))) == ([], 1)
    made = import_run(write(project.path / "theirs", old_trace()))
    assert list(runs.iterdir()) == [made]


@pytest.mark.long
def test_memory_does_not_follow_the_size_of_the_file(tmp_path):
    def line(idx):
        trace = old_trace(idx)
        trace["nodes"][1]["message"]["content"] = trace["task"]["data"]["page"] = f"{idx} " + "x" * 250_000
        return trace

    path = write(tmp_path, *map(line, range(100)))
    tracemalloc.start()
    try:
        import_run(path, tmp_path / "out")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 4
