"""Serves an OpenEnv app or a NeMo Gym resources server on a free port of the loopback, until the run ends."""

import os
import socket
import sys
import threading
from functools import reduce
from importlib import import_module
from typing import Any

from vftui.core.child.channel import Channel

_HOST = "127.0.0.1"


def main(channel: Channel) -> None:
    if (request := channel.receive()) is None:
        return
    if request["project"]:
        sys.path.insert(0, request["project"])
        os.chdir(request["project"])
    listener = socket.create_server((_HOST, 0), backlog=1024)
    port = listener.getsockname()[1]
    module, _, name = request["target"].partition(":")
    app = reduce(getattr, name.split("."), import_module(module))
    if request["system"] == "nemo_gym":
        app = _resources_app(app, port)
    uvicorn = import_module("uvicorn")
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))

    def stop_with_the_run() -> None:
        channel.receive()
        server.should_exit = True

    threading.Thread(target=stop_with_the_run, daemon=True).start()
    channel.reply(request, port=port)
    server.run(sockets=[listener])


def _resources_app(kind: Any, port: int) -> Any:
    """The app of a resources server that stands alone: it has no head server, and so no model or other server."""
    address = {"host": _HOST, "port": port}
    name = kind.__module__.removesuffix(".app").rpartition(".")[2]
    client = import_module("nemo_gym.server_utils").ServerClient(
        head_server_config=import_module("nemo_gym.config_types").BaseServerConfig(**address),
        global_config_dict=import_module("omegaconf").DictConfig({}),
    )
    config = kind.model_fields["config"].annotation(name=name, entrypoint="app.py", **address)
    server = kind(config=config, server_client=client)
    app = server.setup_webserver()
    server.setup_exception_middleware(app)
    return app
