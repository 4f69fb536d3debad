"""The watch on a NeMo Gym server. tests/real has a restart of the real one."""

import asyncio
import itertools
from contextlib import closing

import pytest

from tests.in_process import until
from vftui.tasksets.nemo_gym.session import UptimeWatch


@pytest.mark.parametrize(("status", "went_down"), [(404, False), (502, True)])
async def test_a_proxy_that_drops_idle_connections_is_asked_about_its_server(status, went_down):
    is_idle, answered = itertools.cycle([True, False]), []

    async def proxy(reader, writer):
        with closing(writer):
            if not next(is_idle):
                answered.append(await reader.readline())
                writer.write(b"HTTP/1.1 %d x\r\nContent-Length: 0\r\n\r\n" % status)
                await reader.read()

    async with await asyncio.start_server(proxy, "127.0.0.1", 0) as server:
        watch = UptimeWatch(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", 60)
        await watch.start()
        await until(lambda: watch.went_down or len(answered) > 1)
        await watch.close()
    assert watch.went_down == went_down
