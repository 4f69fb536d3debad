"""What the `vftui` command exits with."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    ROLLOUTS_FAILED = 1
    BAD_INPUT = 2
    STOPPED = 3
    BELOW_THRESHOLD = 4
    INTERNAL = 70
    SIGINT = 130
    SIGTERM = 143
