"""Sends one turn of a session to the model, or describes it to the replay cache."""

import time
from dataclasses import dataclass, replace
from functools import partial

from vftui.clients.client import CallResult, ModelClient
from vftui.clients.context import CallContext
from vftui.clients.replay.cache import Question
from vftui.clients.train import TokenClient
from vftui.clients.truncation import TruncationCheck
from vftui.config.run import RunConfig
from vftui.core.calls import ModelCall, Request
from vftui.core.messages import Message
from vftui.dialects.base import Incoming, Outgoing
from vftui.interception.graph import RequestMessage
from vftui.interception.ids import UniqueIds


@dataclass(slots=True)
class Turn:
    """One request of a session, once it is in the trace."""

    request: Request
    incoming: Incoming | None
    entries: list[RequestMessage]
    label: str | None
    start: int = 0
    """The index after the thread's last sampled reply. What follows it is what this request has to say."""
    recorded: Message | None = None
    """Its reply as an earlier attempt stored it, if it is replayed."""
    stop: str | None = None
    """The stop that its reply trips."""


class Upstream:
    """The model's side of a session. It sends what the trace holds, which may differ from what the harness sent."""

    def __init__(self, caller: CallContext, client: ModelClient, config: RunConfig, ids: UniqueIds) -> None:
        self._caller = caller
        self._client = client
        self._ids = ids
        self._trace = caller.recorder.trace
        self._sampling = config.sampling.model_dump(exclude_none=True)
        self._truncation = TruncationCheck(client.endpoint)

    def question(self, turn: Turn, thread: list[int], has_user: bool) -> Question:
        """The turn as the replay cache compares it. `thread` holds its nodes from the last sampled reply on."""
        asked = Question(
            [self._trace.nodes[index].message for index in thread],
            start=self._trace.timing.start or 0.0,
            end=time.time(),
            label=turn.label,
            tools=turn.request.tools,
            has_user=has_user,
        )
        if isinstance(self._client, TokenClient):
            return asked
        return replace(asked, dialect=self._client.dialect.name, sampling=self._outgoing(turn).settings)

    async def ask(self, turn: Turn, prompt_node: int | None) -> CallResult:
        incoming = turn.incoming
        relayed = incoming is not None and incoming.dialect is self._client.dialect
        template = ModelCall(
            label=turn.label,
            requested_model=incoming.model if incoming else None,
            dropped=incoming.dropped if incoming and not relayed else [],
            tools=turn.request.tools,
            prompt_node=prompt_node,
        )
        headers = incoming.headers if incoming and relayed else {}
        client, assign_ids = self._client, self._ids.assign
        if isinstance(client, TokenClient):
            return await client.generate(
                self._caller, template, turn.request.settings, self._sampling, assign_ids
            )
        outgoing, nodes = self._outgoing(turn), self._trace.nodes
        prompt = [(entry.node, nodes[entry.node].message) for entry in turn.entries if entry.node is not None]
        check = partial(self._truncation.check, prompt, outgoing, earlier_calls=self._trace.calls)
        return await client.call(self._caller, template, outgoing, headers, assign_ids, relayed, check)

    def _outgoing(self, turn: Turn) -> Outgoing:
        endpoint, dialect = self._client.endpoint, self._client.dialect
        path = [self._trace.nodes[entry.node] for entry in turn.entries if entry.node is not None]
        stream = endpoint.stream
        if stream is None:
            stream = turn.incoming is None or turn.incoming.stream or turn.incoming.streams_upstream
        if turn.incoming is not None and turn.incoming.dialect is dialect:
            # A harness echoes a rewritten reply as it is to stand, but not one that has had denied calls put back.
            sent, meant = turn.incoming.request.messages, turn.request.messages
            replaced = {
                i: node.message
                for i, node in enumerate(path)
                if (node.original and not node.sampled) or sent[i] is not meant[i]
            }
            return self._client.requests.relay(turn.incoming, replaced, self._sampling, stream)
        request = turn.request.model_copy(update={"messages": [node.message for node in path]})
        return self._client.requests.write(request, self._sampling, stream)
