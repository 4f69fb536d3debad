"""The providers that a model's name may start with, and all that differs between them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from vftui.core.text import Json

DialectName = Literal["chat", "responses", "messages"]


@dataclass(frozen=True, kw_only=True)
class Provider:
    """The defaults are those of an unknown server."""

    base_url: str | None = None
    url_var: str | None = None
    """A variable that holds the address, where each user has their own."""
    path: str = "/v1"
    """Added to such an address if it has no path."""
    hosts: str | None = None
    """Matches the host and port of a `base_url` that is this provider's. Unset, its own `base_url` does."""
    key_var: str | None = None
    dialect: DialectName = "chat"
    stream: bool | None = None
    own_names: str | None = None
    """Matches the names of its models that look as if they had another provider's prefix."""
    is_self_hosted: bool = False
    """It has no list price, and needs no key unless the variable is set."""
    price_list: str | None = None
    """Its id in genai-prices."""
    reports_cost: bool = False
    cuts_prompts: Literal["never", "maybe", "yes"] = "maybe"
    """Whether it silently drops what does not fit the context."""
    refuses: tuple[str, ...] = ()
    """Settings that are left out, unless the config gives them."""
    context_advice: str = "Raise the server's context size"

    # The rest is about Chat Completions, which each provider reads in its own way.
    output_limits: Mapping[str, Json] = field(default_factory=dict)
    """By a pattern of model names, what to send if no one set a limit, where its own would cut reasoning short."""
    renames: Mapping[str, str] = field(default_factory=dict)
    """Its own names for settings."""
    message_fields: tuple[str, ...] | None = None
    """All that an assistant message may hold, if it refuses unknown fields. Without `name`, no turn gets one."""
    reasoning: Literal["as_given", "always", "content_part"] = "as_given"
    """How earlier reasoning goes back: as it came, as `reasoning_content` even if empty, or inside the content."""
    call_id_length: int | None = None
    """If it takes only letters and digits, and exactly so many."""
    takes_developer_role: bool = True
    schema_models: str = ".*"
    """A pattern of the models that take a JSON schema. The others get it in the prompt, with JSON mode."""


UNKNOWN = Provider()
OPEN_MODEL_NAMES = r"google/(?!gemini)"
_MESSAGE = ("role", "content", "tool_calls")
_OPENAI_ONLY = ("store", "metadata", "prompt_cache_key", "safety_identifier", "verbosity")
_CODEX_ONLY = ("client_metadata",)  # Codex sends it, though it is no part of the documented API.
_NEW_LIMIT = {"max_tokens": "max_completion_tokens"}
_OLD_LIMIT = {"max_completion_tokens": "max_tokens"}

# tests/endpoint/profiles names the source of each refusal that these rows avoid.
PROVIDERS: Mapping[str, Provider] = {
    "openai": Provider(
        base_url="https://api.openai.com/v1",
        hosts=r"(\w+\.)?api\.openai\.com",
        key_var="OPENAI_API_KEY",
        dialect="responses",
        price_list="openai",
        cuts_prompts="never",
        refuses=_CODEX_ONLY,
        renames=_NEW_LIMIT,
    ),
    "azure": Provider(
        url_var="AZURE_OPENAI_ENDPOINT",
        path="/openai/v1",
        hosts=r"[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)",
        key_var="AZURE_OPENAI_API_KEY",
        dialect="responses",
        price_list="azure",
        cuts_prompts="never",
        refuses=_CODEX_ONLY,
        renames=_NEW_LIMIT,
    ),
    "anthropic": Provider(
        base_url="https://api.anthropic.com/v1",
        key_var="ANTHROPIC_API_KEY",
        dialect="messages",
        stream=True,  # It drops a silent connection long before a reply of 128,000 tokens is done.
        price_list="anthropic",
        cuts_prompts="never",
    ),
    "google": Provider(
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_var="GEMINI_API_KEY",
        price_list="google",
        cuts_prompts="never",
        refuses=(
            *_OPENAI_ONLY,
            "seed",
            "top_k",
            "frequency_penalty",
            "logit_bias",
            "logprobs",
            "top_logprobs",
        ),
    ),
    "openrouter": Provider(
        base_url="https://openrouter.ai/api/v1",
        key_var="OPENROUTER_API_KEY",
        own_names="google/|deepseek/",
        price_list="openrouter",
        reports_cost=True,
        # It may send each call to another host, whose count of the same prompt differs.
        cuts_prompts="never",
    ),
    "deepseek": Provider(
        base_url="https://api.deepseek.com/v1",
        key_var="DEEPSEEK_API_KEY",
        price_list="deepseek",
        cuts_prompts="never",
        renames=_OLD_LIMIT,
        output_limits={"": {"max_tokens": 131_072}},  # The highest of its own, which begin at 8,192.
        reasoning="always",
        takes_developer_role=False,
        schema_models="^$",
    ),
    "mistral": Provider(
        base_url="https://api.mistral.ai/v1",
        key_var="MISTRAL_API_KEY",
        price_list="mistral",
        cuts_prompts="never",
        renames={**_OLD_LIMIT, "seed": "random_seed"},
        output_limits={"glm": {"max_tokens": 32_768}},
        refuses=(*_OPENAI_ONLY, "stream_options", "user", "logit_bias"),
        message_fields=(*_MESSAGE, "prefix"),
        reasoning="content_part",
        call_id_length=9,
        takes_developer_role=False,
    ),
    "groq": Provider(
        base_url="https://api.groq.com/openai/v1",
        key_var="GROQ_API_KEY",
        price_list="groq",
        cuts_prompts="never",
        output_limits={"gpt-oss": {"max_tokens": 65_536}, "qwen": {"max_tokens": 16_384}},
        refuses=(*_OPENAI_ONLY, "top_k", "logit_bias", "logprobs", "top_logprobs"),
        message_fields=(*_MESSAGE, "name", "reasoning"),
        schema_models="gpt-oss|kimi|llama-4",
    ),
    "together": Provider(
        base_url="https://api.together.xyz/v1",
        hosts=r"api\.together\.(xyz|ai)",
        key_var="TOGETHER_API_KEY",
        own_names=OPEN_MODEL_NAMES,
        price_list="together",
        cuts_prompts="never",
        # The second key lowers the limit to what the context has room for.
        output_limits={"": {"max_tokens": 32_768, "context_length_exceeded_behavior": "truncate"}},
        renames=_OLD_LIMIT,
    ),
    "xai": Provider(
        base_url="https://api.x.ai/v1",
        key_var="XAI_API_KEY",
        price_list="x-ai",
        cuts_prompts="never",
        refuses=("presence_penalty", "frequency_penalty", "stop"),
    ),
    "vllm": Provider(
        base_url="http://127.0.0.1:8000/v1",
        url_var="VLLM_BASE_URL",
        hosts="",  # Many other servers use its port.
        key_var="VLLM_API_KEY",
        own_names=OPEN_MODEL_NAMES,
        is_self_hosted=True,
        cuts_prompts="never",
    ),
    "ollama": Provider(
        base_url="http://127.0.0.1:11434/v1",
        hosts=r".*:11434",
        is_self_hosted=True,
        cuts_prompts="yes",
        context_advice="Start Ollama with a larger OLLAMA_CONTEXT_LENGTH",
        renames=_OLD_LIMIT,
    ),
}


def provider_at(url: str) -> str | None:
    """The name of the provider whose address this is."""
    host = urlsplit(url).netloc.lower()
    for name, provider in PROVIDERS.items():
        own = re.escape(urlsplit(provider.base_url or "").netloc)
        if re.fullmatch(own if provider.hosts is None else provider.hosts, host):
            return name
    return None
