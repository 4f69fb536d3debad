"""What a profile is made of, and the helpers that its rules share."""

import hashlib
import json
import random
import string
from dataclasses import dataclass, replace

from tests.endpoint import wire
from tests.endpoint.script import Fault

QUOTED = "the provider's error as many public clients quote it, found by searching for its words"
INSPECT = "inspect_ai 0.3.298, model/"
LITELLM = "litellm 1.115.1, "


@dataclass(frozen=True)
class Refusal:
    message: str
    status: int = 400
    param: str | None = None
    code: str | None = None
    rule: str = ""
    source: str = ""


def rule(source, dialect=None):
    """Marks a function that takes a `Call` and yields a `Refusal`, or just its message, for each breach."""

    def mark(check):
        check.source, check.dialect = source, dialect
        return check

    return mark


class Profile:
    dialects = ("chat",)
    rules = ()
    key_headers = ("authorization",)
    bad_key = Refusal("Incorrect API key provided.", 401, code="invalid_api_key")
    no_model = Refusal(
        "The model `{}` does not exist or you do not have access to it.", 404, code="model_not_found"
    )
    limit_names = ("max_completion_tokens", "max_tokens")
    default_limit = None
    id_prefix, id_length = "call_", 24
    reasoning_field = "reasoning_content"

    def __init__(self, models=None):
        self.models = models
        self.bill = self.uncached_bill = 0.0

    def refusal(self, call):
        if call.dialect not in self.dialects:
            return Refusal("Not Found", 404, rule="route")
        if self.models is not None and call.model not in self.models:
            return replace(self.no_model, message=self.no_model.message.format(call.model), rule="model")
        for check in self.rules:
            for found in check(call) if check.dialect in (None, call.dialect) else ():
                refusal = Refusal(found) if isinstance(found, str) else found
                return replace(refusal, rule=check.__name__, source=check.source)
        return None

    def fault(self, refusal):
        return Fault.body(refusal.status, self.error(refusal))

    def error(self, refusal):
        fields = {"message": refusal.message, "param": refusal.param, "code": refusal.code}
        return {"error": {"type": "invalid_request_error", **fields}}

    def limit_if_none_is_sent(self, call):
        return self.default_limit

    def answer(self, call, reply):
        """The script's reply as this provider would give it, which may be a `Fault`."""
        asked = (call.body[name] for name in self.limit_names if call.body.get(name))
        limit = next(asked, self.limit_if_none_is_sent(call))
        if limit and reply.usage and reply.usage.output > limit:
            usage = replace(reply.usage, output=limit, reasoning=min(reply.usage.reasoning, limit))
            text = reply.text[: len(reply.text) // 2] if reply.text and usage.reasoning < limit else None
            reply = replace(reply, text=text, tool_calls=[], finish="length", usage=usage)
        uses = [replace(use, id=use.id or self._new_id()) for use in reply.tool_calls or []]
        return replace(reply, tool_calls=uses)

    def _new_id(self):
        letters = random.SystemRandom().choices(string.ascii_letters + string.digits, k=self.id_length)
        return self.id_prefix + "".join(letters)

    def body(self, call, reply):
        body = wire.BODIES[call.dialect](call, reply)
        self.restyle(call, reply, body)
        return body

    def events(self, call, reply):
        events, ending = wire.EVENTS[call.dialect](call, reply)
        for event in (*events, *ending):
            if isinstance(event, dict):
                self.restyle(call, reply, event)
        return events, ending

    def restyle(self, call, reply, payload):
        """Changes a body, or one event of a stream, in place."""
        for message in said(payload):
            if "reasoning_content" in message:
                message[self.reasoning_field] = message.pop("reasoning_content")


def said(payload):
    """The message of a Chat body, or the delta of a chunk."""
    return [choice.get("message", choice.get("delta")) for choice in payload.get("choices", ())]


def sent(call, role):
    """The request's messages in that role as they came, each with its index."""
    return [(at, message) for at, message in enumerate(call.body["messages"]) if message["role"] == role]


def given(call, names):
    return [name for name in names.split() if call.body.get(name) is not None]


def beyond(table, names):
    return [name for name in table if name not in names.split()]


def parts(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def tables(value):
    """Every dict inside a JSON value."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from tables(inner)


def subschemas(schema):
    if not isinstance(schema, dict):
        return
    yield schema
    named = [
        inner for key in ("properties", "$defs", "definitions") for inner in schema.get(key, {}).values()
    ]
    listed = [inner for key in ("anyOf", "oneOf", "allOf", "prefixItems") for inner in schema.get(key, ())]
    for inner in (*named, *listed, schema.get("items")):
        yield from subschemas(inner)


def chat_format(call):
    return (call.body.get("response_format") or {}).get("type")


def json_error(text):
    try:
        json.loads(text)
    except ValueError as error:
        return str(error)
    return None


def past_calls(call):
    return [use for message in call.messages for use in message["tool_calls"]]


def broken_call(reply):
    return next((use for use in reply.tool_calls if json_error(use.text)), None)


def count(text):
    """Tokens, at four characters each."""
    return -(-len(text) // 4)


def digest(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]
