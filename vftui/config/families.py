"""What differs between families of models, whoever serves them. A model's name picks its row."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Family:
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
