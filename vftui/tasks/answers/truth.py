"""Finds the yes, no, true or false that a reply commits to."""

import re

from vftui.tasks.answers import phrases
from vftui.tasks.answers.questions import Question
from vftui.tasks.answers.reader import Reply, Sentence, Unclear, first_sentence
from vftui.tasks.answers.spelling import ARTICLES, keys_of, without_latex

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
_YES_OR_NO_QUESTION = re.compile(r"(?i)\b((?:is|are|was|were|do|does|did|can|will|must) [^.?!,\n]{1,200})\?")
_VERBS = frozenset("is are was were do does did can will must".split())  # noqa: SIM905
_NOT = re.compile(r"(?i)\b(?:cannot|can't|won't|not)\b|n't\b")
_AGREES = re.compile(r"(?i)(?:absolutely|definitely|(?P<polite>certainly|of course))(?P<not> not)?")
_REGRETS = re.compile(r"(?i)(?:unfortunately,?|I'm afraid) (?:we|you) (?:can't|cannot) ")
_DENIES = re.compile(rf"{_NOT.pattern}|\b(?:no|never|only|prohibit\w*|forbid\w*|ban\w*|illegal)\b")
_REFUSES = re.compile(phrases.REFUSES)
_QUALIFIES = re.compile(r"(?i)\b(?:if|unless|but|however)\b")
_CLAUSE_END = re.compile(rf"[;:.!]| —|,? {phrases.REASON}")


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
        return opening(sentences[0].text) or reply.committed(opening, within) or _implied(reply)
    is_labelled = bool(reply.marks) and not _BOTH_TRUTHS.search(first_sentence(reply.marks[0].text))
    return reply.committed(opening, within) or (_implied(reply) if is_labelled else None)


def _implied(reply: Reply) -> str | None:
    """The yes or no of a reply that has neither word, as in "Absolutely!" and "It is not legal."."""
    asked = _YES_OR_NO_QUESTION.findall(reply.question)
    sentences = [s for s in reply.sentences if not s.is_aside]
    said = [s.text for s in [s for s in sentences if s.closes] or sentences]
    if reply.marks:
        said = [first_sentence(reply.marks[0].text), reply.marks[0].text]
    if len(asked) != 1 or _NOT.search(asked[0]) or not said or reply.is_cut_off:
        return None
    clause, everything = _CLAUSE_END.split(said[0])[0], " ".join(said)
    if _QUALIFIES.search(everything, len(clause)) or _REFUSES.search(everything):
        return None
    if agrees := _AGREES.fullmatch(clause):
        # "Of course!" may only agree to answer, so it is a yes only where nothing follows.
        goes_on = any(text.strip(" .!") != clause for text in said)
        is_doubtful = _DENIES.search(everything) or (agrees["polite"] and goes_on)
        return "no" if agrees["not"] else None if is_doubtful else "yes"
    plain, denials = _NOT.subn("", clause)
    if asked[0][:4].lower() == "can " and _REGRETS.match(clause) and Question(asked[0]).shared_with(plain):
        return "no"

    def words(text: str) -> list[str]:
        return [key.removesuffix("s") for key in keys_of(text) if key not in _VERBS | ARTICLES]

    return ("no" if denials else "yes") if denials <= 1 and words(plain) == words(asked[0]) else None
