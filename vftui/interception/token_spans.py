"""Shares a call's token ids among its nodes, so that the ids along a path are exactly what the server saw."""

from vftui.core.graph import MessageNode, token_ids_of
from vftui.core.text import Json
from vftui.interception.graph import MessageGraph, RequestMessage
from vftui.store.recorder import Recorder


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
