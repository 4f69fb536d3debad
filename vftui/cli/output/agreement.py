"""Prints how well a run's scores agree with its labels."""

import re
import shlex

from vftui.analysis.labels import present_agreement
from vftui.analysis.labels.agreement import Agreement, Pair, ScoreAgreement
from vftui.analysis.labels.measures import Rate
from vftui.analysis.labels.present_agreement import COLUMNS, LEGEND
from vftui.cli.output import excess_width, print_fields, print_table, print_wrapped
from vftui.core.formatting import interval, percent, score

_MOST_LISTED = 10


def print_agreement(whole: Agreement) -> None:
    chosen = f" where {whole.where}" if whole.where else ""
    print_wrapped(f"{whole.run.address}{chosen}: {present_agreement.labels_text(whole)}.")
    for remark in dict.fromkeys(remark for each in whole.evals or [whole] for remark in each.remarks):
        print_wrapped(remark)
    said = set()
    for names, own in present_agreement.distinct_scores(whole):
        print()
        why_not = "none, for the same reason" if own.why_not in said else f"none. {own.why_not}"
        said.add(own.why_not)
        print_fields(names, [*_verdicts(own), *([] if whole.evals else _details(own, why_not))])
    if whole.evals and whole.labels:
        _print_each_eval(whole)


def _print_each_eval(whole: Agreement) -> None:
    rows = [[each.run.evals[0].name, *present_agreement.reward_cells(each).values()] for each in whole.evals]
    header = ["eval", *COLUMNS]
    if excess_width([header, *rows]):  # The values of varied keys tell the evals apart without the keys.
        rows = [[re.sub(r"[^,=]+=", "", name), *cells] for name, *cells in rows]
    print()
    print_table([header, *rows], numeric=(1, 2, 3))
    print()
    print_wrapped(LEGEND)
    if why := present_agreement.why_uncorrected(whole):
        print_wrapped(why)
    first = shlex.quote(f"{whole.run.path}:e{whole.run.evals[0].id}")
    print_wrapped(f"To see one eval in full, name it: vftui agree {first}")


def _verdicts(own: ScoreAgreement) -> list[tuple[str, str]]:
    agreed = len(own.pairs) - len(own.disagreements)
    return [
        ("lenient", present_agreement.lenient_text(own)),
        ("", _listed([pair for pair in own.disagreements if pair.score_passes])),
        ("strict", present_agreement.strict_text(own)),
        ("", _listed([pair for pair in own.disagreements if not pair.score_passes])),
        ("kappa", f"{present_agreement.kappa_text(own)}  agrees on {agreed:,} of {len(own.pairs):,}"),
    ]


def _details(own: ScoreAgreement, why_not: str) -> list[tuple[str, str]]:
    is_graded = any(
        pair.score not in (0, 1) or pair.label not in ("pass", "fail", 0, 1) for pair in own.pairs
    )
    return [
        ("graded", _graded(own) if is_graded or own.passes_from is not None else ""),
        ("true pos.", _rate(own.confusion.true_positive_rate, "pass")),
        ("true neg.", _rate(own.confusion.true_negative_rate, "fail")),
        ("mean", "" if own.mean is None else f"{score(own.mean)} as scored"),
        ("corrected", present_agreement.corrected_text(own) or why_not),
    ]


def _graded(own: ScoreAgreement) -> str:
    cut = "" if own.passes_from is None else f"  a score passes from {own.passes_from:g}"
    return f"correlation {score(own.correlation)}{cut}"


def _rate(rate: Rate | None, label: str) -> str:
    if rate is None:
        return f"unknown, since no label is a {label}"
    return f"{percent(rate.value)} {interval(rate.ci95, percent)}  of those labelled {label}"


def _listed(pairs: list[Pair]) -> str:
    more = [f"and {len(pairs) - _MOST_LISTED:,} more, which --json lists"] if pairs[_MOST_LISTED:] else []
    return "  ".join([*(pair.rollout for pair in pairs[:_MOST_LISTED]), *more])
