"""Splits a Python file into its functions, constants and imports, and reads what each of them uses."""

import ast
import copy
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
# Their attributes are data, never a method or a constant of the author's that has the same name.
_RECORDS = ("state", "data", "config", "trace", "task")
_MUTATORS = {
    "append", "appendleft", "add", "update", "extend", "setdefault", "insert", "pop", "remove", "clear",
    "put", "discard", "popleft", "popitem", "sort",
}  # fmt: skip
_GIVES_A_PIECE = ("get", "setdefault", "values", "items")


class Import(NamedTuple):
    module: str
    level: int
    name: str | None
    """None for the whole module."""


@dataclass(eq=False)
class Part:
    """All the statements of one scope that bind one name. Comments and layout are not in it."""

    label: str
    owner: str
    """The class that it belongs to, if any."""
    defines: frozenset[str]
    statements: list[ast.AST] = field(default_factory=list)
    docstrings: list[str] = field(default_factory=list)

    @cached_property
    def text(self) -> str:
        return "\n".join(map(ast.unparse, self.statements))

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return [node for statement in self.statements for node in ast.walk(statement)]

    @property
    def is_member(self) -> bool:
        return bool(self.owner) and self.owner not in self.defines

    @property
    def is_function(self) -> bool:
        return any(isinstance(statement, _FUNCTIONS) for statement in self.statements)

    @property
    def is_import(self) -> bool:
        return bool(self.statements) and all(isinstance(statement, _IMPORTS) for statement in self.statements)

    @cached_property
    def names(self) -> set[str]:
        """The bare names that it uses, and those that it imports."""
        used = {node.id for node in self.nodes if isinstance(node, ast.Name)}
        return used | {found.name for found in self.imports if found.name}

    @cached_property
    def attributes(self) -> set[tuple[str, str]]:
        """The attributes that it uses, each with the last name before its dot."""
        found = {(_last_name(n.value), n.attr) for n in self.nodes if isinstance(n, ast.Attribute)}
        for call in self.calls("getattr"):
            if len(call.args) > 1 and isinstance(name := call.args[1], ast.Constant):
                found.add((_last_name(call.args[0]), str(name.value)))
        return found

    @cached_property
    def mentions(self) -> set[str]:
        return self.names | {name for _, name in self.attributes}

    def members_used(self) -> set[tuple[str, str]]:
        """The attributes that may be methods or constants of a class."""
        return {(before, name) for before, name in self.attributes if before not in _RECORDS}

    @cached_property
    def imports(self) -> list[Import]:
        found = []
        for node in self.nodes:
            if isinstance(node, ast.Import):
                found += [Import(alias.name, 0, None) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                found += [Import(node.module or "", node.level, alias.name) for alias in node.names]
        for call in self.calls("import_module", "__import__"):
            if call.args and isinstance(first := call.args[0], ast.Constant) and isinstance(first.value, str):
                name = first.value.lstrip(".")
                found.append(Import(name, len(first.value) - len(name), None))
        return found

    @cached_property
    def texts(self) -> list[str]:
        return [n.value for n in self.nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]

    def calls(self, *names: str) -> list[ast.Call]:
        return [call for name, call in self._calls if name in names]

    @cached_property
    def _calls(self) -> list[tuple[str, ast.Call]]:
        return [(_last_name(node.func), node) for node in self.nodes if isinstance(node, ast.Call)]

    @cached_property
    def changes(self) -> list[tuple[str, ...]]:
        """What it assigns to or adds to, other than its own variables, as dotted names: ("self", "seen")."""
        found: list[tuple[str, ...]] = []
        for node in self.nodes:
            if isinstance(node, ast.Global):
                found += [(name,) for name in node.names]
            elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
                found.append(_dotted(node))
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                found += [_dotted(node.func.value)] if node.func.attr in _MUTATORS else []
        aliases = self._aliases()
        return [*found, *((*aliases[first], *rest) for first, *rest in found if first in aliases)]

    def _aliases(self) -> dict[str, tuple[str, ...]]:
        """Its variables that stand for a piece of something else, as in `cart = CARTS[key]`."""
        found = {}
        for node in self.nodes:
            if isinstance(node, ast.Assign):
                targets, source = node.targets, node.value
            elif isinstance(node, ast.For | ast.NamedExpr):
                targets, source = [node.target], node.iter if isinstance(node, ast.For) else node.value
            else:
                continue
            is_a_copy = isinstance(source, ast.Call) and _last_name(source.func) not in _GIVES_A_PIECE
            for name in (each for target in targets for each in getattr(target, "elts", [target])):
                if isinstance(name, ast.Name) and not is_a_copy:
                    found[name.id] = _dotted(source)
        return found


def parts_of(path: Path) -> list[Part]:
    """The parts of a Python file. Empty if it cannot be read or parsed."""
    try:
        return _parts_in(path.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return []


@lru_cache(maxsize=64)
def _parts_in(source: bytes) -> list[Part]:
    body = ast.parse(source).body
    return [Part("its docstring", "", frozenset(["__doc__"]), [], _take_docstrings(body)), *_scope("", body)]


def _scope(owner: str, body: list[ast.stmt]) -> Iterator[Part]:
    parts: dict[str, Part] = {}
    bound: list[tuple[Part, frozenset[str]]] = []

    def add(label: str, defines: frozenset[str], statements: list[ast.AST], of: str = owner) -> Part:
        part = parts.setdefault(label, Part(label, of, defines))
        part.statements += statements
        bound.append((part, defines))
        return part

    for statement in body:
        if isinstance(statement, ast.ClassDef) and not owner:
            name, generics = statement.name, getattr(statement, "type_params", ())
            header = [
                ast.Name(name),
                *statement.bases,
                *statement.keywords,
                *statement.decorator_list,
                *generics,
            ]
            part = add(f"the bases of {name}", frozenset([name]), header, name)
            part.docstrings += _take_docstrings(statement.body)
            yield from _scope(name, statement.body)
        elif isinstance(statement, _IMPORTS) and not owner and statement.names[0].name != "*":
            for alias in statement.names:
                alone = copy.copy(statement)
                alone.names = [alias]
                add(f"the import of {alias.asname or alias.name}", _bound_by(alone) or frozenset(), [alone])
        elif not isinstance(statement, ast.Pass) and not _is_only_for_scripts(statement):
            names = _bound_by(statement) or frozenset()
            label = ", ".join(f"{owner}.{name}".lstrip(".") for name in sorted(names))
            part = add(label or (f"the body of {owner}" if owner else "its top level"), names, [statement])
            for node in ast.walk(statement):
                if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
                    part.docstrings += _take_docstrings(node.body)
    yield from parts.values()
    yield from _order(owner, bound)


def _order(owner: str, bound: list[tuple[Part, frozenset[str]]]) -> Iterator[Part]:
    """A part that records the order of statements around a name that is bound twice, if there is such a name."""
    counts = Counter(name for part, names in bound if not _imports_modules(part) for name in names)
    if twice := {name for name, count in counts.items() if count > 1}:
        labels = [
            part.label for part, names in bound if twice & (names if part.is_function else names | part.names)
        ]
        label = f"the order of {', '.join(f'{owner}.{name}'.lstrip('.') for name in sorted(twice))}"
        yield Part(label, owner, frozenset(twice), [ast.Constant("\n".join(labels))])


def _imports_modules(part: Part) -> bool:
    return all(isinstance(node, ast.Import) and not node.names[0].asname for node in part.statements)


def _bound_by(statement: ast.stmt) -> frozenset[str] | None:
    """The names that it binds. None if it does more than that."""
    if isinstance(statement, (*_FUNCTIONS, ast.ClassDef)):
        return frozenset([statement.name])
    if isinstance(statement, _IMPORTS):
        names = frozenset(alias.asname or alias.name.partition(".")[0] for alias in statement.names)
        return None if "*" in names else names
    if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        nodes = [node for target in targets for node in ast.walk(target)]
        if any(isinstance(node, ast.Attribute | ast.Subscript) for node in nodes):
            return None
        return frozenset(node.id for node in nodes if isinstance(node, ast.Name))
    if isinstance(statement, ast.With | ast.If | ast.Try):
        blocks = [statement, *getattr(statement, "handlers", ())]
        inner = [
            _bound_by(each)
            for block in blocks
            for name in ("body", "orelse", "finalbody")
            for each in getattr(block, name, ())
            if not isinstance(each, ast.Pass)
        ]
        return None if None in inner else frozenset().union(*filter(None, inner))
    return None


def _is_only_for_scripts(statement: ast.stmt) -> bool:
    is_plain_if = isinstance(statement, ast.If) and not statement.orelse
    return is_plain_if and ast.unparse(vars(statement)["test"]) == "__name__ == '__main__'"


def _take_docstrings(body: list[ast.stmt]) -> list[str]:
    found = [each for each in body if isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)]
    body[:] = [each for each in body if each not in found] or [ast.Pass()]
    return [ast.unparse(each) for each in found]


def _last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _dotted(node: ast.AST) -> tuple[str, ...]:
    if isinstance(node, ast.Attribute):
        return (*_dotted(node.value), node.attr)
    if isinstance(node, ast.Subscript):
        return _dotted(node.value)
    return _dotted(node.func) if isinstance(node, ast.Call) else (_last_name(node),)
