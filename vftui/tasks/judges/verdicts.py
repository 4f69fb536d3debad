"""Reads a verdict out of a judge's reply. Anything ambiguous is refused, never guessed."""

import re
from collections.abc import Sequence

from vftui.tasks.answers.reader import without_thinking
from vftui.tasks.answers.spelling import fold

_NAME = r"(?<![a-z])(?:verdict|judge?ment|grade|decision)"
_LABEL = rf"{_NAME}\s*(?:[:=→]|->)|<verdict>|verdict is\b|^[ \t]*verdict[ \t]*$"
_PHRASE = rf"{_NAME}(?:\s+is\b|\s+[-—–])"
_ENDING = r"(?:final )?(?:answer|result|conclusion)"
_QUALIFIES = r"\b(?:but|however|although|though|yet|except)\b"
_BOX = r"\\boxed\{"
_DECORATION = r"(?:\\(?:boxed|text\w*)\{|\W){0,20}?"
# A choice counts only where a clause ends with it: not in "no doubt", "yes/no" or "no-brainer".
_ENDS = r"(?=[ \t]*(?:$|[.,;:!)\]}<(—–]|- ))"
_ENDS_AFTER_A_LABEL = (
    r"(?=[ \t]*(?:$|[^\w\s/|?+-]|- )| (?:the|it|its|this|that|they|their|both|because|since|as)\b)"
)


def read_choice(text: str, choices: Sequence[str]) -> str:
    """The choice that the reply labels as its verdict. With no label at all, it is one in a box, or else one that
    stands alone as a sentence."""
    text = re.sub(r"[*`\"'#]|(?<!\w)_+|_+(?!\w)", "", fold(without_thinking(text)))
    spelled = {fold(choice).casefold(): choice for choice in choices}
    option = f"({'|'.join(map(re.escape, sorted(spelled, key=len, reverse=True)))})"
    patterns = [rf"(?:{_LABEL}|{_PHRASE}){_DECORATION}{option}{_ENDS_AFTER_A_LABEL}"]
    # Prose never stands in for a label that cannot be read: "Yes, it is clear. Verdict: Incorrect".
    if not re.search(_LABEL, text, re.IGNORECASE | re.MULTILINE):
        alone = rf"(?:^|[.!?] )[ \t(\[]*(?:{_ENDING}\s*:\s*)?{option}[)\]]*[ \t]*(?:$|[.!])"
        # "Yes, but ..." is no verdict.
        opening = rf"\A\s*{option}{_ENDS}(?![\s\S]*{_QUALIFIES})"
        patterns += [rf"{_BOX}(?:\\text\w*\{{)?\s*{option}{_ENDS}", rf"{alone}|{opening}"]
    for pattern in patterns:
        matches = re.finditer(pattern, text, re.IGNORECASE | re.MULTILINE)
        found = {spelled[match[match.lastindex or 1].casefold()] for match in matches}
        if len(found) > 1:
            raise ValueError(f"it gives more than one verdict: {' and '.join(sorted(found))}")
        if found:
            return found.pop()
    raise ValueError(f"it gives no verdict of {' or '.join(choices)}")
