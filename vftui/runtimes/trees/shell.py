"""A tree inside a container, seen through its `sh` and `tar`, and its `find` if that is GNU's.

Nothing is written there. The agent may have replaced those programs, so their output is capped and not trusted.
"""

import io
import re
import stat
import tarfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from vftui.core.aio import in_thread
from vftui.core.errors import SandboxError
from vftui.runtimes.execution.commands import CommandRuntime
from vftui.runtimes.execution.programs import Finished
from vftui.runtimes.trees import base
from vftui.runtimes.trees.base import Content, Entry, Listing, Tree, below

# A script comes on stdin, since a container engine would mangle an argument that is not UTF-8. The braces make the
# shell read all of it first. It runs as root, so it keeps off the image's PATH, which an agent may be able to write to.
# Only GNU tar reads TAR_OPTIONS. A task may look at when a file was last read.
_SCRIPT = b"""{
export PATH=/usr/bin:/bin:/usr/local/bin LC_ALL=C TAR_OPTIONS='--no-unquote --atime-preserve=system'
cd / || exit
%(body)b
}
"""
# After the listing come the first few small files, which mostly spares a second call to the container engine.
_LIST = rb"""
visit() {
  if [ -d "$1" ] && { [ "$2" = 0 ] || [ ! -L "$1" ]; }; then kind=d
  elif [ -L "$1" ]; then kind=l
  elif [ -f "$1" ]; then kind=f
  elif [ -e "$1" ]; then kind=p
  else return; fi
  printf '%%s 0 - - - %%s\0' $kind "$1"
  [ $kind = d ] && [ "$2" -lt %(depth)d ] || return
  if [ "$2" != 0 ]; then
    case ${1##*/} in %(names)b) return;; esac
    case $1 in %(paths)b) return;; esac
  fi
  [ -r "$1" ] || printf '! 0 - - - %%s\0' "$1"
  for path in "${1%%/}"/* "${1%%/}"/.[!.]* "${1%%/}"/..?*; do visit "$path" $(($2 + 1)); done
}
line='%%y %%m %%s %%T@ %%C@ %%p\0'
for top in %(tops)b; do
  if find / -maxdepth 0 -printf '' 2>/dev/null; then
    find -H "$top" -maxdepth 0 -printf "$line"
    find -H "$top" -mindepth 1 -maxdepth %(depth)d -printf "$line" -type d \
      \( \( -false %(pruned)b \) -o ! -readable -printf '! 0 - - - %%p\0' \) -prune
  else
    visit "$top" 0
  fi 2>/dev/null
done
printf 'end\0'
{
  find -H %(tops)b -maxdepth %(depth)d -type d \( -false %(pruned)b \) -prune \
    -o \( -type f -o -type l \) -size -%(too_large)dc -printf '.%%p\0' | head -zn 32 | tar --null -T - -cf -
} 2>/dev/null
"""
_LINE = re.compile(rb"(.) ([0-7]{1,4}) (\d{1,20}|-) (\S{1,40}) (\S{1,40}) (/.*)", re.DOTALL)
_TIME = re.compile(rb"(-?\d+)\.(\d{9})\d*")
_ODD_PART = re.compile(rb"/\.{0,2}(/|\Z)")
_TYPES = {b"f": stat.S_IFREG, b"d": stat.S_IFDIR, b"l": stat.S_IFLNK}
_HEADER_BYTES = 4096
_READ_AHEAD_BYTES = 128 << 10
_CANNOT_RUN = 125


class ShellTree(Tree):
    def __init__(self, runtime: CommandRuntime[Any, Any]) -> None:
        self._runtime = runtime
        self._read_ahead: dict[bytes, Content] = {}

    async def list(
        self, tops: Sequence[bytes], names: Collection[bytes], paths: Collection[bytes]
    ) -> Listing:
        tests = [*((b"-name", name) for name in names), *((b"-path", path) for path in paths)]
        script = _LIST % {
            b"tops": _words(tops),
            b"depth": base.MAX_DEPTH,
            b"too_large": _READ_AHEAD_BYTES + 1,
            b"names": _words([b"", *names], b"|"),
            b"paths": _words([b"", *paths], b"|"),
            b"pruned": b" ".join(b"-o %b %b" % (test, _words([_as_pattern(text)])) for test, text in tests),
        }
        finished = await self._run(script, base.MAX_LISTING_BYTES)
        lines, end, archive = (b"\0" + finished.stdout).partition(b"\0end\0")
        if not (end or finished.truncated):
            raise _failure("list", finished)
        listing = await in_thread(partial(_listing, lines[1:] + end[:1], not end, tops))
        ahead = await in_thread(partial(_members, archive, b"", listing.entries, _READ_AHEAD_BYTES))
        # tar fills up a file that shrinks under it with zeros, and its warning was not heard.
        self._read_ahead = {
            path: content
            for path, content in ahead.items()
            if content.data is not None and not content.data.endswith(b"\0")
        }
        return listing

    async def read_some(self, entries: Mapping[bytes, Entry], most_bytes: int) -> dict[bytes, Content]:
        if entries.keys() <= self._read_ahead.keys():
            return {path: self._read_ahead[path] for path in entries}
        script = b"exec tar -cf - " + _words(b"." + path for path in entries)
        room = base.BATCH_BYTES + most_bytes + _HEADER_BYTES * len(entries)
        finished = await self._run(script, room)
        if b"not permitted" in finished.stderr:  # To keep the time of another user's file takes a privilege.
            finished = await self._run(b"TAR_OPTIONS=--no-unquote\n" + script, room)
        if finished.exit_code >= _CANNOT_RUN and not finished.truncated:
            raise _failure("read", finished)
        return await in_thread(partial(_contents, finished, entries, most_bytes))

    async def _run(self, body: bytes, most_bytes: int) -> Finished:
        return await self._runtime.read_output(["sh"], _SCRIPT % {b"body": body}, most_bytes)


def _words(words: Iterable[bytes], between: bytes = b" ") -> bytes:
    return between.join(b"'" + word.replace(b"'", b"'\\''") + b"'" for word in words)


def _as_pattern(text: bytes) -> bytes:
    return re.sub(rb"[*?\[\\]", rb"\\\g<0>", text)


def _failure(doing: str, finished: Finished) -> SandboxError:
    said = finished.stderr[-300:].decode(errors="replace").strip()
    return SandboxError(f"the command to {doing} them exited with {finished.exit_code}. {said}".strip())


def _listing(output: bytes, is_cut: bool, tops: Sequence[bytes]) -> Listing:
    lines = output.split(b"\0", base.MAX_ENTRIES)
    listing = Listing(is_cut=is_cut or bool(lines[-1]))
    inside = tuple(map(below, tops))
    for found in filter(None, map(_LINE.fullmatch, lines[:-1])):
        kind, mode, size, modified, touched, path = found.groups()
        if path not in tops and (not path.startswith(inside) or _ODD_PART.search(path)):
            continue
        if kind == b"!":
            listing.unreadable.add(path)
        else:
            listing.entries[path] = Entry(
                _TYPES.get(kind, stat.S_IFIFO) | int(mode, 8),
                int(size) if size.isdigit() and int(size) < 2**63 else None,
                _nanoseconds(modified),
                _nanoseconds(touched),
            )
    return listing


def _nanoseconds(text: bytes) -> int | None:
    found = _TIME.fullmatch(text)
    return int(found[1] + found[2]) if found else None


def _contents(finished: Finished, entries: Mapping[bytes, Entry], most_bytes: int) -> dict[bytes, Content]:
    """What an archive holds of `entries`. One that was cut off leaves the rest for another."""
    found = _members(finished.stdout, finished.stderr, entries, most_bytes)
    if not finished.truncated:
        unread = [path for path in entries if path not in found]
    else:
        unread = [] if found else [next(iter(entries))]
    return found | {path: Content(entries[path], problem=base.UNREADABLE) for path in unread}


def _members(
    packed: bytes, warnings: bytes, entries: Mapping[bytes, Entry], most_bytes: int
) -> dict[bytes, Content]:
    found: dict[bytes, Content] = {}
    with (
        suppress(tarfile.TarError, ValueError, OverflowError, RecursionError),
        tarfile.open(fileobj=io.BytesIO(packed), mode="r:", encoding="utf-8") as archive,
    ):
        for member in archive:
            if (path := _path_of(member.name)) not in entries or path in found:
                continue
            if member.islnk():  # A second name of a file that came earlier.
                found[path] = found.get(
                    _path_of(member.linkname), Content(entries[path], None, base.UNREADABLE)
                )
                continue
            found[path] = content = _content(archive, member, most_bytes)
            # tar fills up a file that shrinks under it with zeros.
            if content.data and content.data.endswith(b"\0") and b"shrank" in warnings:
                found[path] = Content(content.entry, problem=base.UNSTEADY)
    return found


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo, most_bytes: int) -> Content:
    mode, modified = stat.S_IMODE(member.mode & 0o7777), int(member.mtime) * 10**9
    if member.issym():
        target = member.linkname.encode(errors="surrogateescape")[:_HEADER_BYTES]
        return Content(Entry(stat.S_IFLNK | mode, len(target), modified), target)
    entry = Entry(stat.S_IFREG | mode, min(max(member.size, 0), 2**63 - 1), modified)
    # tar was not asked for sparse members, each of which could grow to the limit from nothing.
    if not member.isfile() or member.issparse():
        return Content(entry, problem=base.UNSTEADY)
    file = archive.extractfile(member) if 0 <= member.size <= most_bytes else None
    return Content(entry, file.read() if file else None)


def _path_of(name: str) -> bytes:
    return b"/" + name.encode(errors="surrogateescape").removeprefix(b"./")
