"""The table of runs: each run's line, and the details below the list."""

from collections.abc import Callable, Collection

from rich.cells import cell_len
from rich.style import Style
from textual.strip import Strip

from vftui.analysis.listing import ListedRun
from vftui.analysis.present.cells import count_cells, filled, run_rows
from vftui.analysis.present.parts import Cells
from vftui.core import formatting
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.store.filtering.verdicts import SCORED
from vftui.store.run_folders.folder import RunFolder
from vftui.ui import wording
from vftui.ui.document import wrapped
from vftui.ui.strips import NOTHING, cell, ending, fitting, joined, shortened, spaces, span
from vftui.ui.theme import Palette, palette_of
from vftui.ui.widgets.cursor_view import CursorView, moving_keys

_GAP = 2
_DETAIL_LINES = 3
_HEADINGS = (
    "status",
    "run",
    "tags",
    "taskset",
    "model",
    "progress",
    "done",
    "errors",
    "reward",
    "cost",
    "age",
)
_NUMBERS = ("done", "errors", "reward", "cost", "age")
_DROPPED_FIRST = ("taskset", "progress", "errors", "age")
_NAME_WIDTHS = {"run": 14, "tags": 8, "taskset": 12, "model": 14}
"""How narrow these columns get before another column is dropped."""
_GIVEN_FOR_TAGS = 6

_MARGIN = 3  # The cursor's mark, A or B, and a space.


def _column_widths(rows: Collection[Cells], width: int) -> dict[str, int]:
    """Choose the columns that fit in `width`, and give each its width."""
    wanted = {name: max([len(name), *(cell_len(row.get(name, "")) for row in rows)]) for name in _HEADINGS}
    wanted |= {"status": wanted["status"] + 2, "progress": 10, "age": 4}  # A status follows its mark.
    for name in {"cost", "tags"}.difference(filled(_HEADINGS, list(rows))):
        del wanted[name]
    widths = {name: min(size, _NAME_WIDTHS.get(name, size)) for name, size in wanted.items()}

    def spare() -> int:
        return width + _GAP - sum(size + _GAP for size in widths.values())

    for name in _DROPPED_FIRST:
        if spare() < 0:
            del widths[name]
    if spare() < -_GIVEN_FOR_TAGS:
        widths.pop("tags", None)
    while spare() > 0 and (cut := [name for name in widths if widths[name] < wanted[name]]):
        widths[min(cut, key=widths.__getitem__)] += 1
    while spare() < 0 and max(widths["run"], widths["model"]) > 6:
        widths[max(("run", "model"), key=widths.__getitem__)] -= 1
    if "progress" in widths:
        widths["progress"] += min(spare(), 20)
    widths["model"] += max(0, spare())
    return widths


def _run_line(run: ListedRun, row: Cells, widths: dict[str, int], palette: Palette) -> Strip:
    styles = {
        "errors": palette.error,
        "reward": palette.strong,
        "tags": palette.accent,
        "taskset": palette.muted,
        "age": palette.muted,
    }
    cells = []
    for name, size in widths.items():
        text = ending(row.get(name, ""), size) if name in ("run", "model") else row.get(name, "")
        if name == "model" and run.evals > 1 and text != row[name] and ", " in row[name]:
            text = formatting.count_of(len((run.model or "").split(", ")), "model")
        if name == "status":
            drawn = wording.status(run.shown_status, palette)
        elif name == "progress" and run.rollouts:
            scored = {Phase.RUNNING if run.live else SCORED: run.rollouts.scored}
            drawn = wording.progress_bar(run.rollouts, scored, size, palette)
        else:
            drawn = span(cell(text, size, name in _NUMBERS), styles.get(name, palette.text))
        cells.append(drawn.adjust_cell_length(size, Style.null()))
    return joined(cells, _GAP)


def details(run: ListedRun, width: int, palette: Palette) -> list[Strip]:
    """Draw the selected run's details, always on as many lines, so that the list does not jump."""
    named = [
        span(one_line(run.name or ""), palette.strong),
        span(one_line(", ".join(run.tags)), palette.accent),
    ]
    first = shortened(joined(named, 2), width // 2)
    path = ending(one_line(run.path, 1000), width - first.cell_length - 2 * bool(first.cell_length))
    lines = [joined([first, span(path, palette.muted if run.name else palette.strong)], 2)]
    if run.rollouts and run.spend:
        styles = {
            "errored": palette.error,
            "cancelled": palette.phases[Phase.CANCELLED],
            "unfinished": palette.muted if run.live else palette.warning,
        }
        counts = count_cells(run.rollouts)
        facts = [span(text, styles.get(name, palette.text)) for name, text in counts.items()]
        facts.append(span(formatting.tokens_used(run.spend), palette.muted))
        source = run.imported_from
        origin = f" · from {source.name}: {source.path}" if source else ""
        what = span(one_line(f"{run.taskset} · {run.model}{origin}", 1000), palette.muted)
        lines += [shortened(what, width), fitting(facts, width)]
    why = run.problem and run.problem.replace(str(run.folder.database), run.folder.database.name)
    if run.status == "crashed":
        why = "The engine died. r resumes it: stored replies are not paid for again."
    elif run.status == "stopped":
        why = f"Stopped: {run.note or 'no reason was recorded.'}"
    rest = [span(line, palette.warning) for line in wrapped(one_line(why, 600), width)] if why else []
    room = _DETAIL_LINES + 1 - len(lines)
    if len(rest) > room:
        rest[room - 1] = shortened(rest[room - 1] + spaces(1) + rest[room], width)
    return [*lines, *rest, *[NOTHING] * room][: _DETAIL_LINES + 1]


class RunTable(CursorView):
    """The table of runs, with a margin for the cursor and the marks: A and B, or a dot once there are more."""

    BINDINGS = [*moving_keys("runs", "run")]
    HEADING = 1

    def __init__(
        self,
        clock: Callable[[], float],
        opened: Callable[[], None],
        moved: Callable[[], None],
        margin_clicked: Callable[[], None],
    ) -> None:
        super().__init__(opened, moved)
        self._clock, self._margin_clicked = clock, margin_clicked
        self._runs: list[ListedRun] = []
        self._rows: dict[RunFolder, Cells] = {}
        self._marked: list[RunFolder] = []
        self._widths: dict[str, int] = {}
        self._built_for: object = None

    @property
    def selected(self) -> ListedRun | None:
        return self._runs[self.cursor] if self._runs else None

    def show(self, runs: list[ListedRun], among: list[ListedRun], marked: list[RunFolder]) -> None:
        """Show `runs`, with names that are unique `among` all runs. The cursor stays on its run."""
        now = self._clock()
        if (wanted := (runs, among, list(marked), now // 60)) == self._built_for:
            return
        was, at = self.selected and self.selected.folder, self.cursor
        self._runs, self._marked, self._built_for = runs, list(marked), wanted
        rows = (row | {"run": row.get("name") or row["run"]} for row in run_rows(among, now))
        self._rows = {run.folder: row for run, row in zip(among, rows, strict=True)}
        self.set_count(len(runs))
        self.cursor = next((index for index, run in enumerate(runs) if run.folder == was), self.cursor)
        self._fit()
        if self.cursor != at:
            self.put_cursor(self.cursor)

    def on_resize(self) -> None:
        self._fit()

    def render_line(self, y: int) -> Strip:
        palette, index = palette_of(self), self.scroll_offset.y + y - self.HEADING
        line, behind = NOTHING, self.rich_style
        if y == 0 and self._runs:
            behind += palette.muted + Style(underline=True)
            headings = (cell(name, size, name in _NUMBERS) for name, size in self._widths.items())
            line = span(" " * _MARGIN + (" " * _GAP).join(headings), Style.null())
        elif 0 <= index < len(self._runs):
            run, here = self._runs[index], index == self.cursor
            mark = " "
            if run.folder in self._marked:
                mark = "•" if self._marked[2:] else "AB"[self._marked.index(run.folder)]
            line = span(f"{'▌' if here else ' '}{mark} ", palette.heading)
            line += _run_line(run, self._rows[run.folder], self._widths, palette)
            behind += palette.cursor if here else Style.null()
        return line.adjust_cell_length(self.size.width, Style.null()).apply_style(behind)

    def _fit(self) -> None:
        self._widths = _column_widths(
            [self._rows[run.folder] for run in self._runs], self.size.width - _MARGIN - 2
        )
        self.refresh()

    def _clicked(self, x: int, twice: bool) -> None:
        if x < _MARGIN:
            self._margin_clicked()
        else:
            super()._clicked(x, twice)
