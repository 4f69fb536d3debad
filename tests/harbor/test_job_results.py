"""The evals, scores and errors of an imported Harbor job."""

import os

import pytest

from tests.harbor.jobs import (
    AGENT,
    ASKED,
    add_trial,
    config_of,
    failure,
    read,
    said,
    trace_of,
    trajectory,
    write,
)
from tests.importing.inspect_logs.support import imported
from vftui.core.errors import InputError

UNANSWERED = {"agent/trajectory.json": trajectory(ASKED, said("API Error", model_name="<synthetic>"))}
UNRECORDED = {"agent/trajectory.json": None}
NEVER_STARTED = dict.fromkeys(["rewards", "agent_setup", "agent_execution", "verifier"])
NO_NETWORK = "curl: (6) Could not resolve host: astral.sh\n"
NO_RUNNER = "/tests/test.sh: line 9: uvx: command not found\n"


@pytest.mark.parametrize(
    ("kind", "keys", "expected"),
    [
        ("AgentTimeoutError", {}, "harness_timeout"),
        ("AgentTimeoutError", {"files": UNRECORDED}, "harness_timeout"),
        ("AgentTimeoutError", {"files": UNANSWERED}, ("AgentTimeoutError", "running")),
        ("NonZeroAgentExitCodeError", {}, "agent_crashed"),
        ("NonZeroAgentExitCodeError", {"files": UNRECORDED, "agent": {"name": "oracle"}}, "agent_crashed"),
        ("NonZeroAgentExitCodeError", {"files": UNRECORDED}, ("NonZeroAgentExitCodeError", "running")),
        ("ContextWindowExceededError", {}, "context_length"),
        ("ContextLengthExceededError", {"rewards": None}, ("ContextLengthExceededError", "running")),
        ("OutputTokenExceededError", {}, "max_tokens"),
        ("ApiRateLimitError", {}, ("ApiRateLimitError", "running")),
        ("KeyError", {}, ("KeyError", "running")),
        ("AgentSafetyRefusalError", {}, ("BlockedError", "running")),
        ("RuntimeError", {"second": 30}, "agent_completed"),
        ("VerifierTimeoutError", {"rewards": None, "second": 23}, ("VerifierTimeoutError", "scoring")),
        ("RuntimeError", NEVER_STARTED, ("RuntimeError", "boot")),
        (None, {"files": UNANSWERED}, ("HarnessError", "running")),
        (None, {"rewards": None}, ("TaskError", "scoring")),
        (None, {"rewards": {"reward": None}}, ("TaskError", "scoring")),
        (None, {"rewards": 0, "files": {"verifier/test-stdout.txt": NO_NETWORK + NO_RUNNER}}, ("TaskError", "scoring")),
        (None, {"rewards": 0, "files": {"verifier/test-stdout.txt": NO_RUNNER}}, "agent_completed"),
        (None, {"rewards": 1, "files": {"verifier/test-stdout.txt": NO_NETWORK + NO_RUNNER}}, "agent_completed"),
    ],
)  # fmt: skip
def test_only_the_models_own_failure_is_scored(tmp_path, kind, keys, expected):
    keys = dict(keys)
    trace = trace_of(tmp_path, exception_info=kind and failure(kind, keys.pop("second", 15)), **keys)
    assert ((trace.error.type, trace.error.phase) if trace.error else trace.stop_condition) == expected


def test_the_notices_say_where_harbors_mean_counts_other_trials(tmp_path):
    add_trial(tmp_path, exception_info=failure("KeyError"))
    add_trial(tmp_path, exception_info=failure("ApiRateLimitError"), reward_valid=False)
    add_trial(tmp_path, exception_info=failure("AgentTimeoutError"), reward_valid=False)
    rollouts, (errors, scored) = read(tmp_path)
    assert errors.endswith(": KeyError (1).") and scored.endswith(": AgentTimeoutError (1).")
    assert not rollouts[0].eval.counts_errors_as_zero
    [older], _ = read(add_trial(tmp_path, reward_valid=None))
    assert older.eval.counts_errors_as_zero


@pytest.mark.parametrize(
    ("rewards", "reward", "metrics", "is_named"),
    [
        ({"style": 0.2, "reward": 0.7}, 0.7, {"style": 0.2}, False),
        ({"accuracy": 0.7}, 0.7, {"accuracy": 0.7}, False),
        ({"speed": 0.7, "accuracy": 0.2}, 0.7, {"accuracy": 0.2}, True),
    ],
)
def test_which_key_is_the_reward(tmp_path, rewards, reward, metrics, is_named):
    add_trial(tmp_path, rewards=rewards)
    figures = rewards if len(rewards) > 1 else {"mean": reward}
    write(tmp_path, {"result.json": {"stats": {"evals": {"terminus-2__m__bench": {"metrics": [figures]}}}}})
    [rollout], notices = read(tmp_path)
    assert (rollout.traces[0].rewards, rollout.traces[0].metrics) == ({"solved": reward}, metrics)
    assert (rollout.eval.reported_mean, "'speed', is the reward" in "".join(notices)) == (reward, is_named)


def test_each_dataset_takes_the_first_reward_that_the_user_names_and_it_has(tmp_path):
    add_trial(job := tmp_path / "job", rewards={"reward": 1, "style": 0.25})
    add_trial(job, "u", rewards={"speed": 1, "accuracy": 0.5}, source="other")
    summary, records = imported(job, tmp_path / "run", "accuracy", "style")
    assert [(each["reward"], each["metrics"]) for each in records] == [
        (0.25, {"reward": 1}),
        (0.5, {"speed": 1}),
    ]
    assert summary["notices"] == []
    for names, problem in ((["stile"], "Did you mean 'style'"), (["style", "reward"], "only the first name")):
        with pytest.raises(InputError, match=problem):
            imported(job, tmp_path / "other", *names)


def test_models_datasets_and_settings_are_never_pooled(tmp_path):
    agents = [AGENT | {"kwargs": {"temperature": value}} for value in (0, 1)] + [
        AGENT | {"model_name": "azure/m"}
    ]
    stats = {f"terminus-2__m__{name}": {"metrics": [{"mean": 1}]} for name in ("bench", "other")}
    write(tmp_path, {"config.json": {"agents": agents}, "result.json": {"stats": {"evals": stats}}})
    for agent in (*agents, agents[0]):
        add_trial(tmp_path, agent=agent)
    add_trial(tmp_path, "u", agent=agents[0], source="other")
    rollouts, [notice] = read(tmp_path)
    evals = dict.fromkeys(rollout.eval for rollout in rollouts)
    assert [(each.model, each.taskset, each.sampling, each.reported_mean) for each in evals] == [
        ("openai/m", "bench", {"temperature": 0}, None),
        ("openai/m", "bench", {"temperature": 1}, None),
        ("azure/m", "bench", {}, None),
        ("openai/m", "other", {"temperature": 0}, 1),
    ]
    assert "pool 3 models or settings" in notice


def test_trials_that_did_not_end_are_unfinished(tmp_path):
    add_trial(tmp_path)
    add_trial(tmp_path, rewards=None, exception_info=failure("CancelledError"))
    add_trial(tmp_path, files={"result.json": None})
    add_trial(tmp_path, files={"result.json": ""})
    write(tmp_path, {"result.json": {"n_total_trials": 6}})
    assert "has 6 trials, but its folder names only 4" in read(tmp_path)[1][0]
    write(tmp_path, {"lock.json": {"trials": [config_of(task) for task in "tttttu"]}})
    rollouts, notices = read(tmp_path)
    assert [
        (r.task.data["name"], r.is_unfinished, len(r.traces[0].calls), r.traces[0].error) for r in rollouts
    ] == [
        ("org/t", False, 1, None),
        *[("org/t", True, 1, None)] * 3,
        ("org/t", True, 0, None),
        ("u", True, 0, None),
    ]
    assert (len({rollout.eval for rollout in rollouts}), notices) == (1, [])


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda file: file.write_text(file.read_text()[:50]), "is not valid JSON"),
        (lambda file: file.write_text('{"schema_version": 2}'), "schema_version"),
        (lambda file: file.write_text("{}"), "`task_name` is missing"),
        (lambda file: os.truncate(file, 257 << 20), "is over 256 MB"),
        (lambda file: file.symlink_to(file.rename(file.parents[2] / "elsewhere.json")), "leads out of"),
    ],
)
def test_a_damaged_result_is_refused_by_name(tmp_path, damage, problem):
    damage(file := add_trial(tmp_path / "job") / "result.json")
    with pytest.raises(InputError, match=f"{file}.*{problem}.*move it away"):
        read(tmp_path / "job")
