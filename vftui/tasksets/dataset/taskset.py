"""Turns rows into tasks."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial

from pydantic import ConfigDict

from vftui.config.plugin_configs import TaskConfig
from vftui.core.errors import InputError
from vftui.core.nesting import TooDeep
from vftui.core.task_data import TaskData, TaskResources, TaskTimeout
from vftui.core.text import Json, exact_json, to_json
from vftui.core.threads import in_thread
from vftui.core.trace import Trace
from vftui.tasks.answers.math_answers import require_math_verify
from vftui.tasks.decorators import reward
from vftui.tasks.task import Task
from vftui.tasks.taskset import Taskset
from vftui.tasksets.dataset.choices import read_options, right_letter
from vftui.tasksets.dataset.config import DatasetConfig
from vftui.tasksets.dataset.fields import MISSING, Row, Unusable, as_text, is_blank, no_such_field
from vftui.tasksets.dataset.matchers import Matcher
from vftui.tasksets.dataset.prompts import build_prompt
from vftui.tasksets.dataset.rows import read_rows

_GIVEN_CHARS = 500
_QUICK_REPLY_CHARS = 20_000

log = logging.getLogger(__name__)


class DatasetData(TaskData):
    """The row's other columns are further fields."""

    model_config = ConfigDict(extra="allow")

    answer: str | list[str] | None = None


class DatasetTask(Task[DatasetData]):
    """With match = "none": only judges score it."""


class MatchedTask(DatasetTask):
    def __init__(
        self, data: DatasetData, config: TaskConfig, matcher: Matcher, choices: Sequence[str]
    ) -> None:
        super().__init__(data, config)
        self.matcher = matcher
        self.choices = choices

    @reward
    async def correct(self, trace: Trace[DatasetData]) -> float:
        answers = [self.data.answer] if isinstance(self.data.answer, str) else self.data.answer or []
        trace.stamp(expected=" | ".join(map(self.matcher.target, answers)))
        judge = partial(self.matcher.judge, trace.last_reply, answers, self.choices)
        may_be_slow = self.matcher.kind == "math" or len(trace.last_reply) > _QUICK_REPLY_CHARS
        verdict = await in_thread(judge) if may_be_slow else judge()
        trace.stamp(given=verdict.given and verdict.given[:_GIVEN_CHARS])
        return float(verdict.correct)


class DatasetTaskset(Taskset[DatasetTask, DatasetConfig]):
    def load(self) -> Iterator[DatasetTask]:
        config = self.config
        if config.match == "math":
            require_math_verify()
        if config.match != "none" and any(judge.weight for judge in config.task.judges):
            log.warning(
                "the reward is the matcher's score plus the judges', so it can exceed 1. "
                'For the judges alone, set taskset.match = "none".'
            )
        builder = _TaskBuilder(config)
        idx = -1
        for idx, row in enumerate(read_rows(config)):
            if row.error:
                raise row.error
            task = builder.build(idx, row)
            if (
                idx == 0
                and config.match == "math"
                and "box" not in f"{config.system_prompt}{task.data.prompt_text}"
            ):
                log.warning(
                    'match = "math" reads only \\boxed{} answers, but the prompt does not ask for one.'
                )
            yield task
        if idx < 0:
            raise InputError(f"{config.path} has no rows.")


class _TaskBuilder:
    def __init__(self, config: DatasetConfig) -> None:
        self.config = config
        self.matcher = Matcher(config.match, config.case_sensitive)
        self.required = config.required_fields
        self.answer_field = config.answer_field or "answer"
        # These are in the prompt or answer already. A template's fields stay, as one may be a category.
        self.consumed = {self.answer_field, config.image_field}
        if not config.prompt_template:
            self.consumed.update(config.prompt_fields)
        # One copy for all: pydantic would otherwise copy these defaults for each row.
        self.shared = {"timeout": TaskTimeout(), "resources": TaskResources()}
        self.reserved = frozenset(DatasetData.model_fields)

    def build(self, idx: int, row: Row) -> DatasetTask:
        config = self.config
        for field, key in self.required.items():
            # Later rows may have no image, or fewer choices.
            is_optional = idx > 0 and key in ("image_field", "choices_field")
            if not is_optional and row.get(field) is MISSING:
                raise no_such_field(row.where, field, key, row.values)
        options = self._options(row)
        data = DatasetData.model_validate(
            {
                **self._other_columns(row),
                **self.shared,
                "idx": idx,
                "prompt": build_prompt(row, config, options),
                "system_prompt": config.system_prompt,
                "answer": self._answer(row, options),
            }
        )
        if config.match == "none":
            return DatasetTask(data, config.task)
        return MatchedTask(data, config.task, self.matcher, tuple(options.values()))

    def _options(self, row: Row) -> dict[str, str]:
        if not (fields := self.config.choice_fields):
            return {}
        values = [row.get(field) for field in fields]
        try:
            return read_options(values[0] if len(fields) == 1 else values)
        except Unusable as error:
            raise row.problem(", ".join(fields), error) from None

    def _answer(self, row: Row, options: dict[str, str]) -> str | list[str] | None:
        config = self.config
        value = row.get(self.answer_field)
        if self.answer_field not in self.required and is_blank(value):
            return None
        if config.answer_separator and isinstance(value, str):
            value = value.split(config.answer_separator)
        values = value if isinstance(value, list) and value else [value]
        try:
            if any(map(is_blank, values)):
                raise Unusable(
                    f"{'holds an empty answer' if values[1:] else 'is empty'}. Fill it in or remove it."
                )
            if config.match != "none" and any(isinstance(item, dict | list | bytes) for item in values):
                raise Unusable(
                    f"should be text, a number or a list of those, but is {value!r:.80}. "
                    f"Name a part of it in answer_field, as in {self.answer_field}.text."
                )
            answers = [as_text(item).strip() for item in values]
            if config.match == "choice":
                answers = [right_letter(answer, options, config.choice_answer) for answer in answers]
            for answer in answers:
                self.matcher.target(answer)
        except Unusable as error:
            raise row.problem(self.answer_field, error) from None
        return answers[0] if len(answers) == 1 else answers

    def _other_columns(self, row: Row) -> Json:
        """A column called `image` or `timeout` must not be taken for the task's own setting."""
        columns = {}
        for column, value in row.values.items():
            if column in self.consumed:
                continue
            name = column
            while name in self.reserved or (name != column and name in row.values):
                name = f"row_{name}"
            try:
                columns[name] = value if isinstance(value, str | int) else exact_json(to_json(value))
            except (ValueError, RecursionError):
                raise row.problem(column, f"is {TooDeep()}.") from None
        return columns
