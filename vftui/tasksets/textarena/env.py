"""The env in which a model plays a TextArena game, with the game as its user."""

from functools import partial

from vftui.config.env import AgentConfig, EnvConfig
from vftui.core.aio import in_thread
from vftui.core.errors import InputError
from vftui.core.generation import OLD, generation_of
from vftui.envs.agents import Agents
from vftui.envs.base import Env
from vftui.plugins.generation import uses_verifiers
from vftui.tasks.task import AnyTask
from vftui.tasksets.textarena.game import Game


class TextArenaEnvConfig(EnvConfig):
    player: AgentConfig = AgentConfig()


class TextArenaEnv(Env[TextArenaEnvConfig]):
    """Each reply is a move. The reward is the game's own, or 0 if a limit comes before the game's end."""

    def check(self, task: AnyTask) -> None:
        info = getattr(task.data, "info", None)
        if not (isinstance(info, dict) and info.keys() >= {"game", "seed"}):
            raise InputError(
                f"{type(self).__name__} needs tasks whose data has `info` with a game and a seed. "
                "Use the textarena taskset, or another env."
            )

    async def run(self, task: AnyTask, agents: Agents) -> None:
        game = await in_thread(partial(Game, task.data.info["game"], task.data.info["seed"]))
        async with agents.player.interaction(task) as interaction:
            trace, segment = interaction.trace, await interaction.turn()
            while not segment.terminated:
                answer = await in_thread(partial(game.play, segment.last_reply))
                if game.outcome:
                    if generation_of(task) == OLD and uses_verifiers([type(self.taskset)]):
                        trace.stop("game_over")  # As verifiers 0.2 calls it.
                    break
                segment = await interaction.turn(answer)
        reward, reason = game.outcome or (0.0, None)
        trace.record_reward("game_reward", reward)
        if reason is not None:
            trace.info["game_outcome"] = reason
