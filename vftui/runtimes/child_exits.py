"""Spares Python 3.11 a thread for each child process. Later versions do this by themselves."""

import asyncio
import os
import sys
from collections.abc import Callable
from typing import TypeVarTuple

Extras = TypeVarTuple("Extras")

_STATUS_LOST = 255


def watch_without_threads() -> None:
    """It applies to the whole process, so it is for one that vftui owns."""
    if sys.version_info >= (3, 12) or sys.platform != "linux":
        return

    class PidfdWatcher(asyncio.ThreadedChildWatcher):
        """asyncio's own PidfdChildWatcher serves one loop only, and a plugin may run another in a thread."""

        def add_child_handler(
            self, pid: int, callback: Callable[[int, int, *Extras], object], *args: *Extras
        ) -> None:
            try:
                descriptor = os.pidfd_open(pid)
            except (AttributeError, OSError):  # An old build or kernel, or no descriptor to spare.
                super().add_child_handler(pid, callback, *args)
                return
            loop = asyncio.get_running_loop()

            def reap() -> None:
                loop.remove_reader(descriptor)
                os.close(descriptor)
                try:
                    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
                except ChildProcessError:
                    code = _STATUS_LOST
                callback(pid, code, *args)

            loop.add_reader(descriptor, reap)

    asyncio.set_child_watcher(PidfdWatcher())
