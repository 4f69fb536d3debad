"""Prints how well a run's scores agree with its labels."""

from vftui.analysis.labels.agreement import Agreement, Pair, ScoreAgreement
from vftui.analysis.labels.measures import Rate
from vftui.cli.output import print_fields, print_wrapped
from vftui.core.formatting import count_of, interval, percent, score

_MOST_LISTED = 10


def print_agreement(whole: Agreement) -> None:
    if whole.evals:
        reward = whole.scores[0]
        print_wrapped(
            f"Over {count_of(len(whole.evals), 'eval')}, the reward has a kappa of {_kappa(reward)} "
            f"on {count_of(len(reward.pairs), 'label')}."
        )
    for each in whole.evals or [whole]:
        if whole.evals:
            print()
        _print_eval(each)


def _print_eval(agreement: Agreement) -> None:
    chosen = f" where {agreement.where}" if agreement.where else ""
    is_mixed = agreement.labels > agreement.random_labels
    of_sample = (
        f", {agreement.random_labels:,} of them a random sample" if is_mixed else " of a random sample"
    )
    counted = count_of(agreement.labels, "label") + (of_sample if agreement.random_labels else "")
    print_wrapped(f"{agreement.run.address}{chosen}: {counted}.")
    for remark in agreement.remarks:
        print_wrapped(remark)
    # A lone reward has the same values under its own name.
    alike: dict[tuple[object, ...], list[ScoreAgreement]] = {}
    for each in (each for each in agreement.scores if each.pairs):
        alike.setdefault((*each.pairs, each.mean, each.corrected, each.why_not), []).append(each)
    said = set()
    for same in alike.values():
        print()
        first = same[0]
        why_not = "none, for the same reason" if first.why_not in said else f"none. {first.why_not}"
        said.add(first.why_not)
        print_fields(", ".join(each.name for each in same), _fields(first, why_not))


def _fields(own: ScoreAgreement, why_not: str) -> list[tuple[str, str]]:
    confusion, corrected = own.confusion, own.corrected
    is_graded = any(
        pair.score not in (0, 1) or pair.label not in ("pass", "fail", 0, 1) for pair in own.pairs
    )
    agreed = confusion.true_positives + confusion.true_negatives
    passed = [pair for pair in own.disagreements if pair.score_passes]
    failed = [pair for pair in own.disagreements if not pair.score_passes]
    return [
        ("kappa", f"{_kappa(own)}  agrees on {agreed:,} of {len(own.pairs):,}"),
        ("graded", _graded(own) if is_graded or own.passes_from is not None else ""),
        ("matrix", f"{'':10}  scored pass  scored fail"),
        ("", _row("label pass", confusion.true_positives, confusion.false_negatives)),
        ("", _row("label fail", confusion.false_positives, confusion.true_negatives)),
        ("true pos.", _rate(confusion.true_positive_rate, "pass")),
        ("true neg.", _rate(confusion.true_negative_rate, "fail")),
        ("mean", "" if own.mean is None else f"{score(own.mean)} as scored"),
        (
            "corrected",
            f"{score(corrected.mean)} {interval(corrected.ci95)}  from {count_of(corrected.labels, 'label')}"
            if corrected
            else why_not,
        ),
        ("lenient", _listed(passed)),
        ("strict", _listed(failed)),
    ]


def _kappa(own: ScoreAgreement) -> str:
    return "undefined" if own.confusion.kappa is None else score(own.confusion.kappa)


def _graded(own: ScoreAgreement) -> str:
    cut = "" if own.passes_from is None else f"  a score passes from {own.passes_from:g}"
    return f"correlation {score(own.correlation)}{cut}"


def _row(title: str, passed: int, failed: int) -> str:
    return f"{title}  {passed:>11,}  {failed:>11,}"


def _rate(rate: Rate | None, label: str) -> str:
    if rate is None:
        return f"unknown, since no label is a {label}"
    return f"{percent(rate.value)} {interval(rate.ci95, percent)}  of those labelled {label}"


def _listed(pairs: list[Pair]) -> str:
    more = [f"and {len(pairs) - _MOST_LISTED:,} more, which --json lists"] if pairs[_MOST_LISTED:] else []
    return "  ".join([*(pair.rollout for pair in pairs[:_MOST_LISTED]), *more])
