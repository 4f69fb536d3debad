"""Finds the words that a reply commits to, and decides whether they state a given answer."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import dropwhile, groupby, islice
from typing import NamedTuple

from vftui.tasks.answers import names, phrases
from vftui.tasks.answers.numbers import DecimalMark
from vftui.tasks.answers.reader import Reply, Sentence, extract_boxed_answer, first_sentence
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
from vftui.tasks.answers.values import (
    Value,
    stands_alone,
    value_of,
    value_spelling,
    values_in,
    with_its_conversion,
)

_SMALL_WORDS = (
    ARTICLES
    | frozenset(
        """is are was were be been it its it's that's this that they he she we i you in on at by to for from
    with of called named probably likely definitely certainly surely obviously clearly so
    thus therefore yes sure well answer
    ist es est c'est è é это was has have had""".split()  # noqa: SIM905
    )
    | frozenset("是为為在于於的了吧就はがでをにだ입은는이가")
)
_KINDS = frozenset(
    "mount mt lake river ocean sea desert planet mr mrs ms dr sir president king queen emperor saint".split()  # noqa: SIM905
)
_ABBREVIATIONS = {"mt": "mount", "st": "saint", "Mt": "Mount", "St": "Saint"}
_ABOUT_SPELLING = re.compile(
    r"(?i)\b(?:spell|spelt|accent|diacritic|translat|conjugat|plural|tense\b|participle|pinyin|word for|do you say)"
)
_COPULA = re.compile(r"(?i)\b(?:is|are|was|were|be|it's|that's|ist|est|es|è|é|это)\b|[是为為は]")
_CLAUSE_END = re.compile(rf"[,;] |[,;]\Z| ?—| - | ?\(| {phrases.REASON}")
_CONTRAST = re.compile(r"(?i)[,;]? \bbut(?: rather)?\b(?! (?:not|also)\b),? |; however, |而是|但是")
_LEADS_IN = re.compile(
    r"(?i)\W*(?:(?:based|according|as|given|since|because|while|although|though|if|when|after|from|of|among|between|in"
    r"|unlike|despite|to|for|with)\b[^,]*|\w+|not [^,]*)[,;] "
)
_SUBORDINATE = re.compile(rf"; | ?\(|, (?:and|with|near|followed|unlike|then)\b|,? {phrases.REASON}")
_RELATIVE_TO = re.compile(
    r"(?i)\b(?:(?<!no more )(?<!no less )(?<!no later )than"
    r"|(?<=, )(?:an?|the) (?:\w+ )?(?:friend|rival|student|pupil|teacher|colleague|contemporary|successor|predecessor"
    r"|wife|husband|son|daughter|father|mother|brother|sister) (?:of|to)"
    r"|(?<=, )(?:\w+ )?(?:before|after)"
    r"|unlike|like|near|outside|beside|besides|(?:north|south|east|west)\w* of|non|anti|formerly"
    r"|(?:people|many|some) (?:\w+ )?(?:think|say|believe|guess)(?: \w+| it's){0,3})[- ](?:the )?\Z"
)
_OR_BEFORE = re.compile(rf"(?:{phrases.OR}|(?i:\b(?:either|between))|/) ?(?:the |an? )?[\"']?\Z")
_OR_NEXT = re.compile(rf"[ ,(]*{phrases.OR}")
_OR_AFTER = re.compile(rf"[\"']?(?:/|[ ,(]*{phrases.OR}|(?:, [^\s,]+(?: [^\s,]+)?){{1,9}},? (?:or|and) )")
_AND_A_NAME = re.compile(r" (?:and|&) [A-Z]|(?:, [A-Z]\w+){2,}\W*\Z")
_A_NAME_AND = re.compile(r"\b[A-Z]\w+,? (?:and|&) \Z|(?:\b[A-Z]\w+, ){2,}\Z")
_A_NAME = re.compile(r"(?<= )[A-Z][a-z]\w*")
_NAMES_ONE = re.compile(
    r"\b(?:is|was|are|were|be|by|'s) (?:the |an? )?(?P<last>[^\s,]+(?: [A-Z][^\s,]*){0,3})\Z"
)
_FILLER = re.compile(
    r"(?i)\W*(?:sure|of course|certainly|okay|ok|hmm+|well|hello|hi|thanks?(?: you)?"
    r"|(?:that's a )?(?:great|good) question"
    r"|happy to help)\W*\Z|\W*(?:let me|let's)\b|.*:\Z|好的"
)
_REFUSES = re.compile(phrases.REFUSES)
_PROSE = re.compile(r"(?<![\\\w])[^\W\d]{2,} [^\W\d]{2,}")
_MOST_SENTENCES = 3
# Each mention costs a pass over its sentence, and a model that loops repeats one thousands of times.
_MOST_MENTIONS = 10


class Statement(NamedTuple):
    text: str
    is_the_answer: bool


def marked_text(reply: Reply) -> str | None:
    """The words at the reply's best mark, if it has one."""
    for mark in reply.marks[:1]:
        return without_latex(mark.text if mark.kind == "box" else first_sentence(mark.text)).strip()
    return None


def marked_formula(reply: Reply) -> str | None:
    """The last box, or else what the reply marks as its answer, or else a reply that is only a formula."""
    # A formula is taken as it was written: its stars and underscores are no emphasis.
    boxed = extract_boxed_answer(reply.said, strict=True).strip()
    marks = [mark for mark in reply.marks if mark.kind == "box"] or reply.marks
    if boxed and not (marks and marks[0].text.endswith(f" or {fold(boxed)}")):
        return boxed
    text = first_sentence(marks[0].text.strip()) if marks else reply.text
    if not marks and (reply.is_cut_off or "\n" in text or _PROSE.search(without_latex(text))):
        return None
    formula = re.match(r"\$([^$]+)\$(?!.*\$)", text)
    return (formula[1] if formula else text.rstrip(". ")).strip() or None


def committed_statement(
    reply: Reply, answers: Sequence[str], case_sensitive: bool = False, decimal: DecimalMark = "."
) -> Statement | None:
    """The words in which the reply answers, and whether they state one of `answers`. None if it gives no answer."""
    return _StatementReader(reply, answers, case_sensitive, decimal).read()


class _StatementReader:
    """Finds the sentence in which a reply answers, and compares it with the accepted answers."""

    def __init__(
        self, reply: Reply, answers: Sequence[str], case_sensitive: bool, decimal: DecimalMark
    ) -> None:
        self._reply = reply
        self._case_sensitive = case_sensitive
        self._answers = [without_latex(fold(answer)) for answer in answers]
        self._decimal = decimal
        self._values = [value_of(answer, decimal) for answer in self._answers]
        written = [
            (answer, words_of(answer, case_sensitive))
            for answer, value in zip(self._answers, self._values, strict=True)
            if not value
        ]
        self._keys = [_without_article([_in_full(word.key) for word in words]) for _, words in written]
        self._own_keys = {key for keys in self._keys for key in keys}
        self._names_by_plain_key = {
            without_accents(word.key): word.key
            for answer, words in written
            for word in words
            if answer[word.start].isupper()
        }

    def read(self) -> Statement | None:
        reply = self._reply
        whole = without_latex(reply.text)
        # An answer may run over several sentences or lines, or itself hold the word "answer".
        for text in (whole, *(mark.text for mark in reply.marks[:1])):
            if len(text) <= 3 * max(map(len, self._answers)) + 40 and self._is_all_of(text):
                return Statement(text, True)
        if marked := marked_text(reply):
            return None if _REFUSES.search(marked) else Statement(marked, self._is_stated_in(marked))
        sentences = [
            s for s in reply.sentences if not (s.is_aside or _FILLER.match(s.text))
        ] or reply.sentences
        closing = _closing(sentences)
        working = self._working(closing)
        sentences = [s for s in sentences if s.start not in working]
        for sentence in self._in_order_of_weight(sentences, closing):
            text = without_latex(sentence.text)
            stressed = self._stressed(sentence)
            is_stated = self._is_stated_in(text)
            # What the sentence stresses is its answer, unless the answer is what it ends on.
            if is_stated and stressed and not any(map(self._is_named_in, stressed)):
                kinds = {value.kind for value in self._values_in("; ".join(stressed))}
                is_a_rival = any(value and value.kind in kinds for value in self._values)
                is_stated = not (is_a_rival or text.rstrip(".!").endswith(stressed[-1]))
            if is_stated:
                return Statement(text, True)
            if not _REFUSES.search(text) and (
                stressed or self._names_another(text) or self._gives_another_date(sentence)
            ):
                return Statement(text, False)
        if working:
            return None if _REFUSES.search(closing[0].text) else Statement(closing[0].text, False)
        if not sentences or len(sentences) > _MOST_SENTENCES + 1 or _REFUSES.search(sentences[0].text):
            return None
        return Statement(sentences[0].text, False)

    def _in_order_of_weight(self, sentences: list[Sentence], closing: list[Sentence]) -> Iterator[Sentence]:
        """The sentences to try: a conclusion, then the opening ones, since most replies answer first, then the last."""
        concluding = [s for s in sentences[1:] if s.concludes and not (closing and s.is_listed)][-1:]
        if closing and closing[0].part == "conclusion":
            yield from (s for s in concluding if s.start > closing[0].start)
            yield from closing[:_MOST_SENTENCES]
        yield from concluding
        if len(sentences) > 1 and len(sentences[-1].text.split()) <= 3 < len(sentences[0].text.split()):
            yield from (
                s for s in sentences[-1:] if self._reply.text[s.start - 2 : s.start] == "\n\n" and s.stressed
            )
        if closing:
            yield from (s for s in sentences[:_MOST_SENTENCES] if s.part == "body")
            yield from closing[:_MOST_SENTENCES]
        yield from sentences[:_MOST_SENTENCES]
        yield from sentences[_MOST_SENTENCES:][-1:]

    def _working(self, closing: list[Sentence]) -> set[int]:
        """The starts of the sentences that only lead up to the closing ones. What they mention is no answer."""
        if not closing:
            return set()
        first, every = closing[0], self._reply.sentences
        has_a_name = not set(keys_of(" ".join(_A_NAME.findall(first.text)))) <= self._asked
        is_to_the_point = has_a_name or self._shared_with_the_question(_A_NAME.sub("", first.text)) > 0
        if first.part == "conclusion" and is_to_the_point:
            after_the_opening = dropwhile(lambda s: s.part == "body" and not s.is_aside, every)
            return {s.start for s in after_the_opening if s.start < first.start}
        # Bullets often give the answer itself, and are followed by a remark on the same subject.
        leads_up = {"step": is_to_the_point or first.part == "conclusion", "bullet": has_a_name}
        return {s.start for s in every if leads_up.get(s.part)}

    def _shared_with_the_question(self, text: str) -> int:
        """How many of the question's words a text takes up. Their starts are compared, so "landed" is "land"."""
        asked = {key[:4] for key in self._asked - _SMALL_WORDS if len(key) > 3}
        return len(asked & {key[:4] for key in keys_of(text)})

    def _gives_another_date(self, sentence: Sentence) -> bool:
        """Whether it gives a date that is not accepted, and no sentence with an accepted one is more to the point."""
        if not any(value and value.kind == "date" for value in self._values):
            return False
        asked = {value.meanings[0] for value in self._values_in(self._reply.question)}
        if all(v.kind != "date" or v.meanings[0] in asked for v in self._values_in(sentence.text)):
            return False
        shared = self._shared_with_the_question(sentence.text)
        return not any(
            self._shared_with_the_question(s.text) > shared and self._states_a_value(s.text)
            for s in self._reply.sentences
        )

    def _values_in(self, text: str) -> list[Value]:
        return values_in(value_spelling(text, self._decimal)) if any(self._values) else []

    def _words(self, text: str) -> list[Word]:
        """The words of a text, with those that differ from an answer's only in accents spelt as the answer does."""
        words = []
        for word in words_of(text, self._case_sensitive):
            key = _in_full(word.key)
            if key not in self._own_keys and not self._accents_count:
                plain = without_accents(key)
                key = plain if plain in self._own_keys else self._names_by_plain_key.get(key, key)
            words.append(word._replace(key=key))
        return words

    @cached_property
    def _wants_a_name(self) -> bool:
        return not all(map(str.islower, self._answers))

    @cached_property
    def _accents_count(self) -> bool:
        return bool(_ABOUT_SPELLING.search(self._reply.question))

    @cached_property
    def _asks_for_a_person(self) -> bool:
        return names.asks_for_a_person(self._reply.question)

    def _stressed(self, sentence: Sentence) -> list[str]:
        """The stressed phrases that are not from the question, nor denied."""
        phrases_ = [
            sentence.text[place.start : place.stop].rstrip(".!")
            for place in sentence.stressed
            if not phrases.is_denied(sentence.text, place.start, place.stop)
        ]
        return [text for text in phrases_ if self._is_named_in(text) or not set(keys_of(text)) <= self._asked]

    @cached_property
    def _asked(self) -> set[str]:
        return set(keys_of(self._reply.question)) | _SMALL_WORDS | {"not"}

    def _is_all_of(self, text: str) -> bool:
        keys = [word.key for word in self._words(text)]
        value = value_of(text.strip(), self._decimal) if any(self._values) else None
        if value and self._is_accepted(value):
            return True
        if keys and _without_article(keys) in self._keys:
            return not text.rstrip().endswith("?") or any("?" in answer for answer in self._answers)
        # An answer such as "..." or "?" is all punctuation.
        return any(text.strip() in (answer, f"{answer}.") for answer in self._answers)

    def _is_named_in(self, text: str) -> bool:
        own = {word.key for word in self._words(text)} - _SMALL_WORDS
        return bool(own & self._own_keys) or self._states_a_value(text)

    def _is_stated_in(self, text: str) -> bool:
        if self._is_all_of(text) or self._states_a_value(text):
            return True
        words = self._words(text)
        main = _main_clause(text)
        for keys in self._keys:
            for at in islice(places_of(keys, words), _MOST_MENTIONS):
                last = at + len(keys) - 1
                start, end = words[at].start, words[last].end
                is_whole = any(map(str.isalnum, "".join(keys))) and self._stands_whole(text, words, at, last)
                # "Not Mary Shelley" denies Shelley.
                opening = words[names.name_start(text, words, at)].start if text[start].isalpha() else start
                if start in main and is_whole and self._is_affirmed(text, opening, end):
                    return True
        # Symbols, such as closing brackets, count only when they are all that follows the verb.
        predicate = _COPULA.split(re.split(rf", [a-z]| {phrases.REASON}", text)[0])[-1]
        return not any(map(str.isalnum, predicate)) and self._is_all_of(predicate)

    def _is_accepted(self, value: Value) -> bool:
        return any(answer and value.states(answer) for answer in self._values)

    def _states_a_value(self, text: str) -> bool:
        """Whether the text gives an accepted date, time or quantity, in any spelling."""
        if not any(self._values):
            return False
        text = value_spelling(text, self._decimal)
        main = _main_clause(text)
        values = values_in(text, self._reply.question)
        for index, value in enumerate(values):
            if self._is_accepted(value):
                # A conversion, as in "26.2 miles (42.195 km)", is one answer with what it converts.
                said = with_its_conversion(text, values, index)
                start, end = values[said[0]].start, values[said[-1]].end
                before = text[max(0, start - 60) : start]
                is_offered = _OR_BEFORE.search(before) or _OR_NEXT.match(text, end)
                is_denied = phrases.is_denied(text, start, end) or _RELATIVE_TO.search(before)
                if start in main and stands_alone(text, values, index) and not (is_offered or is_denied):
                    return True
        return False

    def _is_affirmed(self, text: str, start: int, end: int) -> bool:
        before = text[max(0, start - 60) : start]
        if phrases.is_denied(text, start, end) or _RELATIVE_TO.search(before):
            return False
        is_a_name = text[start].isupper()
        in_a_list = is_a_name and (_AND_A_NAME.match(text, end) or _A_NAME_AND.search(before))
        if in_a_list or _OR_BEFORE.search(before) or _OR_AFTER.match(text, end):
            # "Rome, or Roma" offers two accepted spellings and no choice.
            offered = re.split(
                rf"{phrases.OR}|\band\b|[/,]", _COPULA.split(text)[-1].replace("(", "").replace(")", "")
            )
            return all(self._is_all_of(part) for part in offered if part.strip(" ."))
        # In "The city beside Paris is Lyon", the answer is what follows the verb.
        verb = _COPULA.search(text, end)
        describes_another = verb and re.search(r"(?i)\b(?:of|from|to|with|after|before) (?:the )?\Z", before)
        return not (describes_another and not _COPULA.search(before) and _NAMES_ONE.search(text.rstrip(".!")))

    def _stands_whole(self, text: str, words: list[Word], first: int, last: int) -> bool:
        """Whether the words are not a piece of a longer name or list, as York is of New York."""
        start, end = words[first].start, words[last].end
        clause = _CLAUSE_END.split(text[:start])[-1] + " " + _CLAUSE_END.split(text[end:])[0]
        others = set(keys_of(clause)) - ARTICLES - _KINDS - {"(", ")", "[", "]", "{", "}"}
        is_a_phrase = len(others) <= 3 and not others <= self._asked and not others & _SMALL_WORDS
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
                if names.is_a_full_name(text, words, first, last, self._asks_for_a_person):
                    continue
            if key == "jr" and first == last:
                continue
            if gap not in ("", " ") or key in _SMALL_WORDS | _KINDS or not theirs.isalnum():
                continue
            if is_unspaced(mine) != is_unspaced(theirs) or mine.isascii() != theirs.isascii() == (not gap):
                continue
            is_a_compound = _is_kanji(mine) and _is_kanji(theirs) and re.search("[\u3041-\u309f]", text)
            is_a_longer_name = mine.isupper() and (theirs.isupper() or (theirs.isdigit() and index > last))
            is_a_sentence = mine.isupper() and theirs.islower()
            if (
                is_a_compound
                or (is_a_longer_name and key not in self._asked)
                or (is_a_phrase and not is_a_sentence)
            ):
                return False
        return True

    def _names_another(self, text: str) -> bool:
        """Whether the sentence gives something of the answer's kind, so that a later one cannot take its place."""
        main = _main_clause(text)
        clause = text[main.start : main.stop].split(", ")[0].rstrip(".! ")
        if len(words_of(clause)) <= 2 or (is_unspaced(clause) and _COPULA.search(clause)):
            return True
        named = _NAMES_ONE.search(clause)
        if named and named["last"][0].isupper() == any(answer[:1].isupper() for answer in self._answers):
            return not set(keys_of(named["last"])) <= self._asked
        subject = re.match(r"([A-Z]\w+(?: [A-Z]\w+)*) (?:is|was) the\b", clause)
        return bool(subject and not set(keys_of(subject[1])) <= self._asked)


def _main_clause(text: str) -> range:
    """Where the sentence says its answer: after any lead-in or "but", and before any reason or aside."""
    start = 0
    for contrast in _CONTRAST.finditer(text):
        if _COPULA.search(text, contrast.end()) or re.search(r"not\b|n't|不", text[: contrast.start()]):
            start = contrast.end()
    lead = _LEADS_IN.match(text, start)
    if lead and (" " in lead[0].strip() or lead[0].strip(" ,;").casefold() in _SMALL_WORDS | {"no"}):
        start = lead.end()
    end = _SUBORDINATE.search(text, start + 1)
    # In "The city, which lies on the Seine, is Paris", the clause goes on.
    goes_on = (
        end
        and not _COPULA.search(text, start, end.start())
        and re.search(r"[,)] (?:is|was) ", text[end.end() :])
    )
    return range(start, end.start() if end and not goes_on else len(text))


def _closing(sentences: list[Sentence]) -> list[Sentence]:
    """The sentences under the last heading such as "Conclusion", or else those after the last list."""
    runs = [list(run) for part, run in groupby(sentences, lambda s: s.part) if part == "conclusion"]
    return runs[-1] if runs else [s for s in sentences if s.closes]


def _in_full(key: str) -> str:
    return _ABBREVIATIONS.get(key, key)


def _without_article(keys: list[str]) -> list[str]:
    return keys[1:] if keys[1:] and keys[0].casefold() in ARTICLES else keys


def _is_kanji(char: str) -> bool:
    return "\u3400" <= char <= "\u9fff"
