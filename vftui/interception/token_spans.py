"""Shares a call's token ids among its nodes, so that the ids along a path are exactly what the server saw."""

from vftui.core.graph import MessageNode, token_ids_of
from vftui.core.text import Json
from vftui.interception.graph import MessageGraph, RequestMessage
from vftui.store.recorder import Recorder


def assign_tokens(
    graph: MessageGraph, steps: list[RequestMessage], reply: MessageNode, tokens: Json, recorder: Recorder
) -> None:
    """`tokens` is a token-in client's record of the call. `reply`, not yet in the graph, gets its span and parent.

    A node's span never changes. From the first node whose span the prompt does not repeat, the messages are
    told again on a new branch.
    """
    path = [(step.node, step.key) for step in steps if step.node is not None]
    earlier = token_ids_of([graph.nodes[index] for index, _ in path])
    prompt = earlier[: tokens["kept"]] + tokens["prompt"]
    ends = [0] * (len(path) - len(tokens["ends"])) + tokens["ends"]
    parent: int | None = None
    start, parted = 0, False
    for (index, key), end in zip(path, ends, strict=True):
        span = token_ids_of([graph.nodes[index]])
        parted = parted or prompt[start : start + len(span)] != span
        parent = graph.copy_to_branch(index, parent, key) if parted else index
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
