"""Finds the same task in several evals from its stored data, where its source is unknown or pairs too little.

Each rule wants the fields that all of the evals have to agree, and leaves out the system prompt and the examples.

- `name`: the tasks are Harbor's, and some come from an imported job, which does not hold their prompts.
- `prompt`: the last message of the prompt is the same.
- `data`: the prompts differ, but each quotes fields that tell the tasks apart, as a template's do.
- `position`: the tasks have one idx in one taskset, and nothing suggests that the data is another.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal

from vftui.core.messages import as_messages, text_of
from vftui.core.task_data import WireTaskData
from vftui.core.text import Json, content_key, to_json_text
from vftui.store.queries.aggregates import task_data
from vftui.store.reader import RunReader

Keys = dict[int, str]
"""The key of each task, by its id."""

_NOT_CONTENT = {"idx", "prompt", "system_prompt", "description", "timeout", "resources"}
_REWORDING_KEYS = ("prompt_template", "shuffle_choices", "choices_seed")
_SAMPLE = 200
_FEWEST_VALUES = 3


@dataclass
class _Eval:
    reader: RunReader
    ids: Sequence[int]
    distinct: int
    """How many of its tasks are no copy of another."""
    taskset: Json

    @cached_property
    def sample(self) -> list[Json]:
        return list(self.data_of(self.ids[:_SAMPLE]))

    @property
    def reads_rows(self) -> bool:
        return self.taskset.get("id") == "dataset" or "answer_field" in self.taskset

    def each(self) -> Iterator[tuple[int, Json]]:
        return zip(self.ids, self.data_of(self.ids), strict=True)

    def data_of(self, ids: Sequence[int]) -> Iterator[Json]:
        """Yield the tasks' data.

        A row's question is added as a field if, with no template, only its prompt holds it.
        """
        column = self.taskset.get("prompt_field") or "prompt"
        is_plain = self.reads_rows and not self.taskset.get("prompt_template")
        for data in task_data(self.reader, ids):
            if is_plain:
                asked = last_message(data)
                cell = asked.rpartition("\n\nA. ")[0] if self.taskset.get("choices_field") else asked
                data.setdefault(f"row_{column}" if column in WireTaskData.model_fields else column, cell)
            yield data


def keys_from_data(
    tasks: Sequence[tuple[RunReader, Sequence[int], Iterable[str]]],
) -> Iterator[tuple[Literal["name", "prompt", "data", "position"], list[Keys]]]:
    """Yield each rule that can be trusted here, the surest first, given each eval's task ids and stored keys."""
    evals = [
        _Eval(reader, ids, len(set(keys)), reader.info().config["taskset"]) for reader, ids, keys in tasks
    ]
    if not all(each.sample for each in evals):
        return
    present = [{name for data in each.sample for name in data if data[name] is not None} for each in evals]
    shared = set.intersection(*present) - _NOT_CONTENT
    if any(each.taskset.get("shuffle_choices") for each in evals):
        shared.discard("answer")  # It is a letter, which moves with the choices.
    fields = sorted(shared)
    is_imported = ["harbor_checksum" in each.sample[0] for each in evals]
    is_harbors = (
        own or {"digest", "verifier_env"} <= names for own, names in zip(is_imported, present, strict=True)
    )
    if any(is_imported) and all(is_harbors):
        if keys := _keys(evals, fields):
            yield "name", keys
        return
    if keys := _keys(evals, fields, with_prompt=True):
        yield "prompt", keys
    if all(_quotes_its_fields(each.sample, fields) for each in evals) and (keys := _keys(evals, fields)):
        yield "data", keys
    if _may_be_reworded(evals) and (keys := _by_position(evals, fields)):
        yield "position", keys


def last_message(data: Json) -> str:
    """The text of a task's prompt, or of its last message."""
    prompt = data.get("prompt") or ""
    try:
        return prompt if isinstance(prompt, str) else text_of(as_messages(prompt)[-1].content)
    except (ValueError, TypeError):  # A taskset may give the field a type of its own.
        return to_json_text(prompt)


def _keys(evals: list[_Eval], fields: list[str], with_prompt: bool = False) -> list[Keys] | None:
    """Key each eval's tasks by these fields. Return None if different tasks of one eval would get the same key."""
    found = []
    for each in evals:
        keys = {
            task_id: content_key([with_prompt and _asked(data), *map(data.get, fields)])
            for task_id, data in each.each()
        }
        if len(set(keys.values())) < each.distinct:
            return None
        found.append(keys)
    return found


def _asked(data: Json) -> Any:
    """The content of the last message, with its images."""
    prompt = data.get("prompt")
    if isinstance(prompt, list) and prompt and isinstance(prompt[-1], dict):
        return prompt[-1].get("content", prompt)
    return prompt


def _quotes_its_fields(sample: list[Json], fields: list[str]) -> bool:
    """Whether the fields that stand in every prompt tell apart most of the tasks that the prompts do."""
    prompts = list(map(last_message, sample))
    quoted = [
        name
        for name in _telling(sample, fields)
        if name != "answer"
        and all(str(data.get(name)) in text for data, text in zip(sample, prompts, strict=True))
    ]
    return bool(quoted) and 2 * _count_values(sample, quoted) > len(set(prompts))


def _telling(sample: list[Json], fields: list[str]) -> list[str]:
    """The fields that do more than number the tasks, as 7 and "row-7" do in any data."""

    def is_a_number_of(data: Json, name: str) -> bool:
        found = re.fullmatch(r"[^\d\s]*(\d{1,18})", str(data.get(name)))
        return found is not None and int(found[1]) - data["idx"] in (0, 1)

    return [name for name in fields if not all(is_a_number_of(data, name) for data in sample)]


def _count_values(sample: list[Json], fields: list[str]) -> int:
    return len({content_key(list(map(data.get, fields))) for data in sample})


def _may_be_reworded(evals: list[_Eval]) -> bool:
    """Whether the evals may word the same tasks differently. Rows that the same settings worded cannot be."""
    if len({each.taskset.get("id") for each in evals}) > 1:
        return False
    wordings = {content_key(list(map(each.taskset.get, _REWORDING_KEYS))) for each in evals}
    return len(wordings) > 1 or not evals[0].reads_rows


def _by_position(evals: list[_Eval], fields: list[str]) -> list[Keys] | None:
    places = [{data["idx"]: task_id for task_id, data in each.each()} for each in evals]
    if any(len(own) < len(each.ids) for own, each in zip(places, evals, strict=True)):
        return None
    for each, own in islice(zip(evals, places, strict=True), 1, None):
        both = [idx for idx in places[0] if idx in own]
        ours = evals[0].data_of([places[0][idx] for idx in both])
        theirs = each.data_of([own[idx] for idx in both])
        if not _are_the_same_tasks(zip(ours, theirs, strict=True), evals[0], each, fields):
            return None
    return [{task_id: str(idx) for idx, task_id in own.items()} for own in places]


def _are_the_same_tasks(pairs: Iterable[tuple[Json, Json]], a: _Eval, b: _Eval, fields: list[str]) -> bool:
    """Whether the tasks at each idx are the same.

    Their fields must agree, and so must their prompts' own words, unless the fields are proof enough.
    """
    templates, telling = (_common_words(a.sample), _common_words(b.sample)), _telling(a.sample, fields)
    count, alike, values, do_words_agree = 0, 0, set[str](), True
    for ours, theirs in pairs:
        if any(ours.get(name) != theirs.get(name) for name in fields):
            return False
        count += 1
        values.add(content_key(list(map(ours.get, telling))))
        shorter, longer = sorted(texts := (last_message(ours), last_message(theirs)), key=len)
        words = [_words(text) for text in texts]
        own = (words[0] - templates[0], words[1] - templates[1])
        kept = [own[side] for side in (0, 1) if own[side] <= words[1 - side]]
        do_words_agree = do_words_agree and bool(kept)
        numbering = {str(ours["idx"]), str(ours["idx"] + 1)}
        alike += any(each - numbering for each in kept) or (bool(shorter) and shorter in longer)
    if do_words_agree and 2 * alike > count:
        return True
    # A row's cells stand in its prompt, so only code can have reworded the question itself.
    return not a.reads_rows and len(values) >= _FEWEST_VALUES and 2 * len(values) > min(count, _SAMPLE)


def _common_words(sample: list[Json]) -> set[str]:
    """The words of an eval's template, as far as its prompts show them."""
    return set.intersection(*(_words(last_message(data)) for data in sample)) if len(sample) > 1 else set()


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+|[^\w\s]", text))
