"""Reads an answer out of what a model said or left behind."""

import re
from collections.abc import Sequence
from typing import Any

from vftui.core.trace import Trace
from vftui.runtimes.base import Runtime
from vftui.tasks.answers.reader import extract_boxed_answer, without_thinking
from vftui.tasks.answers.spelling import fold

_LABEL = re.compile(r"^[^\S\n]*(?:final\s+)?(?:verdict|answer|judgment)", re.I | re.M)


def parse_judge_choice(content: str | None, choices: Sequence[str] = ("A", "B", "C")) -> str | None:
    """The choice that a judge made, outside its thinking and in any case; None if it names none.

    Only the last box is read, if there is one. The choice is the first after a line that opens with
    "Verdict", "Answer" or "Judgment", or without such a line, the last.
    """
    if not choices or not all(choices):
        raise ValueError(f"choices must be one or more words, but is {choices!r}")
    said = fold(without_thinking(content or ""))
    said = extract_boxed_answer(said, strict=True).strip() or said
    # Longest first, or "A+" would be read as "A".
    ordered = sorted(choices, key=len, reverse=True)
    groups = "|".join(f"({re.escape(choice)})" for choice in ordered)
    label = _LABEL.search(said)
    named = list(re.finditer(rf"(?<!\w)(?:{groups})(?!\w)", said[label.end() if label else 0 :], re.I))
    if not named:
        return None
    return ordered[(named[0 if label else -1].lastindex or 1) - 1]


async def read_answer_file_or_last_reply(runtime: Runtime[Any], path: str, trace: Trace[Any, Any]) -> str:
    """The file's text, trimmed, or the last reply if the agent left nothing there.

    A runtime that has failed raises SandboxError: the answer is then unknown, which is not a wrong answer.
    """
    try:
        written = await runtime.read(path)
    except OSError:
        return trace.last_reply
    return written.decode(errors="replace").strip() or trace.last_reply
