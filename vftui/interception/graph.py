"""Fits each request into the trace's graph: a known history adds only its new tail."""

import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from vftui.core.calls import Request
from vftui.core.graph import MessageNode
from vftui.core.messages import AssistantMessage, Message, ToolMessage, calls_of, fingerprint, text_of
from vftui.tasks.rewrites import Rewriter


@dataclass(slots=True)
class RequestMessage:
    """One message of a request: as the harness sent it, and the node that it matches, if any."""

    sent: Message
    key: Hashable
    node: int | None


class MessageGraph:
    def __init__(self, nodes: list[MessageNode]) -> None:
        self.nodes = nodes
        self._children: dict[tuple[int | None, Hashable], list[int]] = {}
        self._twins: dict[Hashable, MessageNode] = {}
        self._retold: set[int] = set()

    def match(self, messages: Sequence[Message]) -> list[RequestMessage]:
        """Follow `messages` from a root for as long as the graph knows them."""
        steps = [RequestMessage(message, fingerprint(message), None) for message in messages]
        # Two samples can be word for word the same, so a prefix may match several nodes. The latest wins.
        frontier: list[int | None] = [None]
        depth = 0
        for step in steps:
            found = [child for parent in frontier for child in self._children.get((parent, step.key), ())]
            found = [child for child in found if self._is_echo(step.sent, child)]
            if not found:
                break
            frontier, depth = [*sorted(found)], depth + 1
        index = frontier[-1]
        for step in reversed(steps[:depth]):
            assert index is not None
            step.node, index = index, self.nodes[index].parent
        # Only what came before a reply is an echo. After it, even a changed space makes another prompt.
        for at in reversed(range(depth)):
            if steps[at].sent.role == "assistant":
                break
            if not self._is_verbatim(steps[at].sent, steps[at].node):
                for step in steps[at:]:
                    step.node = None
        return steps

    def find_duplicate(self, step: RequestMessage) -> MessageNode | None:
        """The same tool result or tool-calling reply elsewhere in the graph, as after a compaction."""
        return self._twins.get(step.key)

    def add(self, node: MessageNode, key: Hashable) -> int:
        """`key` is the fingerprint of what the harness will send for this node."""
        node.timestamp = time.time()
        self.nodes.append(node)
        self._children.setdefault((node.parent, key), []).append(len(self.nodes) - 1)
        if isinstance(node.message, ToolMessage) or (node.sampled and calls_of(node.message)):
            self._twins.setdefault(key, node)
        return len(self.nodes) - 1

    def add_step(self, step: RequestMessage, node: MessageNode) -> None:
        """A concurrent request may have added the same message since `match`; then that one is used."""
        known = self._children.get((node.parent, step.key), ())
        same = (index for index in reversed(known) if self._is_echo(step.sent, index))
        step.node = next((index for index in same if self._is_verbatim(step.sent, index)), None)
        if step.node is None:
            step.node = self.add(node, step.key)

    def copy_to_branch(self, index: int, parent: int | None, key: Hashable) -> int:
        """The same message again, on another branch. A reply stays counted where it was sampled."""
        node = self.nodes[index]
        copy = MessageNode(parent=parent, message=node.message, label=node.label)
        if not node.sampled:
            copy.original, copy.change = node.original, node.change
        added = self.add(copy, key)
        if node.sampled or index in self._retold:
            self._retold.add(added)
        return added

    def _is_verbatim(self, sent: Message, index: int | None) -> bool:
        assert index is not None
        known = self.nodes[index].original or self.nodes[index].message
        return sent.role == "assistant" or text_of(sent.content) == text_of(known.content)

    def _is_echo(self, sent: Message, index: int) -> bool:
        """Ids that the proxy handed out are unique. Those that a harness made up are not, so there the rest counts."""
        node = self.nodes[index]
        if (
            node.sampled
            or index in self._retold
            or not isinstance(sent, AssistantMessage)
            or not sent.tool_calls
        ):
            return True
        known = node.original or node.message
        return (sent.content or "", sent.tool_calls) == (known.content or "", calls_of(known))


async def place(
    graph: MessageGraph, rewriter: Rewriter, request: Request, steps: list[RequestMessage], label: str | None
) -> None:
    new = [index for index, step in enumerate(steps) if step.node is None]
    for index in new:
        steps[index].sent = detached(steps[index].sent)
    seen = [step.sent if step.node is None else graph.nodes[step.node].message for step in steps]
    earlier = {index: node for index in new if (node := graph.find_duplicate(steps[index]))}
    for index, node in earlier.items():
        seen[index] = node.message
        # Call ids are used again, so the same result may be another tool's here.
        if isinstance(sent := steps[index].sent, ToolMessage):
            seen[index] = node.message.model_copy(update={"name": sent.name})
    fresh = [index for index in new if index not in earlier]
    seen = await rewriter.request(request.model_copy(update={"messages": seen}), fresh)
    for index in new:
        parent = steps[index - 1].node if index else None
        node = _node_for(steps[index], seen[index], earlier.get(index), parent, label)
        node.message = _named(node.message, (seen[before] for before in reversed(range(index))))
        graph.add_step(steps[index], node)


def detached(message: Message) -> Message:
    """A copy, so that a harness that edits its history in place does not edit the trace."""
    # A deep copy is slow, and most messages are only text.
    return message.model_copy(deep=isinstance(message.content, list) or bool(calls_of(message)))


def _named(message: Message, latest_first: Iterable[Message]) -> Message:
    """No dialect sends a result with its tool's name, but rewards and judges want to know it."""
    if not isinstance(message, ToolMessage) or message.name:
        return message
    names = (call.name for said in latest_first for call in calls_of(said) if call.id == message.tool_call_id)
    return message.model_copy(update={"name": next(names, None)})


def _node_for(
    step: RequestMessage, seen: Message, earlier: MessageNode | None, parent: int | None, label: str | None
) -> MessageNode:
    node = MessageNode(parent=parent, message=seen, label=label)
    if earlier is not None and earlier.sampled:
        # A reply carried over a compaction. It was counted where it was sampled.
        node.message = _with_state_of(seen, step.sent)
    elif seen is not step.sent if earlier is None else earlier.original is not None:
        node.original, node.change = step.sent, "rewritten"
    return node


def _with_state_of(sampled: Message, echoed: Message) -> Message:
    """The echo, with the reasoning and signatures that the endpoint wants back."""
    kept = {name: getattr(sampled, name) for name in ("reasoning_content", "provider_state")}
    return echoed.model_copy(update=kept)
