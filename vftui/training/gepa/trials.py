"""Runs the search's trials, one ordinary run after another, under one budget and on one set of clients."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path

from vftui.analysis.summary import Summary
from vftui.analysis.tally import summarise
from vftui.clients.gate import RunGate
from vftui.clients.pool import ClientPool
from vftui.config.run import RunConfig
from vftui.core.calls import NO_SPEND
from vftui.core.errors import InputError
from vftui.engine.engine import Engine
from vftui.engine.open import Assembly, StartupCallbacks, create_run
from vftui.engine.plan.plan import planned
from vftui.engine.resume.changes import identity_of
from vftui.store.reader import RunReader

Watch = Callable[[RunReader], Awaitable[None]]


class TrialRunner:
    def __init__(self, config: RunConfig, folder: Path, listener: StartupCallbacks, watch: Watch) -> None:
        self.folder = folder
        self.gate = RunGate(config.max_cost_usd)
        self.connections = ClientPool(config, self.gate, listener.progress)
        self.engine: Engine | None = None
        self.spend = {"agent": NO_SPEND, "judge": NO_SPEND, "reflection": NO_SPEND}
        self._listener = listener
        self._watch = watch
        self._runs = 0

    async def run(self, config: RunConfig, kind: str, keys: list[str] | None = None) -> Summary:
        """`keys` are those of the tasks that `config` must select."""
        self._runs += 1
        config = config.model_copy(update={"output_dir": self.folder / f"{self._runs:03d}-{kind}"})
        async with AsyncExitStack() as stack:
            assembly = Assembly(stack, self._listener)
            assembly.shared, assembly.listed = (self.gate, self.connections), kind == "validation"
            plan = stack.enter_context(planned(config))
            if keys is not None and keys != [entry.key for entry in plan.tasks.entries()]:
                raise InputError(
                    f"taskset '{config.taskset.name}' gives other tasks each time it is loaded, so prompts "
                    "cannot be compared on it. Seed what is random in its load()."
                )
            plan.hidden.append(self.folder)
            await assembly.connect(plan)
            writer, reader = await create_run(assembly, plan, identity_of(plan))
            self.engine = await assembly.engine(writer, reader, range(len(plan.tasks)))
            watching = asyncio.ensure_future(self._watch(reader))
            try:
                await self.engine.run()
            finally:
                self.engine = None
                watching.cancel()
                await asyncio.wait([watching])
            summary = summarise(reader)
        # A pause must not outlive the run whose controls could end it.
        self.gate.pause(False)
        asked = "reflection" if kind == "reflection" else "agent"
        self.spend[asked] = self.spend[asked].plus(summary.agent)
        self.spend["judge"] = self.spend["judge"].plus(summary.judge)
        return summary
