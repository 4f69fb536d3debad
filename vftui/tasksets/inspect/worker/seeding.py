"""Makes a task's unseeded choices the same in each process, so that a resume asks the model the same questions.

Each module draws from a stream of its own, so a library that draws only while it downloads shifts nothing. Each
rollout has its own streams too, so the order in which rollouts run does not matter. A seed that the task sets holds.
"""

import random
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import Any

from .fingerprints import is_installed

_PASSED_THROUGH = ("random", "shortuuid.main", __name__)
_MESSAGES = "inspect_ai.model._chat_message"


class _Streams:
    def __init__(self, key: str) -> None:
        self.seeded: random.Random | None = None
        self._key = key
        self._by_module: dict[str, random.Random] = {}

    def of_the_caller(self) -> random.Random:
        # Inspect names a task's module after its path, and the file may have moved.
        module = str(_caller().f_globals.get("__name__")).rpartition("/")[2]
        if module not in self._by_module:
            self._by_module[module] = random.Random(f"{self._key} {module}")
        return self._by_module[module]


_loading = _Streams("load")
_streams: ContextVar[_Streams] = ContextVar("streams", default=_loading)


def begin_rollout(key: str) -> None:
    _streams.set(_Streams(key))


def make_repeatable(package: str) -> None:
    """Patch `random`, `uuid` and NumPy to draw from seeded streams.

    Call it before the task is imported. `package` is the task's, if it is from one.
    """
    real_seed, real_uuid = random.Random.seed, uuid.uuid4

    def uuid4() -> uuid.UUID:
        """A UUID that is seeded only where it may go into a sample.

        Elsewhere it may name a file that two workers must not share.
        """
        if _streams.get() is _loading:
            module = str((caller := _caller()).f_globals.get("__name__"))
            is_own = module.partition(".")[0] == package or not is_installed(Path(caller.f_code.co_filename))
            if is_own or module == _MESSAGES:
                return uuid.UUID(int=_fresh_seed(), version=4)
        return real_uuid()

    def seed_an_instance(self: random.Random, a: Any = None, version: int = 2) -> None:
        real_seed(self, _fresh_seed() if a is None else a, version)

    def seed(a: Any = None, version: int = 2) -> None:
        _streams.get().seeded = None if a is None else random.Random(a)

    for name, function in list(vars(random).items()):
        if isinstance(getattr(function, "__self__", None), random.Random):
            setattr(random, name, seed if name == "seed" else _drawing(name))
    setattr(random.Random, "seed", seed_an_instance)  # noqa: B010 - mypy forbids assigning to a method
    uuid.uuid4 = uuid4
    with suppress(ImportError):
        numpy: Any = import_module("numpy.random")
        numpy.seed(0)
        real_generator = numpy.default_rng
        numpy.default_rng = lambda seed=None: real_generator(_fresh_seed() if seed is None else seed)


def _caller() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") in _PASSED_THROUGH:
        frame = frame.f_back
    return frame


def _fresh_seed() -> int:
    return _streams.get().of_the_caller().getrandbits(128)


def _drawing(name: str) -> Callable[..., Any]:
    def draw(*arguments: Any, **keywords: Any) -> Any:
        streams = _streams.get()
        return getattr(streams.seeded or streams.of_the_caller(), name)(*arguments, **keywords)

    draw.__module__, draw.__name__, draw.__qualname__ = "random", name, name  # So that it can be pickled.
    return draw
