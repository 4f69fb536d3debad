"""The lines of the ranking's table."""

from rich.cells import cell_len
from rich.style import Style
from textual.strip import Strip

from vftui.analysis.present.parts import Cells
from vftui.analysis.ranking import present_ranking
from vftui.analysis.ranking.table import Entry, Ranking, Row
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.ranking import table_layout
from vftui.ui.ranking.scale import Scale
from vftui.ui.ranking.table_layout import GAP, MARKS
from vftui.ui.strips import cell, ending, joined, shortened, spaces, span, spread
from vftui.ui.theme import Palette

STATE_MARKS = {"beaten": "✗", "stopped": "■"}


def state_mark(entry: Entry) -> str:
    if entry.is_beaten:
        return STATE_MARKS["beaten"]
    return STATE_MARKS["stopped"] if present_ranking.is_cut_short(entry.summary) else ""


def mark_style(entry: Entry, palette: Palette) -> Style:
    styles = {"best": palette.phases[Phase.SUCCESS], "tied": palette.accent}
    return styles.get(entry.standing, palette.muted)


class RankingTable:
    """One ranking at one width, with its rows in the order given."""

    def __init__(self, ranking: Ranking, rows: list[Row], width: int) -> None:
        self.ranking, self.rows, self.width = ranking, rows, width
        with_cost = present_ranking.has_costs(ranking)
        self._totals = [present_ranking.row_cells(row, with_cost) for row in rows]
        for row, cells in zip(rows, self._totals, strict=True):
            cells["errors"] = cells["errors"].removeprefix("0")
            # A stop of the whole run is said once, in the title.
            if not any(each.info.stop_reason or state_mark(each) for each in row.entries.values()):
                cells["state"] = ""
        self._results = [
            {taskset: present_ranking.entry_cells(entry) for taskset, entry in row.entries.items()}
            for row in rows
        ]
        self._scales = {
            taskset: Scale.of_rewards(entry.summary for _, entry in ranking.column(taskset))
            for taskset in ranking.tasksets
        }
        names = table_layout.name_cells(self._totals)
        results = [cells for row in self._results for cells in row.values()]
        self.layout = table_layout.fit(names, self._totals, results, len(ranking.tasksets), width)
        are_whole = all(cell_len(row["model"]) <= self.layout.names["model"] for row in names)
        self._names = names if are_whole else table_layout.without_providers(names)

    @property
    def heading_lines(self) -> int:
        """How many lines the heading takes. A lone taskset needs no line, since the screen's title names it."""
        return min(2, len(self.ranking.tasksets))

    def taskset_at(self, x: int, shown: range) -> int | None:
        place = (x - self.layout.before) // self.layout.result
        return shown[place] if 0 <= place < len(shown) else None

    def heading(self, shown: range, chosen: int, ordered_by: str | None, palette: Palette) -> list[Strip]:
        layout, tasksets = self.layout, self.ranking.tasksets
        earlier = f"‹ {shown.start} more" if shown.start else ""
        later = f"{len(tasksets) - shown.stop} more ›" if tasksets[shown.stop :] else ""
        above = span(cell(earlier, layout.before, right=True), palette.muted)
        below = cell("#", layout.number, True)
        below += "".join(" " * GAP + cell(name, size) for name, size in layout.names.items())
        for at in shown:
            name = cell("↓ " * (tasksets[at] == ordered_by) + one_line(tasksets[at]), layout.result - MARKS)
            style = palette.heading if at == chosen else palette.text
            above += span(" " * MARKS + (name.rstrip() if at == shown[-1] else name), style)
            low, high = self._scales[tasksets[at]].ends()
            ends = low + high.rjust(layout.bar - len(low)) if len(low + high) < layout.bar else ""
            interval = [cell("95% CI", layout.interval)] if layout.interval else []
            below += " " * MARKS + " ".join([cell("mean", layout.mean), *interval, cell(ends, layout.bar)])
        below += "".join(" " * GAP + cell(key, size, key != "state") for key, size in layout.totals.items())
        lines = [
            spread(above, span(later, palette.muted), self.width) if later else above,
            span(cell(below, self.width), palette.muted + Style(underline=True)),
        ]
        return lines[-self.heading_lines :]

    def line(
        self, index: int, shown: range, chosen: int | None, marked: list[RunFolder], palette: Palette
    ) -> Strip:
        """Draw a row. `chosen` is the taskset under the cursor, if that is on this line."""
        layout, row = self.layout, self.rows[index]
        line = span(cell(str(index + 1), layout.number, True), palette.muted)
        for name, size in layout.names.items():
            line += span(" " * GAP + cell(ending(self._names[index][name], size), size), palette.text)
        for at in shown:
            taskset, is_chosen = self.ranking.tasksets[at], at == chosen and len(self.ranking.tasksets) > 1
            if entry := row.entries.get(taskset):
                letter = "AB"[marked.index(entry.folder)] if entry.folder in marked else ""
                cells = self._results[index][taskset]
                result = _marks(entry, cells, letter, palette)
                result += self._result(entry, cells, self._scales[taskset], is_chosen, palette)
            else:
                result = spaces(MARKS) + span(" " * layout.mean, palette.accent + Style(reverse=is_chosen))
            line += result.adjust_cell_length(layout.result, Style.null())
        is_stopped = STATE_MARKS["stopped"] in map(state_mark, row.entries.values())
        styles = {"errors": palette.error, "cost": palette.text}
        styles |= {"state": palette.warning} if is_stopped else {}
        for key, size in layout.totals.items():
            text = cell(one_line(self._totals[index][key]), size, key != "state")
            line += span(" " * GAP + text, styles.get(key, palette.muted))
        return line

    def _result(self, entry: Entry, cells: Cells, scale: Scale, is_chosen: bool, palette: Palette) -> Strip:
        layout = self.layout
        style = palette.strong if entry.standing in ("best", "tied") else palette.text
        style = palette.heading + Style(reverse=True) if is_chosen else style
        parts = [span(cell(cells["reward"], layout.mean, True), style)]
        if entry.summary.mean is not None:
            if layout.interval:
                parts.append(span(cell(cells["95% CI"], layout.interval), palette.muted))
            parts.append(_interval_bar(entry, scale, layout.bar, palette))
        elif state_mark(entry) and "state" not in layout.totals:
            why, room = one_line(cells["state"]), layout.result - MARKS - layout.mean - 1
            parts.append(
                shortened(span(why if len(why) <= room else why.partition(":")[0], palette.warning), room)
            )
        return joined(parts, 1)


def _marks(entry: Entry, cells: Cells, letter: str, palette: Palette) -> Strip:
    state = span(state_mark(entry), palette.muted if entry.is_beaten else palette.warning)
    marks = state + span(cells["mark"], mark_style(entry, palette))
    marks = span(letter, palette.heading) + (marks if marks.cell_length else spaces(1))
    return spaces(MARKS - 1 - marks.cell_length) + marks + spaces(1)


def _interval_bar(entry: Entry, scale: Scale, width: int, palette: Palette) -> Strip:
    """Draw an eval's mean as a dot, on a line as long as its interval."""
    mean = entry.summary.mean or 0.0
    ends = entry.summary.ci95 or (mean, mean)
    low, at, high = (scale.place(value, width) for value in sorted([mean, *ends]))
    line = span("━" * (at - low) + "●" + "━" * (high - at), mark_style(entry, palette))
    return span("·" * low, palette.faint) + line + span("·" * (width - 1 - high), palette.faint)
