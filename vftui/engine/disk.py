"""Watches the disks, so that a full one costs no rollout its score.

A rollout that passes its limit, or takes the room that the others need, is ended. If none is to blame, the run
stops while there is still room to say so. An attempt that ran while a disk was full is not scored.
"""

import asyncio
import math
import os
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from vftui.clients.gate import RunGate
from vftui.core.aio import in_thread
from vftui.core.errors import SandboxError
from vftui.runtimes.execution.processes import unnamed_file_bytes
from vftui.runtimes.limits import over_disk_limit
from vftui.runtimes.placement import DiskUse

# Looks are spaced so that a writer this fast cannot use up the room that is left between two of them.
_BYTES_A_SECOND = 4 << 30
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.25
# Folders are measured as the free space falls. This is for one that grows while another shrinks.
_MEASURE_SECONDS = 10.0
_MOST_RERUNS = 3


@dataclass(eq=False, slots=True)
class DiskAccount:
    """One attempt's use of the disk."""

    name: str
    fail: Callable[[SandboxError], None]
    uses: list[DiskUse] = field(default_factory=list)
    free_at_start: int = 0
    size: int = 0
    recent_size: int = 0
    """The larger of the last two, since a program may delete its file as soon as a write fails."""
    saw_full: bool = False
    breach: SandboxError | None = None

    @property
    def limit(self) -> float:
        """Gigabytes."""
        return max((use.limit for use in self.uses if use.limit), default=math.inf)


@dataclass(slots=True)
class _Disk:
    folder: Path
    floor: int
    free: int = 0
    most_free: int = 0

    def look(self) -> None:
        with suppress(OSError):
            status = os.statvfs(self.folder)
            out_of_files = status.f_files and status.f_favail < 16
            self.free = 0 if out_of_files else status.f_bavail * status.f_frsize
            self.most_free = max(self.most_free, self.free)

    @property
    def full_at(self) -> int:
        """Above zero, since the very moment at which a write fails is easy to miss."""
        return max(64 << 10, min(32 << 20, self.most_free // 16))

    @property
    def headroom(self) -> int:
        return self.free - max(self.floor, self.full_at)

    @property
    def shortage(self) -> str:
        if self.free < self.floor:
            return (
                f"the disk of {self.folder} has {self.free >> 20} MB free, under min_free_disk_mb "
                f"({self.floor >> 20}). Free some space, or lower that floor."
            )
        return f"the disk is full at {self.folder}. Free some space."


class DiskWatch:
    """Polls the free space and the rollouts' folders.

    It looks from a thread, since a busy event loop could miss a disk that fills in a tenth of a second.
    """

    def __init__(self, run_folder: Path, floor_mb: int, gate: RunGate) -> None:
        self._work = _Disk(Path(tempfile.gettempdir()), floor_mb << 20)
        self._disks = [_Disk(run_folder, floor_mb << 20), self._work]
        self._device = -1
        with suppress(OSError):
            self._device = self._work.folder.stat().st_dev
            if run_folder.stat().st_dev == self._device:
                self._disks = [self._work]
        self._gate = gate
        self._loop = asyncio.get_running_loop()
        self._accounts: set[DiskAccount] = set()
        self._reruns: Counter[str] = Counter()
        self._least_limit = math.inf
        self._lock = threading.Lock()
        self._is_polling = False
        self._wake = threading.Event()
        self._measure_after = 0.0
        self._look()

    def has_room(self) -> bool:
        """Stops the run if a disk is short. Where a rollout's files may be the cause, the thread decides."""
        for disk in self._look():
            if disk is not self._work or not any(account.uses for account in self._accounts):
                self._gate.halt("disk", disk.shortage)
                return False
            self._wake.set()
        return True

    @contextmanager
    def watching(self, account: DiskAccount) -> Iterator[None]:
        """Watch an attempt, from before it has files until they are removed."""
        account.free_at_start = self._work.free
        with self._lock:
            self._accounts.add(account)
            if not self._is_polling:
                self._is_polling = True
                threading.Thread(target=self._poll, daemon=True).start()
        try:
            yield
        finally:
            self._accounts.discard(account)
            account.fail = lambda _: None  # Its episode is then in no cycle, and is freed at once.

    def add(self, account: DiskAccount, use: DiskUse) -> None:
        account.uses.append(use)
        if use.limit and use.limit * 2**30 < self._least_limit:
            self._least_limit = use.limit * 2**30
            self._wake.set()

    async def check_limit(self, account: DiskAccount) -> None:
        """Hold an attempt that is ending to its limit, so that its outcome does not depend on the last look."""
        if account.limit < math.inf:
            await in_thread(partial(self._measure, account, {}, slow_too=False))

    def must_run_again(self, account: DiskAccount) -> bool:
        """Whether a full disk may have shaped this attempt's result, so that it must run again."""
        if not self.has_room():
            return True
        if account.saw_full:
            self._reruns[account.name] += 1
            if self._reruns[account.name] > _MOST_RERUNS:
                self._gate.halt(
                    "disk",
                    f"a disk was full each time that rollout {account.name} ran. Free some space, or lower "
                    "max_concurrent.",
                )
        return account.saw_full

    def _look(self) -> list[_Disk]:
        """Measure the disks, and return those that are short of room."""
        for disk in self._disks:
            disk.look()
            if disk.free < disk.full_at:
                for account in self._accounts.copy():
                    account.saw_full = True
        return [disk for disk in self._disks if disk.headroom < 0]

    def _poll(self) -> None:
        review: threading.Thread | None = None
        free, fallen, measured_at = self._work.free, 0, time.monotonic()
        while self._goes_on():
            is_short, now = bool(self._look()) and not self._gate.stop, time.monotonic()
            free, fallen = self._work.free, fallen + max(0, free - self._work.free)
            room = min(self._least_limit, *(disk.headroom for disk in self._disks))
            has_fallen = fallen > max(room / 8, 1 << 20)
            is_due = (has_fallen or now > measured_at + _MEASURE_SECONDS) and now > self._measure_after
            # On a thread of its own: a large folder takes seconds to measure, and the looks must go on.
            if (is_short or is_due) and not (review and review.is_alive()):
                review = threading.Thread(target=self._review, args=(is_short or has_fallen,), daemon=True)
                review.start()
                fallen, measured_at = 0, now
            self._wake.wait(min(max(room / _BYTES_A_SECOND, _SHORTEST_PAUSE), _LONGEST_PAUSE))
            self._wake.clear()

    def _goes_on(self) -> bool:
        with self._lock:
            self._is_polling = bool(self._accounts)
            return self._is_polling

    def _review(self, closely: bool) -> None:
        began, accounts = time.monotonic(), [account for account in self._accounts.copy() if account.uses]
        was_short = self._work.headroom < 0
        unnamed = unnamed_file_bytes(self._device) if closely and accounts else {}
        for account in accounts:
            if not account.breach:
                self._measure(account, unnamed, slow_too=was_short)
        self._measure_after = time.monotonic() + 4 * (time.monotonic() - began)
        for disk in self._look():
            # A shortage that began during the measuring is left to the next review, which has fresh sizes.
            if disk is not self._work or (was_short and not self._make_room(accounts)):
                self._on_loop(self._gate.halt, "disk", disk.shortage + _largest(accounts))

    def _measure(self, account: DiskAccount, unnamed: dict[str, int], slow_too: bool) -> None:
        uses = list(account.uses)
        labels = tuple(use.label for use in uses)
        size = sum(size for label, size in unnamed.items() if label.startswith(labels))
        size += sum(use.measure() for use in uses if slow_too or not use.is_slow)
        account.size, account.recent_size = size, max(size, account.size)
        if size > account.limit * 2**30:
            self._end(account, over_disk_limit(account.limit))
        elif account.saw_full and self._is_to_blame(account, account.recent_size):
            self._end(account, self._filled_the_disk(account))

    def _make_room(self, accounts: list[DiskAccount]) -> bool:
        """Ends the rollout that is to blame for the shortage. False if there is none."""
        innocent = [account for account in accounts if not account.breach]
        largest = max(innocent, key=lambda account: account.recent_size, default=None)
        on_its_way = sum(account.recent_size for account in accounts if account.breach)
        if self._work.headroom + on_its_way >= 0:
            return True
        if largest and self._is_to_blame(largest, sum(account.recent_size for account in accounts)):
            self._end(largest, self._filled_the_disk(largest))
            return True
        return len(innocent) < len(accounts)  # One that was ended may have grown since it was measured.

    def _is_to_blame(self, account: DiskAccount, held_by_rollouts: int) -> bool:
        """Whether an attempt holds a quarter of the room that there was, and rollouts took most of what has gone."""
        room = max(account.free_at_start, held_by_rollouts + max(self._work.floor, self._work.full_at))
        return account.recent_size >= room / 4 and held_by_rollouts >= (room - self._work.floor) / 2

    def _filled_the_disk(self, account: DiskAccount) -> SandboxError:
        return SandboxError(
            f"the rollout was filling the disk of {self._work.folder}, with {account.recent_size >> 20} MB of "
            "files. For more room, free some space, set TMPDIR to a larger disk, or lower min_free_disk_mb"
        )

    def _end(self, account: DiskAccount, error: SandboxError) -> None:
        account.breach = account.breach or error
        self._on_loop(account.fail, error)
        for use in list(account.uses):
            use.kill()

    def _on_loop(self, function: Callable[..., None], *arguments: object) -> None:
        with suppress(RuntimeError):  # The run has ended.
            self._loop.call_soon_threadsafe(function, *arguments)


def _largest(accounts: list[DiskAccount]) -> str:
    largest = max(accounts, key=lambda account: account.size, default=None)
    if largest is None or largest.size < 1 << 20:
        return ""
    total = sum(account.size for account in accounts)
    return (
        f" The running rollouts hold {total >> 20} MB; {largest.name} has the most, {largest.size >> 20} MB."
    )
