"""Connects the `gepa` library to a search. The library blocks, so it runs on a thread and its trials on the loop."""

import asyncio
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from vftui.core.aio import in_thread
from vftui.core.text import Json
from vftui.training.gepa.splits import Example

if TYPE_CHECKING:
    from vftui.training.gepa.search import Search

T = TypeVar("T")

_COMPONENT = "system_prompt"


class _Escape(BaseException):
    """Carries an error out through the library, which would log an Exception and go on spending."""


class _Adapter:
    propose_new_texts = None  # The library reads this without a default.

    def __init__(self, search: "Search") -> None:
        self._search = search
        self._loop = asyncio.get_running_loop()

    def evaluate(
        self, batch: list[Example], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Any, Any]:
        results = self._wait_for(self._search.evaluate(batch, candidate[_COMPONENT]))
        scores, shown = [score for score, _ in results], [shown for _, shown in results]
        return EvaluationBatch([None] * len(batch), scores, shown if capture_traces else None)

    def make_reflective_dataset(
        self,
        candidate: dict[str, str],
        eval_batch: EvaluationBatch[Any, Any],
        components_to_update: list[str],
    ) -> dict[str, list[Json]]:
        return {_COMPONENT: list(eval_batch.trajectories or ())}

    def reflect(self, prompt: str | list[Json]) -> str:
        return self._wait_for(self._search.reflect(str(prompt)))

    def is_done(self, gepa_state: object) -> bool:
        return self._wait_for(self._search.is_done())

    def log(self, message: str) -> None:
        """Drop the library's message, since the search reports its own progress."""

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result()
        except Exception as error:
            raise _Escape(error) from None


async def optimise(search: "Search", seed: int) -> None:
    adapter: Any = _Adapter(search)
    splits, settings = search.splits, search.settings

    def work() -> None:
        optimize(
            {_COMPONENT: splits.initial_prompt},
            splits.train,
            splits.validation,
            adapter=adapter,
            reflection_lm=adapter.reflect,
            reflection_minibatch_size=search.minibatch,
            perfect_score=settings.perfect_score,
            stop_callbacks=adapter.is_done,
            logger=adapter,
            seed=seed,
        )

    try:
        await in_thread(work)
    except _Escape as escape:
        raise escape.args[0] from escape.args[0].__cause__
