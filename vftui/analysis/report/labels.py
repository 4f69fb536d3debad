"""A report's check of the scores against the user's labels."""

from collections.abc import Mapping

from vftui.analysis.labels import present_agreement
from vftui.analysis.labels.agreement import Agreement
from vftui.analysis.labels.present_agreement import COLUMNS, LEGEND, kappa_text, lenient_text, strict_text
from vftui.analysis.report.markup import Section, left_out, section, table, tag, within
from vftui.analysis.report.names import Name

_TABLE_BYTES = 100_000


def labels_section(found: Agreement | None, names: Mapping[int, Name]) -> Section | None:
    if found is None:
        return None
    reward, by_id = found.scores[0], {each.run.evals[0].id: each for each in found.evals or [found]}
    cells = [(name, present_agreement.reward_cells(by_id[eval_id])) for eval_id, name in names.items()]
    rows = (
        tag("tr", tag("th", name.html), (tag("td.number", own[key]) for key in COLUMNS))
        for name, own in cells
    )
    kept = within(_TABLE_BYTES, rows)
    said = (
        f"The run has {present_agreement.labels_text(found)}. The scoring {lenient_text(reward)}, "
        f"and {strict_text(reward)}. Cohen's kappa is {kappa_text(reward)}."
    )
    meaning = "The corrected mean, with its 95% interval, estimates what labelling every rollout would give."
    return section(
        "labels",
        "Labels",
        tag("p", said),
        table([tag("th", "model"), *(tag("th.number", key) for key in COLUMNS)], kept),
        tag("p.note", f"{LEGEND} {meaning} {present_agreement.why_uncorrected(found)}".rstrip()),
        left_out(len(kept), len(cells), "evals"),
    )
