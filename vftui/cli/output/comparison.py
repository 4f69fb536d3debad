"""Prints a comparison."""

import os
import time

from vftui.analysis import present, present_comparison
from vftui.analysis.compare import Comparison, ConfigChange, TaskPair, prompt_line
from vftui.cli.output import print_fields, print_table
from vftui.core.text import one_line
from vftui.store.reader import RunReader

_MOST_TASKS = 10
_MOST_VALUE_CHARS = 40


def print_comparison(comparison: Comparison, reader_a: RunReader) -> None:
    # Side by side, two paths would overflow 80 columns.
    print_table([["", "run"], ["A", comparison.a.run.path], ["B", comparison.b.run.path]])
    print()
    a, b = rows = present.summary_rows([comparison.a, comparison.b], time.time())
    print_table([["", "A", "B"], *([key, a[key], b[key]] for key in present.filled(a, rows) if key != "run")])
    if comparison.config_changes:
        print()
        print_table([["config", "A", "B"], *map(_change, comparison.config_changes)])
    lost, won = comparison.counts["lost"], comparison.counts["won"]
    for outcome, indices in (("lost", range(lost)), ("won", range(lost, lost + won))):
        if indices:
            print()
            tasks = [_task(comparison.tasks[index], reader_a) for index in indices[:_MOST_TASKS]]
            print_table([[outcome, "A", "B", "B − A", ""], *tasks], numeric=(1, 2, 3))
            if len(indices) > _MOST_TASKS:
                print(f"and {len(indices) - _MOST_TASKS:,} more, which --json lists")
    # Last, so that the lists above cannot push it off the screen.
    print()
    cells = present_comparison.verdict_cells(comparison)
    fields = [
        ("reward", "  ".join(filter(None, map(cells.get, ("B − A", "95% CI", "verdict"))))),
        ("", cells.get("means", "")),
        ("tasks", ", ".join(filter(None, map(cells.get, present_comparison.PAIRED_OUTCOMES)))),
    ]
    print_fields("B against A", [*fields, *(("warning", text) for text in comparison.warnings)])


def _change(change: ConfigChange) -> list[str]:
    values = [change.a, change.b]
    if all(isinstance(value, str) for value in values) and max(map(len, values)) > _MOST_VALUE_CHARS:
        # Long paths and prompts often differ only near the end.
        start = len(os.path.commonprefix(values)) - 12  # noqa: RUF071 - by characters, as meant
        values = [f"…{value[start:]}" for value in values] if start > 0 else values
    return [change.key, *(present.value_cell(value, _MOST_VALUE_CHARS) for value in values)]


def _task(pair: TaskPair, reader_a: RunReader) -> list[str]:
    assert pair.a
    name, *numbers = present_comparison.task_cells(pair).values()
    about = one_line(pair.a.title or prompt_line(reader_a, pair.a), _MOST_VALUE_CHARS)
    return [f"task {name}", *numbers, about]
