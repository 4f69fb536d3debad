"""A game for two players. They take turns to remove one to three sticks, and whoever takes the last one wins."""

import re

import vftui as vf

RULES = (
    "You are playing a game against one opponent. There is a pile of sticks, and you take turns to remove "
    "1, 2 or 3 of them. Whoever takes the last stick wins. End each reply with the number that you take."
)


class Pile(vf.TaskData):
    sticks: int
    first: str
    """The role that begins."""


class Game(vf.Task[Pile]):
    pass


class Games(vf.Taskset[Game]):
    def load(self):
        # Each pile is played from both sides, since the first move is an advantage.
        for sticks in range(5, 13):
            for first in ("player", "opponent"):
                yield Game(Pile(name=f"{sticks} sticks, {first} first", sticks=sticks, first=first))


class SticksConfig(vf.EnvConfig):
    player: vf.AgentConfig = vf.AgentConfig()
    opponent: vf.AgentConfig = vf.AgentConfig()


class Sticks(vf.Env[SticksConfig]):
    INTERACTS_WITH = ("player", "opponent")

    async def setup(self, agents):
        agents.opponent.trainable = False  # The run's reward is then the player's share of wins.

    async def run(self, task, agents):
        seat = vf.Task(vf.TaskData(system_prompt=RULES))
        async with (
            agents.player.interaction(seat) as player,
            agents.opponent.interaction(seat) as opponent,
        ):
            mover, other = (player, opponent) if task.data.first == "player" else (opponent, player)
            sticks, is_legal = task.data.sticks, True
            while sticks and is_legal:
                reply = (await mover.turn(f"Sticks in the pile: {sticks}. How many do you take?")).last_reply
                taken = int(([0, *re.findall(r"\b\d{1,3}\b", reply)])[-1])
                is_legal = 1 <= taken <= min(3, sticks)
                sticks -= taken
                mover, other = other, mover
        # `other` made the last move, which wins unless it broke the rules.
        for side, won in ((other, is_legal), (mover, not is_legal)):
            side.trace.record_reward("won", won)
            side.trace.record_metric("illegal_move", side is other and not is_legal)
