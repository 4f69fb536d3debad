"""Starts the model's process, follows its progress and ends it."""

import asyncio
import os
import platform
import secrets
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from vftui.clients.local.files import check_folder, check_hub_id
from vftui.core.errors import InputError, missing_extra
from vftui.core.secrets import redact, register_secret
from vftui.core.text import clean, from_json

_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "NO_COLOR": "1"}
_GRACE_SECONDS = 2
_LOG_TAIL_BYTES = 8192
_LOG_TAIL_LINES = 8


@dataclass(frozen=True, slots=True)
class LocalEndpoint:
    base_url: str
    key: str = field(repr=False)


def runner_is_unavailable() -> bool:
    """Whether mistralrs is missing and the `local` extra would not bring it, as on an Intel Mac."""
    return (platform.system(), platform.machine()) == ("Darwin", "x86_64") and not find_spec("mistralrs")


def check_local_model(name: str) -> None:
    """Raise InputError for whatever can be seen to be wrong without the network."""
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
    with tempfile.TemporaryFile() as log:
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "vftui.clients.local.child", name),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
            env=os.environ | _QUIET,
            start_new_session=True,
        )
        try:
            assert child.stdin
            # The pipe then stays open: the child takes its closing to mean that this process is gone.
            child.stdin.write(f"{key}\n".encode())
            port = await _follow(child, name, report, log)
            yield LocalEndpoint(f"http://127.0.0.1:{port}/v1", key)
        finally:
            await _end(child)


async def _follow(
    child: asyncio.subprocess.Process, name: str, report: Callable[[str], None], log: IO[bytes]
) -> int:
    assert child.stdout
    async for line in child.stdout:
        match from_json(line):
            case {"progress": str(text)}:
                report(text)
            case {"refused": str(message)}:
                raise InputError(message)
            case {"port": int(port)}:
                return port
    await _end(child)
    how = (
        "was killed, most likely for lack of memory"
        if child.returncode == -signal.SIGKILL
        else f"ended with status {child.returncode}"
    )
    raise InputError(
        f"The model 'local/{name}' did not start: its process {how}. Its log ends:\n{_tail(log)}"
    )


async def _end(child: asyncio.subprocess.Process) -> None:
    assert child.stdin and child.stdout
    if child.stdin.is_closing() and child.returncode is not None:
        return
    try:
        # SIGTERM first, so that a download removes its partial file.
        _signal_group(child.pid, signal.SIGTERM)
        with suppress(TimeoutError):
            await asyncio.wait_for(child.stdout.read(), _GRACE_SECONDS)
    finally:
        _signal_group(child.pid, signal.SIGKILL)
        child.stdin.close()
    await child.wait()


def _signal_group(leader: int, number: int) -> None:
    # macOS answers EPERM for a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _tail(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
    lines = log.read().decode(errors="replace").splitlines()[-_LOG_TAIL_LINES:]
    return "\n".join(f"  {clean(redact(line))}" for line in lines)
