"""Reads the grade of each criterion out of a rubric judge's reply."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from vftui.tasks.answers.json_answers import near_json_values
from vftui.tasks.answers.spelling import fold
from vftui.tasks.judges.criteria import Criterion

_LIST_KEYS = ("verdicts", "criteria", "results", "grades", "scores", "evaluations", "evaluation", "rubric")
_NAME_KEYS = ("name", "criterion", "criterionname", "criteria", "id")
_OTHER_VERDICT_KEYS = ("grade", "rating", "result", "answer", "choice", "option", "value", "score", "met")


def read_grades(text: str, criteria: Sequence[Criterion]) -> dict[str, float]:
    """Each criterion's value, by name. Raises ValueError unless each has just one, and nothing else is graded."""
    grades: dict[str, float] = {}
    names: list[str] = []
    has_strangers = False
    for value in near_json_values(text):
        entries = [(name, _named(name, criteria), verdict) for name, verdict in _entries(value, criteria)]
        names += [name for name, _, _ in entries]
        if not any(criterion for _, criterion, _ in entries):
            continue  # Such as JSON that it quotes from the response.
        for _, criterion, verdict in entries:
            if criterion is None:
                has_strangers = True
            elif grades.setdefault(criterion.name, grade := criterion.value_of(verdict)) != grade:
                raise ValueError(f"it gives '{criterion.name}' more than one verdict")
    if has_strangers or len(grades) < len(criteria):
        wanted = ", ".join(sorted(criterion.name for criterion in criteria))
        raise ValueError(f"it grades [{', '.join(sorted(set(names)))}] in place of [{wanted}]")
    return grades


def _entries(value: Any, criteria: Sequence[Criterion]) -> Iterator[tuple[str, Any]]:
    """Each name and verdict, from a list of entries, one entry, or an object keyed by name."""
    if isinstance(value, list):
        for item in value:
            yield from _entries(item, criteria)
    if not isinstance(value, dict):
        return
    fields = {_bare(key): item for key, item in value.items()}
    name = next((fields[key] for key in _NAME_KEYS if isinstance(fields.get(key), str | int)), None)
    keyed = [(key, item) for key, item in value.items() if _named(key, criteria)]
    lists = [fields[key] for key in _LIST_KEYS if isinstance(fields.get(key), dict | list)]
    if inner := list(_entries(lists, criteria) if lists else ()):
        yield from inner
    elif name is not None and _verdicts_in(value) and (_named(str(name), criteria) or not keyed):
        yield from ((str(name), verdict) for verdict in _verdicts_in(value))
    elif keyed:
        for key, item in keyed:
            yield from ((key, verdict) for verdict in (_verdicts_in(item) or [item]))
    elif len(criteria) == 1 and "verdict" in fields:
        yield from ((criteria[0].name, verdict) for verdict in _verdicts_in(value))


def _verdicts_in(entry: Any) -> list[Any]:
    fields = [(_bare(key), item) for key, item in entry.items()] if isinstance(entry, dict) else []
    asked_for = [item for key, item in fields if key == "verdict"]
    return asked_for or [item for key, item in fields if key in _OTHER_VERDICT_KEYS]


def _named(name: str, criteria: Sequence[Criterion]) -> Criterion | None:
    alike = [criterion for criterion in criteria if criterion.name == name]
    alike = alike or [criterion for criterion in criteria if _bare(criterion.name) == _bare(name)]
    return alike[0] if len(alike) == 1 else None


def _bare(name: str) -> str:
    return re.sub(r"""[\s_*`"'-]|[.:]\Z""", "", fold(name).casefold())
