"""A run with every kind of rollout, and token totals in one form for Inspect and for vftui."""

from collections import Counter

from tests.ui.runs import StoredRun, tool_conversation
from vftui.analysis.export.records import rollout_records
from vftui.analysis.results import summarise
from vftui.core.calls import ModelCall, Usage
from vftui.core.errors import Error
from vftui.core.messages import AssistantMessage, Tool, ToolCall, UserMessage
from vftui.core.timing import Phase, Span
from vftui.engine.importing.run import import_run
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder

PIXEL = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
_BUCKETS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "input_tokens_cache_read",
    "cache_write_tokens": "input_tokens_cache_write",
    "reasoning_tokens": "reasoning_tokens",
}
_ODD_SCHEMA = {"properties": {"a": True, "b": {"type": "float", "items": [{}], "required": True}}}


def tokens_in_inspect(parts):
    """Of some samples, or of a log's stats."""
    used = [usage for part in parts for usage in part["model_usage"].values()]
    return +Counter({ours: sum(each.get(theirs) or 0 for each in used) for ours, theirs in _BUCKETS.items()})


def tokens_in_vftui(summary, *roles):
    used = [usage for role, usage in summary["usage"].items() if role in roles or not roles]
    return +Counter({name: sum(each[name] or 0 for each in used) for name in _BUCKETS})


def awkward_run(path):
    """Two evals, `a` and `b`, of 8 tasks with 2 rollouts each. It was stopped, and `b` has only one rollout."""
    ids = ["0", "Human/1", "same", "same", 7, "a\0b", "é 6", "0#7"]
    run = StoredRun(
        path,
        8,
        2,
        evals=[{"model": "a"}, {"model": "b"}],
        data=lambda n: {"id": ids[n], "prompt": f"Task {n}"},
    )
    right = run.rollout(0, 0).say(*tool_conversation()).judge("grade", "a", "Right?", "yes")
    right.score(1, expected="320", given="320")
    run.rollout(0, 1).answer("480").score(0, "max_turns")
    run.rollout(1, 0).fail(Phase.SETUP, "git's clone\nfailed")
    run.rollout(1, 1).cancel()
    run.rollout(2, 0).answer().reach(Phase.RUNNING)
    picture = UserMessage(
        content=[{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": PIXEL}}]
    )
    broken = AssistantMessage(tool_calls=[ToolCall(id="c", name="look", arguments="{oops")])
    odd = run.rollout(3, 0).say(picture, broken).say(AssistantMessage(content="attachment://x"), parent=0)
    fields = {"time": Span(1.7e9, 1.7e9 + 1), "model": "a", "prompt_node": 0}
    fields |= {"tools": [Tool(name="look", parameters=_ODD_SCHEMA)], "sampling": {"max_tokens": "many"}}
    odd._recorder.begin_call(
        ModelCall(usage=Usage(5, 4, 3, 2, 0.5, 1), error=Error("ProviderError", "cut"), **fields)
    )
    odd.trace.record_metric("correct", 3)
    odd.score(0.5)
    for task in (4, 5, 6, 7):
        run.rollout(task, 1).answer().score(task % 2)
    run.rollout(0, 0, eval_id=2).answer().score(1)
    return run.end("stopped", "SIGINT").folder


def imported(path, run, *rewards):
    """Import a log. Gives the run's summary, with its `notices`, and the record of each rollout."""
    with RunReader(RunFolder(import_run(path, run, rewards=rewards))) as reader:
        return summarise(reader).to_json() | {"notices": reader.info().notices}, list(rollout_records(reader))
