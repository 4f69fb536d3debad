"""A run's rows in the order of the table. A change moves only the rows that it touches."""

import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable

from vftui.core.timing import Phase
from vftui.store.rows import RolloutRow
from vftui.ui.labels import known_cost

# The task's first boot, the task, the rollout's own boot, its number, its id.
Key = tuple[float, int, float, int, int]


class RowOrder:
    """Tasks by their first boot, and a task's rollouts by theirs. What has not booted comes last."""

    def __init__(self) -> None:
        self._rows: dict[int, RolloutRow] = {}
        self._tasks: defaultdict[int, list[int]] = defaultdict(list)
        self._keys: dict[int, Key] = {}
        self._sorted: list[Key] = []
        self.changed: set[int] = set()
        """The rollouts that changed or moved since the view last took them."""
        self.under_way: set[int] = set()
        self.widest_ref = 0
        self.highest_number = 0
        self.has_titles = False
        self.has_costs = False

    def __len__(self) -> int:
        return len(self._sorted)

    def __getitem__(self, index: int) -> RolloutRow:
        return self._rows[self._sorted[index][-1]]

    def by_id(self, rollout_id: int) -> RolloutRow:
        return self._rows[rollout_id]

    def index_of(self, rollout_id: int) -> int:
        return bisect_left(self._sorted, self._keys[rollout_id])

    def key_of(self, rollout_id: int) -> Key:
        return self._keys[rollout_id]

    def snapshot(self) -> tuple[list[Key], dict[int, RolloutRow]]:
        """Copies, for another thread to read."""
        return self._sorted.copy(), self._rows.copy()

    @property
    def end_of_started(self) -> int:
        """The index after the last task's last rollout to have booted."""
        end = bisect_left(self._sorted, (math.inf,))
        return end and bisect_left(self._sorted, (*self._sorted[end - 1][:2], math.inf))

    def update(self, rows: Iterable[RolloutRow]) -> None:
        moved_tasks = set()
        for row in rows:
            old = self._rows.get(row.id)
            self._rows[row.id] = row
            self.changed.add(row.id)
            self.has_costs = self.has_costs or known_cost(row.agent.plus(row.judge)) is not None
            if row.done or row.phase is Phase.PENDING:
                self.under_way.discard(row.id)
            else:
                self.under_way.add(row.id)
            if old is None:
                self._tasks[row.task_id].append(row.id)
                self.widest_ref = max(self.widest_ref, len(row.task_ref))
                self.highest_number = max(self.highest_number, row.number)
                self.has_titles |= bool(row.task_title)
            if old is None or old.timing.start != row.timing.start:
                moved_tasks.add(row.task_id)
        for task_id in moved_tasks:
            self._place(task_id)

    def _place(self, task_id: int) -> None:
        rows = [self._rows[rollout_id] for rollout_id in self._tasks[task_id]]
        first_boot = min(map(_boot, rows))
        for row in rows:
            key, old = (first_boot, task_id, _boot(row), row.number, row.id), self._keys.get(row.id)
            if key != old:
                if old:
                    del self._sorted[bisect_left(self._sorted, old)]
                if self._sorted and key < self._sorted[-1]:
                    insort(self._sorted, key)
                else:
                    self._sorted.append(key)
                self.changed.add(row.id)
                self._keys[row.id] = key


def _boot(row: RolloutRow) -> float:
    return math.inf if row.timing.start is None else row.timing.start
