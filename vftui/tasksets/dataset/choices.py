"""Multiple choice: a row's options, its right letter, and the letter that a reply gives."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

from vftui.tasks.answers.reader import extract_boxed_answer
from vftui.tasksets.dataset.config import ChoiceAnswer
from vftui.tasksets.dataset.fields import Unusable, as_text, is_blank

_TAIL_CHARS = 20_000
_MARKUP = re.compile(r"\\(?:text\w*|math\w*|boxed)|\\[()\[\]]|[*_`${}\"“”]")
_ALONE = re.compile(r"[(\[]?([A-Za-z])[)\].:]{0,2}")
_LETTER = r"(?<![\w'’/-])(?<!\w\.)[A-Z](?![\w'’+#-]|\.\w)"
# "A" and "I" before another word are usually English.
_ENGLISH = r"(?:A(?! (?:or|and|is|because|since|as)\b)|I(?! (?:or|is|because)\b)) [a-z\d]"
_MENTION = re.compile(rf"(?!{_ENGLISH}){_LETTER}|(?<=/)[A-Z]\b")
_STATEMENT = re.compile(
    r"(?i:(?<!wrong )(?<!incorrect )\b(?:answer|(?:correct|best|right|final|my) (?:choice|option))"
    r"(?: is| would be| must be|\s?[:=>])[\s:]{0,9}(?:option |choice )?)[(\[]?"
    rf"((?!{_ENGLISH}){_LETTER}|[a-z](?=[)\]]|\.?[ \t]*(?:\n|\Z)))"
)
_ALTERNATIVE = re.compile(
    r"(?:[)\]]? ?(?:[,/&]|and\b) ?|[^\n.]{0,80}?\b(?:or|maybe|possibly|perhaps) (?:option )?)"
    rf"[(\[]?(?!{_ENGLISH})[A-Z]\b(?!['’]|\)? (?:is|are|would|does)\b)"
)
_LISTED = re.compile(r"^[ \t-]*\(?([A-Z])[.):](?!\S)", re.MULTILINE)
_DENIAL = re.compile(r"(?i)\b(?:not|never|neither|cannot|wrong|incorrect|rule[ds]? out|eliminate)\b|n['’]t\b")


def read_options(value: Any) -> dict[str, str]:
    """Each option's text by the row's own label; by letter, where the row has none."""
    labels: Sequence[Any] = ascii_uppercase
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        labels, value = value.get("label") or labels, value["text"]
    elif isinstance(value, dict):
        labels, value = list(value), list(value.values())
    if not isinstance(value, list):
        raise Unusable("should be a list of choices. For a column each, list their names in choices_field.")
    texts = ["" if is_blank(option) else as_text(option).strip() for option in value]
    while texts and not texts[-1]:
        texts.pop()
    if not all(texts):
        raise Unusable(f"has an empty choice, number {texts.index('') + 1}.")
    options = {str(label): text for label, text in zip(labels, texts, strict=False)}
    if not 2 <= len(texts) <= 26 or len(options) != len(texts):
        raise Unusable(f"should hold 2 to 26 choices with a label each, but holds {len(texts)}.")
    return options


def list_options(options: dict[str, str]) -> str:
    return "\n".join(
        f"{letter}. {text}" for letter, text in zip(ascii_uppercase, options.values(), strict=False)
    )


def right_letter(answer: str, options: dict[str, str], written_as: ChoiceAnswer | None) -> str:
    """The letter that `answer` stands for, provided that it can stand for only one."""
    alone = _ALONE.fullmatch(answer)
    label = (alone[1] if alone else answer).upper()
    labels = [key.upper() for key in options] or list(ascii_uppercase)
    number = int(answer) if answer.isdecimal() and len(answer) < 4 else -1
    readings = {
        "letter": [index for index, key in enumerate(labels) if key == label],
        "text": [index for index, text in enumerate(options.values()) if text == answer],
        "index": [number] if 0 <= number < len(labels) else [],
        "number": [number - 1] if 1 <= number <= len(labels) else [],
    }
    if written_as is None and not readings["letter"] and (readings["index"] or readings["number"]):
        raise Unusable(
            f'is {answer}. Say what that means with taskset.choice_answer: "index" (0 is A), '
            '"number" (1 is A) or "text" (the choice itself).'
        )
    places = set(readings[written_as] if written_as else readings["letter"] + readings["text"])
    if len(places) > 1:
        raise Unusable(
            f'is {answer!r:.60}, which fits two choices. Set taskset.choice_answer, such as "letter".'
        )
    if not places:
        fix = (
            f"Its choices are {labels[0]} to {labels[-1]}."
            if options
            else "Use a letter, or set choices_field."
        )
        raise Unusable(f"is {answer!r:.60}, which names no choice. {fix}")
    return ascii_uppercase[places.pop()]


def chosen_letter(reply: str, texts: Sequence[str]) -> str | None:
    """The one choice that the reply commits to, or None."""
    letter = _chosen(reply[-_TAIL_CHARS:], texts)
    return letter if letter and letter in ascii_uppercase[: len(texts) or None] else None


def _chosen(reply: str, texts: Sequence[str]) -> str | None:
    said = _plain(extract_boxed_answer(reply))
    if alone := _ALONE.fullmatch(said):
        return alone[1].upper()
    bare = said.removesuffix(".").casefold()
    if same := [
        index for index, text in enumerate(texts) if _plain(text).removesuffix(".").casefold() == bare
    ]:
        return ascii_uppercase[same[0]] if len(same) == 1 else None
    if statements := list(_STATEMENT.finditer(said)):
        last = statements[-1]
        rest = said[last.end() :]
        is_a_list = "\n" in last[0] and len(set(_LISTED.findall(said[last.start() :]))) > 1
        is_denied = re.match(r"\)? is (?:not|wrong|incorrect)\b", rest)
        return None if is_a_list or is_denied or _ALTERNATIVE.match(rest) else last[1].upper()
    if len(listed := set(_LISTED.findall(said))) > 1:
        return None
    for text in texts:
        if len(text) > 1:  # The C of "B. Vitamin C" is no second choice.
            said = re.sub(rf"(?<=[A-Z][.):] ){re.escape(_plain(text))}", "", said)
    mentioned = set(_MENTION.findall(said)) & set(ascii_uppercase[: len(texts) or None])
    if len(mentioned) != 1 or (not listed and _DENIAL.search(said)):
        return None
    return str(mentioned.pop())


def _plain(text: str) -> str:
    return _MARKUP.sub("", text).strip()
