"""Gives each new message of a request its node. What the model saw once, it sees the same again."""

from collections.abc import Iterable

from vftui.core.exchange import Request
from vftui.core.graph import MessageNode
from vftui.core.messages import Message, ToolMessage, calls_of
from vftui.interception.graph import MessageGraph, Step
from vftui.tasks.rewrites import Rewriter


async def place(
    graph: MessageGraph, rewriter: Rewriter, request: Request, steps: list[Step], label: str | None
) -> None:
    new = [index for index, step in enumerate(steps) if step.node is None]
    for index in new:
        steps[index].sent = detached(steps[index].sent)
    seen = [step.sent if step.node is None else graph.nodes[step.node].message for step in steps]
    earlier = {index: node for index in new if (node := graph.twin(steps[index]))}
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
    step: Step, seen: Message, earlier: MessageNode | None, parent: int | None, label: str | None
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
