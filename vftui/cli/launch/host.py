"""Runs an engine in this process, under its signals, and makes sure that the process then ends."""

import asyncio
import gc
import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from vftui.cli.output import say
from vftui.cli.process import after
from vftui.clients.gate import SIGTERM_DRAIN_SECONDS
from vftui.config.reading.arguments import evals_from_arguments
from vftui.control.launch import EngineSpec
from vftui.engine.create import NewRun
from vftui.engine.engine import Engine, Watch
from vftui.engine.open import RunSetup, StartupCallbacks, open_engine
from vftui.runtimes.execution.processes import LABEL_VARIABLE, end_labelled, watch_without_threads
from vftui.store.run_folders.folder import RunFolder

# Longer than a runtime may take to stop.
_CLEANUP_SECONDS = 35.0
# A loop that has not heard a signal after this long is blocked by a plugin's code.
_DEAF_SECONDS = 5.0
_STRAGGLER_SECONDS = 2.0
_OBJECTS_A_ROLLOUT = 700
_MOST_YOUNG_OBJECTS = 2_000_000

T = TypeVar("T")
Opening = Callable[[], AbstractAsyncContextManager[Engine]]


def host_engine(spec: EngineSpec, callbacks: StartupCallbacks, watch: Watch) -> RunFolder:
    folder = host(lambda: _open(spec, callbacks), watch)
    return folder.only(spec.evals) if spec.resume and not spec.add_models else folder


def host(opening: Opening, watch: Watch) -> RunFolder:
    """`watch` runs beside the engine, and is cancelled when that ends."""

    async def main() -> RunFolder:
        async with opening() as engine:
            process.attach(engine)
            await engine.run(watch)
        return engine.folder

    gc.freeze()  # What was imported stays, so the collections after large rollouts need not look at it.
    return (process := EngineHost()).run(main())


class _Interrupted(KeyboardInterrupt):
    """Not SystemExit, which is taken for a plugin's own `sys.exit`."""


def interrupted_code(interrupt: KeyboardInterrupt) -> int:
    return int(interrupt.args[0]) if isinstance(interrupt, _Interrupted) else 128 + signal.SIGINT


class EngineHost:
    """Runs the event loop. It handles SIGINT and SIGTERM outside it, so that they work when a plugin blocks it."""

    def __init__(self) -> None:
        self._engine: Engine | None = None
        self._label = ""
        self._has_ended = False
        self._pid = os.getpid()
        self._received = self._heard = 0
        self._forcing = threading.Lock()

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        # Not asyncio.run, which at its end waits for ever on a plugin's stuck thread or task.
        self._loop = loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        watch_without_threads()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._receive)
        hosting = loop.create_task(main)
        try:
            return loop.run_until_complete(hosting)
        finally:
            if hosting.cancel():
                loop.run_until_complete(asyncio.wait([hosting], timeout=_CLEANUP_SECONDS))
            if hosting.done() and not hosting.cancelled():
                hosting.exception()
            if self._label:
                end_labelled(self._label)
            if stragglers := [task for task in asyncio.all_tasks(loop) if task.cancel()]:
                loop.run_until_complete(asyncio.wait(stragglers, timeout=_STRAGGLER_SECONDS))
            loop.close()
            self._has_ended = True

    def attach(self, engine: Engine) -> None:
        """Pass signals to this engine from now on. Before the first, they raise KeyboardInterrupt."""
        _tune_for(engine.scheduler.concurrency)
        # Programs that a plugin starts by itself, outside any runtime, inherit this.
        self._label = os.environ[LABEL_VARIABLE] = self._label or f"{engine.context.owner}/engine/"
        self._engine = engine  # Last, since a forced exit takes the label to be set.

    def _receive(self, number: int, frame: object) -> None:
        if os.getpid() != self._pid:  # A forked worker of a plugin's.
            os._exit(128 + number)
        self._received += 1
        if self._loop.is_closed():
            return
        if self._engine is None and self._received == 1:
            raise _Interrupted(128 + number)  # At once: loading tasks may block the loop.
        if self._engine is not None:
            self._loop.call_soon_threadsafe(self._stop, self._engine, signal.Signals(number))
        if number == signal.SIGTERM:
            after(SIGTERM_DRAIN_SECONDS + _CLEANUP_SECONDS, lambda: self._force_exit(number))
        elif self._received > 1:
            after(_CLEANUP_SECONDS, lambda: self._force_exit(number))
            heard = self._heard
            after(_DEAF_SECONDS, lambda: self._force_exit_if_deaf(number, heard))

    def _stop(self, engine: Engine, number: signal.Signals) -> None:
        self._heard += 1
        engine.interrupt(number.name)

    def _force_exit_if_deaf(self, number: int, heard_before: int) -> None:
        if self._engine and self._heard == heard_before:
            self._force_exit(number)

    def _force_exit(self, number: int) -> None:
        """What is committed is safe, as after a kill."""
        # A held Ctrl-C comes here once a press. Hundreds of clean-ups at once would starve one another.
        if self._has_ended or not self._forcing.acquire(blocking=False):
            return
        try:
            if engine := self._engine:
                end_labelled(f"{engine.context.owner}/")
                end_labelled(self._label)
                message = "the taskset's or harness's code would not stop, so the engine was ended by force."
                engine.folder.write_stop_note(engine.context.owner, signal.Signals(number).name, message)
                say(f"Stopped: {message}\nGo on with: vftui resume {shlex.quote(str(engine.folder.path))}")
        finally:
            os._exit(128 + number)


def _tune_for(concurrency: int) -> None:
    # Rollouts in flight are not garbage. Looking through 2,000 of them again and again took a sixth of the time.
    young, *older = gc.get_threshold()
    gc.set_threshold(max(young, min(concurrency * _OBJECTS_A_ROLLOUT, _MOST_YOUNG_OBJECTS)), *older)
    # Every call waits for SQLite's thread, which at the default of 5 ms may not get a turn for a second.
    sys.setswitchinterval(0.0002)


def _open(spec: EngineSpec, callbacks: StartupCallbacks) -> AbstractAsyncContextManager[Engine]:
    return open_engine(_setup_for(spec), callbacks)


def _setup_for(spec: EngineSpec) -> RunSetup:
    if spec.resume:
        from vftui.engine.resume.open import ResumedRun

        return ResumedRun(spec)
    if spec.rescore:
        from vftui.engine.derived.rescore import RescoredRun

        return RescoredRun(spec, spec.rescore)
    if spec.regrade:
        from vftui.engine.derived.regrade import RegradedRun

        return RegradedRun(spec, spec.regrade)
    if spec.fork:
        from vftui.engine.derived.fork import ForkedRun

        return ForkedRun(spec, spec.fork)
    return NewRun(evals_from_arguments(spec.arguments))
