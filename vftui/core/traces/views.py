"""What is read from a trace's messages and calls: its branches, its replies and its counts of tokens."""

from vftui.core.calls import ModelCall, Usage
from vftui.core.messages import AssistantMessage, Message, Tool, ToolMessage, calls_of, text_of
from vftui.core.traces.graph import Branch, MessageNode, branches_of, leaves


class MessageViews:
    """The part of `Trace` that only reads. Where verifiers 0.4 means another thing by a name, its tasks get that."""

    nodes: list[MessageNode]
    calls: list[ModelCall]
    judge_calls: list[ModelCall]

    @property
    def _is_new(self) -> bool:
        raise NotImplementedError

    @property
    def messages(self) -> list[Message]:
        """The messages on the last branch."""
        return self.branches[-1].messages if self.nodes else []

    @property
    def last_message(self) -> Message:
        if not self.nodes:
            raise ValueError("the trace has no messages yet")
        return self.nodes[-1].message

    @property
    def assistant_messages(self) -> list[AssistantMessage]:
        """The replies that the model sampled, not those that came with the prompt."""
        return [n.message for n in self.nodes if n.sampled and isinstance(n.message, AssistantMessage)]

    @property
    def tool_messages(self) -> list[ToolMessage]:
        """The tool results on the last branch; for verifiers 0.4, on all."""
        messages = [node.message for node in self.nodes] if self._is_new else self.messages
        return [message for message in messages if isinstance(message, ToolMessage)]

    @property
    def num_turns(self) -> int:
        return sum(node.sampled for node in self.nodes)

    @property
    def branches(self) -> list[Branch]:
        return branches_of(self.nodes, self.calls)

    @property
    def num_branches(self) -> int:
        return len(leaves(self.nodes))

    @property
    def tools(self) -> list[Tool] | None:
        """The tools of the last call that had any; for verifiers 0.4, of all calls."""
        if self._is_new:
            return list({tool.name: tool for call in self.calls for tool in call.tools or ()}.values())
        return next((call.tools for call in reversed(self.calls) if call.tools), None)

    @property
    def transcript(self) -> str:
        """The last branch as text for a judge: tool calls are shown, reasoning and images are not."""
        return "\n\n".join(_as_block(message) for message in self.messages)

    @property
    def last_finish_reason(self) -> str | None:
        return next((call.finish_reason for call in reversed(self.calls) if call.finish_reason), None)

    @property
    def usage(self) -> Usage | None:
        return Usage.aggregate(call.usage for call in self.calls if call.usage)

    @property
    def extra_usage(self) -> list[Usage]:
        return [call.usage for call in self.judge_calls if call.usage]

    @property
    def num_output_tokens(self) -> int:
        return sum(call.usage.completion_tokens for call in self.calls if call.usage)

    @property
    def num_input_tokens(self) -> int:
        if self._is_new:
            return _new_input_tokens(self.branches)
        return sum(branch.num_input_tokens for branch in self.branches)

    @property
    def num_total_tokens(self) -> int:
        if self._is_new:
            return self.num_input_tokens + self.num_output_tokens
        return sum(branch.num_total_tokens for branch in self.branches)


def _new_input_tokens(branches: list[Branch]) -> int:
    """What each call was given beyond the call before it. A call that several branches share counts once."""
    added: dict[int, int] = {}
    for branch in branches:
        before = 0
        for call in branch.calls:
            if call.usage:
                added[id(call)] = max(0, call.usage.total_tokens - call.usage.completion_tokens - before)
                before = call.usage.total_tokens
    return sum(added.values())


def _as_block(message: Message) -> str:
    name = f" {message.name}" if message.name else ""
    calls = [f"[tool_call {call.name}({call.arguments})]" for call in calls_of(message)]
    return "\n".join(filter(None, [f"[{message.role}{name}]", text_of(message.content), *calls]))
