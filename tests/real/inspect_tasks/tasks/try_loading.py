"""Answers each request with what the worker says against a task, so that one start of Inspect serves many."""

import importlib
import sys
from types import ModuleType


def main(channel):
    package = sys.modules["worker"] = ModuleType("worker")
    package.__path__ = [channel.receive()["folder"]]
    lookup, unsupported = (importlib.import_module(f"worker.{name}") for name in ("lookup", "unsupported"))
    while request := channel.receive():
        try:
            unsupported.check(lookup.create_task(request["task"], request["args"]))
            channel.send(said=None)
        except Exception as error:
            channel.send(said=f"{type(error).__name__}: {error}")
