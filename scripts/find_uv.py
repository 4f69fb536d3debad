"""Print the path of a recent uv, after installing a private copy under .tools/ if there is none.

This runs before anything is installed, so it uses the standard library alone.
"""

import io
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
from pathlib import Path

VERSION = "0.13.15"
OLDEST = (0, 8)
PRIVATE = Path(__file__).resolve().parent.parent / ".tools" / "uv"


def succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


def is_recent(uv):
    try:
        found = re.match(rb"uv (\d+)\.(\d+)", subprocess.run([uv, "--version"], capture_output=True).stdout)
    except OSError:
        return False
    return bool(found) and tuple(map(int, found.groups())) >= OLDEST


def find_pip(scratch):
    """A Python that has pip, or None: Debian ships pip and ensurepip in packages of their own."""
    if succeeds(sys.executable, "-m", "pip", "--version"):
        return sys.executable
    if succeeds(sys.executable, "-m", "venv", scratch / "venv"):
        return scratch / "venv" / "bin" / "python"
    return None


def install_with_pip(python, scratch):
    options = ["--quiet", "--disable-pip-version-check", "--only-binary=:all:", "--target", scratch]
    environment = {
        **os.environ,
        "PIP_REQUIRE_VIRTUALENV": "0",
        "PIP_USER": "0",
        "PIP_ROOT_USER_ACTION": "ignore",
    }
    command = [python, "-m", "pip", "install", *options, f"uv=={VERSION}"]
    subprocess.run(command, env=environment, stdout=sys.stderr, check=True)
    return scratch / "bin" / "uv"


def install_release(scratch):
    """Fetch the build that uv's makers publish. The variable is the one their own installer reads."""
    base = os.environ.get("UV_INSTALLER_GITHUB_BASE_URL", "https://github.com")
    machine = platform.machine().replace("arm64", "aarch64")
    name = f"uv-{machine}-{'apple-darwin' if sys.platform == 'darwin' else 'unknown-linux-musl'}"
    url = f"{base}/astral-sh/uv/releases/download/{VERSION}/{name}.tar.gz"
    with urllib.request.urlopen(url, timeout=60) as response:
        download = io.BytesIO(response.read())
    with tarfile.open(fileobj=download) as archive:
        (scratch / "uv").write_bytes(archive.extractfile(f"{name}/uv").read())
    (scratch / "uv").chmod(0o755)
    return scratch / "uv"


def find_uv():
    for uv in (shutil.which("uv"), PRIVATE):
        if uv and is_recent(uv):
            return uv
    print(f"Installing uv {VERSION} in {PRIVATE.parent}", file=sys.stderr)
    PRIVATE.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=PRIVATE.parent) as folder:
        scratch = Path(folder)
        python = find_pip(scratch)
        (install_with_pip(python, scratch) if python else install_release(scratch)).replace(PRIVATE)
    return PRIVATE


if __name__ == "__main__":
    try:
        print(find_uv())
    except (OSError, subprocess.CalledProcessError, tarfile.TarError) as error:
        sys.exit(
            f"Could not install uv: {error}\n"
            "Check the network, or install uv or pip yourself (on Debian: apt-get install python3-pip)."
        )
