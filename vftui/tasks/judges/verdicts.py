"""Reads a verdict out of a judge's reply. Anything ambiguous is refused, never guessed."""

import re
import unicodedata
from collections.abc import Sequence

_LABEL = r"(?:(?:verdict|judge?ment|grade|decision)(?:\s+is\b|\s*[:=]|\s+-)|\\boxed\{(?:\\text\{)?|<verdict>)"
# A choice counts only where a clause ends with it: not in "no doubt", "yes/no" or "no-brainer".
_ENDS = r"(?=[ \t]*(?:$|[.,;:!)\]}<(—–]|- ))"


def read_choice(text: str, choices: Sequence[str]) -> str:
    """The choice that the reply labels as its verdict; without a label, one that stands alone as a sentence."""
    text = re.sub(r"[*`\"'“”‘’#]|(?<!\w)_+|_+(?!\w)", "", _visible(text))
    spelled = {choice.casefold(): choice for choice in choices}
    option = f"({'|'.join(map(re.escape, sorted(choices, key=len, reverse=True)))})"
    labelled = rf"(?<![a-z]){_LABEL}[\s:(\[]*{option}{_ENDS}"
    alone = rf"(?:^|[.!?] )[ \t(\[]*(?:(?:final )?answer\s*:\s*)?{option}[)\]]*[ \t]*(?:$|[.!])|\A\s*{option}{_ENDS}"
    for pattern in (labelled, alone):
        matches = re.finditer(pattern, text, re.IGNORECASE | re.MULTILINE)
        found = {spelled[match[match.lastindex or 1].casefold()] for match in matches}
        if len(found) > 1:
            raise ValueError(f"it gives more than one verdict: {' and '.join(sorted(found))}")
        if found:
            return found.pop()
    raise ValueError(f"it gives no verdict of {' or '.join(choices)}")


def _visible(text: str) -> str:
    """Without thinking, and without characters of no width."""
    text = text.rpartition("</think>")[2].partition("<think>")[0].replace("\r\n", "\n")
    return text if text.isascii() else "".join(char for char in text if unicodedata.category(char) != "Cf")
