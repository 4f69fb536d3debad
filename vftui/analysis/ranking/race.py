"""Finds the evals that another clearly beats, by a test that stays valid however often it is looked at.

For each ordered pair, a bettor starts with 1 and stakes a fixed share of what it has on each task's difference. If
the first eval is no better than the second, its wealth is a supermartingale, and by Ville's inequality ever reaches
W with a chance of at most 1/W (Waudby-Smith and Ramdas, 2024). The same holds for the mean over several shares.
A rollout with no score counts as the worst that it could be, so that no error can win a race.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, permutations

from vftui.analysis.comparing.significance import LEVEL

Bounds = tuple[float, float]
"""The least and the most that a task's mean reward can be, from 0 to 1. They differ while a rollout has no score."""

# The best share is about the true difference over its mean square, so each size of difference has one near it.
_SHARES = (0.03, 0.07, 0.15, 0.3, 0.55, 0.9)


class RaceTest:
    """The race between the evals of one taskset. If their true means are equal, at most 5% of races stop any."""

    def __init__(self, evals: Iterable[int]) -> None:
        self._rewards = {each: list[Bounds]() for each in evals}
        self.left = set(self._rewards)
        self._wealth = {pair: [1.0] * len(_SHARES) for pair in permutations(self._rewards, 2)}
        self._tasks_bet_on = dict.fromkeys(self._wealth, 0)
        self._enough = len(self._wealth) / LEVEL * len(_SHARES)

    def add(self, eval_id: int, reward: Bounds) -> None:
        """Give an eval's result on its next task. Tasks must come in the order that they began."""
        self._rewards[eval_id].append(reward)

    def drop_beaten(self, ahead: Mapping[int, Sequence[Bounds]] = {}) -> dict[int, int]:
        """Take out of `left` each eval that is now beaten. Returns those, each with the one that beat it.

        `ahead` holds the tasks that follow each eval's last added one, of which some have yet to end.
        """
        beaten = {}
        for winner, loser in permutations(sorted(self.left), 2):
            if {winner, loser} <= self.left and self._has_beaten(winner, loser, ahead):
                self.left.remove(loser)
                beaten[loser] = winner
        return beaten

    def _has_beaten(self, winner: int, loser: int, ahead: Mapping[int, Sequence[Bounds]]) -> bool:
        pair, ours, theirs = (winner, loser), self._rewards[winner], self._rewards[loser]
        wealth, start = self._wealth[pair], self._tasks_bet_on[pair]
        self._tasks_bet_on[pair] = end = min(len(ours), len(theirs))
        if self._bet(wealth, zip(ours[start:end], theirs[start:end], strict=True)):
            return True
        # One slow rollout must not hold up the race, so the bet goes on past it as if it ended in the worst way.
        later = (chain(self._rewards[each][end:], ahead.get(each, ())) for each in pair)
        return bool(ahead) and self._bet(list(wealth), zip(*later, strict=False))

    def _bet(self, wealth: list[float], tasks: Iterable[tuple[Bounds, ...]]) -> bool:
        for ours, theirs in tasks:
            if difference := ours[0] - theirs[1]:
                wealth[:] = [
                    each * (1 + share * difference) for each, share in zip(wealth, _SHARES, strict=True)
                ]
                if sum(wealth) >= self._enough:
                    return True
        return False
