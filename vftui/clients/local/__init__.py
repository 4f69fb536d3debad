"""`local/<hub id or folder>`: a real model, served on loopback by a child process."""

import os
import platform
import secrets
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from vftui.clients.local.files import check_folder, check_hub_id
from vftui.core.child.process import ChildProcess
from vftui.core.errors import InputError, missing_extra
from vftui.core.secrets import register_secret
from vftui.core.text import Json

_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "NO_COLOR": "1"}


@dataclass(frozen=True, slots=True)
class LocalEndpoint:
    """The URL and API key of a local model that is being served."""

    base_url: str
    key: str = field(repr=False)


def runner_is_unavailable() -> bool:
    """Whether mistralrs is missing and the `local` extra would not bring it, as on an Intel Mac."""
    return (platform.system(), platform.machine()) == ("Darwin", "x86_64") and not find_spec("mistralrs")


def check_local_model(name: str) -> None:
    """Raise InputError if the model cannot run, as far as can be told without the network."""
    if runner_is_unavailable():
        raise InputError(
            f"The model 'local/{name}' needs mistralrs, which has no build for an Intel Mac. "
            'Serve a model with Ollama and pass -m ollama/MODEL (with make: make run ARGS="-m ollama/MODEL"), '
            "or name a hosted one, such as openai/MODEL. On Apple silicon, install vftui with an arm64 Python."
        )
    if not (find_spec("mistralrs") and find_spec("huggingface_hub")):
        raise missing_extra("local", f"The model 'local/{name}'")
    if Path(name).is_absolute():
        check_folder(Path(name))
    else:
        check_hub_id(name)


@asynccontextmanager
async def serve_local_model(name: str, report: Callable[[str], None]) -> AsyncIterator[LocalEndpoint]:
    """Serve a hub id or an absolute folder as Chat Completions. `report` gets one-line progress texts."""
    check_local_model(name)
    key = secrets.token_urlsafe(32)
    register_secret(key)
    argv = [sys.executable, "-P", "-m", "vftui.clients.local.child", name]
    child = ChildProcess(argv, os.environ | _QUIET)

    async def show_progress(message: Json) -> None:
        report(message["progress"])

    async with child.serving(show_progress):
        if not (reply := await child.request(key=key)):
            how = child.describe_exit(lines=8)
            raise InputError(f"The model 'local/{name}' did not start: its process {how}")
        if "refused" in reply:
            raise InputError(reply["refused"])
        yield LocalEndpoint(f"http://127.0.0.1:{reply['port']}/v1", key)
