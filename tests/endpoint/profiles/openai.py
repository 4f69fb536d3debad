"""OpenAI, and Azure's /openai/v1 API with deployments that are named after their models."""

import re

from tests.endpoint.profiles.base import (
    INSPECT,
    QUOTED,
    Profile,
    Refusal,
    beyond,
    digest,
    given,
    rule,
    subschemas,
    tables,
)

SDK = "openai/openai-python, types/"
_SHARED = """model stream stream_options metadata moderation parallel_tool_calls prompt_cache_key prompt_cache_options
    prompt_cache_retention safety_identifier service_tier store temperature tool_choice tools top_logprobs top_p user"""
_KEYS = {
    "chat": f"""{_SHARED} messages audio frequency_penalty function_call functions logit_bias logprobs max_tokens n seed
        max_completion_tokens modalities prediction presence_penalty reasoning_effort response_format stop verbosity
        web_search_options""",
    "responses": f"""{_SHARED} input instructions include background context_management conversation max_output_tokens
        max_tool_calls previous_response_id prompt reasoning text truncation""",
}
_SEALED = "reasoning.encrypted_content"


def _version(call):
    found = re.match(r"gpt-(\d+)(?:\.(\d+))?", call.model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def _always_reasons(call):
    return _version(call) == (5, 0) or re.match(r"o\d|gpt-6(\.\d)?-astra|gpt-6\.[12]-sol", call.model)


def _can_reason(call):
    return _always_reasons(call) or _version(call) >= (5, 0)


def _effort(call):
    return call.body.get("reasoning_effort") or (call.body.get("reasoning") or {}).get("effort")


def _reasons(call):
    return _always_reasons(call) or (_effort(call) != "none" if _effort(call) else _version(call) >= (5, 5))


def _items(call):
    return [] if isinstance(call.body["input"], str) else call.body["input"]


def _unsupported(name, advice=""):
    message = f"Unsupported parameter: '{name}' is not supported with this model.{advice}"
    return Refusal(message, param=name, code="unsupported_parameter")


@rule(f"{SDK}responses/response_create_params.py and chat/completion_create_params.py")
def unknown_keys(call):
    for name in beyond(call.body, _KEYS[call.dialect]):
        yield Refusal(f"Unknown parameter: '{name}'.", param=name, code="unknown_parameter")


@rule("BerriAI/litellm#13432", "chat")
def limit_name(call):
    if "max_tokens" in call.body and _can_reason(call):
        yield _unsupported("max_tokens", " Use 'max_completion_tokens' instead.")


@rule("BerriAI/litellm#34569; openai/openai-openapi#541", "chat")
def tools_on_chat(call):
    effort = _effort(call) or ("medium" if _version(call) >= (5, 6) else "none")
    if call.tools and _version(call) >= (5, 4) and effort != "none":
        yield Refusal(
            f"Function tools with reasoning_effort are not supported for {call.model} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
            param="reasoning_effort",
        )


@rule(INSPECT + "_openai_responses.py, reasons_at_effort")
def sampling(call):
    for name in given(call, "temperature top_p logprobs top_logprobs") if _reasons(call) else ():
        if name in ("logprobs", "top_logprobs") or call.body[name] != 1:
            yield _unsupported(name)


@rule(INSPECT + "_providers/openai_completions.py, and always_reasons_model")
def effort(call):
    name = "reasoning_effort" if call.dialect == "chat" else "reasoning.effort"
    if _effort(call) and not _can_reason(call):
        yield _unsupported(name)
    if _effort(call) == "none" and _always_reasons(call):
        message = f"Unsupported value: 'none' is not supported with the '{call.model}' model."
        yield Refusal(message, param=name, code="unsupported_value")


@rule(QUOTED, "responses")
def least_limit(call):
    if (asked := call.body.get("max_output_tokens")) is not None and asked < 16:
        message = f"integer below minimum value. Expected a value >= 16, but got {asked} instead."
        yield Refusal(
            f"Invalid 'max_output_tokens': {message}", 400, "max_output_tokens", "integer_below_min_value"
        )


@rule(QUOTED, "responses")
def nothing_to_encrypt(call):
    if _SEALED in (call.body.get("include") or ()) and not _can_reason(call):
        yield Refusal("Encrypted content is not supported with this model.", param="include")


@rule(f"{SDK}responses/response_reasoning_item.py; {QUOTED}", "responses")
def unstored_reasoning(call):
    for item in _items(call) if call.body.get("store") is False else ():
        if item.get("type") == "reasoning" and item.get("id") and not item.get("encrypted_content"):
            message = f"Item with id '{item['id']}' not found. Items are not persisted when `store` is set to false."
            yield Refusal(message, 404, "input")


@rule(INSPECT + "_openai_responses.py, replays_reasoning_text", "responses")
def reasoning_text(call):
    for at, item in enumerate(_items(call)):
        if item.get("type") == "reasoning" and item.get("content"):
            yield Refusal(f"Invalid 'input[{at}].content': array too long.", param=f"input[{at}].content")


@rule(
    f"{SDK}../lib/_pydantic.py; jamesrochabrun/SwiftOpenAI#151. "
    "That Responses is strict unless told otherwise rests only on the word of public clients."
)
def strict_schema(call):
    if call.dialect == "chat":
        place, form = "response_format", (call.body.get("response_format") or {}).get("json_schema") or {}
    else:
        place, form = "text.format", {"strict": True, **((call.body.get("text") or {}).get("format") or {})}
    if "schema" in form and "name" not in form:
        yield Refusal(f"Missing required parameter: '{place}.name'.", param=f"{place}.name")
    tools = [tool.get("function", tool) for tool in call.body.get("tools") or []]
    for holder in filter(lambda holder: holder.get("strict"), (form, *tools)):
        opening = f"Invalid schema for {'response_format' if holder is form else 'function'} '{holder.get('name')}':"
        for node in subschemas(holder.get("schema") or holder.get("parameters")):
            if node.get("type") == "object" and node.get("additionalProperties") is not False:
                yield f"{opening} 'additionalProperties' is required to be supplied and to be false."
            if node.get("properties", {}).keys() - set(node.get("required", ())):
                yield f"{opening} 'required' is required to be supplied and to include every key in properties."
            if "$ref" in node and len(node) > 1:
                yield f"{opening} $ref cannot have keywords {beyond(node, '$ref')}."


class OpenAI(Profile):
    dialects = ("chat", "responses")
    rules = (
        *(unknown_keys, limit_name, tools_on_chat, sampling, effort, least_limit, nothing_to_encrypt),
        *(unstored_reasoning, reasoning_text, strict_schema),
    )
    limit_names = ("max_output_tokens", *Profile.limit_names)

    def answer(self, call, reply):
        """Chat never shows reasoning. Responses seals it, and adds a summary when one is asked for."""
        reply = super().answer(call, reply)
        if reply.reasoning is not None and call.dialect == "responses" and _reasons(call):
            reply.signature = digest(reply.reasoning)
        if not (reply.signature and (call.body.get("reasoning") or {}).get("summary")):
            reply.reasoning = None
        tier = call.body.get("service_tier")
        reply.top = {"service_tier": "default" if tier in (None, "auto") else tier, **reply.top}
        return reply


class Azure(OpenAI):
    key_headers = ("api-key", "authorization")
    bad_key = Refusal("Access denied due to invalid subscription key or wrong API endpoint.", 401, code="401")
    no_model = Refusal("The API deployment for this resource does not exist.", 404, code="DeploymentNotFound")

    def restyle(self, call, reply, payload):
        """Only OpenAI is known to seal reasoning unasked, so this follows the SDK's account of `include`."""
        if _SEALED not in (call.body.get("include") or ()):
            for table in list(tables(payload)):
                table.pop("encrypted_content", None)
