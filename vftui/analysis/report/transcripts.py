"""The transcripts of a report: which rollouts are shown, in what order, and the controls that search them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, zip_longest

from vftui.analysis.report.markup import Html, Section, join, section, tag, within
from vftui.analysis.report.names import Name
from vftui.analysis.report.transcript import TEXT_CHARS, transcript
from vftui.store.filtering.fields import Fields
from vftui.store.queries import selection
from vftui.store.queries.selection import OUTCOMES, Picked
from vftui.store.reader import RunReader

MOST_TRANSCRIPTS = 1_000
_MOST_BYTES = 3_000_000
_FAILURES_TO_A_PASS = 9


def transcripts_section(
    reader: RunReader, fields: Fields, chosen: bytes | None, names: Mapping[int, Name]
) -> Section | None:
    with reader.snapshot():
        totals, picked = selection.spread_of_rollouts(fields, chosen, MOST_TRANSCRIPTS)
        order = list(islice(_in_turn(each for each in picked if each.eval_id in names), MOST_TRANSCRIPTS))
        written = (
            transcript(reader.attempt(each.id), each.outcome, names[each.eval_id] if len(names) > 1 else None)
            for each in order
        )
        shown = list(zip(order, within(_MOST_BYTES, written), strict=False))
    if not shown:
        return None
    shown.sort(key=lambda pair: (OUTCOMES.index(pair[0].outcome), pair[0].task_id, pair[0].eval_id))
    counts, evals = Counter(each.outcome for each, _ in shown), {each.eval_id for each, _ in shown}
    controls = tag(
        "div.controls",
        tag("input", id="words", type="search", placeholder="Search the transcripts", aria_label="Search"),
        _choice(
            "eval", "Every eval", [(str(each), name.text) for each, name in names.items() if each in evals]
        ),
        _choice("outcome", "Every outcome", [(each, each.capitalize()) for each in counts]),
        tag("span.note", id="found", role="status"),
        id="controls",
        hidden="",
    )
    return section(
        "transcripts",
        "Transcripts",
        tag("p.note", _what_is_shown(counts, totals)),
        controls,
        tag("div.rollouts", (html for _, html in shown)),
        tag("button", "Show more", id="more", type="button", hidden=""),
    )


def _in_turn(picked: Iterable[Picked]) -> Iterator[Picked]:
    """Failures first, with a pass now and then to set beside them. Evals take turns at each."""
    by_eval: dict[int, dict[str, list[Picked]]] = {}
    for each in picked:
        by_eval.setdefault(each.eval_id, {outcome: [] for outcome in OUTCOMES})[each.outcome].append(each)
    failures = _mixed(_mixed([own["failed"], own["errored"]]) for own in by_eval.values())
    others = _mixed(chain(own["passed"], own["scored"], own["unscored"]) for own in by_eval.values())
    return _mixed([*[failures] * _FAILURES_TO_A_PASS, others])


def _mixed(queues: Iterable[Iterable[Picked]]) -> Iterator[Picked]:
    return filter(None, chain.from_iterable(zip_longest(*queues)))


def _choice(name: str, every: str, options: list[tuple[str, str]]) -> Html:
    listed = (tag("option", label, value=value) for value, label in [("", every), *options])
    return tag("select", listed, id=name, aria_label=name.capitalize(), hidden=None if options[1:] else "")


def _what_is_shown(counts: Counter[str], totals: Counter[str]) -> Html:
    whole = counts == totals
    parts = ", ".join(
        f"{counts[each]:,}{f' of {totals[each]:,}' * (counts[each] < totals[each])} {each}"
        for each in OUTCOMES
        if totals[each]
    )
    return join(
        f"Every rollout that began is here, failures first: {parts}. "
        if whole
        else f"To keep this file small, {totals.total() - counts.total():,} of the {totals.total():,} rollouts "
        f"that began are left out, though every figure above counts them. Shown, failures first: {parts}. ",
        f"A text of over {TEXT_CHARS:,} characters loses its middle.",
    )
