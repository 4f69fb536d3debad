import asyncio

from vftui.clients.gate import RunGate
from vftui.clients.pool import ClientPool
from vftui.config.client import BaseClientConfig
from vftui.config.endpoint import resolve_endpoint


async def test_an_open_client_does_not_wait_for_one_that_is_loading(endpoint):
    loaded = asyncio.Event()

    class SlowPool(ClientPool):
        async def _open(self, wanted):
            if wanted.model == "slow":
                await loaded.wait()
            return await super()._open(wanted)

    quick, slow = (
        resolve_endpoint(name, BaseClientConfig(base_url=endpoint.url)) for name in ("quick", "slow")
    )
    pool = SlowPool(RunGate(None))
    first, loading = await pool.client(quick), asyncio.gather(pool.client(slow), pool.client(slow))
    await asyncio.sleep(0)
    assert await asyncio.wait_for(pool.client(quick), 30) is first
    loaded.set()
    assert len(set(await loading)) == 1
    await pool.close()
