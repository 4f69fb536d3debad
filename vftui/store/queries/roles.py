"""Sums the traces of each role in SQL, in the form that aggregates.py gives for rollouts."""

from collections.abc import Iterator

from vftui.core.calls import Spend
from vftui.core.timing import TIMED_PHASES
from vftui.store.codec import MICRO
from vftui.store.episodes.scores import IS_SCORED, OWN_ERROR, ROLE, SCORE_SUMS
from vftui.store.filtering.field import Field
from vftui.store.queries.aggregates import NUMBERS, RoleSums, Sums
from vftui.store.reader import IS_PAID_FOR, SPEND_SUMS, SPENDER, RunReader, is_chosen
from vftui.store.rows import RunInfo
from vftui.store.schema import DONE_PHASES_SQL

_NO_NUMBERS = [0] * len(NUMBERS)
_TRACES = "CROSS JOIN traces s ON s.rollout_id = r.id AND s.attempt = r.attempt"
# A trace that is sound has no score either if its episode failed, and then counts as cancelled.
_PHASE = f"""CASE WHEN r.phase NOT IN {DONE_PHASES_SQL} THEN 'running'
             WHEN {OWN_ERROR} IS NOT NULL THEN 'error' WHEN {IS_SCORED} THEN 'success' ELSE 'cancelled' END"""
_TURNS = """(SELECT count(*) FROM nodes n
             WHERE n.rollout_id = s.rollout_id AND n.attempt = s.attempt AND n.trace = s.trace AND n.sampled)"""


def _numbers(timed: bool) -> list[str]:
    """The values of NUMBERS, from each trace's timing."""
    if not timed:
        return ["count(*)" if name == "total" else "0" for name in NUMBERS]
    times = [f"json_extract(s.timing, '$[{at}]')" for at in range(2 * len(TIMED_PHASES) + 2)]
    seconds = {
        str(phase): f"({times[2 * at + 1]} - {times[2 * at]})" for at, phase in enumerate(TIMED_PHASES)
    }
    running, (model, waiting) = seconds["running"], times[-2:]
    parts = {"model": model, "harness": f"max(0, {running} - {model} - {waiting})", "waiting": waiting}
    seconds |= {part: f"iif({running} IS NULL, NULL, {sql})" for part, sql in parts.items()}
    sums = {
        f"{part}_us": f"coalesce(sum(CAST(round({sql} * {MICRO}) AS INTEGER)), 0)"
        for part, sql in seconds.items()
    }
    sums |= {f"{phase}_count": f"count({seconds[phase]})" for phase in TIMED_PHASES}
    return [sums.get(name, "count(*)") for name in NUMBERS]


def role_sums(
    reader: RunReader, run: RunInfo, tasks: range, by: Field | None, chosen: bytes | None, timed: bool
) -> Iterator[Sums]:
    """The traces, scores and calls of each role. Calls are those of every attempt, so that they add up to the bill."""
    evals = ", ".join(str(each.id) for each in run.evals if each.roles)
    if not evals:
        return
    group = f"{by.json_sql} || ''" if by else "NULL"
    # With a limit, SQLite works out each rollout's group once, and not again for each of its traces and calls.
    rollouts = f"""(SELECT id, eval_id, task_id, attempt, phase, counted, {group} AS grouped FROM rollouts r
                    WHERE {is_chosen(chosen)} AND task_id >= ?2 AND task_id < ?3 AND +eval_id IN ({evals})
                    LIMIT -1) r"""

    def kind(phase: str = "NULL", stop: str = "NULL", error: str = "NULL") -> str:
        return f"json_array(r.grouped, r.eval_id, {phase}, NULL, {stop}, {error}, r.counted) || ''"

    traces = f"""SELECT {kind(_PHASE, "s.stop_condition", OWN_ERROR)}, s.agent, sum(s.trainable), sum({_TURNS}),
                        sum(r.phase = 'success' AND s.phase != 'success'), {", ".join(_numbers(timed))}
                  FROM {rollouts} {_TRACES} GROUP BY 1, 2"""
    scores = f"""SELECT kind, agent, group_concat(iif(rewards IS NULL, NULL, task_id)),
                        group_concat(rewards, char(10)), group_concat(metrics, char(10))
                 FROM (SELECT {kind()} AS kind, s.agent, r.task_id, {SCORE_SUMS["rewards"]} AS rewards,
                              {SCORE_SUMS["metrics"]} AS metrics
                       FROM {rollouts} {_TRACES} WHERE {IS_SCORED} GROUP BY r.id, s.agent) GROUP BY 1, 2"""
    calls = f"""SELECT {kind()}, {ROLE}, {SPENDER}, {SPEND_SUMS}
                FROM {rollouts} CROSS JOIN calls c ON c.rollout_id = r.id
                LEFT JOIN traces s ON s.rollout_id = r.id AND s.attempt = c.attempt AND s.trace = c.trace
                WHERE {IS_PAID_FOR} GROUP BY 1, 2, 3"""
    asked = chosen, tasks.start, tasks.stop
    for own, role, trainable, turns, left_out, *numbers in reader.query(traces, *asked):
        yield Sums(own, numbers, {}, None, None, None, RoleSums(role, trainable, turns, left_out))
    for own, role, task_ids, rewards, metrics in reader.query(scores, *asked):
        yield Sums(own, _NO_NUMBERS, {}, task_ids, rewards, metrics, RoleSums(role))
    for own, role, whose, *spend in reader.query(calls, *asked):
        yield Sums(own, _NO_NUMBERS, {whose: Spend(*spend)}, None, None, None, RoleSums(role))
