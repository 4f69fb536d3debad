"""Makes the model calls that a v0 environment's own clients ask for, as one rollout's judge calls."""

import os
import re
from urllib.parse import parse_qsl, urlsplit

from pydantic import ValidationError

from vftui.clients.client import CallResult, ModelClient, replayed
from vftui.config.plugins import JudgeConfig
from vftui.core.calls import ModelCall
from vftui.core.errors import InputError, ProviderError, RolloutError, TaskError, blame
from vftui.core.messages import Messages, UserMessage
from vftui.core.secrets import register_secret
from vftui.core.text import Json, to_json_text
from vftui.dialects import get_dialect
from vftui.dialects.base import BadRequest, Failure, Outgoing
from vftui.tasks.judges.context import current_judge_context
from vftui.tasksets.hosting.calls import CallsInFlight, http_response, json_response, refusal
from vftui.tasksets.legacy.config import LegacyConfig

LABEL = "environment"

# These describe the bytes that the environment would have sent, or its connection.
_NOT_PASSED_ON = (
    "host", "content-length", "content-type", "accept-encoding", "connection", "transfer-encoding",
)  # fmt: skip
_PROMPT_KEYS = ("messages", "input")
_CREDENTIAL = re.compile(r"authorization|api[-_]?key|^key$|(^|[-_])(token|secret)$", re.IGNORECASE)


class OwnCalls:
    """The model calls that the environment's own clients make during one rollout, metered and replayed."""

    def __init__(self, config: LegacyConfig) -> None:
        self._config = config
        self._judges = current_judge_context()
        self._caller = self._judges.caller_for(None)
        self._in_flight = CallsInFlight()
        self._failure: RolloutError | None = None
        self._last: ModelCall | None = None

    async def make(self, call: Json, owners: list["OwnCalls"]) -> Json:
        """Make a call and return its HTTP response, whatever happens. Cancelling this leaves the call running."""

        async def run() -> Json:
            try:
                with blame(TaskError, "a model call of the v0 environment's own"), self._caller.clock.held():
                    return await self._call(call)
            except RolloutError as error:
                # The environment may catch this and give 0, so it is not asked.
                for owner in owners:
                    owner.fail(error)
                return refusal(str(error))

        return await self._in_flight.run(run())

    def fail(self, error: RolloutError) -> None:
        self._failure = self._failure or error

    async def finish(self) -> None:
        """Let the calls in flight end, since they are being paid for. Raises the first failure."""
        await self._in_flight.finish()
        if self._failure:
            raise self._failure

    def reject_last_call(self, why: str) -> None:
        """Keep the last reply from being replayed if a reward function failed, as it would on every resume."""
        if self._last and "reward function" in why:
            self._judges.reject(self._caller, self._last, why)

    async def close(self) -> None:
        await self._in_flight.close()

    async def _call(self, call: Json) -> Json:
        dialect, body = get_dialect(call["dialect"]), call["body"]
        headers = {name: value for name, value in call["headers"].items() if name not in _NOT_PASSED_ON}
        client = await self._client(call, headers)
        try:
            incoming = dialect.read_request(body, headers)
        except BadRequest:  # The proxy would refuse it, as it does n = 2, but the endpoint may not.
            if body.get("stream"):
                raise
            settings = {key: value for key, value in body.items() if key not in _PROMPT_KEYS}
            shown = to_json_text({key: body[key] for key in _PROMPT_KEYS if key in body})
            answer = await self._ask(client, [UserMessage(content=shown)], Outgoing(body, settings), headers)
            return json_response(answer.body)
        outgoing = dialect.relay_request(incoming, {}, client.endpoint.model, {}, incoming.stream)
        if tools := body.get("tools"):  # A stored reply is found by the prompt and the settings.
            outgoing.settings = {**outgoing.settings, "tools": tools}
        return http_response(await self._ask(client, incoming.request.messages, outgoing, headers), incoming)

    async def _client(self, call: Json, headers: dict[str, str]) -> ModelClient:
        url, model = call["base_url"], str(call["body"]["model"])
        named = [*headers.items(), *parse_qsl(urlsplit(url).query)]
        keys = [value.rpartition(" ")[2] for name, value in named if _CREDENTIAL.search(name)]
        for key in keys:
            register_secret(key)
        # Where its key is the one that vftui would send, a refusal can name the variable.
        sent = get_dialect(call["dialect"]).auth_headers
        forwarded = [
            name for name in self._config.forward_env if (value := os.environ[name]) and value in keys
        ]
        variable = next(
            (v for v in forwarded if {*sent(os.environ[v]).values()} <= {*headers.values()}), None
        )
        price = self._config.prices.get(model)
        try:
            table = JudgeConfig(
                base_url=url, model=model, dialect=call["dialect"], api_key_var=variable, price=price
            )
            return await self._judges.client(table)
        except ValidationError as error:
            why = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise TaskError(f"the URL of the v0 environment's own client {why}") from None
        except InputError as error:
            if "max_cost_usd" not in str(error):
                raise
            raise TaskError(
                f"max_cost_usd is set, but the price of '{model}', which the v0 environment calls, is not known. "
                f'Set taskset.prices = {{ "{model}" = {{ input = ..., output = ... }} }}, and resume the run'
            ) from None

    async def _ask(
        self, client: ModelClient, prompt: Messages, outgoing: Outgoing, headers: dict[str, str]
    ) -> CallResult:
        caller, model = self._caller, client.endpoint.model
        if recorded := caller.replay_cache.take_verdict(model, prompt, outgoing.settings):
            answer = replayed(caller, recorded)
        else:
            template = ModelCall(role="judge", label=LABEL, prompt=prompt)
            try:
                answer = await client.call(caller, template, outgoing, headers, keep_body=True)
            except Failure as failure:
                message = f"the v0 environment's own call to '{model}': {failure}"
                raise ProviderError(message, failure.status) from None
            await caller.flush()
        self._last = answer.call
        return answer
