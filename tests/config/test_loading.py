import pytest

from tests.in_process import planned
from vftui.config.endpoint import resolve_endpoint
from vftui.config.reading.arguments import config_from_arguments
from vftui.config.reading.load import load_config, to_table, to_toml
from vftui.core.errors import InputError

BASE = 'model = "m"\nnum_tasks = 2\n{top}\n[client]\nbase_url = "http://127.0.0.1:1/v1"\n{client}\n[taskset]\n{taskset}\n'

OWN_KEYS = """
    from pathlib import Path
    import vftui as vf

    class Config(vf.TasksetConfig):
        notes: Path
        level: int | None = 3
        tags: list[str] = []

    class Set(vf.Taskset[vf.Task, Config]):
        pass
"""


@pytest.fixture
def write(project, monkeypatch):
    monkeypatch.chdir(project.path)

    def write(top="", client="", taskset='id = "arithmetic"'):
        return project.write("sub/c.toml", BASE.format(top=top, client=client, taskset=taskset))

    return write


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"top": "num_rolouts = 2"}, r"c\.toml:3: num_rolouts: unknown key\. Did you mean 'num_rollouts'\?"),
        ({"top": 'max_turns = "many"'}, r"c\.toml:3: max_turns: should be a valid integer, but is 'many'"),
        ({"top": "max_turns = true"}, r"max_turns: should be a number, not true"),
        ({"top": "max_concurrent = 0"}, r"max_concurrent: should be greater than or equal to 1"),
        ({"top": "max_cost_usd = nan"}, r"max_cost_usd: should be a finite number"),
        ({"top": "n = 5"}, r"'n' is another name for 'num_tasks'"),
        ({"top": "sampling = 5"}, r"sampling: should be a table"),
        ({"top": "oops"}, r"c\.toml:3: not valid TOML"),
        ({"top": "x = " + "[" * 5000 + "]" * 5000}, r"nested too deeply"),
        ({"client": 'dialect = "chats"'}, r"c\.toml:6: client\.dialect: should be 'chat', 'responses' or"),
        ({"client": "price = { input = 1 }"}, r"client\.price\.output: is required"),
        ({"client": 'headers = { Authorization = "Bearer x" }'}, r"headers_from_env"),
        ({"client": 'headers = { A = "b\\r\\nC: d" }'}, r"not a valid header"),
        ({"client": 'api_key_var = "NOT_SET"'}, r"NOT_SET is not set\. Run: export NOT_SET="),
        ({"taskset": 'id = "arithmetic"\ndigit = 3'}, r"c\.toml:9: taskset\.digit: .*Did you mean 'digits'"),
        ({"taskset": 'id = "arithmetik"'}, r"c\.toml:8: taskset\.id: .*Did you mean 'arithmetic'"),
        ({"taskset": 'id = "gone.py"'}, r"no taskset file .*sub/gone\.py"),
        ({"top": "max_tokens = 9"}, r"Did you mean 'sampling\.max_tokens'"),
        ({"top": "seed = true"}, r"seed: should be a number, not true"),
        ({"top": f"max_concurrent = {2**63}"}, r"max_concurrent: should be less than"),
        ({"top": 'system_prompt_file = "~draft.txt"'}, r"sub/~draft\.txt"),
        ({"taskset": 'id = "~nobody-here/t.py"'}, r"no taskset file"),
        ({"taskset": f'id = "{"a" * 300}"'}, r"there is no taskset 'aaa"),
        ({"taskset": 'id = "/"'}, r"a folder with no __init__\.py"),
        ({"taskset": ""}, r"taskset\.id: should name a taskset"),
    ],
)
def test_bad_config_names_the_place_and_the_fix(write, parts, message):
    with pytest.raises(InputError, match=message), planned(load_config(write(**parts))):
        pass


@pytest.mark.parametrize("key", ["sk-proj-abcdef01234", "gsk_abcdefghijklmnop0123456789"])
@pytest.mark.parametrize("name", ["api_key_var", "headers_from_env.X-Key"])
def test_a_key_pasted_in_place_of_its_variable_is_not_repeated(write, name, key):
    path = write(client=f'{name} = "{key}"')
    with pytest.raises(InputError, match="not the key itself") as caught, planned(load_config(path)):
        pass
    assert key not in str(caught.value)


HEAD = "import vftui as vf\nclass Set(vf.Taskset):\n    def load(self):\n"
ONE_TASK = HEAD + "        return [T(vf.TaskData(idx=0, prompt='x'))]\nclass T(vf.Task):\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import os\nimport nothing_here", r"failed to import: .*mine\.py:2: ModuleNotFoundError"),
        ("def broken(:", r"mine\.py:1: SyntaxError"),
        ("import sys; sys.exit(0)", r"mine\.py:1: SystemExit"),
        ("x = 1", r"has no taskset"),
        (HEAD + "        pass\nclass Other(vf.Taskset): pass", r"more than one taskset: Set, Other"),
        (HEAD + "        return open('absent.txt')", r"failed to load: .*mine\.py:4: FileNotFoundError"),
        (HEAD + "        return [{'prompt': 'x'}]", r"load\(\) gave a dict"),
        (HEAD + "        return []", r"has no tasks"),
        (
            ONE_TASK + "    @vf.reward\n    def r(self, answer): ...",
            r"T\.r asks for 'answer'.*task, trace, runtime",
        ),
        (ONE_TASK + "    NEEDS_CONTAINER = True", r"need a container"),
    ],
)
def test_a_broken_taskset_is_explained_in_terms_of_its_own_file(project, write, source, message):
    project.write("sub/mine.py", source)
    path = write(taskset='id = "mine.py"\n[harness.runtime]\ntype = "subprocess"')
    with pytest.raises(InputError, match=message), planned(load_config(path)):
        pass


def test_flags_override_the_file_and_paths_start_where_they_were_written(project, write):
    project.write("sub/own.py", OWN_KEYS)
    path = write(top="r = 3", taskset='id = "own"\nnotes = "a.txt"')
    assert load_config(path).taskset.notes == project.path / "sub/a.txt"
    flags = "--taskset.notes b.txt --taskset.level None --taskset.tags one --sampling.top_k 5 --shuffle"
    more = '--sampling.stop ["x"] --num-rollouts=4 --pass-threshold -1 --client.no-stream -m 007'
    config = config_from_arguments([*flags.split(), "@", str(path), *more.split()])
    assert (config.taskset.notes, config.taskset.level) == (project.path / "b.txt", None)
    assert (config.taskset.tags, config.shuffle, config.client.stream) == (["one"], True, False)
    assert (config.num_rollouts, config.pass_threshold, config.model) == (4, -1, "007")
    assert config.sampling.model_dump(exclude_none=True) == {"top_k": 5, "stop": ["x"]}
    assert to_table(load_config(project.write("saved/config.toml", to_toml(config)))) == to_table(config)


def test_flags_inside_a_free_form_table_have_their_types_also_once_saved(project, write):
    flags = "--sampling.top-k 5 --sampling.kwargs.enable-thinking false --sampling.kwargs.a None --harness.env.N 1"
    config = config_from_arguments([str(write()), *flags.split()])
    for read in (config, load_config(project.write("saved.toml", to_toml(config)))):
        assert read.sampling.model_extra == {"top_k": 5, "kwargs": {"enable_thinking": False, "a": None}}
        assert read.harness.env == {"N": "1"}


def test_a_flag_keeps_what_a_short_form_says(write):
    path = write(top='harness.runtime = "docker"', taskset='id = "arithmetic"\ntask.judges = ["reference"]')
    flags = "--harness.runtime.network false --taskset.task.judges.0.model j"
    for more in ("", " --harness.runtime docker"):
        config = config_from_arguments([str(path), *(flags + more).split()])
        assert (config.harness.runtime.type, config.harness.runtime.network) == ("docker", False)
        assert [(judge.id, judge.model) for judge in config.taskset.task.judges] == [("reference", "j")]


def test_a_flag_nested_too_deeply_is_refused(write):
    with pytest.raises(InputError, match="nested too deeply"):
        config_from_arguments([str(write()), "--sampling.x", "[" * 5000])


def test_a_bad_flag_is_named_as_a_flag(write):
    with pytest.raises(InputError, match=r"^--client\.base_ur: unknown key\. Did you mean 'base_url'"):
        config_from_arguments([str(write()), "--client.base_ur", "x"])


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-m openai/gpt-x", ("gpt-x", "https://api.openai.com/v1", "OPENAI_API_KEY", "responses")),
        ("-m anthropic/c", ("c", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "messages")),
        ("-m openrouter/a/b", ("a/b", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "chat")),
        ("-m ollama/q:7b", ("q:7b", "http://127.0.0.1:11434/v1", None, "chat")),
        ("--model.id openai/x --client.base-url http://h/v1/", ("openai/x", "http://h/v1", None, "chat")),
    ],
)
def test_a_prefix_picks_the_provider_unless_there_is_a_base_url(flags, expected):
    config = config_from_arguments(["arithmetic", *flags.split()])
    endpoint = resolve_endpoint(config.model, config.client)
    assert (endpoint.model, endpoint.base_url, endpoint.api_key_var, endpoint.dialect) == expected


def test_there_is_no_hosted_default():
    config = config_from_arguments(["arithmetic", "-m", "Qwen/Qwen3-8B"])
    with pytest.raises(InputError, match=r"client\.base_url.*openai/"):
        resolve_endpoint(config.model, config.client)
