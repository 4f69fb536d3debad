"""Fits each request into the trace's graph: a known history adds only its new tail."""

import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from vftui.core.graph import MessageNode
from vftui.core.identity import fingerprint
from vftui.core.messages import AssistantMessage, Message, ToolMessage, calls_of, text_of


@dataclass(slots=True)
class Step:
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

    def match(self, messages: Sequence[Message]) -> list[Step]:
        """Follow `messages` from a root for as long as the graph knows them."""
        steps = [Step(message, fingerprint(message), None) for message in messages]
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

    def twin(self, step: Step) -> MessageNode | None:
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

    def add_step(self, step: Step, node: MessageNode) -> None:
        """A concurrent request may have added the same message since `match`; then that one is used."""
        known = self._children.get((node.parent, step.key), ())
        same = (index for index in reversed(known) if self._is_echo(step.sent, index))
        step.node = next((index for index in same if self._is_verbatim(step.sent, index)), None)
        if step.node is None:
            step.node = self.add(node, step.key)

    def retell(self, index: int, parent: int | None, key: Hashable) -> int:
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
