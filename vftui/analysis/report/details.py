"""The errors of a report by kind, and each eval's full summary."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from vftui.analysis.figures import ErrorKind, Role
from vftui.analysis.present.roles import role_fields, role_title
from vftui.analysis.present.summary import summary_fields
from vftui.analysis.report.markup import (
    Html,
    Section,
    cut,
    join,
    left_out,
    pairs,
    section,
    table,
    tag,
    within,
)
from vftui.analysis.report.names import Name
from vftui.analysis.summary import Summary
from vftui.core.text import one_line
from vftui.store.rows import RunInfo

_ERRORS_BYTES, _SUMMARIES_BYTES, _SUMMARY_BYTES = 100_000, 200_000, 20_000
_MOST_EVALS_NAMED = 6
# The first two name folders and commands on the writer's machine, and the others are elsewhere on the page.
_NOT_SHOWN = ("run", "by group", "errors", "filter")


def errors_section(evals: Sequence[Summary], names: Mapping[int, Name]) -> Section | None:
    kinds: defaultdict[tuple[str, str | None], list[tuple[ErrorKind, Name]]] = defaultdict(list)
    for summary in evals:
        for kind in summary.errors:
            kinds[kind.type, kind.phase].append((kind, names[summary.run.evals[0].id]))
    if not kinds:
        return None
    commonest = sorted(kinds.values(), key=lambda own: -sum(kind.count for kind, _ in own))
    rows = within(_ERRORS_BYTES, (_error_row(own, len(evals) > 1) for own in commonest))
    labels = ["kind", "phase", "commonest message", *["evals"] * (len(evals) > 1)]
    return section(
        "errors",
        "Errors",
        tag("p.note", "These failures were not the model's, so they are outside the means."),
        table([tag("th.number", "rollouts"), *(tag("th", label) for label in labels)], rows, "errors"),
        left_out(len(rows), len(kinds), "kinds"),
    )


def _error_row(own: list[tuple[ErrorKind, Name]], names_evals: bool) -> Html:
    own = sorted(own, key=lambda pair: -pair[0].count)
    first = own[0][0]
    named = [
        tag("div.share", name.html, tag("span.number", f"×{kind.count:,}"))
        for kind, name in own[:_MOST_EVALS_NAMED]
    ]
    return tag(
        "tr",
        tag("td.number", f"{sum(kind.count for kind, _ in own):,}"),
        tag("th", one_line(first.type)),
        tag("td", one_line(first.phase or "")),
        tag("td.message", one_line(first.example, 300)),
        tag("td", named, left_out(len(named), len(own), "evals")) if names_evals else None,
    )


def summaries_section(evals: Sequence[Summary], names: Mapping[int, Name]) -> Section | None:
    if len(evals) == 1:
        return section("summary", "Summary", tag("div.card", _summary(evals[0])))
    by_id = {each.run.evals[0].id: each for each in evals}
    folded = (
        tag("details.full", tag("summary", name.html), _summary(by_id[eval_id]))
        for eval_id, name in names.items()
    )
    kept = within(_SUMMARIES_BYTES, folded)
    return section("evals", "Each eval", kept, left_out(len(kept), len(evals), "evals"))


def _summary(summary: Summary) -> Html:
    roles = (_role(role, summary.run) for role in summary.roles)
    return join(pairs(_fields(summary), _SUMMARY_BYTES, "lines"), within(_SUMMARY_BYTES, roles))


def _role(role: Role, run: RunInfo) -> Html:
    fields = role_fields(role, run.live, bool(run.imported_from))
    lines = ((name, cut(value, 1_000)) for name, value in fields)
    return join(tag("h4", one_line(role_title(role), 200)), pairs(lines, _SUMMARY_BYTES // 4, "lines"))


def _fields(summary: Summary) -> Iterator[tuple[str, Html]]:
    above = ""
    for label, value in summary_fields(summary):
        above = label or above
        if label == "imported" and (source := summary.run.imported_from):
            value = f"from {source.name}"  # Without its path, which is on the writer's machine.
        if value and above not in _NOT_SHOWN:
            yield label, cut(value, 1_000)
