"""Fits each request into the trace's graph: a known history adds only its new tail."""

import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from vftui.core.calls import Request
from vftui.core.messages import AssistantMessage, Message, ToolMessage, calls_of, fingerprint, text_of
from vftui.core.text import Json
from vftui.core.traces.graph import MessageNode, token_ids_of
from vftui.store.recorder import Recorder
from vftui.tasks.rewrites import Rewriter


@dataclass(slots=True)
class RequestMessage:
    """One message of a request: as the harness sent it, and the node that it matches, if any."""

    sent: Message
    key: Hashable
    node: int | None


class MessageGraph:
    """A trace's nodes, indexed by parent and fingerprint so that a request's history can be found among them."""

    def __init__(self, nodes: list[MessageNode]) -> None:
        self.nodes = nodes
        self._children: dict[tuple[int | None, Hashable], list[int]] = {}
        self._by_fingerprint: dict[Hashable, MessageNode] = {}
        self._copied_replies: set[int] = set()

    def match(self, messages: Sequence[Message]) -> list[RequestMessage]:
        """Follow `messages` from a root for as long as the graph knows them."""
        entries = [RequestMessage(message, fingerprint(message), None) for message in messages]
        # Two samples can be word for word the same, so a prefix may match several nodes. The latest wins.
        frontier: list[int | None] = [None]
        depth = 0
        for entry in entries:
            found = [child for parent in frontier for child in self._children.get((parent, entry.key), ())]
            found = [child for child in found if self._is_echo(entry.sent, child)]
            if not found:
                break
            frontier, depth = [*sorted(found)], depth + 1
        index = frontier[-1]
        for entry in reversed(entries[:depth]):
            assert index is not None
            entry.node, index = index, self.nodes[index].parent
        # Only what came before a reply is an echo. After it, even a changed space makes another prompt.
        for at in reversed(range(depth)):
            if entries[at].sent.role == "assistant":
                break
            if not self._is_verbatim(entries[at].sent, entries[at].node):
                for entry in entries[at:]:
                    entry.node = None
        return entries

    def find_duplicate(self, entry: RequestMessage) -> MessageNode | None:
        """The same tool result or tool-calling reply elsewhere in the graph, as after a compaction."""
        return self._by_fingerprint.get(entry.key)

    def add(self, node: MessageNode, key: Hashable) -> int:
        """Add a node and return its index. `key` is the fingerprint of what the harness will send for it."""
        node.timestamp = time.time()
        self.nodes.append(node)
        self._children.setdefault((node.parent, key), []).append(len(self.nodes) - 1)
        if isinstance(node.message, ToolMessage) or (node.sampled and calls_of(node.message)):
            self._by_fingerprint.setdefault(key, node)
        return len(self.nodes) - 1

    def add_message(self, entry: RequestMessage, node: MessageNode) -> None:
        """Add the node of a request's message, or reuse one that a concurrent request has added since `match`."""
        known = self._children.get((node.parent, entry.key), ())
        same = (index for index in reversed(known) if self._is_echo(entry.sent, index))
        entry.node = next((index for index in same if self._is_verbatim(entry.sent, index)), None)
        if entry.node is None:
            entry.node = self.add(node, entry.key)

    def copy_to_branch(self, index: int, parent: int | None, key: Hashable) -> int:
        """Copy a node to another branch, and return the copy's index. A reply stays counted where it was sampled."""
        node = self.nodes[index]
        copy = MessageNode(parent=parent, message=node.message, label=node.label)
        if not node.sampled:
            copy.original, copy.change = node.original, node.change
        added = self.add(copy, key)
        if node.sampled or index in self._copied_replies:
            self._copied_replies.add(added)
        return added

    def _is_verbatim(self, sent: Message, index: int | None) -> bool:
        assert index is not None
        known = self.nodes[index].original or self.nodes[index].message
        return sent.role == "assistant" or text_of(sent.content) == text_of(known.content)

    def _is_echo(self, sent: Message, index: int) -> bool:
        """Whether `sent` repeats the node. Only the proxy's call ids are unique, so a harness's need equal content."""
        node = self.nodes[index]
        is_ours = node.sampled or index in self._copied_replies
        if is_ours or not isinstance(sent, AssistantMessage) or not sent.tool_calls:
            return True
        known = node.original or node.message
        return (sent.content or "", sent.tool_calls) == (known.content or "", calls_of(known))


async def add_request(
    graph: MessageGraph,
    rewriter: Rewriter,
    request: Request,
    entries: list[RequestMessage],
    label: str | None,
) -> str | None:
    """Add the request's unmatched messages to the graph, as the task rewrites them. Returns a stop that it trips."""
    new = [index for index, entry in enumerate(entries) if entry.node is None]
    for index in new:
        entries[index].sent = detached(entries[index].sent)
    seen = [entry.sent if entry.node is None else graph.nodes[entry.node].message for entry in entries]
    earlier = {index: node for index in new if (node := graph.find_duplicate(entries[index]))}
    for index, node in earlier.items():
        seen[index] = node.message
        # Call ids are used again, so the same result may be another tool's here.
        if isinstance(sent := entries[index].sent, ToolMessage):
            seen[index] = node.message.model_copy(update={"name": sent.name})
    for index in new:
        seen[index] = _named(seen[index], (seen[before] for before in reversed(range(index))))
    fresh = [index for index in new if index not in earlier]
    verdict = await rewriter.request(request.model_copy(update={"messages": seen}), fresh)
    for index in new:
        entry, message, known = entries[index], verdict.messages[index], earlier.get(index)
        node = MessageNode(parent=entries[index - 1].node if index else None, message=message, label=label)
        if known is not None and known.sampled:
            # A reply carried over a compaction. It was counted where it was sampled.
            node.message = _with_state_of(message, entry.sent)
        elif message is not seen[index] if known is None else known.original is not None:
            node.original, node.change = entry.sent, "rewritten"
            node.message = _named(message, reversed(verdict.messages[:index]))
        elif rewriter.is_denial(message):
            node.change = "denied"
        graph.add_message(entry, node)
    return verdict.stop


def detached(message: Message) -> Message:
    """A copy, so that a harness that edits its history in place does not edit the trace."""
    # A deep copy is slow, and most messages hold only text and tool calls.
    if isinstance(message.content, list) or (
        message.role == "assistant" and message.provider_state is not None
    ):
        return message.model_copy(deep=True)
    copied = message.model_copy()
    if isinstance(copied, AssistantMessage) and copied.tool_calls is not None:
        copied.tool_calls = [call.model_copy() for call in copied.tool_calls]
    return copied


def _named(message: Message, latest_first: Iterable[Message]) -> Message:
    """A tool result with its tool's name filled in. No dialect sends that, but rewards and judges want it."""
    if not isinstance(message, ToolMessage) or message.name:
        return message
    names = (call.name for said in latest_first for call in calls_of(said) if call.id == message.tool_call_id)
    return message.model_copy(update={"name": next(names, None)})


def _with_state_of(sampled: Message, echoed: Message) -> Message:
    """The echo, with the reasoning and signatures that the endpoint wants back."""
    kept = {name: getattr(sampled, name) for name in ("reasoning_content", "provider_state")}
    return echoed.model_copy(update=kept)


def assign_tokens(
    graph: MessageGraph, entries: list[RequestMessage], reply: MessageNode, tokens: Json, recorder: Recorder
) -> None:
    """Give a call's token ids (`tokens`) to its nodes. `reply`, not yet in the graph, also gets its parent.

    A node's span never changes. From the first node whose span the prompt does not repeat, the messages are
    copied to a new branch.
    """
    path = [(entry.node, entry.key) for entry in entries if entry.node is not None]
    earlier = token_ids_of([graph.nodes[index] for index, _ in path])
    prompt = earlier[: tokens["kept"]] + tokens["prompt"]
    ends = [0] * (len(path) - len(tokens["ends"])) + tokens["ends"]
    parent: int | None = None
    start, diverged = 0, False
    for (index, key), end in zip(path, ends, strict=True):
        span = token_ids_of([graph.nodes[index]])
        diverged = diverged or prompt[start : start + len(span)] != span
        parent = graph.copy_to_branch(index, parent, key) if diverged else index
        node = graph.nodes[parent]
        if node.tokens is None:
            node.tokens = _span(prompt[start:end], [], [])
            recorder.save_node(parent)
        start += len(node.tokens["token_ids"])
    reply.parent, reply.tokens = parent, _span(prompt[start:], tokens["reply"], tokens["logprobs"])


def _span(given: list[int], produced: list[int], logprobs: list[float | None]) -> Json:
    return {
        "token_ids": given + produced,
        "mask": [False] * len(given) + [value is not None for value in logprobs],
        "logprobs": [value for value in logprobs if value is not None],
    }
