"""Keeps a run within `max_cost_usd`, by reserving a cautious estimate of each call's cost before it is sent."""

import asyncio
import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from vftui.core.calls import PICO, CallHistory, Usage
from vftui.core.formatting import count_of, money

# The longest reply that current models give, assumed for a call with no output limit until a reply has been seen.
_LONGEST_REPLY_TOKENS = 128_000
# Half of what English takes, so that code and other scripts are covered too.
_BYTES_A_TOKEN = 2
_USUAL_BYTES_A_TOKEN = 3
_HIDDEN_PROMPT_TOKENS = 1000


class CallSize(NamedTuple):
    """What is known of a call's cost before it is sent."""

    role: str
    model: str
    prompt_bytes: int = 0
    output_limit: int | None = None
    prices: tuple[float, float] | None = None
    """Dollars for a token of input, and of output. None where only the reply says what a call cost."""
    prices_are_sure: bool = True
    """False for another provider's list price, which the endpoint's own figure may far exceed."""

    def guess_usd(self, reply_bytes: int) -> float:
        """The cost of a call whose reply has no token counts."""
        input_price, output_price = self.prices or (0.0, 0.0)
        return (self.prompt_bytes * input_price + reply_bytes * output_price) / _USUAL_BYTES_A_TOKEN


class Charge(NamedTuple):
    """What a call that may have been billed came to."""

    usage: Usage | None
    guess_usd: float = 0.0
    """An estimate from the size of its text, for a model that has never reported a cost."""


@dataclass(eq=False)
class Reservation:
    size: CallSize
    granted: asyncio.Future[None] = field(default_factory=lambda: asyncio.get_running_loop().create_future())
    pico: int | None = None
    """What is held for it, once it is granted."""


class Reserver(Protocol):
    """What grants reservations: the budget, or a worker's connection to it."""

    def reserve(self, size: CallSize, since: float) -> Reservation:
        """Queue a call, to be sent once `granted` is done. The rollout that began first, at `since`, goes first."""

    def release(self, reservation: Reservation, charge: Charge | None) -> None:
        """End a reservation, granted or not. `charge` is None for a call that was not sent or not billed."""


@dataclass(slots=True)
class _Model:
    """What one model's calls, in one role, have cost so far."""

    history: CallHistory = field(default_factory=CallHistory)
    extra_prompt_tokens: float | None = None
    """The most by which a prompt's tokens have passed the count that its bytes gave."""
    guess_pico: int = 0
    has_replied: bool = False

    @property
    def usual_pico(self) -> int:
        history = self.history
        return history.cost_pico // history.priced_calls if history.priced_calls else self.guess_pico

    def note(self, size: CallSize, charge: Charge) -> None:
        history, usage = self.history, charge.usage
        if usage is None or usage.cost is None:
            history.unpriced_calls += 1
            self.guess_pico = max(self.guess_pico, round(charge.guess_usd * PICO))
            self.has_replied |= usage is not None or charge.guess_usd > 0
            return
        pico, extra = round(usage.cost * PICO), usage.input_tokens - size.prompt_bytes / _BYTES_A_TOKEN
        history.priced_calls += 1
        history.cost_pico += pico
        history.dearest_pico = max(history.dearest_pico, pico)
        history.most_output_tokens = max(history.most_output_tokens, usage.completion_tokens)
        known = self.extra_prompt_tokens
        self.extra_prompt_tokens = extra if known is None else max(extra, known)

    def estimate(self, size: CallSize) -> int | None:
        """More than the call is likely to cost, in picodollars. None if nothing bounds it yet."""
        history = self.history
        # The first replies to arrive are the shortest, so the margin is wide while there are few.
        margin = 2 + 30 / max(1, history.priced_calls)
        is_known = history.priced_calls or self.has_replied
        if not (is_known or size.prices_are_sure):
            return None
        if size.prices is None or (self.has_replied and not history.priced_calls):
            return round(margin * max(history.dearest_pico, self.guess_pico)) if is_known else None
        input_price, output_price = size.prices
        output: float = size.output_limit or _LONGEST_REPLY_TOKENS
        if history.priced_calls:
            output = max(history.most_output_tokens, min(output, margin * history.most_output_tokens))
        elif size.output_limit is None:
            output_price = max(size.prices)
        extra = _HIDDEN_PROMPT_TOKENS if self.extra_prompt_tokens is None else self.extra_prompt_tokens
        prompt = max(0.0, size.prompt_bytes / _BYTES_A_TOKEN + extra)
        return max(history.dearest_pico, round((prompt * input_price + output * output_price) * PICO))


class Budget:
    """Grants calls, oldest rollout first, while their estimated cost fits in what is left of the limit."""

    def __init__(self, limit_usd: float, on_spent: Callable[[str], None]) -> None:
        """`on_spent` is called with the reason when no waiting call can ever be granted."""
        self._limit_pico = round(limit_usd * PICO)
        self._on_spent = on_spent
        self._models: defaultdict[tuple[str, str], _Model] = defaultdict(_Model)
        self._waiting: list[tuple[float, int, Reservation]] = []
        self._order = itertools.count()
        self._granted = self._reserved_pico = 0

    def load_history(self, histories: dict[tuple[str, str], CallHistory]) -> None:
        """Count the calls of the run's earlier engines, by role and model."""
        self._models.update({key: _Model(history) for key, history in histories.items()})

    def reserve(self, size: CallSize, since: float) -> Reservation:
        model = self._model(size)
        if model.history.unmetered_reply_bytes and not model.has_replied:
            model.has_replied = True
            model.guess_pico = round(size.guess_usd(model.history.unmetered_reply_bytes) * PICO)
        reservation = Reservation(size)
        heapq.heappush(self._waiting, (since, next(self._order), reservation))
        self._grant()
        return reservation

    def release(self, reservation: Reservation, charge: Charge | None) -> None:
        reservation.granted.cancel()
        if reservation.pico is not None:
            self._granted -= 1
            self._reserved_pico -= reservation.pico
        if charge is not None:
            self._model(reservation.size).note(reservation.size, charge)
        self._grant()

    def _model(self, size: CallSize) -> _Model:
        return self._models[size.role, size.model]

    def _grant(self) -> None:
        # A call that reported no cost may still be on the bill.
        used = sum(
            m.history.cost_pico + m.history.unpriced_calls * m.usual_pico for m in self._models.values()
        )
        left = self._limit_pico - used
        while self._waiting:
            reservation = self._waiting[0][2]
            if not reservation.granted.done():
                model = self._model(reservation.size)
                estimate = model.estimate(reservation.size)
                if estimate is None:
                    estimate = left
                if self._granted and self._reserved_pico + max(1, estimate) > left:
                    return
                # A call on its own needs no margin, or the end of every budget would go unused.
                if not self._granted and left < max(1, model.usual_pico):
                    self._on_spent(self._why_spent(left))
                    return
                reservation.pico = estimate
                self._granted += 1
                self._reserved_pico += estimate
                reservation.granted.set_result(None)
            heapq.heappop(self._waiting)

    def _why_spent(self, left_pico: int) -> str:
        unpriced = sum(model.history.unpriced_calls for model in self._models.values() if model.usual_pico)
        state = "is spent"
        if left_pico > 0:
            state = f"has {money(left_pico / PICO)} left, too little for another call"
        if unpriced:
            state += f", counting {count_of(unpriced, 'call')} of unknown cost as usual ones"
        return f"the budget of {money(self._limit_pico / PICO)} {state}. Raise max_cost_usd to go on."
