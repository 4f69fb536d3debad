"""A reward, which is a score and a weight, and the check that a score is a number."""

import math
from collections.abc import Mapping
from typing import Any, Self

from vftui.core.errors import TaskError

# Far above any real score, and low enough that sums of squares stay finite.
_LARGEST_SCORE = 1e100

TOTAL = "$total"
"""A key among a rollout's stored rewards that holds their total, where they do not add up to it."""


class Reward(float):
    """A score and its weight. Both can be changed, and `value` is their product.

    As a number it is the `value` that it had when it was last taken from `trace.rewards`.
    """

    __slots__ = ("_parts",)
    _parts: list[float]

    def __new__(cls, score: float, weight: float = 1.0) -> Self:
        return cls._of([finite("a reward's score", score), finite("a reward's weight", weight)])

    @classmethod
    def _of(cls, parts: list[float]) -> Self:
        """Make a reward that shares `parts`, so that a change to it shows in every other that has them."""
        reward = float.__new__(cls, _product(*parts))
        reward._parts = parts
        return reward

    @property
    def score(self) -> float:
        return self._parts[0]

    @score.setter
    def score(self, score: float) -> None:
        self._parts[0] = finite("a reward's score", score)

    @property
    def weight(self) -> float:
        return self._parts[1]

    @weight.setter
    def weight(self, weight: float) -> None:
        self._parts[1] = finite("a reward's weight", weight)

    @property
    def value(self) -> float:
        return _product(*self._parts)

    def model_dump(self, **_: Any) -> dict[str, float]:
        return {"score": self.score, "weight": self.weight}

    def model_copy(self, *, update: Mapping[str, float] | None = None, deep: bool = False) -> Self:
        return type(self)(**{**self.model_dump(), **(update or {})})

    def __bool__(self) -> bool:
        """True even at 0, so that `if reward` tells it from None."""
        return True

    def __repr__(self) -> str:
        return f"Reward(score={self.score!r}, weight={self.weight!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.score, self.weight)


class FloatReward(Reward):
    """A reward for code that takes it for a plain float: it prints as one, and is false at 0."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return self.value != 0

    def __repr__(self) -> str:
        return repr(self.value)


def _product(score: float, weight: float) -> float:
    return score * weight if weight else 0.0


def refresh(rewards: dict[str, Any], kind: type[Reward]) -> None:
    """Make each number a reward of this kind that equals its `value`. Anything else is left to be refused."""
    for name, reward in rewards.items():
        if isinstance(reward, Reward):
            score, weight = parts = reward._parts
            if type(reward) is not kind or reward != score * weight:
                rewards[name] = kind._of(parts)
        elif isinstance(reward, int | float) and abs(reward) <= _LARGEST_SCORE:
            rewards[name] = kind(reward)


def with_weights(values: Mapping[str, float], known: Mapping[str, Any]) -> dict[str, Any]:
    """Weighted values as rewards again, where `known` has a reward of that name and value."""
    return {
        name: reward.model_copy()
        if isinstance(reward := known.get(name), Reward) and reward == value
        else value
        for name, value in values.items()
    }


def applicable(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Rewards or metrics without those that are None, which count in no mean."""
    return {name: value for name, value in scores.items() if value is not None}


def total_reward(parts: Mapping[str, Any]) -> float:
    """The reward of a rollout whose stored rewards are these."""
    return parts[TOTAL] if TOTAL in parts else math.fsum(filter(None, parts.values()))


def finite(what: str, value: Any) -> float:
    """`value` as a float. Anything else is an error, so that it can never pass for a zero."""
    try:
        number = math.nan if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) <= _LARGEST_SCORE:
        raise TaskError(f"{what} is {value!r:.80}; it must be a finite number")
    return number
