"""Prints what an installed verifiers exports, as JSON. It is run by that environment's Python."""

import ast
import inspect
import json
import sys
from pathlib import Path

import verifiers.v1 as vf


def exports():
    """Each package's `__all__`. It is read from the source, since some packages need extras to be imported."""
    root = Path(vf.__file__).parent
    return {
        ".".join(("verifiers.v1", *path.parent.relative_to(root).parts)): names
        for path in sorted(root.rglob("__init__.py"))
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
        if (names := ast.literal_eval(node.value))
    }


def parameters(function):
    """Those that have names, in order. None for a field or a property."""
    function = getattr(function, "__func__", function)
    if not inspect.isfunction(function):
        return None
    named = (each for each in inspect.signature(function).parameters.values() if "VAR" not in each.kind.name)
    return [each.name for each in named if each.name not in ("self", "cls")]


def members(cls):
    """The public fields, properties and methods that verifiers gives a class, without pydantic's hooks."""
    hooks = getattr(cls, "__pydantic_decorators__", None)
    kinds = ("model_validators", "field_validators", "model_serializers", "field_serializers")
    hidden = {name for kind in kinds for name in getattr(hooks, kind, ())} | {
        "model_config",
        "model_post_init",
    }
    own = (base for base in cls.__mro__ if base.__module__.startswith("verifiers"))
    names = {name for base in own for name in (*inspect.get_annotations(base), *vars(base))}
    return {
        name: parameters(inspect.getattr_static(cls, name, None))
        for name in sorted(names - hidden)
        if not name.startswith("_")
    }


values = {name: getattr(vf, name) for name in vf.__all__}
json.dump(
    {
        "exports": exports(),
        "classes": {name: members(value) for name, value in values.items() if inspect.isclass(value)},
        "functions": {name: parameters(value) for name, value in values.items() if inspect.isfunction(value)},
    },
    sys.stdout,
)
