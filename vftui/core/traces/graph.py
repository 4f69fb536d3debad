"""The nodes of a trace, and the branches that they form."""

from dataclasses import dataclass, field
from typing import Literal

from vftui.core.calls import ModelCall, Usage
from vftui.core.messages import Message, Messages, to_dict
from vftui.core.text import Json

Change = Literal["rewritten", "denied", "diverged", "replayed"]


@dataclass(slots=True, kw_only=True)
class InterceptRecord:
    """One change that an `@intercept` made."""

    handler: str
    """Its name."""


@dataclass(slots=True, kw_only=True)
class MessageNode:
    """One message of a trace, linked to the message before it."""

    parent: int | None
    message: Message
    """What the model saw, or what the harness was given."""
    sampled: bool = False
    timestamp: float = 0.0
    label: str | None = None
    """subagent or compaction, on nodes that such a call added."""
    original: Message | None = None
    """The message before it was changed into `message`."""
    change: Change | None = None
    """rewritten: by the task. denied: the task gave this result, and the call never ran. diverged: it differs from
    an earlier attempt's, so the model was asked again from here. replayed, in older runs: the earlier attempt's
    text stood, and `original` is this attempt's."""
    tokens: Json | None = None
    """`token_ids`, `mask` and `logprobs`, from a token-in client: this node's own span, with a log-probability
    for each masked-in token. None on a message that no reply followed."""

    def to_json(self) -> Json:
        node: Json = {"parent": self.parent, "message": to_dict(self.message), "sampled": self.sampled}
        if self.label:
            node["label"] = self.label
        if self.original is not None:
            node["original"] = to_dict(self.original)
        if self.change:
            node["change"] = self.change
        if self.tokens is not None:
            node["tokens"] = self.tokens
        return node


@dataclass(slots=True)
class Branch:
    """One path from a root to a leaf."""

    index: int
    nodes: list[MessageNode]
    calls: list[ModelCall] = field(default_factory=list)
    trainable: bool = True
    """Always true: verifiers clears it only by links that an ACP agent reports."""

    @property
    def messages(self) -> Messages:
        return [node.message for node in self.nodes]

    @property
    def num_turns(self) -> int:
        return sum(node.sampled for node in self.nodes)

    @property
    def usage(self) -> Usage | None:
        return Usage.aggregate(call.usage for call in self.calls if call.usage)

    @property
    def num_total_tokens(self) -> int:
        """The context's final size: text that is sent again each turn counts once."""
        return next((call.usage.total_tokens for call in reversed(self.calls) if call.usage), 0)

    @property
    def num_output_tokens(self) -> int:
        return sum(call.usage.completion_tokens for call in self.calls if call.usage)

    @property
    def num_input_tokens(self) -> int:
        return max(0, self.num_total_tokens - self.num_output_tokens)


def path_to(nodes: list[MessageNode], index: int | None) -> list[int]:
    path = []
    while index is not None:
        path.append(index)
        index = nodes[index].parent
    return path[::-1]


def token_ids_of(nodes: list[MessageNode]) -> list[int]:
    return [token for node in nodes if node.tokens for token in node.tokens["token_ids"]]


def main_replies(nodes: list[MessageNode]) -> list[int]:
    """The indexes of the main agent's replies, by which a fork and an intervention count turns."""
    return [index for index, node in enumerate(nodes) if node.sampled and node.label is None]


def leaves(nodes: list[MessageNode]) -> list[int]:
    parents = {node.parent for node in nodes}
    return [index for index in range(len(nodes)) if index not in parents]


def branches_of(nodes: list[MessageNode], calls: list[ModelCall]) -> list[Branch]:
    """The trace's branches in the order of their leaves, so the last branch is the one that grew last."""
    by_node = {call.node: call for call in calls}
    paths = [path_to(nodes, leaf) for leaf in leaves(nodes)]
    return [
        Branch(number, [nodes[at] for at in path], [by_node[at] for at in path if at in by_node])
        for number, path in enumerate(paths)
    ]
