"""The model's process. It is sent its API key, reports its progress, and replies with its port."""

import asyncio
import signal
import sys
from pathlib import Path

from vftui.core.child.channel import Channel
from vftui.core.errors import InputError
from vftui.core.text import one_line


def main(name: str) -> None:
    channel = Channel()
    if not (request := channel.receive()):
        return
    try:
        folder = Path(name)
        if not folder.is_absolute():
            from vftui.clients.local.download import fetch

            # Unwinding lets the hub library delete a partial file.
            signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            folder = fetch(name, lambda text: channel.send(progress=text))
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    except InputError as error:
        channel.reply(request, refused=str(error))
        return

    channel.send(progress=f"loading {one_line(name)}")
    from vftui.clients.local.model import Model
    from vftui.clients.local.server import serve

    try:
        model = Model(folder)
    except ValueError as error:
        sys.exit(f"mistralrs cannot load it: {error}")
    asyncio.run(serve(model, name, request["key"], lambda port: channel.reply(request, port=port)))


if __name__ == "__main__":
    main(sys.argv[1])
