"""The harnesses and their configs as verifiers' code gets them, to re-export or to subclass."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from vftui.compat.overrides import RefusesOverrides
from vftui.config.plugins import HarnessConfig
from vftui.harnesses import base, bash, null
from vftui.harnesses.agents import claude_code, codex, mini_swe_agent, terminus_2
from vftui.tasks.decorators import parameters

PinnedVersion = Annotated[str, Field(pattern=r"^[\w.+-]+$")]

_TOOL_TIMEOUT_SECONDS = 600.0
# What a harness for verifiers 0.3 or later means by not setting them.
_FLAGS_WITH_DATA = ("EXECUTES_CODE", "NEEDS_CONTAINER", "SUPPORTS_MESSAGE_PROMPT")


def _is_set(cls: type, flag: str) -> bool:
    return any(flag in vars(each) for each in cls.__mro__ if each is not base.Harness)


def _takes_data(cls: type[base.AnyHarness]) -> bool:
    """Whether its own `launch` has the seven arguments of verifiers 0.3 and later."""
    names = parameters(cls.launch)
    return cls.launch is not base.Harness.launch and ("data" in names or len(names) > 7)  # With `self`.


class Harness(RefusesOverrides, base.Harness[base.ConfigT]):
    SUPPORTS_TOOL_INTERCEPTION: ClassVar[bool] = False
    """It changes nothing: the proxy gates the tool calls of every harness, so none is given a URL to ask."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if _takes_data(cls) and not issubclass(cls, _BuiltIn):
            for flag in _FLAGS_WITH_DATA:
                if not _is_set(cls, flag):
                    setattr(cls, flag, True)

    def __init__(self, config: base.ConfigT) -> None:
        # Its author's code hands the number to a program.
        if config.tool_timeout is None and _takes_data(type(self)) and not isinstance(self, _BuiltIn):
            config.tool_timeout = _TOOL_TIMEOUT_SECONDS
        super().__init__(config)


class _BuiltIn:
    """Marks a built-in harness, whose subclasses keep its flags."""

    IN_PROCESS: ClassVar[bool]

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if {"launch", "resume", "session"} & vars(cls).keys() and "IN_PROCESS" not in vars(cls):
            cls.IN_PROCESS = (
                False  # In verifiers, each of these is given an endpoint that a program can call.
            )


# A config that is written in code names its own harness.
class NullHarnessConfig(HarnessConfig):
    pass


class BashHarnessConfig(bash.BashConfig):
    id: str = "bash"


class CodexHarnessConfig(codex.CodexConfig):
    id: str = "codex"


class ClaudeCodeHarnessConfig(claude_code.ClaudeCodeConfig):
    id: str = "claude-code"


class MiniSWEAgentHarnessConfig(mini_swe_agent.MiniSWEAgentConfig):
    id: str = "mini-swe-agent"


class Terminus2HarnessConfig(terminus_2.Terminus2Config):
    id: str = "terminus-2"


class NullHarness(_BuiltIn, null.NullHarness, Harness[HarnessConfig]):
    SUPPORTS_TOOL_INTERCEPTION = True


class BashHarness(_BuiltIn, bash.BashHarness, Harness[bash.BashConfig]):
    SUPPORTS_TOOL_INTERCEPTION = True


class CodexHarness(_BuiltIn, codex.CodexHarness, Harness[codex.CodexConfig]):
    SUPPORTS_TOOL_INTERCEPTION = True


class ClaudeCodeHarness(_BuiltIn, claude_code.ClaudeCodeHarness, Harness[claude_code.ClaudeCodeConfig]):
    SUPPORTS_TOOL_INTERCEPTION = True


class MiniSWEAgentHarness(
    _BuiltIn, mini_swe_agent.MiniSWEAgentHarness, Harness[mini_swe_agent.MiniSWEAgentConfig]
):
    pass


class Terminus2Harness(_BuiltIn, terminus_2.Terminus2Harness, Harness[terminus_2.Terminus2Config]):
    pass
