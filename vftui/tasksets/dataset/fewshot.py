"""Puts worked examples before a prompt, as turns."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath
from typing import TypeVar

from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.messages import AssistantMessage, Messages, as_messages
from vftui.tasksets.dataset.builder import Question, TaskBuilder
from vftui.tasksets.dataset.config import DatasetConfig, FewshotConfig
from vftui.tasksets.dataset.fields import MISSING, Row, as_text, is_blank, no_such_field
from vftui.tasksets.dataset.source_config import HUB_PREFIX

ConfigT = TypeVar("ConfigT", bound=DatasetConfig)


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
