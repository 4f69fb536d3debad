"""Runs the search's trials, one ordinary run after another, under one budget and on one set of clients."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from vftui.analysis.results import summarise
from vftui.analysis.summary import Summary
from vftui.clients.gate import RunGate
from vftui.clients.pool import ClientPool
from vftui.config.evals.specs import EvalSpec
from vftui.config.run import RunConfig
from vftui.core.calls import NO_SPEND
from vftui.core.errors import InputError
from vftui.engine.create import NewRun
from vftui.engine.engine import Watch
from vftui.engine.open import StartupCallbacks, open_engine
from vftui.engine.plan.plan import EvalPlan


class TrialRunner:
    """Runs each trial as a run of its own in the search's folder, and adds up what they spend."""

    def __init__(self, config: RunConfig, folder: Path, callbacks: StartupCallbacks, watch: Watch) -> None:
        self.folder = folder
        self.gate = RunGate(config.max_cost_usd)
        self.clients = ClientPool(self.gate, callbacks.progress)
        self.spend = {"agent": NO_SPEND, "judge": NO_SPEND, "reflection": NO_SPEND}
        self._callbacks = callbacks
        self._watch = watch
        self._runs = 0

    async def run(self, config: RunConfig, kind: str, keys: list[str] | None = None) -> Summary:
        """Run one trial, and return its summary. `keys` are those of the tasks that `config` must select."""
        self._runs += 1
        config = config.model_copy(update={"output_dir": self.folder / f"{self._runs:03d}-{kind}"})
        async with open_engine(_Trial(config, self, kind == "validation", keys), self._callbacks) as engine:
            await engine.run(self._watch)
            summary = summarise(engine.reader)
        # A pause must not outlive the run whose controls could end it.
        self.gate.pause(False)
        asked = "reflection" if kind == "reflection" else "agent"
        self.spend[asked] = self.spend[asked].plus(summary.agent)
        self.spend["judge"] = self.spend["judge"].plus(summary.judge)
        return summary


class _Trial(NewRun):
    def __init__(
        self, config: RunConfig, runner: TrialRunner, is_listed: bool, keys: list[str] | None
    ) -> None:
        super().__init__([EvalSpec(config)])
        self.is_listed, self.hidden = is_listed, (runner.folder,)
        self._clients, self._keys = runner.clients, keys

    async def plan(self, stack: AsyncExitStack) -> list[EvalPlan]:
        [plan] = await super().plan(stack)
        if self._keys is not None and self._keys != [entry.key for entry in plan.tasks.entries()]:
            raise InputError(
                f"taskset '{plan.config.taskset.name}' gives other tasks each time it is loaded, so prompts "
                "cannot be compared on it. Seed what is random in its load()."
            )
        return [plan]

    def connect(
        self, stack: AsyncExitStack, plans: list[EvalPlan], report: Callable[[str], None]
    ) -> ClientPool:
        return self._clients
