"""Prints a ranking as text that fits the terminal."""

import shlex

from vftui.analysis.present.cells import filled
from vftui.analysis.present.origins import inherited_note
from vftui.analysis.present.parts import Cells
from vftui.analysis.present.roles import COLUMNS
from vftui.analysis.ranking import present_ranking
from vftui.analysis.ranking.table import Ranking
from vftui.cli.output import excess_width, print_table, print_wrapped, say
from vftui.core.text import one_line

_BLOCK_COLUMNS = ("variant", "result", "scored", "errors", "cost", "judges", "time", "state")
_DROPPED_FIRST = ("time", "scored", "judges")
_NARROWEST_VARIANT = 12
_DROPPED_FROM_ROLES = ("turns", "tasks", "trainable", "scored")


def print_ranking(ranking: Ranking) -> None:
    rows, numeric = present_ranking.table(ranking)
    if _would_wrap(rows):
        _print_each_taskset(ranking)
    else:
        print_table(rows, numeric)
    _print_roles(ranking)
    print()
    for line in present_ranking.conclusions(ranking):
        print_wrapped(line)
    _print_common_failures(ranking)
    if note := inherited_note(ranking.summaries):
        print_wrapped(note)
    print_wrapped(present_ranking.legend_line(ranking))
    for warning in ranking.warnings:
        say(f"warning: {warning}")


def _print_common_failures(ranking: Ranking) -> None:
    for line in present_ranking.common_failure_lines(ranking):
        print_wrapped(line)
    path, *other_runs = {summary.run.path for summary in ranking.summaries} or {""}
    if ranking.failed_by_all and not other_runs:
        print_wrapped(
            f"To list them, run `vftui browse {shlex.quote(path)}`, press d, and Tab to `all fail`."
        )


def _print_roles(ranking: Ranking) -> None:
    shown = list(COLUMNS)
    for key in _DROPPED_FROM_ROLES:
        if _would_wrap(present_ranking.roles_table(ranking, shown)[0]):
            shown.remove(key)
    rows, numeric = present_ranking.roles_table(ranking, shown)
    if rows:
        print()
        print_table(rows, numeric)


def _would_wrap(rows: list[list[str]]) -> bool:
    return excess_width(rows) > 0


def _shorten_variants(shown: list[str], header: Cells, rows: list[Cells]) -> None:
    """Cut the start of long variants until the table fits, since the cost decides among evals that are tied."""
    excess = excess_width([[row[key] for key in shown] for row in (header, *rows)])
    room = max(max(len(row["variant"]) for row in rows) - excess, _NARROWEST_VARIANT)
    short = [text if len(text := row["variant"]) <= room else f"…{text[1 - room :]}" for row in rows]
    if len(set(short)) == len({row["variant"] for row in rows}):
        for row, text in zip(rows, short, strict=True):
            row["variant"] = text


def _print_each_taskset(ranking: Ranking) -> None:
    """Print a table for each taskset, one under another and without the columns that do not fit."""
    with_cost, lines = present_ranking.has_costs(ranking), []
    for taskset in ranking.tasksets:
        lines.append(
            [
                present_ranking.entry_cells(entry, with_cost)
                | {
                    "model": one_line(row.model, 1000),
                    "variant": row.variant,
                    "result": present_ranking.result_cell(entry),
                }
                for row, entry in ranking.column(taskset)
            ]
        )
    for at, (taskset, rows) in enumerate(zip(ranking.tasksets, lines, strict=True)):
        shown = ["model", *filled(_BLOCK_COLUMNS, rows)]
        header = {key: key for key in shown} | {"result": one_line(taskset, 60)}
        for key in (key for key in _DROPPED_FIRST if key in header):
            if _would_wrap([[row[key] for key in shown] for row in (header, *rows)]):
                shown.remove(key)
        _shorten_variants(shown, header, rows)
        numeric = [
            place for place, key in enumerate(shown) if key in ("scored", "errors", "cost", "judges", "time")
        ]
        print("\n" * bool(at), end="")
        print_table([[row[key] for key in shown] for row in (header, *rows)], numeric)
