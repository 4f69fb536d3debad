"""A Chat Completions request, turned into the arguments that mistralrs takes."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from vftui.core.text import Json, to_json_text

DEFAULT_MAX_TOKENS = 1024

_SAME_NAME = {
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "presence_penalty",
    "frequency_penalty",
    "repetition_penalty",
    "logit_bias",
    "reasoning_effort",
}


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
            "messages": messages if template_knows_tools else _spell_out_tools(messages, schemas),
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


def _spell_out_tools(messages: list[dict[str, str]], schemas: list[str]) -> list[dict[str, str]]:
    """For a chat template with no place for tools, which would otherwise drop them unseen."""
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
