"""An HTTP proxy that keeps its clients' connections open whatever happens behind it.

python reverse_proxy.py BACKEND_PORT PORT
"""

import sys

import aiohttp
from aiohttp import web

backend, port = sys.argv[1:]


async def relay(request):
    url, body = f"http://127.0.0.1:{backend}{request.path_qs}", await request.read()
    try:
        async with aiohttp.request(request.method, url, data=body, headers=request.headers) as reply:
            return web.Response(status=reply.status, body=await reply.read(), headers=reply.headers)
    except aiohttp.ClientError:
        return web.Response(status=502)


app = web.Application()
app.router.add_route("*", "/{path:.*}", relay)
web.run_app(app, host="127.0.0.1", port=int(port))
