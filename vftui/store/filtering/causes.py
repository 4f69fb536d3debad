"""Why a rollout failed, as SQL on its row, `r`. It is told from what was stored, so earlier runs have causes too."""

from typing import Literal, get_args

from vftui.core.calls import MALFORMED
from vftui.core.errors import STOPPED_BY_A_CRASH, BlockedError
from vftui.core.text import from_json
from vftui.core.traces.trace import NO_ANSWER_METRIC, STOPPED_BY_A_BLOCK, TRUNCATING_STOPS
from vftui.plugins.benchmarks import NOT_ATTEMPTED_METRIC
from vftui.store.episodes.scores import OF_ATTEMPT

CauseName = Literal["error", "blocked", "truncated", "limit", "looping", "crashed", "no_answer", "wrong"]
CAUSES: tuple[CauseName, ...] = get_args(CauseName)

BLOCKED = f"""CASE r.phase WHEN 'error' THEN json_extract(r.error, '$.type') IS '{BlockedError.__name__}'
              WHEN 'success' THEN r.stop_condition IS '{STOPPED_BY_A_BLOCK}' ELSE 0 END"""

# For each length of a cycle of turns, how often it must come to be a loop.
_ROUNDS = {1: 4, 2: 3, 3: 3}
_SHORTEST_LOOP = min(length * rounds for length, rounds in _ROUNDS.items())
_LONGEST_LOOP = max(length * rounds for length, rounds in _ROUNDS.items())

_LAST_REPLIES = """SELECT body FROM nodes CROSS JOIN messages ON hash = message
                   WHERE rollout_id = r.id AND attempt = r.attempt AND sampled AND label IS NULL {of_trace}
                   ORDER BY trace DESC, number DESC"""
# The ids of calls differ each time, and so may the words around them.
_ACTION = """coalesce((SELECT group_concat(json_extract(value, '$.name', '$.arguments'))
                       FROM json_each(body, '$.tool_calls') WHERE type = 'object'),
                      trim(json_extract(body, '$.content'), char(9, 10, 13, 32)), '')"""
_LOOPS = f"""r.turns >= {_SHORTEST_LOOP} AND (
             SELECT ends_in_a_loop(json_group_array({_ACTION})) FROM ({_LAST_REPLIES} LIMIT {_LONGEST_LOOP + 1}))"""
# A judge that replaces a matcher leaves that matcher's reading on the trace. A matcher also finds no answer in
# prose that only a judge can read, so its reading is trusted only for a reply as short as a refusal.
_LONGEST_REFUSAL = 300
_MATCHER_FOUND_NONE = f"""length({_ACTION}) <= {_LONGEST_REFUSAL} AND EXISTS (
                          SELECT 1 FROM {OF_ATTEMPT} {{of_trace}} AND json_type(s.info, '$.given') = 'null')"""
# An agent's work is in its files, so only a lone reply is held to have to say something.
_HAS_NO_ANSWER = f"""r.stop_condition IS '{MALFORMED}' OR coalesce(
                     json_extract(r.metrics, '$.{NO_ANSWER_METRIC}'),
                     json_extract(r.metrics, '$.{NOT_ATTEMPTED_METRIC}'),
                     iif(r.turns = 1, (SELECT {_ACTION} = '' OR {{found_none}} FROM ({_LAST_REPLIES} LIMIT 1)), 0)
                     ) IS 1.0"""


def cause_sql(falls_short: str, is_a_fail: str, trace: str = "", is_judged: bool = False) -> str:
    """The first cause that fits, or NULL. A loop explains the limit that ends it.

    The SQL `falls_short` holds of partial credit too, which may have been cut off but is not called wrong.
    `trace` is SQL for the number of the trace whose replies are read, where a rollout may have several.
    """
    of_trace = trace and f"AND trace = {trace}"
    found_none = _MATCHER_FOUND_NONE.format(of_trace=of_trace) if is_judged else "FALSE"
    loops, has_no_answer = (
        sql.format(of_trace=of_trace, found_none=found_none) for sql in (_LOOPS, _HAS_NO_ANSWER)
    )
    limits = ", ".join(f"'{stop}'" for stop in sorted(TRUNCATING_STOPS))
    return f"""CASE WHEN NOT {falls_short} THEN NULL WHEN {BLOCKED} THEN 'blocked' WHEN r.phase = 'error' THEN 'error'
               WHEN {loops} THEN 'looping' WHEN r.stop_condition IN ({limits}) THEN 'limit'
               WHEN r.stop_condition IS '{STOPPED_BY_A_CRASH}' THEN 'crashed'
               WHEN r.truncated THEN 'truncated' WHEN {has_no_answer} THEN 'no_answer'
               WHEN {is_a_fail} THEN 'wrong' END"""


def ends_in_a_loop(listed: str) -> bool:
    """Whether a JSON list of actions, the latest first, repeats itself up to its end or to one closing reply."""
    actions = from_json(listed)
    return any(
        tail[: length * rounds] == tail[:length] * rounds
        for tail in (actions, actions[1:])
        for length, rounds in _ROUNDS.items()
        if len(tail) >= length * rounds
    )
