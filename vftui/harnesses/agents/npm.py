"""Unpacks one package from the user's npm registry. Node is not needed."""

import base64
import contextlib
import hashlib
import os
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast
from urllib.parse import quote

from vftui.core.errors import describe
from vftui.core.text import Json, from_json
from vftui.core.tls import certificate_problem, trusted_certificates
from vftui.harnesses.agents.install import InstallFailed

if TYPE_CHECKING:
    import httpx

MAX_PACKAGE_BYTES = 2 << 30

_SHORT_METADATA = {"accept": "application/vnd.npm.install-v1+json"}
_CHECK_THE_REGISTRY = "Check the connection, or name another npm registry in NPM_CONFIG_REGISTRY."


def processor() -> str:
    """This machine's processor, as npm names it."""
    machine = platform.machine().lower()
    return {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64"}.get(machine, machine)


def unpack(package: str, versions: Sequence[str], target: Path) -> None:
    """Download the first of `versions` that is published, and unpack it into `target`/package."""
    import httpx

    try:
        with (
            httpx.Client(follow_redirects=True, timeout=120, verify=trusted_certificates()) as http,
            tempfile.TemporaryFile(dir=target) as file,
        ):
            _download(http, _release(http, package, versions), file)
            file.seek(0)
            _extract(file, target.resolve())
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        if problem := certificate_problem(error):
            raise InstallFailed(f"{problem}.") from None
        raise InstallFailed(f"{describe(error)}. {_CHECK_THE_REGISTRY}") from None
    except (ValueError, LookupError, TypeError, AttributeError, EOFError, tarfile.TarError) as error:
        raise InstallFailed(f"the registry's {package} is malformed ({describe(error)}).") from None
    # Whatever the umask, since a container's user need not be the one who installed it.
    for folder in (target.parent, *target.glob("**/")):
        folder.chmod(0o755)


def _extract(file: IO[bytes], target: Path) -> None:
    """Extract only the plain files, as npm does. Debian 12's Python is too old for tarfile's own filters."""
    with tarfile.open(fileobj=file) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            path = (target / member.name).resolve()
            if not path.is_relative_to(target):
                raise ValueError(f"{member.name} lies outside it")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as copy:
                shutil.copyfileobj(cast(IO[bytes], archive.extractfile(member)), copy)
            path.chmod(0o755 if member.mode & 0o100 else 0o644)


def _registry() -> str:
    if url := os.environ.get("NPM_CONFIG_REGISTRY") or os.environ.get("npm_config_registry"):  # noqa: SIM112
        return url
    if npm := shutil.which("npm"):
        asked = subprocess.run([npm, "config", "get", "registry"], capture_output=True, text=True, cwd="/")
        if asked.returncode == 0:
            return asked.stdout.strip()
    with contextlib.suppress(FileNotFoundError):
        settings = (Path.home() / ".npmrc").read_text()
        if found := re.search(r"""^\s*registry\s*=\s*["']?([^\s"']+)""", settings, re.MULTILINE):
            return found[1]
    raise InstallFailed(
        "no npm registry is configured. Put one's URL in NPM_CONFIG_REGISTRY, or install npm."
    )


def _release(http: "httpx.Client", package: str, versions: Sequence[str]) -> Json:
    reply = http.get(f"{_registry().rstrip('/')}/{quote(package, safe='@')}", headers=_SHORT_METADATA)
    _check_status(reply, package)
    published = from_json(reply.content)["versions"]
    for version in versions:
        if version in published:
            return dict(published[version]["dist"])
    plain = [version for version in published if re.fullmatch(r"\d+(\.\d+)*", version)]
    newest = sorted(plain, key=lambda version: [int(part) for part in version.split(".")])[-3:]
    raise InstallFailed(
        f"{package} has no version {versions[-1]}. Set harness.version; the newest are {', '.join(newest)}."
    )


def _download(http: "httpx.Client", release: Json, file: IO[bytes]) -> None:
    checksum = hashlib.sha512()
    with http.stream("GET", release["tarball"]) as reply:
        _check_status(reply, "the package's archive")
        for chunk in reply.iter_bytes():
            checksum.update(chunk)
            file.write(chunk)
            if file.tell() > MAX_PACKAGE_BYTES:
                raise InstallFailed(f"the package is over {MAX_PACKAGE_BYTES >> 30} GB.")
    if f"sha512-{base64.b64encode(checksum.digest()).decode()}" not in release["integrity"].split():
        raise InstallFailed("the download does not match the registry's checksum. Try again.")


def _check_status(reply: "httpx.Response", what: str) -> None:
    # httpx's own error would show the URL, which may hold a password.
    if not reply.is_success:
        raise InstallFailed(
            f"the registry answered HTTP {reply.status_code} for {what}. {_CHECK_THE_REGISTRY}"
        )
