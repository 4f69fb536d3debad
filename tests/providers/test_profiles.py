"""The strict profiles refuse what their providers refuse, and vftui's default settings pass on each."""

import json
from http.client import HTTPConnection

import pytest

from tests.endpoint import PROFILES, Endpoint
from tests.support import KEY

MODELS = {
    "openai": "gpt-5.6-sol",
    "azure": "gpt-5.6-sol",
    "anthropic": "claude-opus-5-5",
    "openrouter": "anthropic/claude-opus-5.5",
    "google": "gemini-3.5-flash",
    "deepseek": "deepseek-v4-pro",
    "mistral": "magistral-medium-latest",
    "groq": "openai/gpt-oss-120b",
    "together": "openai/gpt-oss-120b",
    "xai": "grok-4.5",
    "vllm": "Qwen/Qwen3-8B",
    "ollama": "qwen3:8b",
}
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
MARK = {"type": "ephemeral"}
HOUR = {"type": "ephemeral", "ttl": "1h"}
HI = {"role": "user", "content": "Hi"}
TOOL = {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}
CLOSED = {"type": "object", "additionalProperties": False}


def post(ep, dialect=None, headers=None, **keys):
    """A plain request that the profile accepts, but for `keys`."""
    name = type(ep.profile).__name__.lower()
    dialect = dialect or ("messages" if name == "anthropic" else "chat")
    body = {"model": MODELS[name], "input" if dialect == "responses" else "messages": [HI]}
    body |= {"max_tokens": 4096} if dialect == "messages" else {}
    connection = HTTPConnection("127.0.0.1", ep.port)
    try:
        headers = headers or {"authorization": f"Bearer {KEY}"}
        connection.request("POST", PATHS[dialect], json.dumps(body | keys), headers)
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


def text(words, mark=None):
    return {"type": "text", "text": words} | ({"cache_control": mark} if mark else {})


def user(*content):
    return {"messages": [{"role": "user", "content": list(content)}]}


def after(**message):
    return {"messages": [HI, {"role": "assistant", **message}, HI]}


def after_call(arguments="{}", id="abcdefghi"):
    use = {"id": id, "type": "function", "function": {"name": "f", "arguments": arguments}}
    result = {"role": "tool", "tool_call_id": id, "content": "ok"}
    return {"messages": [HI, {"role": "assistant", "tool_calls": [use]}, result]}


def claude_schema(schema):
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


def responses(**keys):
    return {"dialect": "responses", **keys}


def responses_schema(schema):
    return responses(text={"format": {"type": "json_schema", "name": "n", "schema": schema}})


CHAT_SCHEMA = {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": CLOSED}}}
DEVELOPER = {"messages": [{"role": "developer", "content": "Be brief."}, HI]}
SONNET_4_5 = {"model": "claude-sonnet-4-5"}
BREACHES = {
    "openai": [
        ("unknown_keys", responses(seed=1)),
        ("limit_name", {"max_tokens": 100}),
        ("tools_on_chat", {"tools": [TOOL]}),
        ("tools_on_chat", {"model": "gpt-5.4", "tools": [TOOL], "reasoning_effort": "low"}),
        ("sampling", responses(temperature=0)),
        ("effort", {"model": "gpt-4.1", "reasoning_effort": "low"}),
        ("effort", responses(model="gpt-6-astra", reasoning={"effort": "none"})),
        ("least_limit", responses(max_output_tokens=15)),
        ("nothing_to_encrypt", responses(model="gpt-4o", include=["reasoning.encrypted_content"])),
        ("unstored_reasoning", responses(store=False, input=[{"type": "reasoning", "id": "rs_1"}])),
        ("reasoning_text", responses(input=[{"type": "reasoning", "content": [text("Hm.")]}])),
        ("strict_schema", responses_schema({"type": "object"})),
        ("strict_schema", responses_schema(CLOSED | {"properties": {"a": {"type": "string"}}})),
    ],
    "azure": [("limit_name", {"max_tokens": 100})],
    "anthropic": [
        ("route", {"dialect": "chat"}),
        ("model", {"model": "claude-nobody"}),
        ("unknown_keys", {"seed": 1}),
        ("output_limit", SONNET_4_5 | {"max_tokens": 64_001}),
        ("thinking_type", {"thinking": {"type": "disabled"}}),
        ("thinking_type", SONNET_4_5 | {"thinking": {"type": "adaptive"}}),
        ("thinking_type", {"model": "claude-opus-4-7", "thinking": {"type": "enabled"}}),
        ("thinking_budget", SONNET_4_5 | {"thinking": {"type": "enabled", "budget_tokens": 4096}}),
        ("effort", SONNET_4_5 | {"output_config": {"effort": "low"}}),
        ("effort", {"model": "claude-sonnet-4-6", "output_config": {"effort": "xhigh"}}),
        ("sampling", {"temperature": 0}),
        ("sampling", {"model": "claude-sonnet-4-6", "thinking": {"type": "adaptive"}, "temperature": 0}),
        ("forced_tool", {"tool_choice": {"type": "any"}}),
        ("prefill", {"messages": [HI, {"role": "assistant", "content": "It is"}]}),
        ("blank_text", after(content="\n\n")),
        ("signatures", after(content=[{"type": "thinking", "thinking": "Hm.", "signature": "forged"}])),
        ("schema", claude_schema({"type": "object"})),
        ("schema", claude_schema(CLOSED | {"$defs": {"N": {"type": "integer", "minimum": 0}}})),
        ("cache_marks", user(*[text("a", MARK)] * 4, text("b")) | {"cache_control": MARK}),
        ("cache_marks", user(text("", MARK))),
        ("cache_marks", user(text("a", MARK), text("b", HOUR))),
        ("cache_marks", after(content=[{"type": "thinking", "thinking": "Hm.", "cache_control": MARK}])),
    ],
    "openrouter": [
        ("cache_marks", user(*[text("a", MARK)] * 5)),
        ("signatures", after(content="a", reasoning_details=[{"type": "reasoning.text", "text": "Hm."}])),
    ],
    "google": [("google_keys", {"seed": 1}), ("thought_signatures", after_call())],
    "deepseek": [
        ("developer_role", DEVELOPER),
        ("deepseek_limit", {"max_tokens": 400_000}),
        ("json_mode_only", CHAT_SCHEMA),
        ("json_mode_only", {"response_format": {"type": "json_object"}}),
        ("forced_tool", {"tools": [TOOL], "tool_choice": "required"}),
        ("reasoning_comes_back", after_call()),
    ],
    "mistral": [
        ("route", responses()),
        ("mistral_keys", {"stream_options": {"include_usage": True}}),
        ("mistral_messages", after(content="a", reasoning_content="Hm.")),
        ("mistral_messages", DEVELOPER),
        ("empty_turn", after(content="")),
        ("call_ids", after_call(id="call_1")),
    ],
    "groq": [
        ("groq_keys", {"top_k": 5}),
        ("groq_messages", after(content="a", reasoning_content="Hm.")),
        ("groq_limit", {"max_tokens": 65_537}),
        ("groq_schema", CHAT_SCHEMA | {"model": "llama-3.3-70b-versatile"}),
    ],
    "xai": [("xai_settings", {"stop": ["."]})],
    "vllm": [("vllm_arguments", after_call('{"a": '))],
    "ollama": [("ollama_arguments", after_call('{"a": '))],
}


def strict(profile, script="ok"):
    return Endpoint(script, key=KEY, profile=profile)


@pytest.mark.parametrize(
    ("name", "rule", "keys"),
    [pytest.param(name, *case, id=f"{name}-{case[0]}") for name in BREACHES for case in BREACHES[name]],
)
def test_a_rule_refuses_its_breach(name, rule, keys):
    with strict(name) as ep:
        assert post(ep)[0] == 200
        status, body = post(ep, **keys)
    [refusal] = ep.refused
    assert (refusal.rule, refusal.status, len(ep.completed)) == (rule, status, 1)
    assert json.dumps(refusal.message) in json.dumps(body)


def test_every_rule_has_a_source_and_a_breach():
    rules = {rule for kind in PROFILES.values() for rule in kind.rules}
    shown = {
        rule for name in BREACHES for rule in PROFILES[name].rules if rule.__name__ in dict(BREACHES[name])
    }
    assert shown == rules
    assert all(rule.source for rule in rules)


@pytest.mark.parametrize("name", MODELS)
def test_a_wrong_key_and_an_unknown_model_are_refused(name):
    with strict(PROFILES[name](models=[MODELS[name]])) as ep:
        post(ep, headers={"authorization": "Bearer wrong"})
        post(ep, model="nobody")
    assert [refusal.rule for refusal in ep.refused] == ["key", "model"]


def test_the_cache_reads_only_what_a_mark_within_twenty_blocks_wrote():
    long = "word " * 1000

    def counts(**keys):
        usage = post(ep, **keys)[1]["usage"]
        return usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]

    with strict("anthropic") as ep:
        assert counts(cache_control=MARK) == counts(**user(text(long))) == (0, 0)
        read, written = counts(messages=[{"role": "user", "content": long}], cache_control=MARK)
        assert (read, written // 100) == (0, 12)
        assert counts(**user(text(long))) == (0, 0)
        assert counts(**user(text(long), *[text("a")] * 18, text("b", MARK)))[0] == written
        assert counts(**user(text(long), *[text("c")] * 19, text("d", MARK)))[0] == 0
        assert counts(**user(text(long, MARK)), system="Be brief.")[0] == 0


def test_each_lifetime_of_the_cache_has_its_price():
    request = user(text("a" * 3974, HOUR), text("b" * 7974, MARK), text("c" * 374))
    with strict("anthropic") as ep:
        usage = post(ep, **request)[1]["usage"]
        post(ep, **request)
    assert usage["cache_creation"] == {"ephemeral_1h_input_tokens": 1001, "ephemeral_5m_input_tokens": 2001}
    assert ep.bill == pytest.approx((1001 * 8 + 2001 * 5 + 3002 * 0.2 + 2 * (101 * 4 + 10 * 20)) / 1e6)
    assert ep.uncached_bill == pytest.approx(2 * (3103 * 4 + 10 * 20) / 1e6)


@pytest.mark.parametrize(("sizes", "seen"), [([40, 40], 88), ([40, 40, 30], 78), ([500], 52)])
def test_ollama_counts_only_what_it_kept(sizes, seen):
    with strict(PROFILES["ollama"](context=100)) as ep:
        status, body = post(ep, messages=[{"role": "user", "content": "word" * size} for size in sizes])
    assert (status, body["usage"]["prompt_tokens"]) == (200, seen)
    assert bool(ep.profile.truncated) == (sum(sizes) > 100)
