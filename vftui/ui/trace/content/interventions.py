"""The sections of the Messages tab that show what a user did to a rollout, and a call that awaits approval."""

from collections.abc import Iterable, Iterator

from vftui.analysis.present.interventions import headline, is_delivered
from vftui.core.interventions import Intervention
from vftui.core.text import one_line
from vftui.ui import wording
from vftui.ui.document import Block, StyleName
from vftui.ui.trace.content.sections import INDENT, QUOTE, Section, TraceView

MARK = "» "


def sections(
    view: TraceView, trace: int, interventions: Iterable[Intervention], depth: int = 0
) -> Iterator[Section]:
    """Yield a section for each, but for a message that was delivered, which has its node's."""
    for each in interventions:
        if is_delivered(each):
            continue
        number = view.attempt.traces[trace].trace.interventions.index(each)
        style_name: StyleName = "warning" if each.steers or each.kind == "say" else "muted"
        said, text = headline(each, view.is_live), each.text.strip("\n")
        body = [Block(text, margin=QUOTE if each.kind == "shell" else INDENT)] if text.strip() else []
        gist = one_line(text) if body and each.kind != "shell" else said
        line: list[tuple[str, StyleName]] = [(f"{MARK}{each.kind:<8}", style_name), (gist, "muted")]
        heading = Block(MARK + each.kind, style_name, note=said)
        yield Section(f"intervention {trace}.{number}", heading, body, line, depth)


def held_call(view: TraceView) -> Iterator[Section]:
    row = view.attempt.row
    if wording.is_held(row, view.run_as_of(row)):
        note = one_line(row.note or "")
        heading = Block(f"{MARK}held", "warning", note="A shows the whole call, to allow or deny it")
        line: list[tuple[str, StyleName]] = [(f"{MARK}{'held':<8}", "warning"), (note, "warning")]
        yield Section("held", heading, [Block(note, "warning", INDENT)], line)
