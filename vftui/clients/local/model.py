"""A loaded model. Only the child process imports this, and with it mistralrs."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from mistralrs import ChatCompletionChunkResponse, ChatCompletionRequest, Runner, ToolChoice, Which

from vftui.clients.local.files import chat_template
from vftui.clients.local.request import ChatRequest
from vftui.core.text import Json

_MAX_SEQUENCES = 32


class ContextOverflow(ValueError):
    pass


@dataclass(slots=True)
class Piece:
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

    def cut(self, piece: Piece) -> Piece:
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
    def __init__(self, folder: Path) -> None:
        which: Any = Which.Plain(model_id=str(folder))
        self._runner = Runner(which=which, max_seqs=_MAX_SEQUENCES, token_source="none")
        self._context_tokens = self._runner.max_sequence_length()
        self._knows_tools = "tools" in chat_template(folder)
        self._slots = asyncio.Semaphore(_MAX_SEQUENCES)
        self._readers = ThreadPoolExecutor(_MAX_SEQUENCES)

    async def generate(self, request: ChatRequest) -> AsyncGenerator[Piece, None]:
        """Raises ValueError for a request that mistralrs refuses. Closing it stops the generation."""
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


def _piece(chunk: ChatCompletionChunkResponse) -> Piece:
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
    return Piece({name: value for name, value in delta.items() if value}, choice.finish_reason, usage)
