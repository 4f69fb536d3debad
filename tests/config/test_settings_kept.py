"""A setting arrives as it was given: from a file, a flag or Python, and again once it has been saved."""

import json

import pytest

import vftui as vf
from tests.in_process import run_in_process
from vftui.config.evals.saved import load_saved
from vftui.config.reading.arguments import config_from_arguments
from vftui.config.reading.flags import parse_arguments
from vftui.config.reading.load import SavedRun, load_config, to_table, to_toml
from vftui.core.errors import InputError
from vftui.scripting.run import _load

BIAS = {"0": -100, "1": 5}
JUDGE = """
    import vftui as vf

    class Config(vf.JudgeConfig):
        view: str = "its own"

    class Lenient(vf.Judge[float, Config]):
        async def score(self, task, trace):
            return 0.25 if self.config.view == "its own" else 0
"""


@pytest.fixture(autouse=True)
def _in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.path)


def from_flags(*flags):
    return config_from_arguments(["arithmetic", "-m", "m", *flags])


def read_back(project, config):
    """As it is, as a resume reads it, and as a Ray worker does."""
    return (
        config,
        load_config(project.write("saved.toml", to_toml(config))),
        load_config(None, to_table(config)),
    )


def test_a_table_keyed_by_numbers_reaches_the_endpoint_from_python(project, endpoint):
    vf.run(project.config(endpoint, num_tasks=1), sampling={"logit_bias": {0: -100, 1: 5}})
    assert [call.body["logit_bias"] for call in endpoint.calls] == [BIAS]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--sampling.logit_bias", json.dumps(BIAS)], {"logit_bias": BIAS}),
        (["--sampling.logit_bias.0", "-100", "--sampling.logit_bias.1", "5"], {"logit_bias": BIAS}),
        (["--sampling.stop.1", "b", "--sampling.stop.0", "a"], {"stop": ["a", "b"]}),
        (["--sampling.x.0.on", "false"], {"x": [{"on": False}]}),
        (["--sampling.x", '{"enum": ["a", null]}'], {"x": {"enum": ["a", None]}}),
        (["--sampling.x", '{"const": "None"}'], {"x": {"const": "None"}}),
    ],
)
def test_a_free_form_value_keeps_its_shape(project, flags, expected):
    for config in read_back(project, from_flags(*flags)):
        assert config.sampling.model_extra == expected


def test_a_number_picks_from_a_table_or_a_list_as_the_file_has_it(project):
    path = project.write("c.toml", 'sampling = { table = { 0 = "a" }, list = ["a"] }')
    config = from_flags(
        str(path), *["--sampling.table.1", "b", "--sampling.list.1", "b", "--harness.env.0", "c"]
    )
    assert config.sampling.model_extra == {"table": {"0": "a", "1": "b"}, "list": ["a", "b"]}
    assert config.harness.env == {"0": "c"}
    with pytest.raises(InputError, match=r"sampling\.list has 1 item.*the next one is sampling\.list\.1"):
        from_flags(str(path), "--sampling.list.2", "b")


def test_a_dotted_keyword_changes_one_entry_and_keeps_the_rest(project):
    judges = '[{ id = "reference", weight = 2 }, { id = "reference", name = "second" }]'
    path = project.write("c.toml", f'model = "m"\ntaskset = {{ id = "arithmetic", task.judges = {judges} }}')
    judges = _load(path, {"taskset.task.judges.0.model": "j"})[0].config.taskset.task.judges
    assert [(judge.key, judge.weight, judge.model) for judge in judges] == [
        ("reference", 2, "j"),
        ("second", 1, None),
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_a_flag_for_a_whole_table_and_one_for_its_key_are_refused_together(order):
    pairs = [("--sampling", '{"temperature": 0}'), ("--sampling.top_p", "0.5")][::order]
    with pytest.raises(InputError, match=r"'sampling'.*another flag"):
        from_flags(*pairs[0], *pairs[1])


def test_a_path_inside_json_or_a_keyword_starts_at_the_working_folder(project, monkeypatch):
    judge, prompt = project.write("j.py", JUDGE), project.write("2024", "Judge it.")
    path = project.write("elsewhere/c.toml", 'model = "m"\ntaskset = "arithmetic"')
    given = [{"id": "j.py", "prompt_file": "2024"}]
    from_python = _load(path, {"taskset.task.judges": given})[0].config
    overrides = parse_arguments(["--taskset.task.judges", json.dumps(given)]).overrides
    monkeypatch.chdir(path.parent)  # As resume and rescore go to where the run began.
    for config in (from_python, load_config(path, overrides)):
        assert [(each.id, each.prompt_file) for each in config.taskset.task.judges] == [(str(judge), prompt)]


@pytest.mark.long
def test_rescore_takes_another_judge_without_the_old_ones_defaults(project, endpoint):
    project.write("j.py", JUDGE)
    endpoint.script = "Verdict: yes"
    judges = [{"id": "reference", "model": "judge", "weight": 2}]
    project.config(endpoint, num_tasks=1, taskset={"id": "arithmetic", "task": {"judges": judges}})
    assert project.run().json["reward"]["mean"] == 2
    by_key = project.vftui("rescore", "out", "--json", "--taskset.task.judges.0.id", "j.py")
    whole = project.vftui("rescore", "out", "--json", "--taskset.task.judges", '[{"id":"j.py"}]')
    assert [result.json["reward"]["mean"] for result in (by_key, whole)] == [0.5, 0.25]


def test_another_harness_or_runtime_gets_what_was_chosen_and_its_own_defaults(project):
    old = from_flags(*["--harness.id", "bash", "--harness.env.A", "1", "--harness.runtime", "sandbox"])
    path = project.write("saved.toml", to_toml(old))
    saved = SavedRun(to_table(old), to_table(old, changed_only=True))

    def harness(flags):
        return load_saved(path, parse_arguments(flags.split()).overrides, [saved])[0].config.harness

    other = harness("--harness.id null")
    assert (other.id, other.env, other.runtime.type) == ("null", {"A": "1"}, "sandbox")
    assert harness("--harness.runtime.type subprocess").runtime.type == "subprocess"


async def test_a_selection_that_matches_nothing_is_not_blamed_on_the_taskset(tmp_path, endpoint):
    with pytest.raises(InputError, match=r"select\.include matches none of the 2 tasks"):
        await run_in_process(tmp_path, endpoint, prompts="ab", select={"include": {"names": ["c"]}})


@pytest.mark.parametrize("depth", [250, 600])
def test_a_setting_too_deep_to_store_is_refused(depth):
    with pytest.raises(InputError, match="past the limit of 200 levels"):
        from_flags("--sampling.x", "[" * depth + "]" * depth)
