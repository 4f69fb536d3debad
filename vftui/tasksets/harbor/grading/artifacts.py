"""What a task declares as its results: carried to a separate verifier's container, and kept with its logs."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import PurePosixPath

from vftui.runtimes.artifacts.archives import MAX_BYTES, is_excluded, pack
from vftui.runtimes.base import Runtime
from vftui.runtimes.container.compose.allowances import values_to_mask
from vftui.runtimes.results import Results
from vftui.tasksets.harbor.config import Options
from vftui.tasksets.harbor.containers import Shell
from vftui.tasksets.harbor.data import HarborData
from vftui.tasksets.harbor.format.folder import TaskStep

_VERIFIER_LOGS = "/logs/verifier"


def declare(runtime: Runtime, steps: Sequence[TaskStep], options: Options) -> None:
    """Have /logs and the artifacts kept when the agent ends, in whatever way."""
    if keeper := runtime.placement.keeper:
        keeper.declare(_results(steps, options))


async def keep_collected(runtime: Runtime, step: TaskStep, options: Options) -> None:
    """Keep the artifacts again if the step has commands that collect them."""
    if (keeper := runtime.placement.keeper) and step.collect:
        await keeper.take(runtime, _results([step], options))


@asynccontextmanager
async def keeping_logs(runtime: Runtime, step: TaskStep, options: Options) -> AsyncIterator[None]:
    """Keep the logs of the verifier that runs in the block, also if it fails. Each step's get a folder."""
    try:
        yield
    finally:
        if keeper := runtime.placement.keeper:
            folder = step.name and f"{_VERIFIER_LOGS}/{step.name}"
            logs = Results(
                [_VERIFIER_LOGS],
                stored_as=folder,
                secrets=values_to_mask(options.allow_env),
                is_the_verifiers=True,
            )
            await keeper.take(runtime, logs)


def _results(steps: Sequence[TaskStep], options: Options) -> Results:
    declared = [entry for step in steps for entry in step.artifacts if entry.service in (None, "main")]

    def excludes(name: str, workdir: str) -> bool:
        path, tops = PurePosixPath(name), ((PurePosixPath(workdir, each.source), each) for each in declared)
        verdicts = [
            is_excluded(path.relative_to(top), each.exclude) for top, each in tops if path.is_relative_to(top)
        ]
        return bool(verdicts) and all(verdicts)

    paths = ["/logs", *(entry.source for entry in declared)]
    return Results(paths, excludes, passed_over=[_VERIFIER_LOGS], secrets=values_to_mask(options.allow_env))


async def collect(shell: Shell, data: HarborData, step: TaskStep) -> bytes | None:
    """Pack the declared artifacts. One that the agent never made is no failure: the verifier says what it is worth."""
    workdir = (await shell.run_script("find the working folder", "pwd", cwd=None)).strip()
    declared = [(entry.source, entry.exclude) for entry in step.artifacts]
    declared += [(entry.source, entry.exclude) for entry in data.artifacts]
    wanted = {PurePosixPath(workdir, source).relative_to("/"): exclude for source, exclude in declared}
    return await pack(
        shell.runtime,
        {PurePosixPath("logs/artifacts"): [], **wanted},
        data.options.artifact_max_bytes or MAX_BYTES,
    )
