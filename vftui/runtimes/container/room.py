"""Starts containers in turn, as the engine's machine has room for the CPUs and memory that they declare."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextvars import Context
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from vftui.core.text import digest
from vftui.runtimes.container.engine import Machine
from vftui.runtimes.container.shared_queue import Entry, SharedQueue
from vftui.runtimes.placement import Placement
from vftui.runtimes.queueing import Queueing

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.1
_ROUNDING = 1e-6


@dataclass(frozen=True, slots=True)
class Size:
    """CPUs, and gigabytes of memory."""

    cpu: float = 0.0
    memory: float = 0.0

    @classmethod
    def declared(cls, cpu: float | None, memory: float | None) -> "Size":
        """One container's. What it does not declare is a guess for an agent, which mostly waits on its model."""
        return cls(cpu or 0.5, memory or 1.0)

    def __add__(self, other: "Size") -> "Size":
        return Size(self.cpu + other.cpu, self.memory + other.memory)

    def __sub__(self, other: "Size") -> "Size":
        return Size(max(0.0, self.cpu - other.cpu), max(0.0, self.memory - other.memory))

    def __str__(self) -> str:
        cpu = round(self.cpu, 2)
        return f"{cpu:g} CPU{'s' * (cpu != 1)}, {round(self.memory, 2):g} GB"

    def fits_in(self, other: "Size") -> bool:
        return self.cpu <= other.cpu + _ROUNDING and self.memory <= other.memory + _ROUNDING


@dataclass(eq=False)
class _Claim:
    """One container's, or one Compose project's, request for room."""

    size: Size
    agent: Queueing
    report: Callable[[str | None], None]
    granted: asyncio.Event = field(default_factory=asyncio.Event)
    is_shown: bool = False
    """Its row says that it waits."""


class _Room:
    """This process's claims on one machine.

    They are granted strictly in order, so small ones cannot starve a large one, and processes take turns. A rollout
    that has a container goes before those that have none. If all that have room are waiting for more, the first of
    them gets it anyway, since none would ever give any back.
    """

    def __init__(self, machine: Machine) -> None:
        self._total = Size(machine.cpus, machine.memory)
        self._shared = SharedQueue(machine.name)
        self._held: list[_Claim] = []
        self._queue: list[_Claim] = []
        self._waiting_since = 0.0
        self._run = b""
        self._has_named_another_run = False
        self._timer: asyncio.TimerHandle | None = None

    def ask(self, claim: _Claim, run: str) -> None:
        self._run = digest(run.encode())
        if claim.agent.waits_for_room():
            self._queue.append(claim)
        else:
            self._grant(claim)
        self.look()

    def release(self, claim: _Claim) -> None:
        for claims in (self._held, self._queue):
            if claim in claims:
                claims.remove(claim)
                self.look()

    def look(self) -> None:
        """Grant what can be granted, and tell the rest why they wait."""
        with self._shared.locked() as others:
            if others is not None:
                self._grant_in_order(others)
                self._explain(others)
            self._shared.write(self._entry() if self._held or self._queue else None)
        if (self._queue or others is None) and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._wake, context=Context())

    def _wake(self) -> None:
        self._timer = None
        self.look()

    def _grant(self, claim: _Claim) -> None:
        self._held.append(claim)
        claim.granted.set()

    def _grant_in_order(self, others: list[Entry]) -> None:
        for spared in [each for each in self._queue if self._need_not_wait(each)]:
            self._queue.remove(spared)
            self._grant(spared)
        while claim := self._next():
            self._waiting_since = self._waiting_since or time.time()
            own = self._entry()
            if any(other.waiting_since and _priority(other) < _priority(own) for other in others):
                return
            is_stuck = own.has_begun and not any(entry.is_working for entry in (own, *others))
            if not (self._growth(claim).fits_in(self._free(others)) or is_stuck):
                return
            self._queue.remove(claim)
            self._grant(claim)
            self._waiting_since = 0.0
        self._waiting_since = 0.0

    def _need_not_wait(self, claim: _Claim) -> bool:
        """Whether it fits in what its agent already has, or the user has since said how many rollouts run at once.

        In that case, the scheduler takes back the rollouts that have no container yet, or they would all start.
        """
        has_begun = any(each.agent.episode == claim.agent.episode for each in self._held)
        return has_begun and (self._growth(claim) == Size() or not claim.agent.waits_for_room())

    def _next(self) -> _Claim | None:
        begun = {claim.agent.episode for claim in self._held}
        ready = (claim for claim in self._queue if not claim.agent.is_paused())
        return min(ready, key=lambda claim: claim.agent.episode not in begun, default=None)

    def _entry(self) -> Entry:
        taken, first = self._taken(self._held), self._next()
        begun = {claim.agent.episode for claim in self._held}
        is_working = bool(begun - {claim.agent.episode for claim in self._queue})
        has_begun = first is not None and first.agent.episode in begun
        return Entry(
            self._run, taken.cpu, taken.memory, is_working, has_begun, self._waiting_since if first else 0.0
        )

    def _taken(self, claims: Iterable[_Claim]) -> Size:
        """The room that claims take. An agent counts for its largest, since its own idles while a verifier's works."""
        largest: defaultdict[Queueing, Size] = defaultdict(Size)
        for claim in claims:
            size = claim.size if claim.size.fits_in(self._total) else self._total
            largest[claim.agent] += size - largest[claim.agent]
        return sum(largest.values(), Size())

    def _growth(self, claim: _Claim) -> Size:
        own = [each for each in self._held if each.agent is claim.agent]
        return self._taken([*own, claim]) - self._taken(own)

    def _free(self, others: list[Entry]) -> Size:
        taken = sum((Size(other.cpu, other.memory) for other in others), self._taken(self._held))
        return self._total - taken

    def _explain(self, others: list[Entry]) -> None:
        free = self._free(others)
        elsewhere = sum((Size(other.cpu, other.memory) for other in others if other.run != self._run), Size())
        if self._waiting_since and elsewhere != Size() and not self._has_named_another_run:
            self._has_named_another_run = True
            log.warning(
                "another vftui run is using %s of the machine, so the two take turns to start containers. "
                "With -c N, this one would not wait.",
                elsewhere,
            )
        for claim in (each for each in self._queue if each.is_shown):
            if claim.agent.is_paused():
                claim.report("paused")
            elif not claim.size.fits_in(self._total):
                claim.report(f"queued to run alone: needs {claim.size}; the machine has {self._total}")
            else:
                behind = " behind others" if self._growth(claim).fits_in(free) else ""
                claim.report(f"queued{behind}: needs {claim.size}; free: {free}")


def _priority(entry: Entry) -> tuple[bool, float]:
    return not entry.has_begun, entry.waiting_since


_rooms: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[Machine, _Room]] = WeakKeyDictionary()


async def reserve_room(machine: Machine, size: Size, placement: Placement) -> Callable[[], None]:
    """Wait, off the clock, until the machine has room for `size`. Returns the function that gives the room back."""
    if size == Size():
        return lambda: None
    rooms = _rooms.setdefault(asyncio.get_running_loop(), {})
    room = rooms.get(machine) or rooms.setdefault(machine, _Room(machine))
    room.ask(claim := _Claim(size, placement.queueing, placement.report), placement.run)
    try:
        if not claim.granted.is_set():
            with placement.queueing.waiting():
                claim.is_shown = True
                await claim.granted.wait()
            placement.report(None)
    except BaseException:
        room.release(claim)
        raise
    return lambda: room.release(claim)
