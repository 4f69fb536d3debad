"""The table of runs: each run's line, and the details below the list."""

import re
from collections.abc import Callable, Sequence

from rich.cells import cell_len
from rich.style import Style
from textual.strip import Strip

from vftui.analysis.listing import ListedRun
from vftui.core import formatting
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.store.folder import RunFolder
from vftui.ui.document import wrapped
from vftui.ui.labels import STATUS_MARKS, cost, known_cost, score
from vftui.ui.strips import NOTHING, bar, cell, ending, fitting, joined, shortened, spaces, span
from vftui.ui.theme import Palette, palette_of
from vftui.ui.widgets.cursor_view import CursorView, moving_keys

_GAP = 2
_DETAIL_LINES = 3
_HEADINGS = ("status", "run", "taskset", "model", "progress", "done", "errors", "reward", "cost", "age")
_NUMBERS = ("done", "errors", "reward", "cost", "age")
_DROPPED_FIRST = ("taskset", "progress", "errors", "age")
_NAME_WIDTHS = {"run": 14, "taskset": 12, "model": 14}
"""The columns that can be cut, and how far before another column goes."""

_MARGIN = 3  # The cursor's mark, A or B, and a space.


def short_name(run: ListedRun) -> str:
    """Without the date that a default name starts with."""
    return one_line(re.sub(r"^\d{8}-\d{6}-(?=.)", "", run.folder.path.name))


def status_word(status: str, palette: Palette) -> Strip:
    mark, phase = STATUS_MARKS[status]
    return span(f"{mark} {status}", palette.phases[phase])


def column_widths(runs: Sequence[ListedRun], width: int) -> dict[str, int]:
    every = [_texts(run, run.created or 0) for run in runs]
    wanted = {name: max([len(name), *(cell_len(row.get(name, "")) for row in every)]) for name in _HEADINGS}
    wanted |= {"progress": 10, "age": 4}
    if all(run.spend is None or known_cost(run.spend) is None for run in runs):
        del wanted["cost"]
    widths = {name: min(size, _NAME_WIDTHS.get(name, size)) for name, size in wanted.items()}

    def spare() -> int:
        return width + _GAP - sum(size + _GAP for size in widths.values())

    for name in _DROPPED_FIRST:
        if spare() < 0:
            del widths[name]
    while spare() > 0 and (cut := [name for name in widths if widths[name] < wanted[name]]):
        widths[min(cut, key=widths.__getitem__)] += 1
    while spare() < 0 and max(widths["run"], widths["model"]) > 6:
        widths[max(("run", "model"), key=widths.__getitem__)] -= 1
    if "progress" in widths:
        widths["progress"] += min(spare(), 20)
    widths["model"] += max(0, spare())
    return widths


def heading(widths: dict[str, int]) -> str:
    return (" " * _GAP).join(cell(name, size, name in _NUMBERS) for name, size in widths.items())


def run_line(run: ListedRun, widths: dict[str, int], now: float, palette: Palette) -> Strip:
    texts = _texts(run, now)
    styles = {
        "status": palette.phases[STATUS_MARKS[run.status][1]],
        "errors": palette.error,
        "reward": palette.strong,
        **dict.fromkeys(("taskset", "age"), palette.muted),
    }
    cells = []
    for name, size in widths.items():
        text = texts.get(name, "")
        if name in ("run", "model"):
            text = ending(text, size)
        if name == "progress":
            cells.append(_progress(run, size, palette))
        else:
            cells.append(span(cell(text, size, name in _NUMBERS), styles.get(name, palette.text)))
    return joined(cells, _GAP)


def details(run: ListedRun, note: str | None, width: int, palette: Palette) -> list[Strip]:
    """Always the same number of lines, so that the list does not jump."""
    lines = [span(ending(one_line(run.path, 1000), width), palette.strong)]
    if run.rollouts and run.spend:
        counts = run.rollouts
        facts = [span(f"{counts.scored:,} of {counts.total:,} scored", palette.text)]
        for word, style in (
            ("errored", palette.error),
            ("cancelled", palette.phases[Phase.CANCELLED]),
            ("unfinished", palette.muted if run.live else palette.warning),
        ):
            facts += [span(f"{getattr(counts, word):,} {word}", style)] if getattr(counts, word) else []
        if run.spend.metered_calls:
            used = map(formatting.tokens, (run.spend.all_input_tokens, run.spend.output_tokens))
            facts.append(span("{} in  {} out".format(*used), palette.muted))
        what = span(one_line(f"{run.taskset} · {run.model}", 1000), palette.muted)
        lines += [shortened(what, width), fitting(facts, width)]
    why = run.problem and run.problem.replace(str(run.folder.database), run.folder.database.name)
    if run.status == "crashed":
        why = "The engine died. r resumes it: stored replies are not paid for again."
    elif run.status == "stopped":
        why = f"Stopped: {note or 'no reason was recorded.'}"
    rest = [span(line, palette.warning) for line in wrapped(one_line(why, 600), width)] if why else []
    room = _DETAIL_LINES + 1 - len(lines)
    if len(rest) > room:
        rest[room - 1] = shortened(rest[room - 1] + spaces(1) + rest[room], width)
    return [*lines, *rest, *[NOTHING] * room][: _DETAIL_LINES + 1]


def _texts(run: ListedRun, now: float) -> dict[str, str]:
    texts = {"status": f"{STATUS_MARKS[run.status][0]} {run.status}", "run": short_name(run)}
    if run.rollouts is None or run.spend is None:
        return texts
    return texts | {
        "taskset": one_line(run.taskset or "", 40),
        "model": one_line(run.model or "", 1000),
        "done": f"{run.rollouts.done:,}/{run.rollouts.total:,}",
        "errors": f"{run.rollouts.errored:,}" if run.rollouts.errored else "",
        "reward": "–" if run.mean is None else score(run.mean, 3),
        "cost": cost(run.spend, run.live) or ("–" if run.live else formatting.money(0)),
        "age": _age(now - (run.created or now)),
    }


def _progress(run: ListedRun, width: int, palette: Palette) -> Strip:
    counts = run.rollouts
    if not counts or not counts.total:
        return spaces(width)
    parts: list[tuple[float, str, Style]] = [
        (counts.scored, "━", palette.phases[Phase.RUNNING if run.live else Phase.SUCCESS]),
        (counts.errored, "━", palette.error),
        (counts.cancelled, "━", palette.phases[Phase.CANCELLED]),
        (counts.unfinished, "─", palette.faint),
    ]
    return bar(parts, width)


def _age(seconds: float) -> str:
    for unit, size in (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= size:
            return f"{int(seconds // size)}{unit}"
    return "now"


class RunTable(CursorView):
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
        self._marked: list[RunFolder] = []
        self._widths: dict[str, int] = {}
        self._minute = 0

    @property
    def selected(self) -> ListedRun | None:
        return self._runs[self.cursor] if self._runs else None

    def show(self, runs: list[ListedRun], marked: list[RunFolder]) -> None:
        """The cursor stays on its run."""
        minute = int(self._clock() // 60)
        if (runs, marked, minute) == (self._runs, self._marked, self._minute):
            return
        was, at = self.selected and self.selected.folder, self.cursor
        self._runs, self._marked, self._minute = runs, list(marked), minute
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
            line = span(" " * _MARGIN + heading(self._widths), Style.null())
        elif 0 <= index < len(self._runs):
            run, here = self._runs[index], index == self.cursor
            mark = "AB"[self._marked.index(run.folder)] if run.folder in self._marked else " "
            line = span(f"{'▌' if here else ' '}{mark} ", palette.accent + Style(bold=True))
            line += run_line(run, self._widths, self._clock(), palette)
            behind += palette.cursor if here else Style.null()
        return line.adjust_cell_length(self.size.width, Style.null()).apply_style(behind)

    def _fit(self) -> None:
        self._widths = column_widths(self._runs, self.size.width - _MARGIN - 2)
        self.refresh()

    def _clicked(self, x: int, twice: bool) -> None:
        if x < _MARGIN:
            self._margin_clicked()
        else:
            super()._clicked(x, twice)
