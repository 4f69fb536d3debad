"""Lines of traces.jsonl as verifiers 0.2.1 and 0.4 write them, for cases that a real run cannot cheaply meet."""

import json
import uuid

from vftui.analysis.export.records import attempts
from vftui.analysis.results import summarise
from vftui.engine.importing.run import import_run
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder

START = 1_800_000_000.0
USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


def failure(kind="ProviderError", message="It failed."):
    return {"type": kind, "message": message}


def task(idx, **fields):
    return {"type": "Sum", "data": {"idx": idx, "prompt": f"What is {idx} + {idx}?", **fields}}


def old_trace(idx=0, reward=1.0, model="m", **keys):
    asked = {"role": "user", "content": task(idx)["data"]["prompt"]}
    reply = {"role": "assistant", "content": f"It is {2 * idx}."}
    call = {"node": 1, "model": model, "usage": USAGE, "time": {"start": START + 1, "end": START + 3}}
    return {
        "id": uuid.uuid4().hex,
        "task": task(idx),
        "verifiers": {"version": "0.2.1"},
        "agent": {"model": model, "sampling": {"temperature": 0.5}, "harness": {"id": "null"}},
        "nodes": [{"message": asked}, {"parent": 0, "message": reply, "sampled": True}],
        "calls": [call],
        "rewards": {"right": reward},
        "stop_condition": "agent_completed",
        "errors": [],
        "timing": {"generation": {"start": START, "end": START + 4, "model": {"duration": 2.0}}},
    } | keys


def new_trace(idx=0, reward=1.0, model="m", role="agent", trainable=True, **keys):
    trace = old_trace(idx, reward, model)
    return (
        trace
        | {
            "verifiers": {"version": "0.4.0"},
            "agent": {"config": trace["agent"], "name": role, "trainable": trainable},
            "rewards": {} if reward is None else {"right": {"score": reward, "weight": 1.0}},
            "ok": not keys.get("errors"),
            "timing": {"agent": trace["timing"]["generation"]},
        }
        | keys
    )


def episode(*traces, idx=0, env="sums", **keys):
    own = {"task": traces[0]["task"] if traces else task(idx), "ok": all(each["ok"] for each in traces)}
    return {"id": uuid.uuid4().hex, "env": {"id": env}, **own, "errors": [], "traces": traces} | keys


def write(folder, *lines):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "traces.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return folder / "traces.jsonl"


class Imported:
    """A source, imported into `out` and read back."""

    def __init__(self, source, out):
        self.folder = RunFolder(import_run(source, out))
        with RunReader(self.folder) as reader:
            self.summary, self.attempts = summarise(reader), list(attempts(reader))
        self.json, self.notices = self.summary.to_json(), self.summary.run.notices
        self.rows = [each.row for each in self.attempts]


def imported(folder, *lines):
    return Imported(write(folder / "theirs", *lines), folder / "out")
