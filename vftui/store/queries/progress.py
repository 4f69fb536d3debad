"""Reads the state of each rollout, and when rollouts ended, for a range of ids at a time."""

from array import array
from itertools import accumulate, chain
from typing import NamedTuple

from vftui.core.text import from_json
from vftui.core.timing import TIMED_PHASES, Phase
from vftui.store.codec import MICRO
from vftui.store.filtering.verdicts import FAILED, PASSED, SCORED, verdict_sql
from vftui.store.reader import RunReader
from vftui.store.rows import RunInfo

STATES = (PASSED, FAILED, SCORED, Phase.ERROR, Phase.CANCELLED, *TIMED_PHASES, Phase.PENDING)
CODES: dict[str, int] = {state: ord("A") + number for number, state in enumerate(STATES)}
"""The byte that stands for each state."""
COUNTS = ("turns", "branches")
STEPS = 512
"""The most steps that a run's time is divided into."""

_IDS_A_PART = 1024
_OF_PART = (
    f"FROM rollouts r WHERE r.id >= ?1 * {_IDS_A_PART} AND r.id < (?1 + 1) * {_IDS_A_PART} AND r.counted"
)
_IS_ACTIVE = f"r.phase IN ({', '.join(repr(str(phase)) for phase in TIMED_PHASES)})"
_SECONDS = f"({' + '.join(f'coalesce({phase}_us, 0)' for phase in TIMED_PHASES)}) / {MICRO}.0"


class Part(NamedTuple):
    """The counted rollouts in one range of ids."""

    states: bytes
    """One of CODES for each, by id."""
    active: list[tuple[float, int]]
    """When each one that is under way booted, and its id."""
    extremes: list[tuple[str, int]]
    """The least and the most of each of COUNTS, other than zero."""
    step: float
    """In seconds."""
    endings: "array[float]"
    """Four numbers for each step in which some ended: its number, how many ended, their errors and their seconds."""


def changed_parts(reader: RunReader, since: int | None) -> list[int]:
    """The numbers of the parts that have changed since a sequence number, or of all parts."""
    if since is None:
        return list(range(reader.column("SELECT coalesce(max(id), 0) FROM rollouts")[0] // _IDS_A_PART + 1))
    return list(reader.column(f"SELECT DISTINCT id / {_IDS_A_PART} FROM rollouts WHERE seq > ?", since))


def run_time_sql(reader: RunReader) -> str:
    """SQL for when the rollout `r` ended, in seconds for which the run's engines had run."""
    engines = reader.query("SELECT started, heartbeat - started FROM engines ORDER BY id")
    earlier = accumulate((seconds for _, seconds in engines), initial=0.0)
    cases = [
        f"WHEN r.ended >= {started!r} THEN r.ended - {started!r} + {before!r}"
        for (started, _), before in zip(engines, earlier, strict=False)
    ]
    return f"CASE {' '.join(reversed(cases))} ELSE 0 END"


def read_part(reader: RunReader, run: RunInfo, number: int, run_time: str, step: float) -> Part:
    """Read the progress of one part of a run's rollouts. `run_time` is from `run_time_sql`."""
    letters = {state: f"'{code:c}'" for state, code in CODES.items()}
    of_phases = " ".join(f"WHEN '{phase}' THEN {letters[phase]}" for phase in Phase if phase in letters)
    of_scored = verdict_sql(run, letters[PASSED], letters[FAILED], letters[SCORED])
    states = f"""
        SELECT group_concat(code, ''), group_concat(active),
               {", ".join(f"{end}(nullif({name}, 0))" for name in COUNTS for end in ("min", "max"))}
        FROM (SELECT CASE r.phase {of_phases} ELSE {of_scored} END AS code, {", ".join(COUNTS)},
                     iif({_IS_ACTIVE}, json_array(coalesce(r.started, 0), r.id), NULL) AS active
              {_OF_PART} ORDER BY r.id)"""
    endings = f"""
        SELECT min({STEPS - 1}, CAST({run_time} / ?2 AS INTEGER)), count(*), sum(r.phase = 'error'), total({_SECONDS})
        {_OF_PART} AND r.phase IN ('success', 'error') AND r.ended IS NOT NULL GROUP BY 1"""
    with reader.snapshot():
        [(codes, active, *ends)] = reader.query(states, number)
        ended = array("d", chain.from_iterable(reader.query(endings, number, step)))
    extremes = [(COUNTS[at // 2], end) for at, end in enumerate(ends) if end is not None]
    booted = [(started, rollout_id) for started, rollout_id in from_json(f"[{active or ''}]")]
    return Part((codes or "").encode(), booted, extremes, step, ended)


def rollout_at(reader: RunReader, number: int, place: int) -> int | None:
    """The id of the rollout at a place in a part's `states`."""
    found = reader.column(f"SELECT r.id {_OF_PART} ORDER BY r.id LIMIT 1 OFFSET ?2", number, place)
    return found[0] if found else None
