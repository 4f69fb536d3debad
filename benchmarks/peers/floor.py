"""The least that the work can cost: the same calls and commands from a bare aiohttp loop, storing nothing.

Arguments: the URL, the number of rollouts, how many at once, and "shell" or "chat". Prints how many were right.
"""

import asyncio
import json
import sys

import aiohttp

PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": PARAMETERS}}]


async def rollout(session, url, number, tools):
    messages = [{"role": "user", "content": f"What is {number} + 7?"}]
    while True:
        async with session.post(
            url, json={"model": "instant", "messages": messages, "tools": tools}
        ) as response:
            message = (await response.json())["choices"][0]["message"]
        if not message.get("tool_calls"):
            return message["content"] == str(number + 7)
        [call] = message["tool_calls"]
        command = json.loads(call["function"]["arguments"])["command"]
        process = await asyncio.create_subprocess_exec("bash", "-c", command, stdout=asyncio.subprocess.PIPE)
        output, _ = await process.communicate()
        messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": output.decode()}]


async def main(url, rollouts, at_once, kind):
    numbers = iter(range(int(rollouts)))

    async def work():
        tools = TOOLS if kind == "shell" else None
        return sum([await rollout(session, f"{url}/chat/completions", number, tools) for number in numbers])

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        print(sum(await asyncio.gather(*(work() for _ in range(int(at_once))))))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
