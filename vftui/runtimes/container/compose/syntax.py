"""The text of a Compose file: its YAML, its `${VARIABLES}` and its files of variables.

vftui reads these itself. A compose program that resolved them would read this machine's files and variables
before anything had been checked.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from vftui.core.errors import InputError

_MAX_BYTES = 1 << 20
# A few aliases can stand for billions of values.
_MOST_VALUES = 20_000
_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_DOLLAR = re.compile(rf"\$(?:(?P<escaped>\$)|(?P<bare>{_NAME})|\{{)")
_BRACED = re.compile(rf"({_NAME})(?:(:?)([-+?])(.*))?", re.DOTALL)
_ASSIGNMENT = re.compile(
    r"""\s*(?:\#[^\n]*|(?:export[ \t]+)?(?P<name>[\w.-]+)[ \t]*(?:[=:][ \t]*
    (?:'(?P<single>[^']*)'|"(?P<double>(?:\\.|[^"\\])*)"|(?P<plain>(?!["'])[^\n]*?)))?(?:[ \t]+\#[^\n]*)?)[ \t]*$""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "$": "$$", '"': '"', "\\": "\\"}


class _Loader(yaml.SafeLoader):  # type: ignore[misc, unused-ignore]
    """Leaves scalars as text. PyYAML's own rules would make `no` false and `22:22` a number, as Compose's do not."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def flatten_mapping(self, node: Any) -> None:
        super().flatten_mapping(node)
        if len(node.value) > _MOST_VALUES:
            raise InputError(f"it has over {_MOST_VALUES:,} values")


# These say how a file merges with earlier ones, and there are none.
_Loader.add_constructor("!reset", lambda loader, node: None)
_Loader.add_constructor(
    "!override",
    lambda loader, node: {
        "scalar": loader.construct_scalar,
        "sequence": loader.construct_sequence,
        "mapping": loader.construct_mapping,
    }[node.id](node),
)


@dataclass(frozen=True, slots=True)
class Variables:
    """The values that a file's `${NAME}` can have."""

    values: Mapping[str, str]
    when_unset: Callable[[str], None]
    """Called for a name with no value and no default, which it may refuse by raising InputError."""

    def get(self, name: str) -> str | None:
        if name not in self.values:
            self.when_unset(name)
        return self.values.get(name)

    def fill(self, text: str) -> str:
        parts, at = [], 0
        while found := _DOLLAR.search(text, at):
            parts.append(text[at : found.start()])
            at = found.end()
            if found["escaped"]:
                parts.append("$")
            elif found["bare"]:
                parts.append(self.get(found["bare"]) or "")
            else:
                end = _closing_brace(text, at)
                parts.append(self._braced(text[at:end]))
                at = end + 1
        filled = "".join([*parts, text[at:]])
        if len(filled) > _MAX_BYTES or "\0" in filled:
            raise InputError("a value is over 1 MB, or holds a NUL character")
        return filled

    def _braced(self, inside: str) -> str:
        if not (found := _BRACED.fullmatch(inside)):
            raise InputError(f"${{{inside[:60]}}} is not a variable. Write $$ for a dollar sign")
        name, colon, operator, word = found.groups()
        if operator is None:
            return self.get(name) or ""
        value = self.get(name) if operator == "?" else self.values.get(name)
        is_set = bool(value) if colon else value is not None
        if operator == "+":
            return self.fill(word) if is_set else ""
        if operator == "?" and not is_set:
            raise InputError(f"the variable {name} has no value: {word}".rstrip(": "))
        return (value or "") if is_set else self.fill(word)


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for at in range(start, len(text)):
        depth += {"{": 1, "}": -1}.get(text[at], 0)
        if not depth:
            return at
    raise InputError("a ${ is not closed. Write $$ for a dollar sign")


def parse_document(text: str, variables: Variables, extensions: Collection[str] = ()) -> Any:
    """A Compose file's values with their variables filled in. Of the keys that start with `x-`, `extensions` stay."""
    count = 0

    def filled(value: Any, keys: tuple[str, ...]) -> Any:
        nonlocal count
        if (count := count + 1) > _MOST_VALUES:
            raise InputError(f"it has over {_MOST_VALUES:,} values")
        if isinstance(value, dict):
            # Under these, the keys are the author's own names.
            named = len(keys) == 1 or keys[-1:] in (("environment",), ("args",))
            kept = (key for key in value if named or key in extensions or not str(key).startswith("x-"))
            return {str(key): filled(value[key], (*keys, str(key))) for key in kept}
        if isinstance(value, list):
            return [filled(item, keys) for item in value]
        try:
            return None if value is None else variables.fill(str(value))
        except InputError as error:
            raise InputError(f"{'.'.join(keys)}: {error}") from None

    try:
        return filled(yaml.load(text, _Loader), ())
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{line}{error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"it is not YAML: {error}") from None
    except RecursionError:
        raise InputError("its values are nested too deeply") from None


def read_variables(path: Path, variables: Variables) -> dict[str, str]:
    """The variables in a `.env` file or an `env_file`."""
    text, at = read_text(path).rstrip(), 0
    found: dict[str, str] = {}
    while at < len(text):
        if not (line := _ASSIGNMENT.match(text, at)):
            number = text.count("\n", 0, len(text) - len(text[at:].lstrip())) + 1
            raise InputError(f"line {number} of {path.name} is not NAME=value")
        at, known = line.end(), replace(variables, values={**found, **variables.values})
        if not (name := line["name"]):
            continue
        if line["single"] is not None:
            found[name] = line["single"]
        elif line["double"] is not None:
            found[name] = known.fill(
                re.sub(r"\\(.)", lambda pair: _ESCAPES.get(pair[1], pair[0]), line["double"])
            )
        elif line["plain"] is not None:
            found[name] = known.fill(line["plain"])
        elif (value := known.get(name)) is not None:
            found[name] = value
    return found


def read_text(path: Path) -> str:
    try:
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path.name} is missing, or is not a file of at most 1 MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path.name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text") from None
