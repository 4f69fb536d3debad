"""Why a task cannot be run as its author meant it to be."""

from collections.abc import Iterator

from vftui.tasksets.harbor.config import Options
from vftui.tasksets.harbor.folder import Machine, Stage, TaskFolder


def refusal(task: TaskFolder, options: Options) -> str | None:
    found = [*_of_machine(task.machine), *(what for stage in task.stages for what in _of_stage(task, stage))]
    if found:
        return f"it needs {', '.join(dict.fromkeys(found))}, which vftui does not support"
    if options.require_image and not (task.machine.image or task.machine.has_dockerfile):
        return "it has no docker_image and no Dockerfile, and taskset.require_image is set"
    for stage in task.stages:
        bundled = stage.verifier_machine and stage.verifier_machine.has_tests
        if not bundled and not any((folder / "test.sh").is_file() for folder in stage.tests):
            return f"it has no {stage.tests[-1].relative_to(task.path)}/test.sh, so it cannot be graded"
    return None


def _of_machine(machine: Machine) -> Iterator[str]:
    settings = machine.settings
    needs = {
        "Docker Compose": any(machine.folder.glob("docker-compose.y*ml")),
        "Windows": settings.os != "linux",
        "a GPU": settings.gpus,
        "a TPU": settings.tpu,
        "a network allowlist": settings.network_mode == "allowlist",
        "MCP servers (mcp_servers)": settings.mcp_servers,
        "skills (skills_dir)": settings.skills_dir,
    }
    return (name for name, needed in needs.items() if needed)


def _of_stage(task: TaskFolder, stage: Stage) -> Iterator[str]:
    phases = [stage.agent_network]
    if stage.verifier_machine:
        yield from _of_machine(stage.verifier_machine)
    else:
        phases.append(stage.verifier_network)
    if "allowlist" in (stage.agent_network, stage.verifier_network):
        yield "a network allowlist"
    elif any(mode not in (None, task.machine.settings.network_mode) for mode in phases):
        yield "a network that changes between phases"
    if {entry.service for entry in stage.collect} - {"main"} or any(
        entry.service not in (None, "main") for entry in stage.artifacts
    ):
        yield "Docker Compose"
    if (stage.folder / "trajectory.json").exists():
        yield "an earlier conversation (trajectory.json)"
