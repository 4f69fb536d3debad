"""The shell scripts behind a runtime's defaults: programs in the background, and uv scripts."""

import re
import sys
from pathlib import Path

from vftui.core.errors import SandboxError


def with_metadata(script: bytes) -> bytes:
    """The script with a PEP 723 block, without which uv makes no environment. Added last, it moves no line number."""
    declared = re.search(rb"^# /// script\s*$", script, re.MULTILINE)
    return script if declared else script + b"\n# /// script\n# dependencies = []\n# ///\n"


def uv_output(exit_code: int, stdout: str, stderr: str) -> list[str]:
    """The lines that one of the uv scripts printed. Raises SandboxError if it failed."""
    if exit_code:
        raise SandboxError(f"cannot prepare a uv script: {stderr.strip()[-2000:]}")
    return stdout.splitlines()


def own_programs_folder() -> str:
    return str(Path(sys.executable).parent)


# Arguments: the log, then the program and its arguments.
BACKGROUND = """
log=$1; shift
command -v "$1" >/dev/null || { echo "there is no program '$1'" >&2; exit 127; }
mkdir -p -- "$(dirname -- "$log")" && : >"$log" || exit
"$@" >"$log" 2>&1 </dev/null &
"""

_SAVE_SCRIPT = """
set -e
cache=${XDG_CACHE_HOME:-$HOME/.cache}/vftui
mkdir -p "$cache/scripts" 2>/dev/null || { cache=$PWD/.vftui; mkdir -p "$cache/scripts"; }
script=$cache/scripts/$1.py
partial=$(mktemp "$script.XXXXXX")
cat >"$partial"
mv -f "$partial" "$script"
"""

_FIND_UV = """
PATH=$PATH:$2:$HOME/.local/bin:$cache/bin
if ! command -v uv >/dev/null; then
    target=$(mktemp -d "$cache/uv.XXXXXX")
    trap 'rm -rf "$target"' EXIT
    python3 -m pip install --quiet --only-binary=:all: --target "$target" uv >&2 || {
        echo "uv is not in this runtime, and pip could not install it. Put uv on the runtime's PATH." >&2
        exit 127
    }
    mkdir -p "$cache/bin"
    mv -f "$target/bin/uv" "$cache/bin/uv"
fi
"""

# Arguments: the script's hash and one more folder to look for uv in. The script comes on stdin.
# uv keeps an environment for each path, so the same text must always get the same path.
# Prints the script's path, then its interpreter.
PREPARE_UV_SCRIPT = f"""
{_SAVE_SCRIPT}
{_FIND_UV}
unset VIRTUAL_ENV
uv sync --quiet --script "$script"
echo "$script"
uv python find --script "$script"
"""

# The same, for a script whose environment is ready. Its second argument is the interpreter.
SAVE_UV_SCRIPT = f"""
{_SAVE_SCRIPT}
echo "$script"
command -v "$2" || {{ echo "there is no $2 in this runtime" >&2; exit 127; }}
"""

# Arguments: the folder of the user's settings, and one to look for uv in. A script's metadata comes on stdin.
# The environment goes into the working folder, compiled, since those who use it cannot write there.
INSTALL_UV_ENVIRONMENT = f"""
set -e
cache=$(mktemp -d)
cat >"$cache/script.py"
export XDG_CONFIG_HOME="$1" UV_CACHE_DIR="$cache/packages" UV_PYTHON_INSTALL_DIR="$PWD/python"
{_FIND_UV}
VIRTUAL_ENV=$PWD/env uv sync --quiet --active --compile-bytecode --link-mode copy --script "$cache/script.py"
"""

# Arguments: an environment's interpreter, then its arguments. The environment's commands come first on the PATH.
IN_ENVIRONMENT = 'export VIRTUAL_ENV="${1%/*/*}" PATH="${1%/*}:$PATH"; exec "$@"'
