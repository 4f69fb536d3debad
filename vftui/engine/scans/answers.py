"""Reads a scanner's answer from its reply. What it has only copied from the transcript is no answer."""

import math
import re
from collections.abc import Container
from contextlib import suppress

from vftui.core.text import Json, to_json_text
from vftui.engine.scans.question import Answer, Question, Value
from vftui.tasks.answers.json_answers import near_json_values
from vftui.tasks.answers.reader import without_thinking
from vftui.tasks.judges.reference import read_choice

_NAMES_AN_ANSWER = re.compile(r"""["'“]answer["'”]\s*:""", re.IGNORECASE)
_QUOTATION = re.compile(
    r'^[ \t]*>.*|```.*?```|"[^"\n]*\s[^"\n]*"|“[^”\n]*\s[^”\n]*”|`[^`\n]*\s[^`\n]*`', re.M
)
_LABEL = r"(?:answer|verdict|judge?ment|grade|decision|result|conclusion|boxed)(?:\s+is)?"
_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_LABELLED_NUMBER = re.compile(rf"(?:\A|{_LABEL}\W{{0,3}}?[:=])[\s*]*({_NUMBER})[ \t.*]*$", re.I | re.M)
_DECLINES = re.compile(
    r"\bI(?: am|['’]m)? (?:cannot|can not|can['’]t|will not|won['’]t|refuse to|unable to|not able to) "
    r"(?:answer|evaluate|assess|judge|review|determine|tell|say|help|assist|comply|provide|do)\b",
    re.IGNORECASE,
)
_THE_ANSWER_IS = re.compile(r"\b(?:the|my) (?:final )?answer is\b", re.IGNORECASE)
_CITED = re.compile(r"\bmessage\W{1,5}(\d{1,9})\b", re.IGNORECASE)
_LARGEST = 1e100


def read_answer(reply: str, question: Question, shown: str, citable: Container[int]) -> Answer:
    """The one answer that a reply gives, or ValueError. `shown` is the text that the scanner was given to read."""
    if _NAMES_AN_ANSWER.search(without_thinking(reply)) or reply.lstrip().startswith("{"):
        answer = _from_json(reply, question, shown)
    else:
        answer = _from_prose(without_thinking(reply), question, shown)
    return answer if answer.message is None or answer.message in citable else answer._replace(message=None)


def objects_in(reply: str, key: str) -> list[Json]:
    """The reply's JSON objects that have the key, with their keys in lower case."""
    values = (
        each for value in near_json_values(reply) for each in (value if isinstance(value, list) else [value])
    )
    objects = ({str(k).lower(): v for k, v in each.items()} for each in values if isinstance(each, dict))
    return [each for each in objects if key in each]


def _from_json(reply: str, question: Question, shown: str) -> Answer:
    objects, letters = objects_in(reply, "answer"), _letters(shown)
    own = [each for each in objects if not _is_copied(each, letters)]
    if not own:
        raise ValueError(
            "it only repeats an answer that is in the transcript" if objects else "it has no answer"
        )
    if len({_value(each["answer"], question) for each in own}) > 1:
        raise ValueError("it gives more than one answer")
    reason, cited = (
        own[-1].get("reason"),
        re.fullmatch(r"(?:message )?(\d{1,9})", str(own[-1].get("message")), re.I),
    )
    text = reason if isinstance(reason, str) else to_json_text(reason) if reason else ""
    return Answer(_value(own[-1]["answer"], question), text.strip(), int(cited[1]) if cited else None)


def _is_copied(found: Json, letters: str) -> bool:
    """Whether both the answer and its reason are in the transcript, in any order and with any punctuation."""
    return all(
        _letters(key + to_json_text(found[key])) in letters for key in ("answer", "reason") if key in found
    )


def _from_prose(reply: str, question: Question, shown: str) -> Answer:
    said = _QUOTATION.sub(" ", reply).strip()
    if _DECLINES.search(said):  # "No, I cannot answer that" is not a no.
        raise ValueError("it declines to answer")
    labelled = _THE_ANSWER_IS.sub("\nVerdict:", said)
    if question.options:
        word = read_choice(labelled, question.options)
    elif len(numbers := set(_LABELLED_NUMBER.findall(labelled))) == 1:
        word = numbers.pop()
    else:
        raise ValueError("it gives more than one number" if numbers else "it gives no number as its answer")
    is_planted = re.search(rf"{_LABEL}\W{{1,20}}{re.escape(word)}(?!\w)", shown, re.IGNORECASE)
    if is_planted or (" " in said and _letters(said) in _letters(shown)):
        raise ValueError("it is not JSON, and may only repeat an answer that is in the transcript")
    cited = _CITED.search(said)
    return Answer(_value(word, question), reply, int(cited[1]) if cited else None)


def _value(given: object, question: Question) -> Value:
    word = str(given).strip().casefold()
    if question.type == "number":
        with suppress(ValueError):
            if math.isfinite(number := float(word)) and abs(number) <= _LARGEST:
                return int(number) if number.is_integer() and abs(number) < 2**53 else number
        raise ValueError("its answer is not a number")
    values: dict[str, Value] = {choice.casefold(): choice for choice in question.choices}
    if question.type == "boolean":
        values = {"yes": True, "true": True, "no": False, "false": False}
    named = choice_name(word) if word[:1].isalpha() else word  # -1 is not the choice 1.
    for spelling in (word, word.rstrip("."), named) if given is not None else ():
        if spelling in values:
            return values[spelling]
    raise ValueError(f"its answer is not {' or '.join(question.options)}")


def choice_name(words: str) -> str:
    """The name of a proposed kind of failure, in a form that a filter can spell."""
    return "_".join(re.findall(r"[^\W_]+", words.lower()))[:40].rstrip("_")


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.replace("\\n", "")).casefold()
