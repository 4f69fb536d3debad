"""Opens a client for each endpoint of a run, and starts the embedded model where one is asked for."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace

from vftui.clients.gate import Gate
from vftui.clients.metered import ModelClient
from vftui.config.endpoint import Endpoint
from vftui.core.secrets import register_secret


def check_endpoint(endpoint: Endpoint) -> None:
    """Raise InputError for what can be known to be wrong without a call."""
    if endpoint.base_url is None:
        from vftui.clients.local import check_local_model

        check_local_model(endpoint.model)
    endpoint.read_key()
    endpoint.read_headers()


async def open_client(
    endpoint: Endpoint, gate: Gate, stack: AsyncExitStack, report: Callable[[str], None]
) -> ModelClient:
    key = endpoint.read_key()
    if endpoint.base_url is None:
        from vftui.clients.local import serve_local_model

        local = await stack.enter_async_context(serve_local_model(endpoint.model, report))
        # A child that has died will not come back, so there is no outage to wait out.
        endpoint, key = (
            replace(endpoint, base_url=local.base_url, dialect="chat", outage_timeout=0),
            local.key,
        )
        register_secret(key)
    client = ModelClient(endpoint, key, gate)
    stack.push_async_callback(client.close)
    return client
