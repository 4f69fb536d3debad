"""Reads the JSON in a reply, and compares it with an answer or a schema."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from pydantic import BaseModel, ValidationError

from vftui.core.errors import InputError, first_problem
from vftui.core.files import read_text_file
from vftui.core.text import exact_json, is_too_deep, one_line, well_formed
from vftui.tasks.answers.json_spans import SaysTwoThings, Span, outer_spans, read_near_json
from vftui.tasks.answers.reader import without_thinking

ModelT = TypeVar("ModelT", bound=BaseModel)

_MOST_VALUES = 1000
_OPENING_FENCE = re.compile(r"\A```(?:json\w*)?\s*", re.IGNORECASE)
_FENCE = re.compile(r"(?:(?<!`)`{3,}+|(?<!~)~{3,}+)[\w+-]*+[ \t]*+\r?$", re.MULTILINE)
_KEY_BEFORE = re.compile(r'"\s*:\s*\Z')
_KEY_AFTER = re.compile(r'\s*,\s*"[^"\n]{0,200}"\s*:')
_CITATION = re.compile(r"\[\s*(?:\d{1,3}(?:\s*,\s*\d{1,3})*+\s*)?\]|\{\}")
_SUBSCRIPTED = re.compile(r"[A-Za-z0-9_\]]\Z")
_INTRODUCED = re.compile(r"(?:[:=：]|\b(?:is|are|be))[\s*`$]*\Z")
_LINE_START = re.compile(r"\n[ \t*`$]*\Z")
_LINE_END = re.compile(r"[ \t*`$.\r]*+(?:\n|\Z)")


def find_json(text: str) -> Any:
    """The JSON value that a reply commits to, outside its thinking. Raises ValueError if there is none.

    That is the whole text, else the last fenced value, else the last whole object or list. Nothing is repaired.
    """
    # A string in the JSON may itself speak of thinking tags.
    with contextlib.suppress(ValueError):
        return _strict(text)
    for candidate in _candidates(without_thinking(text)):
        with contextlib.suppress(ValueError):
            return _strict(candidate)
    raise ValueError("it holds no complete JSON value")


def same_json(a: Any, b: Any) -> bool:
    """Whether two JSON values are equal. The order of keys is free, 1 is 1.0, and true is not 1."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same_json(item, b[key]) for key, item in a.items())
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(same_json, a, b))
    return isinstance(a, bool) == isinstance(b, bool) and bool(a == b)


def load_schema(schema: Path | dict[str, Any]) -> Callable[[Any], str | None]:
    """A check against a JSON Schema, or the file of one. It gives a value's first violation in words, or None."""
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped, unused-ignore]
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012, specification_with

    name = f"the schema {schema}" if isinstance(schema, Path) else "the schema"
    rules = _read_schema(schema) if isinstance(schema, Path) else schema
    known = isinstance(rules.get("$schema"), str)
    draft = validator_for(rules, default=Draft202012Validator) if known else Draft202012Validator
    try:
        draft.check_schema(rules)
    except SchemaError as error:
        raise InputError(
            f"{name} is not a valid JSON Schema. Correct it at {error.json_path}: {one_line(error.message)}"
        ) from None

    root = specification_with(draft.META_SCHEMA["$schema"], DRAFT202012).create_resource(rules)
    parts = [(root, REGISTRY.resolver_with_root(root))]
    for part, resolver in parts:
        parts += [(inner, resolver.in_subresource(inner)) for inner in part.subresources()]
        if isinstance(part.contents, dict) and "$ref" in part.contents:
            try:
                resolver.lookup(part.contents["$ref"])
            except Unresolvable:
                raise InputError(
                    f"{name} refers to '{part.contents['$ref']}', which is not in it, and nothing is fetched. "
                    'Copy that part under "$defs", and refer to it as "#/$defs/NAME".'
                ) from None
    # With no registry of our choosing, jsonschema downloads what a $ref names.
    validator = draft(rules, registry=REGISTRY)

    def violation(value: Any) -> str | None:
        error = best_match(validator.iter_errors(value))
        return None if error is None else f"{error.json_path}: {one_line(error.message)}"

    return violation


def read_object(text: str, schema: type[ModelT]) -> ModelT:
    """The one JSON object in a judge's reply that fits `schema`, whatever prose or fences surround it."""
    found: list[ModelT] = []
    problem = "it holds no complete JSON object"
    values = (
        each for value in near_json_values(text) for each in (value if isinstance(value, list) else [value])
    )
    for value in values:
        if not (value and isinstance(value, dict)):
            continue
        try:
            parsed = schema.model_validate(value)
        except ValidationError as error:
            problem = f"its JSON does not fit: {first_problem(error)}"
            continue
        if found and parsed != found[0]:
            raise ValueError("it holds more than one verdict")
        found.append(parsed)
    if not found:
        raise ValueError(problem)
    return found[0]


def near_json_values(text: str) -> list[Any]:
    """Each object and list in a judge's reply, with slips of punctuation mended.

    Raises ValueError if there is none, or if the last is cut off or past mending: any before it may be a draft.
    """
    text = _visible(text)
    spans = [span for span in outer_spans(text) if not _CITATION.fullmatch(text, span.start, span.end)]
    if not spans:
        raise ValueError("it holds no complete JSON object")
    if not spans[-1].closed:
        raise ValueError("its JSON is cut off")
    if len(spans) > _MOST_VALUES:
        raise ValueError(f"it holds over {_MOST_VALUES} pieces of JSON")
    values = []
    for span in spans:
        try:
            values += [read_near_json(text[span.start : span.end])] if span.closed else []
        except ValueError as error:
            if span is spans[-1] or isinstance(error, SaysTwoThings):
                raise
    return values


def is_cut_off_json(text: str) -> bool:
    """Whether a reply, outside its thinking, is nothing but JSON that never closes."""
    text = _OPENING_FENCE.sub("", _visible(text)).removesuffix("```")
    span = next(outer_spans(text), None)
    return span is not None and span == Span(0, len(text), closed=False)


def _visible(text: str) -> str:
    """The text without zero-width characters and without thinking, unless the tags are only quoted in its JSON."""
    if not text.isascii():
        text = "".join(char for char in text if unicodedata.category(char) != "Cf")
    text = _OPENING_FENCE.sub("", text.strip())
    first = next(outer_spans(text), None)
    is_all_json = first and first.start == 0 and first.closed and not text[first.end :].strip("` \r\n")
    return text if is_all_json else without_thinking(text)


def _candidates(text: str) -> Iterator[str]:
    """The parts of a text that may be its JSON, the likeliest first."""
    yield text
    yield from reversed(_FENCE.split(text)[1::2])
    spans = [span for span in outer_spans(text) if span.closed]
    asides = []
    for span in reversed(spans):
        before, value = text[max(0, span.start - 40) : span.start], text[span.start : span.end]
        if _KEY_BEFORE.search(before) or _KEY_AFTER.match(text, span.end):
            continue  # A piece of an object that has lost a brace.
        if value[0] == "[" and _SUBSCRIPTED.search(before):
            continue
        if _is_aside(text, span, before):
            asides.append(value)
        else:
            yield value
    # What follows a broken value, such as a citation, does not take its place.
    if len(asides) == len(spans) and all(span.closed for span in outer_spans(text)):
        yield from asides


def _is_aside(text: str, span: Span, before: str) -> bool:
    """Whether it looks like a citation or an empty pair of brackets in passing, and not like an answer."""
    if not _CITATION.fullmatch(text, span.start, span.end):
        return False
    if re.search(r"(?i)(?:sources?|references?|refs?|citations?|see)\W*\Z", before):
        return True
    alone = (span.start == 0 or _LINE_START.search(before)) and _LINE_END.match(text, span.end)
    return not (alone or _INTRODUCED.search(before))


def _strict(text: str) -> Any:
    try:
        value = _DECODER.decode(text.strip().removeprefix("\ufeff"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if is_too_deep(value):
        raise ValueError("it is nested too deeply")
    return well_formed(value)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_refuse)


def _read_schema(path: Path) -> dict[str, Any]:
    text = read_text_file(path, f"the schema {path}")
    try:
        rules = exact_json(text)
    except ValueError as error:
        raise InputError(f"the schema {path} is not JSON: {error}. Correct the file.") from None
    if not isinstance(rules, dict):
        raise InputError(f'the schema {path} should hold one object, such as {{"type": "object"}}.')
    return rules
