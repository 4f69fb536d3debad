"""Gives a sample the rollout's runtime as its sandbox: runs its commands, and reads and writes its files."""

import asyncio
import base64
import errno
import getpass
import os
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from weakref import WeakKeyDictionary

from vftui.core.errors import SandboxError, TaskError
from vftui.core.text import Json
from vftui.runtimes.auto import check_failure
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.tasksets.inspect.sandbox.missing_programs import MissingPrograms
from vftui.tasksets.inspect.sandbox.needs import DEFAULT_SERVICE, INSPECTS_IMAGE, SampleSandbox

_CANNOT_EXECUTE = 126
_NO_PYTHON = 3
# Half of what Linux allows. With a longer reply, the model may be the cause.
_LONGEST_ARGUMENT = 1 << 16
_MOST_READ_BYTES = 160 << 20
_OWN_PROGRAMS = "/tmp/.vftui-programs"
# Inspect installs its tools under /var/tmp. Debian and macOS have `python3`, and no `python`.
_PREPARE = f"""
[ -d /var/tmp ] || {{ mkdir -p /var/tmp && chmod 1777 /var/tmp; }}
command -v python > /dev/null && exit
found=$(command -v python3) && [ "$1" = isolated ] || exit {_NO_PYTHON}
mkdir -p {_OWN_PROGRAMS} && ln -s "$found" {_OWN_PROGRAMS}/python && printf %s "$PATH:{_OWN_PROGRAMS}"
"""
# Unlike `Runtime.read`, it reads as the default user, stops at a size, and says why it could not.
_READ = """
PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH
[ -d "$1" ] && { echo "Is a directory" >&2; exit 1; }
[ -f "$1" ] || [ ! -e "$1" ] || { echo "Not a plain file" >&2; exit 1; }
exec < "$1" || exit
command -v head > /dev/null || { echo "there is no head program" >&2; exit 127; }
head -c "$2" | base64
"""
# How the shells end their messages.
_ERRORS = {
    "no such file": errno.ENOENT,
    "no such file or directory": errno.ENOENT,
    "directory nonexistent": errno.ENOENT,
    "not a directory": errno.ENOTDIR,
    "permission denied": errno.EACCES,
    "is a directory": errno.EISDIR,
    "not a plain file": errno.EINVAL,
    "read-only file system": errno.EROFS,
    "file exists": errno.EEXIST,
    "file name too long": errno.ENAMETOOLONG,
    "too many levels of symbolic links": errno.ELOOP,
}

_cpu_slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


class SandboxCalls:
    """Answers one sample's requests. A runtime that fails raises SandboxError, which the task cannot catch."""

    def __init__(self, sandbox: SampleSandbox | None, runtime: Runtime) -> None:
        self._sandbox, self._runtime = sandbox, runtime
        self._services: dict[str, Runtime] = {}
        self._missing: dict[str, MissingPrograms] = {}
        self._inputs: dict[int, list[bytes]] = {}
        """By a command's number, the first pieces of an input that is too long for one message."""

    async def answer(self, request: Json, is_scoring: bool) -> Json:
        if self._sandbox is None:
            raise TaskError("the task starts a sandbox that neither it nor its sample declares")
        if request["do"] == "open":
            return await self._open(self._sandbox)
        if request["do"] == "hold":
            self._inputs.setdefault(request["number"], []).append(base64.b64decode(request["data"]))
            return {}
        is_solving = not (is_scoring or self._runtime.is_setting_up)
        if request["do"] == "lack":
            if self._sandbox.kind == "local" and not is_solving:  # Under Inspect, it would have been there.
                raise SandboxError(
                    f"the task's command imports `{request['package']}`, which Inspect's environment has and its "
                    f"{self._runtime.type} runtime lacks. Name an image that has it in harness.runtime.image, or "
                    "activate an environment that has it and name that in harness.runtime.mounts"
                )
            return {}
        runtime, missing = (
            self._as_user(request["service"], request["user"]),
            self._missing[request["service"]],
        )
        if is_solving:
            await missing.note_solver()
        if request["do"] == "run":
            return await self._run(runtime, request, missing if is_scoring else None)
        try:
            if request["do"] == "read":
                return {"data": await _read(runtime, request["path"], request["most_bytes"])}
            data = base64.b64decode(request["data"])
            await _write(runtime, request["path"], data, request["appends"])
        except OSError as error:
            return _file_error(error, request["path"])
        if not is_solving:
            missing.note_file(data)
        return {}

    async def _open(self, sandbox: SampleSandbox) -> Json:
        """Returns the names of the services, with the default one first."""
        if self._services:
            raise TaskError("the task starts a second sandbox for one sample, which vftui cannot give it")
        runtime, project = self._runtime, self._runtime.placement.needs.compose
        if not sandbox.has_image:
            runtime = await _with_python(runtime, is_required=sandbox.kind == "default")
        if folder := None if runtime.ISOLATED else runtime.work_folder():
            # Otherwise all rollouts would share one server of Inspect's tools, and its shells.
            runtime = runtime.with_env(
                runtime.env | {"INSPECT_SANDBOX_TOOLS_DIR": f"{folder.host_root}/.tools"}
            )
        self._services = {project.main if project else DEFAULT_SERVICE: runtime, **runtime.other_services()}
        self._missing = {name: MissingPrograms(view) for name, view in self._services.items()}
        return {"services": list(self._services)}

    def _as_user(self, service: str, user: str | None) -> Runtime:
        runtime = self._services[service]
        if user is None or runtime.SUPPORTS_USERS:
            return runtime.with_user(user)
        # Root is the default user of Inspect's image, so to name it asks for nothing more.
        if user not in _own_names():
            raise SandboxError(
                f"the task acts as the user '{user}', and the {runtime.type} runtime has only one user. "
                'Set harness.runtime.type = "container"'
            )
        return runtime

    async def _run(self, runtime: Runtime, request: Json, missing: MissingPrograms | None) -> Json:
        """Run a command, and return its result. `missing` is given only for a scorer's command."""
        argv, env, most = request["argv"], request["env"], request["most_bytes"]
        held, last = self._inputs.pop(request["number"], []), request["input"]
        stdin = None if last is None else b"".join([*held, base64.b64decode(last)])
        is_timed_test = bool(missing and request["timeout"] and request["takes_turns"])
        async with AsyncExitStack() as stack:
            if is_timed_test and not runtime.SUPPORTS_IMAGE:  # A container has waited for its room.
                await stack.enter_async_context(_cpu_slot(runtime))
            # Twice the limit, since the runtime keeps both ends of a long output, and Inspect the last.
            result = await runtime.run(
                argv, env, stdin=stdin, timeout=request["timeout"], max_output=2 * most, cwd=request["cwd"]
            )
        if result.exit_code and not result.timed_out:
            if _was_forbidden(argv[0], result):
                return _file_error(OSError(errno.EACCES, ""), argv[0])
            if missing and _was_too_long(result) and len(runtime.placement.model_text()) < _LONGEST_ARGUMENT:
                raise SandboxError(f"the task's scorer cannot start `{argv[0]}`: its arguments are too long")
            if missing and (name := await missing.find(argv, stdin, result)):
                raise SandboxError(
                    f"the task's scorer runs `{name}`, which its {runtime.type} runtime lacks, so no answer could "
                    "pass. Install it there, or name an image that has it in harness.runtime.image"
                )
            if (
                self._sandbox
                and self._sandbox.kind == "local"
                and runtime.ISOLATED
                and (missing or runtime.is_setting_up)
            ):
                await check_failure(
                    runtime, argv, env, result
                )  # The task was written for this machine itself.
        stdout, stderr = (
            text.encode()[-most:].decode(errors="replace") if len(text) * 4 > most else text
            for text in (result.stdout, result.stderr)
        )
        return {
            "exit_code": result.exit_code,
            "timed_out": result.timed_out,
            "stdout": stdout,
            "stderr": stderr,
        }


async def _with_python(runtime: Runtime, is_required: bool) -> Runtime:
    """A view of a runtime that stands in for Inspect's image, in which `python` is a program."""
    result = await runtime.run(["sh", "-c", _PREPARE, "sh", "isolated" if runtime.ISOLATED else "host"])
    if result.exit_code and is_required:
        why = (
            f"the task is written for the image {INSPECTS_IMAGE}, and its {runtime.type} runtime has no `python`. "
            "Install Python there, or name an image that has it in harness.runtime.image"
        )
        if result.exit_code != _NO_PYTHON:
            why = f"the {runtime.type} runtime cannot be given a `python`: {result.stderr.strip()[-500:]}"
        raise SandboxError(why)
    return runtime.with_env(runtime.env | {"PATH": result.stdout}) if result.stdout else runtime


@asynccontextmanager
async def _cpu_slot(runtime: Runtime) -> AsyncIterator[None]:
    """Wait for a processor, as under Inspect. With all rollouts' tests at once, right answers would time out."""
    slots = _cpu_slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(os.cpu_count() or 1))
    with runtime.placement.pause_timeout():
        await slots.acquire()
    try:
        yield
    finally:
        slots.release()


def _own_names() -> set[str]:
    names = {"root", "0", str(os.getuid())}
    with suppress(KeyError, OSError):
        names.add(getpass.getuser())
    return names


def _was_forbidden(program: str, result: ProgramResult) -> bool:
    """Whether the command itself could not be executed, and not something that it ran."""
    said = rf"(sh: .*exec: )?{re.escape(program)}: Permission denied\s*"
    return result.exit_code == _CANNOT_EXECUTE and bool(re.fullmatch(said, result.stderr))


def _was_too_long(result: ProgramResult) -> bool:
    return result.exit_code == _CANNOT_EXECUTE and result.stderr.endswith(os.strerror(errno.E2BIG))


async def _read(runtime: Runtime, path: str, most_bytes: int) -> str:
    """The start of a file, in Base64."""
    most = min(most_bytes, _MOST_READ_BYTES)
    result = await runtime.run(["sh", "-c", _READ, "sh", path, str(most)], max_output=4 * most + 64)
    if result.exit_code:
        raise OSError(errno.EIO, result.stderr.strip())
    if most < most_bytes and len(base64.b64decode(result.stdout)) == most:
        raise SandboxError(f"{path} is too large to read: the limit is {_MOST_READ_BYTES >> 20} MB")
    return result.stdout


async def _write(runtime: Runtime, path: str, data: bytes, appends: bool) -> None:
    if not appends:
        await runtime.write(path, data)
    elif (result := await runtime.run(["sh", "-c", 'exec cat >> "$1"', "sh", path], stdin=data)).exit_code:
        raise OSError(errno.EIO, result.stderr.strip())


def _file_error(error: OSError, path: str) -> Json:
    """The answer from which the worker raises the error that Inspect's contract names."""
    number = error.errno
    if number == errno.EIO:
        number = _ERRORS.get((error.strerror or "").rpartition(": ")[2].lower())
    if number is None:
        raise SandboxError(f"cannot use the file {path:.200}: {error.strerror}")
    return {"errno": number, "why": f"{os.strerror(number)}.", "path": path}
