"""Turns one row into a task, with worked examples before its prompt."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import PurePath
from string import ascii_uppercase
from typing import TypeVar

from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.messages import AssistantMessage, Messages, as_messages
from vftui.core.task_data import TaskResources, TaskTimeout
from vftui.core.text import Json, TooDeep, content_key, exact_json, to_json
from vftui.tasks.answers.formulas.math_answers import require_math_verify
from vftui.tasks.answers.json_answers import load_schema
from vftui.tasks.answers.numbers import is_a_number
from vftui.tasksets.dataset.answers import Notation, check_not_mangled, is_mangled_number, written_answers
from vftui.tasksets.dataset.choices import is_a_letter, right_letters, row_options, shuffled_order
from vftui.tasksets.dataset.config import HUB_PREFIX, DatasetConfig, FewshotConfig
from vftui.tasksets.dataset.fields import MISSING, Row, Unusable, as_text, is_blank, no_such_field
from vftui.tasksets.dataset.matchers import (
    PLAIN_COLUMNS,
    DatasetData,
    DatasetTask,
    MatchedTask,
    Matcher,
    MeasuredTask,
)
from vftui.tasksets.dataset.prompts import build_prompt

ConfigT = TypeVar("ConfigT", bound=DatasetConfig)


@dataclass(frozen=True, slots=True)
class Question:
    """What a row asks, and what it accepts."""

    source: str
    """A hash of the cells that it is made from, whatever the template, the examples or the order of its choices."""
    prompt: str | Messages
    answers: list[str]
    accepted: tuple[str, ...]
    """The answers as the matchers are to read them."""
    choices: tuple[str, ...]
    """The texts of the choices as they are shown, if the answers are their letters."""


class TaskBuilder:
    """Reads each row's question, and makes its task. `resolve_auto` must have filled in the config."""

    def __init__(
        self, config: DatasetConfig, notation: Notation, is_auto: bool, prompt_only: Collection[str]
    ) -> None:
        """`is_auto` says that the survey chose `match`. The `prompt_only` fields are wording, and are not kept."""
        self.config = config
        self.notation = notation
        self.is_auto = is_auto
        self.matchers = _matchers(config)
        self.is_lettered = "choice" in (config.match, *config.metrics) or bool(config.shuffle_choices)
        self.required = config.required_fields
        self.is_first = True
        # These are in the prompt or answer already. A template's fields stay, as one may be a category.
        self.consumed = {config.answer_column, config.image_field, *prompt_only}
        if not config.prompt_template:
            self.consumed.update(config.prompt_fields)
        # By name: a template may move them, but 1 and 2 is another row than 2 and 1.
        self.source_fields = sorted(
            filter(None, {*config.prompt_fields, config.image_field} - {*prompt_only})
        )
        # One copy for all: pydantic would otherwise copy these defaults for each row.
        self.shared = {"timeout": TaskTimeout(), "resources": TaskResources()}
        self.reserved = DatasetData.model_fields.keys() - PLAIN_COLUMNS

    def task(self, idx: int, row: Row, question: Question) -> DatasetTask:
        config, answers = self.config, question.answers
        data = DatasetData.model_validate(
            {
                **self._other_columns(row),
                **self.shared,
                "idx": idx,
                "prompt": question.prompt,
                "system_prompt": config.system_prompt,
                "answer": answers[0] if len(answers) == 1 else answers or None,
            }
        )
        if not self.matchers:
            return DatasetTask(data, config.task, question.source)
        cls = MeasuredTask if config.match == "none" else MatchedTask
        return cls(data, config.task, question.source, self.matchers, question.accepted, question.choices)

    def question(self, row: Row) -> Question:
        """Read a row's prompt and answers. Raises InputError for a row that cannot be asked or marked."""
        config = self.config
        self._check_fields(row)
        try:
            options = row_options(row, config.choice_fields) if config.choice_fields else {}
        except Unusable as error:
            raise row.problem(", ".join(config.choice_fields), error) from None
        texts = list(options.values())
        source = content_key([[str(row.get(field)) for field in self.source_fields], sorted(texts)])
        try:
            answers = written_answers(row, config)
            if self.is_lettered and answers:
                answers = accepted = right_letters(answers, options, config)
            else:
                accepted = self._accepted(answers, row)
            self._check_list(answers)
        except Unusable as error:
            raise row.problem(config.answer_column, error) from None
        if config.shuffle_choices:
            # By the row's content, so that no other row or selection changes this one's order.
            asked = [row.get(field) for field in config.prompt_fields]
            order = shuffled_order(texts, ascii([config.choices_seed, asked, texts]))
            texts = [texts[place] for place in order]
            answers = accepted = sorted(ascii_uppercase[order.index(ord(a) - ord("A"))] for a in answers)
        prompt = build_prompt(row, config, texts)
        return Question(
            source,
            prompt,
            list(map(str, answers)),
            tuple(map(str, accepted)),
            tuple(texts) * self.is_lettered,
        )

    def _check_fields(self, row: Row) -> None:
        if row.error:
            raise row.error
        for field, key in self.required.items():
            # Later rows may have no image, or fewer choices.
            is_optional = not self.is_first and key in ("image_field", "choices_field")
            if not is_optional and row.get(field) is MISSING:
                raise no_such_field(row.where, field, key, row.values)
        self.is_first = False

    def _accepted(self, answers: list[str], row: Row) -> list[str]:
        config, accepted = self.config, []
        for answer in answers:
            if self.is_auto and config.match != "none":
                check_not_mangled(answer, row, "auto")
            is_words = self.is_auto and config.match == "numeric" and not is_a_number(answer)
            if is_words and not is_mangled_number(answer, row):
                # It lies past the rows that were surveyed. `text` reads numbers as `numeric` does.
                config.match = config.default_match = "text"
                self.matchers = _matchers(config)
            for matcher in self.matchers:
                check_not_mangled(answer, row, matcher.kind)
                matcher.expected(answer)
            reads_numbers = any(matcher.kind in ("numeric", "text") for matcher in self.matchers)
            accepted += self.notation.spellings(answer, row, config) if reads_numbers else [answer]
        return accepted

    def _check_list(self, answers: list[str]) -> None:
        are_capitals = self.is_auto and self.config.match == "text" and all(map(str.isupper, answers))
        may_be_choices = self.config.match == "choice" or are_capitals
        if may_be_choices and not self.config.answers and len(answers) > 1:
            letters = {answer.strip("()[].:").upper() for answer in answers}
            if len(letters) > 1 and all(map(is_a_letter, answers)):
                raise Unusable(
                    f"lists the choices {', '.join(sorted(letters))}. Say what a reply needs with "
                    'taskset.answers: "all" (every one, and no other) or "any" (one is enough).'
                )

    def _other_columns(self, row: Row) -> Json:
        """The row's unused columns. One such as `image` or `timeout` is renamed, so it is not taken for a setting."""
        columns = {}
        for column, value in row.values.items():
            if column in self.consumed:
                continue
            name = column
            while name in self.reserved or (name != column and name in row.values):
                name = f"row_{name}"
            try:
                columns[name] = value if type(value) in (str, int) else exact_json(to_json(value))
            except (ValueError, RecursionError):
                raise row.problem(column, f"is {TooDeep()}.") from None
        return columns


def _matchers(config: DatasetConfig) -> list[Matcher]:
    """The reward's matcher, if there is one, and then those of the metrics."""
    kinds = config.metrics if config.match in ("auto", "none") else [config.match, *config.metrics]
    if "math" in kinds:
        require_math_verify()
    extract = re.compile(config.extract) if config.extract else None
    violation = None if config.json_schema is None else load_schema(config.json_schema)
    needs_all = config.answers == "all"
    return [
        Matcher(kind, config.case_sensitive, needs_all, config.decimal, extract, violation) for kind in kinds
    ]


def example_source(config: ConfigT, fewshot: FewshotConfig) -> ConfigT:
    """The config that reads the examples. Another file of the same type is taken to have the same layout."""
    path = fewshot.path or config.path
    changes: dict[str, object] = {"path": path, "split": fewshot.split}
    if path != config.path:
        changes |= {"sheet": None, "subset": config.subset if path.startswith(HUB_PREFIX) else None}
    if PurePath(path or "").suffixes != PurePath(config.path or "").suffixes:
        changes |= dict.fromkeys(("format", "encoding", "delimiter", "columns"))
    return config.model_copy(update=changes)


class Examples:
    """The few-shot examples, grouped by the field that they must share with a task."""

    def __init__(self, rows: Iterable[Row], fewshot: FewshotConfig, builder: TaskBuilder) -> None:
        self.fewshot = fewshot
        self.needs_all = builder.config.answers == "all"
        self.groups: dict[str, list[tuple[str | Messages, Messages]]] = defaultdict(list)
        """Each example's prompt and turns, by its value of the field `same`."""
        for row in rows:
            if row.error:
                raise row.error
            group = self.groups[self._group_of(row)]
            # One to spare, for a task that is itself among the examples.
            if len(group) <= fewshot.n:
                question = builder.question(row)
                asked = [m for m in as_messages(question.prompt) if m.role != "system"]
                group.append(
                    (question.prompt, [*asked, AssistantMessage(content=self._reply(row, question))])
                )
            if len(group) > fewshot.n and not fewshot.same:
                break

    def before(self, question: Question, row: Row) -> Question:
        """The question with the examples between its system messages and the rest."""
        n, group = self.fewshot.n, self._group_of(row)
        others = [turns for prompt, turns in self.groups.get(group, []) if prompt != question.prompt][:n]
        if len(others) < n:
            whose = f" whose {self.fewshot.same} is {group!r:.60}" if self.fewshot.same else ""
            raise InputError(
                f"{row.where}: taskset.fewshot.n is {n}, but its source has {count_of(len(others), 'example')}"
                f"{whose}, this row aside. Lower n, or add examples."
            )
        messages = as_messages(question.prompt)
        system = list(takewhile(lambda message: message.role == "system", messages))
        turns = [message for example in others for message in example]
        return replace(question, prompt=[*system, *turns, *messages[len(system) :]])

    def _group_of(self, row: Row) -> str:
        return self._text(row, self.fewshot.same, "same") if self.fewshot.same else ""

    def _reply(self, row: Row, question: Question) -> str:
        if self.fewshot.reply_field:
            return self._text(row, self.fewshot.reply_field, "reply_field")
        if not question.answers:
            raise InputError(f"{row.where}: this example has no answer. Set taskset.fewshot.reply_field.")
        given = ", ".join(question.answers) if self.needs_all else question.answers[0]
        return f"Answer: {given}" if question.choices else given

    def _text(self, row: Row, field: str, key: str) -> str:
        if (value := row.get(field)) is MISSING:
            raise no_such_field(row.where, field, f"fewshot.{key}", row.values)
        if is_blank(value):
            raise row.problem(field, "is empty. Fill it in or remove the row.")
        return as_text(value).strip()
