"""Work for an agent with a shell: count the errors in a folder of logs, and write the number to a file."""

import random

import vftui as vf

PROMPT = "How many lines of the files in logs/ have the level ERROR? Write only the number to answer.txt."


def logs_of(seed):
    draw = random.Random(seed)
    return {name: draw.choices(["INFO", "WARNING", "ERROR"], k=300) for name in ("web", "db", "queue")}


class CountErrors(vf.Task):
    async def setup(self, runtime):
        for name, levels in logs_of(self.data.idx).items():
            lines = "".join(f"{level} request {number}\n" for number, level in enumerate(levels))
            await runtime.write(f"logs/{name}.log", lines.encode())

    @vf.reward
    async def correct(self, runtime):
        errors = sum(levels.count("ERROR") for levels in logs_of(self.data.idx).values())
        return (await runtime.run(["cat", "answer.txt"])).stdout.strip() == str(errors)


class CountErrorsTaskset(vf.Taskset[CountErrors]):
    def load(self):
        return [CountErrors(vf.TaskData(idx=idx, name=f"logs-{idx}", prompt=PROMPT)) for idx in range(20)]
