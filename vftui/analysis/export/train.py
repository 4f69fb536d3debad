"""Training samples: one for each branch of each scored, trainable trace."""

import logging
from collections import Counter
from collections.abc import Iterator

from vftui.analysis.export.episodes import AgentTrace, agent_traces, configs, has_env
from vftui.analysis.export.rows import origins
from vftui.analysis.summary import SCHEMA_VERSION
from vftui.core.errors import InputError
from vftui.core.text import Json, content_key
from vftui.core.timing import Phase
from vftui.core.traces.graph import MessageNode, leaves, path_to
from vftui.store.queries.aggregates import has_tokens
from vftui.store.reader import RunReader

log = logging.getLogger(__name__)

_LEFT_OUT = {Phase.ERROR: "errored", Phase.CANCELLED: "cancelled"}


def training_samples(reader: RunReader, chosen: bytes | None = None) -> Iterator[Json]:
    """Return the run's training samples. A run with no tokens is refused at once, before anything is written."""
    if not has_tokens(reader):
        raise InputError(
            'this run holds no token ids. Run it with type = "train" in [client], '
            "against a vLLM or llama.cpp server."
        )
    return _samples(reader, chosen)


def _samples(reader: RunReader, chosen: bytes | None) -> Iterator[Json]:
    run, origin, left_out = reader.info().uid, origins(reader), Counter[str]()
    config_of, traces_left_out = configs(reader), Counter[str]()
    for row in reader.rollouts(chosen):
        if not row.counted:
            continue
        if row.phase is not Phase.SUCCESS:
            left_out[_LEFT_OUT.get(row.phase, "unfinished")] += 1
            continue
        attempt, config = reader.attempt(row.id), config_of(row.eval_id)
        # Evals share their tasks, and a trainer must not compare the rewards of one with another's.
        group = f"{run if row.eval_id == 1 else f'{run}-e{row.eval_id}'}-{row.task_id}"
        for each in agent_traces(attempt, config):
            trace, counts = each.stored.trace, traces_left_out if has_env(config) else left_out
            if not each.stored.trainable:
                continue
            if each.stored.phase is not Phase.SUCCESS:
                counts["errored"] += 1
                continue
            sample = {
                "schema_version": SCHEMA_VERSION,
                "id": trace.id,
                **origin(row.eval_id),
                "task": {"idx": attempt.task.idx, "key": attempt.task.key},
                "group": group,
                "rollout": row.number,
                "reward": row.reward,
                "rewards": row.rewards,
                "truncated": row.truncated,
            } | (_of_an_episode(each, attempt.trace.id, group) if has_env(config) else {})
            sequences = list(_sequences(trace.nodes))
            if not sequences:
                counts["with no sampled tokens"] += 1
            yield from (sample | sequence for sequence in sequences)
    for what, counts in (("rollouts", left_out), ("trainable traces", traces_left_out)):
        if counts:
            log.warning(
                "%s left out: %s.", what, ", ".join(f"{count} {why}" for why, count in counts.items())
            )


def _of_an_episode(each: AgentTrace, episode: str, group: str) -> Json:
    """Return the fields of one role's trace. Its group is its role and task, within which rewards compare."""
    trace, own_task = each.stored.trace, each.stored.task
    return each.identity() | {
        "episode": episode,
        "group": f"{group}-{each.stored.agent}" + (f"-{content_key(own_task)}" if own_task else ""),
        "reward": each.reward,
        "rewards": trace.rewards,
        "truncated": trace.is_cut_short,
    }


def _sequences(nodes: list[MessageNode]) -> Iterator[Json]:
    """Yield the tokens of each branch. A node that branches share is trained on in only the first of them."""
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
