"""Installs a uv script's packages for a runtime that may have no network.

The install runs in a second runtime, which has the network and the user's index settings, and is given only the
script's metadata. It can write one folder of a cache that rollouts see read-only. A model may have written the
list of packages, so neither uv nor a package's build runs on the host.
"""

import asyncio
import fcntl
import os
import re
import shutil
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from vftui.config.plugins import IsolationConfig
from vftui.core.aio import in_thread
from vftui.core.files import cache_folder
from vftui.core.text import digest
from vftui.runtimes.base import Runtime, running
from vftui.runtimes.placement import Mount, Placement, RuntimeNeeds
from vftui.runtimes.scripts import INSTALL_UV_ENVIRONMENT, SAVE_UV_SCRIPT, own_programs_folder, uv_output
from vftui.runtimes.work_folders import made_run_work_folder, remove_folder

_METADATA = re.compile(rb"^# /// script[ \t\r]*\n(?:#.*\n)*?# ///[ \t\r]*$", re.MULTILINE)
_SETTING = re.compile(
    r"UV_(\w*INDEX\w*|FIND_LINKS|INSECURE_HOST|NATIVE_TLS|SYSTEM_CERTS|HTTP_\w+|OFFLINE|EXCLUDE_NEWER|CONFIG_FILE"
    r"|NO_BUILD|PYTHON_INSTALL_MIRROR)|PIP_(\w*INDEX\w*|FIND_LINKS|TRUSTED_HOST|\w*CERT|PROXY|\w*TIMEOUT|CONFIG_FILE)"
    r"|SSL_(CERT_FILE|CERT_DIR|CLIENT_CERT)|REQUESTS_CA_BUNDLE|NETRC|(?i:(https?|all|no)_proxy)"
)
_HOST_PATH = re.compile(r"""(?:^|[\s"'=,]|file://)(/[^/\s"',][^\s"',]*)""")
_SETTINGS_FOLDER = "/opt/vftui/settings"
_PROGRAMS_FOLDER = "/opt/vftui/bin"


def mounts(placement: Placement) -> list[Mount]:
    """What a runtime must show from its start, to be able to run a script later. An installer needs none."""
    cache = _cache(placement)
    return [] if placement.shared and placement.shared.is_relative_to(cache) else [Mount(cache)]


async def prepare(
    runtime: Runtime[Any],
    installer: IsolationConfig,
    platform: str,
    key: str,
    source: bytes,
    env: Mapping[str, str] | None,
) -> tuple[str, str]:
    """Install a script. Returns its path in the runtime, and its interpreter. A `platform` shares environments."""
    python = "python3"
    if metadata := _METADATA.search(source):
        folder = _cache(runtime.placement) / digest(platform.encode() + metadata[0]).hex()
        done = folder.with_suffix(".done")
        if not (done.exists() and folder.is_dir()):
            async with _locked(folder.with_suffix(".lock"), runtime.placement):
                if not (done.exists() and folder.is_dir()):
                    done.unlink(missing_ok=True)
                    await _install(runtime, installer, folder, metadata[0], env or {})
                    done.touch()
        python = str(folder / "env/bin/python")
    saved = await runtime.run(["sh", "-c", SAVE_UV_SCRIPT, "sh", key, python], stdin=source)
    path, python = uv_output(saved.exit_code, saved.stdout, saved.stderr)[-2:]
    return path, python


async def _install(
    runtime: Runtime[Any], config: IsolationConfig, folder: Path, metadata: bytes, env: Mapping[str, str]
) -> None:
    await in_thread(partial(remove_folder, folder))  # Of an install that failed.
    folder.mkdir()
    settings = {name: value for name, value in os.environ.items() if _SETTING.fullmatch(name)}
    # Of the task's variables too, only these: the rest may be secret, and a model may have chosen the packages.
    of_task = {name: value for name, value in runtime.env.items() if _SETTING.fullmatch(name)}
    place = replace(
        runtime.placement,
        rollout=f"{runtime.placement.rollout}-install-{folder.name[:8]}",
        needs=RuntimeNeeds(),
        # The config's mounts too, since `env` may name an index in one.
        mounts=(*_installer_mounts(settings), *map(Mount, runtime.config.mounts)),
        shared=folder,
        packages=False,
        watch_disk=lambda use: None,
        restricts_network=False,
    )
    async with running(type(runtime)(config, place)) as installer:
        argv = ["sh", "-c", INSTALL_UV_ENVIRONMENT, "sh", _SETTINGS_FOLDER, _PROGRAMS_FOLDER]
        result = await installer.run(argv, {**settings, **of_task, **env}, stdin=metadata + b"\n")
    uv_output(result.exit_code, result.stdout, result.stderr)


def _installer_mounts(settings: Mapping[str, str]) -> list[Mount]:
    """uv, its and pip's settings files, and the certificates and local indexes that the settings name."""
    own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    candidates = [
        Mount(Path("/etc/uv/uv.toml")),
        Mount(Path("/etc/pip.conf")),
        Mount(own / "uv/uv.toml", f"{_SETTINGS_FOLDER}/uv/uv.toml"),
        Mount(own / "pip/pip.conf", f"{_SETTINGS_FOLDER}/pip/pip.conf"),
    ]
    found = [mount for mount in candidates if os.access(mount.source, os.R_OK)]
    files = [mount.source for mount in found]
    files += [Path(value) for name, value in settings.items() if name.endswith("_CONFIG_FILE")]
    lines = list(settings.values())
    for file in files:
        with suppress(OSError):
            text = file.read_text(errors="replace")
            lines += [line for line in text.splitlines() if not re.match(r"\s*(#|;|cache.dir)", line)]
    for name in sorted({name for line in lines for name in _HOST_PATH.findall(line)}):
        path = Path(name)
        if os.access(path, os.R_OK) and not path.is_relative_to("/dev"):
            found.append(Mount(path))
    search = [*os.get_exec_path(), own_programs_folder(), str(Path.home() / ".local/bin")]
    if sys.platform == "linux" and (uv := shutil.which("uv", path=":".join(search))) and _is_binary(uv):
        found.append(Mount(Path(uv).resolve(), f"{_PROGRAMS_FOLDER}/uv"))
    return found


def _is_binary(program: str) -> bool:
    """Whether a program is not a script. A version manager's shim would not work away from its manager."""
    with Path(program).open("rb") as file:
        return file.read(2) != b"#!"


def _cache(placement: Placement) -> Path:
    """The folder of script environments. With a home that cannot be written, it lasts for one run."""
    try:
        (folder := cache_folder() / "script-environments").mkdir(parents=True, exist_ok=True)
    except OSError:
        (folder := made_run_work_folder(placement.run) / "script-environments").mkdir(exist_ok=True)
    return folder


@asynccontextmanager
async def _locked(path: Path, placement: Placement) -> AsyncIterator[None]:
    with path.open("w") as file:
        with placement.pause_timeout():
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                await asyncio.sleep(0.1)
        yield
