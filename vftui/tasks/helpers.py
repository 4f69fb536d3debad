"""Helpers for authors: read an answer from a reply or a file, score a program's output, put an image in a prompt."""

import base64
import io
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from vftui.core.traces.trace import Trace
from vftui.runtimes.base import Runtime

_LABEL = re.compile(r"^[^\S\n]*(?:final\s+)?(?:verdict|answer|judgment)", re.I | re.M)

_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
# A summary line for skipped tests has "[count]" where the others have a node id.
_SUMMARY_LINE = re.compile(r"(PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)\s+([^\s\[].*)")
_BRACKET_OR_DASH = re.compile(r"[\[\]]| (?=- )")


def parse_judge_choice(content: str | None, choices: Sequence[str] = ("A", "B", "C")) -> str | None:
    """The choice that a judge made, outside its thinking and in any case; None if it names none.

    Only the last box is read, if there is one. The choice is the first after a line that opens with
    "Verdict", "Answer" or "Judgment", or without such a line, the last.
    """
    # Slow to import, and every taskset for verifiers loads this module.
    from vftui.tasks.answers.reader import extract_boxed_answer, without_thinking
    from vftui.tasks.answers.spelling import fold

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


def image_data_url(image: Any) -> str:
    """A Pillow image as a PNG data URL, for `ImageUrlSource(url=...)`."""
    with io.BytesIO() as png:
        image.save(png, format="PNG")
        return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode("ascii")


def compare_stdout_results(exec_stdout: str, expected: str, *, tolerance: float = 1e-3) -> bool:
    """Whether the two hold the same words. Outputs of numbers alone may differ by `tolerance` in each."""
    given, wanted = exec_stdout.split(), expected.split()
    if given == wanted or len(given) != len(wanted):
        return given == wanted
    allowed = Decimal(str(tolerance))
    try:
        # Decimal, because floats would take two large integers for the same one.
        return all(abs(Decimal(a) - Decimal(b)) <= allowed for a, b in zip(given, wanted, strict=True))
    except ArithmeticError:  # A word, a NaN, or an exponent out of range.
        return False


def parse_pytest_outcomes(output: str | None) -> dict[str, str]:
    """Each test's outcome by its node id, from the summary that `pytest -rA` prints."""
    lines = (_SUMMARY_LINE.fullmatch(line.strip()) for line in _COLOUR.sub("", output or "").splitlines())
    return {
        rest if outcome in ("PASSED", "SKIPPED") else _before_reason(rest): outcome
        for outcome, rest in (line.groups() for line in lines if line)
    }


def _before_reason(text: str) -> str:
    """A summary line's node id, without the " - reason" after it. A test's parameters may hold " - " too."""
    depth = 0
    for mark in _BRACKET_OR_DASH.finditer(text):
        if mark[0] == " " and depth == 0:
            return text[: mark.start()].rstrip()
        depth += {"[": 1, "]": -1}.get(mark[0], 0)
    return text
