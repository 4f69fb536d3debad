"""Finds the yes, no, true or false that a reply commits to."""

import re

from vftui.tasks.answers import phrases
from vftui.tasks.answers.reader import Reply, Sentence, Unclear, first_sentence
from vftui.tasks.answers.spelling import without_latex

_TRUTH = {"yes": True, "true": True, "no": False, "false": False}
_TRUTH_WORD = r"(?i:(?P<not>not )?(?P<word>yes|no|true|false))"
_OPENS_WITH_TRUTH = re.compile(
    rf"""[\W_]*{_TRUTH_WORD}(?=["')\]}}]* *(?:\n|\Z|[^\w\s/-]|- |[\u0e00-\ud7af])"""
    rf"""| (?:{phrases.REASON}|it|I|the|they)\b)"""
)
_STATES_TRUTH = re.compile(
    rf"""(?:(?i:\b(?:is|are|be|it's|that's|to|say|so|therefore|thus)|[,:—]) |[\u0e00-\ud7af] ?)["']?{_TRUTH_WORD}"""
    rf"""(?=["']? *(?:\Z|[.,;!(—\u0e00-\ud7af])| (?:that\b|{phrases.REASON}))"""
)
_BOTH_TRUTHS = re.compile(r"(?i)\b(?:yes|no|true|false)(?:,? (?:or|and) |/)(?:yes|no|true|false)\W*\Z")


def truth_of(answer: str) -> bool | None:
    """What an answer such as Yes or false stands for; None for any other."""
    return _TRUTH.get(answer.casefold().rstrip("."))


def committed_truth(reply: Reply) -> str | None:
    """The yes, no, true or false that the reply commits to."""

    def word(found: re.Match[str]) -> str:
        return str(not _TRUTH[found["word"].lower()]).lower() if found["not"] else found["word"].lower()

    def opening(text: str) -> str | None:
        if _BOTH_TRUTHS.match(first_sentence(text)):
            raise Unclear
        return word(found) if (found := _OPENS_WITH_TRUTH.match(without_latex(text))) else None

    def within(sentence: Sentence) -> str | None:
        if _BOTH_TRUTHS.search(sentence.text):
            raise Unclear
        stated = list(_STATES_TRUTH.finditer(sentence.text))
        return opening(sentence.text) or (word(stated[-1]) if stated else None)

    sentences = reply.sentences
    concluded = any(s.concludes and _STATES_TRUTH.search(s.text) for s in sentences[1:])
    if sentences and not (reply.marks or concluded or _BOTH_TRUTHS.match(sentences[0].text)):
        return opening(sentences[0].text) or reply.committed(opening, within)
    return reply.committed(opening, within)
