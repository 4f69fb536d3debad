"""task.toml, as Harbor 0.26 defines it."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

import tomli
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    model_validator,
)

from vftui.core.files import read_text_file
from vftui.tasks.tools.runtime_tools import Transport
from vftui.tasksets.harbor.format.files import MAX_TEXT_MEGABYTES, checked, parsed

Network = Literal["public", "no-network", "allowlist"]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
User = Annotated[str, BeforeValidator(lambda user: str(user) if type(user) is int else user)]

_MEGABYTES = {"G": 1024, "M": 1, "K": 1 / 1024}


def _stays_inside(path: str) -> str:
    if ".." in PurePosixPath(path).parts or "\0" in path:
        raise ValueError(f"{path!r} may not hold '..'")
    return path


def _folder_name(name: str) -> str:
    if name in ("", ".", "..") or "/" in name:
        raise ValueError(f"{name!r} should be the name of a folder in steps/")
    return name


class Table(BaseModel):
    # Harbor lets unknown keys pass, so real tasks have some. They are kept only to be reported.
    model_config = ConfigDict(extra="allow", defer_build=True)

    def unknown_keys(self) -> Iterator[str]:
        for name, value in self:
            if name not in type(self).model_fields:
                yield name
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, Table):
                    yield from (f"{name}.{key}" for key in item.unknown_keys())


class Author(Table):
    name: str | None = None
    email: str | None = None


class About(Table):
    name: str | None = None
    version: Any = None
    description: str | None = None
    authors: list[Author] = []
    keywords: list[str] = []


class Healthcheck(Table):
    command: str
    interval_sec: Amount = 5
    timeout_sec: Amount = 30
    start_period_sec: Amount = 0
    start_interval_sec: Amount = 5
    retries: int = 3


class Server(Table):
    name: Annotated[str, Field(min_length=1)]
    transport: Annotated[
        Transport, BeforeValidator(lambda name: "streamable-http" if name == "http" else name)
    ] = "sse"
    url: str = ""
    command: str = ""
    args: list[str] = []
    headers: dict[str, str] = {}

    @model_validator(mode="after")
    def _check_transport(self) -> Self:
        if self.transport == "stdio":
            if not self.command or self.headers:
                raise ValueError("a stdio server needs a command, and takes no headers")
        elif not self.url:
            raise ValueError(f'transport "{self.transport}" needs a url, such as "http://server:8000/mcp"')
        return self


class Environment(Table):
    build_timeout_sec: Amount = 600
    docker_image: str | None = None
    os: Annotated[Literal["linux", "windows"], BeforeValidator(lambda name: str(name).lower())] = "linux"
    cpus: Amount | None = None
    memory_mb: Amount | None = None
    storage_mb: Amount | None = None
    gpus: int | None = None
    gpu_types: Any = None
    tpu: Any = None
    env: dict[str, str] = {}
    workdir: str | None = None
    skills_dir: str | None = None
    network_mode: Network = "public"
    allowed_hosts: Any = None
    healthcheck: Healthcheck | None = None
    mcp_servers: list[Server] = []

    @model_validator(mode="before")
    @classmethod
    def _read_older_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        table = dict(table)
        for key in ("memory", "storage"):
            if (size := table.pop(key, None)) is None:
                continue
            if not (found := re.fullmatch(r"(\d+\.?\d*) *([GMK])", str(size).strip().upper())):
                raise ValueError(f'{key} is {size!r}. Write a size such as "2G", or set {key}_mb')
            table.setdefault(f"{key}_mb", float(found[1]) * _MEGABYTES[found[2]])
        if "allow_internet" in table:
            allowed = table.pop("allow_internet")
            if not isinstance(allowed, bool):
                raise ValueError(f"allow_internet is {allowed!r}. Write true or false")
            table.setdefault("network_mode", "public" if allowed else "no-network")
        return table


class Agent(Table):
    timeout_sec: Amount | None = None
    user: User | None = None
    network_mode: Network | None = None
    allowed_hosts: Any = None


class Collect(Table):
    command: str
    service: str = "main"
    timeout_sec: Amount = 60
    user: User | None = None


class Verifier(Agent):
    env: dict[str, str] = {}
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Environment | None = None
    collect: list[Collect] = []

    @model_validator(mode="after")
    def _resolve_mode(self) -> Self:
        if self.environment:
            if self.environment_mode == "shared":
                raise ValueError('an environment of its own needs environment_mode = "separate"')
            self.environment_mode = "separate"
        return self


class Solution(Table):
    env: dict[str, str] = {}


class Artifact(Table):
    source: Annotated[str, AfterValidator(_stays_inside)]
    destination: str | None = None
    exclude: list[str] = []
    service: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_path(cls, entry: Any) -> Any:
        return {"source": entry} if isinstance(entry, str) else entry


class StepTable(Table):
    name: Annotated[str, AfterValidator(_folder_name)]
    agent: Agent = Field(default_factory=Agent)
    verifier: Verifier = Field(default_factory=Verifier)
    min_reward: float | dict[str, float] | None = None
    healthcheck: Healthcheck | None = None
    artifacts: list[Artifact] = []


class Manifest(Table):
    schema_version: Any = None
    version: Any = None
    source: Any = None
    task: About = Field(default_factory=About)
    metadata: dict[str, Any] = {}
    agent: Agent = Field(default_factory=Agent)
    verifier: Verifier = Field(default_factory=Verifier)
    environment: Environment = Field(default_factory=Environment)
    solution: Solution = Field(default_factory=Solution)
    artifacts: list[Artifact] = []
    steps: list[StepTable] = []
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"

    @model_validator(mode="after")
    def _check_step_names(self) -> Self:
        if len({step.name for step in self.steps}) < len(self.steps):
            raise ValueError("two steps have the same name. Give each its own")
        return self


@cache
def _adapter() -> TypeAdapter[Manifest]:
    return TypeAdapter(Manifest)


def read_manifest(path: Path) -> Manifest:
    text = read_text_file(path, max_megabytes=MAX_TEXT_MEGABYTES)
    return checked(parsed(text, tomli.loads, path), _adapter(), path)
