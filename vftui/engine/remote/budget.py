"""A worker's link to the run's one budget, which the engine keeps."""

import itertools
from collections.abc import Callable, Iterable

from vftui.clients.budget import CallSize, Charge, Reservation
from vftui.engine.remote.messages import Report


class RemoteBudget:
    def __init__(self, next_report: Callable[[], Report]) -> None:
        """`next_report` gives the report to add to, and has it sent soon."""
        self._next_report = next_report
        self._numbers: dict[Reservation, int] = {}
        self._waiting: dict[int, Reservation] = {}
        self._count = itertools.count()

    def reserve(self, size: CallSize, since: float) -> Reservation:
        reservation, number = Reservation(size), next(self._count)
        self._numbers[reservation], self._waiting[number] = number, reservation
        self._next_report().reservations[number] = size, since
        return reservation

    def settle(self, reservation: Reservation, charge: Charge | None) -> None:
        number = self._numbers.pop(reservation)
        self._waiting.pop(number, None)
        self._next_report().charges[number] = charge

    def note_granted(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if (reservation := self._waiting.pop(number, None)) and not reservation.granted.done():
                reservation.granted.set_result(None)
