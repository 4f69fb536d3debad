"""Real OpenEnv servers under /steps and /tools. Each has room for one session, and drops a client that is silent."""

import os
import sys
import time
import uuid

import uvicorn
from fastapi import FastAPI
from fastmcp import FastMCP
from openenv.core import env_server as oe


class Say(oe.Action):
    text: str


class Heard(oe.Observation):
    text: str


class Echo(oe.Environment):
    state = oe.State()

    def reset(self, seed=None, forgetful=False):
        self.forgetful = forgetful
        return Heard(text=f"seed {seed}")

    def step(self, action):
        match action.text:
            case "raise":
                raise RuntimeError("the game broke")
            case "misbuild":
                return Heard(text="", done="perhaps")
            case "mistype":
                return Heard(text=None)
            case "omit":
                return Heard()
            case "hang":
                time.sleep(4)
            case "die":
                os._exit(1)
        text = uuid.uuid4().hex if self.forgetful else action.text
        return Heard(text=text, reward=0.5, done=action.text == "42")


class Safe(oe.MCPEnvironment):
    state = oe.State()

    def __init__(self):
        tools, self.opened = FastMCP("safe"), None

        @tools.tool
        def read_note() -> str:
            """Read the note."""
            return "1234"

        @tools.tool
        def unlock(code: int) -> str:
            """Try a code, once."""
            self.opened = code == 1234
            return "click"

        super().__init__(tools)

    def reset(self, seed=None):
        return oe.Observation(metadata={"goal": "Open the safe."})

    def _step_impl(self, action, **_):
        raise NotImplementedError

    async def step_async(self, action, **keywords):
        seen = await super().step_async(action, **keywords)
        if self.opened is not None:
            seen.reward, seen.done = float(self.opened), True
        return seen


app = FastAPI()
app.mount("/steps", oe.create_fastapi_app(Echo, Say, Heard))
app.mount("/tools", oe.create_fastapi_app(Safe, oe.CallToolAction, oe.CallToolObservation))
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), ws_ping_interval=0.5, ws_ping_timeout=2)
