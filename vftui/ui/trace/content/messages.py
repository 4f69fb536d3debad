"""The Messages tab."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from vftui.analysis.present.interventions import by_node, headline, is_delivered
from vftui.analysis.present.parts import shown
from vftui.core import formatting
from vftui.core.messages import ToolMessage, calls_of, text_of
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.core.traces.graph import MessageNode
from vftui.ui.document import Block, StyleName
from vftui.ui.trace.content import annotations, episodes, interventions, scores
from vftui.ui.trace.content.bodies import node_body, summary_line
from vftui.ui.trace.content.sections import BLANK, INDENT, Section, TraceView, call_facts, dotted, node_key

_ROLE_STYLES: dict[str, StyleName] = {
    "assistant": "heading",
    "user": "strong",
    "system": "muted",
    "tool": "muted",
}
_ROLE_WIDTH = len("assistant ")
_SHOWN_RAW = "raw, since no answer was found"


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


def sections(view: TraceView, by_time: bool = False) -> Iterator[Section]:
    """Yield the tab's sections. Several traces form a tree or, with `by_time`, stand in the order of time."""
    traces = view.attempt.traces
    if not any(each.trace.nodes for each in traces):
        prompt = shown(view.attempt.task.data.get("prompt"), "(no prompt)")
        heading = Block("task", "strong", note="no message has been sent")
        yield Section("task", heading, [Block(prompt, margin=INDENT)], _line("task", "strong", prompt))
    if view.has_several_traces:
        of_trace = partial(_conversation, view)
        yield from (
            episodes.in_order(view, of_trace) if by_time else episodes.tree(view, of_trace, with_empty=True)
        )
    else:
        yield from _conversation(view, 0)
    yield from interventions.held_call(view)
    if ending := scores.outcome(view):
        yield ending


def streaming(text: str, view: TraceView | None) -> Section:
    """Return the section of the reply that is streaming, which belongs to the last trace that awaits one."""
    heading = Block("assistant", "heading", note="streaming")
    line = _line("assistant", "heading", "streaming…", Phase.RUNNING)
    section = Section("streaming", heading, [Block(text.strip("\n") + "▌", margin=INDENT)], line)
    traces = view.attempt.traces if view and view.has_several_traces else []
    asking = [at for at, each in enumerate(traces) if any(call.time.end is None for call in each.trace.calls)]
    return episodes.with_role(view, asking[-1], section) if view and asking else section


def last_reply(view: TraceView) -> str | None:
    """Return the key of the reply that was scored: the main agent's last, in the main trace."""
    replies = [
        (stored is view.attempt.main, node.label is None, number, index)
        for number, stored in enumerate(view.attempt.traces)
        for index, node in enumerate(stored.trace.nodes)
        if node.sampled
    ]
    return node_key(*max(replies)[2:]) if replies else None


def _conversation(view: TraceView, number: int) -> Iterator[Section]:
    trace = view.attempt.traces[number].trace
    nodes, calls = trace.nodes, {call.node: call for call in trace.calls}
    # The stars of `**Answer:** B` may be the very reason.
    unread = last_reply(view) if view.cause == "no_answer" else None
    turns = list(accumulate(int(node.sampled) for node in nodes))
    tool_names: dict[str, str] = {}
    branch, stepped_in = 1, by_node(trace.interventions)
    for step in walk(nodes):
        if isinstance(step, BranchStart):
            branch = step.number
            yield _branch_section(step, number, nodes, turns)
            continue
        node, message = nodes[step.node], nodes[step.node].message
        tool_names.update((call.id, call.name) for call in calls_of(message))
        facts = [f"turn {turns[step.node]}", *call_facts(calls.get(step.node))] if node.sampled else []
        if isinstance(message, ToolMessage):
            facts.append(message.name or tool_names.get(message.tool_call_id, ""))
        key = node_key(number, step.node)
        if is_raw := key == unread and any(mark in text_of(message.content) for mark in "*`"):
            facts.append(_SHOWN_RAW)
        style_name = _ROLE_STYLES[message.role]
        heading = Block(
            message.role, "strong" if style_name == "muted" else style_name, note=dotted(*facts, node.label)
        )
        line = _line(
            message.role, style_name, summary_line(message), "muted" if style_name == "muted" else "text"
        )
        if said := next(filter(is_delivered, stepped_in.get(step.node, ())), None):
            heading = Block(interventions.MARK + message.role, "warning", note=headline(said, view.is_live))
            line[0] = heading.text.ljust(_ROLE_WIDTH), "warning"
        if node.change:
            line.insert(1, ("≠ ", "warning"))
        lead = [Block(f"↳ back on branch {step.branch}", Phase.FINALIZE), BLANK] * (step.branch != branch)
        if cited := [
            annotations.citation(each) for each in view.annotations if annotations.cited_by(each) == key
        ]:
            line.insert(1, (annotations.CITED, "warning"))
        branch, lead = step.branch, lead + cited
        yield Section(key, heading, node_body(node, is_raw), line, step.depth, lead=lead, time=node.timestamp)
        yield from interventions.sections(view, number, stepped_in.get(step.node, ()), step.depth)
    yield from interventions.sections(view, number, stepped_in.get(None, ()))


def _branch_section(start: BranchStart, trace: int, nodes: list[MessageNode], turns: list[int]) -> Section:
    first, name = nodes[start.first], f"branch {start.number}"
    facts = dotted(first.label, formatting.count_of(start.turns, "turn"))
    if first.parent is None:
        origin = "a conversation of its own"
    else:
        origin = f"leaves after turn {turns[first.parent]}" if turns[first.parent] else "leaves at the prompt"
    heading = Block(name, Phase.FINALIZE, note=dotted(facts, origin))
    line: list[tuple[str, StyleName]] = [(name, Phase.FINALIZE), (f" · {facts}", "muted")]
    return Section(f"branch {trace}.{start.first}", heading, [], line, start.depth, folds=True)


def _line(
    role: str, style_name: StyleName, text: str, text_style: StyleName = "text"
) -> list[tuple[str, StyleName]]:
    return [(role.ljust(_ROLE_WIDTH), style_name), (one_line(text), text_style)]
