"""Which of the ranking's columns fit in a width, and how wide each is."""

import re
from dataclasses import dataclass

from rich.cells import cell_len

from vftui.analysis.present.cells import filled
from vftui.analysis.present.parts import Cells

GAP = 2
MARKS = 4
"""The room before a mean, for its marks and a space. It is also the gap between two tasksets."""

_SHORTEST_BAR, _GOOD_BAR, _LONGEST_BAR = 8, 14, 48
_FEW_LETTERS = 20
"""What the names are cut to, if that brings another taskset into view."""
_TOTALS = ("scored", "errors", "cost", "time", "state")
_LONGEST_STATE = 24
_SHORTEST_HEADING = 5
_MOST_SETTINGS = 3


@dataclass(slots=True)
class Layout:
    """The width of each part, by its heading where it has one. An `interval` of 0 is left out."""

    number: int
    names: dict[str, int]
    tasksets: int
    """How many are in view."""
    mean: int
    interval: int
    bar: int
    totals: dict[str, int]

    @property
    def before(self) -> int:
        return self.number + sum(GAP + size for size in self.names.values())

    @property
    def result(self) -> int:
        return MARKS + self.mean + (self.interval and self.interval + 1) + 1 + self.bar

    @property
    def width(self) -> int:
        return self.before + self.tasksets * self.result + sum(GAP + size for size in self.totals.values())


def name_cells(rows: list[Cells]) -> list[Cells]:
    """Return each row's names by their headings. Variants that set the same few keys get a column for each."""
    settings = [dict(re.findall(r"(?:^|,)([\w.]+)=(.*?)(?=,[\w.]+=|$)", row["variant"])) for row in rows]
    keys = list(settings[0])
    are_alike = all(
        list(own) == keys and ",".join(map("=".join, own.items())) == row["variant"]
        for own, row in zip(settings, rows, strict=True)
    )
    if are_alike and len(keys) <= _MOST_SETTINGS and "model" not in keys:
        return [{"model": row["model"], **own} for own, row in zip(settings, rows, strict=True)]
    return [{key: row[key] for key in ("model", "variant")} for row in rows]


def without_providers(names: list[Cells]) -> list[Cells]:
    """Return the names with `provider/model` as `model`, unless two would then read alike."""
    short = {row["model"]: row["model"].rpartition("/")[2] for row in names}
    return (
        [row | {"model": short[row["model"]]} for row in names]
        if len({*short.values()}) == len(short)
        else names
    )


def fit(names: list[Cells], totals: list[Cells], results: list[Cells], tasksets: int, width: int) -> Layout:
    """Give things up, the least needed first, until the rest fits. Then share out the room that is left."""
    whole = {key: _widest(key, names, cell_len(key)) for key in names[0]}
    short = {key: _widest(key, without_providers(names), _SHORTEST_HEADING) for key in whole}
    wanted = {key: min(_LONGEST_STATE, _widest(key, totals, len(key))) for key in filled(_TOTALS, totals)}
    mean, interval = _widest("reward", results, 5), _widest("95% CI", results, 14)
    layout = Layout(len(str(len(names))), dict(whole), tasksets, mean, interval, _SHORTEST_BAR, dict(wanted))

    def drop(*keys: str) -> None:
        for key in keys:
            if layout.width > width:
                layout.totals.pop(key, None)

    def narrow_names(least: int) -> None:
        while layout.width > width and sum(layout.names.values()) > max(least, 3 * len(whole)):
            layout.names[max(layout.names, key=layout.names.__getitem__)] -= 1

    def widen_names(most: dict[str, int]) -> None:
        while layout.width < width and (cut := [key for key in most if layout.names[key] < most[key]]):
            layout.names[min(cut, key=layout.names.__getitem__)] += 1

    def widen_bars(most: int) -> None:
        layout.bar += max(0, min(most - layout.bar, (width - layout.width) // layout.tasksets))

    def take_back(*keys: str) -> None:
        for key in keys:
            if key in wanted and layout.width + GAP + wanted[key] <= width:
                layout.totals[key] = wanted[key]

    drop("scored")
    if layout.width > width:
        layout.names = {key: min(whole[key], short[key]) for key in whole}
    narrow_names(44)
    drop("state", "time")
    if layout.width > width:
        layout.interval = 0
    narrow_names(26)
    # The totals go before a taskset does, unless the tasksets must scroll anyway.
    bare = (width - layout.before + max(0, sum(layout.names.values()) - _FEW_LETTERS)) // layout.result
    while layout.width > width and layout.tasksets > max(1, bare if bare >= tasksets else min(2, bare)):
        layout.tasksets -= 1
    drop("cost", "errors")
    narrow_names(0)

    widen_names(short)
    take_back("errors", "cost")
    widen_names({key: size for key, size in whole.items() if key != "model"})
    take_back("time")
    widen_bars(_GOOD_BAR)
    take_back("state")
    if layout.width + whole["model"] - layout.names["model"] <= width:
        layout.names["model"] = whole["model"]
    take_back("scored")
    widen_bars(_LONGEST_BAR)
    layout.totals = {key: size for key, size in wanted.items() if key in layout.totals}
    return layout


def _widest(key: str, rows: list[Cells], least: int) -> int:
    return max([least, *(cell_len(row[key]) for row in rows)])
