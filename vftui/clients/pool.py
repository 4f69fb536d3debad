"""A run's clients: one for each endpoint of its agents and judges."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from vftui.clients.client import ModelClient
from vftui.clients.gate import RunGate
from vftui.clients.prices import Prices
from vftui.clients.train import TokenClient, check_renderer
from vftui.config.endpoint import Endpoint, resolve_judge_endpoint
from vftui.config.plugins import JudgeConfig
from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.core.proxies import proxy_for

if TYPE_CHECKING:
    from vftui.clients.local import LocalEndpoint


def judge_endpoint(judge: JudgeConfig, config: RunConfig) -> Endpoint:
    return resolve_judge_endpoint(judge, config.model, config.client)


def check_endpoint(endpoint: Endpoint, budget_usd: float | None) -> None:
    """Raise InputError for what can be known to be wrong without a call."""
    if endpoint.base_url is None:
        from vftui.clients.local import check_local_model

        check_local_model(endpoint.model)
    else:
        proxy_for(endpoint.base_url)
    if endpoint.type == "train":
        check_renderer(endpoint)
    endpoint.read_key()
    endpoint.read_headers()
    if budget_usd is not None:
        require_price(
            endpoint,
            "Set price = { input = ..., output = ... }, in US dollars a million tokens: in [client] for the run's "
            "model or as client.price in its [[models]] table, and in a judge's own table for its model. "
            'For a gateway, provider = "NAME" there gives that provider\'s list prices.',
        )


def require_price(endpoint: Endpoint, fix: str, budget: str = "max_cost_usd") -> None:
    """Raise InputError if an endpoint's price is unknown. `budget` is the key or flag that needs it."""
    if not Prices(endpoint).known:
        raise InputError(f"{budget} is set, but the price of '{endpoint.model}' is not known. {fix}")


class ClientPool:
    """Opens one client for each endpoint, and closes them all at the end."""

    def __init__(self, gate: RunGate, report: Callable[[str], None] = lambda text: None) -> None:
        self.gate = gate
        self._report = report
        self._clients: list[tuple[Endpoint, ModelClient]] = []
        self._local: dict[str, LocalEndpoint] = {}
        self._opening = asyncio.Lock()
        self._cleanup = AsyncExitStack()

    async def close(self) -> None:
        async with self._cleanup:
            while self._clients:
                await self._clients.pop()[1].close()

    async def client(self, endpoint: Endpoint) -> ModelClient:
        """Return an endpoint's client, opening it if need be. An open one never waits for another to load."""
        while not (found := [client for known, client in self._clients if known == endpoint]):
            async with self._opening:
                if all(known != endpoint for known, _ in self._clients):
                    self._clients.append((endpoint, await self._open(endpoint)))
        return found[0]

    async def drop(self, endpoint: Endpoint) -> None:
        """Close the client of an endpoint that no rollout is using."""
        for pair in [pair for pair in self._clients if pair[0] == endpoint]:
            self._clients.remove(pair)
            await pair[1].close()

    async def _open(self, endpoint: Endpoint) -> ModelClient:
        check_endpoint(endpoint, self.gate.budget_usd)
        key = endpoint.read_key()
        if endpoint.base_url is None:
            local = await self._local_model(endpoint.model)
            # A child that has died will not come back, so there is no outage to wait out.
            endpoint, key = (
                replace(endpoint, base_url=local.base_url, dialect="chat", outage_timeout=0),
                local.key,
            )
        if endpoint.type != "train":
            return ModelClient(endpoint, key, self.gate)
        self._report(f"loading the tokenizer of {endpoint.renderer_model_name or endpoint.model}")
        return await TokenClient.open(endpoint, key, self.gate)

    async def _local_model(self, name: str) -> "LocalEndpoint":
        from vftui.clients.local import serve_local_model

        if name not in self._local:
            self._local[name] = await self._cleanup.enter_async_context(serve_local_model(name, self._report))
        return self._local[name]
