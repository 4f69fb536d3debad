"""What vftui starts or plays itself: OpenEnv and NeMo Gym servers, and TextArena games, in verifiers' packaging."""

import asyncio
import json
import random

import psutil
import pytest

from tests.endpoint import Reply, ToolUse
from tests.real.outside import installs
from tests.real.outside.support import AWKWARD, kill_at_call, rewards

pytestmark = pytest.mark.usefixtures("offline")

WORDS = ["crane", "house", "plant", "stone", "water", "table", "light", "paper"]


@pytest.fixture(scope="session")
def openenv():
    return installs.openenv().parent.parent


@pytest.fixture(scope="session")
def nemo_gym():
    return installs.nemo_gym().parent.parent


@pytest.fixture(scope="session")
def textarena():
    return installs.textarena()


def listening_ports():
    """In the test's own network."""
    return {each.laddr.port for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN}


def test_openenv_servers_are_started_as_needed_in_a_sandbox(openenv, project, endpoint):
    tasks = """
        import verifiers.v1 as vf
        from verifiers.v1.tasksets import OpenEnvConfig, OpenEnvEnv, OpenEnvTask, OpenEnvTaskset

        __all__ = ["Echo", "OpenEnvEnv"]

        class EchoConfig(OpenEnvConfig):
            env: str = "someone/echo"

            def model_post_init(self, context):
                self.provider_kwargs.setdefault("app", "one_at_a_time:app")

        class Echo(OpenEnvTaskset, vf.Taskset[OpenEnvTask, EchoConfig]):
            pass
    """
    both_began = asyncio.Event()

    async def script(call):
        if call.number:  # The first episode keeps its server until another has begun.
            both_began.set()
        await both_began.wait()
        return "bye" if call.turn else "hello"

    endpoint.script, before = script, listening_ports()
    taskset = {
        "provider_kwargs": {"project_path": str(AWKWARD), "env_vars": {"LEVEL": "2"}},
        "system_prompt": project.write("rules.md", "Be kind.").name,
        "resets": [{"path": str(project.write("private.txt", ""))}],
        "task": {"venv": str(openenv), "max_servers": 2},
    }
    env = {"player": {"harness": {"id": "null"}}}
    project.config(endpoint, tasks, taskset=taskset, num_rollouts=3, env=env)
    result = project.run()
    assert result.code == 0, result.stdout + result.stderr
    ended = [(each["reward"], each["stop_condition"]) for each in project.rollouts()]
    assert ended == [(1, "user_closed")] * 3
    seen = [json.loads(call.prompt)["observation"] for call in endpoint.calls]
    assert len({each["process"] for each in seen}) == 2
    assert {(each["sees"], *each["variables"]) for each in seen} == {(False, "LEVEL")}
    assert endpoint.calls[0].body["messages"][0] == {"role": "system", "content": "Be kind."}
    assert listening_ports() == before


def test_a_server_that_cannot_start_stops_the_run_with_its_log(openenv, project, endpoint):
    project.write("broken/server/app.py", "raise RuntimeError('no board')")
    taskset = {"id": "openenv", "env": "a/b", "provider_kwargs": {"project_path": "broken"}}
    project.config(endpoint, taskset=taskset | {"task": {"venv": str(openenv)}}, num_rollouts=20)
    result = project.run()
    assert (result.json["stop_reason"], endpoint.calls) == ("runtime", [])
    assert "RuntimeError: no board" in result.stdout + result.stderr


def test_the_resources_server_that_a_taskset_names_is_started_also_on_resume(nemo_gym, project, endpoint):
    (rows,) = nemo_gym.glob("lib/*/site-packages/resources_servers/example_mcp_weather/data/example.jsonl")
    tasks = f"""
        from pathlib import Path
        import verifiers.v1 as vf
        from verifiers.v1.tasksets.nemo_gym import NeMoGymConfig, NeMoGymEnv, NeMoGymTask, NeMoGymTaskset

        __all__ = ["NeMoGymEnv", "Weather"]

        class WeatherConfig(NeMoGymConfig):
            dataset: Path = Path({str(rows)!r})

        class Weather(NeMoGymTaskset, vf.Taskset[NeMoGymTask, WeatherConfig]):
            resource_server = "resources_servers.example_mcp_weather.app:ExampleMCPWeatherResourcesServer"
    """
    ask = Reply(tool_calls=[ToolUse("get_weather", {"city": "Paris"})])
    endpoint.script = lambda call: call.last if call.turn else ask
    project.config(endpoint, tasks, taskset={"task": {"venv": str(nemo_gym)}}, num_tasks=1)
    kill_at_call(project, endpoint, 2)
    result = project.vftui("resume", "out", "--json")
    assert (result.code, rewards(project.rollouts()), len(endpoint.calls)) == (0, [1], 3), result.stderr


@pytest.fixture
def wordle(textarena, project):
    """The real library, with a few words and a tagger that knows only nouns in place of NLTK's downloads."""
    for name in ("en", "en-basic"):
        project.write(f"nltk/corpora/words/{name}", "\n".join(WORDS))
    for part, content in {"weights": {}, "tagdict": {}, "classes": ["NN"]}.items():
        tagger = "averaged_perceptron_tagger_eng"
        project.write(f"nltk/taggers/{tagger}/{tagger}.{part}.json", json.dumps(content))
    project.env |= {"PYTHONPATH": str(textarena), "NLTK_DATA": str(project.path / "nltk")}


def test_each_game_of_wordle_has_its_seeds_word_also_on_resume(wordle, project, endpoint):
    endpoint.script = lambda call: f"I try [{WORDS[call.turn]}]"
    env = {"player": {"harness": {"id": "null"}, "max_turns": 5}}
    project.config(
        endpoint, taskset={"id": "textarena", "game": "Wordle-v0"}, num_tasks=6, env=env, max_concurrent=1
    )
    guesses = [WORDS.index(random.Random(seed).choice(WORDS)) + 1 for seed in range(6)]
    assert min(guesses) < 5 < max(guesses)
    kill_at_call(project, endpoint, 8)
    result = project.vftui("resume", "out", "--json")
    assert (result.code, result.json["rollouts"]["diverged"]) == (0, 0), result.stderr
    played = [(each["reward"], each["num_turns"], each["stop_condition"]) for each in project.rollouts()]
    assert played == [(1, count, "user_closed") if count <= 5 else (0, 5, "max_turns") for count in guesses]
    assert endpoint.calls[-1].last.endswith("guesses left.")
    assert "[GAME]" not in endpoint.calls[-1].last


def test_a_wordle_taskset_that_exports_no_env_is_played_all_the_same(wordle, project, endpoint):
    tasks = """
        from typing import Literal
        import verifiers.v1 as vf
        from verifiers.v1.tasksets.textarena import TextArenaConfig, TextArenaTask, TextArenaTaskset

        class WordleConfig(TextArenaConfig):
            game: Literal["Wordle-v0"] = "Wordle-v0"

        class Wordle(TextArenaTaskset, vf.Taskset[TextArenaTask, WordleConfig]):
            pass
    """
    endpoint.script = f"[{random.Random(0).choice(WORDS)}]"
    project.config(endpoint, tasks, num_tasks=1)
    assert project.run().json["rewards"] == {"game_reward": 1}
    assert project.rollouts()[0]["stop_condition"] == "game_over"
    del project.env["PYTHONPATH"]
    refused = project.run(out="without")
    assert (refused.code, "pip install textarena" in refused.stdout + refused.stderr) == (2, True)
