"""The interface of a runtime: a place with files where one rollout's commands run."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Self

from typing_extensions import TypeVar

from vftui.config.plugin_configs import RuntimeConfig
from vftui.core.errors import SandboxError
from vftui.core.teardown import uninterrupted
from vftui.core.text import digest
from vftui.runtimes import shell_scripts
from vftui.runtimes.placement import Mount, Placement, RuntimeNeeds

ConfigT = TypeVar("ConfigT", bound=RuntimeConfig, default=Any)

MAX_OUTPUT_BYTES = 32 << 20


@dataclass(slots=True)
class ProgramResult:
    exit_code: int
    stdout: str = ""
    stderr: str = ""
    timed_out: bool = False
    truncated: bool = False
    """The middle of the output was cut. The text says where, and how much."""


class Runtime(ABC, Generic[ConfigT]):
    """A failed command is a result; a failed runtime raises SandboxError."""

    SUPPORTS_IMAGE: ClassVar[bool] = False
    ISOLATED: ClassVar[bool] = True
    STANDS_IN: ClassVar[bool] = False
    """`auto` picked it for want of a sandbox, so it is not what its `type` alone would give."""

    def __init__(self, config: ConfigT, placement: Placement) -> None:
        self.config = config
        self.placement = placement
        self._uv_scripts: dict[str, list[str]] = {}

    @property
    def type(self) -> str:
        return self.config.type

    @property
    def name(self) -> str:
        return f"vftui-{self.placement.run}-{self.placement.rollout}"

    @classmethod
    def check(cls, config: ConfigT) -> None:
        """Raise InputError if this machine cannot run it. Called once, before the run."""

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def stop(self) -> None:
        """End every process and remove every file. It may be called twice, or after `start` failed."""

    @abstractmethod
    async def run(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        *,
        stdin: bytes | None = None,
        timeout: float | None = None,
        max_output: int = MAX_OUTPUT_BYTES,
        user: str | None = None,
        cwd: str | None = None,
    ) -> ProgramResult:
        """Run a program in the working folder. A timeout or cancellation ends its whole process tree.

        `user` is ignored by a runtime that has only one.
        """

    @abstractmethod
    async def read(self, path: str) -> bytes:
        """A relative path starts at the working folder. A missing file raises FileNotFoundError."""

    @abstractmethod
    async def write(self, path: str, data: bytes) -> None:
        """Missing folders are made."""

    async def run_program(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> ProgramResult:
        """Run a harness's main program."""
        return await self.run(argv, env)

    async def run_background(
        self, argv: Sequence[str], env: Mapping[str, str] | None = None, log: str = "/dev/null"
    ) -> None:
        """Start a program that lives until the runtime stops. Its output goes to the file `log`."""
        result = await self.run(["sh", "-c", shell_scripts.BACKGROUND, "sh", log, *argv], env)
        if result.exit_code:
            raise SandboxError(f"cannot start a background program: {result.stderr.strip()}")

    async def prepare_uv_script(self, script: str | bytes, env: Mapping[str, str] | None = None) -> list[str]:
        """Install what the source text of a PEP 723 script depends on. Returns the command that runs it."""
        source = script.encode() if isinstance(script, str) else script
        key = digest(source).hex()
        if key not in self._uv_scripts:
            path, python = await self._install_uv_script(key, source, env)
            self._uv_scripts[key] = ["sh", "-c", shell_scripts.IN_ENVIRONMENT, "sh", python, path]
        return list(self._uv_scripts[key])

    async def _install_uv_script(
        self, key: str, source: bytes, env: Mapping[str, str] | None
    ) -> tuple[str, str]:
        """Returns the script's path and its interpreter's."""
        argv = ["sh", "-c", shell_scripts.PREPARE_UV_SCRIPT, "sh", key, shell_scripts.own_programs_folder()]
        result = await self.run(argv, env, stdin=shell_scripts.with_metadata(source))
        path, python = shell_scripts.uv_output(result.exit_code, result.stdout, result.stderr)[-2:]
        return path, python

    async def run_uv_script(
        self, script: str | bytes, args: Sequence[str] | None = None, env: Mapping[str, str] | None = None
    ) -> ProgramResult:
        return await self.run([*await self.prepare_uv_script(script, env), *(args or ())], env)

    @classmethod
    async def remove_leftovers(cls, owners: Sequence[str]) -> int:
        """Remove what dead engines made outside this host's processes, and say how much. See `Placement.owner`."""
        return 0

    async def run_in_terminal(self, argv: Sequence[str], env: Mapping[str, str], terminal: int) -> int:
        """For `vftui debug`: run a program on the pseudo-terminal with this descriptor."""
        raise SandboxError(f"the {self.type} runtime has no interactive shell")

    @asynccontextmanager
    async def sibling(self, name: str, needs: RuntimeNeeds) -> AsyncIterator[Self]:
        """A second, fresh runtime of the same kind, such as one to grade in."""
        rollout = f"{self.placement.rollout}-{name}"
        other = type(self)(self.config, replace(self.placement, rollout=rollout, needs=needs, mounts=()))
        try:
            await other.start()
            yield other
        finally:
            await uninterrupted(other.stop)

    def path_of(self, mount: Mount) -> str:
        """Where one of `placement.mounts` appears."""
        return (self.ISOLATED and mount.target) or str(mount.source)

    async def let_through(self, port: int) -> None:
        """Make this one port of the engine's loopback reachable, at the address that `host_url` gives."""

    def host_url(self, url: str) -> str:
        """How a program in the runtime reaches `url`, which is on the engine's loopback."""
        return url
