"""The keys of a Compose file that vftui knows. Any other is refused, so none reaches the engine unchecked."""

import re
import shlex
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

T = TypeVar("T")

_BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TIME_PART = r"(\d+(?:\.\d+)?)(ns|us|ms|s|m|h)"


def _matching(pattern: str, what: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text[:80]!r} is not {what}")
        return text

    return AfterValidator(check)


def _from_text(read: Callable[[str], Any]) -> BeforeValidator:
    return BeforeValidator(lambda value: read(value) if isinstance(value, str) else value)


def _from_list(read: Callable[[str], tuple[str, Any]]) -> BeforeValidator:
    return BeforeValidator(
        lambda value: dict(map(read, map(str, value))) if isinstance(value, list) else value
    )


def _pair(text: str) -> tuple[str, str | None]:
    name, equals, value = text.partition("=")
    return name, value if equals else None


def _size(text: str) -> int:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?", text.lower())):
        raise ValueError(f"{text!r} is not a size, such as 512m")
    return round(float(found[1]) * _BYTES[found[2]])


def _seconds(text: str) -> float:
    if not re.fullmatch(f"0|(?:{_TIME_PART})+", text):
        raise ValueError(f"{text!r} is not a time, such as 1m30s")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_TIME_PART, text))


def _short_volume(text: str) -> dict[str, Any]:
    if ":" not in text:
        return {"target": text}
    source, target, *options = text.split(":", 2)
    kind = "bind" if source.startswith((".", "/", "~")) else "volume"
    return {
        "type": kind,
        "source": source,
        "target": target,
        "read_only": "ro" in "".join(options).split(","),
    }


# A compose program joins names and paths with commas and colons, so one that held them could add options.
Name = Annotated[str, _matching(r"[A-Za-z0-9_][A-Za-z0-9_.-]*", "a name")]
Target = Annotated[str, _matching(r'/[^,:"\n]*', "an absolute path without commas, colons or quotes")]
Size = Annotated[int, _from_text(_size)]
Seconds = Annotated[float, _from_text(_seconds)]
Cores = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Words = Annotated[list[str], _from_text(shlex.split)]
Several = Annotated[list[T], _from_text(lambda text: [text])]
Pairs = Annotated[dict[Annotated[str, _matching(r"[^=\0\n]+", "a name")], str | None], _from_list(_pair)]
ByName = Annotated[dict[Name, T], _from_list(lambda name: (name, {}))]


class Table(BaseModel):
    """A mapping in a Compose file."""

    model_config = ConfigDict(extra="forbid", defer_build=True)
    IGNORED: ClassVar[tuple[str, ...]] = ()
    """Keys that are accepted, and have no effect."""

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return {} if table is None else table
        # An unset variable leaves a blank. Only for a command does that differ from no value.
        return {
            key: value
            for key, value in table.items()
            if key not in cls.IGNORED
            and value is not None
            and (value != "" or key in ("command", "entrypoint"))
        }


class Build(Table):
    IGNORED = ("cache_from", "cache_to", "labels", "no_cache", "pull", "tags")

    context: str = "."
    dockerfile: str = "Dockerfile"
    args: Pairs = {}
    target: Name | None = None


class Healthcheck(Table):
    test: Annotated[list[str], _from_text(lambda text: ["CMD-SHELL", text])] = []
    disable: bool = False
    interval: Seconds = 0
    timeout: Seconds = 0
    start_period: Seconds = 0
    start_interval: Seconds = 0
    retries: int = 0


class Dependency(Table):
    IGNORED = ("restart",)

    condition: Literal["service_started", "service_healthy", "service_completed_successfully"] = (
        "service_started"
    )
    required: bool = True


class Mounted(Table):
    """An entry of a service's `volumes`."""

    IGNORED = ("consistency", "bind")

    type: Literal["volume", "bind", "tmpfs"] = "volume"
    source: str | None = None
    target: Target
    read_only: bool = False
    tmpfs: dict[Literal["size"], Size] = {}
    volume: dict[Literal["nocopy"], bool] = {}


class EnvFile(Table):
    path: str
    required: bool = True


class FileUse(Table):
    """An entry of a service's `secrets` or `configs`."""

    IGNORED = ("uid", "gid", "mode")

    source: Name
    target: Annotated[str, _matching(r'[^,:"\n]+', "a path without commas, colons or quotes")] | None = None


class Attachment(Table):
    """An entry of a service's `networks`."""

    IGNORED = ("priority",)

    aliases: list[Name] = []
    ipv4_address: Annotated[str, _matching(r"[\d.]+", "an address")] | None = None
    ipv6_address: Annotated[str, _matching(r"[\da-fA-F:.]+", "an address")] | None = None


class Amounts(Table):
    cpus: Cores | None = None
    memory: Size | None = None
    pids: int | None = None


class Resources(Table):
    limits: Amounts = Field(default_factory=Amounts)
    reservations: Amounts = Field(default_factory=Amounts)


class Deploy(Table):
    IGNORED = ("labels", "mode", "placement", "restart_policy", "rollback_config", "update_config")

    resources: Resources = Field(default_factory=Resources)
    replicas: Literal["1"] = "1"


class Service(Table):
    # Services reach each other's ports anyway, and two rollouts could not publish the same one.
    IGNORED = (
        *("ports", "expose", "labels", "logging", "pull_policy", "stop_grace_period", "stop_signal"),
        *("attach", "develop", "cpu_shares", "mem_reservation", "memswap_limit"),
    )

    image: str | None = None
    build: Annotated[Build, _from_text(lambda text: {"context": text})] | None = None
    platform: Annotated[str, _matching(r"\w[\w/.]*", "a platform")] | None = None
    profiles: list[str] = []
    command: Words | None = None
    entrypoint: Words | None = None
    working_dir: Annotated[str, _matching(r"/.*", "an absolute path")] | None = None
    user: str | None = None
    group_add: list[str] = []
    environment: Pairs = {}
    env_file: Several[Annotated[EnvFile, _from_text(lambda text: {"path": text})]] = []
    init: bool = False
    tty: bool = False
    stdin_open: bool = False
    restart: Annotated[str, _matching(r"no|always|unless-stopped|on-failure(:\d+)?", "a policy")] = "no"
    healthcheck: Healthcheck = Field(default_factory=Healthcheck)
    depends_on: ByName[Dependency] = {}

    volumes: list[Annotated[Mounted, _from_text(_short_volume)]] = []
    secrets: list[Annotated[FileUse, _from_text(lambda text: {"source": text})]] = []
    configs: list[Annotated[FileUse, _from_text(lambda text: {"source": text})]] = []
    tmpfs: Several[str] = []
    read_only: bool = False
    shm_size: Size | None = None

    networks: ByName[Attachment] = {}
    network_mode: str | None = None
    container_name: Name | None = None
    hostname: Name | None = None
    links: list[Annotated[str, _matching(r"\w[\w.-]*(:\w[\w.-]*)?", "a service, or service:alias")]] = []
    extra_hosts: list[str] | dict[str, str] = []
    dns: Several[str] = []
    dns_search: Several[str] = []
    dns_opt: list[str] = []

    cpus: Cores | None = None
    cpuset: Annotated[str, _matching(r"\d+([,-]\d+)*", "a list of processors, such as 0-3")] | None = None
    mem_limit: Size | None = None
    pids_limit: int | None = None
    deploy: Deploy = Field(default_factory=Deploy)
    ulimits: dict[Name, int | dict[Literal["soft", "hard"], int]] = {}
    # An engine takes only those of the container's own namespaces.
    sysctls: Pairs = {}
    cap_drop: list[Name] = []

    privileged: bool = False
    cap_add: list[Name] = []
    devices: list[str] = []
    device_cgroup_rules: list[str] = []
    security_opt: list[str] = []
    pid: str | None = None
    ipc: str | None = None
    uts: str | None = None
    cgroup: str | None = None
    userns_mode: str | None = None
    runtime: str | None = None


class Volume(Table):
    IGNORED: ClassVar[tuple[str, ...]] = ("labels",)

    name: Name | None = None
    """Used only if it is external. Otherwise each rollout has its own."""
    external: bool = False
    driver: str | None = None
    driver_opts: dict[str, str] = {}


class Ipam(Table):
    driver: Literal["default"] = "default"
    config: list[dict[Literal["subnet", "gateway", "ip_range"], str]] = []


class Network(Volume):
    IGNORED = ("labels", "attachable")

    internal: bool = False
    enable_ipv6: bool = False
    ipam: Ipam = Field(default_factory=Ipam)


class FileSource(Table):
    """An entry of the file's `secrets` or `configs`."""

    IGNORED = ("name", "labels")

    file: str | None = None
    environment: str | None = None
    content: str = ""


class ComposeFile(Table):
    IGNORED = ("version", "name")

    services: dict[Name, Service] = {}
    networks: dict[Name, Network] = {}
    volumes: dict[Name, Volume] = {}
    secrets: dict[Name, FileSource] = {}
    configs: dict[Name, FileSource] = {}
