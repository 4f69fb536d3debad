"""An outside agent that times its own calls, through the proxy and straight to the endpoint. It prints JSON.

Arguments: the endpoint's own URL, and "latency", "throughput" or "turns".
"""

import asyncio
import itertools
import json
import os
import statistics
import sys
import time

import aiohttp

numbers = itertools.count()


def question():
    return [{"role": "user", "content": f"What is {next(numbers)} + 7?"}]


async def ask(session, url, messages):
    body, began = json.dumps({"model": "instant", "messages": messages}), time.perf_counter()
    async with session.post(f"{url}/chat/completions", data=body) as response:
        reply = (await response.json())["choices"][0]["message"]
    return reply, time.perf_counter() - began


async def latency(session, url):
    return statistics.median([(await ask(session, url, question()))[1] for _ in range(500)])


async def throughput(session, url, calls=6400, at_once=64):
    async def work():
        for _ in range(calls // at_once):
            await ask(session, url, question())

    began = time.perf_counter()
    await asyncio.gather(*(work() for _ in range(at_once)))
    return calls / (time.perf_counter() - began)


async def turns(session, url):
    """Seconds for a turn around the 50th and the 500th of a conversation, with 2 KB added each turn."""
    messages, seconds = question(), []
    for turn in range(510):
        reply, took = await ask(session, url, messages)
        messages += [reply, {"role": "user", "content": f"{turn} " + "word " * 400}]
        seconds.append(took)
    return [statistics.median(seconds[turn - 10 : turn + 10]) for turn in (50, 500)]


async def main(direct, kind):
    measure = {"latency": latency, "throughput": throughput, "turns": turns}[kind]
    headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    async with aiohttp.ClientSession(headers=headers) as session:
        print(json.dumps([await measure(session, url) for url in (direct, os.environ["OPENAI_BASE_URL"])]))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
