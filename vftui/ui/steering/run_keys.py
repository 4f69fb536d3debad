"""The keys that act on a run or on one of its rollouts, and the questions that they ask first."""

import asyncio
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import Screen

from vftui.control.launch import EngineSpec
from vftui.core import formatting
from vftui.core.errors import InputError
from vftui.core.text import Json, one_line
from vftui.core.timing import Phase
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui.dialogs.questions import Confirm
from vftui.ui.dialogs.starting import StartingScreen
from vftui.ui.watched_run import WatchedRun
from vftui.ui.widgets.lines import WorkerMixin

if TYPE_CHECKING:
    from vftui.control.client import Command

_CONCURRENCIES = {base << shift for base in (1, 3) for shift in range(13)}


class Steering(DOMNode):
    """A screen's actions that send commands to the engine or restart it."""

    BINDINGS = [
        Binding("p", "pause", "pause", tooltip="Pause the run, or continue it", id="run.pause"),
        Binding("plus,equals_sign", "concurrency(1)", "more", tooltip="Run more at once", id="run.more"),
        Binding("minus", "concurrency(-1)", "fewer", tooltip="Run fewer at once", id="run.fewer"),
        Binding("X", "stop", "stop", tooltip="Stop the run, and stay here", id="run.stop"),
        Binding("R", "resume", "resume", tooltip="Run what is unfinished or errored", id="run.resume"),
    ]

    watched: WatchedRun

    @cached_property
    def _sending(self) -> asyncio.Lock:
        return asyncio.Lock()

    def say(self, answer: str) -> None:
        raise NotImplementedError

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        run, summary = self.watched.run, self.watched.summary
        live = bool(run and run.live)
        match action:
            case "retry" | "resume" if run and run.served:  # Only its client can ask for a rollout.
                return False
            case "retry" | "resume" if run and run.imported_from:
                return False
            case "pause" | "concurrency" | "stop":
                return live
            case "resume":
                counts = summary and summary.rollouts
                return bool(not live and counts and counts.unfinished + counts.errored)
        return True

    def action_pause(self) -> None:
        self._send(lambda run: ("continue" if run.status == "paused" else "pause", None))

    def action_concurrency(self, step: int) -> None:
        self._send(lambda run: ("concurrency", _next_concurrency(run, step)))

    def action_stop(self) -> None:
        self._ask(
            "Stop the whole run, with all of its evals?" if self.watched.folder.evals else "Stop this run?",
            "Calls in flight finish and are saved. The rest stays unfinished until you resume with R.",
            ("stop", "keep going"),
            lambda: self._send(lambda _: ("stop", None)),
        )

    def action_resume(self) -> None:
        if summary := self.watched.summary:
            counts = summary.rollouts
            due = {"unfinished": counts.unfinished, "errored": counts.errored}
            listed = " and ".join(f"{count:,} {state}" for state, count in due.items() if count)
            what = ("this run", "this eval", "these evals")[min(2, len(self.watched.folder.evals))]
            self._ask(
                f"Resume {what}?",
                f"{listed} will run. Stored replies are replayed; only new calls are paid for.",
                ("resume", "leave it"),
                lambda: self._start_engine([]),
            )

    def _ask(self, question: str, detail: str, answers: tuple[str, str], then: Callable[[], None]) -> None:
        dialog = Confirm(question, detail, yes=answers[0], no=answers[1])
        self.app.push_screen(dialog, lambda agreed: then() if agreed else None)

    def _send(self, command: Callable[[RunInfo], "tuple[Command, int | str | Json | None]"]) -> None:
        async def send() -> None:
            # Each command is built after the last one took effect, so two quick presses are two steps.
            async with self._sending:
                assert self.watched.run is not None
                try:
                    self.say(await self.watched.send(*command(self.watched.run)))
                except InputError as error:
                    self.app.notify(str(error), severity="error")
                await self.watched.catch_up()

        self.run_worker(send())

    def _start_engine(self, retry: list[str]) -> None:
        folder = self.watched.folder
        spec = EngineSpec(resume=str(folder.path.absolute()), evals=list(folder.evals), retry=retry)
        self.app.push_screen(StartingScreen(spec), lambda _: self.watched.wake())


class RolloutSteering(Steering):
    """Adds the actions on the selected rollout."""

    BINDINGS = [
        Binding("x", "cancel", "cancel", tooltip="Cancel this rollout", id="run.cancel"),
        Binding("r", "retry", "retry", tooltip="Sample this rollout afresh", id="run.retry"),
    ]

    @property
    def selected(self) -> RolloutRow | None:
        raise NotImplementedError

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        run, row = self.watched.run, self.selected
        match action:
            case "cancel":
                return bool(run and run.live and row and row.counted and not row.done)
            case "retry" if not (row and row.counted and row.phase is not Phase.PENDING):
                return False
        return super().check_action(action, parameters)

    def action_cancel(self) -> None:
        if row := self.selected:
            self._ask(
                f"Cancel rollout {one_line(row.name)}?",
                "It ends unscored and counts as zero in “errors as zero”. Resuming does not run it again.",
                ("cancel it", "keep it"),
                lambda: self._send(lambda _: ("cancel", row.name)),
            )

    def action_retry(self) -> None:
        if not (row := self.selected):
            return
        lost = "This attempt" if row.reward is None else f"Its reward of {formatting.score(row.reward, 2)}"
        detail = f"The model is asked, and paid, again. {lost} stops counting and is kept as history."
        if was_over := self.watched.is_over:
            detail += " The run starts again for it"
            summary = self.watched.summary
            others = summary.rollouts.unfinished - (not row.done) if summary else 0
            detail += f", and for {formatting.count_of(others, 'unfinished rollout')}." if others else "."

        def retry() -> None:
            if was_over:
                self._start_engine([row.name])
            else:
                self._send(lambda _: ("retry", row.name))

        self._ask(f"Sample rollout {one_line(row.name)} afresh?", detail, ("retry", "leave it"), retry)


class SteeringScreen(Screen[None], Steering, WorkerMixin):
    """Base of the dashboard and the ranking."""

    def __init__(self, watched: WatchedRun, back_to: str = "") -> None:
        """`back_to` names the screen that Escape leads to, if there is one."""
        super().__init__()
        self.watched, self.back_to = watched, back_to


def _next_concurrency(run: RunInfo, step: int) -> int:
    """Return the next step up or down in 1, 2, 3, 4, 6, 8, 12..., which includes the run's own setting."""
    now = run.concurrency
    stops = _CONCURRENCIES | {run.config.get("max_concurrent") or now}
    beyond = [stop for stop in stops if (stop - now) * step > 0]
    return min(beyond, key=lambda stop: abs(stop - now), default=now)
