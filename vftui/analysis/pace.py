"""When a run will end, at its present engine's own rate: what earlier ones finished says nothing of it."""

from vftui.store.rows import RunInfo


def time_left(run: RunInfo, unfinished: int, done_by_this_engine: int, now: float) -> float | None:
    """In seconds; None if nothing is left, or there is no rate yet."""
    if not (unfinished and done_by_this_engine):
        return None
    return max(0.0, now - run.started) / done_by_this_engine * unfinished
