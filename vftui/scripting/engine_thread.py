"""An engine on a thread and event loop of its own, so that the caller's loop and signals are left alone."""

import asyncio
import contextlib
import shlex
import threading
from collections.abc import Callable

from vftui.clients.gate import Stop
from vftui.config.evals.specs import EvalSpec
from vftui.engine.create import NewRun
from vftui.engine.engine import Engine
from vftui.engine.open import StartupCallbacks, open_engine
from vftui.store.reader import RunReader
from vftui.store.run_folders.catalog import shown_path
from vftui.store.run_folders.folder import RunFolder

# A signal that lands on another thread does not wake this one.
_WAKE_SECONDS = 0.1


class EngineThread:
    """Runs one new run to its end, and passes each Ctrl-C on to its engine."""

    def __init__(self, specs: list[EvalSpec], say: Callable[[str], None]) -> None:
        self.folder: RunFolder | None = None
        self.stop: Stop | None = None
        self._specs = specs
        self._say = say
        self._engine: Engine | None = None
        self._task: asyncio.Task[None] | None = None
        self._failure: BaseException | None = None
        self._interrupts = 0
        self._ended = threading.Event()

    def run_to_end(self) -> RunFolder:
        """Start the engine, wait until it ends, and return the run's folder.

        The first Ctrl-C waits for the calls in flight, the second abandons them, the third waits no more.
        """
        threading.Thread(target=self._work, name="vftui-engine", daemon=True).start()
        while True:
            try:
                if self._ended.wait(_WAKE_SECONDS):
                    break
            except KeyboardInterrupt:
                self._interrupts += 1
                if self._task:
                    with contextlib.suppress(RuntimeError):  # The loop has just closed.
                        self._task.get_loop().call_soon_threadsafe(self._interrupt)
                if self._interrupts > 2:
                    raise
        if self._interrupts:
            raise KeyboardInterrupt
        if self._failure:
            raise self._failure
        assert self.folder is not None
        return self.folder

    def _work(self) -> None:
        try:
            asyncio.run(self._host())
        except BaseException as error:
            self._failure = error
        finally:
            self._ended.set()

    async def _host(self) -> None:
        self._task = asyncio.current_task()
        callbacks = StartupCallbacks(notice=lambda notice: self._say(f"warning: {notice}"))
        async with open_engine(NewRun(self._specs), callbacks) as engine:
            self._engine, self.folder = engine, engine.folder
            self._say(f"Running. Watch it with: vftui browse {shlex.quote(shown_path(engine.folder))}")
            if self._interrupts:
                engine.interrupt("SIGINT")
            await engine.run()
        with RunReader(engine.folder) as reader:
            stop = engine.gate.stop or next(iter(engine.gate.eval_stops.values()), None)
            self.stop = None if reader.info().status == "finished" else stop

    def _interrupt(self) -> None:
        if self._engine is None:
            assert self._task is not None
            self._task.cancel()
        elif not self._engine.interrupt("SIGINT"):
            self._say("Stopping. Calls in flight are being stored; Ctrl-C again abandons them.")
