"""What an import makes of verifiers' traces. tests/real checks the same against the real library."""

import json

import pytest

from tests.importing.lines import USAGE, Imported, episode, failure, imported, new_trace, old_trace, write
from vftui.core.errors import InputError
from vftui.engine.importing.run import import_run


def test_rollouts_come_in_any_order_and_an_error_is_never_a_zero(tmp_path):
    run = imported(
        tmp_path,
        old_trace(7, 0.0),
        old_trace(2, 0.0, errors=[failure("TaskError", "first"), failure()], stop_condition="error"),
        old_trace(7, 1.0),
        old_trace(0, None),  # NaN
        old_trace(3, 0.5, stop_condition="max_turns", metrics={"known": 2, "lost": None}),
    )
    assert [(row.name, row.reward, row.error and row.error.type) for row in run.rows] == [
        ("0-0", None, "TaskError"),
        ("2-0", None, "ProviderError"),
        ("3-0", 0.5, None),
        ("7-0", 0.0, None),
        ("7-1", 1.0, None),
    ]
    assert (run.summary.mean, run.summary.truncated, run.summary.metrics) == (0.5, 1, {"known": 2})
    assert run.attempts[1].trace.info == {
        "errors of earlier tries": ["TaskError: first"],
        "uncounted scores": {"right": 0},
    }
    assert run.json["running_split"] == {"model": 2, "harness": 2, "waiting": 0}
    assert run.notices == []


def test_an_episode_is_scored_by_its_trainable_roles_and_fails_as_a_whole(tmp_path):
    def user(idx, **keys):
        return new_trace(idx, None, "other", "user", trainable=False, **keys)

    weighted = {"right": {"score": 0.5, "weight": 2.0}, "unused": None}
    run = imported(
        tmp_path,
        episode(user(0, errors=[failure()])),
        episode(user(1), new_trace(1, role="solver", rewards=weighted, ok=True, errors=[failure()])),
        episode(new_trace(2, 0.0, role="solver"), user(2, errors=[failure()])),
        episode(new_trace(3, 0.0, role="solver"), ok=False, errors=[failure("TimeoutError", "late")]),
        episode(idx=4, ok=False, errors=[failure("EnvError", "no agent")]),
    )
    assert [row.reward for row in run.rows] == [None, 1.0, None, None, None]
    assert [row.error.message for row in run.rows[2:]] == ["It failed.", "TimeoutError: late", "no agent"]
    assert (run.json["model"], run.summary.run.evals[0].roles) == ("m", {"user": "other", "solver": "m"})
    assert (run.json["usage"]["agent"]["calls"], run.json["usage"]["agent"]["unmetered_calls"]) == (6, 0)
    assert run.notices == [
        "the mean in verifiers is 0.333, and here it is 1.000. "
        "verifiers also counts 2 traces from episodes that failed (an error here)."
    ]


def test_the_means_are_told_apart_where_an_episode_has_no_trainable_role(tmp_path):
    frozen = episode(new_trace(0, 1.0, trainable=False), new_trace(0, None, role="user", trainable=False))
    assert imported(tmp_path / "all", frozen).notices == [
        "the mean in verifiers is 0.500, and here it is 1.000. verifiers also counts 1 trace with no reward, as 0."
    ]
    assert imported(tmp_path / "some", frozen, episode(new_trace(1, 0.0))).notices == [
        "the mean in verifiers is 0.000, and here it is 0.500. It leaves out 1 episode with no trainable role."
    ]


def test_only_the_agents_own_timeout_is_scored(tmp_path):
    ends = (("agent", 1.0), ("setup", None), ("finalize", None), ("scoring", 0.0))
    traces = [
        new_trace(idx, reward, is_timeout=True, stop_condition=f"{stage}_timeout")
        for idx, (stage, reward) in enumerate(ends)
    ]
    run = imported(tmp_path, *map(episode, traces))
    assert [row.error and row.error.phase for row in run.rows] == [None, "setup", "finalize", "scoring"]
    assert (run.rows[0].stop_condition, run.summary.truncated) == ("harness_timeout", 1)
    assert "is 0.250, and here it is 1.000. verifiers also counts 3 traces in which setup" in run.notices[0]


def test_a_joined_file_never_pools_models_or_tasksets(tmp_path):
    lines = [
        episode(new_trace(0, 1.0, "a")),
        episode(new_trace(0, 0.0, "b")),
        episode(new_trace(1, 0.5, "a")),
    ]
    run = imported(tmp_path, *lines, episode(new_trace(0, 0.25, "a"), env="judge+org/words@1"))
    means = {each["name"]: each["reward"]["mean"] for each in run.json["evals"]}
    assert (means, run.summary.mean) == ({"a,sums": 0.75, "b": 0.0, "a,words": 0.25}, None)


def test_a_judges_usage_counts_once_whatever_its_notes_say(tmp_path):
    other = {"prompt_tokens": 7, "completion_tokens": 3, "cost": 0.5}
    notes = [{"text": "yes", "usage": USAGE}, {"text": "a copy", "usage": USAGE}, "a task's own note"]
    run = imported(tmp_path, old_trace(info={"judge": notes}, extra_usage=[other, USAGE]))
    assert [call.reply and call.reply.content for call in run.attempts[0].trace.judge_calls] == ["yes", None]
    assert (run.summary.judge.input_tokens, run.summary.judge.cost_usd) == (107, None)


def test_the_config_is_kept_without_its_keys_and_tells_of_missing_rollouts(tmp_path):
    keys = [f"k3y-number-{number}-0123456789" for number in range(6)]
    config = {
        "num_rollouts": 2,
        "select": {"limit": 3},
        "client": {
            "base_url": f"https://me:{keys[0]}@host/v1",
            "headers": {"Authorization": f"Bearer {keys[1]}"},
        },
        "env": {
            "taskset": {"level": 2, "search_key": keys[2]},
            "agent": {"harness": {"env": {"A": keys[3]}}},
        },
        "judges": [{"api_key": keys[4]}],
    }
    trace = new_trace(errors=[failure(message=f"Bad key {keys[1]} or {keys[4]}")])
    trace["calls"][0]["sampling"] = {"max_tokens": 5, "extra_headers": {"X": keys[5]}}
    folder = write(tmp_path / "theirs", episode(trace)).parent
    (folder / "configs/resolved").mkdir(parents=True)
    (folder / "configs/resolved/eval.json").write_text(json.dumps(config))
    run = Imported(folder, tmp_path / "out")
    stored = b"".join(file.read_bytes() for file in run.folder.path.iterdir())
    assert [key for key in keys if key.encode() in stored] == []
    assert run.summary.run.config["source"]["environment"]["taskset"]["level"] == 2
    assert run.attempts[0].trace.calls[0].sampling["max_tokens"] == 5
    assert "asks for up to 6 rollouts, and the file has 1" in run.notices[0]


def test_a_byte_order_mark_blank_lines_and_windows_line_ends_change_nothing(tmp_path):
    path = write(tmp_path, old_trace(0, 1.0), old_trace(1, 0.0))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip())
    assert [row.reward for row in Imported(path, tmp_path / "out").rows] == [1, 0]


FIRST = json.dumps(old_trace()).encode()
BAD = {
    "cut off": (FIRST[:-20], "line 2 is cut off"),
    "not json": (b"a,b\n", "line 2 is not JSON"),
    "a list": (b"[1]\n", "line 2 is not a JSON object"),
    "latin-1": (b'{"nodes": "\xe9"}\n', "line 2 is not UTF-8"),
    "rows": (b'{"question": "Why?"}\n', "line 2 is not a trace or an episode"),
    "v0": (b'{"example_id": 0, "completion": [], "reward": 1}\n', "line 2 is a result of verifiers' v0"),
    "deep": (b'{"info": ' + b"[" * 100_000 + b"]" * 100_000 + b"}\n", "line 2 is nested too deeply"),
    "twice": (FIRST + b"\n", "line 2 is the same rollout as .*line 1"),
    "a loop": (old_trace(nodes=[{"parent": 0, "message": {"role": "user"}}]), "line 2 .* parent of node 0"),
    "no such node": (old_trace(calls=[{"node": 5}]), "line 2 .* node of call 0"),
    "text for a score": (old_trace(reward="high"), "line 2 .* `rewards.right"),
    "no role": (old_trace(nodes=[{"message": {}}]), "line 2 .* `nodes.0.message.role` is missing"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_line_is_named_and_nothing_is_left(tmp_path, case):
    line, said = BAD[case]
    path = tmp_path / "traces.jsonl"
    path.write_bytes(FIRST + b"\n" + (line if isinstance(line, bytes) else json.dumps(line).encode()))
    with pytest.raises(InputError, match=f"traces.jsonl, {said}"):
        import_run(tmp_path, tmp_path / "runs/out")
    assert list(tmp_path.iterdir()) == [path]
