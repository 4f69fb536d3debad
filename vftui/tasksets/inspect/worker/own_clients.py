"""Hands the engine the calls that a task makes with an SDK or an HTTP client, and not through Inspect."""

import os
import re
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from vftui.core.child.channel import Channel, Json
from vftui.core.child.own_clients import OwnClients, propagate_to_threads, route_of

from . import rollouts

_OTHER_ROUTES = re.compile(
    r"/v1/(.+/)?(embeddings|completions|moderations|rerank|batches|images/\w+|audio/\w+)$"
    r"|/models/[^/]+:(generateContent|streamGenerateContent|embedContent|batchEmbedContents)$"
    r"|^/model/.+/(converse|converse-stream|invoke|invoke-with-response-stream)$"
)
# An SDK makes no client without a key. The engine sends its own.
_KEY_VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")


class TaskClients(OwnClients):
    """Takes the calls in the three dialects to the engine, and has it refuse those to a model's other routes."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel
        self.refusal: rollouts.Refusal | None = None
        """Why a call was refused outside any sample. An SDK hides that exception, and the task may catch it."""

    def install(self) -> None:
        super().install()
        _patch_aiohttp(self)
        propagate_to_threads(rollouts.running, None)
        os.environ.update(dict.fromkeys(_KEY_VARIABLES, "kept-by-vftui"))

    def watches(self, url: str) -> bool:
        return route_of(url) is not None or _is_another_route(url)

    def forward(
        self, method: str, url: str, headers: Mapping[str, str], content: object
    ) -> "Future[Json] | None":
        if method == "POST" and route_of(url) is None:
            return self.refuse(url, "a client of its own")
        return super().forward(method, url, headers, content)

    def refuse(self, url: str, client: str) -> "Future[Json]":
        """Have the engine fail the rollout for a call that it cannot make."""
        parts = urlsplit(url)
        return self._request({"route": f"{parts.hostname}{parts.path} with {client}"})

    def send(self, call: Json) -> "Future[Json]":
        wanted = {"name": str(call["body"]["model"]), "base_url": call["base_url"]}
        return self._request({"wanted": wanted, "dialect": call["dialect"], "body": call["body"]})

    def response_in(self, reply: Json) -> Json:
        if "failure" in reply:
            return {"status": 400, "headers": {}, "text": reply["failure"]}
        return dict(reply["answer"])

    def _request(self, call: Json) -> "Future[Json]":
        if self.is_in_a_fork:
            raise rollouts.Refusal("the task calls a model from another process, which vftui cannot record.")
        try:
            rollout = rollouts.current()
        except rollouts.Refusal as refusal:
            self.refusal = refusal
            raise
        return self._channel.request(rollout=rollout.number, model={**call, "is_scoring": rollout.is_scoring})


def _patch_aiohttp(clients: TaskClients) -> None:
    """Refuse its model calls. Its response cannot be made without a connection, so they cannot be answered."""
    send = aiohttp.ClientSession._request

    async def send_or_refuse(session: Any, method: str, str_or_url: Any, **keys: Any) -> Any:
        url, body = str(session._build_url(str_or_url)), keys.get("json") or keys.get("data")
        if method.upper() == "POST" and (_is_another_route(url) or (route_of(url) and "model" in str(body))):
            raise rollouts.RolloutFailed((await clients.wait_for(clients.refuse(url, "aiohttp")))["text"])
        return await send(session, method, str_or_url, **keys)

    aiohttp.ClientSession._request = send_or_refuse  # type: ignore[method-assign,assignment]


def _is_another_route(url: str) -> bool:
    return bool(_OTHER_ROUTES.search(urlsplit(url).path.rstrip("/")))
