"""What a summary says of other runs: the source of a regrade, a fork, an import or its tasks, and a baseline."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from vftui.analysis.present.parts import score_with_interval
from vftui.analysis.summary import Summary, selection_of
from vftui.analysis.win_rates import WinRate
from vftui.core.calls import total_spend
from vftui.core.formatting import cost, count_of, percent, score
from vftui.core.text import one_line
from vftui.store.rows import ForkPoint, RunInfo


def origin_fields(run: RunInfo) -> Iterator[tuple[str, str]]:
    if imported := run.imported_from:
        yield "imported", f"from {imported.name}: {one_line(imported.path, 1000)}"
    if source := run.regraded_from:
        where = one_line(run.origin["regraded_from"]["where"], 200)
        yield "regrades", source + (where and f", where '{where}'; the other rollouts keep their results")
    if point := run.forked_from:
        earned = "had no reward" if point.reward is None else f"scored {score(point.reward)}"
        model = f" with {one_line(point.model)}" if point.model != run.model else ""
        yield "fork of", f"{point.rollout} in {point.run}, {fork_place(point)}. It {earned}{model}"
        if point.say:
            yield "said", one_line(point.say, 300)


def fork_place(point: ForkPoint) -> str:
    return f"after {point.turn} of {count_of(point.turns, 'turn')}"


def what_diverged(run: RunInfo) -> str:
    """Return what it means, in this kind of run, that rollouts have diverged."""
    if run.regraded_from:
        return "got other results than were recorded; the recorded actions were still played and graded"
    if run.forked_from:
        return "got other results in replay than were recorded, and the model saw the new ones"
    return "came out differently in replay, and went on with the model from there"


def origin_warnings(label: str, run: RunInfo) -> Iterator[str]:
    """Yield a warning for a run with another run's replies, which is shown as quicker than it was."""
    if source := run.rescored_from:
        yield f"{label} is a rescoring of {source}: its cost includes the replies, but its total time does not."
    if source := run.regraded_from:
        yield f"{label} is a regrade of {source}: its cost includes the replies, but its times do not."
    if point := run.forked_from:
        yield f"{label} is a fork of {point.run}: its cost includes the kept turns, but its times do not."


def inherited_note(summaries: Sequence[Summary]) -> str:
    """Return what these runs themselves spent, as a sentence, if earlier runs paid some of the cost shown."""
    if not any(each.inherited.cost_pico and each.full_spend.cost_usd for each in summaries):
        return ""
    own = total_spend(each.spend for each in summaries)
    spent = cost(own, any(each.run.live for each in summaries))
    who = "This run itself" if len({each.run.path for each in summaries}) == 1 else "These runs themselves"
    return f"Costs include the replies that an earlier run paid for. {who} spent {spent}."


def selection_text(run: RunInfo) -> str:
    if not (found := selection_of(run)):
        return ""
    source = _shown(found["run"]) if found["run"] else "other runs"
    matching = f" that match '{one_line(found['where'])}', so not the whole taskset" if found["where"] else ""
    missing = f" ({count_of(found['missing'], 'task')} could not be found)" if found["missing"] else ""
    return f"only tasks of {source}{matching}{missing}"


def win_rate_fields(rates: Sequence[WinRate], whose: str = "") -> Iterator[tuple[str, str]]:
    """Yield the summary's lines for each win rate. `whose` is the eval's name, in a summary of several."""
    for rate in rates:
        mean = score_with_interval(rate.mean, rate.ci95)
        by = f", by {one_line(rate.judge)}" if rates[1:] else ""
        yield (
            "win rate",
            f"{mean}  {whose and f'{one_line(whose)} '}against {_shown(rate.baseline)}{by}",
        )
        share = percent(rate.flipped / (rate.wins + rate.ties + rate.losses))
        flipped = f"; the order changed the verdict in {rate.flipped:,} ({share}), which count as ties"
        yield (
            "",
            f"{rate.wins:,} won, {rate.ties:,} tied, {rate.losses:,} lost{flipped if rate.flipped else ''}",
        )


def _shown(address: str) -> str:
    return one_line(address.removeprefix(f"{Path.cwd()}/"), 1000)
