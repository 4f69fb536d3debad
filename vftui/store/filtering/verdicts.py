"""Whether a scored rollout reads as a pass, a fail or neither, in Python and in SQL."""

from vftui.core.traces.trace import SAME_WITHIN
from vftui.store.episodes.scores import COUNTS, OF_ATTEMPT
from vftui.store.rows import EvalInfo, RolloutRow, RunInfo

PASSED, FAILED, SCORED = "passed", "failed", "scored"
_FULL_REWARD = 1.0


def verdict(row: RolloutRow, run: RunInfo) -> str:
    """Return PASSED, FAILED or SCORED for a rollout that was scored."""
    info = next((each for each in run.evals if each.id == row.eval_id), None)
    if row.reward is None or info is None or (row.is_of_several_roles and not run.role):
        return SCORED
    passes_from, fails_below = _bounds(info)
    return PASSED if row.reward >= passes_from else FAILED if row.reward < fails_below else SCORED


def verdict_sql(run: RunInfo, passed: str, failed: str, scored: str) -> str:
    """SQL that gives one of three other expressions, by the `verdict` of the rollout `r`."""
    cases = []
    for info in run.evals:
        passes_from, fails_below = _bounds(info)
        otherwise = f"iif(r.reward < {fails_below!r}, {failed}, {scored})"
        cases.append(f"WHEN {info.id} THEN iif(r.reward >= {passes_from!r}, {passed}, {otherwise})")
    by_reward = f"CASE r.eval_id {' '.join(cases)} END"
    return f"iif({several}, {scored}, {by_reward})" if (several := of_several_roles_sql(run)) else by_reward


def of_several_roles_sql(run: RunInfo) -> str:
    """SQL for whether the reward of `r` is a mean over several roles. Empty if none in the run can be.

    Such a mean is neither a pass nor a fail: in a game that one side wins, it is the same whoever that is.
    """
    if run.role or not any(len(each.roles) > 1 for each in run.evals):
        return ""
    return f"(SELECT count(DISTINCT s.agent) > 1 FROM {OF_ATTEMPT} AND {COUNTS})"


def _bounds(info: EvalInfo) -> tuple[float, float]:
    """The least reward that passes, and the least that does not fail.

    While the threshold is the full reward, as it is by default, nobody has said that partial credit is a fail.
    """
    threshold = info.config["pass_threshold"]
    return threshold - SAME_WITHIN, SAME_WITHIN if threshold == _FULL_REWARD else threshold - SAME_WITHIN
