"""Models, tasksets and varied keys, from files and flags."""

import shlex

import pytest

from vftui.config.endpoint import resolve_judge_endpoint
from vftui.config.evals.specs import evals_to_toml
from vftui.config.evals.variants import variant_names
from vftui.config.reading.arguments import config_from_arguments, evals_from_arguments
from vftui.core.errors import InputError

HERE, THERE = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"
MINE = f"""
model = "own"
client = {{ base_url = "{HERE}", api_key_var = "MY_KEY", price = {{ input = 1, output = 2 }} }}
select.skip = 1
taskset = {{ id = "dataset", path = "mine.csv", prompt_field = "q" }}
"""
MANY = f"""
client = {{ base_url = "{HERE}", api_key_var = "MY_KEY", max_retries = 2 }}
sampling = {{ max_tokens = 50, top_p = 0.9 }}
taskset.system_prompt = "Be brief."

[[models]]
model = "a"

[[models]]
model = "a"
name = "long"
sampling.max_completion_tokens = 900

[[models]]
model = "b"
[models.client]
base_url = "{THERE}"

[[tasksets]]
id = "arithmetic"
seed = 4
num_tasks = 7

[[tasksets]]
id = "dataset"
name = "quiz"
path = "q.csv"
prompt_field = "q"
task.judges = [{{ id = "reference", model = "judge" }}]
"""


@pytest.fixture
def evals(project, monkeypatch):
    monkeypatch.chdir(project.path)
    project.write("mine.toml", MINE)
    project.write("many.toml", MANY)
    return lambda line: {spec.full_name: spec for spec in evals_from_arguments(shlex.split(line))}


def test_a_taskset_beside_a_config_is_a_second_one_with_the_same_settings(evals):
    found = evals("gsm8k mine.toml -m a -m b --vary sampling.temperature=0,0.7 --max-cost-usd 20 --name pick")
    assert list(found) == [
        f"{m},{t},temperature={v}" for t in ("gsm8k", "mine") for m in "ab" for v in ("0", "0.7")
    ]
    spec = found["b,gsm8k,temperature=0.7"]
    assert (spec.vary, spec.config.sampling.temperature) == ({"sampling.temperature": 0.7}, 0.7)
    assert (spec.config.client.base_url, spec.config.select, spec.config.client.price) == (HERE, None, None)
    assert found["a,mine,temperature=0"].config.select.skip == 1


@pytest.mark.parametrize("line", ["dataset mine.toml", "arithmetic @ bare.toml", "arithmetic client.toml"])
def test_a_taskset_beside_a_config_that_has_no_other_is_one_eval(evals, project, line):
    project.write("client.toml", 'model = "own"\ntaskset.digits = 3')
    project.write("bare.toml", 'model = "own"\ntaskset.id = "gsm8k"')
    assert [(name, spec.config.taskset.id) for name, spec in evals(line).items()] == [
        ("own", line.split()[0])
    ]


def test_each_entry_has_its_own_keys_over_the_shared_ones(evals):
    found = {name: spec.config for name, spec in evals("many.toml --sampling.top-p 0.5").items()}
    assert list(found) == [f"{m},{t}" for t in ("arithmetic", "quiz") for m in ("a", "long", "b")]
    assert [found[f"{m},quiz"].sampling.max_tokens for m in ("a", "long", "b")] == [50, 900, 50]
    assert {(config.sampling.top_p, config.taskset.system_prompt) for config in found.values()} == {
        (0.5, "Be brief.")
    }
    first = found["a,arithmetic"]
    assert (first.taskset.seed, first.seed, first.num_tasks, found["a,quiz"].num_tasks) == (4, 0, 7, None)


@pytest.mark.parametrize("flags", ["", f"--client.base-url {HERE}/x --client.api-key-var OTHER"])
def test_a_model_with_its_own_address_gets_no_other_hosts_key_and_the_same_judge(evals, flags):
    found = evals(f"many.toml {flags}")
    own, shared = found["b,quiz"].config, found["a,quiz"].config
    assert (own.client.base_url, own.client.api_key_var, own.client.max_retries) == (THERE, None, 2)
    judges = [resolve_judge_endpoint(c.taskset.task.judges[0], c.model, c.client) for c in (own, shared)]
    assert judges[0] == judges[1] and judges[0].api_key_var == shared.client.api_key_var is not None


def test_a_providers_key_goes_to_no_other_address_and_its_judge_stays_with_it(evals, project):
    models = f'models = ["openai/big", {{ model = "mine", client.base_url = "{THERE}" }}]\n'
    project.write(
        "two.toml",
        models + 'taskset = { id = "arithmetic", task.judges = [{ id = "reference", model = "openai/j" }] }',
    )
    configs = [spec.config for spec in evals("two.toml").values()]
    judges = [resolve_judge_endpoint(c.taskset.task.judges[0], c.model, c.client) for c in configs]
    assert judges[0] == judges[1] and judges[1].api_key_var == "OPENAI_API_KEY"
    with pytest.raises(InputError, match=f"K would be sent to {THERE} and openai"):
        evals("two.toml --client.api-key-var K")


def test_an_address_flag_holds_for_one_picked_model_and_says_so_where_it_does_not(evals):
    assert evals(f"many.toml -m b --client.base-url {HERE}/x")["b,quiz"].config.client.base_url == f"{HERE}/x"
    [notice] = evals(f"many.toml --client.base-url {HERE}/x")["b,quiz"].config.notices
    assert notice == "--client.base_url is not used for models.2, which has its own endpoint."


def test_a_varied_key_may_be_an_alias_and_a_wrong_one_names_its_line(evals, project):
    assert list(evals("mine.toml --vary n=3,5")) == ["own,num_tasks=3", "own,num_tasks=5"]
    project.write("bad.toml", MINE + "[vary]\nsystem_promt = [1, 2]")
    with pytest.raises(InputError, match=r"bad.toml:7: vary.system_promt: unknown key"):
        evals("bad.toml")


def test_the_flag_picks_models_from_the_config_or_adds_one(evals):
    found = evals("many.toml -m long -m new")
    assert [(name, spec.config.sampling.max_tokens) for name, spec in found.items()][:2] == [
        ("long,arithmetic", 900),
        ("new,arithmetic", 50),
    ]
    assert list(evals("many.toml -m a")) == ["a,arithmetic", "a,quiz"]


def test_the_harness_a_limit_and_a_prompt_can_vary_and_a_flag_pins_one(evals, project):
    project.write(
        "vary.toml",
        MINE
        + '[vary]\nharness = ["null", { id = "bash" }]\n"max-turns" = [1, "None"]\nsampling.seed = [1, 2]',
    )
    found = evals(
        """vary.toml --sampling.seed 3 --vary 'taskset.system_prompt=["Think, then answer.", ""]'"""
    )
    spec = found["own,harness=bash,max_turns=none,system_prompt=Think-then-answer"]
    assert (len(found), spec.config.harness.id, spec.config.max_turns, spec.config.sampling.seed) == (
        8,
        "bash",
        None,
        3,
    )


def test_two_files_of_the_same_data_are_variants_and_share_the_runs_keys(evals, project):
    project.write(
        "terse.toml",
        'max_cost_usd = 3\ntaskset = { id = "dataset", path = "mine.csv", prompt_template = "{q}!" }',
    )
    found = evals("mine.toml terse.toml")
    assert [(name, spec.taskset, spec.config.max_cost_usd) for name, spec in found.items()] == [
        ("own,mine", "mine", 3),
        ("own,terse", "mine", 3),
    ]


def test_the_saved_config_gives_the_same_evals(evals, project):
    found = evals("many.toml --vary sampling.temperature=None,0.7 --race --tag x --tag y")
    project.write("saved.toml", evals_to_toml(list(found.values())))
    again = evals("saved.toml")
    assert [(name, spec.labels, spec.config.model_dump()) for name, spec in again.items()] == [
        (name, spec.labels, spec.config.model_dump()) for name, spec in found.items()
    ]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("mine.toml -m a -m a", "two evals would be named 'a'"),
        ("mine.toml --vary sampling.temperature=0,0.0", "two evals would be named"),
        ("mine.toml --vary sampling.temperature", "--vary takes a key and its values"),
        ("mine.toml --vary sampling.temperature=0,hot", "sampling.temperature: should be a valid number"),
        ("mine.toml --vary max_turn=1,2", "Did you mean 'max_turns'"),
        ("mine.toml --vary 'taskset.system_prompt=Think, then answer.'", "Write its values as JSON"),
        ("mine.toml --vary max_cost_usd=1,2", "max_cost_usd holds for the whole run, so it cannot vary"),
        ("mine.toml --vary max_turns=1,2 --max-turns 3", "Keep one"),
        ("mine.toml -m a -m b --taskset.task.judges.0.id reference", "each model would mark its own"),
        ("mine.toml --race", "a race needs two evals of one taskset"),
        ("mine.toml --name a:b", "must not be 'last' or hold a colon"),
        (
            "mine.toml" + f" --vary seed={','.join(map(str, range(999)))} --vary max_turns=1,2,3",
            "that is 2,997 evals",
        ),
        (
            "gsm8k -m openai/a -m anthropic/b --client.api-key-var K",
            "K would be sent to anthropic and openai",
        ),
        ("many.toml --models.1.max-concurrent 3", "cannot be set in models.1"),
        ("many.toml --vary model=c,d", "model is varied, and [[models]] gives several too"),
        ("many.toml --taskset.id gsm8k", "is given beside taskset.id"),
    ],
)
def test_a_grid_that_cannot_run_is_refused_with_its_cause(evals, line, said):
    with pytest.raises(InputError) as refusal:
        evals(line)
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("max_completion_tokens = 900", "temperature = -1", "many.toml:12: sampling.temperature"),
        (f'base_url = "{THERE}"', 'base_url = "nowhere"', "many.toml:17: client.base_url"),
        ("seed = 4", "sead = 4", "many.toml:21: taskset.sead"),
        ("top_p = 0.9", "top_p = 9", "many.toml:3: sampling.top_p"),
        ('name = "long"', "name = 3", "many.toml:11: models.1.name"),
    ],
)
def test_an_error_in_an_entry_names_its_line(evals, project, right, wrong, said):
    project.write("many.toml", MANY.replace(right, wrong))
    with pytest.raises(InputError, match=said):
        evals("many.toml")


def test_the_advice_for_a_benchmarks_own_judge_works(evals):
    line = f"simpleqa -m a -m b --client.base-url {HERE}"
    with pytest.raises(InputError) as refusal:
        evals(line)
    found = evals(f"{line} {str(refusal.value).partition('or pass ')[2].removesuffix('.')}")
    assert [spec.config.taskset.task.judges[0].model for spec in found.values()] == ["MODEL"] * 2


def test_a_command_for_one_eval_refuses_a_second_model(evals):
    with pytest.raises(InputError, match="gives 2 evals"):
        config_from_arguments(["mine.toml", "-m", "a", "-m", "b"])


def test_values_that_begin_alike_get_different_short_names():
    start = "You are a helpful assistant who "
    variants = [
        {"a.prompt": start + end, "b.prompt": "/x/y/v1.txt"} for end in ("thinks", "guesses", "thinks")
    ]
    assert variant_names(variants) == [
        f"a.prompt={end},b.prompt=v1.txt" for end in ("thinks", "guesses", "thinks")
    ]
    prompts = [start + end for end in ("", "is brief.", "is brief!", start + "sings", start + "hums", "  ")]
    assert [name.removeprefix("p=") for name in variant_names([{"p": each} for each in prompts])] == [
        *("You-are-a-helpful~1", "brief~1", "brief~2", "sings", "hums", "You-are-a-helpful~2")
    ]
    two_sentences = [{"p": f"{start}helps. {own} End with a line."} for own in ("Be brief.", "Think first!")]
    assert variant_names(two_sentences) == ["p=Be-brief", "p=Think-first"]
    assert variant_names([{"client.headers.x": f"{start}{n}"} for n in "ab"]) == [
        f"client.headers.x=redacted~{n}" for n in (1, 2)
    ]
