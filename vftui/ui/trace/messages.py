"""The Messages tab."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from vftui.core import formatting
from vftui.core.graph import MessageNode
from vftui.core.messages import ToolMessage, calls_of
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.ui.document import Block, StyleName
from vftui.ui.trace import scores
from vftui.ui.trace.bodies import node_body, summary_line
from vftui.ui.trace.sections import BLANK, INDENT, Section, TraceView, call_facts, dotted, shown

_ROLE_STYLES: dict[str, StyleName] = {
    "assistant": "heading",
    "user": "strong",
    "system": "muted",
    "tool": "muted",
}
_ROLE_WIDTH = len("assistant ")


@dataclass(frozen=True, slots=True)
class BranchStart:
    first: int
    number: int
    depth: int
    turns: int
    """The turns of this branch and of those that leave it."""


@dataclass(frozen=True, slots=True)
class PlacedNode:
    node: int
    branch: int
    depth: int


def walk(nodes: list[MessageNode]) -> Iterator[BranchStart | PlacedNode]:
    """Yield the nodes in reading order: side branches first, then the main agent's latest thread."""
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
            yield BranchStart(index, branch, depth, turns[index])
            depth += 1
        yield PlacedNode(index, branch, depth)
        if following := children.get(index):
            main = max(following, key=latest.__getitem__)
            stack.append((main, depth, branch))
            stack += [(child, depth, 0) for child in reversed(following) if child != main]


def sections(view: TraceView) -> Iterator[Section]:
    if not view.attempt.trace.nodes:
        prompt = shown(view.attempt.task.data.get("prompt"), "(no prompt)")
        heading = Block("task", "strong", note="no message has been sent")
        yield Section("task", heading, [Block(prompt, margin=INDENT)], _line("task", "strong", prompt))
    yield from _conversation(view)
    if ending := scores.outcome(view):
        yield ending


def streaming(text: str) -> Section:
    heading = Block("assistant", "heading", note="streaming")
    line = _line("assistant", "heading", "streaming…", Phase.RUNNING)
    return Section("streaming", heading, [Block(text.strip("\n") + "▌", margin=INDENT)], line)


def _conversation(view: TraceView) -> Iterator[Section]:
    nodes = view.attempt.trace.nodes
    calls = {call.node: call for call in view.attempt.trace.calls}
    turns = list(accumulate(int(node.sampled) for node in nodes))
    tool_names: dict[str, str] = {}
    branch = 1
    for step in walk(nodes):
        if isinstance(step, BranchStart):
            branch = step.number
            yield _branch_section(step, nodes, turns)
            continue
        node, message = nodes[step.node], nodes[step.node].message
        tool_names.update((call.id, call.name) for call in calls_of(message))
        facts = [f"turn {turns[step.node]}", *call_facts(calls.get(step.node))] if node.sampled else []
        if isinstance(message, ToolMessage):
            facts.append(message.name or tool_names.get(message.tool_call_id, ""))
        style_name = _ROLE_STYLES[message.role]
        heading = Block(
            message.role, "strong" if style_name == "muted" else style_name, note=dotted(*facts, node.label)
        )
        line = _line(
            message.role, style_name, summary_line(message), "muted" if style_name == "muted" else "text"
        )
        if node.change:
            line.insert(1, ("≠ ", "warning"))
        lead = [Block(f"↳ back on branch {step.branch}", Phase.FINALIZE), BLANK] * (step.branch != branch)
        branch = step.branch
        yield Section(f"node {step.node}", heading, node_body(node), line, step.depth, lead=lead)


def _branch_section(start: BranchStart, nodes: list[MessageNode], turns: list[int]) -> Section:
    first, name = nodes[start.first], f"branch {start.number}"
    facts = dotted(first.label, formatting.count_of(start.turns, "turn"))
    if first.parent is None:
        origin = "a conversation of its own"
    else:
        origin = f"leaves after turn {turns[first.parent]}" if turns[first.parent] else "leaves at the prompt"
    heading = Block(name, Phase.FINALIZE, note=dotted(facts, origin))
    line: list[tuple[str, StyleName]] = [(name, Phase.FINALIZE), (f" · {facts}", "muted")]
    return Section(f"branch {start.first}", heading, [], line, start.depth, folds=True)


def _line(
    role: str, style_name: StyleName, text: str, text_style: StyleName = "text"
) -> list[tuple[str, StyleName]]:
    return [(role.ljust(_ROLE_WIDTH), style_name), (one_line(text), text_style)]
