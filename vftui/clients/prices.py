"""What a call costs: by the config, else the provider's own figure, else the genai-prices table."""

import contextlib
import logging
import os
from collections.abc import Callable
from functools import cached_property
from importlib.metadata import version
from urllib.parse import urlsplit

from vftui.config.client import Price
from vftui.config.endpoint import Endpoint
from vftui.core.locations import cache_folder
from vftui.core.text import content_key
from vftui.core.usage import Usage

log = logging.getLogger(__name__)

_REPORTS_ITS_COST = ("openrouter.ai",)
_OLLAMA_PORT = 11434
# A call that costs more is the endpoint's bug. Believing it would overflow every total.
_MOST_DOLLARS = 10**5


class Prices:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._is_anothers = False

    @property
    def known(self) -> bool:
        endpoint = self._endpoint
        host = urlsplit(endpoint.base_url or "").hostname
        return bool(endpoint.price or endpoint.fallback_price or host in _REPORTS_ITS_COST or self._listed)

    @property
    def are_sure(self) -> bool:
        """False if they are the list prices of a provider that the endpoint is not."""
        return bool(self._endpoint.price or not self._listed or not self._is_anothers)

    def cost(self, usage: Usage) -> float | None:
        cost = self._first_known_cost(usage)
        return cost if cost is not None and 0 <= cost <= _MOST_DOLLARS else None

    @cached_property
    def per_token(self) -> tuple[float, float] | None:
        """The dearest price of a token of input, and that of a token of output, where known before a call."""
        some = 1000
        fresh, cached, output = map(
            self.cost,
            (Usage(prompt_tokens=some), Usage(cache_write_tokens=some), Usage(completion_tokens=some)),
        )
        return None if fresh is None or output is None else (max(fresh, cached or 0.0) / some, output / some)

    def _first_known_cost(self, usage: Usage) -> float | None:
        if self._endpoint.price:
            return _at(self._endpoint.price, usage)
        if usage.cost is not None:
            return usage.cost
        if self._listed:
            with contextlib.suppress(ValueError):
                return self._listed(usage)
        return _at(self._endpoint.fallback_price, usage) if self._endpoint.fallback_price else None

    @cached_property
    def _listed(self) -> Callable[[Usage], float] | None:
        """The table takes a moment to import and to search, so this happens once, and only if needed."""
        url, name = self._endpoint.base_url or "", self._endpoint.model
        if urlsplit(url).port == _OLLAMA_PORT:
            return None

        # Most self-hosted models are in no table, and finding that out again would slow each start.
        unlisted = cache_folder() / "unlisted-models" / content_key([version("genai-prices"), url, name])
        if os.path.exists(unlisted):  # noqa: PTH110 - Path.exists raises in an unreadable home
            return None

        import genai_prices
        from genai_prices.data_snapshot import get_snapshot

        prefix, _, bare = name.partition("/")
        for model_ref, provider_id, api_url in ((name, None, url), (name, None, None), (bare, prefix, None)):
            try:
                provider, model = get_snapshot().find_provider_model(model_ref, None, provider_id, api_url)
                break
            except LookupError:
                continue
        else:
            with contextlib.suppress(OSError):
                unlisted.parent.mkdir(parents=True, exist_ok=True)
                unlisted.touch()
            return None
        if api_url is None:
            self._is_anothers = True
            log.warning(
                "cost is at %s's list price for %s. If %s charges otherwise, set its price in the config.",
                *(provider.name, model.id, urlsplit(url).netloc),
            )

        def listed(usage: Usage) -> float:
            counted = genai_prices.Usage(
                input_tokens=usage.input_tokens,
                cache_read_tokens=usage.cached_input_tokens,
                cache_write_tokens=usage.cache_write_tokens,
                output_tokens=usage.completion_tokens,
            )
            return float(model.calc_price(counted, provider).total_price)

        return listed


def _at(price: Price, usage: Usage) -> float:
    cache_read = price.input if price.cache_read is None else price.cache_read
    cache_write = price.input if price.cache_write is None else price.cache_write
    return (
        usage.prompt_tokens * price.input
        + (usage.cached_input_tokens or 0) * cache_read
        + (usage.cache_write_tokens or 0) * cache_write
        + usage.completion_tokens * price.output
    ) / 1e6
