"""One role under a name of its own, whose user is the env's code."""

import itertools

import verifiers.v1 as vf


class Hidden(vf.TaskData):
    number: int


class Guesses(vf.State):
    found: bool = False


class GuessTask(vf.Task[Hidden, Guesses]):
    @vf.reward(weight=2)
    async def found(self, trace: vf.Trace) -> float:
        return trace.state.found


class GuessEnvConfig(vf.EnvConfig):
    guesser: vf.AgentConfig = vf.AgentConfig(max_turns=3)
    hint: str = "Go {}."


class GuessEnv(vf.Env[GuessEnvConfig]):
    async def run(self, task, agents):
        async with agents.guesser.interaction(task) as game:
            segment = await (game.turn() if task.data.prompt else game.turn("Begin."))
            while not segment.terminated and int(segment.last_reply) != task.data.number:
                hint = self.config.hint.format("up" if int(segment.last_reply) < task.data.number else "down")
                segment = await game.turn([vf.UserMessage(content="No."), {"role": "user", "content": hint}])
            game.trace.state.found = not segment.terminated
            if game.trace.state.found and game.trace.num_turns == 1:
                game.trace.stop("first_try")
        game.trace.record_metric("guesses", game.trace.num_turns)
        game.trace.record_reward("speed", game.trace.rewards["found"].score / game.trace.num_turns, 0.25)


class GuessTaskset(vf.Taskset[GuessTask]):
    INFINITE = True

    def load(self):
        for number in itertools.count(1):
            prompt = "Guess my number." if number % 2 else None
            yield GuessTask(
                Hidden(prompt=prompt, system_prompt="Say a number.", number=number), self.config.task
            )


__all__ = ["GuessEnv", "GuessTaskset"]
