"""Follows the values that tools make up anew each time, such as ids and temporary names, through a replay."""

import re
from collections.abc import Callable
from typing import TypeVar, cast

from vftui.core.messages import Message, TextContentPart, calls_of
from vftui.core.text import Json

M = TypeVar("M", bound=Message)

# The ids that Codex and Claude Code give to a command or a subagent that is still running.
_SESSION = re.compile(r"(?:Process running with session ID |in background with ID: |agentId: )(\w{4,40})")
_WORD = re.compile(r"\w{4,}")
# It has a digit, or is a name from `mktemp` or Python's `tempfile`.
_MADE_UP = re.compile(r".*\d|tmp\w{6}|\w+[A-Z]\w*[A-Z]")


class GeneratedValues:
    """Notes how results differ from the recorded ones, to tell whether a recorded reply still means the same."""

    def __init__(self) -> None:
        self._sessions: dict[str, str] = {}
        self._replaced: set[str] = set()
        self._seen: set[str] = set()

    def note(self, text: str) -> None:
        """Note a text of this attempt's conversation. No value in it is out of date."""
        self._seen.update(_values(text))

    def compare(self, recorded: str, text: str) -> None:
        """Note the values of a recorded result that this attempt's has others in place of."""
        sessions = _SESSION.findall(recorded)
        self._sessions.update(zip(sessions, _SESSION.findall(text), strict=False))
        self._seen.update(sessions)  # One that has no successor has ended sooner, and is only waited for.
        forms = set(map(_form, _lines(text)))
        for line in _lines(recorded):
            if _form(line) in forms:
                self._replaced.update(_values(line))

    def out_of_date(self, text: str) -> str | None:
        """A value that the text took from a recorded result, and that this attempt has never shown."""
        return min(_values(text) & self._replaced - self._seen, default=None)

    def with_new_sessions(self, reply: M) -> M:
        """The reply, with the ids that this attempt's commands have been given."""
        if not (self._sessions and calls_of(reply)):
            return reply
        return edited(reply, lambda text: _WORD.sub(lambda word: self._sessions.get(word[0], word[0]), text))


def edited(message: M, edit: Callable[[str], str]) -> M:
    """A message with its text and its calls' arguments edited. Reasoning is signed, and so stays as it is."""
    content, changes = message.content, Json()
    if isinstance(content, str):
        changes["content"] = edit(content)
    elif content:
        changes["content"] = [
            TextContentPart(text=edit(part.text)) if isinstance(part, TextContentPart) else part
            for part in content
        ]
    if calls := calls_of(message):
        changes["tool_calls"] = [
            each.model_copy(update={"arguments": edit(each.arguments)}) for each in calls
        ]
    is_same = all(getattr(message, name) == value for name, value in changes.items())
    return message if is_same else cast(M, message.model_copy(update=changes))


def _lines(text: str) -> list[str]:
    """Split a text into lines, also at the escaped line ends of a result that an agent has wrapped in JSON."""
    return text.replace("\\t", "\t").replace("\\n", "\n").splitlines()


def _values(text: str) -> set[str]:
    words = {word for line in _lines(text) for word in _WORD.findall(line)}
    return {word for word in words if len(word) <= 128 and _MADE_UP.match(word)}


def _form(line: str) -> str:
    """Return a line without its words, since a made-up value may by chance look like any word."""
    return " ".join(re.sub(r"[^\W_]+", "w", line.replace("_", "w")).split())
