"""Decides whether a sentence affirms an accepted answer, in any of its spellings."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from vftui.tasks.answers import phrases
from vftui.tasks.answers.clauses import COPULA, NAMES_ONE, SMALL_WORDS, main_clauses
from vftui.tasks.answers.numbers import DecimalMark, in_figures
from vftui.tasks.answers.spelling import (
    ARTICLES,
    Word,
    fold,
    is_unspaced,
    keys_of,
    places_of,
    without_accents,
    without_latex,
    words_of,
)
from vftui.tasks.answers.text import names
from vftui.tasks.answers.values import (
    Value,
    same_durations,
    stands_alone,
    value_of,
    value_spelling,
    values_in,
    with_its_conversion,
)

_KINDS = frozenset(
    "mount mt lake river ocean sea desert planet mr mrs ms dr sir president king queen emperor saint".split()  # noqa: SIM905
)
# At the start of a clause, one of these is no part of the name after it.
_OPENERS = frozenset(
    "under use via per try choose give take order call dial phone ring text email contact visit ask".split()  # noqa: SIM905
)
_ABBREVIATIONS = {"mt": "mount", "st": "saint", "Mt": "Mount", "St": "Saint"}
_WEEKDAYS = re.compile(r"(?i)(?:mon|tues|wednes|thurs|fri|satur|sun)days")
_ABOUT_SPELLING = re.compile(
    r"(?i)\b(?:spell|spelt|accent|diacritic|translat|conjugat|plural|tense\b|participle|pinyin|word for|do you say"
    r"|in (?:words|figures|digits|English)\b|write out|abbreviat)"
)
_ASKS_FOR_A_CODE = re.compile(r"(?i)code\b|\b(?:symbol|abbreviation|acronym|ticker|formula)\b")
_WHOSE_TASK = re.compile(r"'s (?:responsibility|job|duty|obligation|role|task|approval|consent|signature)\b")
_INNER_ARTICLE = re.compile(r"\b((?i:of|in|on|at|to|for|by|with|from|beyond)) (?:an?|the)(?= \w)")
_GRADE = re.compile(r"(?i)(class|category|type|grade|level|group|stage|tier|zone|band|phase) (\d[\w.]*)")
_CLAUSE_END = re.compile(rf"[,;] |[,;]\Z| ?—| - | ?\(| {phrases.REASON}")
_RELATIVE_TO = re.compile(
    r"(?i)\b(?:(?<!no more )(?<!no less )(?<!no later )than"
    r"|(?<=, )(?:an?|the) (?:\w+ )?(?:friend|rival|student|pupil|teacher|colleague|contemporary|successor|predecessor"
    r"|wife|husband|son|daughter|father|mother|brother|sister) (?:of|to)"
    r"|(?<=, )(?:\w+ )?(?:before|after)"
    r"|unlike|like|near|outside|beside|besides|(?:north|south|east|west)\w* of|non|anti|formerly"
    r"|(?:opposed|contrast|compared|preferred|preferable) (?:to|with|over)|(?:confused|mistaken) (?:with|for)"
    r"|(?:up|down) from"
    r"|(?:people|many|some) (?:\w+ )?(?:think|say|believe|guess)(?: \w+| it's){0,3})[- ](?:the )?\Z"
)
_OR_BEFORE = re.compile(rf"(?:{phrases.OR}|(?i:\b(?:either|between))|/) ?(?:the |an? )?[\"']?\Z")
_OR_NEXT = re.compile(rf"[ ,(]*{phrases.OR}")
_OR_AFTER = re.compile(rf"[\"']?(?:/|[ ,(]*{phrases.OR}|(?:, [^\s,]+(?: [^\s,]+)?){{1,9}},? (?:or|and) )")
_AND_A_NAME = re.compile(r" (?:and|&) [A-Z]|(?:, [A-Z]\w+){2,}\W*\Z")
_A_NAME_AND = re.compile(r"\b[A-Z]\w+,? (?:and|&) \Z|(?:\b[A-Z]\w+, ){2,}\Z")
# Each mention costs a pass over its sentence, and a model that loops repeats one thousands of times.
_MOST_MENTIONS = 10


class AcceptedAnswers:
    """The accepted answers to a question, and the tests of whether a text states one."""

    def __init__(
        self, answers: Sequence[str], question: str, case_sensitive: bool, decimal: DecimalMark
    ) -> None:
        self._question = question
        self._case_sensitive = case_sensitive
        self.texts = [without_latex(fold(answer)) for answer in answers]
        self.texts += [
            half
            for text in self.texts
            for pair in islice(names.abbreviated_names(text, any_code=False), 1)
            if (pair.start, pair.end) == (0, len(text))
            for half in (pair.name, pair.abbreviation)
        ]
        if not self._spelling_counts:
            self.texts += [spelt for text in self.texts if (spelt := in_figures(text)) != text]
        self.texts += [bare for text in self.texts if (bare := _INNER_ARTICLE.sub(r"\1", text)) != text]
        self.texts += [same for text in self.texts for same in same_durations(text, question, decimal)]
        self._decimal = decimal
        self.values = [value_of(answer, decimal) for answer in self.texts]
        written = [
            (answer, words_of(answer, case_sensitive))
            for answer, value in zip(self.texts, self.values, strict=True)
            if not value
        ]
        self._keys = [_without_article([_usual_form(word.key) for word in words]) for _, words in written]
        self._own_keys = {key for keys in self._keys for key in keys}
        self._names_by_plain_key = {
            without_accents(word.key): word.key
            for answer, words in written
            for word in words
            if answer[word.start].isupper()
        }

    def is_all_of(self, text: str) -> bool:
        keys = [word.key for word in self._words(text)]
        value = value_of(text.strip(), self._decimal) if any(self.values) else None
        if value and self.is_accepted(value):
            return True
        if keys and _without_article(keys) in self._keys:
            return not text.rstrip().endswith("?") or any("?" in answer for answer in self.texts)
        # "3" is all of "Class 3" if the question asks for the class.
        if any(text.strip(" .") == grade[2] and grade[1].casefold() in self.asked for grade in self._grades):
            return True
        # An answer such as "..." or "?" is all punctuation.
        return any(text.strip() in (answer, f"{answer}.") for answer in self.texts)

    def is_named_in(self, text: str) -> bool:
        own = {word.key for word in self._words(text)} - SMALL_WORDS
        return bool(own & self._own_keys) or self.states_a_value(text)

    def respelt(self, text: str) -> str:
        """The text with its other spellings of an accepted answer replaced.

        "Ex Works (EXW)" is cut to the half that is accepted, "the buyer's job" to "the buyer", and "two" becomes 2.
        """
        text = text if self._spelling_counts else in_figures(text, self._own_keys)
        pieces, end = [], 0
        pairs = names.abbreviated_names(text, self._asks_for_a_code)
        for pair in sorted(islice(pairs, _MOST_MENTIONS), key=lambda pair: pair.start):
            half = next(filter(self.is_all_of, (pair.abbreviation, pair.name)), None)
            if half and pair.start >= end:
                pieces += [text[end : pair.start], half]
                end = pair.end
        return _WHOSE_TASK.sub("", "".join([*pieces, text[end:]]))

    def place_in(self, text: str) -> range | None:
        """Where the words of an accepted answer first stand, whatever is said of them."""
        words = self._words(text)
        for keys in self._keys:
            for at in places_of(keys, words):
                return range(words[at].start, words[at + len(keys) - 1].end)
        return None

    def is_stated_in(self, text: str) -> bool:
        """Whether a main clause of the text affirms an accepted answer."""
        return any(map(self._is_affirmed_in, dict.fromkeys((text, self.respelt(text)))))

    def _is_affirmed_in(self, text: str) -> bool:
        if self.is_all_of(text) or self.states_a_value(text):
            return True
        words = self._words(text)
        main = main_clauses(text)
        for keys in self._keys:
            for at in islice(places_of(keys, words), _MOST_MENTIONS):
                last = at + len(keys) - 1
                start, end = words[at].start, words[last].end
                is_whole = any(map(str.isalnum, "".join(keys))) and self._stands_whole(text, words, at, last)
                # "Not Mary Shelley" denies Shelley.
                opening = words[names.name_start(text, words, at)].start if text[start].isalpha() else start
                if (
                    is_whole
                    and any(start < clause.stop and clause.start < end for clause in main)
                    and self._is_affirmed(text, opening, end)
                ):
                    return True
        # Symbols, such as closing brackets, count only when they are all that follows the verb.
        predicate = COPULA.split(re.split(rf", [a-z]| {phrases.REASON}", text)[0])[-1]
        return not any(map(str.isalnum, predicate)) and self.is_all_of(predicate)

    def states_a_value(self, text: str) -> bool:
        """Whether the text gives an accepted date, time or quantity, in any spelling."""
        if not any(self.values):
            return False
        text = self.value_spelling(text)
        main = main_clauses(text)
        values = values_in(text, self._question)
        for index, value in enumerate(values):
            if self.is_accepted(value):
                # A conversion, as in "26.2 miles (42.195 km)", is one answer with what it converts.
                said = with_its_conversion(text, values, index)
                start, end = values[said[0]].start, values[said[-1]].end
                before = text[max(0, start - 60) : start]
                is_offered = _OR_BEFORE.search(before) or _OR_NEXT.match(text, end)
                is_denied = phrases.is_denied(text, start, end) or _RELATIVE_TO.search(before)
                is_main = any(start in clause for clause in main)
                if is_main and stands_alone(text, values, index) and not (is_offered or is_denied):
                    return True
        return False

    def is_accepted(self, value: Value) -> bool:
        return any(answer and value.states(answer) for answer in self.values)

    def values_in(self, text: str) -> list[Value]:
        return values_in(self.value_spelling(text)) if any(self.values) else []

    def value_spelling(self, text: str) -> str:
        return value_spelling(text, self._decimal)

    @cached_property
    def asked(self) -> set[str]:
        return set(keys_of(self._question)) | SMALL_WORDS | {"not"}

    def _words(self, text: str) -> list[Word]:
        """The words of a text, with those that differ from an answer's only in accents spelt as the answer does."""
        words = []
        for word in words_of(text, self._case_sensitive):
            key = _usual_form(word.key)
            if key not in self._own_keys and not self._spelling_counts:
                plain = without_accents(key)
                key = plain if plain in self._own_keys else self._names_by_plain_key.get(key, key)
            words.append(word._replace(key=key))
        return words

    @cached_property
    def _grades(self) -> list[re.Match[str]]:
        return [grade for text in self.texts if (grade := _GRADE.fullmatch(text))]

    @cached_property
    def _asks_for_a_code(self) -> bool:
        return bool(_ASKS_FOR_A_CODE.search(self._question))

    @cached_property
    def _wants_a_name(self) -> bool:
        return not all(map(str.islower, self.texts))

    @cached_property
    def _spelling_counts(self) -> bool:
        return bool(_ABOUT_SPELLING.search(self._question))

    @cached_property
    def _asks_for_a_person(self) -> bool:
        return names.asks_for_a_person(self._question)

    def _is_affirmed(self, text: str, start: int, end: int) -> bool:
        before = text[max(0, start - 60) : start]
        if phrases.is_denied(text, start, end) or _RELATIVE_TO.search(before):
            return False
        is_a_name = text[start].isupper()
        in_a_list = is_a_name and (_AND_A_NAME.match(text, end) or _A_NAME_AND.search(before))
        if in_a_list or _OR_BEFORE.search(before) or _OR_AFTER.match(text, end):
            # "Rome, or Roma" offers two accepted spellings and no choice.
            offered = re.split(
                rf"{phrases.OR}|\band\b|[/,]", COPULA.split(text)[-1].replace("(", "").replace(")", "")
            )
            return all(self.is_all_of(part) for part in offered if part.strip(" ."))
        # In "The city beside Paris is Lyon", the answer is what follows the verb.
        verb = COPULA.search(text, end)
        describes_another = verb and re.search(r"(?i)\b(?:of|from|to|with|after|before) (?:the )?\Z", before)
        return not (describes_another and not COPULA.search(before) and NAMES_ONE.search(text.rstrip(".!")))

    def _stands_whole(self, text: str, words: list[Word], first: int, last: int) -> bool:
        """Whether the words are not a piece of a longer name or list, as York is of New York."""
        start, end = words[first].start, words[last].end
        ahead = _CLAUSE_END.split(text[:start])[-1]
        clause = f"{ahead} {_CLAUSE_END.split(text[end:])[0]}"
        opens_the_clause = len(ahead.lower().removeprefix("please ").split()) == 1
        others = set(keys_of(clause)) - ARTICLES - _KINDS - {"(", ")", "[", "]", "{", "}"}
        is_a_phrase = len(others) <= 3 and not others <= self.asked and not others & SMALL_WORDS
        for own, index in ((words[first], first - 1), (words[last], last + 1)):
            if not 0 <= index < len(words):
                continue
            other = words[index]
            gap = text[min(own.end, other.end) : max(own.start, other.start)]
            key, mine, theirs = other.key.casefold(), text[own.start], text[other.start]
            if gap == "-":
                return False
            if index < first and gap == " ":
                if key in names.QUALIFIERS and (theirs.isupper() or text.islower()) and self._wants_a_name:
                    return False
                # "Hazard Class 3" is Class 3.
                if _GRADE.fullmatch(text, start, end) or names.is_a_full_name(
                    text, words, first, last, self._asks_for_a_person
                ):
                    continue
            if (key == "jr" and first == last) or (key in _OPENERS and index < first and opens_the_clause):
                continue
            if gap not in ("", " ") or key in SMALL_WORDS | _KINDS or not theirs.isalnum():
                continue
            if is_unspaced(mine) != is_unspaced(theirs) or mine.isascii() != theirs.isascii() == (not gap):
                continue
            is_a_compound = _is_kanji(mine) and _is_kanji(theirs) and re.search("[\u3041-\u309f]", text)
            is_a_longer_name = mine.isupper() and (theirs.isupper() or (theirs.isdigit() and index > last))
            is_a_sentence = mine.isupper() and theirs.islower()
            if (
                is_a_compound
                or (is_a_longer_name and key not in self.asked)
                or (is_a_phrase and not is_a_sentence)
            ):
                return False
        return True


def _usual_form(key: str) -> str:
    return key[:-1] if _WEEKDAYS.fullmatch(key) else _ABBREVIATIONS.get(key, key)


def _without_article(keys: list[str]) -> list[str]:
    return keys[1:] if keys[1:] and keys[0].casefold() in ARTICLES else keys


def _is_kanji(char: str) -> bool:
    return "\u3400" <= char <= "\u9fff"
