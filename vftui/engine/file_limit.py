"""Makes room for as many sockets and pipes as the concurrency needs."""

import logging
import resource
from contextlib import suppress

log = logging.getLogger(__name__)

_FILES_A_ROLLOUT = 8


def raise_file_limit(concurrency: int) -> None:
    wanted = 256 + concurrency * _FILES_A_ROLLOUT
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
        soft = allowed
    if soft < 64 + concurrency:
        log.warning(
            "only %d files may be open, too few for %d rollouts at once. Run: ulimit -n %d",
            soft,
            concurrency,
            wanted,
        )
