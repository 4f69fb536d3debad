"""Finds the answer that a reply commits to."""

import re

_BOX = re.compile(r"\\boxed\s*\{")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_THINK_OPEN = re.compile(r"<think(?:ing)?>", re.IGNORECASE)
_THINK_CLOSE = re.compile(r"</think(?:ing)?>", re.IGNORECASE)


def without_thinking(reply: str) -> str:
    """What follows the last think block; nothing, if the model never stopped thinking."""
    said = _THINK_CLOSE.split(reply)[-1]
    return "" if _THINK_OPEN.search(said) else said.strip()


def extract_boxed_answer(text: str, strict: bool = False) -> str:
    """The inside of the last `\\boxed{}`. With none, or an unclosed one: the text, or "" if `strict`."""
    if starts := [box.end() for box in _BOX.finditer(text)]:
        depth = 1
        for brace in _BRACE.finditer(text, starts[-1]):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if depth == 0:
                return text[starts[-1] : brace.start()]
    return "" if strict else text
