"""How a regrade's results differ from its source's, which are its first attempts."""

from collections import Counter

from vftui.core.traces.trace import SAME_WITHIN
from vftui.store.reader import RunReader

NOT_REBUILT = "ReplayError"
"""The type of the error of a rollout whose recorded replies could not be played."""


def has_errors_to_regrade(reader: RunReader) -> bool:
    """Whether a resume may mend one. An error that was kept from before the first reply has nothing to play."""
    query = f"""SELECT 1 FROM rollouts WHERE counted AND phase = 'error' AND (attempt > 1 OR turns)
                AND json_extract(error, '$.type') != '{NOT_REBUILT}' LIMIT 1"""
    return bool(reader.query(query))


def regrade_changes(reader: RunReader) -> Counter[str]:
    """How many of the rollouts that have been graded again changed in each way."""
    rows = reader.query(f"""
        SELECT CASE WHEN json_extract(r.error, '$.type') = '{NOT_REBUILT}' THEN 'could not be rebuilt, so error'
                    WHEN r.phase = 'error' THEN iif(a.phase = 'error', 'error, as before', 'scored before, now error')
                    WHEN a.phase = 'error' THEN 'error before, now scored'
                    WHEN r.reward > a.reward + {SAME_WITHIN!r} THEN 'higher than before'
                    WHEN r.reward < a.reward - {SAME_WITHIN!r} THEN 'lower than before'
                    ELSE 'the same as before' END, count(*)
        FROM rollouts r JOIN attempts a ON a.rollout_id = r.id AND a.attempt = 1
        WHERE r.counted AND r.phase IN ('success', 'error') GROUP BY 1""")
    return Counter({row[0]: row[1] for row in rows})
