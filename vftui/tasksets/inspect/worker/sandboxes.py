"""An Inspect sandbox whose commands and files are those of the rollout's runtime."""

import base64
import itertools
import json
import os
import re
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from inspect_ai._eval.task.util import task_run_dir
from inspect_ai.util import (
    ComposeConfig,
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    is_compose_yaml,
    is_dockerfile,
    sandboxenv,
)
from inspect_ai.util._sandbox.compose import COMPOSE_FILES, DOCKERFILE
from inspect_ai.util._sandbox.environment import SandboxTimeoutError
from inspect_ai.util._sandbox.paths import resolve_config_paths

from vftui.core.child.channel import Json

from .rollouts import current

_PROVIDERS = ("docker", "local")
# A message to the engine has a limit, and a file or a command's input may be of any size.
_PIECE_BYTES = 16 << 20
_MOST_FILE_CHARS = 1 << 20
_LAST_CHARS = 4000

_FIRST_VARIABLES = dict(os.environ)
_numbers = itertools.count()


def describe(task: Any, sample: Any) -> Json:
    """The fields of the engine's task data that say which runtime the sample needs."""
    if not (spec := task.sandbox or sample.sandbox):
        return {}
    if any(map(_connects, task.scorer or ())):
        return _refused("the task's scorer asks for its connection(), which vftui does not give")
    if spec.type == "local":
        return {"sandbox": {"kind": "local"}}
    if spec.type != "docker":
        return _refused(f"it is of the type '{spec.type}', and vftui has only 'docker' and 'local'")
    folder = task_run_dir(task)
    if (config := resolve_config_paths(_config_of(task, sample, folder), folder)) is None:
        return {"sandbox": {"kind": "default"}}
    if isinstance(config, ComposeConfig):
        path, text = None, json.dumps(config.model_dump(mode="json", by_alias=True, exclude_none=True))
    elif isinstance(config, str):
        try:
            # The engine may not see this file, as a task may write it to a private folder.
            with (path := Path(config).absolute()).open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(_MOST_FILE_CHARS + 1)
        except (OSError, ValueError) as error:
            return _refused(f"its file cannot be read: {error}")
        if len(text) > _MOST_FILE_CHARS:
            return _refused(f"{path} is over 1 MB")
    else:
        return _refused(f"its config is a {type(config).__name__}, and not a file or a ComposeConfig")
    described = {
        "kind": "dockerfile" if is_dockerfile(config) else "compose",
        "path": path and str(path),
        "text": text,
        "variables": _variables_in(text, sample),
        "package": _package_of(task),
    }
    return {"sandbox": described}


def _refused(why: str) -> Json:
    return {"sandbox": {"kind": "refused", "text": why}}


def _connects(scorer: Any) -> bool:
    """Whether the scorer's own code is seen to. A call that is missed here fails its rollout."""
    names = getattr(getattr(scorer, "__code__", None), "co_names", ())
    return "sandbox" in names and "connection" in names


def _config_of(task: Any, sample: Any, folder: str) -> Any:
    """The sample's config, else the task's, else a file with a usual name beside the task."""
    own = sample.sandbox and sample.sandbox.config
    if own and (
        sample.sandbox.type == "docker"
        or isinstance(own, ComposeConfig)
        or is_compose_yaml(own)
        or is_dockerfile(own)
    ):
        return own
    if task.sandbox and task.sandbox.config:
        return task.sandbox.config
    folders = [Path(folder), Path.cwd()] if task.sandbox else [Path.cwd()]
    usual = (each / name for each in folders for name in (*COMPOSE_FILES, DOCKERFILE))
    return next((str(path) for path in usual if path.is_file()), None)


def _variables_in(text: str, sample: Any) -> dict[str, str]:
    """The variables that a file names, from the sample's metadata and from what the task's code has set."""
    values: Json = {name: value for name, value in os.environ.items() if _FIRST_VARIABLES.get(name) != value}
    for key, value in {**(sample.metadata or {}), "__sample_id__": sample.id}.items():
        values[f"SAMPLE_METADATA_{str(key).replace(' ', '_').upper()}"] = value
    return {name: str(value) for name, value in values.items() if name in text}


def _package_of(task: Any) -> str | None:
    """The folder of the installed package that the task is from."""
    package, slash, _ = (task.registry_name or "").partition("/")
    file = getattr(sys.modules.get(package), "__file__", None) if slash else None
    return file and str(Path(file).parent)


def _own_package_missed_in(output: str) -> str | None:
    """A package that a failed command could not import, though this environment has it."""
    folders = [folder for folder in sys.path if folder.endswith("site-packages")]
    names = re.findall(r"No module named '?(\w+)", output)
    return next((name for name in names if PathFinder.find_spec(name, folders)), None)


def install() -> None:
    """Take the place of Inspect's own providers, so that nothing can reach one by its name."""
    for name in _PROVIDERS:
        # A class holds its registered name, so each name needs its own.
        sandboxenv(name=f"inspect_ai/{name}")(type(RuntimeSandbox.__name__, (RuntimeSandbox,), {}))


class RuntimeSandbox(SandboxEnvironment):
    """One service of the rollout's runtime. The engine has started that, and will stop it."""

    def __init__(self, service: str) -> None:
        super().__init__()
        self._service, self._rollout = service, current()

    @classmethod
    async def sample_init(cls, task_name: str, config: Any, metadata: Json) -> dict[str, Any]:
        opened = await current().ask(sandbox={"do": "open"})
        return {service: cls(service) for service in opened["services"]}

    @classmethod
    async def sample_cleanup(cls, task_name: str, config: Any, environments: Json, interrupted: bool) -> None:
        pass

    @classmethod
    def is_docker_compatible(cls) -> bool:
        return True

    def default_polling_interval(self) -> float:
        return 0.2

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> Any:
        number, last = next(_numbers), None
        for piece in _pieces(input) if input is not None else ():
            if last is not None:
                await self._rollout.ask(sandbox={"do": "hold", "number": number, "data": last})
            last = piece
        answer = await self._ask(
            "run",
            user,
            argv=[str(word) for word in cmd],
            number=number,
            input=last,
            cwd=cwd and str(cwd),
            env={name: str(value) for name, value in (env or {}).items()},
            timeout=timeout,
            most_bytes=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE,
            takes_turns=concurrency,
        )
        code, stdout, stderr = answer["exit_code"], answer["stdout"], answer["stderr"]
        if answer["timed_out"]:
            message = f"Command timed out after {timeout} seconds"
            raise SandboxTimeoutError(message, stdout + stderr or None, reason="command")
        if code and (name := _own_package_missed_in(f"{stdout[-_LAST_CHARS:]}\n{stderr[-_LAST_CHARS:]}")):
            await self._rollout.ask(sandbox={"do": "lack", "package": name})
        return ExecResult(success=code == 0, returncode=code, stdout=stdout, stderr=stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        for place, piece in enumerate(_pieces(contents)):
            await self._ask("write", user, path=str(file), data=piece, appends=place > 0)

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> Any:
        most = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        data = base64.b64decode((await self._ask("read", user, path=str(file), most_bytes=most + 1))["data"])
        if len(data) > most:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data.decode() if text else data

    async def connection(self, *, user: str | None = None) -> Any:
        # Inspect itself asks each sandbox, and passes over this error.
        raise NotImplementedError("a sandbox has no connection() under vftui")

    async def _ask(self, action: str, user: str | None, **request: Any) -> Json:
        request |= {"do": action, "service": self._service, "user": str(user) if user else None}
        answer: Json = await self._rollout.ask(sandbox=request)
        if "errno" in answer:
            # This picks the subclass, such as FileNotFoundError. The words are those that a model sees under Inspect.
            raise OSError(answer["errno"], answer["why"], answer["path"])
        return answer


def _pieces(contents: str | bytes) -> Iterator[str]:
    """Split the contents into Base64 pieces that each fit in a message. There is always at least one."""
    data = contents.encode(errors="replace") if isinstance(contents, str) else contents
    for start in range(0, len(data) or 1, _PIECE_BYTES):
        yield base64.b64encode(data[start : start + _PIECE_BYTES]).decode()
