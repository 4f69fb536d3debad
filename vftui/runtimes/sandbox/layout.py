"""What a sandbox can see, as bubblewrap's arguments."""

import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from vftui.runtimes.placement import Mount

HOME = "/home/sandbox"

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
# Not all of /etc: it holds credentials, which a sandbox started by root could read.
_SETTINGS = (
    *("alternatives", "ld.so.*", "passwd", "group", "nsswitch.conf", "hosts", "resolv.conf", "services"),
    *("protocols", "localtime", "os-release", "debian_version", "mime.types", "ssl/certs", "ssl/openssl.cnf"),
    *("ssl/cert.pem", "ca-certificates", "pki/ca-trust", "pki/tls/certs"),
    *("fonts", "terminfo", "java*", "python*"),
)


def python() -> str:
    """The interpreter behind any virtual environment: it runs the sandbox's first process, and is on its PATH."""
    return os.path.realpath(sys.executable if sys.prefix == sys.base_prefix else sys._base_executable)  # type: ignore[attr-defined]


def search_path(mounts: Iterable[Mount], packages: bool) -> str:
    """The sandbox's PATH: the mounted folders of the user's own PATH, then the system's."""
    shown = [mount.source for mount in mounts if mount.target is None]
    shown += _environment() if packages else []
    own = [entry for entry in os.get_exec_path() if any(Path(entry).is_relative_to(path) for path in shown)]
    system = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"]
    return ":".join(dict.fromkeys([*own, str(Path(python()).parent), *system]))


def is_writable(folder: str) -> bool:
    return not any(Path(folder).is_relative_to(path) for path in (Path("/proc"), Path("/dev"), *_shown()))


def arguments(
    root: Path | None, mounts: Iterable[Mount], hidden: Iterable[Path], network: bool, packages: bool = False
) -> list[str]:
    """bubblewrap's arguments. `root` is a private folder that becomes /, so writes go to disk and not to memory."""
    words = ["--unshare-all", *(["--share-net"] if network else []), "--die-with-parent", "--as-pid-1"]
    words += ["--cap-drop", "ALL", "--hostname", "sandbox", *(["--bind", str(root), "/"] if root else [])]
    words += ["--proc", "/proc", "--dev", "/dev", *_system_arguments()]
    environment = _environment() if packages else []
    for path in environment:
        words += ["--ro-bind", str(path), str(path)]
    masked = list(_masked(hidden, [*_shown(), *environment]))
    for path in masked:
        words += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", "/dev/null", str(path)]
    for mount in mounts:
        words += ["--ro-bind", str(mount.source), mount.target or str(mount.source)]
    # Last, since a mount may lie in one. What was written to a mask would take memory that nothing counts.
    return words + [word for path in masked if path.is_dir() for word in ("--remount-ro", str(path))]


@cache
def _shown() -> list[Path]:
    settings = [path for pattern in _SETTINGS for path in Path("/etc").glob(pattern)]
    folders = [Path(path) for path in _SYSTEM if Path(path).exists()]
    prefix = Path(sys.base_prefix).resolve()
    # Not the whole prefix, which may be ~/.local or the home itself.
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    libraries = [*prefix.glob(f"lib*/{version}*"), *prefix.glob("lib*/libpython*")]
    if (prefix / "conda-meta").is_dir():  # Its standard library links to the libraries beside it.
        libraries = [prefix / "lib"]
    interpreter = [*prefix.glob("bin/python*"), *libraries]
    if any(prefix.is_relative_to(folder) for folder in folders):
        interpreter = []
    return [*folders, *(path for path in (*settings, *interpreter) if path.exists())]


@cache
def _environment() -> list[Path]:
    """The parts of vftui's virtual environment, which may share its folder with a project."""
    if sys.prefix == sys.base_prefix:
        return []
    paths = [Path(sys.prefix, name) for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
    # It may name its interpreter by way of a link, as one made by uv does.
    named = Path(sys._base_executable).parent.parent  # type: ignore[attr-defined]
    if named != (prefix := named.resolve()):
        paths += [named / path.relative_to(prefix) for path in _shown() if path.is_relative_to(prefix)]
    return [path for path in paths if path.exists() and not any(map(path.is_relative_to, _shown()))]


def _system_arguments() -> Iterator[str]:
    for path in _shown():
        if path.is_symlink() and (path.parent == Path("/") or path.parent.name == "bin"):
            yield from ("--symlink", str(path.readlink()), str(path))
        else:
            yield from ("--ro-bind", str(path), str(path))


def _masked(hidden: Iterable[Path], visible: list[Path]) -> Iterator[Path]:
    """The private paths that lie inside a visible folder, such as a project in /usr/src."""
    paths = sorted({path.resolve() for path in hidden})
    needed = [Path(path).resolve() for path in (python(), os.__file__, "/bin/sh", "/usr/lib")]
    needed.append(Path(sysconfig.get_path("purelib")))
    covered: list[Path] = []
    for path in paths:
        inside = any(path.is_relative_to(shown) and path != shown for shown in visible)
        if not inside or any(path.is_relative_to(folder) for folder in covered) or not os.path.exists(path):  # noqa: PTH110
            continue
        if not any(part.is_relative_to(path) for part in needed):
            covered.append(path)
            yield path
