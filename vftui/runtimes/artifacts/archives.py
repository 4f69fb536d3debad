"""Packs paths of one runtime into a tar archive that is safe to unpack at the root of another."""

import io
import secrets
import tarfile
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import combinations
from pathlib import PurePosixPath

from vftui.core.aio import in_thread
from vftui.core.errors import TaskError
from vftui.core.files import points_inside
from vftui.runtimes.base import ProgramResult, Runtime

MAX_BYTES = 512 << 20
MAX_DEPTH = 128

Wanted = Mapping[PurePosixPath, Sequence[str]]
"""Paths, relative to the root, each with the patterns of what to leave out below it."""

# For copying and tidying, which an agent can make hang by what it leaves behind.
_SCRIPT_SECONDS = 600.0
_KILLED_FOR_SIZE = 153

# Arguments: the archive, its most blocks, then tar's options and the paths. A path that is not there is passed
# over. A file that is still being written is no failure, though tar exits with 1. The names of a deep folder alone
# can take gigabytes, so the archive's size is capped, in blocks of 512 or 1,024 bytes.
_PACK = """
archive=$1 blocks=$2 found=; shift 2
for word; do
  shift
  case $word in --*) ;; *) [ -e "$word" ] || continue; found=1;; esac
  set -- "$@" "$word"
done
[ "$found" ] || exit 0
ulimit -f "$blocks"; tar -cf "$archive" "$@"; code=$?
[ $code -le 1 ] && echo packed && exit
rm -f "$archive"; exit $code
"""


class TooLarge(TaskError):
    def __init__(self, max_bytes: int) -> None:
        super().__init__(f"the artifacts are over {max_bytes / 2**20:g} MB")


async def run_script(
    runtime: Runtime, doing: str, script: str, *words: str, stdin: bytes | None = None, cwd: str | None = "/"
) -> str:
    """Run one of vftui's own scripts, as root and without the task's variables. It must succeed."""
    result = await _run(runtime, script, words, stdin, cwd)
    return _output_of(result, doing)


async def pack(
    runtime: Runtime, wanted: Wanted, max_bytes: int = MAX_BYTES, unread: Sequence[str] = ()
) -> bytes | None:
    """Pack the wanted paths of a runtime, or return None if there are none.

    What `unread` matches, as in `tar --exclude`, is not even read.
    """
    archive, blocks = f"/.vftui-{secrets.token_hex(6)}.tar", 2 * min(max_bytes, MAX_BYTES) // 512 + 100
    words = [*(f"--exclude={pattern}" for pattern in unread), *(f"./{path}" for path in wanted)]
    result = await _run(runtime, _PACK, [archive, str(blocks), *words])
    if result.exit_code == _KILLED_FOR_SIZE:
        raise TooLarge(max_bytes)
    if not _output_of(result, "collect the artifacts"):
        return None
    packed = await runtime.with_user(None).read(archive)
    await run_script(runtime, "collect the artifacts", 'rm -f "$1"', archive)
    kept, dropped = await checked(packed, wanted, max_bytes)
    runtime.placement.log("artifacts", "\n".join(f"left out /{name}" for name in dropped[:100]))
    return kept if any(kept[: tarfile.BLOCKSIZE]) else None


async def unpack(runtime: Runtime, archive: bytes) -> None:
    """Unpack an archive that has been checked, over what the runtime has."""
    await run_script(runtime, "unpack the artifacts", "tar -xf -", stdin=archive)


async def checked(packed: bytes, wanted: Wanted, max_bytes: int = MAX_BYTES) -> tuple[bytes, list[str]]:
    """Run `only_declared` in a thread. Raises TaskError if the archive cannot be read."""
    try:
        return await in_thread(partial(only_declared, packed, wanted, max_bytes))
    except (tarfile.TarError, KeyError, RecursionError) as error:  # The last two are of a hard link's target.
        raise TaskError(f"the archive of the artifacts cannot be read: {error}") from None


async def _run(
    runtime: Runtime, script: str, words: Sequence[str], stdin: bytes | None = None, cwd: str | None = "/"
) -> ProgramResult:
    argv = ["sh", "-c", script, "sh", *words]
    return await runtime.with_env({}).run(
        argv, stdin=stdin, timeout=_SCRIPT_SECONDS, max_output=1 << 20, user="root", cwd=cwd
    )


def _output_of(result: ProgramResult, doing: str) -> str:
    if result.exit_code or result.timed_out:
        ending = "it timed out" if result.timed_out else f"exit code {result.exit_code}"
        raise TaskError(f"cannot {doing}: {ending}: {result.stderr.strip()[-1000:]}".removesuffix(": "))
    return result.stdout


def only_declared(packed: bytes, wanted: Wanted, max_bytes: int = MAX_BYTES) -> tuple[bytes, list[str]]:
    """Repack only the safe, declared entries, and list the unsafe. The agent may have replaced `tar`."""
    clean, size = io.BytesIO(), 0
    dropped: list[str] = []
    with (
        tarfile.open(fileobj=io.BytesIO(packed), mode="r:") as source,
        tarfile.open(fileobj=clean, mode="w") as target,
    ):
        members = {_path_of(member): member for member in source}
        links = {path for path, member in members.items() if member.issym()}
        for path, member in members.items():
            tops = [top for top in wanted if path.is_relative_to(top) and ".." not in path.parts]
            if tops and all(is_excluded(path.relative_to(top), wanted[top]) for top in tops):
                continue
            plain = member.isdir() or member.isfile() or member.islnk()
            # Otherwise an answer could link to the verifier's copy of the right one.
            safe = plain or (
                member.issym() and any(points_inside(path, member.linkname, top) for top in tops)
            )
            if not tops or not safe or links.intersection(path.parents):
                dropped.append(str(path))
                continue
            copy, content = tarfile.TarInfo(str(path)), None
            copy.mode, copy.mtime = member.mode & 0o777, member.mtime
            copy.uid, copy.gid = member.uid, member.gid
            if member.isdir() or member.issym():
                copy.type, copy.linkname = member.type, member.linkname
            elif content := source.extractfile(member):
                copy.size = content.seek(0, io.SEEK_END)
                content.seek(0)
            if (size := size + copy.size) > max_bytes:
                raise TooLarge(max_bytes)
            target.addfile(copy, content)
    return clean.getvalue(), dropped


def _path_of(member: tarfile.TarInfo) -> PurePosixPath:
    path = PurePosixPath(member.name)
    if len(path.parts) > MAX_DEPTH:
        raise TaskError(f"the artifacts hold a path over {MAX_DEPTH} levels deep: /{str(path)[:80]}…")
    return path


def is_excluded(path: PurePosixPath, patterns: Sequence[str]) -> bool:
    """Whether a pattern matches any run of the path's parts, as in `tar --exclude`."""
    parts = path.parts
    return any(
        fnmatchcase("/".join(parts[start:end]), pattern.removeprefix("./").rstrip("/"))
        for pattern in patterns
        for start, end in combinations(range(len(parts) + 1), 2)
    )
