"""A received request, seen without its dialect."""

import json
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(eq=False)
class Call:
    dialect: str
    body: dict = field(repr=False)
    headers: dict = field(repr=False)
    number: int

    @property
    def model(self):
        return self.body.get("model")

    @property
    def stream(self):
        return bool(self.body.get("stream"))

    @cached_property
    def messages(self):
        return list({"chat": _chat, "responses": _responses, "messages": _messages}[self.dialect](self.body))

    @property
    def prompt(self):
        return next((message["text"] for message in self.messages if message["role"] == "user"), "")

    @property
    def last(self):
        return self.messages[-1]["text"]

    @property
    def turn(self):
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def tool_results(self):
        return [message["text"] for message in self.messages if message["role"] == "tool"]

    @property
    def tools(self):
        return [
            tool.get("function", tool).get("name") or tool["type"] for tool in self.body.get("tools") or []
        ]


def _parts(content):
    return [{"text": content}] if isinstance(content, str) else content or []


def _view(role, content, tool_calls=(), tool_call_id=None):
    parts = _parts(content)
    return {
        "role": "system" if role == "developer" else role,
        "text": "\n".join(part["text"] for part in parts if "text" in part),
        "tool_calls": [dict(zip(("id", "name", "arguments"), call, strict=True)) for call in tool_calls],
        "tool_call_id": tool_call_id,
        "images": sum("image" in part.get("type", "") for part in parts),
    }


def _chat(body):
    for message in body["messages"]:
        calls = [
            (call["id"], call["function"]["name"], call["function"]["arguments"])
            for call in message.get("tool_calls") or []
        ]
        yield _view(message["role"], message.get("content"), calls, message.get("tool_call_id"))


def _responses(body):
    views = [_view("system", body["instructions"])] if body.get("instructions") else []
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    for item in items:
        kind = item.get("type") or "message"
        if kind == "message":
            view = _view(item["role"], item["content"])
        elif kind.endswith("_output"):
            view = _view("tool", item.get("output"), tool_call_id=item.get("call_id"))
        elif kind in ("function_call", "custom_tool_call"):
            arguments = item.get("arguments", item.get("input"))
            view = _view("assistant", None, [(item["call_id"], item["name"], arguments)])
        elif kind == "reasoning":
            view = _view("assistant", None)
        else:
            continue
        if views and views[-1]["role"] == view["role"] == "assistant":
            views[-1]["text"] += view["text"]
            views[-1]["tool_calls"] += view["tool_calls"]
        else:
            views.append(view)
    return views


def _messages(body):
    if body.get("system"):
        yield _view("system", body["system"])
    for message in body["messages"]:
        blocks = _parts(message["content"])
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for block in results:
            yield _view("tool", block.get("content"), tool_call_id=block["tool_use_id"])
        if not results or len(results) < len(blocks):
            calls = [
                (block["id"], block["name"], json.dumps(block["input"], separators=(",", ":")))
                for block in blocks
                if block.get("type") == "tool_use"
            ]
            yield _view(message["role"], blocks, calls)
