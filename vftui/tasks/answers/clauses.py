"""Splits a sentence into clauses, and tells those that assert something from reasons and asides."""

import re
from typing import NamedTuple

from vftui.tasks.answers import phrases
from vftui.tasks.answers.spelling import ARTICLES

SMALL_WORDS = (
    ARTICLES
    | frozenset(
        """is are was were be been it its it's that's this that they he she we i you in on at by to for from
    with of called named probably likely definitely certainly surely obviously clearly so
    thus therefore yes sure well answer
    ist es est c'est è é это was has have had""".split()  # noqa: SIM905
    )
    | frozenset("是为為在于於的了吧就はがでをにだ입은는이가")
)
COPULA = re.compile(r"(?i:\b(?:is|are|was|were|be|it's|that's|ist|est|es|è|é|это)\b)|[是为為は]")
NAMES_ONE = re.compile(
    r"\b(?:is|was|are|were|be|by|'s) (?:the |an? )?(?P<last>[^\s,]+(?: [A-Z][^\s,]*){0,3})\Z"
)
_CONTRAST = re.compile(r"(?i)[,;]? \bbut(?: rather)?\b(?! (?:not|also)\b),? |; however, |而是|但是")
_LEADS_IN = re.compile(
    r"(?i)\W*(?:(?:based|according|as|given|since|because|while|although|though|if|when|after|from|of|among|between|in"
    r"|unlike|despite|to|for|with)\b[^,]*|\w+|not [^,]*)[,;] "
)
_SUBORDINATE = re.compile(rf"; | ?\(|, (?:and|with|near|followed|unlike|then)\b|,? {phrases.REASON}")
_SO = r"(?:so|therefore|thus|hence)\b(?! (?:that|far|much|many|long|on|called)\b|-)"
_CONSEQUENCE = re.compile(rf"(?:[,;]| —| and) {_SO},? ")
_BREAK = re.compile(
    rf"(?P<consequence>{_CONSEQUENCE.pattern}|, which means )|(?P<contrast>(?:[,;]? but|; however,) )"
    rf"|(?P<subordinate>,? (?:even )?(?:{phrases.REASON}|once|when|whenever|where|until|who|whose"
    r"|(?:after|before)(?= (?:the|an?|it|they|you|\w+ing)\b)|using)\b ?)"
    r"|(?P<comma>, (?!and |\d{4}\b))|,? and |; | — ",
    re.IGNORECASE,
)
_OPENS_A_CONDITION = re.compile(rf"(?i)\W*(?:{phrases.REASON}|once|when|after|before|until|even)\b")
_OPENS_A_LEAD_IN = re.compile(r"(?i)\W*(?:under|in|on|at|for|with|without|from|by|to|according|as)\b")
_CONCLUDES = re.compile(rf"\W*{phrases.CONCLUDES}|.*\b(?:therefore|thus)\b")
_BRACKETS = re.compile(r" ?\([^()]*\)")


class Clause(NamedTuple):
    text: str
    lead_in: str
    """What stands before it and is no clause, such as "Under this contract"."""
    follows: bool
    """Whether it concludes from what went before, or corrects it."""
    is_subordinate: bool
    concludes: bool
    """Whether it follows and is no correction."""


def clauses_of(sentence: str) -> list[Clause]:
    """The clauses of a sentence, without what it has in brackets."""
    text = _BRACKETS.sub("", sentence).rstrip(".! ")
    clauses: list[Clause] = []
    start, lead_in, opener = 0, "", None
    for found in (*_BREAK.finditer(text), None):
        piece = text[start : found.start() if found else None]
        kind = found.lastgroup if found else None
        is_subordinate = opener == "subordinate" or bool(_OPENS_A_CONDITION.match(piece))
        start = found.end() if found else start
        leads_in = (
            _OPENS_A_LEAD_IN.match(piece) or _CONCLUDES.fullmatch(piece) or (is_subordinate and not clauses)
        )
        if kind == "comma" and leads_in and not lead_in and opener != "subordinate":
            lead_in = piece
            continue
        concludes = opener == "consequence" or bool(_CONCLUDES.match(lead_in) or _CONCLUDES.match(piece))
        clauses.append(Clause(piece, lead_in, concludes or opener == "contrast", is_subordinate, concludes))
        lead_in, opener = "", kind
    return clauses


def main_clauses(text: str) -> list[range]:
    """The sentence's main clause, and that of what it last concludes with "so"."""
    starts = [found.end() for found in _CONSEQUENCE.finditer(text)][-1:]
    clauses = ((start, main_clause(text[start:])) for start in (0, *starts))
    return [range(start + clause.start, start + clause.stop) for start, clause in clauses]


def main_clause(text: str) -> range:
    """Where the sentence says its answer: after any lead-in or "but", and before any reason or aside."""
    start = 0
    for contrast in _CONTRAST.finditer(text):
        if COPULA.search(text, contrast.end()) or re.search(r"not\b|n't|不", text[: contrast.start()]):
            start = contrast.end()
    lead = _LEADS_IN.match(text, start)
    if lead and (" " in lead[0].strip() or lead[0].strip(" ,;").casefold() in SMALL_WORDS | {"no"}):
        start = lead.end()
    end = _SUBORDINATE.search(text, start + 1)
    # In "The city, which lies on the Seine, is Paris", the clause goes on.
    goes_on = (
        end
        and not COPULA.search(text, start, end.start())
        and re.search(r"[,)] (?:is|was) ", text[end.end() :])
    )
    return range(start, end.start() if end and not goes_on else len(text))
