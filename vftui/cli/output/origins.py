"""Prints a regrade's or a fork's results beside those of its source."""

from collections import Counter
from pathlib import Path

from vftui.cli.output import print_fields, print_table, say
from vftui.core import formatting
from vftui.core.errors import StoreError
from vftui.core.formatting import count_of, score
from vftui.core.timing import Phase
from vftui.store.queries.regrades import has_errors_to_regrade, regrade_changes
from vftui.store.reader import RunReader
from vftui.store.rows import ForkPoint, RunInfo
from vftui.store.run_folders.folder import RunFolder

_MOST_LISTED = 20


def resume_may_regrade(run: RunInfo) -> bool:
    try:
        with _reader_of(run) as reader:
            return has_errors_to_regrade(reader)
    except StoreError:
        return True


def print_beside_source(run: RunInfo) -> None:
    print()
    try:
        with _reader_of(run) as reader:
            if point := run.forked_from:
                _print_forks(reader, point)
            else:
                _print_changes(regrade_changes(reader))
    except StoreError as error:  # The run may have stopped for this very reason.
        say(f"warning: {error}")


def _reader_of(run: RunInfo) -> RunReader:
    return RunReader(RunFolder(Path(run.path)).only(each.id for each in run.evals))


def _print_forks(reader: RunReader, point: ForkPoint) -> None:
    table = [
        ["rollout", "reward", "turns", "cost", "ended"],
        [f"source {point.rollout}", score(point.reward), f"{point.turns:,}", "", ""],
    ]
    rows = [row for row in reader.rollouts() if row.counted]
    for row in rows[:_MOST_LISTED]:
        cost = "" if row.spend.cost_usd is None else formatting.money(row.spend.cost_usd)
        ended = row.stop_condition if row.phase is Phase.SUCCESS else row.error and row.error.type
        table.append([f"fork {row.name}", score(row.reward), f"{row.turns:,}", cost, ended or str(row.phase)])
    print_table(table, numeric=(1, 2, 3))
    if more := len(rows[_MOST_LISTED:]):
        print(f"and {more:,} more")


def _print_changes(changes: Counter[str]) -> None:
    print_fields(
        f"{count_of(changes.total(), 'rollout')} graded again",
        [(f"{count:>8,}", change) for change, count in changes.most_common()],
    )
