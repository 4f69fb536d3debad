"""The textarena taskset: endless games of one kind, each seeded by its place."""

import itertools
from collections.abc import Iterator
from typing import ClassVar, Literal

from vftui.config.plugins import TasksetConfig
from vftui.core.task_data import TaskData
from vftui.core.text import Json
from vftui.tasks.task import Task
from vftui.tasks.taskset import Taskset
from vftui.tasksets.textarena.game import Game

SYSTEM_PROMPT = (
    "Play this game to win. You may reason before each move. Then write the move in square brackets, in the form "
    "that the rules give. Use square brackets for nothing else: the game takes the first pair as your move."
)


class TextArenaConfig(TasksetConfig):
    _ENV_ID: ClassVar[str] = "textarena"
    _NEEDS_ENV: ClassVar[bool] = True

    game: Literal["Wordle-v0", "Wordle-v0-long", "Hangman-v0", "WordLadder-v0", "WordSearch-v0"]


class TextArenaData(TaskData):
    info: Json
    """`game` and `seed`."""


class TextArenaTask(Task[TextArenaData]):
    """A game's opening. `TextArenaEnv` plays the rest, and gives the reward."""


class TextArenaTaskset(Taskset[TextArenaTask, TextArenaConfig]):
    INFINITE = True

    def load(self) -> Iterator[TextArenaTask]:
        name = self.config.game
        for seed in itertools.count():
            data = TextArenaData(
                idx=seed,
                name=f"{name}#{seed}",
                prompt=Game(name, seed).view(),
                system_prompt=SYSTEM_PROMPT,
                info={"game": name, "seed": seed},
            )
            yield TextArenaTask(data, self.config.task)
