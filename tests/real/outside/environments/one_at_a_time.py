"""An OpenEnv app with room for one session. It says which process it is, and whether it can see a path."""

import os
import secrets
from pathlib import Path

from openenv.core import env_server as oe

PROCESS = secrets.token_hex(8)


class Say(oe.Action):
    text: str


class Heard(oe.Observation):
    process: str = PROCESS
    sees: bool = False
    variables: list[str] = []


class Echo(oe.Environment):
    state = oe.State()

    def reset(self, seed=None, path="/"):
        return Heard(sees=Path(path).exists(), variables=sorted({"TEST_KEY", "LEVEL"} & set(os.environ)))

    def step(self, action):
        return Heard(reward=0.5, done=action.text == "bye")


app = oe.create_fastapi_app(Echo, Say, Heard)
