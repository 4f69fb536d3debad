"""Writes requests for one endpoint: in its dialect, as its provider and model take them, and marked for the cache."""

import logging
import re
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace

from vftui.config.endpoint import Endpoint
from vftui.config.providers import family_of
from vftui.core.calls import Request
from vftui.core.messages import Message, text_of
from vftui.core.text import Json
from vftui.dialects.base import Dialect, Failure, FailureKind, Incoming, Outgoing
from vftui.dialects.cache_marks import mark_for_cache, system_of
from vftui.dialects.fields import note, section, without
from vftui.dialects.messages.outgoing import is_thinking
from vftui.dialects.settings import LIMITS, TOOL_SETTINGS, given_in

log = logging.getLogger(__name__)

_SAMPLER = (
    *("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty"),
    *("logprobs", "top_logprobs"),
)
_LEAST_DEFAULT_LIMIT = 1000
_SYSTEM_PROMPTS_REMEMBERED = 16


class RequestWriter:
    """Turns a core request, or a harness's own body, into the body that one endpoint is sent."""

    def __init__(self, endpoint: Endpoint, dialect: Dialect) -> None:
        self._endpoint = endpoint
        self._dialect = dialect
        self._family = family_of(endpoint.model)
        takes_marks = dialect.name == "messages" or (
            dialect.name == "chat" and self._family.needs_cache_marks
        )
        self._marks_cache = endpoint.cache and takes_marks
        self._system_prompts: deque[object] = deque(maxlen=_SYSTEM_PROMPTS_REMEMBERED)

    def write(
        self, request: Request, sampling: Json, stream: bool, fixed_texts: Sequence[str] | None = None
    ) -> Outgoing:
        """Write a core request. A judge passes `fixed_texts`, the starts that its prompts share, to have cached."""
        outgoing = self._dialect.write_request(request, self._endpoint.model, sampling, stream)
        if fixed_texts is None or not self._marks_cache:
            return self._finish(outgoing, request, sampling)
        prompt = next((text_of(m.content) for m in request.messages if m.role == "user"), "")
        return self._finish(outgoing, request, sampling, next(filter(prompt.startswith, fixed_texts), ""))

    def relay(
        self, incoming: Incoming, replaced: Mapping[int, Message], sampling: Json, stream: bool
    ) -> Outgoing:
        outgoing = self._dialect.relay_request(incoming, replaced, self._endpoint.model, sampling, stream)
        return self._finish(outgoing, incoming.request, sampling)

    def _finish(
        self, outgoing: Outgoing, request: Request, sampling: Json, fixed_text: str | None = None
    ) -> Outgoing:
        given, dropped = given_in(sampling), outgoing.dropped
        body = self._dialect.adapt(outgoing.body, self._endpoint.rules, given)
        refused = (*self._endpoint.rules.refuses, *(_SAMPLER if self._refuses_sampling(body) else ()))
        for key in refused:
            if key in body and key not in given:
                body = without(body, key)
                if key != "stream_options":  # That one is vftui's own, so nothing is lost.
                    note(dropped, key)
        if self._marks_cache:
            shares_system = fixed_text is not None or self._repeats(system_of(body))
            body = mark_for_cache(body, shares_system, fixed_text or "")
        for key in dropped:
            if key in given and key not in TOOL_SETTINGS:
                self._warn_of(key, given[key])
        is_default = "max_tokens" in body and not any(
            key in given or key in request.settings for key in LIMITS
        )
        return Outgoing(body, without(body, *self._dialect.content_keys), dropped, given, is_default)

    def with_lower_limit(self, outgoing: Outgoing, failure: Failure) -> Outgoing | None:
        """The request with half its default limit, if the endpoint says that the limit is what does not fit.

        A default must not fail a call, or overflow a context that has room for a reply.
        """
        if not outgoing.has_default_limit or failure.kind not in (FailureKind.OVERFLOW, FailureKind.REFUSED):
            return None
        limit, said = outgoing.body["max_tokens"], failure.message.replace(",", "")
        least = max(_LEAST_DEFAULT_LIMIT, section(outgoing.body, "thinking").get("budget_tokens", 0) + 1)
        if limit // 2 < least or not re.search(rf"\b({limit}|max_tokens)\b", said):
            return None
        log.warning(
            "%s has no room for the default output limit, so some calls get a lower one. "
            "Set sampling.max_tokens to choose it.",
            self._endpoint.model,
        )
        lower = {"max_tokens": limit // 2}
        return replace(outgoing, body=outgoing.body | lower, settings=outgoing.settings | lower)

    def _refuses_sampling(self, body: Json) -> bool:
        if self._family.fixed_sampling != "while_thinking":
            return self._family.fixed_sampling == "always"
        effort = body.get("reasoning_effort") or section(body, "reasoning").get("effort")
        return is_thinking(body) or effort not in (None, "none")

    def _repeats(self, system: object) -> bool:
        if not system:
            return False
        if not (is_known := system in self._system_prompts):
            self._system_prompts.append(system)
        return is_known

    def _warn_of(self, key: str, value: object) -> None:
        model = self._endpoint.model
        if (key, value) == ("reasoning_effort", "none"):
            log.warning("%s cannot turn its thinking off, so it runs at its lowest effort.", model)
        else:
            log.warning("sampling.%s is not sent: %s cannot take it in %s.", key, model, self._dialect.name)
