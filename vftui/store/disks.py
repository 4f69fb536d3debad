"""What kind of disk a path is on, and whether it is full."""

import os
from pathlib import Path

import psutil

_NETWORK_TYPES = ("nfs", "cifs", "smb", "afpfs", "webdav", "9p", "lustre", "ceph", "gpfs", "beegfs", "fuse.")
_FULL_BELOW_BYTES = 1 << 20


def is_full(folder: Path) -> bool:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return False
    return disk.f_bavail * disk.f_frsize < _FULL_BELOW_BYTES or (disk.f_files > 0 and disk.f_favail == 0)


def is_network_disk(path: Path) -> bool:
    """SQLite's write-ahead log needs shared memory, which these disks do not give reliably."""
    real = path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return (
        nearest is not None and nearest.fstype.startswith(_NETWORK_TYPES) and "overlay" not in nearest.fstype
    )
