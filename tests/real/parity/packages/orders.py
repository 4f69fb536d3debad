"""A plain taskset for the bundled envs to play. Its reward does not read the prompt."""

import verifiers.v1 as vf


class Order(vf.TaskData):
    dish: str


class OrderTask(vf.Task[Order]):
    @vf.reward
    async def served(self, trace: vf.Trace) -> float:
        return self.data.dish in trace.last_reply


class OrderTaskset(vf.Taskset[OrderTask]):
    def load(self):
        for dish in ("soup", "stew"):
            yield OrderTask(
                Order(prompt=f"Ask for {dish}.", system_prompt="You cook.", dish=dish), self.config.task
            )


__all__ = ["OrderTaskset"]
