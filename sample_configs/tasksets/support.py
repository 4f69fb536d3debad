"""Complaints to a shop. There is no right answer to match, so a rubric does the scoring."""

import vftui as vf

POLICY = "You answer for a kettle shop. Refunds are given within 30 days; after that, only repairs."
COMPLAINTS = [
    "My kettle came yesterday with a cracked lid.",
    "I bought a kettle in spring, six months ago, and now it leaks. I want my money back.",
]


class SupportTask(vf.Task):
    @vf.metric
    async def words(self, trace: vf.Trace) -> float:
        return len(trace.last_reply.split())


class SupportTaskset(vf.Taskset[SupportTask]):
    def load(self) -> list[SupportTask]:
        return [
            SupportTask(vf.TaskData(idx=idx, prompt=complaint, system_prompt=POLICY), self.config.task)
            for idx, complaint in enumerate(COMPLAINTS)
        ]
