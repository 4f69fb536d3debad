"""What a summary says of the run that a regrade or a fork began with, or of the source of an import."""

from collections.abc import Iterator

from vftui.core.formatting import count_of, score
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
    """What it means, in this kind of run, that rollouts have diverged."""
    if run.regraded_from:
        return "got other results than were recorded; the recorded actions were still played and graded"
    if run.forked_from:
        return "got other results in replay than were recorded, and the model saw the new ones"
    return "came out differently in replay, and went on with the model from there"


def origin_warnings(label: str, run: RunInfo) -> Iterator[str]:
    """For a comparison, in which these runs would look cheaper and quicker than they were."""
    if source := run.regraded_from:
        yield f"{label} is a regrade of {source}: its cost and time leave out the agent's calls."
    if point := run.forked_from:
        yield f"{label} is a fork of {point.run}: its cost and time leave out the kept turns."
