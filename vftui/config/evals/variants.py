"""Short names for the settings in which evals differ, such as `temperature=0.7`."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath
from typing import Any

from vftui.core.secrets import shareable
from vftui.core.text import Json, to_json_text

_LONGEST_VALUE = 20
_SENTENCE_END = re.compile(r"(?<=\w{4}[.!?])\s")
_OBVIOUS = re.compile(r"\A(sampling|taskset(\.task)?|harness)\.(?!id\Z)|\.(id|type)\Z")


def variant_names(variants: Sequence[Json]) -> list[str]:
    """A name for each table of dotted keys. Different tables get different names, which a shell needs no quotes for."""
    keys = list(dict.fromkeys(key for variant in variants for key in variant))
    short = [_OBVIOUS.sub("", key) for key in keys]
    parts: list[list[str]] = [[] for _ in variants]
    for key, name in zip(keys, short, strict=True):
        words = _words(key, [variant.get(key) for variant in variants])
        for own, word in zip(parts, words, strict=True):
            own.append(f"{name if short.count(name) == 1 else key}={word}")
    return [",".join(own) for own in parts]


def _words(key: str, values: list[Any]) -> list[str]:
    """Return a short word for each value. Those that still look alike, as secrets do, are numbered."""
    distinct = {to_json_text(value): shareable(key, value) for value in values}
    words = dict(zip(distinct, _distinguishing_words(list(distinct.values())), strict=True))
    uses, seen = Counter(words.values()), Counter[str]()
    for text, word in words.items():
        seen[word] += 1
        words[text] = f"{word}~{seen[word]}" if uses[word] > 1 else word
    return [words[to_json_text(value)] for value in values]


def _distinguishing_words(values: list[Any]) -> list[str]:
    """Return a word for each value. Texts that begin alike, as prompts do, are named by where they go on to differ."""
    words = [_word(value) for value in values]
    alike = defaultdict[str, list[int]](list)
    for at, value in enumerate(values):
        if isinstance(value, str):
            alike[words[at]].append(at)
    for places in alike.values():
        texts = [values[at].split() for at in places]
        shared = len(list(takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))))
        if places[1:] and shared:
            rests = [" ".join(text[shared:]) for text in texts]
            for at, rest, word in zip(places, rests, _distinguishing_words(rests), strict=True):
                words[at] = word if rest else words[at]
    return words


def _word(value: Any) -> str:
    if isinstance(value, dict) and isinstance(name := value.get("id", value.get("type")), str):
        value = name
    if value in (None, "None", ""):
        return "none"
    if isinstance(value, float):
        return f"{value:.12g}"
    if isinstance(value, str) and re.fullmatch(r"\S*/\S+\.[a-z]+|/.*/\S+", value):
        value = PurePath(value).name
    if isinstance(value, str):
        value = _SENTENCE_END.split(value.strip(), maxsplit=1)[0]
    word = re.sub(r"[^\w.+-]+", "-", value if isinstance(value, str) else to_json_text(value))
    word = word if isinstance(value, int) else word.strip("-.")
    if len(word) > _LONGEST_VALUE:
        word = word[: _LONGEST_VALUE + 1].rpartition("-")[0] or word[:_LONGEST_VALUE]
    return word or "other"
