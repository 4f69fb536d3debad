"""The random sample that a review draws.

A seed puts all of an eval's rollouts in one random order, whether or not they exist yet, and the sample is the first
scored ones in it. So any start of it is a uniform sample too, a larger one holds a smaller one, and rollouts that are
scored later take their places among the others.
"""

import hashlib
import heapq
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import chain, takewhile

from vftui.core.errors import InputError
from vftui.core.interventions import user_name
from vftui.store import annotations
from vftui.store.annotations import Annotation
from vftui.store.queries.scored import scored_rollouts
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder

_DEFAULT_SIZE, _DEFAULT_SEED = 50, 0


@dataclass(frozen=True, slots=True)
class Sample:
    """The rollouts of one eval that have been drawn with its latest seed."""

    seed: int
    salt: int
    """Sets its order apart from other evals'. It is the eval's first id, since a rescoring may give it another."""
    size: int = 0
    """The most that were asked for at once."""
    drawn: frozenset[int] = frozenset()

    def ranked(self, reader: RunReader, eval_id: int) -> Iterator[tuple[bytes, int]]:
        """Yield each scored rollout's place in the random order, and its id."""
        for rollout_id, ref, number in scored_rollouts(reader, eval_id):
            named = f"{self.seed} {self.salt} {ref} {number}".encode()
            yield hashlib.blake2b(named, digest_size=8).digest(), rollout_id


@dataclass(frozen=True, slots=True)
class Reviewed:
    """How far the review of one eval has got."""

    sample: Sample
    used: list[int]
    """The start of its order, as far as every rollout was drawn and has a label. Only this is a random sample."""
    unused: int
    """Drawn rollouts that have a label, but come after one that has none."""
    skipped: list[int]
    """Drawn rollouts that have no label, and come before one that has."""
    is_stale: bool
    """Whether the next rollout is not drawn yet, although a review of the same size would now draw it."""


def draw(folder: RunFolder, size: int | None = None, seed: int | None = None) -> list[int]:
    """Record a sample of the scored rollouts, and return their ids in the order to review them.

    With no size or no seed, that of the last review is kept. Blocks, and raises InputError.
    """
    if size is not None and size < 1:
        raise InputError("a sample needs at least one rollout. Give -n a number from 1 up.")
    with RunReader(folder) as reader, reader.snapshot():
        run, earlier = reader.info(), samples(reader)
        own = {each.id: _to_draw_from(earlier, each.id, seed) for each in run.evals}
        size = size or max(each.size for each in own.values()) or _DEFAULT_SIZE
        ranked = chain.from_iterable(sample.ranked(reader, eval_id) for eval_id, sample in own.items())
        ids = [rollout_id for _, rollout_id in heapq.nsmallest(size, ranked)]
        rows = reader.rollouts_by_id(ids)
    if not ids:
        raise InputError(f"{run.address} has no scored rollout to review{' yet' if run.live else ''}.")
    new = [
        Annotation(
            rollout_id=row.id,
            attempt=row.attempt,
            kind="sample",
            name="sample",
            value=True,
            detail={"seed": own[row.eval_id].seed, "salt": own[row.eval_id].salt, "size": size},
            author=user_name(),
        )
        for row in rows
        if row.id not in own[row.eval_id].drawn
    ]
    if new:
        annotations.add(folder, new)
    return ids


def labelled(reader: RunReader) -> set[int]:
    """The ids of the rollouts that have a label. A review goes on with the first of its sample that has none."""
    labels = annotations.latest(reader, "label", "label")
    return {rollout_id for rollout_id, label in labels.items() if label.value is not None}


def samples(reader: RunReader) -> dict[int, Sample]:
    """Return the sample of each eval that has one, by the eval's id."""
    recorded = annotations.latest(reader, "sample", "sample")
    by_eval = defaultdict(list)
    for row in reader.rollouts_by_id(recorded):
        by_eval[row.eval_id].append(recorded[row.id])
    found = {}
    for eval_id, own in by_eval.items():
        last = max(own, key=lambda each: each.created).detail
        kept = [each for each in own if each.detail["seed"] == last["seed"]]
        size = max(each.detail["size"] for each in kept)
        found[eval_id] = Sample(last["seed"], last["salt"], size, frozenset(each.rollout_id for each in kept))
    return found


def reviewed(reader: RunReader, has_label: Container[int]) -> dict[int, Reviewed]:
    """Return how far the review has got in each eval that has a sample, by the eval's id.

    Labels after a gap are not used. That would leave out whatever is hard to label, or was scored late, and such
    rollouts are not typical.
    """
    found = samples(reader)
    size = max((each.size for each in found.values()), default=0)
    firsts = {
        eval_id: heapq.nsmallest(max(size, len(each.drawn)), each.ranked(reader, eval_id))
        for eval_id, each in found.items()
    }
    due = {rollout_id for _, rollout_id in heapq.nsmallest(size, chain.from_iterable(firsts.values()))}
    return {
        eval_id: _reviewed(each, [rollout_id for _, rollout_id in firsts[eval_id]], has_label, due)
        for eval_id, each in found.items()
    }


def _reviewed(sample: Sample, order: list[int], has_label: Container[int], due: set[int]) -> Reviewed:
    done = {rollout_id for rollout_id in sample.drawn if rollout_id in has_label}
    used = list(takewhile(done.__contains__, order))
    last = max((place for place, rollout_id in enumerate(order) if rollout_id in done), default=0)
    skipped = [each for each in order[:last] if each in sample.drawn and each not in done]
    is_stale = any(each in due and each not in sample.drawn for each in order[len(used) :][:1])
    return Reviewed(sample, used, len(done) - len(used), skipped, is_stale)


def _to_draw_from(earlier: dict[int, Sample], eval_id: int, seed: int | None) -> Sample:
    """The eval's sample so far, or an empty one if the seed is new."""
    if (sample := earlier.get(eval_id)) and seed in (None, sample.seed):
        return sample
    if seed is None:
        seed = next((each.seed for each in earlier.values()), _DEFAULT_SEED)
    return Sample(seed, sample.salt if sample else eval_id)
