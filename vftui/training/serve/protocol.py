"""The env server's protocol: its frames, its requests, and the check that both ends would score alike."""

import hashlib
import ipaddress
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, StrictInt, ValidationError, field_validator

from vftui.config.client import SamplingConfig
from vftui.core.errors import InputError, missing_extra
from vftui.core.text import Json, content_key, one_line
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.resume.changes import identity_of

LARGEST_GROUP = 4096
LARGEST_PAGE = 1024

RequestT = TypeVar("RequestT", bound=BaseModel)

# A request brings the first three. Which runtime `auto` picks depends on the machine.
_FREE = ("model", "sampling", "client", "harness.runtime")


try:
    import msgpack  # type: ignore[import-untyped]
    import zmq
    import zmq.asyncio
except ImportError:
    raise missing_extra("train", "the env server") from None

__all__ = ["VFTUI_FIELD", "Socket", "is_loopback", "open_socket", "pack", "unpack", "zmq"]

VFTUI_FIELD = "vftui"
"""The key for what two ends that are both vftui add to a payload."""

Socket = zmq.asyncio.Socket


def pack(payload: Json) -> bytes:
    # A task may hold an integer of more than 64 bits, which msgpack cannot.
    data: bytes = msgpack.packb(payload, default=str)
    return data


def unpack(data: bytes) -> Json:
    try:
        payload: Any = msgpack.unpackb(data)
    except (ValueError, TypeError, msgpack.UnpackException):
        raise InputError("the payload is not msgpack.") from None
    if not isinstance(payload, dict):
        raise InputError(f"the payload should be a map, not {type(payload).__name__}.")
    return payload


@contextmanager
def open_socket(kind: int, address: str, linger_ms: int) -> Iterator[Socket]:
    """Make a socket that is not yet bound or connected.

    `linger_ms` is how long unsent messages may hold up its closing.
    """
    if not address.startswith(("tcp://", "ipc://")):
        raise InputError(f"'{address}' is not an address. Write one such as tcp://127.0.0.1:5000.")
    with zmq.asyncio.Context() as context, context.socket(kind) as socket:
        socket.linger = linger_ms
        socket.sndhwm = 0  # At a limit, replies would be dropped without a word.
        socket.ipv6 = address.startswith("tcp://[")
        yield socket


def is_loopback(address: str) -> bool:
    """Whether only this machine can reach an address, given as a bound socket reports it."""
    if address.startswith("ipc://"):
        return True
    return ipaddress.ip_address(address.removeprefix("tcp://").rpartition(":")[0].strip("[]")).is_loopback


class RequestedClient(BaseModel):
    type: Literal["eval", "train"] = "eval"
    base_url: str | None = None
    api_key_var: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    headers_from_env: dict[str, str] = Field(default_factory=dict)
    renderer: Json | None = None
    renderer_model_name: str | None = None


class RolloutRequest(BaseModel):
    """What every request for a rollout holds: the client, the model and the sampling."""

    client: RequestedClient
    model: Annotated[str, Field(min_length=1, max_length=1000)]
    sampling: SamplingConfig = Field(default_factory=SamplingConfig)

    @field_validator("sampling", mode="before")
    @classmethod
    def _flatten(cls, sampling: Any) -> Any:
        """Move the keys of the OpenAI SDK's `extra_body` to the top, where the endpoint wants them."""
        if not isinstance(sampling, dict) or not isinstance(sampling.get("extra_body"), dict):
            return sampling
        return sampling["extra_body"] | {
            key: value for key, value in sampling.items() if key != "extra_body" and value is not None
        }


class KnownTask(BaseModel):
    """A task as the `server` executor names it, since its order of tasks may differ from the server's."""

    idx: StrictInt
    key: str


class RunRollout(RolloutRequest):
    task_idx: StrictInt
    vftui: KnownTask | None = None


class RunGroup(RunRollout):
    n: Annotated[StrictInt, Field(ge=1, le=LARGEST_GROUP)]


class Run(RolloutRequest):
    task_data: Json


class Cancel(BaseModel):
    request_id: str


class Info(BaseModel):
    vftui: RolloutRequest | None = None


class Page(BaseModel):
    start: StrictInt
    count: Annotated[StrictInt, Field(ge=1, le=LARGEST_PAGE)]


def read_request(kind: type[RequestT], payload: Json) -> RequestT:
    try:
        return kind.model_validate(payload)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors())
        raise InputError(one_line("; ".join(problems), 500)) from None


def differing_fields(sent: Json, ours: Json) -> list[str]:
    """The fields in which a client's task data disagrees with the server's.

    A client may leave fields out, and its classes may have more than ours.
    """
    return [name for name in sent if name != "idx" and name in ours and not _agree(sent[name], ours[name])]


def _agree(sent: Any, ours: Any) -> bool:
    if isinstance(sent, dict) and isinstance(ours, dict):
        return all(_agree(sent[name], ours[name]) for name in sent.keys() & ours.keys())
    if isinstance(sent, list) and isinstance(ours, list):
        return len(sent) == len(ours) and all(map(_agree, sent, ours))
    return sent is None or bool(sent == ours)


def task_hash(sent: Json, ours: BaseModel) -> str:
    """verifiers 0.4's hash of the data that its client sent."""
    return hashlib.sha256(json.dumps(_without_unset(sent, ours), sort_keys=True).encode()).hexdigest()


def _without_unset(sent: Any, ours: Any) -> Any:
    """The client's data without the null fields that its hash skips.

    It skips those of a model but not of a plain dict, and the server's own copy tells which is which.
    """
    if isinstance(sent, list):
        twins = ours if isinstance(ours, list | tuple) and len(ours) == len(sent) else [None] * len(sent)
        return list(map(_without_unset, sent, twins))
    if not isinstance(sent, dict):
        return sent
    if isinstance(ours, dict):
        return {name: _without_unset(value, ours.get(name)) for name, value in sent.items()}
    return {
        name: _without_unset(value, getattr(ours, name, None))
        for name, value in sent.items()
        if value is not None
    }


def scoring_hashes(plan: EvalPlan) -> dict[str, str]:
    """A hash of each setting and piece of code that can change a score.

    They are hashed since anyone may ask a server for them.
    """
    identity = identity_of(plan)
    settings = {name: value for name, value in identity["settings"].items() if not name.startswith(_FREE)}
    settings["retries"] = plan.config.retries.model_dump()
    if env := plan.config.env:
        settings["env.retries"] = env.retries.model_dump()
        settings |= {f"env.{name}.retries": role.retries.model_dump() for name, role in env.roles.items()}
    return {name: content_key(value) for name, value in (settings | identity["code"]).items()}


def differences(ours: Json, theirs: Json) -> list[str]:
    return sorted(name for name in ours.keys() | theirs.keys() if ours.get(name) != theirs.get(name))
