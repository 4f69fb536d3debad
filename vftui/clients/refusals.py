"""Finds the setting that an endpoint refuses, and stops the eval when it refuses it on every call."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from vftui.clients.gate import RunGate
from vftui.config.endpoint import Endpoint
from vftui.dialects.base import Failure, FailureKind, Outgoing
from vftui.dialects.failures import TOO_LARGE
from vftui.dialects.fields import section, string, without
from vftui.dialects.settings import LIMITS

_REJECTS = (
    r"support|unknown|unrecogni[sz]ed|unexpected|invalid|deprecated|unavailable|not (permitted|allowed|accept)"
    r"|must|should|requires|cannot|can't|may (only|not)|too (large|high|small|low)|maximum|minimum|range|expected"
)
_NOT_SETTINGS = ("model", "messages", "input", "system", "instructions", "n", "user", "text")
# The keys of [sampling] that each name on the wire may have come from.
_MADE_FROM = {
    **dict.fromkeys(LIMITS, LIMITS),
    **dict.fromkeys(("reasoning", "thinking", "effort"), ("reasoning_effort",)),
    "output_config": ("reasoning_effort", "response_format"),
    "format": ("response_format",),
    "stop_sequences": ("stop",),
    "random_seed": ("seed",),
}
_IN_OTHER_WORDS = {r"tool.(choice|use|calling)|function.calling": "tools", "thinking": "reasoning_effort"}
_FIXES = {
    **dict.fromkeys(LIMITS, "Set {table}.max_tokens to what it takes."),
    **dict.fromkeys(("stream", "stream_options"), "Set client.stream = false."),
    **dict.fromkeys(("include", "store"), 'Set client.dialect = "chat".'),
    **dict.fromkeys(("response_format", "format"), "Use a model that takes a JSON schema, or ask for none."),
    "cache_control": "Set client.cache = false.",
    "tools": "Use a model, a client.dialect or a server flag that allows these tools, or set client.stream = false.",
}
_ROLLOUTS_TO_BE_SURE = 3
_ROLLOUTS_IF_UNNAMED = 16
_POLL_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class RefusedSetting:
    """A setting that an endpoint rejects."""

    name: str
    """Its name in the request."""
    key: str | None
    """Its key in the config, if it came from there."""

    def fix(self, table: str) -> str:
        if self.key:
            return f"Change or remove {table}.{self.key}."
        other = "The harness sends it: set it in [{table}], or use another harness or client.dialect."
        return _FIXES.get(self.name, other).format(table=table)


def refused_setting(failure: Failure) -> RefusedSetting | None:
    """The setting of the request that the endpoint's error names, if it names one."""
    outgoing = failure.request
    if failure.kind is not FailureKind.REFUSED or outgoing is None:
        return None
    body, said = outgoing.body, failure.message.lower()
    inner = (key for outer in ("text", "output_config", "reasoning") for key in section(body, outer))
    names = [*without(body, *_NOT_SETTINGS), *inner, "cache_control"]
    param = string(section(failure.body or {}, "error").get("param"))
    if re.search(TOO_LARGE, said):
        found = [name for name in LIMITS if name in body]
    elif not (found := [name for name in re.findall(r"\w+", param)[::-1] if name in names]):
        for words, name in _IN_OTHER_WORDS.items():
            said = said if name not in body else re.sub(words, rf"\g<0> {name}", said)
        found = _mentioned(names, said) if re.search(_REJECTS, said) else []
    sources = ((name, key) for name in found for key in (name, *_MADE_FROM.get(name, ())))
    given = next(((name, key) for name, key in sources if key in outgoing.given), None)
    return RefusedSetting(*given) if given else RefusedSetting(found[0], None) if found else None


def _mentioned(names: list[str], said: str) -> list[str]:
    """The names that an error message mentions, in its order. It may spell top_p as topP or top-p."""
    patterns = {name: "[_ -]?".join(map(re.escape, name.lower().split("_"))) for name in names}
    places = {name: at.start() for name, text in patterns.items() if (at := re.search(rf"\b{text}\b", said))}
    return sorted(places, key=places.__getitem__)


@dataclass
class _Sender:
    """What is known of the calls of one eval's agent, or of one of its judges."""

    in_flight: dict[int, Outgoing] = field(default_factory=dict)
    """By `id`."""
    accepted: set[str] = field(default_factory=set)
    """The keys of the requests that were answered."""
    gave_up: Counter[str] = field(default_factory=Counter)
    """The rollouts that refusals ended, by the setting that they name, or else by their words."""


class Refusals:
    """Tracks which settings one endpoint accepts and refuses, across the rollouts of a run."""

    def __init__(self, endpoint: Endpoint, gate: RunGate) -> None:
        self._endpoint = endpoint
        self._gate = gate
        self._senders: defaultdict[tuple[int, str | None], _Sender] = defaultdict(_Sender)

    @contextmanager
    def sending(self, eval_id: int, judge: str | None, outgoing: Outgoing) -> Iterator[None]:
        """Track one call, with its retries. `judge` is the name of the judge that makes it, or None for the agent."""
        sender = self._senders[eval_id, judge]
        sender.in_flight[id(outgoing)] = outgoing
        try:
            yield
        except Failure as failure:
            failure.request = outgoing
            raise
        finally:
            del sender.in_flight[id(outgoing)]
        sender.accepted.update(outgoing.body)

    async def gave_up(self, eval_id: int, judge: str | None, failure: Failure, role: str = "judge") -> None:
        """Called when a refusal is about to make a rollout an error. It may stop the eval instead.

        Not sooner, because an agent may try a setting, be refused, and go on without it.
        `role` is that of the caller whom `judge` names.
        """
        outgoing, setting = failure.request, refused_setting(failure)
        if failure.kind is not FailureKind.REFUSED or outgoing is None or self._gate.outlives_endpoints:
            return
        sender, cause = self._senders[eval_id, judge], setting.name if setting else failure.message
        sender.gave_up[cause] += 1
        if await self._takes(sender, {cause} & outgoing.body.keys()) or self._gate.stop:
            return
        # The config's own setting is the same in every call, though a limit may be too much for one prompt only.
        is_in_every_call = (
            setting and setting.key and not (cause in LIMITS and re.search(r"\d", failure.message))
        )
        # A resume asks again for just the rollouts that failed, so what was answered before it counts too.
        if is_in_every_call or (
            sender.gave_up[cause] >= (_ROLLOUTS_TO_BE_SURE if setting else _ROLLOUTS_IF_UNNAMED)
            and not self._gate.has_answered(eval_id, role if judge else "agent", self._endpoint.model)
        ):
            what = f"{setting.name} on every call" if setting else "every call"
            whose = f" of {role} '{judge}'" if judge else ""
            table = "the judge's sampling" if judge and role == "judge" else "sampling"
            fix = setting.fix(table) if setting else "`vftui check` with your config may find the cause."
            self._gate.halt_eval(
                eval_id, "bad_setting", f"{self._endpoint.base_url} refuses {what}{whose} ({failure}). {fix}"
            )

    async def _takes(self, sender: _Sender, keys: set[str]) -> bool:
        """Whether a call with these keys has been answered, once those that are under way have ended.

        Refusals come back sooner than answers.
        """

        def is_taken() -> bool:
            return bool(sender.accepted) and keys <= sender.accepted

        await asyncio.sleep(0 if is_taken() else _POLL_SECONDS)
        alike = {key: each for key, each in sender.in_flight.items() if keys <= each.body.keys()}
        while alike.keys() & sender.in_flight.keys() and not (is_taken() or self._gate.stop):
            await asyncio.sleep(_POLL_SECONDS)
        return is_taken()
