"""A loaded model. Only the child process imports this, and with it mistralrs."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast

from mistralrs import ChatCompletionChunkResponse, ChatCompletionRequest, Runner, ToolChoice, Which
from pydantic import BaseModel, Field

from vftui.clients.local.files import chat_template
from vftui.core.text import Json, to_json_text

DEFAULT_MAX_TOKENS = 1024

_SAME_NAME = {
    "temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty", "repetition_penalty",
    "logit_bias", "reasoning_effort",
}  # fmt: skip

_MAX_SEQUENCES = 32


class _TextPart(BaseModel):
    type: Literal["text"]
    text: str


class _Function(BaseModel):
    name: str
    description: str | None = None
    parameters: Json | None = None
    arguments: str | None = None


class _WithFunction(BaseModel):
    """The shape that a tool, a tool call and a named tool choice share."""

    function: _Function


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_TextPart] | None = None
    tool_calls: list[_WithFunction] | None = None

    @property
    def text(self) -> str:
        parts = [part.text for part in self.content] if isinstance(self.content, list) else [self.content]
        # mistralrs passes only a message's role and content to the template, so calls travel as text.
        parts += [_call_text(call.function.name, call.function.arguments) for call in self.tool_calls or []]
        return "\n".join(filter(None, parts))


class _JsonSchema(BaseModel):
    definition: Json = Field(alias="schema")


class _ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _JsonSchema | None = None


class ChatRequest(BaseModel):
    """The fields of a Chat Completions request that the local model supports."""

    messages: list[_Message] = Field(min_length=1)
    stream: bool | None = None
    n: Literal[1] | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    stop: str | list[str] | None = None
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = None
    min_p: float | None = Field(None, ge=0, le=1)
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = None
    logit_bias: dict[int, float] | None = None
    reasoning_effort: str | None = None
    response_format: _ResponseFormat | None = None
    tools: list[_WithFunction] | None = None
    tool_choice: Literal["none", "auto", "required"] | _WithFunction | None = None

    def arguments(self, template_knows_tools: bool) -> dict[str, Any]:
        """Keywords for mistralrs' ChatCompletionRequest, all but `tool_choice`."""
        tools = [] if self.tool_choice == "none" else [tool.function for tool in self.tools or []]
        schemas = [
            to_json_text({"type": "function", "function": tool.model_dump(exclude_none=True)})
            for tool in tools
        ]
        arguments = self.model_dump(include=_SAME_NAME, exclude_none=True)
        if arguments.get("top_k", 1) < 1:
            del arguments["top_k"]  # Other servers read 0 and -1 as "no limit".
        if schema := self._reply_schema(tools):
            arguments |= {"grammar_type": "json_schema", "grammar": to_json_text(schema)}
        messages = [
            {"role": "system" if message.role == "developer" else message.role, "content": message.text}
            for message in self.messages
        ]
        stops = [self.stop] if isinstance(self.stop, str) else self.stop or []
        return arguments | {
            "messages": messages if template_knows_tools else _inline_tools(messages, schemas),
            "max_tokens": self.max_completion_tokens or self.max_tokens or DEFAULT_MAX_TOKENS,
            "stop_seqs": [stop for stop in stops if stop] or None,
            "tool_schemas": schemas or None,
        }

    def _reply_schema(self, tools: list[_Function]) -> Json | None:
        choice = self.tool_choice
        if isinstance(choice, _WithFunction):
            tools = [tool for tool in tools if tool.name == choice.function.name]
        if choice not in (None, "none", "auto"):
            if not tools:
                raise ValueError("tool_choice asks for a tool that is not in tools")
            return {"anyOf": [_call_schema(tool) for tool in tools]}
        if self.response_format is None or self.response_format.type == "text":
            return None
        given = self.response_format.json_schema
        return given.definition if given else {"type": "object"}


def _call_text(name: str, arguments: str | None) -> str:
    return f'<tool_call>\n{{"name": {to_json_text(name)}, "arguments": {arguments or "{}"}}}\n</tool_call>'


def _call_schema(tool: _Function) -> Json:
    return {
        "type": "object",
        "properties": {"name": {"const": tool.name}, "arguments": tool.parameters or {"type": "object"}},
        "required": ["name", "arguments"],
        "additionalProperties": False,
    }


def _inline_tools(messages: list[dict[str, str]], schemas: list[str]) -> list[dict[str, str]]:
    """Write the tools and their results into the messages, for a chat template that would drop them."""
    messages = [
        {"role": "user", "content": f"<tool_response>\n{message['content']}\n</tool_response>"}
        if message["role"] == "tool"
        else message
        for message in messages
    ]
    if not schemas:
        return messages
    lines = [messages.pop(0)["content"]] if messages[0]["role"] == "system" else []
    lines += ["You have these tools:", *schemas, "To use one, reply with only:", _call_text("NAME", "{...}")]
    return [{"role": "system", "content": "\n".join(lines)}, *messages]


class ContextOverflow(ValueError):
    """A request's messages are longer than the model's context."""


@dataclass(slots=True)
class ReplyChunk:
    """Part of a reply. The last has a finish reason and the usage."""

    delta: Json
    finish_reason: str | None
    usage: Json | None


class _StopCutter:
    """Ends the text at the first stop string.

    mistralrs matches a one-token stop only as that token, so "France" misses " France". Its reply is
    still read to the end, because the usage comes last.
    """

    def __init__(self, stops: list[str]) -> None:
        self._stops = stops
        self._longest = max(map(len, stops), default=1)
        self._held = ""
        self._stopped = False

    def cut(self, piece: ReplyChunk) -> ReplyChunk:
        text = self._held + piece.delta.pop("content", "")
        if self._stopped:
            text, piece.delta = "", {}
        elif found := [text.index(stop) for stop in self._stops if stop in text]:
            text, self._stopped = text[: min(found)], True
        elif not piece.finish_reason:
            certain = max(0, len(text) - self._longest + 1)
            text, self._held = text[:certain], text[certain:]
        if text:
            piece.delta["content"] = text
        if self._stopped and piece.finish_reason:
            piece.finish_reason = "stop"
        return piece


class Model:
    """A model loaded by mistralrs, which streams the replies to several requests at once."""

    def __init__(self, folder: Path) -> None:
        which: Any = Which.Plain(model_id=str(folder))
        self._runner = Runner(which=which, max_seqs=_MAX_SEQUENCES, token_source="none")
        self._context_tokens = self._runner.max_sequence_length()
        self._knows_tools = "tools" in chat_template(folder)
        self._slots = asyncio.Semaphore(_MAX_SEQUENCES)
        self._readers = ThreadPoolExecutor(_MAX_SEQUENCES)

    async def generate(self, request: ChatRequest) -> AsyncGenerator[ReplyChunk, None]:
        """Stream a reply, until the generator is closed. Raises ValueError if mistralrs refuses the request."""
        arguments = request.arguments(self._knows_tools)
        choice = ToolChoice.Auto if arguments["tool_schemas"] else None
        native = ChatCompletionRequest(model="default", stream=True, tool_choice=choice, **arguments)
        cutter = _StopCutter(arguments["stop_seqs"] or [])
        loop = asyncio.get_running_loop()
        async with self._slots:
            # Submitted from the loop's thread alone: the runner refuses two callers at once.
            chunks = cast(
                Iterator[ChatCompletionChunkResponse], self._runner.send_chat_completion_request(native)
            )
            try:
                while chunk := await loop.run_in_executor(self._readers, next, chunks, None):
                    yield (piece := cutter.cut(_piece(chunk)))
                    if piece.finish_reason:
                        return
            except ValueError as error:
                if "sequence length is greater than" not in str(error):
                    raise
                raise ContextOverflow(
                    f"This model's maximum context length is {self._context_tokens} tokens, "
                    "and the messages are longer."
                ) from error
        raise RuntimeError("mistralrs ended the reply without finishing it")


def _piece(chunk: ChatCompletionChunkResponse) -> ReplyChunk:
    choice = chunk.choices[0]
    calls = [
        {
            "index": call.index,
            "id": call.id,
            "type": "function",
            "function": {"name": call.function.name, "arguments": call.function.arguments},
        }
        for call in choice.delta.tool_calls or []
    ]
    delta = {
        "content": choice.delta.content,
        "reasoning_content": choice.delta.reasoning_content,
        "tool_calls": calls,
    }
    counts = ("prompt_tokens", "completion_tokens", "total_tokens")
    usage = {name: getattr(chunk.usage, name) for name in counts} if chunk.usage else None
    return ReplyChunk({name: value for name, value in delta.items() if value}, choice.finish_reason, usage)
