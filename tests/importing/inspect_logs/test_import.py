"""Logs in older forms, odd ones and damaged ones. tests/real has logs that Inspect itself writes."""

import json
import os
import zipfile

import pytest

from tests.importing.inspect_logs.support import imported
from vftui.analysis.export.inspect.logs import EvalLog
from vftui.core.errors import InputError
from vftui.engine.importing.inspect_logs import archive, messages
from vftui.engine.importing.inspect_logs.shapes import Tokens
from vftui.plugins.registry import taskset_name
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder
from vftui.tasksets.inspect.pairing import source_of

ASKED = {"role": "user", "content": "Why?"}
USED = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}


def call(text="So.", stop="stop", **fields):
    choice = {"message": {"role": "assistant", "content": text}, "stop_reason": stop}
    event = {"event": "model", "model": "m", "input": [ASKED], "output": {"choices": [choice], "usage": USED}}
    return event | fields


def sample(number=1, value="C", **fields):
    common = {"id": number, "epoch": 1, "input": "Why?", "target": "So."}
    return common | {"scores": {"match": {"value": value}}, "events": [call()]} | fields


def log(*samples, status="success", **spec):
    return {
        "version": 2,
        "status": status,
        "eval": {"task": "t", "model": "m", **spec},
        "samples": list(samples),
    }


def write(path, data):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".json":
        path.write_text(json.dumps(data))
        return path
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as members:
        members.writestr("header.json", json.dumps(data | {"samples": None}))
        for each in data["samples"]:
            members.writestr(f"samples/{each['id']}_epoch_1.json", json.dumps(each))
    return path


@pytest.fixture
def read(tmp_path):
    return lambda data, *rewards: imported(write(tmp_path / "x.json", data), tmp_path / "run", *rewards)


def test_what_is_not_the_models_failure_is_an_error_and_a_limit_is_scored(read):
    _, records = read(
        log(
            sample(1, float("nan")),
            sample(2, scores={"match": {"value": "I", "explanation": "Grade not found in model output: hm"}}),
            sample(3, "I", events=[call(stop="content_filter")]),
            sample(4, "C", error={"message": "ValueError('bad')"}),
            sample(5, "I", events=[call("Too long", "model_length")]),
            sample(6, "P", limit={"type": "working", "limit": 5}),
            sample(7, "I", error={"message": "CancelledError('Cancelled via cancel scope')"}),
        )
    )
    assert [(each["error"] and each["error"]["type"], each["reward"]) for each in records] == [
        *[(kind, None) for kind in ("TaskError", "JudgeError", "BlockedError", "ValueError")],
        *[(None, reward) for reward in (0, 0.5, None)],
    ]
    assert [each["stop_condition"] for each in records[4:6]] == ["context_length", "harness_timeout"]


def test_calls_are_billed_to_whoever_made_them_and_a_cached_reply_to_nobody(read):
    scorer = {"event": "step", "type": "scorer", "name": "graded"}
    events = [
        call(cache="read"),
        call(role="user"),
        call(model="other"),
        {"event": "tool", "events": [call("Aside.", input=[ASKED | {"content": "Help"}])]},
        *(scorer | {"action": "begin"}, call("GRADE: C"), scorer | {"action": "end"}),
    ]
    summary, [record] = read(log(sample(events=events)))
    assert [(each["role"], each["label"]) for each in record["calls"]] == [
        *[("agent", None), ("judge", "user"), ("judge", None), ("agent", "subagent"), ("judge", "graded")]
    ]
    agent, judge = summary["usage"]["agent"], summary["usage"]["judge"]
    assert (agent["input_tokens"], judge["input_tokens"], agent["cost_usd"]) == (10, 30, None)
    assert record["last_reply"] == "So."


def test_the_first_version_of_the_format_has_one_score_and_unknown_usage(read, tmp_path):
    old = {
        "id": 1,
        "input": "Why?",
        "score": {"value": "C"},
        "messages": [ASKED, {"role": "assistant", "content": "So."}],
    }
    results = {"scorer": {"name": "match"}, "metrics": {"accuracy": {"value": 1}}}
    summary, [record] = read(log(old) | {"version": 1, "results": results})
    assert (record["rewards"], record["last_reply"]) == ({"match": 1}, "So.")
    with RunReader(RunFolder(tmp_path / "run")) as reader, (tmp_path / "again.eval").open("wb") as file:
        EvalLog(reader, None).write_zip(file)
    again, [exported] = imported(tmp_path / "again.eval", tmp_path / "again")
    for each in (summary, again):
        assert (each["usage"]["agent"]["input_tokens"], set(each["phases"].values())) == (None, {None})
    assert [each["model"] for each in exported["calls"]] == ["m"]


@pytest.mark.parametrize(
    ("input", "output", "total"), [(70, 10, 110), (100, 10, 110), (70, 6, 110), (100, 6, 110), (70, 10, 0)]
)
def test_cached_and_reasoning_tokens_count_once_however_a_version_wrote_them(input, output, total):
    counts = {"input_tokens": input, "output_tokens": output, "total_tokens": total}
    usage = Tokens(**counts, input_tokens_cache_read=30, reasoning_tokens=4).to_usage()
    assert (usage.prompt_tokens, usage.cached_input_tokens, usage.completion_tokens) == (70, 30, 10)


def test_the_reward_is_the_headline_unless_one_is_named(tmp_path):
    scores = {"match": {"value": "C"}, "risk": {"value": {"utility": 0.25, "security": 0.5}}}
    results = {"headline": {"scorer": "risk", "score": "security"}}
    path = write(tmp_path / "x.eval", log(sample(scores=scores)) | {"results": results})
    assert imported(path, tmp_path / "a")[0]["rewards"] == {"risk/security": 0.5}
    assert imported(path, tmp_path / "b", "risk/utility")[0]["rewards"] == {"risk/utility": 0.25}
    for name, said in (
        ("mtch", "Did you mean 'match'"),
        ("risk", "values of risk are: risk/utility, risk/security"),
    ):
        with pytest.raises(InputError, match=said):
            imported(path, tmp_path / "c", name)
    with pytest.raises(InputError, match=r"--reward match is the reward of no eval .* only the first"):
        imported(path, tmp_path / "c", "risk/utility", "match")


def test_no_key_in_a_logs_settings_reaches_a_variants_name_or_an_error(tmp_path):
    keys = [f"{name}-0123456789-0123456789-0123456789" for name in ("one", "two", "header", "password")]
    settings = {
        "model_generate_config": {"extra_headers": {"X-Api-Key": keys[2]}},
        "model_base_url": f"https://me:{keys[3]}@host/v1",
    }
    failed = sample(error={"message": f"ValueError('{keys[2]} or {keys[3]} is wrong')"})
    for name, key in zip("ab", keys, strict=False):
        write(tmp_path / f"logs/{name}.eval", log(failed, task_args={"search_key": key}, **settings))
    imported(tmp_path / "logs", tmp_path / "run")
    stored = (tmp_path / "run/run.db").read_bytes()
    assert [key for key in keys if key[:14].encode() in stored] == []


def test_a_folder_counts_a_task_once_and_keeps_variants_and_their_samples_apart(tmp_path):
    folder, key = tmp_path / "logs", "sk-1234567890abcdefghij"
    write(
        folder / "retry.eval", log(sample(), task_id="a", task_args={"level": 1}, model_args={"api_key": key})
    )
    failed = write(folder / "first.eval", log(sample(1, "I"), status="error", task_id="a"))
    os.utime(failed, (2e9, 2e9))
    write(folder / "sharded.eval", log(sample(1, "P", input="How?"), task_id="b", task_args={"level": 2}))
    (folder / "sharded.shards").mkdir()
    write(folder / "sharded.shards/0/part.eval", log(sample(), task_id="c"))
    (folder / "logs.json").write_text('{"x.eval": {"eval": {}}}')
    summary, records = imported(folder, tmp_path / "run")
    assert [(each["vary"], each["reward"], each["task"]["data"]["prompt"]) for each in records] == [
        ({"taskset.args.level": 1}, 1, "Why?"),
        ({"taskset.args.level": 2}, 0.5, "How?"),
    ]
    assert "left out 2 logs" in summary["notices"][0]
    assert key.encode() not in (tmp_path / "run/run.db").read_bytes()


def test_a_log_has_the_tasksets_name_of_a_run_of_its_task(read):
    summary, _ = read(log(sample(), task="inspect_evals/gsm8k"))
    assert summary["taskset"] == taskset_name({"id": "inspect:inspect_evals/gsm8k"})


def test_a_sample_is_the_same_in_any_order_of_its_choices():
    assert source_of("Which?", "A", ["x", "y"]) == source_of("Which?", ["B"], ["y", "x"])
    assert source_of("Which?", "A", ["x", "y"]) != source_of("Which?", "A", ["y", "x"])


@pytest.mark.parametrize(
    ("name", "data", "damage", "said"),
    [
        ("x.eval", log(sample()), lambda data: data[:-30], "damaged or cut short"),
        ("x.eval", log(sample()), lambda data: data[:50] + b"\xff" * 8 + data[58:], "damaged or cut short"),
        ("x.eval", log(sample()), lambda data: b"", "is a zip file, and this is none"),
        ("x.json", log(sample()), lambda data: data[:-30], "not valid JSON"),
        ("x.json", log(sample()) | {"version": 3}, bytes, "version 3"),
        ("x.json", log(sample(), sample()), bytes, "sample 2 repeats the id '1'"),
        ("x.json", log(sample(messages=7)), bytes, "sample 1 is not as its tool writes it: `messages`"),
        ("x.json", log(sample(events=[call(timestamp="noon")])), bytes, "an event is not .*`timestamp`"),
        (
            "x.json",
            log(status="error") | {"error": {"message": "no key"}},
            bytes,
            "no samples: .* with no key",
        ),
        (
            "x.json",
            log(sample(), status="started", dataset={"sample_ids": [1]}, config={"epochs": 10**12}),
            bytes,
            "lacks over 1,000,000",
        ),
    ],
)
def test_a_damaged_log_is_refused_by_name_and_leaves_no_run(tmp_path, name, data, damage, said):
    path = write(tmp_path / name, data)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{name}.*{said}"):
        imported(path, tmp_path / "run")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("claimed", "said"), [(201 << 20, "over 200 MB"), (2 << 30, "1,000 times its size"), (9, "damaged")]
)
def test_no_more_is_unpacked_than_the_limits_and_the_zip_itself_say(tmp_path, claimed, said):
    path = write(tmp_path / "x.eval", log())
    with archive.zipfile.ZipFile(path, "a", archive.zipfile.ZIP_ZSTANDARD) as members:
        members.writestr("samples/1_epoch_1.json", b" " * 2**20)
        members.filelist[-1].file_size = claimed
    with pytest.raises(InputError, match=said):
        imported(path, tmp_path / "run")


def test_references_cannot_stand_for_more_than_the_limits(read, monkeypatch):
    many = [{"type": "text", "text": "attachment://a"}] * 2000
    with pytest.raises(InputError, match="over 1 GB of text"):
        read(log(sample(messages=[ASKED | {"content": many}], attachments={"a": "x" * 2**20})))
    monkeypatch.setattr(messages, "MOST_SENT", 5)
    with pytest.raises(InputError, match="messages in its requests"):
        read(log(sample(events=[call(input_refs=[[0, 2]] * 3)], events_data={"messages": [ASKED, ASKED]})))
