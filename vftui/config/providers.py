"""All that differs between providers, and between families of models. A model's name picks its row in each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal
from urllib.parse import urlsplit

from vftui.core.text import Json

DialectName = Literal["chat", "responses", "messages"]
ROUTES: dict[str, str] = {"chat": "/chat/completions", "responses": "/responses", "messages": "/messages"}
"""Each dialect's path, below an endpoint's base URL."""


@dataclass(frozen=True, kw_only=True)
class Provider:
    """What one provider's API needs and refuses. The defaults are those of an unknown server."""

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


@dataclass(frozen=True, kw_only=True)
class Family:
    """What a family of models needs and refuses, whoever serves it."""

    output_limit: int = 32_000
    """Sent where the dialect needs a limit and no one set one. It is the model's own, if that is known."""
    thinking: Literal["never", "budget", "adaptive"] = "adaptive"
    """Whether it thinks, and how Messages turns that on."""
    thinking_off: str | None = "disabled"
    """The `thinking.type` that turns it off. None if it always thinks."""
    fixed_sampling: Literal["never", "while_thinking", "always"] = "never"
    """When it refuses `temperature` and the like."""
    needs_cache_marks: bool = False
    cache_rates: tuple[float, float] = (1.0, 1.0)
    """What reading and writing its cache cost beside plain input, for a price that does not say."""
    needs_closed_schemas: bool = False
    tools_need_responses: bool = False
    needs_reply_after_results: bool = False
    """Its chat format lets no user's message follow a tool's result."""
    is_proprietary: bool = False
    """Only its maker runs it, who refuses a prompt that is too long and never cuts it."""


_CLAUDE = Family(
    output_limit=64_000,
    fixed_sampling="while_thinking",
    needs_cache_marks=True,
    cache_rates=(0.1, 1.25),
    needs_closed_schemas=True,
    is_proprietary=True,
)
_CLAUDE_4_7 = replace(_CLAUDE, output_limit=128_000, fixed_sampling="always")
_GPT = Family(fixed_sampling="always", tools_need_responses=True, is_proprietary=True)
# No further part of a version follows, though a date may.
_END = r"(?!-?\d(?!\d))"

# The first match wins. Names are in lower case, with a dash for each dot. The rows for Claude follow Anthropic's
# model overview and migration guide, and those for GPT follow OpenAI's guide to reasoning models.
_FAMILIES = {
    r"(mis|mix|minis|magis|devs|codes|pix)tral": Family(needs_reply_after_results=True),
    r"qwen|llama|gemma|glm|distill": Family(),  # Such a model may be named after the one that taught it.
    r"claude-3-7": replace(_CLAUDE, thinking="budget"),
    r"claude-3-5": replace(_CLAUDE, output_limit=8192, thinking="never"),
    r"claude-3": replace(_CLAUDE, output_limit=4096, thinking="never"),
    rf"claude-opus-4(-[01])?{_END}|claude-4": replace(_CLAUDE, output_limit=32_000, thinking="budget"),
    rf"claude-[a-z]+-4(-[0-5])?{_END}": replace(_CLAUDE, thinking="budget"),
    r"claude-[a-z]+-4-6": replace(_CLAUDE, output_limit=128_000),
    rf"claude-([a-z]+-4|haiku-5|(opus|sonnet)-5(-[0-4])?{_END})": _CLAUDE_4_7,
    r"claude-sonnet-5": replace(_CLAUDE_4_7, thinking_off="between_tools"),
    r"claude-[a-z]+-[5-9]": replace(_CLAUDE_4_7, thinking_off=None),
    r"claude": _CLAUDE,
    r"(^|[/:])(chatgpt|gpt-[34]|gpt-([\d-]+-)?chat)": Family(thinking="never", is_proprietary=True),
    r"(^|[/:])gpt-5-[1-4](?!\d)": replace(_GPT, fixed_sampling="while_thinking"),
    r"(^|[/:])(gpt-[5-9]|o[1-9]($|-))": _GPT,
}


@lru_cache(maxsize=256)
def family_of(model: str) -> Family:
    name = model.lower().replace(".", "-")
    return next((family for pattern, family in _FAMILIES.items() if re.search(pattern, name)), Family())
