"""Keeps copies of git repositories. An address, a commit or a path may come from a stranger's registry."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from vftui.core.errors import InputError
from vftui.core.files import cache_folder
from vftui.core.text import content_key

log = logging.getLogger(__name__)

_ADDRESS = re.compile(r"((https?|ssh|git)://\w|file:///|/|\w[\w.-]*@\w[\w.-]*:(?![:-]))[^\0-\x1f]*")
_REVISION = re.compile(r"\w[\w./+-]*", re.ASCII)
_SETTINGS = (
    "core.autocrlf=false",
    "core.hooksPath=/dev/null",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
)


@dataclass(frozen=True, slots=True)
class Checkout:
    """A cached copy of a repository's files at one commit."""

    folder: Path
    origin: str
    """The address and the commit."""


def checkout(url: str, revision: str | None, paths: Sequence[str], refresh: bool) -> Checkout:
    """Copy a repository's folders `paths`, or all, into the cache. A branch stays at the commit first seen."""
    revision = revision or "HEAD"
    if not _ADDRESS.fullmatch(url):
        raise InputError(
            f"{_redacted(url)!r} is not a git address. Use https://, ssh://, git://, file:// or user@host:path."
        )
    if not _REVISION.fullmatch(revision):
        raise InputError(f"{revision!r} is not a commit, branch or tag of {_redacted(url)}.")
    folders = sorted({checked_path(path) for path in paths})

    def download(folder: Path) -> None:
        log.info("downloading %s at %s", _redacted(url), revision)
        commit = _clone(folder / "files", url, revision, [] if "." in folders else folders)
        (folder / "commit").write_text(commit)

    copy = cached([url, revision, folders], download, refresh)
    return Checkout((copy / "files").resolve(), f"{_redacted(url)}@{(copy / 'commit').read_text()}")


def cached(key: object, download: Callable[[Path], None], refresh: bool) -> Path:
    """Return the cache's folder for `key`, which `download` fills if need be. No run sees it half filled."""
    copy = cache_folder() / "harbor" / content_key(key)
    if copy.exists() and not refresh:
        return copy
    copy.parent.mkdir(parents=True, exist_ok=True)
    # Each download keeps its own folder, behind a link, since another run may still be reading an older one.
    fresh = Path(tempfile.mkdtemp(prefix=f"{copy.name}-", dir=copy.parent))
    try:
        download(fresh)
    except BaseException:
        shutil.rmtree(fresh)
        raise
    (fresh / "link").symlink_to(fresh.name)
    (fresh / "link").replace(copy)
    return fresh


def checked_path(path: str) -> str:
    parts = PurePosixPath(path)
    if parts.is_absolute() or {"..", ".git"} & set(parts.parts) or not path.isprintable():
        raise InputError(f"{path!r} is not a path inside a repository.")
    return str(parts)


def _clone(folder: Path, url: str, revision: str, folders: list[str]) -> str:
    def git(*words: str, stdin: str = "") -> str:
        return _git(folder, url, words, stdin)

    folder.mkdir()
    git("init", "--quiet", "--template=")
    git("remote", "add", "--", "origin", url)
    if folders:
        git("sparse-checkout", "set", "--cone", "--stdin", stdin="".join(f"./{path}\n" for path in folders))
    try:
        git(
            "fetch", "--quiet", "--depth=1", *["--filter=blob:none"] * bool(folders), "--", "origin", revision
        )
        wanted = "FETCH_HEAD"
    except InputError:
        if not re.fullmatch("[0-9a-f]{4,64}", revision):
            raise
        # A shortened commit cannot be asked for by name, and some servers refuse whole ones too.
        git("fetch", "--quiet", "--tags", "--", "origin")
        wanted = revision
    commit = git("rev-parse", "--verify", f"{wanted}^{{commit}}").strip()
    git("checkout", "--quiet", "--detach", commit)
    if any((folder / name).is_file() for name in git("ls-files", "-z", ":(attr:filter=lfs)").split("\0")):
        if not shutil.which("git-lfs"):
            raise InputError(f"{_redacted(url)} keeps files in Git LFS. Install git-lfs.")
        git("lfs", "install", "--local", "--skip-repo")
        git("lfs", "pull", *[f"--include={','.join(folders)}"] * bool(folders))
    shutil.rmtree(folder / ".git")
    return commit


def _git(folder: Path, url: str, words: Sequence[str], stdin: str) -> str:
    # Inside a git hook, these would point every command at the user's own repository.
    own = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
    env = {name: value for name, value in os.environ.items() if name not in own}
    env |= {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file", "GIT_TERMINAL_PROMPT": "0"}
    argv = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *words]
    try:
        done = subprocess.run(
            argv, cwd=folder, env=env, input=stdin, capture_output=True, text=True, errors="replace"
        )
    except FileNotFoundError:
        raise InputError(f"downloading {_redacted(url)} needs git. Install it.") from None
    if done.returncode:
        raise InputError(
            f"cannot download {_redacted(url)}: {_redacted(done.stderr.strip())[-500:]}\n"
            "Check the address and the connection, or set taskset.path to a copy."
        )
    return done.stdout


def _redacted(text: str) -> str:
    """The text without the password or token that an address in it may hold."""
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)
