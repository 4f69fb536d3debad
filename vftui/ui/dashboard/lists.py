"""The dashboard's lists to choose from: the causes of failure, the errors by kind, and what to sort by."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual.binding import Binding
from textual.content import Content

from vftui.analysis.figures import ErrorKind
from vftui.analysis.present.cells import value_cell
from vftui.analysis.present.summary import cause_name, gave
from vftui.analysis.results import find_failures
from vftui.core.formatting import percent
from vftui.core.messages import calls_of, text_of
from vftui.core.text import one_line
from vftui.store.filtering.fields import Fields
from vftui.store.filtering.filters import Sort, exact_term
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.dialogs.questions import ShortList
from vftui.ui.strips import cell

_WIDEST = 110
_FRAME = 8


@dataclass(frozen=True, slots=True)
class CauseLine:
    name: str
    count: int
    example: str
    filter: str
    is_an_answer: bool = False
    """Whether it is one common wrong answer, whose rollouts are among those of the `wrong` line above it."""


def read_causes(folder: RunFolder) -> list[CauseLine]:
    """Read the run's causes of failure, each with an example. Blocks, and raises StoreError."""
    with RunReader(folder) as reader:
        run, lines = reader.info(), []
        fields = Fields(reader, run)
        for each in find_failures(fields).causes([each.id for each in run.evals]):
            term = exact_term(fields.spelling("cause"), each.cause)
            example = _evidence(reader, each.example, each.cause)
            lines.append(CauseLine(cause_name(each.cause), each.count, example, term))
            for answer in each.answers:
                both = f"{term} {exact_term(fields.spelling('given'), answer.given)}"
                example = _evidence(reader, answer.example, "")
                lines.append(CauseLine(gave(answer.given), answer.count, example, both, True))
    return lines


def _evidence(reader: RunReader, rollout: str, cause: str) -> str:
    """What shows the failure in one rollout: its error, its limit, its answer or its last words."""
    row = reader.rollout_named(rollout)
    end = reader.preview(row, 8)
    replies = [message for message in end.messages if message.role == "assistant"]
    calls = [call for reply in replies for call in calls_of(reply)]
    if row.error:
        return one_line(row.error.message or row.error.type)
    if cause in ("limit", "blocked", "crashed"):
        return f"stopped by {one_line(row.stop_condition or cause)}"
    if cause == "looping" and calls:
        return one_line(f"{calls[-1].name} {calls[-1].arguments}")
    if cause == "wrong" and end.info.get("given") and "expected" in end.info:
        given, expected = (value_cell(end.info[name], 24) for name in ("given", "expected"))
        return f"gave {given}, expected {expected}"
    last_line = text_of(replies[-1].content).strip().rpartition("\n")[2] if replies else ""
    return one_line(last_line[-_WIDEST:], _WIDEST) or "(an empty reply)"


class CauseList(ShortList):
    """Lists why rollouts failed. Dismisses with the index of the line that Enter or its digit chose."""

    BINDINGS = [
        Binding(str(at + 1), f"choose({at})", "Show that cause", show=False, id=f"causes.choose_{at + 1}")
        for at in range(9)
    ]

    def __init__(self, lines: Sequence[CauseLine], screen_width: int) -> None:
        self._count, width = len(lines), min(_WIDEST, screen_width - 2)
        failed = sum(line.count for line in lines if not line.is_an_answer)
        names = [f"  {line.name}" if line.is_an_answer else line.name for line in lines]
        options = []
        for number, (line, name) in enumerate(zip(lines, names, strict=True), 1):
            start = Content.assemble(
                (f"{number if number < 10 else ' '}  ", "bold $accent"),
                (cell(name, min(24, max(map(len, names)))), "$warning" if line.is_an_answer else ""),
                (f"  {line.count:>{len(f'{failed:,}')},}", "bold"),
                (f" {percent(line.count / failed, 0):>4}  ", "$muted"),
            )
            example, room = line.example, max(2, width - _FRAME - start.cell_length)
            # A reply goes wrong at its end, and an error says what it is at its start.
            if len(example) > room and line.name not in ("error", "blocked", "looping"):
                example = f"…{example[1 - room :]}"
            options.append(start + Content.styled(cell(example, room), "$muted"))
        super().__init__(f"Why {failed:,} failed", options, "or a digit: show these", width=width)

    def action_choose(self, index: int) -> None:
        if index < self._count:
            self.dismiss(index)


def sort_list(sorts: list[Sort | None], current: int) -> ShortList:
    options = [
        Content.assemble(cell(one_line(sort.by if sort else "task"), 20), (_direction(sort), "$muted"))
        for sort in sorts
    ]
    return ShortList("Sort by", options, "sort", current)


def _direction(sort: Sort | None) -> str:
    return "as they started" if sort is None else "↓ highest first" if sort.descending else "↑ lowest first"


def error_list(kinds: list[ErrorKind]) -> ShortList:
    options = [_described(kind, len(f"{kinds[0].count:,}")) for kind in kinds]
    return ShortList("Errors by kind", options, "show these", width=76)


def _described(kind: ErrorKind, digits: int) -> Content:
    return Content.assemble(
        (f"{kind.count:>{digits},}  ", "bold"),
        (one_line(kind.type), "$error"),
        f" in {one_line(kind.phase)}" if kind.phase else "",
        (f"\n{'':{digits}}  {one_line(kind.example)}", "$muted"),
    )


def filter_for(kind: ErrorKind) -> str:
    return f"phase:error {exact_term('error', one_line(kind.type))} in={one_line(kind.phase or 'none')}"
