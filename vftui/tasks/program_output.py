"""Scores what a program printed."""

import re
from decimal import Decimal

_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
# A summary line for skipped tests has "[count]" where the others have a node id.
_SUMMARY_LINE = re.compile(r"(PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)\s+([^\s\[].*)")
_BRACKET_OR_DASH = re.compile(r"[\[\]]| (?=- )")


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
    """pytest puts " - " before the reason, but a test's parameters may hold that too."""
    depth = 0
    for mark in _BRACKET_OR_DASH.finditer(text):
        if mark[0] == " " and depth == 0:
            return text[: mark.start()].rstrip()
        depth += {"[": 1, "]": -1}.get(mark[0], 0)
    return text
