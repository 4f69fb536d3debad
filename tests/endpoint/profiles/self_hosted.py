"""Servers that people run themselves."""

import json
from dataclasses import replace

from tests.endpoint.profiles.base import Profile, Refusal, broken_call, count, json_error, past_calls, rule
from tests.endpoint.script import Fault


@rule("vllm-project/vllm#47761; local-inference-lab/vllm#684")
def vllm_arguments(call):
    yield from filter(None, (json_error(use["arguments"] or "{}") for use in past_calls(call)))


class VLLM(Profile):
    """The wording is from vllm 0.36.0, entrypoints/serve/."""

    rules = (vllm_arguments,)
    bad_key = Refusal("Unauthorized", 401)
    no_model = Refusal("The model `{}` does not exist.", 404)
    id_prefix = "chatcmpl-tool-"
    reasoning_field = "reasoning"

    def error(self, refusal):
        if refusal.status == 401:
            return {"error": refusal.message}
        kind = "NotFoundError" if refusal.status == 404 else "BadRequestError"
        return {"error": {"message": refusal.message, "type": kind, "param": None, "code": refusal.status}}


@rule("ollama/ollama, openai/openai.go")
def ollama_arguments(call):
    if any(json_error(use["arguments"]) for use in past_calls(call)):
        yield "invalid tool call arguments"


class Ollama(Profile):
    """Cuts a prompt that is over its context without a word, and counts only what is left."""

    rules = (ollama_arguments,)
    no_model = Refusal("model '{}' not found", 404)
    limit_names = ("max_tokens",)
    id_length = 8
    reasoning_field = "reasoning"

    def __init__(self, context=4096, halves=True, **options):
        """The default context is that of docs/context-length.mdx for less than 24 GiB of VRAM."""
        super().__init__(**options)
        self.context, self.halves = context, halves
        self.truncated = []

    def answer(self, call, reply):
        reply = super().answer(call, reply)
        if use := broken_call(reply):  # ollama/ollama#12064
            return Fault.status(
                500, f"error parsing tool call: raw='{use.text}', err=unexpected end of JSON input"
            )
        seen = self._fit(call)
        reply.usage = reply.usage and replace(reply.usage, input=seen, cache_read=0, cache_write=0)
        return reply

    def _fit(self, call):
        """Drops the oldest messages, but neither the system's nor the last, as server/prompt.go does."""
        sizes = [
            4 + count(message["text"] + "".join(use["arguments"] for use in message["tool_calls"]))
            for message in call.messages
        ]
        whole = total = sum(sizes) + (count(json.dumps(call.body["tools"])) if call.tools else 0)
        for message, size in zip(call.messages[:-1], sizes, strict=False):
            if total > self.context and message["role"] != "system":
                total -= size
        if total > self.context:
            # Version 0.32 then keeps half of the context (ollama/ollama#17427), and older ones all of it (#7907).
            total = self.context // 2 + 2 if self.halves else self.context
        if total < whole:
            self.truncated.append(call)
        return total
