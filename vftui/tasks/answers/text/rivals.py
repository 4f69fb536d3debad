"""Finds a rival: something of the expected answer's kind that a reply puts forward in its place.

A reply with a rival only mentions the expected answer on the way. Where neither stands out, there is no rival.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple, TypeVar

from vftui.tasks.answers import phrases
from vftui.tasks.answers.clauses import COPULA, Clause, clauses_of
from vftui.tasks.answers.questions import Question, stems_of
from vftui.tasks.answers.reader import Sentence
from vftui.tasks.answers.spelling import without_latex
from vftui.tasks.answers.text.accepted import AcceptedAnswers
from vftui.tasks.answers.values import Value, are_rivals, stands_alone, values_in

T = TypeVar("T")

_RESULT = re.compile(phrases.RESULT)
_FORMERLY = re.compile(phrases.FORMERLY)
_ADJECTIVE = re.compile(
    r"(?:al|ive|ous|[ae]nt|ic|ble|ful|less|ed|en|ing|ary|ard|fast|slow|safe|simple|key)\Z"
)
_BY = re.compile(r"\bby (?:the |an? )?\Z")
_NO_VERB = re.compile(r"(?:ing|:|\b(?:is|are|was|were|of|the \w+)) *\Z")
_GOES_ON = re.compile(r"-| (?:-|to|until) \d")
_A = re.compile(r"(?i)an? ")
_IT_IS = re.compile(r"(?i:(?:so )?it(?:'s| is| was| must be)) ((?:the )?[A-Z]\S*(?: \S+){0,2})")
_IT_IS_THE = re.compile(
    r"(?i)\A(?:(?:it|this|that)(?:'s| is| was) (?=the )|the(?: \w+){1,2} (?:is|was) )((?:the )?\S+(?: \S+){0,2})\Z"
)
_IS = re.compile(rf"{COPULA.pattern}|:(?= )")
_CALLED = r"\b(?:called|named|termed|known as|call (?:it|this))"
_NAMING = re.compile(rf"(?i)\W*(?:it|this|that)(?:'s| is| was) (?:\w+ )?{_CALLED} (.+)")
_INTRODUCES = re.compile(
    rf"(?:{_IS.pattern}|{_CALLED}|\b(?:is|are|was|were|be|been) (?:\w+ ){{1,3}}by)"
    rf" (?:the |an? )?(?:[\w.-]+ ){{0,2}}\Z"
)
_ROLE = re.compile(r"(?i)\W*((?:the|an?) (?:\w+ )??\w{2,}(?:er|or|ee|ant|(?<!m)ent|ist|ian))\b(?!')")
_OBJECT = re.compile(r"(?i) ((?:the|an?) [\w-]+(?: [\w-]+)?)\W*\Z")
_DESCRIBES = re.compile(r"(?i)\b(?:who|that|to|many|some|most|several|no|is|are|was|were|be|been)\b")
_TURNS = re.compile(r"(?i)\W*(?:but|however|yet|instead)\b")
_PLACE = re.compile(r"(?i)\b(?:in|at|on) (?:the )?\Z")
# Each clause is compared with every other, so only so many are read from each end of a reply.
_MOST_AT_AN_END = 20
_MOST_VALUES = 10
_VAGUE, _CLOSE, _DIRECT = range(3)


class _Claim(NamedTuple):
    """A value, and how its clause offers it."""

    value: Value
    sentence: Sentence
    clause: Clause
    directness: int
    """_DIRECT if the clause has only the question's words, and _CLOSE if its subject has."""
    shared: int
    """How many of the question's words the clause takes up."""
    is_stressed: bool
    is_a_result: bool
    is_optional: bool
    """Whether it only says what may be, as "You can extend it to" does."""
    is_past: bool


class _Mention(NamedTuple):
    """The words of an accepted answer, in their clause."""

    sentence: Sentence
    clause: Clause
    before: str
    words: str
    after: str
    shared: int


class Rivals:
    """The clauses of a reply's sentences, compared by how directly they answer the question."""

    def __init__(self, sentences: Sequence[Sentence], accepted: AcceptedAnswers, question: Question) -> None:
        self._sentences = sentences
        self._accepted = accepted
        self._question = question

    def of(self, sentence: Sentence, stressed: Sequence[str]) -> Sentence | None:
        """The sentence with a rival to the accepted answer that `sentence` affirms and stresses `stressed` beside."""
        if self._accepted.states_a_value(without_latex(sentence.text)):
            return self._rival_value
        rivals = [self._rival_words(mention, stressed) for mention in self._mentions(sentence)]
        return rivals[0] if rivals and all(rivals) else None

    def _mentions(self, sentence: Sentence) -> Iterator[_Mention]:
        for clause in self._clauses_of(sentence):
            text = clause.text
            if place := self._accepted.place_in(text):
                pieces = text[: place.start], text[place.start : place.stop], text[place.stop :]
                yield _Mention(sentence, clause, *pieces, self._question.shared_with(text))

    @cached_property
    def _clauses(self) -> list[tuple[Sentence, Clause]]:
        return _ends([(each, clause) for each in _ends(self._sentences) for clause in self._clauses_of(each)])

    def _clauses_of(self, sentence: Sentence) -> list[Clause]:
        clauses: list[Clause] = []
        for clause in _ends(clauses_of(self._accepted.respelt(without_latex(sentence.text)))):
            # In "The buyer books and pays", the question's verb has the subject of the clause before.
            if clauses and not clause.is_subordinate and self._question.subject_in(clause.text) == "":
                clauses[-1] = clauses[-1]._replace(text=f"{clauses[-1].text} and {clause.text}")
            else:
                clauses.append(clause)
        return clauses

    @cached_property
    def _rival_value(self) -> Sentence | None:
        """The sentence of another value, if each mention of an accepted one gives way to some other."""
        claims = _ends([claim for sentence in _ends(self._sentences) for claim in self._claims(sentence)])
        given = {value.meanings[0] for value in self._accepted.values_in(self._question.text)}
        winners: list[_Claim] = []
        for index, mention in enumerate(claims):
            if self._accepted.is_accepted(mention.value):
                stronger = [
                    other
                    for at, other in enumerate(claims)
                    if not self._accepted.is_accepted(other.value)
                    and are_rivals(other.value, mention.value)
                    and (other.value.meanings[0] not in given or other.directness == _DIRECT)
                    and _outweighs(other, mention, is_later=at > index)
                ]
                if not stronger:
                    return None
                winners += stronger
        return max(reversed(winners), key=lambda claim: claim.directness).sentence if winners else None

    def _claims(self, sentence: Sentence) -> Iterator[_Claim]:
        accepted, question = self._accepted, self._question
        stress = "; ".join(sentence.text[place.start : place.stop] for place in sentence.stressed)
        stressed = {value.meanings[0] for value in accepted.values_in(stress)}
        for clause in _ends(clauses_of(accepted.value_spelling(without_latex(sentence.text)))):
            text = clause.text
            values = values_in(text, question.asking)
            for index, value in islice(enumerate(values), max(0, len(values) - _MOST_VALUES), None):
                if phrases.is_denied(text, value.start, value.end) or not stands_alone(text, values, index):
                    continue
                before, after = f"{clause.lead_in} {text[: value.start]}", text[value.end :]
                is_optional = question.is_only_possible(before)
                is_past = bool(_FORMERLY.search(before)) and not question.is_about_the_past
                # Neither "a 3-year-old" nor the start of "9 am to 5 pm" answers by itself.
                if _GOES_ON.match(after) and not accepted.is_accepted(value):
                    continue
                is_first = not any(are_rivals(value, other) for other in values[:index])
                yield _Claim(
                    value,
                    sentence,
                    clause,
                    self._directness(before, after) if is_first and not is_optional else _VAGUE,
                    question.shared_with(f"{before} {after}"),
                    value.meanings[0] in stressed,
                    clause.follows or bool(_RESULT.search(before[-30:])),
                    is_optional,
                    is_past,
                )

    def _directness(self, before: str, after: str) -> int:
        new_before, new_after = self._question.new_in(before), self._question.new_in(after)
        if not (new_before or new_after):
            return _DIRECT
        if not before.strip():
            return _CLOSE if len(new_after) == 1 else _VAGUE
        only_the_verb_is_new = new_before == stems_of(before)[-1:] and not _NO_VERB.search(before[-30:])
        return _CLOSE if not new_before or only_the_verb_is_new else _VAGUE

    def _rival_words(self, mention: _Mention, stressed: Sequence[str]) -> Sentence | None:
        """The sentence that gives other words in the answer's place, unless `mention` answers at least as well."""
        accepted, question, clause = self._accepted, self._question, mention.clause
        if not (question.new_in(f"{mention.before} {mention.after}") or clause.is_subordinate):
            return None
        own = None if clause.is_subordinate else self._answer_in(clause, mention)
        is_offered = bool(accepted.place_in(own or "") or _INTRODUCES.search(mention.before[-80:]))
        if not is_offered and self._is_a_rival(own, clause.text, mention):
            return mention.sentence
        is_stressed = any(map(accepted.is_named_in, stressed))
        ahead = mention.sentence.text.partition(mention.words)[0].replace(clause.lead_in, "", 1)
        may_give_way = not (is_offered or is_stressed or clause.follows)
        if may_give_way and any(self._is_a_stressed_rival(words, ahead, mention) for words in stressed):
            return mention.sentence
        is_before = True
        for sentence, other in self._clauses:
            is_beside = sentence is mention.sentence
            if is_beside and other == clause:
                is_before = False
                continue
            words, lead = self._answer_in(other, mention), question.shared_with(other.text) - mention.shared
            if is_beside and is_before and clause.is_subordinate and not (words or question.asks_how):
                words = next(iter(_OBJECT.findall(other.text)), None)
            elif is_before and not (is_beside or words or mention.before.strip() or mention.shared):
                words = next(iter(_IT_IS_THE.findall(other.text)), None)
            if other.is_subordinate or not self._is_a_rival(words, other.text, mention):
                continue
            if is_beside and is_before and clause.follows:
                is_stronger = lead > 0 and not str(words).islower()
            elif is_beside:
                is_stronger = lead > 0 or (not is_offered and (other.follows or (lead == 0 and is_before)))
            elif is_before:
                turns = is_offered or is_stressed or clause.follows or _TURNS.match(mention.sentence.text)
                is_the_opening = sentence is self._sentences[0] and (lead >= 0 or _NAMING.match(other.text))
                is_stronger = bool(is_the_opening) and not turns
            else:
                is_stronger = (
                    lead > 0 and (_is_an_item(mention.sentence) or other.follows) and not is_stressed
                )
            if is_stronger:
                return sentence
        return None

    def _is_a_stressed_rival(self, words: str, ahead: str, mention: _Mention) -> bool:
        """Whether stressed words `ahead` of the mention are a rival. A place is none, nor a means to the answer."""
        before, found, after = ahead.partition(words)
        is_a_place = _PLACE.search(before[-8:]) or _PLACE.search(after[-8:])
        return (
            bool(found)
            and not (is_a_place or after.startswith(" to "))
            and self._is_a_rival(words, ahead, mention)
        )

    def _is_a_rival(self, words: str | None, clause: str, mention: _Mention) -> bool:
        """Whether words of a clause are new, affirmed, and a name if and only if the accepted answer is one."""
        if not words or not self._question.new_in(words) or self._accepted.place_in(words):
            return False
        start = clause.find(words)
        is_denied = phrases.is_denied(clause, start, start + len(words)) or words.startswith("not ")
        # "The drug is an antagonist" only describes it.
        describes = _A.match(words) and not _A.fullmatch(mention.before.rstrip().rpartition(" ")[2] + " ")
        is_an_adjective = words.islower() and _ADJECTIVE.search(words) and " " not in words
        describes = describes or (is_an_adjective and not _ADJECTIVE.search(mention.words))
        is_first = not (mention.before.strip() or self._question.asks_for_a_place)
        if (
            start == 0 or words.startswith("the ")
        ) and mention.words.isupper():  # An abbreviation may stand for a name or for plain words.
            return not is_denied
        forms = _is_a_name(words, start == 0), _is_a_name(mention.words, is_first)
        return not (is_denied or (describes and start > 0)) and (None in forms or forms[0] == forms[1])

    def _answer_in(self, clause: Clause, mention: _Mention) -> str | None:
        """The words of a clause that stand where the question has its "who" or "what"."""
        question, text = self._question, clause.text
        if naming := _NAMING.match(text) or (clause.follows and _IT_IS.fullmatch(text)):
            return naming[1]
        subject = question.subject_in(text)
        if subject and not _DESCRIBES.search(subject):
            return subject
        if verb := _IS.search(text):
            left, right = text[: verb.start()].strip(), text[verb.end() :].strip()
            sides = ((left, right), (right, left))
            return next(
                (one for one, other in sides if len(one.split()) <= 4 and question.is_the_topic(other)), None
            )
        # Without the question's verb, a person is the answer only beside one who is in the background.
        is_background = mention.clause.is_subordinate or _BY.search(mention.before[-10:])
        role = question.asks_who and is_background and mention.words.islower() and _ROLE.match(text)
        return role[1] if role else None


def _outweighs(rival: _Claim, mention: _Claim, is_later: bool) -> bool:
    """Whether the reply offers one value more plainly than another. `is_later` says that the rival comes second."""
    lead = rival.shared - mention.shared
    is_aside = rival.is_optional or (rival.is_past and not mention.is_past)
    if rival.clause.is_subordinate or (is_aside and not rival.is_stressed):
        return False
    if rival.is_stressed != mention.is_stressed:
        if (mention if rival.is_stressed else rival).directness != _DIRECT:
            return rival.is_stressed
    elif mention.clause.is_subordinate and rival.sentence is mention.sentence:
        return lead >= 0
    if mention.directness == _DIRECT:
        if rival.directness != _DIRECT:
            return False
        if is_later:
            return rival.is_a_result and lead >= 0
        return not (mention.is_a_result or mention.is_stressed) and lead >= 0
    if rival.directness == _DIRECT or (mention.is_optional and not is_later):
        return True
    is_closer = rival.directness > mention.directness
    if not is_later:
        return is_closer and lead >= 0 and not mention.is_a_result
    if mention.directness > rival.directness:
        return False
    # A list after a sentence breaks its figure down. One after another item goes on with the working.
    if _is_an_item(mention.sentence) if _is_an_item(rival.sentence) else rival.is_a_result:
        return lead > 0 or is_closer or (lead == 0 and mention.directness == _VAGUE)
    is_plainer = rival.directness == _CLOSE and not mention.is_optional
    return lead > 0 and (is_plainer or rival.sentence is mention.sentence)


def _is_an_item(sentence: Sentence) -> bool:
    return sentence.is_listed or ": " in sentence.text[:40]


def _is_a_name(words: str, is_first: bool) -> bool | None:
    """Whether the words have a capital. None if it may be only that of a sentence's first word."""
    if any(map(str.isupper, words[1:])):
        return True
    if is_first and words[0].isupper():
        return False if re.match("(?:The|An?) ", words) else None
    return words[0].isupper()


def _ends(items: Sequence[T]) -> list[T]:
    return [*items[:_MOST_AT_AN_END], *items[_MOST_AT_AN_END:][-_MOST_AT_AN_END:]]
