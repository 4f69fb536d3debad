"""Takes what an agent has changed in a git repository, as a patch."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from vftui.core.traces.trace import Trace
from vftui.runtimes.base import Runtime

MAX_PATCH_BYTES = 2_000_000

# Arguments: the patch's file, its most bytes, the base, and the paths to leave out. It stages into a copy of the
# index, so the repository is left as it was, and a lock that a killed git left behind is not in the way.
_DIFF = """
patch=$1 most=$2 base=$3; shift 3
trap 'rm -f "$patch.index" "$patch.whole"' EXIT
set -e
index=$(git rev-parse --git-path index)
[ ! -f "$index" ] || cp -p "$index" "$patch.index"
export GIT_INDEX_FILE="$patch.index"
git add --all
[ $# = 0 ] || git --literal-pathspecs reset --quiet -- "$@"
git -c core.quotepath=off diff --cached --binary --no-ext-diff --no-textconv --no-color \
  --src-prefix=a/ --dst-prefix=b/ "$base" -- > "$patch.whole"
head -c "$most" "$patch.whole" > "$patch"
"""


async def resolve_head(runtime: Runtime, env: Mapping[str, str] | None = None) -> str:
    """The commit that is checked out in the working folder, or "" if there is none."""
    result = await runtime.run(["git", "rev-parse", "--verify", "HEAD"], env)
    return "" if result.exit_code else result.stdout.strip()


async def snapshot_untracked(runtime: Runtime, env: Mapping[str, str] | None = None) -> list[str]:
    """The files that git neither tracks nor ignores. Taken in `setup`, they are for `capture_patch` to ignore."""
    result = await runtime.run(["git", "ls-files", "-z", "--others", "--exclude-standard"], env)
    return [] if result.exit_code else list(filter(None, result.stdout.split("\0")))


async def capture_patch(
    trace: Trace[Any, Any],
    runtime: Runtime,
    base_commit: str = "",
    env: Mapping[str, str] | None = None,
    write_path: str | None = None,
    ignore: Sequence[str] | None = None,
) -> None:
    """Put all changes since `base_commit`, or since HEAD, in `trace.info["patch"]`, and at `write_path` if given.

    An agent can break its repository, so a failure of git is no error, and goes in `trace.info["patch_error"]`.
    """
    file = f"/tmp/.vftui-{secrets.token_hex(6)}.patch"
    words = [file, str(MAX_PATCH_BYTES + 1), base_commit or "HEAD", *(ignore or ())]
    result = await runtime.run(["sh", "-c", _DIFF, "sh", *words], env)
    if result.exit_code:
        trace.info["patch_error"] = f"exit code {result.exit_code}: {result.stderr.strip()[-500:]}"
        return
    patch = await runtime.read(file)
    await runtime.run(["rm", "-f", file])
    if len(patch) > MAX_PATCH_BYTES:
        trace.info["patch_truncated"] = True
    trace.info["patch"] = patch[:MAX_PATCH_BYTES].decode(errors="replace")
    if write_path is not None:
        await runtime.write(write_path, patch[:MAX_PATCH_BYTES])
