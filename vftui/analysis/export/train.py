"""Training samples: one for each branch of each scored rollout."""

import logging
from collections import Counter
from collections.abc import Iterator

from vftui.analysis.export.rows import origins
from vftui.analysis.summary import SCHEMA_VERSION
from vftui.core.errors import InputError
from vftui.core.graph import MessageNode, leaves, path_to
from vftui.core.text import Json
from vftui.core.timing import Phase
from vftui.store.queries.aggregates import has_tokens
from vftui.store.reader import RunReader

log = logging.getLogger(__name__)

_LEFT_OUT = {Phase.ERROR: "errored", Phase.CANCELLED: "cancelled"}


def training_samples(reader: RunReader, chosen: bytes | None = None) -> Iterator[Json]:
    """A run with no tokens is refused at once, before anything is written."""
    if not has_tokens(reader):
        raise InputError(
            'this run holds no token ids. Run it with type = "train" in [client], '
            "against a vLLM or llama.cpp server."
        )
    return _samples(reader, chosen)


def _samples(reader: RunReader, chosen: bytes | None) -> Iterator[Json]:
    run, origin, left_out = reader.info().uid, origins(reader), Counter[str]()
    for row in reader.rollouts(chosen):
        if not row.counted:
            continue
        if row.phase is not Phase.SUCCESS:
            left_out[_LEFT_OUT.get(row.phase, "unfinished")] += 1
            continue
        attempt = reader.attempt(row.id)
        sequences = list(_sequences(attempt.trace.nodes))
        if not sequences:
            left_out["with no sampled tokens"] += 1
        # Evals share their tasks, and a trainer must not compare the rewards of one with another's.
        of_eval = run if row.eval_id == 1 else f"{run}-e{row.eval_id}"
        for sequence in sequences:
            yield {
                "schema_version": SCHEMA_VERSION,
                "id": attempt.trace.id,
                **origin(row.eval_id),
                "task": {"idx": attempt.task.idx, "key": attempt.task.key},
                "group": f"{of_eval}-{row.task_id}",
                "rollout": row.number,
                "reward": row.reward,
                "rewards": row.rewards,
                "truncated": row.truncated,
                **sequence,
            }
    if left_out:
        log.warning("rollouts left out: %s.", ", ".join(f"{count} {why}" for why, count in left_out.items()))


def _sequences(nodes: list[MessageNode]) -> Iterator[Json]:
    """A node that branches share is masked in on the first of them only."""
    trained: set[int] = set()
    for branch, leaf in enumerate(leaves(nodes)):
        ids: list[int] = []
        mask: list[bool] = []
        logprobs: list[float] = []
        for index in path_to(nodes, leaf):
            if (span := nodes[index].tokens) is None:
                break
            own = [False] * len(span["mask"]) if index in trained else span["mask"]
            values = iter(span["logprobs"])
            ids += span["token_ids"]
            mask += own
            logprobs += [next(values) if trains else 0.0 for trains in own]
            trained.add(index)
        if any(mask):
            yield {"branch": branch, "token_ids": ids, "mask": mask, "logprobs": logprobs}
