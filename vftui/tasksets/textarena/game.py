"""One seeded game of the TextArena library. Its methods block, some for seconds, and may run on any thread."""

import copy
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

from vftui.core.errors import InputError

_MANY_WORDS = 10_000

_generator: ContextVar[random.Random | None] = ContextVar("generator", default=None)
_making = threading.Lock()


class _RandomOfTheGame:
    """Stands in for the module `random` in the library. Games that shared that could not be played again."""

    def __getattr__(self, name: str) -> Any:
        return getattr(_generator.get(), name, None) or getattr(random, name)


class Game:
    def __init__(self, name: str, seed: int) -> None:
        with _making:
            template, word_lists = _template(name)
        self._generator = random.Random(seed)
        self._env = copy.deepcopy(template, {id(words): words for words in word_lists})
        with self._seeded():
            self._env.reset(num_players=1)

    @property
    def outcome(self) -> tuple[float, str] | None:
        """The reward and the reason for it, once the game is over."""
        state = self._env.state
        if not state.done:
            return None
        return float((state.rewards or {}).get(0, 0.0)), str(state.game_info[0]["reason"])

    def view(self) -> str:
        """All that the player has been shown."""
        return str(self._env.get_observation()[1])

    def play(self, move: str) -> str:
        """Make a move, and return the game's last message. The model has the earlier ones already."""
        with self._seeded():
            self._env.step(move)
        return self.view().rpartition("[GAME]")[2].rpartition("Feedback:")[2].strip()

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        token = _generator.set(self._generator)
        try:
            yield
        finally:
            _generator.reset(token)


@cache
def _template(name: str) -> tuple[Any, list[object]]:
    """A game that has not begun, and its dictionaries, which are only read and are too large to copy."""
    try:
        library = import_module("textarena")
    except ImportError as error:
        raise InputError(
            f"the textarena taskset needs the TextArena library ({error}). "
            "Install it beside vftui: pip install textarena==0.7.4"
        ) from None
    try:
        template = inner = library.make(env_id=name)
    except LookupError:
        raise InputError(
            f"{name} needs NLTK's word lists and tagger, which it could not download. Fetch them with "
            "`python -m nltk.downloader words averaged_perceptron_tagger_eng`, or set NLTK_DATA to their folder."
        ) from None
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("textarena.") and vars(module).get("random") is random:
            vars(module)["random"] = _RandomOfTheGame()
    while isinstance(inner, library.Wrapper):
        inner = inner.env
    return template, [
        value
        for value in vars(inner).values()
        if type(value).__name__ == "EnglishDictionary"
        or (isinstance(value, set) and len(value) > _MANY_WORDS)
    ]
