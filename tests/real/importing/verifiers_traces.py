"""Imports what the real verifiers has written, and checks it against that file and against vftui's own run."""

import json

import pytest

from vftui.analysis.comparing.comparison import compare_runs
from vftui.analysis.export.records import attempts
from vftui.engine.importing.run import import_run
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder


def check_import(theirs, their_calls, native):
    """`their_calls` are those that the endpoint got from verifiers. Both runs must have had no error."""
    lines = [json.loads(line) for line in (theirs / "traces.jsonl").read_text().splitlines()]
    written = [trace for line in lines for trace in line.get("traces", [line])]
    folder = import_run(theirs, theirs.with_name("imported"))
    with RunReader(RunFolder(folder)) as imported, RunReader(RunFolder(native)) as ours:
        stored = [each.trace for attempt in attempts(imported) for each in attempt.traces]
        comparison = compare_runs(imported, ours)
    assert in_order(map(as_imported, stored)) == in_order(map(as_written, written))
    summary = comparison.a
    assert (summary.rollouts.scored, summary.spend.calls) == (len(lines), len(their_calls))
    assert summary.run.imported_from.version == written[0]["verifiers"]["version"]
    assert summary.mean == pytest.approx(comparison.b.mean)
    assert summary.spend.output_tokens == comparison.b.spend.output_tokens
    assert (comparison.tasks.a.rule, comparison.shared) == ("source", len(comparison.tasks))


def as_written(trace):
    def tokens(usages):
        return [
            (each["prompt_tokens"], each.get("cached_input_tokens"), each["completion_tokens"])
            for each in usages
        ]

    return {
        "rewards": {
            name: each["score"] * each["weight"] if isinstance(each, dict) else each
            for name, each in trace["rewards"].items()
            if each is not None
        },
        "metrics": {name: value for name, value in trace["metrics"].items() if value is not None},
        "messages": [(node.get("parent"), node["message"].get("content")) for node in trace["nodes"]],
        "agent": tokens(call["usage"] for call in trace["calls"]),
        "judges": sorted(tokens(trace["extra_usage"])),
    }


def as_imported(trace):
    def tokens(calls):
        usages = (call.usage for call in calls)
        return [(each.prompt_tokens, each.cached_input_tokens, each.completion_tokens) for each in usages]

    return {
        "rewards": {name: float(reward) for name, reward in trace.rewards.items()},
        "metrics": trace.metrics,
        "messages": [(node.parent, node.to_json()["message"].get("content")) for node in trace.nodes],
        "agent": tokens(trace.calls),
        "judges": sorted(tokens(trace.judge_calls)),
    }


def in_order(values):
    return sorted(values, key=lambda value: json.dumps(value, sort_keys=True))
