"""Tells a program that a scorer needs and the runtime lacks from one that the model was to provide, or misnamed.

The first would fail every answer, so it is an error. The second is scored.
"""

import posixpath
import re
from collections import deque
from collections.abc import Sequence

from vftui.core.text import to_json
from vftui.runtimes.base import ProgramResult, Runtime

_NOT_FOUND = 127
_LAST_CHARS = 4000
_MOST_SCRIPTS = 100
_MOST_SCRIPT_BYTES = 1 << 18
# As the runtimes, the shells, `env` and `timeout` say it.
_MISSING = re.compile(r"""([\w./+-]+)['’"]?: (?:(?:command )?not found|No such file or directory)$""", re.M)
_LIST_PROGRAMS = 'IFS=:; for folder in $PATH; do printf "%s\\n" "$folder"/*; done'


class MissingPrograms:
    """Follows what is done in one service, so that it can say whose fault a missing program is."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._scripts: deque[str] = deque(maxlen=_MOST_SCRIPTS)
        self._before_solver: str | None = None
        """The paths of the programs that there were before the solver first used the service, if it has."""

    def note_file(self, data: bytes) -> None:
        """Remember what the setup or a scorer writes, since a scorer may run it."""
        if len(data) <= _MOST_SCRIPT_BYTES and b"\0" not in data:
            self._scripts.append(data.decode(errors="replace"))

    async def note_solver(self) -> None:
        """List the service's programs as they are before the solver first uses it."""
        if self._before_solver is None:
            self._before_solver = ""
            self._before_solver = (await self._runtime.run(["sh", "-c", _LIST_PROGRAMS], cwd="/")).stdout

    async def find(self, argv: Sequence[str], stdin: bytes | None, result: ProgramResult) -> str | None:
        """The program for want of which a scorer's command failed, unless that is the model's doing."""
        if result.exit_code != _NOT_FOUND:
            return None
        texts = [" ".join(argv), (stdin or b"")[:_MOST_SCRIPT_BYTES].decode(errors="replace"), *self._scripts]
        said = f"{result.stdout[-_LAST_CHARS:]}\n{result.stderr[-_LAST_CHARS:]}"
        for name in dict.fromkeys(_MISSING.findall(said)):
            if self._is_the_runtimes(name) and self._is_the_tasks(name, texts):
                found = await self._runtime.run(["sh", "-c", 'command -v "$1"', "sh", name], cwd="/")
                if found.exit_code:
                    return str(name)
        return None

    def _is_the_runtimes(self, name: str) -> bool:
        """Whether the runtime should have come with it, and the model has not removed it."""
        if "/" not in name:
            return f"/{name}\n" not in (self._before_solver or "")
        is_installed = name.startswith("/") and posixpath.dirname(name).endswith(("/bin", "/sbin"))
        if self._before_solver is None:
            return is_installed
        return (
            is_installed and name not in f"{self._before_solver}\n{self._runtime.placement.task.prompt_text}"
        )

    def _is_the_tasks(self, name: str, texts: Sequence[str]) -> bool:
        """Whether one of the texts calls it in words that the model did not write."""
        replies = self._runtime.placement.model_text()
        call = re.compile(rf"(?<![\w./-]){re.escape(name)}(?![\w./-])[^;&|()\n]{{0,200}}")
        return any(not _is_in(replies, words.strip()) for text in texts for words in call.findall(text))


def _is_in(replies: str, words: str) -> bool:
    """Whether the model wrote this call, in a reply or as JSON in a tool's arguments."""
    if " " in words:
        return words in replies or to_json(words).decode()[1:-1] in replies
    # One word may also be prose, or the language of a code block.
    return bool(
        re.search(
            rf"""(?:^|[;&|("']|\\n|(?<!`)`)[ \t]*{re.escape(words)}[ \t]*(?:$|[;&|)"'`\\])""", replies, re.M
        )
    )
