"""Picks each rollout's attempt: one that scores a trace which was kept for that, or else one that runs it."""

from collections.abc import Callable

from vftui.engine.attempt import Attempt
from vftui.engine.marking_again import MarkingAgain, Marks
from vftui.engine.restoring import can_read_stored, is_likely_whole
from vftui.engine.stored_scoring import RescoringInPlace, scoring_handlers, stored_inputs
from vftui.engine.workshop import Job, Workshop
from vftui.store.reader import RunReader
from vftui.store.scoring_inputs import WHOLE
from vftui.store.statements import MARK_AGAIN, SCORE_AGAIN
from vftui.tasks.invoke import parameters

_LATEST_SCORED = """SELECT max(attempt) FROM attempts
                    WHERE rollout_id = r.id AND phase = 'success' AND attempt >= r.replay_from"""
_KEPT = f"""FROM rollouts r JOIN attempts a ON a.rollout_id = r.id AND a.attempt = ({_LATEST_SCORED})
            WHERE a.note IN ('{SCORE_AGAIN}', '{MARK_AGAIN}')"""
# After an error, such as a stored verdict that cannot be read, the next attempt may ask the judge.
_IS_FREE = f"""a.note = '{MARK_AGAIN}' AND NOT EXISTS (
               SELECT 1 FROM attempts WHERE rollout_id = r.id AND attempt > a.attempt AND phase = 'error')"""


def count_to_mark(reader: RunReader) -> int:
    [(count,)] = reader.query(f"SELECT count(*) {_KEPT} AND r.phase = 'pending' AND r.counted AND {_IS_FREE}")
    return int(count)


class KeptTraces:
    def __init__(self, reader: RunReader, otherwise: Callable[[Job, Workshop], Attempt]) -> None:
        self._reader = reader
        self._otherwise = otherwise
        self._marks: dict[tuple[object, ...], Marks] = {}
        self._reads_stored: dict[type, tuple[bool, bool]] = {}

    def attempt(self, job: Job, shop: Workshop) -> Attempt:
        query = f"SELECT a.attempt, a.note, {_IS_FREE} {_KEPT} AND r.id = ?"
        kept = job.attempt > 1 and self._reader.query(query, job.rollout_id)
        if not kept or shop.plan.config.executor.type == "server":
            return self._otherwise(job, shop)
        [(source, note, is_free)], cls = kept, type(job.task)
        if cls not in self._reads_stored:
            self._reads_stored[cls] = can_read_stored(shop.plan, cls), is_likely_whole(shop.plan, cls)
        can_read, likely_whole = self._reads_stored[cls]
        inputs, found = stored_inputs(self._reader, job.rollout_id, source), scoring_handlers(job.task)
        is_whole = inputs.get(WHOLE, likely_whole)
        if note == MARK_AGAIN:
            if (kind := (cls, *found)) not in self._marks:
                self._marks[kind] = Marks(shop.plan, job.task)
            return MarkingAgain(self._reader, job, shop, source, self._marks[kind], is_whole, is_free)
        live = {what for what, handler in found.items() if "runtime" in parameters(handler.function)}
        if is_whole and can_read and live <= inputs.get("runtime_scores", {}).keys():
            return RescoringInPlace(self._reader, job, shop, source)
        return self._otherwise(job, shop)
