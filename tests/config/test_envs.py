"""The `[env]` table: which env plays, what each role is given, and what is refused before any call."""

from contextlib import ExitStack

import pytest

import vftui as vf
from tests.in_process import planned
from vftui.config.endpoint import resolve_endpoint
from vftui.config.evals.specs import evals_to_toml
from vftui.config.reading.arguments import evals_from_arguments
from vftui.config.reading.load import to_table
from vftui.config.roles import role_configs
from vftui.engine.plan.estimate import cost_range
from vftui.engine.plan.plan import plan_evals

GAME = """
import vftui as vf
from vftui.runtimes.subprocess import SubprocessConfig

class Games(vf.Taskset):
    def load(self):
        return [vf.Task(vf.TaskData(idx=0, prompt=None))]

class GameConfig(vf.EnvConfig):
    agent: vf.AgentConfig = vf.AgentConfig()
    user: vf.AgentConfig = vf.AgentConfig(USER)
    rounds: int = 2

class Game(vf.Env[GameConfig]):
    def __init__(self, config):
        super().__init__(config)
        self.first = next(iter(self.taskset.load()))

    async def run(self, task, agents): ...
"""
USER = 'harness={"id": "null"}, runtime=SubprocessConfig(), max_turns=8, sampling={"temperature": 1}'
HERE, THERE = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"
PRICE = "price = { input = 1, output = 2 }"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def read(text="", flags="-m openai/a", user=USER, source=GAME):
        (tmp_path / "game.py").write_text(source.replace("USER", user))
        (tmp_path / "c.toml").write_text(text if "taskset" in text else f'taskset = "game.py"\n{text}')
        specs = evals_from_arguments(["c.toml", *flags.split()])
        (tmp_path / "saved.toml").write_text(evals_to_toml(specs))
        assert list(map(by_role, evals_from_arguments(["saved.toml"]))) == list(map(by_role, specs))
        return specs

    def by_role(spec):
        return {name: to_table(own) for name, own in role_configs(spec.config).items()}

    return read


def endpoint_of(spec, role):
    own = role_configs(spec.config)[role]
    return resolve_endpoint(own.model, own.client, own.sampling)


def test_a_role_is_the_users_keys_over_the_envs_over_the_runs(read):
    [spec] = read(
        "max_turns = 5\nmax_total_tokens = 99\ntimeout = { setup = 1, rollout = 2 }\n"
        "sampling = { temperature = 0, seed = 1, max_tokens = 7 }\nharness = { id = 'bash', runtime = 'sandbox' }\n"
        "[env.user]\ntimeout.rollout = 3\nsampling = { max_completion_tokens = 4, seed = 'None' }",
        "-m openai/a --env.agent.max-turns 6 --env.agent.harness.no-edit --env.agent.runtime.memory 2",
    )
    agent, user = role_configs(spec.config).values()
    assert (agent.max_turns, user.max_turns, spec.config.max_turns, user.max_total_tokens) == (6, 8, 5, 99)
    assert (user.timeout.setup, user.timeout.rollout, agent.timeout.rollout) == (1, 3, 2)
    assert user.sampling.model_dump(exclude_none=True) == {"temperature": 1, "max_completion_tokens": 4}
    assert (agent.harness.id, agent.harness.edit, user.harness.id) == ("bash", False, "null")
    runtimes = agent.harness.runtime, user.harness.runtime
    assert (runtimes[0].type, runtimes[0].memory, runtimes[1].type) == ("sandbox", 2, "subprocess")


def test_a_declared_limit_can_be_unset(read):
    [spec] = read(flags="-m openai/a --env.user.max-turns None")
    assert role_configs(spec.config)["user"].max_turns is None


def test_the_env_is_built_on_the_runs_taskset_which_is_stored_once(read, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    [spec] = read("env.rounds = 3")
    with planned(spec.config) as plan:
        assert (plan.env.taskset, plan.env.config.rounds) == (plan.taskset, 3)
        assert plan.env.config.taskset is plan.config.taskset
        assert "taskset" not in to_table(plan.config)["env"]
        assert (plan.agents["user"].role.model, plan.agents["user"].role.max_turns) == ("openai/a", 8)
        plan.agent.check(plan.env.first, has_user=True)
        with pytest.raises(vf.InputError, match="role 'agent': task 0 has no prompt"):
            plan.agent.check(plan.env.first)


@pytest.mark.parametrize(
    ("client", "role", "model", "host", "key", "price"),
    [
        ("", "model = 'anthropic/b'", "b", "api.anthropic.com", "ANTHROPIC_API_KEY", None),
        ("", "model = 'openai/b'", "b", "api.openai.com", "MY_KEY", None),
        ("", "model = 'b'", "b", "api.openai.com", "MY_KEY", None),
        ("", "model = 'openai/a'", "a", "api.openai.com", "MY_KEY", 1),
        ("", f"client.base_url = '{THERE}'", "openai/a", THERE, None, None),
        (f"base_url = '{HERE}'", "model = 'anthropic/b'", "anthropic/b", HERE, "MY_KEY", None),
        (
            f"base_url = '{HERE}'",
            "model = 'b'\nclient.price = { input = 5, output = 5 }",
            "b",
            HERE,
            "MY_KEY",
            5,
        ),
        (
            f"base_url = '{HERE}'",
            "model = 'anthropic/b'\nclient = {}",
            "b",
            "anthropic",
            "ANTHROPIC_API_KEY",
            None,
        ),
    ],
)
def test_a_key_stays_with_its_host_and_a_price_with_its_model(read, client, role, model, host, key, price):
    [spec] = read(
        f"[client]\napi_key_var = 'MY_KEY'\nheaders.X-Team = 'a'\n{PRICE}\n{client}\n[env.user]\n{role}"
    )
    found = endpoint_of(spec, "user")
    assert (found.model, found.api_key_var, found.price and found.price.input) == (model, key, price)
    assert host in found.base_url and bool(found.headers) == (key == "MY_KEY")


@pytest.mark.parametrize("in_code", [True, False])
def test_a_roles_price_does_not_pass_to_the_model_that_replaces_its_own(read, in_code):
    declared = "model='openai/b', client={'price': {'input': 1, 'output': 2}}" if in_code else ""
    text = "" if in_code else f"[env.user]\nmodel = 'openai/b'\nclient.{PRICE}"
    [spec] = read(text, "-m openai/a --env.user.model openai/c", declared)
    assert endpoint_of(spec, "user").price is None


def test_a_role_with_its_own_model_is_the_same_beside_each_model(read):
    specs = read(
        f"env.user.model = 'fixed'\nclient = {{ base_url = '{HERE}', api_key_var = 'MY_KEY' }}\n"
        f"[[models]]\nmodel = 'a'\n[[models]]\nmodel = 'b'\nclient.base_url = '{THERE}'\n"
        "sampling = { reasoning_effort = 'high', top_k = 3 }",
        "",
    )
    users = [
        (endpoint_of(spec, "user"), to_table(role_configs(spec.config)["user"].sampling)) for spec in specs
    ]
    assert users[0] == users[1] and (users[1][0].base_url, users[1][1]) == (HERE, {"temperature": 1})
    assert [endpoint_of(spec, "agent").base_url for spec in specs] == [HERE, THERE]


def test_a_roles_model_can_be_varied_and_then_names_the_evals(read):
    specs = read("env.user.model = 'openai/u'", "--vary env.agent.model=openai/a,anthropic/b")
    assert [spec.model for spec in specs] == ["openai/a", "anthropic/b"]
    assert [endpoint_of(spec, "user").model for spec in specs] == ["u", "u"]


def test_results_never_go_by_a_model_that_plays_no_role(read):
    [spec] = read("env = { agent.model = 'openai/b', user.model = 'openai/u' }")
    assert spec.model == "openai/b"


def test_each_model_may_play_every_role_if_its_table_says_so(read):
    specs = read(
        "".join(f"[[models]]\nmodel = 'openai/{m}'\nenv.user.model = 'openai/{m}'\n" for m in "ab"), ""
    )
    assert [endpoint_of(spec, "user").model for spec in specs] == ["a", "b"]


def test_env_agent_is_the_runs_keys_only_for_a_taskset_with_no_other_role(read):
    specs = read("tasksets = ['arithmetic', 'game.py']", "-m openai/a --env.agent.max-turns 2")
    assert [(spec.config.env is None, spec.config.max_turns) for spec in specs] == [(True, 2), (False, None)]
    assert [own.max_turns for own in role_configs(specs[1].config).values()] == [2, 8]


@pytest.mark.parametrize("text", ["taskset = 'arithmetic'", "tasksets = ['arithmetic']"])
def test_a_lone_agents_key_can_be_varied(read, text):
    specs = read(text, "-m openai/a --vary env.agent.max_turns=2,3")
    assert [(spec.config.max_turns, *spec.vary.values()) for spec in specs] == [(2, 2), (3, 3)]


def test_a_file_whose_lone_agent_names_a_model_takes_no_other_files_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.toml").write_text(
        "taskset = 'arithmetic'\nmodel = 'openai/a'\nclient.api_key_var = 'MY_KEY'"
    )
    (tmp_path / "b.toml").write_text("taskset = 'arithmetic'\nenv.agent.model = 'anthropic/b'")
    specs = evals_from_arguments(["a.toml", "b.toml"])
    assert [endpoint_of(spec, "agent").api_key_var for spec in specs] == ["MY_KEY", "ANTHROPIC_API_KEY"]


@pytest.mark.long
def test_an_override_from_python_wins_over_a_lone_agents_table(tmp_path, endpoint):
    endpoint.script = "1"
    config = {
        "env": {"taskset": "arithmetic", "agent": {"model": "old", "client": {"base_url": endpoint.url}}}
    }
    vf.run(config, model="new", num_tasks=1, output_dir=tmp_path / "out")
    assert [call.model for call in endpoint.calls] == ["new"]


def test_two_tables_of_retries_are_both_kept_for_a_lone_agent(read):
    [spec] = read("taskset = 'arithmetic'\nenv = { retries.max_retries = 1, agent.retries.max_retries = 2 }")
    assert (spec.config.env.retries.max_retries, spec.config.env.agent.retries.max_retries) == (1, 2)


def test_a_default_that_vftui_lacks_is_refused_unless_it_is_replaced(read):
    lacking = 'harness={"id": "rlm", "depth": 2}, runtime={"type": "prime", "region": "eu"}'
    with pytest.raises(
        vf.InputError, match=r"(?s)env\.user\.harness\.id: .*rlm.*env\.user\.runtime\.type: .*prime"
    ):
        read(user=lacking)
    [spec] = read(flags="-m openai/a --env.user.harness null --env.user.runtime subprocess", user=lacking)
    assert role_configs(spec.config)["user"].harness.runtime.type == "subprocess"


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("", "-m openai/a -m openai/b", "agent and user of game name no model.*--env.user.model MODEL"),
        (
            "env = { agent.model = 'x', user.model = 'y' }",
            "-m openai/a -m openai/b",
            "--vary env.agent.model",
        ),
        ("env.user.model = 'openai/u'", "", "model: is required"),
        ("env.player.model = 'x'", "-m openai/a", "env.player: unknown key.*agent, user"),
        ("env.harness = 'bash'", "-m openai/a", "belongs to a role, as in env.agent.harness"),
        ("env.user.max_turn = 1", "-m openai/a", "c.toml:2: env.user.max_turn: .*'max_turns'"),
        ("env.user = 3", "-m openai/a", "env.user: should be a table"),
        ("env.user.runtime.type = 'modal'", "-m openai/a", "env.user.runtime.type: .*hosted"),
        ("env.id = 'nothing'", "-m openai/a", "env.id: there is no env 'nothing'"),
        ("env.retries.rules = [{ message = '(', max_retries = 1 }]", "-m openai/a", "regular expression"),
        ("env.retries.rules = [{ status_code = [99], max_retries = 1 }]", "-m openai/a", "HTTP status"),
        ("env.user.model = 'anthropic/u'", "-m openai/a", "role 'user': .*ANTHROPIC_API_KEY is not set"),
        (
            f"max_cost_usd = 1\nclient.{PRICE}\nenv.user.model = 'unlisted'",
            "-m openai/a",
            "role 'user': .*price of 'unlisted'.*env.user.client.price",
        ),
        (
            "env.user = { model = 'anthropic/u', client.api_key_var = 'MY_KEY' }\nclient.api_key_var = 'MY_KEY'",
            "-m openai/a",
            "MY_KEY would be sent to anthropic and openai",
        ),
    ],
)
def test_refused_before_any_call(read, monkeypatch, text, flags, words):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    with pytest.raises(vf.InputError, match=words), planned(read(text, flags)[0].config):
        pass


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("rounds: int = 2", "judge: vf.AgentConfig | None = None", "GameConfig.judge is not a role"),
        ("rounds: int = 2", "timeout: vf.AgentConfig = vf.AgentConfig()", "Give the role another name"),
        ("vf.Env[GameConfig]", "vf.Env", "Game has no roles"),
        ("async def run(", "async def play(", "Define `async def run`"),
        ("self.first =", "self.first = 1 / 0, ", r"Game cannot run: .*game.py:\d+: ZeroDivisionError"),
        (
            "rounds: int = 2",
            "taskset: type('Mine', (vf.TasksetConfig,), {'__module__': 'a'}) = None",
            "a Mine",
        ),
    ],
)
def test_a_fault_in_the_envs_code_is_named(read, old, new, words):
    with pytest.raises(vf.InputError, match=words), ExitStack() as stack:
        plan_evals(stack, read(source=GAME.replace(old, new)))


@pytest.mark.parametrize(
    ("said", "words"),
    [
        ("RUN_ON_THE_TASK = ('agent',)", "role 'agent': task 0 has no prompt"),
        ("INTERACTS_WITH = ('agent',)", "role 'agent': Game talks to it turn by turn"),
    ],
)
def test_what_an_env_says_of_its_roles_is_checked_before_the_run(read, said, words):
    source = GAME.replace("    async def run(", f"    {said}\n    async def run(")
    source += "class Once(vf.Harness):\n    async def launch(self, *given): ...\n"
    with pytest.raises(vf.InputError, match=words), ExitStack() as stack:
        plan_evals(stack, read(flags="-m openai/a --env.agent.runtime subprocess", source=source))


def test_what_an_env_says_of_its_run_does_not_hold_for_a_subclass_with_another(read):
    source = GAME.replace("    async def run(", "    RUN_ON_THE_TASK = ('agent',)\n    async def run(")
    source += "class Talk(Game):\n    async def run(self, task, agents): ...\n"
    with ExitStack() as stack:
        [plan] = plan_evals(stack, read(source=source))
    assert type(plan.env).__name__ == "Talk"


@pytest.mark.parametrize(
    ("version", "takes", "harness"),
    [("0.4", "runtime", "bash"), ("0.4", "trace", "null"), ("0.2", "runtime", "null")],
)
def test_a_current_verifiers_task_that_looks_at_its_runtime_gets_a_shell(
    read, caplog, version, takes, harness
):
    source = f"""
import verifiers.v1 as vf

class Job(vf.Task):
    @vf.reward
    async def done(self, {takes}): return 1

class Jobs(vf.Taskset[Job]):
    def load(self): return [Job(vf.TaskData(idx=0, prompt="Work"))]
"""
    flags = f"-m openai/a --harness.runtime subprocess --taskset.verifiers-version {version}"
    with ExitStack() as stack:
        [plan] = plan_evals(stack, read(flags=flags, source=source))
    assert plan.config.harness.id == harness
    assert ("the default harness is null" in caplog.text) == (harness == "null")


def test_the_estimate_counts_each_run_of_each_role(read):
    source = GAME.replace(
        "rounds: int = 2", "rounds: int = 1\n    def runs_of(self, role): return self.rounds"
    )

    def estimate(flags):
        with ExitStack() as stack:
            specs = read(f"client.{PRICE}", f"-m openai/a --env.agent.max-turns 8 {flags}", source=source)
            return cost_range(plan_evals(stack, specs)[0], 1)

    one = estimate("--env.user.client.price.input 0 --env.user.client.price.output 0")
    assert one[0] > 0 and estimate("--env.rounds 3") == pytest.approx([6 * end for end in one])
    assert estimate("--env.user.model unlisted") is None
