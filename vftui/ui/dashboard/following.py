"""Chooses the rollouts on the screen while the table follows a live run, so that the active ones are in view."""

from collections.abc import Sequence

from vftui.core.timing import TIMED_PHASES, Phase
from vftui.store.rows import RolloutRow

MORE = 0
"""In place of an id, the line that counts the active rollouts for which there is no room."""


def gathered(newest: Sequence[RolloutRow], active: Sequence[tuple[float, int]]) -> list[int]:
    """Return an id for each line, or nothing if the screenful of `newest` rows has every active rollout.

    `active` has when each one booted and its id, the oldest first. They take the lines of pending rollouts, and then
    of those that ended. If there are too many, the oldest, which may be stuck, share the screen with the newest.
    """
    rows, lines = {row.id: row for row in newest}, len(newest)
    elsewhere = [(booted, key) for booted, key in active if key not in rows]
    if not elsewhere or not rows:
        return []
    # The order of a large run is read less often than its rollouts boot.
    last_boot = max(row.timing.start or 0.0 for row in newest)
    ids = [key for booted, key in elsewhere if booted <= last_boot]
    ids += [*rows, *(key for booted, key in elsewhere if booted > last_boot)]
    pending = [row.id for row in reversed(newest) if row.phase is Phase.PENDING]
    ended = [row.id for row in newest if row.phase not in (Phase.PENDING, *TIMED_PHASES)]
    left_out = set([*pending, *ended][: len(elsewhere)])
    ids = [key for key in ids if key not in left_out]
    if len(ids) <= lines or lines < 3:
        return ids[:lines]
    return [*ids[: lines // 2], MORE, *ids[lines // 2 + 1 - lines :]]
