"""Decides what a config leaves open, such as `match = "auto"`, from the first rows."""

import contextlib
import logging
import re
from collections.abc import Sequence

from vftui.tasks.answers.numbers import has_decimal_comma, is_a_number
from vftui.tasksets.dataset.answers import Notation, is_mangled_number, letters_in, written_answers
from vftui.tasksets.dataset.choices import is_a_letter, right_letters, row_options
from vftui.tasksets.dataset.config import DatasetConfig, Match
from vftui.tasksets.dataset.fields import Row, Unusable, as_text

_USUAL_CHOICE_FIELDS = ("choices", "options")
_DECIMAL_POINT = re.compile(r"(?<![\d.,])(?:0\.\d+|\d+\.(?:\d\d?|\d{4,}))(?![\d.,])")
# From these many rows on, it is no longer chance that the right choice always comes first.
_FIRST_BY_TEXT, _FIRST_BY_NUMBER, _FIRST_BY_LETTER = 3, 8, 10
_MANY_ANSWERS = 20

log = logging.getLogger(__name__)

Answered = list[tuple[Row, list[str]]]


def resolve_auto(config: DatasetConfig, rows: Sequence[Row]) -> Notation:
    """Fill in `config`, so that the choices are stored with the run, and return how the file writes numbers.

    A row that cannot be read has no say. It is reported when its task is built.
    """
    if config.match == "auto" and not config.choices_field and not config.prompt_template:
        config.choices_field = next((f for f in _USUAL_CHOICE_FIELDS if _is_unlisted(f, config, rows)), None)
    answered: Answered = []
    for row in rows:
        with contextlib.suppress(Unusable):
            if answers := written_answers(row, config):
                answered.append((row, answers))
    if config.match == "auto":
        config.match, reason = _match(config, answered)
        config.default_match = config.match
        log.info('match = "%s", as %s.', config.match, reason)
    if config.choices_field and config.shuffle_choices is None:
        config.shuffle_choices = _should_shuffle(config, answered)
    numbers = [answer for _, answers in answered for answer in answers if _is_a_short_number(answer)]
    has_comma = any(map(has_decimal_comma, numbers))
    has_point = any(map(_DECIMAL_POINT.search, numbers))
    return Notation(has_comma, has_point, len(numbers) >= _MANY_ANSWERS and not has_comma)


def _is_a_short_number(answer: str) -> bool:
    """Whether an answer is a number with no working, which would say nothing of how the file writes numbers."""
    return "####" not in answer and is_a_number(answer)


def _is_unlisted(field: str, config: DatasetConfig, rows: Sequence[Row]) -> bool:
    """Whether each row has choices in `field`, which the prompts do not show already."""
    prompt = config.prompt_fields[0]
    try:
        shown = [
            all(text in as_text(row.get(prompt)) for text in row_options(row, [field]).values())
            for row in rows
            if prompt in row.values
        ]
    except Unusable:
        return False
    return sum(shown) * 2 < len(shown)


def _match(config: DatasetConfig, answered: Answered) -> tuple[Match, str]:
    if config.is_judged_alone:
        return "none", "the judges give the reward"
    if config.choices_field or config.choice_answer:
        return "choice", "there are choices"
    if config.json_schema is not None:
        return "json", "there is a schema"
    answers = [(row, answer) for row, written in answered for answer in written]
    if config.answers == "all":
        if all(is_a_letter(answer) or letters_in(answer) for _, answer in answers):
            return "choice", "the answers are letters"
        return "contains", "a reply must give all the answers"
    others = [(row, answer) for row, answer in answers if not is_a_number(answer)]
    if len(others) * 2 <= len(answers) > 0 and all(is_mangled_number(text, row) for row, text in others):
        return "numeric", "the answers are numbers"
    return "text", "the answers are not all numbers"


def _should_shuffle(config: DatasetConfig, answered: Answered) -> bool:
    if config.answer_column != config.choice_fields[0]:
        firsts = []
        for row, answers in answered:
            with contextlib.suppress(Unusable):
                options = row_options(row, config.choice_fields)
                if right_letters(answers, options, config)[0] != "A":
                    return False
                firsts.append((answers[0], next(iter(options.values()))))
        if config.choice_answer in ("index", "number"):
            least = _FIRST_BY_NUMBER
        elif all(answer == text for answer, text in firsts):
            least = _FIRST_BY_TEXT
        else:
            # Whoever wrote letters chose this order, and a prompt or a choice may refer to them.
            if len(firsts) >= _FIRST_BY_LETTER:
                log.warning("the right choice is always A. Set taskset.shuffle_choices = true to mix them.")
            return False
        if len(firsts) < least:
            return False
    log.warning(
        "the right choice always comes first, so each row's choices are shuffled. "
        "To keep their order, set taskset.shuffle_choices = false."
    )
    return True
