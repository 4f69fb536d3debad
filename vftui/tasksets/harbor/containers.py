"""What a task's containers ask of the runtime, and what is put in them before anything runs."""

from dataclasses import replace

from vftui.runtimes.placement import RuntimeNeeds
from vftui.tasksets.harbor.config import Options
from vftui.tasksets.harbor.data import HarborData, image_of, resources_of
from vftui.tasksets.harbor.files import inside
from vftui.tasksets.harbor.folder import Machine, Stage, TaskFolder
from vftui.tasksets.harbor.shell import Shell
from vftui.tasksets.harbor.variables import filled

_LOG_FOLDERS = ("/logs/agent", "/logs/verifier", "/logs/artifacts")


def agent_needs(task: TaskFolder, data: HarborData) -> RuntimeNeeds:
    """The image and the resources come from `data`, where a subclass may have changed them."""
    needs = _needs(task, task.machine, RuntimeNeeds.of(data), data.options)
    return replace(needs, user=task.stages[0].agent_user)


def verifier_needs(task: TaskFolder, stage: Stage, machine: Machine, data: HarborData) -> RuntimeNeeds:
    resources = resources_of(machine.settings, data.options)
    own = RuntimeNeeds(
        image=image_of(machine, data.options) if machine.has_tests else data.image,
        workdir=machine.settings.workdir,
        cpu=resources.cpu,
        memory=resources.memory,
    )
    network = stage.verifier_network or machine.settings.network_mode
    return replace(_needs(task, machine, own, data.options), network=network == "public")


def _needs(task: TaskFolder, machine: Machine, own: RuntimeNeeds, options: Options) -> RuntimeNeeds:
    builds = not own.image and machine.has_dockerfile and (machine.has_tests or not options.ignore_dockerfile)
    return replace(
        own,
        build=inside(task.path, machine.folder / "Dockerfile").parent if builds else None,
        keep_entrypoint=True,
        fallback_workdir="/" if builds or own.image else own.fallback_workdir,
        env=filled(machine.settings.env, options.allow_env),
        network=machine.settings.network_mode == "public",
    )


async def furnish(shell: Shell, machine: Machine, user: str | None) -> None:
    await shell.chore("make /logs", 'mkdir -p "$@" && chmod 777 "$@"', *_LOG_FOLDERS)
    if not (machine.has_dockerfile or machine.has_tests):
        await shell.fill_workdir(machine.folder, user)
