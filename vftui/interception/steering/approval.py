"""Which tool calls need the user's approval, and what the model is told of a denial."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from vftui.core.errors import HarnessError
from vftui.core.messages import Tool, ToolCall, ToolMessage
from vftui.core.secrets import redact
from vftui.core.text import Json, digest, well_formed

# Every name under which a known agent runs commands.
_SHELL_TOOLS = ("bash", "shell", "shell_command", "local_shell", "exec", "exec_command", "write_stdin")


def needs_approval(tool: str, approve: Sequence[str]) -> bool:
    """Whether `approve` names a tool. An agent may put a server's name before a tool's, as in `mcp__mail__send`."""
    names = {tool.lower(), tool.lower().rpartition("__")[2]}
    names |= set() if names.isdisjoint(_SHELL_TOOLS) else {"bash"}
    return any(fnmatchcase(name, pattern.lower()) for name in names for pattern in approve)


def check_names(approve: Sequence[str], tools: Sequence[Tool]) -> None:
    """Refuse a misspelt name, which would let every call of that tool through."""
    for name in approve:
        if "*" not in name and not any(needs_approval(tool.name, [name]) for tool in tools):
            raise HarnessError(
                f"approve names '{name}', but the agent's tools are {', '.join(tool.name for tool in tools)}. "
                f"Name one of them, or write '{name}*' for a tool that only some tasks have"
            )


def identity(call: ToolCall) -> Json:
    """What identifies a call in a decision. Some servers give every call the same id, so its content counts too."""
    content = digest(redact(well_formed(call.arguments)).encode()).hex()  # As it is stored.
    return {"call": call.id, "tool": call.name, "arguments": content}


def denial(calls: Sequence[ToolCall], denied: ToolCall, reason: str) -> list[ToolMessage]:
    """A result for each call of a reply that is withheld. The others may count on the denied one, so none runs."""
    refusal = "The user denied this call, and it was not run." + (reason and f" Reason: {reason}")
    skipped = "This call was not run, because the user denied another call in the same reply."
    return [
        ToolMessage(tool_call_id=call.id, content=refusal if call is denied else skipped, name=call.name)
        for call in calls
    ]
