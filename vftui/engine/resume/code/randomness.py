"""Tells from an env's source whether it would draw other random numbers if it were run again."""

import ast
from collections.abc import Iterable, Iterator

from vftui.engine.resume.code.source_parts import Part

_MODULES = ("random.", "numpy.random.")
_ALWAYS_FRESH = ("secrets.", "random.SystemRandom")
_GENERATORS = {"Random", "default_rng", "RandomState"}
_DRAWS_NOTHING = {*_GENERATORS, "seed", "Generator", "SeedSequence", "PCG64"}
_NOT_A_SEED = ("time.", "datetime.", "uuid.uuid1", "uuid.uuid4", "os.urandom", "episode.id", "trace.id")
_ONCE_FOR_ALL_EPISODES = {"__init__", "start"}


def uses_unseeded_randomness(parts: set[Part], env_names: set[str]) -> bool:
    """Whether these parts draw from a generator that the episode has not seeded itself.

    A generator that episodes share counts too, since what each gets from it depends on their order.
    """
    full_names = dict(_imported(node for part in parts for node in part.nodes))
    uses_the_modules_own = has_seeded_it = False
    for part in parts:
        is_shared = not part.is_function or (
            part.owner in env_names and bool(part.defines & _ONCE_FOR_ALL_EPISODES)
        )
        kept = [node.value for node in part.nodes if isinstance(node, ast.Assign | ast.AnnAssign)]
        for call in (node for node in part.nodes if isinstance(node, ast.Call)):
            name = _full_name(call.func, full_names)
            if name.startswith(_ALWAYS_FRESH):
                return True
            if not name.startswith(_MODULES):
                continue
            last = name.rpartition(".")[2]
            if last in _GENERATORS and (not _is_seeded(call, full_names) or (is_shared and call in kept)):
                return True
            has_seeded_it |= last == "seed" and not is_shared and _is_seeded(call, full_names)
            uses_the_modules_own |= last not in _DRAWS_NOTHING
    return uses_the_modules_own and not has_seeded_it


def _imported(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, str]]:
    """Each name that an import binds to something of another name, with that name in full."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((each.asname, each.name) for each in node.names if each.asname)
        elif isinstance(node, ast.ImportFrom):
            yield from ((each.asname or each.name, f"{node.module}.{each.name}") for each in node.names)


def _full_name(node: ast.AST, full_names: dict[str, str]) -> str:
    """The dotted name that a node spells, with imports resolved. Empty if it is not a name."""
    if isinstance(node, ast.Attribute):
        before = _full_name(node.value, full_names)
        return before and f"{before}.{node.attr}"
    return full_names.get(node.id, node.id) if isinstance(node, ast.Name) else ""


def _is_seeded(call: ast.Call, full_names: dict[str, str]) -> bool:
    given = [*call.args, *(each.value for each in call.keywords)]
    seeds = [each for each in given if not (isinstance(each, ast.Constant) and each.value is None)]
    used = (_full_name(node, full_names) for seed in seeds for node in ast.walk(seed))
    return bool(seeds) and not any(name.startswith(_NOT_A_SEED) for name in used)
