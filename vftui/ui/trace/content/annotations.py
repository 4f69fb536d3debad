"""What has been said of a rollout, as text: its label, its notes and the answers of scans."""

from collections.abc import Iterator

from vftui.analysis.present.parts import shown
from vftui.core.formatting import count_of
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.store.annotations import FAIL, PASS, Annotation
from vftui.ui.document import Block, StyleName
from vftui.ui.trace.content.sections import INDENT, Section, TraceView, dotted, node_key

CITED = "◆ "


def sections(view: TraceView) -> Iterator[Section]:
    for number, annotation in enumerate(view.annotations):
        name, said, style_name = one_line(annotation.name, 60), in_short(annotation), style_of(annotation)
        title = name if annotation.kind == "note" else f"{name} {said}"
        heading = Block(title, style_name, note=dotted(*_origin(annotation)))
        is_cut = annotation.kind != "note" and said != shown(annotation.value)
        texts = filter(None, [shown(annotation.value) * is_cut, annotation.text])
        question = (
            [Block(shown(asked), "aside", INDENT)] if (asked := annotation.detail.get("question")) else []
        )
        yield Section(
            f"note {number}" if annotation.kind == "note" else f"{annotation.kind} {annotation.name}",
            heading,
            [*question, *(Block(text, margin=INDENT) for text in texts)],
            [(f"{name:<9} ", "strong"), (said, "text" if annotation.kind == "note" else style_name)],
            cites=cited_by(annotation),
        )


def citation(annotation: Annotation) -> Block:
    """Return the line that stands above a message which a scan or a note is about."""
    title = one_line(annotation.name, 60) + ("" if annotation.kind == "note" else f" {in_short(annotation)}")
    return Block(CITED + title, "warning", note=one_line(annotation.text or "", 400))


def cited_by(annotation: Annotation) -> str | None:
    return None if annotation.node is None else node_key(annotation.trace or 0, annotation.node)


def in_short(annotation: Annotation) -> str:
    return one_line((annotation.text or "") if annotation.kind == "note" else shown(annotation.value), 80)


def style_of(annotation: Annotation) -> StyleName:
    if annotation.kind == "label" and annotation.value in (PASS, FAIL):
        return Phase.SUCCESS if annotation.value == PASS else "failed"
    return "heading" if annotation.kind == "scan" else "strong"


def _origin(annotation: Annotation) -> Iterator[str]:
    yield f"{'scan ' * (annotation.kind == 'scan')}by {annotation.author}"
    if parts := annotation.detail.get("parts"):
        yield f"read in {parts} parts"
    if images := annotation.detail.get("unseen_images"):
        yield f"{count_of(images, 'image')} not seen"
