"""One sample in the worker, which the engine takes through the phases of its rollout."""

import asyncio
import contextvars
from typing import Any

from vftui.core.errors import HarnessError, RolloutError, TaskError, blame
from vftui.core.text import Json
from vftui.tasksets.inspect.models.calls import ModelCalls
from vftui.tasksets.inspect.process import ENDED, Worker
from vftui.tasksets.inspect.sandbox.calls import SandboxCalls
from vftui.tasksets.inspect.stalls import PauseTimeout

_STOP_SECONDS = 120.0


class _Boundary:
    """The start of a phase. The sample waits there until the engine has entered it."""

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.reached: asyncio.Future[None] = loop.create_future()
        self.opened: asyncio.Future[Json] = loop.create_future()

    def open(self, reply: Json) -> None:
        if not self.opened.done():
            self.opened.set_result(reply)


class InspectRollout:
    """Starts a sample, answers its requests and collects its outcome."""

    def __init__(
        self, worker: Worker, models: ModelCalls, sandbox: SandboxCalls, clock: PauseTimeout
    ) -> None:
        self._worker, self._models, self._sandbox, self._clock = worker, models, sandbox, clock
        self._number = next(worker.numbers)
        self._context = contextvars.copy_context()
        self._boundaries = {"running": _Boundary(), "scoring": _Boundary()}
        self._failure: asyncio.Future[RolloutError] = asyncio.get_running_loop().create_future()
        self._answers: set[asyncio.Task[Json]] = set()

    async def set_up(self, **sample: object) -> None:
        """Start the sample, and wait until its sandbox has its files and its setup script has run."""
        self._worker.handlers[self._number] = self._handle
        self._worker.stalls.follow(self._clock)
        self._outcome = asyncio.create_task(self._worker.request(run=self._number, **sample))
        try:
            if not await self._reaches("running"):
                raise TaskError(_explained("the sample's setup failed", self._outcome.result()))
        except BaseException:
            await self.close()
            raise

    async def solve(self, url: str, token: str) -> None:
        """Let the solver run, with the proxy's address and key. Cancelling this ends the solver."""
        self._boundaries["running"].open({"url": url, "token": token})
        try:
            is_solved = await self._reaches("scoring")
        except BaseException:
            self._worker.send(stop=self._number)
            raise
        if not is_solved:
            # The engine puts what the proxy saw, such as a refused call, ahead of this kind of error.
            raise HarnessError(_explained("the task's solver failed", self._outcome.result()))

    async def finalize(self) -> None:
        """Wait for a solver that was told to end."""
        try:
            async with asyncio.timeout(_STOP_SECONDS):
                await self._reaches("scoring")
        except TimeoutError:
            raise TaskError(f"the task's solver went on for {_STOP_SECONDS:g}s after it was ended") from None

    async def score(self) -> Json:
        """Let the scorers run. Returns the sample's outcome."""
        who = "scorer" if self._boundaries["scoring"].reached.done() else "solver"
        self._boundaries["scoring"].open({})
        await self._wait()
        await self._models.finish(outcome := self._outcome.result())
        if outcome["error"]:
            raise TaskError(_explained(f"the task's {who} failed", outcome))
        return outcome

    async def close(self) -> None:
        """End the sample in the worker, if it has not ended, and all that is being done for it."""
        self._worker.handlers.pop(self._number, None)
        self._worker.stalls.forget(self._clock)
        for task in (self._outcome, *self._answers):
            task.cancel()
        await asyncio.gather(self._outcome, *self._answers, return_exceptions=True)
        for boundary in self._boundaries.values():
            boundary.open(ENDED)
        await self._models.close()

    async def _reaches(self, phase: str) -> bool:
        """Wait until the sample is at the start of a phase. False if it has ended instead."""
        await self._wait(reached := self._boundaries[phase].reached)
        return reached.done()

    async def _wait(self, *others: asyncio.Future[Any]) -> None:
        either: list[asyncio.Future[Any]] = [self._outcome, self._failure, *others]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._failure.done():
            raise self._failure.result()

    async def _handle(self, message: Json) -> Json:
        if boundary := self._boundaries.get(message.get("phase", "")):
            boundary.reached.set_result(None)
            return await asyncio.shield(boundary.opened)
        answer = asyncio.create_task(self._answer(message), context=self._context.copy())
        self._answers.add(answer)
        answer.add_done_callback(self._answers.discard)
        try:
            await asyncio.wait([answer])
        finally:
            answer.cancel()
        return ENDED if answer.cancelled() else answer.result()

    async def _answer(self, message: Json) -> Json:
        if self._failure.done():
            return ENDED
        try:
            with blame(TaskError):
                if "model" in message:
                    return {"answer": await self._models.answer(message["model"])}
                is_scoring = self._boundaries["scoring"].opened.done()
                return {"answer": await self._sandbox.answer(message["sandbox"], is_scoring)}
        except RolloutError as error:
            # The task may catch the failure and give 0, so it is not asked.
            if not self._failure.done():
                self._failure.set_result(error)
            return {"failure": str(error)}


def _explained(what: str, outcome: Json) -> str:
    error = outcome["error"] or {"message": "the sample ended early", "traceback": ""}
    return f"{what}: {error['message']}\n\n{error['traceback']}".strip()
