"""The engine as a child process, for the app and for `--detach`. See control/launch.py for the other side."""

import asyncio
import contextlib
import json
import os
import sys

from vftui.cli.process import exit_soon, explain_failure, importing, tune_process
from vftui.control.launch import EngineSpec
from vftui.core.child.channel import Channel
from vftui.core.errors import InputError
from vftui.core.secrets import redact


def main() -> int:
    tune_process()
    with importing():
        from vftui.cli.launch.host import host_engine, interrupted_code
        from vftui.engine.engine import Engine
        from vftui.engine.log import output_to_log
        from vftui.engine.open import StartupCallbacks
    channel = Channel()

    def tell(**event: str) -> None:
        with contextlib.suppress(OSError, ValueError):  # The parent has gone, or has heard enough.
            channel.send(**{kind: redact(text) for kind, text in event.items()})

    async def watch(engine: Engine) -> None:
        tell(started=os.fsencode(engine.folder.path).hex())  # A path need not be valid UTF-8.
        with output_to_log():
            await asyncio.Event().wait()

    callbacks = StartupCallbacks(
        progress=lambda text: tell(progress=text), notice=lambda text: tell(warning=text)
    )
    try:
        host_engine(EngineSpec(**json.loads(sys.argv[1])), callbacks, watch)
    except KeyboardInterrupt as interrupt:
        return interrupted_code(interrupt)
    except Exception as error:
        if isinstance(error, InputError):
            tell(error=str(error))
        return explain_failure(error)
    return 0


if __name__ == "__main__":
    sys.exit(exit_soon(main()))
