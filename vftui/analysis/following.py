"""Keeps a tally up to date with a live run, holding only the rows that can still change."""

from vftui.analysis.summary import Summary, time_left
from vftui.analysis.tally import Tally
from vftui.core.timing import DONE_PHASES, Phase
from vftui.store.reader import RunReader
from vftui.store.rows import RolloutRow

_UNTOUCHED, _OTHER = 1, 2


class FollowedRun:
    def __init__(self, reader: RunReader) -> None:
        self._reader = reader
        self._run = reader.info()
        self._start_over()

    def catch_up(self, page: int = 500) -> bool:
        """Read one page of changes; True once there are no more."""
        rows = self._reader.changes(self._seq, page)
        for row in rows:
            if not self._take_back(row):
                self._start_over()
                return False
            self._add(row)
        return len(rows) < page

    def summary(self) -> Summary:
        before, self._run = self._run, self._reader.info()
        if self._run.started != before.started:  # Resumed: the threshold and the rate may be others now.
            self._start_over()
            while not self.catch_up():
                pass
        return self.tally.summary(self._run)

    def eta(self, now: float) -> float | None:
        left = sum(count for phase, count in self.tally.phases.items() if phase not in DONE_PHASES)
        return time_left(self._run, left, self.tally.done_by_this_engine, now)

    def _start_over(self) -> None:
        self.tally = Tally.of(self._run)
        self._seq = 0
        self._changing: dict[int, RolloutRow] = {}
        self._seen = bytearray()

    def _add(self, row: RolloutRow) -> None:
        self.tally.add(row)
        self._seq = row.seq
        self._seen.extend(bytes(max(0, row.id + 1 - len(self._seen))))
        untouched = _is_untouched(row)
        self._seen[row.id] = _UNTOUCHED if untouched else _OTHER
        if not (row.done or untouched):
            self._changing[row.id] = row

    def _take_back(self, row: RolloutRow) -> bool:
        """False if its last state was let go: a finished rollout is being tried again."""
        seen = self._seen[row.id] if row.id < len(self._seen) else 0
        if seen == _UNTOUCHED:
            self.tally.remove(RolloutRow(id=row.id, task_id=row.task_id, task_ref=row.task_ref))
        elif row.id in self._changing:
            self.tally.remove(self._changing.pop(row.id))
        elif seen:
            return False
        return True


def _is_untouched(row: RolloutRow) -> bool:
    """Whether a blank row would count the same. One put back to pending may have been paid for."""
    marks = (
        row.agent.calls,
        row.judge.calls,
        row.resampled,
        row.diverged,
        row.note,
        row.timing.start is not None,
    )
    return row.phase is Phase.PENDING and row.counted and not any(marks)
