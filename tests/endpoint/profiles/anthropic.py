"""Anthropic's Messages API."""

import re
from dataclasses import dataclass, replace

from tests.endpoint import wire
from tests.endpoint.profiles import cache
from tests.endpoint.profiles.base import (
    INSPECT,
    LITELLM,
    QUOTED,
    Profile,
    Refusal,
    beyond,
    digest,
    given,
    parts,
    rule,
    sent,
    subschemas,
)
from tests.endpoint.script import Fault, Tokens

RELEASES = INSPECT + "_providers/_claude.py"
TABLE = LITELLM + "model_prices_and_context_window_backup.json"
SDK = "anthropics/anthropic-sdk-python, "


@dataclass(frozen=True)
class Claude:
    """What a release takes: from RELEASES and TABLE, and the cache's minimum from its guide."""

    limit: int = 64_000
    thinking: tuple = ("enabled", "disabled")
    thinks_unasked: bool = False
    efforts: tuple = ()
    top_efforts_need_thinking: bool = False
    sampling: bool = True
    prefill: bool = True
    forced_tools: bool = True
    binds_thinking: bool = False
    cache_minimum: int = 1024


_EFFORTS = ("low", "medium", "high")
_4_6 = Claude(128_000, ("enabled", "adaptive", "disabled"), efforts=(*_EFFORTS, "max"), prefill=False)
_4_7 = replace(_4_6, thinking=("adaptive", "disabled"), efforts=(*_EFFORTS, "xhigh", "max"), sampling=False)
_5 = replace(_4_7, thinks_unasked=True, top_efforts_need_thinking=True, cache_minimum=512)
_5_5 = replace(_5, thinking=("adaptive",), forced_tools=False, binds_thinking=True)
MODELS = {
    "claude-opus-4-1": Claude(32_000),
    "claude-haiku-4-5": Claude(cache_minimum=4096),
    "claude-sonnet-4-5": Claude(),
    "claude-opus-4-5": Claude(efforts=_EFFORTS, cache_minimum=4096),
    "claude-sonnet-4-6": _4_6,
    "claude-opus-4-6": replace(_4_6, cache_minimum=4096),
    "claude-opus-4-7": replace(_4_7, cache_minimum=2048),
    "claude-opus-4-8": _4_7,
    "claude-sonnet-5": replace(_4_7, thinks_unasked=True),
    "claude-opus-5": _5,
    "claude-fable-5": replace(_5, thinking=("adaptive",)),
    "claude-fable-5-1": _5_5,
    "claude-fable-5-2": _5_5,
    "claude-haiku-5-5": replace(_5, binds_thinking=True),
    "claude-sonnet-5-5": replace(_5_5, thinking=("adaptive", "between_tools")),
    "claude-opus-5-5": _5_5,
    "claude-opus-5-6": _5_5,
}


def release(model):
    return re.sub(r"-\d{8}$", "", model)


def _claude(call):
    return MODELS[release(call.model)]


def _mode(call):
    return (call.body.get("thinking") or {}).get("type")


def _thinks(call):
    return _mode(call) in ("enabled", "adaptive") if _mode(call) else _claude(call).thinks_unasked


def _output(call):
    return call.body.get("output_config") or {}


@rule(TABLE)
def model(call):
    if release(call.model) not in MODELS:
        yield Refusal(f"model: {call.model}", 404)


@rule(SDK + "types/message_create_params.py; the sampling keys are those of API version 2023-06-01")
def unknown_keys(call):
    known = """model messages max_tokens system stream tools tool_choice thinking output_config cache_control metadata
        stop_sequences service_tier speed container diagnostics inference_geo temperature top_p top_k"""
    if "anthropic-beta" not in call.headers:
        yield from (f"{name}: Extra inputs are not permitted" for name in beyond(call.body, known))


@rule(RELEASES)
def output_limit(call):
    asked, most = call.body.get("max_tokens"), _claude(call).limit
    if asked is None:
        yield "max_tokens: Field required"
    elif asked > most:
        yield f"max_tokens: {asked} > {most}, which is the maximum allowed number of output tokens for {call.model}"


@rule(RELEASES)
def thinking_type(call):
    if _mode(call) not in (None, *_claude(call).thinking):
        yield f'"thinking.type.{_mode(call)}" is not supported for this model.'


@rule(SDK + "types/thinking_config_enabled_param.py")
def thinking_budget(call):
    if _mode(call) == "enabled":
        budget = call.body["thinking"].get("budget_tokens", 0)
        if budget < 1024:
            yield "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024"
        if budget >= call.body["max_tokens"]:
            yield "`max_tokens` must be greater than `thinking.budget_tokens`."


@rule(f"{RELEASES}; {TABLE}")
def effort(call):
    level, claude = _output(call).get("effort"), _claude(call)
    if level and not claude.efforts:
        yield "This model does not support the effort parameter."
    if level and level not in claude.efforts:
        yield f"This model does not support effort level '{level}'."
    if level in ("xhigh", "max") and claude.top_efforts_need_thinking and not _thinks(call):
        yield f"output_config.effort '{level}' is not supported when thinking is off."


@rule(RELEASES)
def sampling(call):
    for name in given(call, "temperature top_p top_k"):
        if not _claude(call).sampling:
            yield f"`{name}` is deprecated for this model."
        if _thinks(call) and name == "temperature" and call.body[name] != 1:
            yield "`temperature` may only be set to 1 when thinking is enabled."
        if _thinks(call) and (name == "top_k" or (name == "top_p" and call.body[name] < 0.95)):
            yield f"`{name}` must be unset when thinking is enabled."


@rule(RELEASES)
def forced_tool(call):
    if (call.body.get("tool_choice") or {}).get("type") in ("any", "tool") and not _claude(call).forced_tools:
        yield 'tool_choice: type "tool" and "any" are not supported for this model.'


@rule(TABLE)
def prefill(call):
    if call.body["messages"][-1]["role"] == "assistant" and not _claude(call).prefill:
        yield "This model does not support assistant message prefill."


@rule(f"NousResearch/hermes-agent#68633; {QUOTED}")
def blank_text(call):
    for at, message in enumerate(call.body["messages"]):
        if not message["content"]:
            yield f"messages.{at}: all messages must have non-empty content"
        if any(part["type"] == "text" and not part["text"].strip() for part in parts(message["content"])):
            yield "messages: text content blocks must contain non-whitespace text"


def _signature(call, thought, before):
    """It covers the thought and, on a release that binds its thinking, the prompt that led to it."""
    return digest(thought, before[-1].prefix if _claude(call).binds_thinking else None)


@rule(f"{SDK}types/thinking_block_param.py; {RELEASES}, ThinkingBinding")
def signatures(call):
    prompt = cache.blocks(call.body)
    for at, message in sent(call, "assistant"):
        before = [block for block in prompt if block.message is None or block.message < at]
        for index, part in enumerate(parts(message["content"])):
            if part["type"] == "thinking" and part.get("signature") != _signature(
                call, part["thinking"], before
            ):
                yield f"messages.{at}.content.{index}: Invalid `signature` in `thinking` block"


@rule(f"{SDK}lib/_parse/_transform.py; lfnovo/esperanto#273; {QUOTED}")
def schema(call):
    bounds = """exclusiveMaximum exclusiveMinimum maximum minimum multipleOf maxLength minLength maxItems uniqueItems
        propertyNames oneOf"""
    roots = [("output_config.format.schema", (_output(call).get("format") or {}).get("schema"))]
    roots += [
        ("tools", tool.get("input_schema")) for tool in call.body.get("tools") or [] if tool.get("strict")
    ]
    for place, root in roots:
        for node in subschemas(root):
            opening = f"{place}: For '{node.get('type')}' type,"
            if node.get("type") == "object" and node.get("additionalProperties") is not False:
                yield f"{opening} 'additionalProperties' must be explicitly set to false"
            if found := [name for name in bounds.split() if name in node]:
                yield f"{opening} properties {', '.join(found)} are not supported"
            if node.get("minItems", 0) > 1:
                yield f"{opening} 'minItems' values other than 0 or 1 are not supported"


@rule(cache.GUIDE)
def cache_marks(call):
    yield from cache.bad_marks(call.body)


class Billed(Profile):
    def __init__(self, **options):
        super().__init__(**options)
        self._cache = cache.Cache()

    def charge(self, body, reply):
        """Counts the input from the request and the output from the script. Returns the charge and its cost."""
        name = release(body["model"])
        charge = self._cache.charge(body, MODELS[name].cache_minimum)
        cost, uncached = charge.dollars(name, (reply.usage or Tokens()).output)
        self.bill += cost
        self.uncached_bill += uncached
        return charge, cost


class Anthropic(Billed):
    dialects = ("messages",)
    rules = (
        *(model, unknown_keys, output_limit, thinking_type, thinking_budget, effort, sampling, forced_tool),
        *(prefill, cache_marks, blank_text, signatures, schema),
    )
    key_headers = ("x-api-key", "authorization")
    bad_key = Refusal("invalid x-api-key", 401)
    no_model = Refusal("model: {}", 404)
    id_prefix = "toolu_"

    def error(self, refusal):
        return wire.error("messages", Fault.status(refusal.status, refusal.message))[1]

    def answer(self, call, reply):
        reply = super().answer(call, reply)
        if reply.reasoning is not None and _thinks(call):
            reply.signature = _signature(call, reply.reasoning, cache.blocks(call.body))
        else:
            reply.reasoning = None
        charge, _ = self.charge(call.body, reply)
        split = {
            "ephemeral_5m_input_tokens": charge.short_write,
            "ephemeral_1h_input_tokens": charge.long_write,
        }
        reply.usage = reply.usage and charge.usage(reply.usage)
        reply.usage_extra = {"cache_creation": split, "service_tier": "standard", **reply.usage_extra}
        return reply
