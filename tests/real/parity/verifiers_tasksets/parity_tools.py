"""Tools: one toolset a rollout, colocated or not, and one that all share."""

from pathlib import Path

import verifiers.v1 as vf
from parity_shared import Almanac


class Purse(vf.State):
    coins: int = 0


class BankConfig(vf.ToolsetConfig):
    fee: int = 0


class Bank(vf.Toolset[BankConfig, Purse]):
    async def setup_task(self, task) -> None:
        self.multiplier = task.idx + 1

    @vf.tool
    async def deposit(self, coins: int, note: str = "") -> dict:
        """Pay coins in.

        The fee is taken first.
        """
        self.state.coins += coins * self.multiplier - self.config.fee
        if self.config.colocated:
            Path("ledger.txt").write_text(str(self.state.coins))
        return {"coins": self.state.coins, "note": note}

    @vf.tool(name="rob")
    def refuse(self) -> str:
        """Take it all."""
        raise ValueError("the vault is shut")


class BankTaskConfig(vf.TaskConfig):
    tools: BankConfig = BankConfig()


class BankTasksetConfig(vf.TasksetConfig):
    task: BankTaskConfig = BankTaskConfig()


class BankTask(vf.Task[vf.TaskData, Purse, BankTaskConfig]):
    tools = (Bank,)

    @vf.reward
    async def coins(self, trace: vf.Trace) -> float:
        return trace.state.coins

    @vf.reward
    async def ledger(self, runtime: vf.Runtime) -> float:
        try:
            return float(await runtime.read("ledger.txt"))
        except FileNotFoundError:
            return -1.0

    @vf.metric
    async def talk(self, trace: vf.Trace) -> dict[str, float]:
        return {
            "results": len(trace.tool_messages),
            "named_results": sum(message.name is not None for message in trace.tool_messages),
            "calls": sum(len(message.tool_calls or []) for message in trace.assistant_messages),
            "transcript": len(trace.transcript),
            "tokens_in": trace.num_input_tokens,
            "tokens": trace.num_total_tokens,
        }


class BankTaskset(vf.Taskset[BankTask, BankTasksetConfig]):
    tools = (Almanac,)

    def load(self) -> list[BankTask]:
        return [BankTask(vf.TaskData(idx=idx, prompt=f"Save {idx}."), self.config.task) for idx in range(2)]


__all__ = ["BankTaskset"]

if __name__ == "__main__":
    Bank.run()
