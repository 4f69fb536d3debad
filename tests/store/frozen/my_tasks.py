"""The taskset of the frozen runs. A change to its code would be a change that their resume refuses."""

import vftui as vf


class Data(vf.TaskData):
    answer: str
    subject: str


class Doubler(vf.Toolset):
    @vf.tool
    async def double(self, number: int) -> str:
        """Doubles a number."""
        return str(number * 2)


class Doubling(vf.Task[Data]):
    tools = (Doubler,)

    async def setup(self):
        if self.data.idx == 3:
            raise OSError("no setup today")

    @vf.reward(weight=0.7)
    async def correct(self, trace):
        trace.stamp(expected=self.data.answer, given=trace.last_reply)
        trace.record_metric("letters", len(trace.last_reply) / 7)
        return float(self.data.answer in trace.last_reply)


class Branching(vf.Harness):
    """Asks a side question first, which is a branch of its own."""

    IN_PROCESS = SUPPORTS_MCP = True
    EXECUTES_CODE = False

    async def launch(self, ctx, trace):
        await ctx.chat([vf.UserMessage(content="Say hello.")])
        await ctx.chat([vf.UserMessage(content=trace.task.data.prompt)])


class Doubles(vf.Taskset[Doubling]):
    def load(self):
        for idx in range(4):
            data = Data(
                idx=idx, prompt=f"Double {idx}", answer=str(idx * 2), subject=["even", "odd"][idx % 2]
            )
            yield Doubling(data, self.config.task)
