"""The tasks in the README's pictures: questions about logs, for an agent with a shell.

Setup, finalize and scoring pause, as those of a heavier task would, so that a picture can catch rollouts in them.
"""

import asyncio
import random
import re

import vftui as vf

SERVICES = ("web", "db", "queue", "auth", "cache", "search", "mail", "billing")
LEVELS = ("ERROR", "WARNING", "INFO")
BROKEN_TASKS = (9, 37, 54, 71)


class LogData(vf.TaskData):
    service: str
    level: str


class CountLines(vf.Task[LogData]):
    def lines(self):
        draw = random.Random(self.data.idx)
        notes = ("ok", "ok", "slow", "retrying after an error", "warning ignored", "see info page")
        return [f"{draw.choice(LEVELS)} request {n}: {draw.choice(notes)}" for n in range(300)]

    async def setup(self, runtime):
        await asyncio.sleep(1.5)
        if self.data.idx in BROKEN_TASKS:
            raise FileNotFoundError(f"{self.data.service}.log.gz is missing")
        await runtime.write(f"logs/{self.data.service}.log", "\n".join(self.lines()).encode())

    async def finalize(self):
        await asyncio.sleep(1.0)

    @vf.reward
    async def correct(self, trace):
        await asyncio.sleep(1.0)
        expected = str(sum(line.startswith(self.data.level) for line in self.lines()))
        given = (re.findall(r"\d+", trace.last_reply) or [None])[-1]
        trace.stamp(expected=expected, given=given)
        return given == expected


class Logs(vf.Taskset[CountLines]):
    def load(self):
        for idx in range(96):
            service, level = SERVICES[idx % len(SERVICES)], LEVELS[idx % len(LEVELS)]
            prompt = f"Count {service}'s {level} lines. The logs are in logs/. End with the number."
            yield CountLines(LogData(idx=idx, prompt=prompt, service=service, level=level))
