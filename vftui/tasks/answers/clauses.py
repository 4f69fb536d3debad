"""Splits a sentence into clauses, and tells those that assert something from reasons and asides."""

import re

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
COPULA = re.compile(r"(?i)\b(?:is|are|was|were|be|it's|that's|ist|est|es|è|é|это)\b|[是为為は]")
NAMES_ONE = re.compile(
    r"\b(?:is|was|are|were|be|by|'s) (?:the |an? )?(?P<last>[^\s,]+(?: [A-Z][^\s,]*){0,3})\Z"
)
_CONTRAST = re.compile(r"(?i)[,;]? \bbut(?: rather)?\b(?! (?:not|also)\b),? |; however, |而是|但是")
_LEADS_IN = re.compile(
    r"(?i)\W*(?:(?:based|according|as|given|since|because|while|although|though|if|when|after|from|of|among|between|in"
    r"|unlike|despite|to|for|with)\b[^,]*|\w+|not [^,]*)[,;] "
)
_SUBORDINATE = re.compile(rf"; | ?\(|, (?:and|with|near|followed|unlike|then)\b|,? {phrases.REASON}")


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
