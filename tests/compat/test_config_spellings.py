"""verifiers' config keys, of 0.2.1 and 0.4, in files and as flags."""

import pytest

import vftui as vf
from tests.in_process import run_in_process
from vftui.config.reading.arguments import config_from_arguments
from vftui.config.reading.load import load_config, to_table, to_toml
from vftui.config.reading.verifiers_keys import command_switches
from vftui.core.errors import Error

BASE = 'model = "m"\ntaskset = "arithmetic"\n'


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, flags="", base=BASE):
        (tmp_path / "c.toml").write_text(base + text)
        return config_from_arguments([*flags.split(), "c.toml"])

    return read


NEW_FILE = """
model = "outer"
sampling = { temperature = 0.5, top_p = 0.9 }
client = { base_url = "http://127.0.0.1:1/v1", api_key_var = "OUTER_KEY" }
select = { limit = 3, shuffle = true, seed = 7 }
[env]
max_concurrent_agents = 1
taskset = { id = "arithmetic" }
interception = { type = "elastic", multiplex = 8 }
[env.agent]
model = "inner"
max-turns = 4
harness = { id = "null" }
runtime = { type = "subprocess" }
timeout = { rollout = 9 }
sampling = { temperature = 0.1, max_completion_tokens = 5 }
client = { base_url = "http://127.0.0.1:2/v1", timeout = { connect = 3, read = 60 } }
retries = { rules = [{ type = "SandboxError", max_retries = 2 }, { type = "TaskError", max_retries = 0 }] }
"""


def test_a_file_in_the_newer_spelling(read):
    config = read(NEW_FILE, base="")
    assert config.harness.runtime.type == "subprocess"
    assert to_table(config, changed_only=True) == {
        "model": "inner",
        "num_tasks": 3,
        "shuffle": True,
        "seed": 7,
        "max_turns": 4,
        "client": {"base_url": "http://127.0.0.1:2/v1", "timeout": 60},
        "sampling": {"temperature": 0.1, "top_p": 0.9, "max_completion_tokens": 5},
        "taskset": {"id": "arithmetic"},
        "timeout": {"rollout": 9},
        "retries": {
            "rollout": {
                "rules": [{"type": "SandboxError", "max_retries": 2}, {"type": "TaskError", "max_retries": 0}]
            }
        },
        "interception": {"multiplex": 8},
    }


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("--batch-size 2 --rollouts-per-example 3", "-n 2 -r 3"),
        ("--select.limit 2 --select.seed 4 --select.shuffle", "-n 2 --seed 4 -s"),
        ("--env.agent.max-turns 2 --env.taskset.seed 5", "--max-turns 2 --taskset.seed 5"),
        (
            "--env.agent.harness null --env.agent.runtime.type subprocess",
            "--harness null --harness.runtime subprocess",
        ),
        ("--env.retries.max-retries 2", "--retries.rollout.max-retries 2"),
        ("--pool.type static --pool.num-workers 2 --no-push --no-dry-run --server -v", ""),
        ("--rich.show-logs --uuid x --interception.type server --verbose", ""),
        ("--max-concurrent None", "-c 4096"),
        ("-o all --run.name first", "-o all/first"),
    ],
)
def test_flags(read, theirs, ours):
    assert read("", theirs) == read("", ours)


def test_a_flag_wins_over_the_file_whatever_the_spelling(read):
    assert read("select.limit = 3\nenv.agent.max_turns = 4", "-n 5 --max-turns 6") == read(
        "n = 5\nmax_turns = 6"
    )


def test_a_rule_of_zero_excludes_its_error(read):
    retries = read(
        "env.retries = { max_retries = 3, rules = [{ type = 'TaskError', max_retries = 0 }] }"
    ).retries
    errors = [Error(name, "") for name in ("TaskError", "SandboxError")]
    assert [retries.rollout.budget_for(error)[1] for error in errors] == [0, 3]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id = 'gsm8k'", "v0 environments"),
        ("resume = 'outputs/x'", "vftui resume"),
        ("clean = true", "never overwritten"),
        ("run.attach = 'abc'", "uploads nothing"),
        ("env.judge.model = 'j'", "env.judge: unknown key"),
        ("env.agent.max_turn = 1", "Did you mean 'max_turns'"),
        ("env = 3", "should be a table"),
        ("select.include.idx = '5:2'", "numbers and slices"),
        ("n = 2\nselect.limit = 3", "both are set"),
        ("harness.runtime.type = 'prime'", "no runtime 'prime'.*subprocess"),
        ("dry_run = 'perhaps'", "true or false"),
    ],
)
def test_refused_by_name(read, text, words):
    with pytest.raises(vf.InputError, match=words):
        read(text)


def test_dry_run_in_a_file_calls_no_model(project, endpoint):
    path = project.config(endpoint, dry_run=True, push=True)
    result = project.vftui("run", "config.toml")
    assert (result.code, "No model was called" in result.stdout) == (0, True)
    assert "uploads nothing" in result.stderr
    with pytest.raises(vf.InputError, match="dry_run is true"):
        vf.run(path)
    assert not endpoint.calls
    assert command_switches([str(path), "--no-dry-run", "--no-rich"]) == (False, True)


@pytest.mark.parametrize(
    ("keys", "places"),
    [
        ({"select": {"skip": 6}}, [6, 7]),
        ({"select": {"include": {"idx": "::2,7"}, "exclude": {"idx": [2]}, "skip": 1, "limit": 2}}, [4, 6]),
        ({"taskset": "arithmetic", "select": {"include": {"idx": ["3:5"]}}}, [3, 4]),
    ],
)
async def test_select(tmp_path, endpoint, keys, places):
    endpoint.script = "Hello"
    run = await run_in_process(tmp_path, endpoint, prompts=list("abcdefgh"), **keys)
    assert [trace.task.data.idx for trace in run.traces] == places


def test_a_selection_is_saved_with_the_run(read, tmp_path):
    config = read("select = { skip = 1, limit = 2, include.idx = [3, '5:'] }")
    (tmp_path / "saved.toml").write_text(to_toml(config))
    assert load_config(tmp_path / "saved.toml").model_dump() == config.model_dump()
