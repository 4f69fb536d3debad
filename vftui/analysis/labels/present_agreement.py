"""Turns an agreement into plain text, for the terminal and the HTML report."""

from vftui.analysis.labels.agreement import Agreement, ScoreAgreement
from vftui.analysis.labels.measures import FEWEST_OF_EACH
from vftui.analysis.present.parts import Cells
from vftui.core.formatting import NO_VALUE, count_of, interval, score

COLUMNS = ("lenient", "strict", "mean", "corrected")
LEGEND = "Lenient is how many labelled fail were scored as a pass, and strict is the reverse."
_TOO_FEW = "too few labels"


def labels_text(agreement: Agreement) -> str:
    """Return how many labels there are, and how many of them are a random sample."""
    random = agreement.random_labels
    is_mixed = agreement.labels > random
    of_sample = f", {random:,} of them a random sample" if is_mixed else " of a random sample"
    over = f", over {count_of(len(agreement.evals), 'eval')}" if agreement.evals else ""
    return count_of(agreement.labels, "label") + (of_sample if random else "") + over


def distinct_scores(agreement: Agreement) -> list[tuple[str, ScoreAgreement]]:
    """Return the scores that have labels, under their names. A lone reward and the total are one."""
    alike: dict[tuple[object, ...], list[ScoreAgreement]] = {}
    for each in (each for each in agreement.scores if each.pairs):
        alike.setdefault((*each.pairs, each.mean, each.corrected, each.why_not), []).append(each)
    return [(", ".join(each.name for each in same), same[0]) for same in alike.values()]


def lenient_text(own: ScoreAgreement) -> str:
    found = own.confusion
    return f"passed {found.false_positives:,} of the {found.labelled_fail:,} labelled fail"


def strict_text(own: ScoreAgreement) -> str:
    found = own.confusion
    return f"failed {found.false_negatives:,} of the {found.labelled_pass:,} labelled pass"


def kappa_text(own: ScoreAgreement) -> str:
    return "undefined" if own.confusion.kappa is None else score(own.confusion.kappa)


def corrected_text(own: ScoreAgreement) -> str:
    """Return the corrected mean and what it rests on, or nothing if there is none."""
    if not (found := own.corrected):
        return ""
    said = f"{score(found.mean)} {interval(found.ci95)}  from {count_of(found.labels, 'label')}"
    return said + (", too few to improve on the mean as scored" if own.has_too_few_labels else "")


def reward_cells(agreement: Agreement) -> Cells:
    """Return the COLUMNS of one eval's reward. A corrected mean that has too few labels is left out."""
    own = agreement.scores[0]
    found, corrected = own.confusion, NO_VALUE
    if own.has_too_few_labels:
        corrected = _TOO_FEW
    elif own.corrected:
        corrected = f"{score(own.corrected.mean)} {interval(own.corrected.ci95)}".rstrip()
    return {
        "lenient": f"{found.false_positives:,}/{found.labelled_fail:,}",
        "strict": f"{found.false_negatives:,}/{found.labelled_pass:,}",
        "mean": score(own.mean),
        "corrected": corrected,
    }


def why_uncorrected(agreement: Agreement) -> str:
    """Return what a corrected mean needs, if the reward of some eval has none in `reward_cells`."""
    rewards = (each.scores[0] for each in agreement.evals or [agreement])
    if all(own.corrected and not own.has_too_few_labels for own in rewards):
        return ""
    if agreement.where:
        return "No mean is corrected under a filter."
    return (
        "To improve on a mean, a random sample of its eval needs about "
        f"{FEWEST_OF_EACH} passes and {FEWEST_OF_EACH} fails among its labels."
    )
