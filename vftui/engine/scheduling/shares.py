"""Keeps an endpoint whose calls are failing from taking up the places of the others.

Evals take turns, and a rollout that waits on its endpoint keeps its place. In time such rollouts would have them all.
"""

import time
from collections import Counter
from collections.abc import Collection

from vftui.engine.plan.plan import EvalPlan
from vftui.engine.rollout.episode_run import EpisodeRun
from vftui.engine.rollout.outcome import Outcome

_FRESH_SECONDS = 0.05
# A rollout gives up its place only after this long, since to begin again it must be set up and replayed.
PATIENCE_SECONDS = 3.0
_WITHOUT_A_PLACE_SECONDS = 30.0


class EndpointShares:
    """A failing endpoint's share is the places divided by the endpoints that have work. That may be none."""

    def __init__(self, plans: list[EvalPlan], active: Collection[EpisodeRun]) -> None:
        addresses = [
            {(each.config.model, each.config.client.base_url) for each in plan.agents.values()}
            for plan in plans
        ]
        self._endpoint_of = {
            plan.id: addresses.index(own) for plan, own in zip(plans, addresses, strict=True)
        }
        self.are_several = len(set(self._endpoint_of.values())) > 1
        self._active = active
        self._places: Counter[int] = Counter()
        self._failing: list[EpisodeRun] = []
        self._failing_endpoints: set[int] = set()
        self._looked_at = 0.0
        self._next_try: dict[int, float] = {}
        """For an endpoint that has lost its last place, when it may have one again."""
        self._times_out: Counter[int] = Counter()

    def count(self, eval_id: int, change: int) -> None:
        """Note that an episode has taken a place, or left one."""
        self._places[self._endpoint_of[eval_id]] += change

    def may_start(self, ready: list[int], concurrency: int) -> list[int]:
        """Those of the evals with a rollout to start whose endpoint may have another place."""
        if not self.are_several:
            return ready
        over = self._places_over_share(ready, concurrency)
        allowed = [eval_id for eval_id in ready if over.get(self._endpoint_of[eval_id], -1) < 0]
        return self._due(allowed) or allowed

    def to_put_back(self, ready: list[int], concurrency: int) -> list[EpisodeRun]:
        """The episodes that hold places past their share which another endpoint could use, the latest first."""
        if not (self.are_several and self._due(self.may_start(ready, concurrency))):
            return []
        over, found, now = Counter(self._places_over_share(ready, concurrency)), [], time.time()
        kept = self._places.copy()
        for episode in reversed(self._failing):
            endpoint = self._endpoint_of[episode.job.plan.id]
            has_waited = now - (episode.failing_since or now) > PATIENCE_SECONDS
            can_end = episode.is_held and episode.outcome is Outcome.UNFINISHED
            if over[endpoint] > 0 and has_waited and can_end:
                found.append(episode)
                over[endpoint] -= 1
                kept[endpoint] -= 1
                if not kept[endpoint]:
                    # Longer each time, so that where all are down, one keeps a place until it is given up.
                    pause = _WITHOUT_A_PLACE_SECONDS * 2 ** self._times_out[endpoint]
                    self._next_try[endpoint] = time.monotonic() + pause
                    self._times_out[endpoint] += 1
        return found

    def _due(self, evals: list[int]) -> list[int]:
        now = time.monotonic()
        return [eval_id for eval_id in evals if self._next_try.get(self._endpoint_of[eval_id], 0) <= now]

    def _places_over_share(self, ready: list[int], concurrency: int) -> dict[int, int]:
        if (now := time.monotonic()) - self._looked_at > _FRESH_SECONDS:
            self._failing = [episode for episode in self._active if episode.failing_since]
            self._failing_endpoints = {self._endpoint_of[episode.job.plan.id] for episode in self._failing}
            self._looked_at = now
        endpoints = {self._endpoint_of[eval_id] for eval_id in ready} | self._failing_endpoints
        share = concurrency // max(1, len(endpoints))
        return {
            endpoint: self._places[endpoint] - share
            for endpoint in self._failing_endpoints
            if self._places[endpoint]
        }
