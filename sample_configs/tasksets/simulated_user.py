"""Guess the number. A simulated user says "higher" or "lower" until the model finds it."""

import re

import vftui as vf


class Secret(vf.TaskData):
    number: int


class Game(vf.State):
    found: bool = False


class HostConfig(vf.UserConfig):
    highest: int = 20


class Host(vf.User[HostConfig, Game]):
    async def setup_task(self, task):
        self.number = task.number
        self.opened = False

    async def respond(self, message):
        return [vf.UserMessage(content=self.words_for(message))]

    def words_for(self, message):
        if not self.opened:
            self.opened = True
            return f"Guess my number, from 1 to {self.config.highest}. Reply with one number."
        guesses = re.findall(r"\b\d{1,9}\b", message)
        if not guesses:
            return "Reply with one number."
        guess = int(guesses[-1])
        self.state.found = guess == self.number
        return "Right." if self.state.found else "Higher." if guess < self.number else "Lower."


class GameConfig(vf.TaskConfig):
    user: HostConfig = HostConfig()


class GuessTask(vf.Task[Secret, Game, GameConfig]):
    user = Host

    @vf.stop
    async def guessed(self, trace):
        return trace.state.found

    @vf.reward
    async def found(self, trace):
        return trace.state.found


class GuessingConfig(vf.TasksetConfig):
    task: GameConfig = GameConfig()


class Guessing(vf.Taskset[GuessTask, GuessingConfig]):
    def load(self):
        highest = self.config.task.user.highest
        for idx, number in enumerate([max(1, highest // 2), highest, 1]):
            yield GuessTask(Secret(idx=idx, prompt=None, number=number), self.config.task)
