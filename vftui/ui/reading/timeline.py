"""The Timeline tab: phases, and the calls within them, on one axis."""

from collections.abc import Iterator

from vftui.core import formatting
from vftui.core.timing import Phase, Span
from vftui.ui.document import Block, Ink
from vftui.ui.reading import calls
from vftui.ui.reading.sections import BLANK, INDENT, Reading, Section, fields, notice
from vftui.ui.strips import cell

_NAME_WIDTH = 24
_LABEL_WIDTH = _NAME_WIDTH + 10


def sections(reading: Reading, width: int, now: float) -> Iterator[Section]:
    timing, made = reading.attempt.trace.timing, calls.in_order(reading)
    if (start := timing.start) is None:
        yield notice("It has not started.")
        return
    rows: list[tuple[str, Span, str, Ink]] = [
        (str(phase), span, "█", phase) for phase, span in timing.spans().items()
    ]
    for call in made:
        word, ink = calls.state(call, reading.is_live)
        name = f"  {call.number + 1} {call.role} {word}"
        rows.append((name, call.time, "╍" if call.error else "━", ink))
    rows = [row for row in rows if row[1].start is not None]
    rows.sort(key=lambda row: row[1].start or 0.0)
    last_known = max(span.end or span.start or start for _, span, _, _ in rows)
    # What an earlier attempt left open ended at some time that nobody recorded.
    open_until = reading.run.clock(now) if reading.is_current and not reading.attempt.row.done else last_known
    total = max(last_known, open_until) - start
    cells = max(10, width - _LABEL_WIDTH - len(INDENT))

    def bar(name: str, span: Span, glyph: str, ink: Ink) -> Block:
        began = span.start or start
        ended = max(began, span.end or open_until)
        left, right = (round((time - start) / (total or 1) * cells) for time in (began, ended))
        left = max(0, min(left, cells - 1))
        took = formatting.duration(ended - began) + (" " if span.end else "+")
        label = f"{cell(name, _NAME_WIDTH)}{took:>9} "
        return Block(" " * left + glyph * max(1, right - left), ink, INDENT, label)

    end = formatting.duration(total)
    axis = Block(f"0 {'─' * (cells - len(end) - 3)} {end}", "muted", INDENT, " " * _LABEL_WIDTH)
    yield Section(
        "timeline", Block("timeline", "strong"), [axis, *(bar(*row) for row in rows), *_split(reading)]
    )


def _split(reading: Reading) -> Iterator[Block]:
    timing = reading.attempt.trace.timing
    if timing.running.end is None:
        return
    harness = max(0.0, timing.running.duration - timing.model_seconds - timing.waiting_seconds)
    parts = {"model": timing.model_seconds, "harness": harness, "waiting": timing.waiting_seconds}
    split = " + ".join(f"{name} {formatting.duration(seconds)}" for name, seconds in parts.items() if seconds)
    yield from (BLANK, *fields([(f"{Phase.RUNNING} is", split or "0.0s")], INDENT))
