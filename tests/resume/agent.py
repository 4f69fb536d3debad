"""An outside agent on the standard library alone. It streams, runs two subagents at once, and compacts.

The number in its prompt picks the dialect. Its system prompt holds the time, as real agents' do.
"""

import http.client
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

SCHEMA = {"type": "object", "properties": {}}
TOOLS = ("sh", "delegate")


def events(route, body):
    connection = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
    prefix = "/" + os.environ["OPENAI_BASE_URL"].split("/", 3)[3]
    headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "content-type": "application/json"}
    connection.request("POST", prefix + route, json.dumps({"model": "m", "stream": True, **body}), headers)
    response = connection.getresponse()
    assert response.status == 200, response.read()
    return [json.loads(line[5:]) for line in response if line.startswith(b"data: {")]


class Thread:
    def __init__(self, prompt):
        self.system = f"You are an agent. It is now {time.time()}"
        self.history = [{"role": "user", "content": prompt}]


class Chat(Thread):
    def ask(self):
        tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in TOOLS]
        messages = [{"role": "system", "content": self.system}, *self.history]
        text, calls = "", {}
        for event in events("/chat/completions", {"messages": messages, "tools": tools}):
            for delta in (choice["delta"] for choice in event["choices"]):
                text += delta.get("content") or ""
                for part in delta.get("tool_calls") or []:
                    call = calls.setdefault(part["index"], [part.get("id"), part["function"].get("name"), ""])
                    call[2] += part["function"].get("arguments") or ""
        wire = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for id, name, arguments in calls.values()
        ]
        self.history.append({"role": "assistant", "content": text, **({"tool_calls": wire} if wire else {})})
        return text, list(calls.values())

    def give(self, results):
        self.history += [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]


class Responses(Thread):
    def ask(self):
        tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in TOOLS]
        body = {"instructions": self.system, "input": self.history, "tools": tools}
        output = events("/responses", body)[-1]["response"]["output"]
        self.history += output
        text = "".join(
            part["text"] for item in output if item["type"] == "message" for part in item["content"]
        )
        return text, [
            (item["call_id"], item["name"], item["arguments"]) for item in output if "call_id" in item
        ]

    def give(self, results):
        self.history += [
            {"type": "function_call_output", "call_id": id, "output": text} for id, text in results
        ]


class Messages(Thread):
    def ask(self):
        tools = [{"name": name, "input_schema": SCHEMA} for name in TOOLS]
        body = {"system": self.system, "messages": self.history, "tools": tools, "max_tokens": 100}
        text, calls = "", []
        for event in events("/messages", body):
            block, delta = event.get("content_block", {}), event.get("delta", {})
            text += delta.get("text", "")
            if block.get("type") == "tool_use":
                calls.append([block["id"], block["name"], ""])
            if "partial_json" in delta:
                calls[-1][2] += delta["partial_json"]
        uses = [
            {"type": "tool_use", "id": id, "name": name, "input": json.loads(raw)} for id, name, raw in calls
        ]
        self.history.append({"role": "assistant", "content": uses or text})
        return text, calls

    def give(self, results):
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in results]
        self.history.append({"role": "user", "content": blocks})


def work(kind, prompt):
    def use(call):
        id, name, arguments = call
        arguments = json.loads(arguments)
        if name == "delegate":
            return id, work(kind, arguments["brief"])
        return id, subprocess.run(arguments["command"], shell=True, capture_output=True, text=True).stdout

    thread = kind(prompt)
    while True:
        text, calls = thread.ask()
        if not calls:
            return text
        with ThreadPoolExecutor() as pool:
            thread.give(list(pool.map(use, calls)))


if __name__ == "__main__":
    prompt = sys.stdin.read()
    kind = (Chat, Responses, Messages)[int(prompt.split()[-1]) % 3]
    summary = work(kind, prompt)
    print(work(kind, f"Go on from this summary, made at {time.time()}: {summary}"))
