"""Collects a task's artifacts from one runtime, and restores them in another."""

import posixpath
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from vftui.core.errors import InputError, SandboxError, TaskError
from vftui.core.task_data import MAX_ARTIFACT_BYTES, Artifact, TaskData
from vftui.core.traces.trace import Trace
from vftui.runtimes.artifacts.archives import TooLarge, checked, pack, run_script, unpack
from vftui.runtimes.base import Runtime

ARTIFACTS_DIR = "/logs/artifacts"
"""What is written here is collected without being declared."""
MISSING = "missing_artifacts"
"""The key in `trace.info` of the required artifacts that the agent did not make."""

Collected = dict[str, bytes | None]

# Arguments: the working folder, which must outlast this, and the paths. A mount can only be emptied.
_CLEAR = """
folder=$1; shift
for path; do rm -rf -- "$path" 2> /dev/null || [ -z "$(ls -A "$path")" ] || rm -rf -- "$path" || exit; done
mkdir -p -- "$folder"
"""


async def collect(
    runtime: Runtime,
    artifacts: Sequence[Artifact] | None = None,
    *,
    max_bytes: int = MAX_ARTIFACT_BYTES,
    sweep: bool = True,
) -> Collected:
    """Pack each artifact, and with `sweep` also ARTIFACTS_DIR. Returns the tar archives by absolute path.

    One that is not there is None, or a TaskError if it is required.
    """
    collected, missing = await _collect(runtime, artifacts or (), max_bytes, sweep)
    if missing:
        raise TaskError(f"the artifact {missing[0]} is required, but the runtime does not have it")
    return collected


def check_artifacts(data: TaskData) -> None:
    """Refuse paths that no working folder could make right, before an agent is paid for."""
    artifacts = data.declared_artifacts()
    # A folder that no `..` leads out of, and that no absolute path names.
    deep = "/\0" * (1 + sum(each.source.count("..") for each in artifacts))
    try:
        _by_path(artifacts, deep)
    except TaskError as error:
        raise InputError(f"task {data.name or data.idx}: {error}.") from None


async def collect_onto(trace: Trace[Any, Any], runtime: Runtime) -> None:
    """Fill `trace.state.artifacts` with the task's. To leave one out is the agent's own failure, and so no error."""
    data = trace.task.data
    collected, missing = await _collect(runtime, data.declared_artifacts(), data.artifact_max_bytes, True)
    trace.state.artifacts.update(collected)
    if missing:
        trace.info[MISSING] = missing
        trace.log("artifacts", "".join(f"the required {path} is missing\n" for path in missing))


async def restore(runtime: Runtime, collected: Mapping[str, bytes | None]) -> None:
    """Replace each path with what was collected. Every archive is checked on the host before anything changes."""
    if not collected:
        return
    _check_isolated(runtime)
    archives = []
    for path, archive in collected.items():
        top = _below_the_root(path)
        if archive is not None:
            safe, unsafe = await checked(archive, {top: ()})
            if unsafe:
                raise TaskError(
                    f"the archive of {path} holds /{unsafe[0]}, which is not safe to unpack there"
                )
            archives.append(safe)
    await run_script(runtime, "clear the artifacts' paths", _CLEAR, await _workdir(runtime), *collected)
    for archive in archives:
        await unpack(runtime, archive)


async def _collect(
    runtime: Runtime, artifacts: Sequence[Artifact], max_bytes: int, sweep: bool
) -> tuple[Collected, list[str]]:
    _check_isolated(runtime)
    is_relative = any(not artifact.source.startswith("/") for artifact in artifacts)
    workdir = await _workdir(runtime) if is_relative else "/"
    declared = _by_path(artifacts, workdir)
    if sweep and ARTIFACTS_DIR not in declared:
        declared = {ARTIFACTS_DIR: Artifact(source=ARTIFACTS_DIR, required=False), **declared}
    collected: Collected = {}
    for path, artifact in declared.items():
        # A declared path inside this one has an archive of its own.
        inner = [f".{other}" for other in declared if other.startswith(f"{path}/")]
        room = max_bytes - sum(len(archive or b"") for archive in collected.values())
        try:
            collected[path] = await pack(
                runtime, {_below_the_root(path): ()}, max(room, 0), [*artifact.exclude, *inner]
            )
        except TooLarge:
            raise TaskError(
                f"with {path}, the artifacts are over {max_bytes:,} bytes. The task's artifact_max_bytes raises that"
            ) from None
    return collected, [path for path, each in declared.items() if each.required and collected[path] is None]


def _by_path(artifacts: Sequence[Artifact], workdir: str) -> dict[str, Artifact]:
    found: dict[str, Artifact] = {}
    for each in artifacts:
        path = posixpath.normpath(posixpath.join(workdir, each.source))
        _below_the_root(path)
        if path in found:
            raise TaskError(
                f"the artifacts {found[path].source!r} and {each.source!r} are the same path. Declare it once"
            )
        found[path] = each
    return found


async def _workdir(runtime: Runtime) -> str:
    return (await run_script(runtime, "find the working folder", "pwd", cwd=None)).removesuffix("\n")


def _below_the_root(path: str) -> PurePosixPath:
    parts = PurePosixPath(path).parts
    if parts[:1] != ("/",) or not parts[1:] or ".." in parts:
        raise TaskError(f"an artifact must be an absolute path below /, and {path!r} is not")
    return PurePosixPath(*parts[1:])


def _check_isolated(runtime: Runtime) -> None:
    if not runtime.ISOLATED:
        raise SandboxError(
            f"artifacts are absolute paths, which in the {runtime.type} runtime are this machine's own. "
            'Set harness.runtime.type to "sandbox" or "container"'
        )
