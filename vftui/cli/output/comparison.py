"""Prints a comparison, as text, JSON, Markdown or JUnit XML."""

import time

from vftui.analysis.comparing import present_comparison, reports
from vftui.analysis.comparing.comparison import Comparison
from vftui.analysis.comparing.gate import Gate
from vftui.cli.output import print_bytes, print_fields, print_table, say
from vftui.core.text import json_line


def print_comparison(comparison: Comparison, gate: Gate | None, form: str) -> None:
    if form == "text":
        _print_text(comparison, gate)
        return
    if form == "json":
        _print_json(comparison, gate)
    elif form == "junit" and gate:
        print_bytes(reports.as_junit(comparison, gate).encode())
    else:
        print_bytes(reports.as_markdown(comparison, gate).encode(errors="replace"))
    # The output is likely to go to a file, and the log should still say why the step failed.
    for line in present_comparison.gate_lines(comparison, gate) if gate and not gate.passed else ():
        say(f"The gate {line}")


def _print_text(comparison: Comparison, gate: Gate | None) -> None:
    # Side by side, two paths would overflow 80 columns.
    print_table([["", "run"], ["A", comparison.a.run.address], ["B", comparison.b.run.address]])
    tables = [
        present_comparison.runs_table(comparison, time.time()),
        present_comparison.changes_table(comparison),
        present_comparison.tasks_table(comparison, "lost"),
        present_comparison.tasks_table(comparison, "won"),
        present_comparison.groups_table(comparison),
    ]
    for table in filter(None, tables):
        print()
        print_table(table.rows, table.numeric)
        if table.note:
            print(table.note)
    # Last, so that the lists above cannot push it off the screen.
    print()
    said = present_comparison.gate_lines(comparison, gate) if gate else []
    print_fields(
        "B against A", [*present_comparison.verdict_fields(comparison), *(("gate", line) for line in said)]
    )


def _print_json(comparison: Comparison, gate: Gate | None) -> None:
    """Print one object on one line, writing its list of tasks a page at a time."""
    whole = json_line(comparison.to_json() | {"gate": gate and gate.to_json(), "tasks": []})
    print_bytes(whole.removesuffix(b"]}\n"))
    for number, page in enumerate(comparison.tasks.pages()):
        print_bytes(b"," * (number > 0) + json_line([pair.to_json() for pair in page])[1:-2])
    print_bytes(b"]}\n")
