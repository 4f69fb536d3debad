"""A rollout's label, notes and scans' answers, as a JSON record and a table hold them."""

from collections.abc import Iterable

from vftui.core.text import Json
from vftui.store import annotations
from vftui.store.annotations import Annotation
from vftui.store.reader import RunReader


def as_record(own: list[Annotation]) -> Json:
    return {
        "label": next((each.value for each in own if each.kind == "label"), None),
        "notes": [{"text": each.text, **_place(each)} for each in own if each.kind == "note"],
        "scans": {
            each.name: {"value": each.value, "reason": each.text, "model": each.author, **_place(each)}
            for each in own
            if each.kind == "scan"
        },
    }


def columns(reader: RunReader) -> dict[str, type | None]:
    """Return the columns for the annotations that the run has.

    There are no others, so that a column of labels can be added to the export of a run that has none.
    """
    found: dict[str, type | None] = dict.fromkeys(annotations.names(reader, "label"))
    found |= dict.fromkeys(annotations.names(reader, "note"), str)
    for name in annotations.names(reader, "scan"):
        found |= {f"scans.{name}": None, f"scans.{name}.reason": str}
    return found


def as_cells(own: Iterable[Annotation]) -> Json:
    cells: Json = {}
    for each in own:
        if each.kind == "label":
            cells["label"] = each.value
        elif each.kind == "note":
            cells["note"] = f"{cells['note']}\n{each.text}" if "note" in cells else each.text
        elif each.kind == "scan":
            cells |= {f"scans.{each.name}": each.value, f"scans.{each.name}.reason": each.text}
    return cells


def _place(annotation: Annotation) -> Json:
    return {"trace": annotation.trace, "node": annotation.node}
