"""Finds the lettered choices that a reply commits to."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from string import ascii_uppercase
from typing import NamedTuple

from vftui.tasks.answers import phrases
from vftui.tasks.answers.reader import Reply, Sentence, Unclear, first_sentence
from vftui.tasks.answers.spelling import fold, keys_of, places_of, without_latex, words_of

Letters = frozenset[str]

_JOINS = "0-9A-Za-z\u00c0-\u04ff"
_CAPITAL = re.compile(rf"(?<![{_JOINS}'°\\_^-])(?<!\w\.)[A-Z](?![{_JOINS}+#_^]|['.-][{_JOINS}]|\(\w\))")
_INTRODUCTION = re.compile(
    r"""(?i)(?:[\s$"'{*•>-]|(?:options?|choices?|letters?|both|opción|вариант)\b:?|[选選][项項])*(?:[(\[<][\s"']*)?"""
)
_SMALL = re.compile(r"""[a-z](?=[)\]]|[.!"'}$]* *(?:\n|\Z)|\. |, [a-z]\b| (?:or|and) [a-z]\b)""")
_LOOK_ALIKES = dict(zip("АВСЕΑΒ", "ABCEAB", strict=True))
_CLOSING = re.compile(r"""[)\]>"'$}]*(?:[.:] ?| ?[-—] | ?\(| (?=\S))?["']?""")
_ENDS_A_CLAUSE = re.compile(
    rf"""[)"'$}}]*(?: ?(?:\n|\Z|[.,;:!(—](?!\d))| {phrases.REASON}| - | is\b|[\u0e00-\ud7af])"""
)
_AND_ANOTHER = re.compile(rf"""[)\]"']* ?(?:[,;/&+] ?(?:{phrases.AND} ?)?|{phrases.AND} ?)""")
_OR_ANOTHER = re.compile(rf"{phrases.OR}|(?i:could|might|may) (?:also )?be")
_EXPLAINS = re.compile(rf"{phrases.REASON}|(?i:\bnot\b|\brather\b|\binstead\b)")
_IS_A_SUBJECT = re.compile(r"[)\]]? (?:is|are|would|does|do|has|have)\b")
# After these, A and I cannot be the article and the pronoun.
_FOLLOWS_A_LETTER = re.compile(
    rf" (?:{phrases.REASON}|{phrases.OR}|{phrases.AND}|(?:is|seems|fits|matches|has|with|for|in|at|by|from|of|on|to"
    r"|here|only|alone|but|not|so|that|the|then|therefore|rather|according|considering|ist|est|es)\b)"
)
_NAMES_A_LETTER = re.compile(r"(?i:(?:option|choice|letter|is|be|it's) |[(\[])\Z")
_NAMES_SOMETHING_ELSE = re.compile(
    r"(?i:\d ?|(?:vitamin|type|group|class|point|hepatitis|plan|part|figure|war|grade|phase) )\Z|[=+*^] ?\Z"
)
_LISTED = re.compile(r"^[ \t*•-]*(?:Option )?\(?([A-Z])[.):](?!\S)(.*)", re.MULTILINE)
_ITEM = re.compile(r"[ \t*•-]*\(?([A-Z])(?:[.):](?!\S).*)?,?[ \t]*(?:\n+|\Z)")
_REJECTS = re.compile(r"(?i)\b(?:no|not|wrong|incorrect|false)\b|n't\b|[❌✗✘]")
_AFFIRMS = re.compile(r"(?i)(?<!not )\b(?:correct|right|best)\b|[✅✓✔]|(?<!不)正[确確]")


class _Named(NamedTuple):
    letter: str
    end: int
    """Where the letter ends, with the choice's own text if that follows."""


def committed_letters(reply: Reply, choices: Sequence[str] = (), several: bool = False) -> Letters | None:
    """The letters, or None. Unless `several` are asked for, a reply that gives more than one gives none.

    `choices` are the texts of the choices, where they are known.
    """
    reader = _LetterReader(choices, several)
    letters = reader.read(reply)
    return letters if letters and letters <= reader.offered and (several or len(letters) == 1) else None


class _LetterReader:
    """Reads the chosen letters from a reply, by the letters themselves or by the choices' texts."""

    def __init__(self, choices: Sequence[str], several: bool) -> None:
        self._texts = {
            letter: without_latex(fold(text)).strip()
            for letter, text in zip(ascii_uppercase, choices, strict=False)
        }
        self._keys = {letter: keys_of(text) for letter, text in self._texts.items()}
        self._several = several
        self.offered = frozenset(self._texts or ascii_uppercase)

    def read(self, reply: Reply) -> Letters | None:
        text = without_latex(reply.text)
        try:
            for mark in reply.marks:
                if found := self._opening(without_latex(mark.text), mark.kind == "phrase"):
                    return found
                if mark.kind == "label" and (found := self._within(first_sentence(mark.text))):
                    return found
            if reply.is_cut_off:
                return self._alone(first_sentence(text))
            return self._unmarked(text, [s for s in reply.sentences if not s.is_aside] or reply.sentences)
        except Unclear:
            return None

    def _unmarked(self, text: str, sentences: list[Sentence]) -> Letters | None:
        """An unmarked reply's letters: a conclusion's, else one called right or stressed, else one that opens it."""
        affirming = [s for s in sentences if _AFFIRMS.search(s.text) and not _REJECTS.search(s.text)]
        for sentence in [
            *(s for s in reversed(sentences) if s.concludes),
            *affirming[::-1][: not self._several],
        ]:
            if found := self._within(sentence.text):
                return found
        listed = {letter for letter, _ in _LISTED.findall(text[-20_000:])}
        stressed = {
            self._alone(s.text[place.start : place.stop])
            for s in sentences
            for place in s.stressed
            if not phrases.is_denied(s.text, place.start, place.stop)
        } - {None}
        if len(stressed) == 1 and not self._several:
            return stressed.pop()
        if sentences and len(listed) <= 1 and (found := self._alone(first_sentence(text))):
            return found
        if sentences and "\n" in text and (found := self._alone(sentences[-1].text)) and not listed & found:
            return found
        if len(listed) > 1:
            kept = {letter for letter, rest in _LISTED.findall(text) if not _REJECTS.search(rest)}
            return frozenset(kept) if kept != self.offered else None
        return self._within("\n".join(sentence.text for sentence in sentences))

    def _alone(self, text: str) -> Letters | None:
        """The letters of a text that is only an answer, perhaps with its reason."""
        named = self._named(text, 0, False)
        is_labelled = named and (_LISTED.match(text) or _ENDS_A_CLAUSE.match(text, named.end))
        if not (is_labelled or self._several) or (named and _IS_A_SUBJECT.match(text, named.end)):
            return None
        with suppress(Unclear):
            return self._opening(text, False)
        return None

    def _opening(self, text: str, is_in_a_sentence: bool) -> Letters | None:
        if self._several and (run := re.match(r"[A-Z](?: ?[A-Z]){1,25}\b(?! [a-z]|')", text)):
            joined = run[0].replace(" ", "")
            if len(set(joined)) == len(joined) and set(joined) <= self.offered:
                return frozenset(joined)
        if (named := self._named(text, 0, is_in_a_sentence)) is None:
            return None
        if items := self._items(text):
            return items
        if phrases.is_denied(text, 0, named.end):
            return None
        letters, end = {named.letter}, named.end
        while (joint := _AND_ANOTHER.match(text, end)) and (other := self._named(text, joint.end(), False)):
            if _IS_A_SUBJECT.match(text, other.end) or phrases.is_denied(text, other.end, other.end):
                break
            letters.add(other.letter)
            end = other.end
        rest = _EXPLAINS.split(first_sentence(text[end : end + 120]))[0]
        if (hedge := _OR_ANOTHER.search(rest)) and set(self._mentions(rest[hedge.end() :])) - letters:
            raise Unclear
        return frozenset(letters)

    def _items(self, text: str) -> Letters | None:
        """The letters of a list with a choice on each line, without those that it goes on to reject."""
        lines, at = [], 0
        while (item := _ITEM.match(text, at)) and item.end() > at:
            lines.append(item)
            at = item.end()
            if item[0].endswith("\n\n"):
                break
        if len(lines) < 2:
            return None
        own = {item[1]: item[0].replace(self._texts.get(item[1], "\0"), "") for item in lines}
        return frozenset(letter for letter, rest in own.items() if not _REJECTS.search(rest))

    def _named(self, text: str, at: int, is_in_a_sentence: bool) -> _Named | None:
        """The choice that is named at `at`, by its letter or by its whole text."""
        start = _INTRODUCTION.match(text, at).end()  # type: ignore[union-attr]
        by_text = self._by_text(text, at, self._texts) or self._by_text(text, start, self._texts)
        if by_text and by_text.end > start + 2:
            return by_text
        char = text[start : start + 1]
        if _CAPITAL.match(text[start : start + 5]):
            is_named = is_in_a_sentence or _NAMES_A_LETTER.search(text, at, start)
            letter = None if _is_a_word(text, start, bool(is_named)) else char
        elif char in _LOOK_ALIKES and re.match(r"[).]| *(?:\n|\Z)", text[start + 1 : start + 9]):
            letter = _LOOK_ALIKES[char]
        else:
            letter = char.upper() if _SMALL.match(text, start) and not by_text else None
        own = {char.upper(): ""} if char.upper() in self._texts else {}
        with_text = self._by_text(text, _CLOSING.match(text, start + 1).end(), own) if char else None  # type: ignore[union-attr]
        return with_text or (_Named(letter, start + 1) if letter else by_text)

    def _by_text(self, text: str, at: int, among: dict[str, str]) -> _Named | None:
        """The longest choice whose text stands at `at`, up to the end of a clause."""
        longest = max((len(self._texts[letter]) for letter in among), default=0)
        window = text[at : at + 2 * longest + 20]
        words = words_of(window)
        found = []
        for letter in among:
            keys = self._keys[letter]
            skip = int(bool(words) and words[0].key in ("the", "a", "an") and keys[:1] != [words[0].key])
            if keys and [word.key for word in words[skip : skip + len(keys)]] == keys:
                end = at + words[skip + len(keys) - 1].end
                if _ENDS_A_CLAUSE.match(text, end) or re.match(
                    f" (?:{phrases.OR}|{phrases.AND})", text[end : end + 9]
                ):
                    # Choices such as Co and CO differ only in case or punctuation.
                    found.append((end, self._texts[letter].rstrip(".") in window, letter))
        found.sort(reverse=True)
        if not found or (found[1:] and found[0][:2] == found[1][:2]):
            return None
        return _Named(found[0][2], found[0][0])

    def _within(self, text: str) -> Letters | None:
        """Every choice that the text names and does not deny. Letters count before texts."""
        text = without_latex(text)
        letters = frozenset(self._mentions(text, by_text=False)) or frozenset(self._mentions(text))
        if len(letters) > 1 and (not self._several or _OR_ANOTHER.search(text)):
            main = _EXPLAINS.split(text)[0]
            if main == text or "\n" in text or not (found := self._within(main)):
                raise Unclear
            return found
        return letters or None

    def _mentions(self, text: str, by_text: bool = True) -> Iterator[str]:
        words = words_of(text)
        spelt = [
            (words[at].start, words[at + len(keys) - 1].end, letter)
            for letter, keys in self._keys.items()
            for at in places_of(keys, words)
            if len(self._texts[letter]) > 1 or self._texts[letter].isdigit()
        ][:200]
        named = [
            (*found.span(), found[0])
            for found in _CAPITAL.finditer(text)
            if found[0] in self.offered and _is_a_letter(text, found.start())
        ][-200:]
        denied_until = -1
        for start, end, letter in sorted(named + spelt * by_text):
            if any(first <= start and end <= last and last - first > end - start for first, last, _ in spelt):
                continue  # The C of "Vitamin C", or the "red" of "dark red".
            # In "not A or C" and "A and C are wrong", one denial covers the list.
            follows = denied_until >= 0 and _IN_A_LIST.fullmatch(text, denied_until, start)
            rest = _REST_OF_A_LIST.match(text, end)
            if follows or phrases.is_denied(text, start, rest.end() if rest else end):
                denied_until = end
            else:
                yield letter


_IN_A_LIST = re.compile(rf"[)\]]?,? ?(?:{phrases.OR}|{phrases.AND}|nor)? ?[(\[]?")
_REST_OF_A_LIST = re.compile(
    rf"(?:[)\]]?(?:, | ?(?:{phrases.AND}|or) ?|, and )[(\[]?[A-Z]\b){{1,9}}(?=\)? ?(?:are|[\u3400-\u9fff]))"
)


def _is_a_word(text: str, at: int, is_named: bool) -> bool:
    """Whether the capital at `at` is the English "A" or "I"."""
    if text[at] not in "AI" or not re.match(r" [a-z\d]", text[at + 1 : at + 3]):
        return False
    if _FOLLOWS_A_LETTER.match(text, at + 1):
        return False
    return text[at] == "I" or not is_named


def _is_a_letter(text: str, at: int) -> bool:
    """Whether the capital at `at` names a choice, and not a word, a unit or a variable."""
    before = text[max(0, at - 12) : at]
    if _NAMES_SOMETHING_ELSE.search(before) or text[at + 1 : at + 3].lstrip().startswith("="):
        return False
    return not _is_a_word(text, at, bool(_NAMES_A_LETTER.search(before)))
