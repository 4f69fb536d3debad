"""Writes a comparison as Markdown for a pull request, and as JUnit XML for a test report."""

import re
import time
from xml.etree import ElementTree

from vftui.analysis.comparing import present_comparison
from vftui.analysis.comparing.comparison import Comparison
from vftui.analysis.comparing.gate import Gate
from vftui.analysis.comparing.present_comparison import PAIRED_OUTCOMES, Table
from vftui.analysis.present import markdown
from vftui.core.text import clean

# GitHub refuses a comment of over 65,536 characters.
_MOST_ROWS = 100
_PROMPT_CHARS = 160
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_markdown(comparison: Comparison, gate: Gate | None) -> str:
    """Return the comparison as Markdown, with the verdict first and the lists folded."""
    cells, runs = (
        present_comparison.verdict_cells(comparison.difference),
        (comparison.a.run, comparison.b.run),
    )
    tasksets = " and ".join(dict.fromkeys(run.taskset for run in runs))
    verdict = cells["verdict"].replace("B is", "the candidate (B) is")
    parts = [
        f"### {markdown.text(tasksets)}: {verdict}",
        "A is the baseline, and B is the candidate. Tasks are numbered from 0.",
    ]
    for line in present_comparison.gate_lines(comparison, gate) if gate else ():
        outcome, _, reason = line.partition(": ")
        parts.append(f"**Gate {outcome}:** {markdown.text(reason)}")
    if comparison.paired:
        test = ", ".join(filter(None, [cells["95% CI"], cells["p"]])) or cells["verdict"]
        counts = ", ".join(cells[outcome] for outcome in PAIRED_OUTCOMES)
        power = f" {cells['power'].capitalize()}." if cells["power"] else ""
        parts.append(f"B − A is **{cells['B − A']}** ({test}), from {cells['means']}: {counts}.{power}")
    parts.append(markdown.text(present_comparison.why_lost(comparison)))
    parts.append("\n".join(f"- Warning: {markdown.text(warning)}" for warning in comparison.warnings))
    header, *rows = present_comparison.runs_table(comparison, time.time()).rows
    parts.append(markdown.table([header, ["run", *(run.address for run in runs)], *rows]))
    if groups := present_comparison.groups_table(comparison):
        parts.append(_table(groups))
    for title, count, table in (
        (
            "Tasks lost",
            comparison.counts["lost"],
            present_comparison.tasks_table(comparison, "lost", _PROMPT_CHARS),
        ),
        (
            "Tasks won",
            comparison.counts["won"],
            present_comparison.tasks_table(comparison, "won", _PROMPT_CHARS),
        ),
        (
            "Settings that differ",
            len(comparison.config_changes),
            present_comparison.changes_table(comparison),
        ),
    ):
        if table:
            parts.append(f"<details><summary>{title} ({count:,})</summary>\n\n{_table(table)}\n\n</details>")
    return "\n\n".join(filter(None, parts)) + "\n"


def as_junit(comparison: Comparison, gate: Gate) -> str:
    """Return the gate as two test cases. A regression fails one, and too little to tell is an error of the other."""
    name = _inert(f"vftui.{comparison.b.run.taskset}")
    counts = {"tests": "2", "failures": f"{bool(gate.regression):d}", "errors": f"{bool(gate.cannot_tell):d}"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=name, skipped="0")
    properties = ElementTree.SubElement(suite, "properties")
    values = {"a": comparison.a.run.address, "b": comparison.b.run.address, "margin": gate.margin}
    found = comparison.difference
    for key, value in (
        values | {"difference": found.mean, "p_value": found.p_value, "verdict": found.verdict}
    ).items():
        ElementTree.SubElement(
            properties, "property", name=key, value="" if value is None else _inert(str(value))
        )
    not_worse, enough = (
        ElementTree.SubElement(suite, "testcase", classname=name, name=case)
        for case in ("B is not clearly worse than A", "enough tasks are scored and paired to tell")
    )
    if gate.regression:
        failure = ElementTree.SubElement(not_worse, "failure", type="regression", message=gate.regression)
        failure.text = _lines(present_comparison.tasks_table(comparison, "lost"))
    if gate.cannot_tell:
        error = ElementTree.SubElement(enough, "error", type="cannot_tell", message=gate.cannot_tell[0])
        error.text = "\n".join(gate.cannot_tell)
    fields = [f"{label:10}{value}" for label, value in present_comparison.verdict_fields(comparison) if value]
    groups = _lines(present_comparison.groups_table(comparison))
    ElementTree.SubElement(not_worse, "system-out").text = "\n".join([*map(_inert, fields), groups]).strip()
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _table(table: Table) -> str:
    left_out = len(table.rows) - 1 - _MOST_ROWS
    notes = [f"and {left_out:,} more, which --json lists" if left_out > 0 else "", table.note]
    shown = markdown.table(table.rows[: _MOST_ROWS + 1], table.numeric)
    return "\n\n".join([shown, *map(markdown.text, filter(None, notes))])


def _lines(table: Table | None) -> str:
    return _inert("\n".join([*map("\t".join, table.rows), table.note])).rstrip() if table else ""


def _inert(text: str) -> str:
    """Clean the text, and replace the characters that cannot stand in XML even when escaped."""
    return _NOT_IN_XML.sub("\ufffd", clean(text))
