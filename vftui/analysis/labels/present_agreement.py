"""Turns an agreement into plain text, for the terminal and the HTML report."""

from vftui.analysis.labels.agreement import Agreement, ScoreAgreement
from vftui.analysis.labels.measures import FEWEST_OF_EACH
from vftui.analysis.present.parts import Cells
from vftui.core.formatting import NO_VALUE, count_of, interval, score

COLUMNS = ("lenient", "strict", "mean", "corrected")
LEGEND = "Lenient is how many of the rollouts labelled fail were scored as a pass. Strict is the reverse."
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
    if not found.labelled_fail:
        return "was not tried on a rollout labelled fail"
    return f"passed {found.false_positives:,} of the {found.labelled_fail:,} labelled fail"


def strict_text(own: ScoreAgreement) -> str:
    found = own.confusion
    if not found.labelled_pass:
        return "was not tried on a rollout labelled pass"
    return f"failed {found.false_negatives:,} of the {found.labelled_pass:,} labelled pass"


def labels_caution(found: Agreement | None) -> str:
    """Return a warning for the reader of a ranking, if the scoring disagrees with any label."""
    if not (found and (reward := found.scores[0]).disagreements):
        return ""
    excess = reward.confusion.false_positives - reward.confusion.false_negatives
    fault = "too high" if excess > 0 else "too low" if excess < 0 else "inexact"
    return (
        f"The scores may be {fault}. Checked against labels, the scoring {lenient_text(reward)}, "
        f"and {strict_text(reward)}. The ranking is not corrected for that."
    )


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
        f"A corrected mean needs about {FEWEST_OF_EACH} passes and {FEWEST_OF_EACH} fails among its eval's random "
        f"labels. That takes about {10 * FEWEST_OF_EACH} labels for each eval that scores 0.9, or a label on every "
        "rollout of a smaller eval."
    )
