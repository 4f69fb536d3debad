"""Run as a script: a Chat Completions endpoint that costs as little as it can. It prints its port.

"What is A + B?" gets the sum. With a `bash` tool on offer, it first asks for ten commands, one a turn, and gives
the sum only if each one's output came back. The model `slow` takes five seconds. GET /stats counts the calls,
says when each slow one came, and starts over.
"""

import asyncio
import json
import re
import resource
import time

from aiohttp import web

COMMANDS = 10
SLOW_SECONDS = 5.0
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}

stats = {"calls": 0, "slow_calls": []}


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def reply_to(body):
    messages = body["messages"]
    question = next(text_of(message) for message in messages if message["role"] == "user")
    total = sum(map(int, re.findall(r"\d+", question[:1000])[:2]))
    shell = next(
        (tool["function"] for tool in body.get("tools") or () if tool["function"]["name"] == "bash"), None
    )
    results = [text_of(message) for message in messages if message["role"] == "tool"]
    if shell and any(f"step-{2 * turn}" not in result for turn, result in enumerate(results)):
        return {"role": "assistant", "content": "A command did not run."}
    if not shell or len(results) == COMMANDS:
        return {"role": "assistant", "content": str(total)}
    arguments = {next(iter(shell["parameters"]["properties"])): f"echo step-$(({len(results)} * 2))"}
    call = {"name": "bash", "arguments": json.dumps(arguments)}
    tool_call = {"index": 0, "id": f"call_{stats['calls']}", "type": "function", "function": call}
    return {"role": "assistant", "content": None, "tool_calls": [tool_call]}


async def handle(request):
    if request.method == "GET":
        seen = dict(stats)
        if request.path == "/stats":
            stats.update(calls=0, slow_calls=[])
        return web.json_response(seen | {"data": []})
    body = json.loads(await request.content.read())
    stats["calls"] += 1
    message = reply_to(body)
    head = {"id": f"reply-{stats['calls']}", "created": 1, "model": body["model"]}
    if body["model"] == "slow":
        stats["slow_calls"].append(time.monotonic())
        await asyncio.sleep(SLOW_SECONDS)
    choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    if not body.get("stream"):
        choices = [choice | {"message": message}]
        return web.json_response(head | {"object": "chat.completion", "choices": choices, "usage": USAGE})
    chunks = [{"choices": [choice | {"delta": message}]}, {"choices": [], "usage": USAGE}]
    events = [
        f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | chunk)}\n\n" for chunk in chunks
    ]
    return web.Response(text="".join(events) + "data: [DONE]\n\n", content_type="text/event-stream")


async def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    runner = web.ServerRunner(web.Server(handle, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
