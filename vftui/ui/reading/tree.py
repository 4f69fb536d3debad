"""The message graph in reading order. The main thread never indents; what leaves it does."""

from collections.abc import Iterator
from dataclasses import dataclass

from vftui.core.graph import MessageNode


@dataclass(frozen=True, slots=True)
class Fork:
    """Where a branch starts."""

    first: int
    number: int
    depth: int
    turns: int
    """Its own, and those of the branches that leave it."""


@dataclass(frozen=True, slots=True)
class Stop:
    node: int
    branch: int
    depth: int


def walk(nodes: list[MessageNode]) -> Iterator[Fork | Stop]:
    """At a fork the thread goes on with the main agent's child that grew last; the others come before it."""
    children: dict[int | None, list[int]] = {}
    for index, node in enumerate(nodes):
        children.setdefault(node.parent, []).append(index)
    latest = [(node.label is None, index) for index, node in enumerate(nodes)]
    turns = [int(node.sampled) for node in nodes]
    for index in reversed(range(len(nodes))):  # A child always follows its parent.
        if (parent := nodes[index].parent) is not None:
            latest[parent] = max(latest[parent], latest[index])
            turns[parent] += turns[index]

    roots = children.get(None, [])
    branches = int(len(roots) == 1)
    # The node, its depth, and its branch's number: 0 for one that starts a new branch.
    stack = [(root, 0, branches) for root in reversed(roots)]
    while stack:
        index, depth, branch = stack.pop()
        if not branch:
            branch = branches = branches + 1
            yield Fork(index, branch, depth, turns[index])
            depth += 1
        yield Stop(index, branch, depth)
        if following := children.get(index):
            main = max(following, key=latest.__getitem__)
            stack.append((main, depth, branch))
            stack += [(child, depth, 0) for child in reversed(following) if child != main]
