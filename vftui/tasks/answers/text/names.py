"""Tells when two names are one: a person's full name and its surname, or a name and its abbreviation."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vftui.tasks.answers.spelling import Word, without_accents

QUALIFIERS = frozenset(
    """new old north south east west northern southern eastern western central upper lower inner outer middle great
    greater lesser little equatorial french british american dutch spanish holy united baja nova nueva nuevo san
    santa lady anti""".split()  # noqa: SIM905
)
"""Words that make the name after them that of another place or person."""

_PARTICLES = frozenset("van von der den de del della di da du dos la le ibn bin al el".split())  # noqa: SIM905
_NOT_NAMES = frozenset(
    """a an the not neither nor never either or and but unlike like than maybe perhaps possibly probably between
    by of from to with in on at for is was it it's so yes no answer before after""".split()  # noqa: SIM905
)
# They show a person where the question does not.
_GIVEN_NAMES = frozenset(
    """abraham ada adam adolf agatha ahmed akira alan albert aldous alexander alexandre alfred ali alice amelia amy
    andrea andrew andy angela ann anna anne anthony anton antoine antonio arthur barack barbara ben benjamin bill
    bob bram brian carl carlos catherine charles charlie charlotte chris christopher claude daniel dante david
    diego dmitri donald dorothy douglas dwight edgar edmund edward edwin eleanor elizabeth elon elvis emily emma
    emmanuel enrico eric ernest erwin ferdinand fidel florence francis francisco frank franklin franz frederic
    frederick frida friedrich fyodor gabriel galileo george giovanni giuseppe grace gregor gustav gustave hans
    harper harriet harry helen henri henry herbert herman hermann ian igor immanuel indira isaac ivan jack jacques
    james jane jawaharlal jean jeff jimmy joan joe johann johannes john jonathan jorge jose joseph juan jules julia
    julius karl kate kurt laura leo leonard leonardo lewis linus lionel louis louisa lucy ludwig luis mahatma marco
    margaret maria marie mark martin mary matthew max maya michael michel miguel mikhail mohandas muhammad nancy
    napoleon neil nelson nicholas nicolaus niels nikola oliver oscar otto pablo patrick paul pedro percy peter
    philip pierre pyotr rachel ralph ray rene richard robert roger ronald rosa rosalind rudyard ruth salvador
    samuel sarah serena sigmund simon stanley stephen steve steven susan sylvia theodore thomas tim tom toni tony
    usain vasco victor vincent virginia vladimir walt walter werner wilhelm william winston wolfgang woodrow
    yuri""".split()  # noqa: SIM905
)
_PERSON = """(?:person|man|woman|author|writer|novelist|poet|playwright|painter|artist|sculptor|composer|singer
    |musician|actor|actress|director|scientist|physicist|chemist|biologist|mathematician|astronomer|astronaut
    |philosopher|economist|inventor|explorer|architect|founder|president|minister|chancellor|leader|player|athlete)"""
_WHO = re.compile(r"(?im)(?:^|[.:,?!] |¿)\W{0,3}(?:who|whose|wer|qui|quién|quem|chi|кто)\b|\bwhom\b|\bwho\?")
_MAY_BE_A_BODY = re.compile(
    r"(?i)\b(?:cup|league|liga|serie|bowl|champions?|championship|team|club|war|battle|host(?:s|ed)|makes|owns"
    r"|manufactures|acquired|company|country)\b"
)
_WHICH_PERSON = re.compile(
    rf"(?ix)\b(?:which|what|name|who\ (?:is|was))\ (?:(?!(?:is|was|did|does|do)\b)[\w-]+\ ){{0,4}}?{_PERSON}\b(?!'s)"
)
_MADE_BY = re.compile(
    r"(?i)\b(?:written|painted|composed|directed|discovered|invented|sculpted|authored|proposed) by \Z"
    rf"|(?x:\b{_PERSON})(?: is| was)? \Z"
)
_RULED_OUT = re.compile(
    r"[ ,(—-]{1,4}(?:and )?(?:not|rather than) (?:\w+ \w+,? )??([A-Z]\w+)((?: [A-Z]\w+){0,3})"
)
_MOST_WORDS = 6
_ABBREVIATION = r"(?=[\w/&.]*[A-Z])[A-Za-z][A-Za-z\d/&.]{0,8}[A-Za-z\d]"
_ABBREVIATED_AFTER = re.compile(
    rf" \(({_ABBREVIATION})\.?\)|,? or ({_ABBREVIATION})\b(?: for short)?(?:,(?= ))?"
)
_SPELT_OUT_AFTER = re.compile(
    rf"\b({_ABBREVIATION})(?: \(([^()]{{3,80}})\)|,? or ([\w -]{{3,80}})(?=[,.;]|\Z))"
)
_NAME_WORD = re.compile(r"[^\W_]+")
_LEFT_OUT = frozenset("of and the for to on in at per de".split())  # noqa: SIM905
_CODED_NAME = re.compile(r"(?:\b[A-Z][a-z]+ ){0,3}\b[A-Za-z][a-z]+\Z")


def asks_for_a_person(question: str) -> bool:
    return bool(
        _WHICH_PERSON.search(question) or (_WHO.search(question) and not _MAY_BE_A_BODY.search(question))
    )


def name_start(text: str, words: Sequence[Word], at: int) -> int:
    """The index of the first word of the name that `words[at]` is in, with any titles and initials."""
    first = at
    for index in range(at - 1, max(-1, at - 1 - _MOST_WORDS), -1):
        word, gap = words[index], text[words[index].end : words[index + 1].start]
        key, is_capital = word.key.casefold(), text[word.start].isupper()
        is_shortened = gap == ". " and word.end - word.start <= 2
        is_joined = gap == " " or is_shortened or (gap == "-" and index < at - 1)
        if not is_joined or (key in _NOT_NAMES and not is_shortened) or not (is_capital or key in _PARTICLES):
            break
        first = index if is_capital else first
    return first


def is_a_full_name(text: str, words: Sequence[Word], first: int, last: int, is_asked_for: bool) -> bool:
    """Whether `words[first : last + 1]` are the surname of a person whose other names stand before them.

    `is_asked_for` says that the question asks for a person.
    """
    start = name_start(text, words, first)
    before = [_plain(word.key) for word in words[start:first]]
    surname = _plain(words[last].key)
    has_a_given_name = first < last and _plain(words[first].key) in _GIVEN_NAMES
    if not before or before[-1] in QUALIFIERS or has_a_given_name or not text[words[last].start].isupper():
        return False
    # In "Percy Shelley, not Mary", the surname fits both, and so does not say which is meant.
    other = _RULED_OUT.match(text, words[last].end)
    if other and (_plain(other[2]).endswith(surname) if other[2] else _plain(other[1]) in _GIVEN_NAMES):
        return False
    opening = words[start].start
    has_initials = text[words[first - 1].end - 1] == "."
    is_shown = has_initials or _MADE_BY.search(text, max(0, opening - 30), opening)
    return bool(is_asked_for or is_shown or not _GIVEN_NAMES.isdisjoint(before))


class Abbreviated(NamedTuple):
    """A name that is given with its abbreviation, and the place of the two in a text."""

    name: str
    abbreviation: str
    start: int
    end: int


def abbreviated_names(text: str, any_code: bool) -> Iterator[Abbreviated]:
    """Each "Ex Works (EXW)", "Ex Works, or EXW" and "EXW (Ex Works)".

    With `any_code`, a code in brackets need not be made of the name's letters, as in "sodium (Na)".
    """
    for found in _ABBREVIATED_AFTER.finditer(text):
        short, end = found[1] or found[2], found.start()
        starts = [word.start() for word in _NAME_WORD.finditer(text, max(0, end - 100), end)]
        start = next((at for at in reversed(starts) if _abbreviates(short, text[at:end])), None)
        if (
            start is None
            and any_code
            and found[1]
            and (name := _CODED_NAME.search(text, max(0, end - 60), end))
        ):
            start = name.start()
        if start is not None:
            yield Abbreviated(text[start:end], short, start, found.end())
    for found in _SPELT_OUT_AFTER.finditer(text):
        if _abbreviates(found[1], in_full := found[2] or found[3]):
            yield Abbreviated(in_full, found[1], *found.span())


def _abbreviates(short: str, name: str) -> bool:
    """Whether capitals are letters of a name in order, and include the initials of its main words."""
    words = _NAME_WORD.findall(_plain(name))
    letters = "".join(_NAME_WORD.findall(short.casefold()))
    if sum(map(str.isupper, short)) < 2 or not words or words[0] in _LEFT_OUT or name.isupper():
        return False
    initials = iter(letters)
    spelling = iter("".join(words))
    return (
        letters[0] == words[0][0]
        and all(word[0] in initials for word in words if word not in _LEFT_OUT)
        and all(letter in spelling for letter in letters)
    )


def _plain(word: str) -> str:
    return without_accents(word.casefold())
