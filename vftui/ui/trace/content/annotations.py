"""What has been said of a rollout, as text: its label, its notes and the answers of scans."""

from collections.abc import Iterator

from vftui.core.formatting import count_of
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.store.annotations import FAIL, PASS, Annotation
from vftui.ui.document import Block, StyleName
from vftui.ui.trace.content.sections import INDENT, Section, TraceView, dotted, node_key, shown

CITED = "◆ "


def sections(view: TraceView) -> Iterator[Section]:
    for number, remark in enumerate(view.remarks):
        name, said, style_name = one_line(remark.name, 60), in_short(remark), style_of(remark)
        title = name if remark.kind == "note" else f"{name} {said}"
        heading = Block(title, style_name, note=dotted(*_origin(remark)))
        is_cut = remark.kind != "note" and said != shown(remark.value)
        texts = filter(None, [shown(remark.value) * is_cut, remark.text])
        question = [Block(shown(asked), "aside", INDENT)] if (asked := remark.detail.get("question")) else []
        yield Section(
            f"note {number}" if remark.kind == "note" else f"{remark.kind} {remark.name}",
            heading,
            [*question, *(Block(text, margin=INDENT) for text in texts)],
            [(f"{name:<9} ", "strong"), (said, "text" if remark.kind == "note" else style_name)],
            cites=cited_by(remark),
        )


def citation(remark: Annotation) -> Block:
    """Return the line that stands above a message which a scan or a note is about."""
    title = one_line(remark.name, 60) + ("" if remark.kind == "note" else f" {in_short(remark)}")
    return Block(CITED + title, "warning", note=one_line(remark.text or "", 400))


def cited_by(remark: Annotation) -> str | None:
    return None if remark.node is None else node_key(remark.trace or 0, remark.node)


def in_short(remark: Annotation) -> str:
    return one_line((remark.text or "") if remark.kind == "note" else shown(remark.value), 80)


def style_of(remark: Annotation) -> StyleName:
    if remark.kind == "label" and remark.value in (PASS, FAIL):
        return Phase.SUCCESS if remark.value == PASS else "failed"
    return "heading" if remark.kind == "scan" else "strong"


def _origin(remark: Annotation) -> Iterator[str]:
    yield f"{'scan ' * (remark.kind == 'scan')}by {remark.author}"
    if parts := remark.detail.get("parts"):
        yield f"read in {parts} parts"
    if images := remark.detail.get("unseen_images"):
        yield f"{count_of(images, 'image')} not seen"
