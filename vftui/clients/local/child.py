"""The model's process. It reads its key from stdin and writes JSON events, one a line, to stdout."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

from vftui.core.errors import InputError
from vftui.core.text import one_line, to_json

# Ends this process group once the parent's end of stdin closes. A thread could not: loading holds the GIL.
_WATCHDOG = "trap '' TERM; read line; kill -TERM 0; sleep 1; kill -KILL 0"


def main(name: str) -> None:
    key = sys.stdin.readline().strip()
    if not key:
        return
    subprocess.Popen(["/bin/sh", "-c", _WATCHDOG], stdout=subprocess.DEVNULL, env={"PATH": os.defpath})
    # Whatever a library prints goes to the log, not among the events.
    events = os.dup(1)
    os.dup2(2, 1)

    def tell(**event: object) -> None:
        os.write(events, to_json(event) + b"\n")

    try:
        folder = Path(name)
        if not folder.is_absolute():
            from vftui.clients.local.download import fetch

            # Unwinding lets the hub library delete a partial file.
            signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            folder = fetch(name, lambda text: tell(progress=text))
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    except InputError as error:
        tell(refused=str(error))
        return

    tell(progress=f"loading {one_line(name)}")
    from vftui.clients.local.model import Model
    from vftui.clients.local.server import serve

    try:
        model = Model(folder)
    except ValueError as error:
        sys.exit(f"mistralrs cannot load it: {error}")
    asyncio.run(serve(model, name, key, lambda port: tell(port=port)))


if __name__ == "__main__":
    main(sys.argv[1])
