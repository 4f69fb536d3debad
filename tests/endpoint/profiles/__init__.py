"""Strict profiles: each makes the scripted endpoint refuse and answer as one provider does.

They were written from the source that stands beside each rule. None was compared with a live service.
Where a source gives a rule without the error's words, the words are ours. The answers to a bad key and an
unknown model follow what public clients quote, and some of their words are from memory.
"""

from tests.endpoint.profiles.anthropic import Anthropic
from tests.endpoint.profiles.base import Profile, Refusal
from tests.endpoint.profiles.hosted import XAI, DeepSeek, Google, Groq, Mistral, Together
from tests.endpoint.profiles.openai import Azure, OpenAI
from tests.endpoint.profiles.openrouter import OpenRouter
from tests.endpoint.profiles.self_hosted import VLLM, Ollama

_KINDS = (OpenAI, Azure, Anthropic, OpenRouter, Google, DeepSeek, Mistral, Groq, Together, XAI, VLLM, Ollama)
PROFILES = {kind.__name__.lower(): kind for kind in _KINDS}

__all__ = ["PROFILES", "Profile", "Refusal"]
