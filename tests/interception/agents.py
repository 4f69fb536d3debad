"""A small tool-using agent on each real SDK. Every reply and event it gets must be valid by the SDK's types."""

import json
from dataclasses import dataclass

import pytest

from tests.dialects.support import DIALECT_NAMES, validate
from vftui.dialects import get_dialect

each_harness = pytest.mark.parametrize("harness", DIALECT_NAMES)
each_endpoint = pytest.mark.parametrize("speaks", DIALECT_NAMES)
streamed_and_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])

ROUTES = {"chat": "/chat/completions", "responses": "/responses", "messages": "/messages"}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
PICTURE = "iVBORw0KGgo="


@dataclass
class Turn:
    text: str
    calls: list
    """Each is (id, name, arguments)."""


class Conversation:
    """`history` is in the dialect's own form, and echoes what the SDK returned."""

    def __init__(self, ctx, stream=False, tools=("read",), **options):
        self.ctx, self.stream, self.tools, self.options = ctx, stream, tools, options
        self.history = []

    def say(self, text):
        self.history.append({"role": "user", "content": text})
        return self

    async def work(self, prompt, run_tool):
        self.say(prompt)
        while (turn := await self.ask()).calls:
            self.give([(id, run_tool(arguments)) for id, _, arguments in turn.calls])
        return turn.text

    def _check(self, what, value):
        validate(get_dialect(self.name), what, value.to_dict(mode="json", warnings=False))


class Chat(Conversation):
    name = "chat"

    def show(self, text):
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PICTURE}"}}
        return self.say([{"type": "text", "text": text}, image])

    def give(self, results):
        self.history += [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]

    async def ask(self, **extra):
        from openai.lib.streaming.chat import ChatCompletionStreamState

        api = self.ctx.openai.with_options(**self.options).chat.completions
        asked = {"model": "asked-for", "messages": self.history, **extra}
        if self.tools:
            asked["tools"] = [
                {"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in self.tools
            ]
        if self.stream:
            state = ChatCompletionStreamState()
            async for chunk in await api.create(**asked, stream=True, stream_options={"include_usage": True}):
                self._check("event", chunk)
                state.handle_chunk(chunk)
            self.reply = state.current_completion_snapshot
        else:
            self.reply = await api.create(**asked)
            self._check("body", self.reply)
        message = self.reply.choices[0].message
        self.history.append(message.to_dict(warnings=False))
        calls = [(c.id, c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or []]
        return Turn(message.content or "", calls)


class Responses(Conversation):
    name = "responses"

    def show(self, text):
        image = {"type": "input_image", "image_url": f"data:image/png;base64,{PICTURE}"}
        return self.say([{"type": "input_text", "text": text}, image])

    def give(self, results):
        self.history += [
            {"type": "function_call_output", "call_id": id, "output": text} for id, text in results
        ]

    async def ask(self, **extra):
        api = self.ctx.openai.with_options(**self.options).responses
        asked = {"model": "asked-for", "input": self.history, **extra}
        if self.tools:
            asked["tools"] = [{"type": "function", "name": name, "parameters": SCHEMA} for name in self.tools]
        if self.stream:
            async for event in await api.create(**asked, stream=True):
                if event.type == "response.failed":
                    raise RuntimeError(event.response.error.message)
                if event.type.startswith("response."):
                    self._check("event", event)
            self.reply = event.response
        else:
            self.reply = await api.create(**asked)
            self._check("body", self.reply)
        items = self.reply.output
        self.history += [item.to_dict(warnings=False) for item in items]
        calls = [(i.call_id, i.name, json.loads(i.arguments)) for i in items if i.type == "function_call"]
        return Turn(self.reply.output_text, calls)


class Messages(Conversation):
    name = "messages"

    def show(self, text):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PICTURE}}
        return self.say([{"type": "text", "text": text}, image])

    def give(self, results):
        self.say([{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in results])

    async def ask(self, **extra):
        api = self.ctx.anthropic.with_options(**self.options).messages
        asked = {"model": "asked-for", "messages": self.history, "max_tokens": 1000, **extra}
        if self.tools:
            asked["tools"] = [{"name": name, "input_schema": SCHEMA} for name in self.tools]
        if self.stream:
            async with api.stream(**asked) as events:
                async for event in events:
                    if event.type.startswith(("message_", "content_block_")):
                        self._check("event", event)
                self.reply = await events.get_final_message()
        else:
            self.reply = await api.create(**asked)
        self._check("body", self.reply)
        blocks = self.reply.content
        self.history.append({"role": "assistant", "content": [b.to_dict(warnings=False) for b in blocks]})
        calls = [(block.id, block.name, block.input) for block in blocks if block.type == "tool_use"]
        return Turn("".join(block.text for block in blocks if block.type == "text"), calls)


AGENTS = {kind.name: kind for kind in (Chat, Responses, Messages)}


def plain_body(dialect, text="Hi", **fields):
    history = {"input" if dialect == "responses" else "messages": [{"role": "user", "content": text}]}
    return {"model": "m", **history, **({"max_tokens": 9} if dialect == "messages" else {}), **fields}


def http(secret):
    import aiohttp

    return aiohttp.ClientSession(headers={"authorization": f"Bearer {secret}"})
