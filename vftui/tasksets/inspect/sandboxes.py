"""Gives a sample the rollout's runtime as its sandbox."""

from vftui.core.errors import TaskError
from vftui.core.text import Json
from vftui.runtimes.base import Runtime


class SandboxCalls:
    def __init__(self, sandbox: Json | None, runtime: Runtime) -> None:
        self._runtime = runtime

    async def answer(self, request: Json, is_scoring: bool) -> Json:
        raise TaskError("the task uses a sandbox")
