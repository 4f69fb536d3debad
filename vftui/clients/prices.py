"""What a call costs: by the config, else the provider's own figure, else the genai-prices table."""

import contextlib
import ipaddress
import logging
import os
from collections.abc import Callable, Hashable
from importlib.metadata import version
from typing import NamedTuple
from urllib.parse import urlsplit

from vftui.config.client import Price
from vftui.config.endpoint import Endpoint
from vftui.config.providers import family_of
from vftui.core.calls import MAX_CALL_DOLLARS, Usage
from vftui.core.files import cache_folder
from vftui.core.text import Json, content_key
from vftui.dialects.usage import Surcharges, read_surcharges

log = logging.getLogger(__name__)

_PRIVATE_SUFFIXES = (
    ".localhost", ".local", ".localdomain", ".lan", ".internal", ".home.arpa", ".svc", ".ts.net",
)  # fmt: skip
# Only Anthropic has a cache that lasts an hour, and it charges twice the input price to write to it.
_HOUR_WRITE_RATE = 2


class _Listing(NamedTuple):
    """A model's entry in the table."""

    source: str
    is_the_endpoints: bool
    cost: Callable[[Usage, Surcharges], float]


class Prices:
    """Prices the calls to one endpoint."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._listings: dict[str, _Listing | None] = {}
        self._per_token: dict[Hashable, tuple[float, float] | None] = {}

    @property
    def source(self) -> str | None:
        """Where the price comes from, in words. None if it is not known before a call."""
        endpoint = self._endpoint
        if endpoint.price:
            return "the config's price"
        if endpoint.rules.reports_cost:
            return "the endpoint's own figure"
        listing = self._listing(endpoint.model)
        return listing.source if listing else None

    @property
    def known(self) -> bool:
        return self.source is not None

    @property
    def are_sure(self) -> bool:
        """False if they are the list prices of a provider that the endpoint is not."""
        listing = None if self._endpoint.price else self._listing(self._endpoint.model)
        return listing is None or listing.is_the_endpoints

    def cost(
        self, usage: Usage, raw_usage: object = None, settings: Json | None = None, served: str = ""
    ) -> float | None:
        """A call's cost in dollars, if known. `served`, the reply's model, says what an Azure deployment is."""
        endpoint = self._endpoint
        cost = self._at(endpoint.price, usage, raw_usage) if endpoint.price else usage.cost
        if cost is None:
            listing = self._listing(endpoint.model)
            if listing := listing or (self._listing(served) if served and endpoint.provider else None):
                with contextlib.suppress(ValueError):
                    cost = listing.cost(usage, read_surcharges(raw_usage, settings or {}))
        return cost if cost is not None and 0 <= cost <= MAX_CALL_DOLLARS else None

    def per_token(self, settings: Json) -> tuple[float, float] | None:
        """The dearest price of a token of input, and that of a token of output, where known before a call."""
        tier = tuple(read_surcharges(None, settings).tier.items())
        if tier not in self._per_token:
            some = 1000
            fresh, cached, output = (
                self.cost(usage, None, settings)
                for usage in (Usage(some), Usage(cache_write_tokens=some), Usage(completion_tokens=some))
            )
            self._per_token[tier] = (
                None if fresh is None or output is None else (max(fresh, cached or 0.0) / some, output / some)
            )
        return self._per_token[tier]

    def _at(self, price: Price, usage: Usage, raw_usage: object) -> float:
        read_rate, write_rate = family_of(self._endpoint.model).cache_rates
        cache_read = price.input * read_rate if price.cache_read is None else price.cache_read
        cache_write = price.input * write_rate if price.cache_write is None else price.cache_write
        written = usage.cache_write_tokens or 0
        for_an_hour = written and min(written, read_surcharges(raw_usage, {}).hour_cache_write_tokens)
        return (
            usage.prompt_tokens * price.input
            + (usage.cached_input_tokens or 0) * cache_read
            + (written - for_an_hour) * cache_write
            + for_an_hour * price.input * _HOUR_WRITE_RATE
            + usage.completion_tokens * price.output
        ) / 1e6

    def _listing(self, name: str) -> _Listing | None:
        """A model's entry in the price table, looked up once and only if needed, since that is slow."""
        if name not in self._listings:
            self._listings[name] = _look_up(self._endpoint, name)
        return self._listings[name]


def _look_up(endpoint: Endpoint, name: str) -> _Listing | None:
    url, own_list = endpoint.base_url or "", endpoint.rules.price_list
    if endpoint.rules.is_self_hosted or (own_list is None and _is_private(urlsplit(url).hostname or "")):
        return None
    # Most self-hosted models are in no table, and finding that out again would slow each start.
    unlisted = (
        cache_folder() / "unlisted-models" / content_key([version("genai-prices"), own_list or url, name])
    )
    if os.path.exists(unlisted):  # noqa: PTH110 - Path.exists raises in an unreadable home
        return None

    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    prefix, _, bare = name.partition("/")
    own = (name, own_list, None if own_list else url)
    for place in (own, (name, None, None), (bare, prefix, None)):
        with contextlib.suppress(LookupError):
            provider, model = get_snapshot().find_provider_model(place[0], None, *place[1:])
            break
    else:
        with contextlib.suppress(OSError):
            unlisted.parent.mkdir(parents=True, exist_ok=True)
            unlisted.touch()
        return None
    source = f"{provider.name}'s list price for {model.id}"
    if place is not own:
        host = urlsplit(url).netloc
        log.warning("cost is at %s. If %s charges otherwise, set its price in the config.", source, host)

    def cost(usage: Usage, surcharges: Surcharges) -> float:
        counted = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            cache_read_tokens=usage.cached_input_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            cache_write_1h_tokens=min(surcharges.hour_cache_write_tokens, usage.cache_write_tokens or 0)
            or None,
            output_tokens=usage.completion_tokens,
            output_reasoning_tokens=min(usage.reasoning_tokens or 0, usage.completion_tokens),
            web_searches=surcharges.web_searches or None,
            storage_searches=surcharges.file_searches or None,
        )
        return float(model.calc_price(counted, provider, price_context=surcharges.tier).total_price)

    return _Listing(source, place is own, cost)


def _is_private(host: str) -> bool:
    """Whether only the user's own network can have this address. Names are not looked up."""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.rstrip(".").endswith(_PRIVATE_SUFFIXES)
