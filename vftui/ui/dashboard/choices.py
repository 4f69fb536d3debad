"""The dashboard's lists to choose from: the errors by kind, and what to sort by."""

import re

from textual.content import Content

from vftui.analysis.figures import ErrorKind
from vftui.core.text import one_line
from vftui.store.filtering.filters import Sort
from vftui.ui.dialogs.questions import ShortList
from vftui.ui.strips import cell


def sort_list(sorts: list[Sort | None], current: int) -> ShortList:
    options = [
        Content.assemble(cell(one_line(sort.by if sort else "task"), 20), (_direction(sort), "$muted"))
        for sort in sorts
    ]
    return ShortList("Sort by", options, "sort", current)


def error_list(kinds: list[ErrorKind]) -> ShortList:
    options = [_described(kind, len(f"{kinds[0].count:,}")) for kind in kinds]
    return ShortList("Errors by kind", options, "show these", width=76)


def _direction(sort: Sort | None) -> str:
    return "as they started" if sort is None else "↓ highest first" if sort.descending else "↑ lowest first"


def _described(kind: ErrorKind, digits: int) -> Content:
    return Content.assemble(
        (f"{kind.count:>{digits},}  ", "bold"),
        (one_line(kind.type), "$error"),
        f" in {one_line(kind.phase)}" if kind.phase else "",
        (f"\n{'':{digits}}  {one_line(kind.example)}", "$muted"),
    )


def filter_for(kind: ErrorKind) -> str:
    name = one_line(kind.type)
    name = f'"{name}"' if re.search(r"\s", name) else name
    return f"phase:error error={name} in={one_line(kind.phase or 'none')}"
