"""OpenRouter, which passes Chat requests for Claude on to Anthropic."""

from dataclasses import replace

from tests.endpoint.profiles import cache
from tests.endpoint.profiles.anthropic import MODELS, Billed
from tests.endpoint.profiles.base import INSPECT, Refusal, digest, parts, rule, said, sent

SOURCE = INSPECT + "_providers/openrouter.py"


def _for_claude(call):
    """The request as Anthropic would get it, with the marks where they stood. None for any other model."""
    vendor, _, name = call.model.replace(".", "-").partition("/")
    if vendor != "anthropic" or name not in MODELS:
        return None
    system, messages = [], []
    for message in call.body["messages"]:
        role, content = message["role"], parts(message.get("content") or None)
        if role == "tool":
            role, content = (
                "user",
                [{"type": "tool_result", "id": message["tool_call_id"], "content": content}],
            )
        thoughts = [{**detail, "type": "thinking"} for detail in message.get("reasoning_details") or []]
        uses = [{**use, "type": "tool_use"} for use in message.get("tool_calls") or []]
        if role in ("system", "developer"):
            system += content
        else:
            messages.append({"role": role, "content": [*thoughts, *content, *uses]})
    return call.body | {"model": name, "system": system, "messages": messages}


@rule(f"{SOURCE}; {cache.GUIDE}")
def cache_marks(call):
    if body := _for_claude(call):
        yield from cache.bad_marks(body)


@rule(INSPECT + "_openrouter_reasoning.py; Anthropic checks the signature that is passed on")
def signatures(call):
    for at, message in sent(call, "assistant") if _for_claude(call) else ():
        for detail in message.get("reasoning_details") or []:
            if detail.get("signature") != digest(detail.get("text", "")):
                yield f"messages.{at}.content.0: Invalid `signature` in `thinking` block"


class OpenRouter(Billed):
    rules = (cache_marks, signatures)
    bad_key = Refusal("User not found.", 401)
    no_model = Refusal("{} is not a valid model ID")
    id_prefix = "toolu_"
    reasoning_field = "reasoning"

    def error(self, refusal):
        error = {"message": refusal.message, "code": refusal.status}
        if refusal.source:
            raw = {"raw": refusal.message, "provider_name": "Anthropic"}
            error |= {"message": "Provider returned error", "metadata": raw}
        return {"error": error}

    def answer(self, call, reply):
        reply = super().answer(call, reply)
        if body := _for_claude(call):
            charge, cost = self.charge(body, reply)
            reply.usage = reply.usage and replace(charge.usage(reply.usage), cost=cost)
        return reply

    def restyle(self, call, reply, payload):
        """A stream gives a detail's text in pieces, and its signature in a last piece of its own."""
        super().restyle(call, reply, payload)
        for message in said(payload) if reply.reasoning else ():
            detail = {"text": message["reasoning"]} if "reasoning" in message else {}
            if payload["choices"][0]["finish_reason"]:
                detail["signature"] = digest(reply.reasoning)
            if detail:
                kind = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
                message["reasoning_details"] = [kind | detail]
