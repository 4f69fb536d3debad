"""An OpenEnv server for openenv.toml. It needs `pip install openenv`, in an environment of its own.

python openenv_server.py [PORT]
"""

import random
import sys

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app


class Guess(Action):
    number: int


class Hint(Observation):
    text: str


class GuessingGame(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, seed=None, episode_id=None, highest=7):
        self.secret, self.left = random.Random(seed).randint(1, highest), highest.bit_length()
        return Hint(text=f"Guess my number, from 1 to {highest}, in {self.left} tries.")

    def step(self, action):
        self.left -= 1
        if action.number == self.secret:
            return Hint(text="Right.", reward=1, done=True)
        return Hint(text="Higher." if action.number < self.secret else "Lower.", done=not self.left)

    @property
    def state(self):
        return State()


if __name__ == "__main__":
    app = create_fastapi_app(GuessingGame, Guess, Hint, max_concurrent_envs=4)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8001)
