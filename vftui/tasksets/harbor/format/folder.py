"""Reads a task's folder into its steps, and finds what it needs that vftui does not support."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vftui.core.files import read_text_file
from vftui.tasksets.harbor.config import Options
from vftui.tasksets.harbor.format.files import MAX_TEXT_MEGABYTES, inside
from vftui.tasksets.harbor.format.manifest import (
    Artifact,
    Collect,
    Environment,
    Healthcheck,
    Network,
    StepTable,
    read_manifest,
)

_VERIFIER_SECONDS = 600.0
_CANARY_LINES = re.compile(r"\A(?:[ \t]*(?:#.*canary.*|<!--.*canary.*-->[ \t]*)(?:\n|\Z))*", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class ContainerSpec:
    """A container to start."""

    settings: Environment
    image: str | None
    folder: Path
    """Where its Dockerfile is, if it has one."""
    has_tests: bool = False

    @property
    def has_dockerfile(self) -> bool:
        return (self.folder / "Dockerfile").is_file()

    @property
    def compose_file(self) -> Path | None:
        """Harbor reads no other name."""
        return path if (path := self.folder / "docker-compose.yaml").is_file() else None


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskStep:
    """One step of a task, with what it inherits filled in. A task without steps has one, with no name."""

    name: str | None
    folder: Path
    tests: list[Path]
    agent_seconds: float | None
    agent_user: str | None
    agent_network: Network | None
    verifier_seconds: float
    verifier_user: str | None
    verifier_network: Network | None
    verifier_env: dict[str, str]
    """The step's own, on top of the task's."""
    verifier_container: ContainerSpec | None
    """None if it is graded where the agent worked."""
    collect: list[Collect]
    artifacts: list[Artifact]
    healthcheck: Healthcheck | None
    min_reward: float | dict[str, float] | None

    def label(self, what: str) -> str:
        return f"{what} ({self.name})" if self.name else what


class TaskFolder:
    """A Harbor task on disk: its manifest, its container and its steps."""

    def __init__(self, path: Path) -> None:
        self.path = path = path.resolve()
        self.manifest = manifest = read_manifest(inside(path, path / "task.toml"))
        settings = manifest.environment
        self.container = ContainerSpec(settings, settings.docker_image, path / "environment")
        self.steps = [self._step(table) for table in manifest.steps] or [self._step(None)]

    @property
    def containers(self) -> list[ContainerSpec]:
        """The agent's, and those of separate verifiers."""
        return [self.container, *filter(None, (step.verifier_container for step in self.steps))]

    def instruction(self, step: TaskStep) -> str:
        text = read_text_file(
            inside(self.path, step.folder / "instruction.md"), max_megabytes=MAX_TEXT_MEGABYTES
        )
        return _CANARY_LINES.sub("", text).strip()

    def solution(self, step: TaskStep) -> Path | None:
        folders = (step.folder / "solution", self.path / "solution")
        return next((folder for folder in folders if (folder / "solve.sh").is_file()), None)

    def _step(self, table: StepTable | None) -> TaskStep:
        task, own = self.manifest, table or StepTable(name="only")
        folder = self.path / "steps" / table.name if table else self.path
        return TaskStep(
            name=table.name if table else None,
            folder=folder,
            tests=list(dict.fromkeys([self.path / "tests", folder / "tests"])),
            agent_seconds=own.agent.timeout_sec or task.agent.timeout_sec,
            agent_user=own.agent.user or task.agent.user,
            agent_network=own.agent.network_mode or task.agent.network_mode,
            verifier_seconds=own.verifier.timeout_sec or task.verifier.timeout_sec or _VERIFIER_SECONDS,
            verifier_user=own.verifier.user or task.verifier.user,
            verifier_network=own.verifier.network_mode or task.verifier.network_mode,
            verifier_env=own.verifier.env,
            verifier_container=self._verifier_container(table, folder),
            collect=[*task.verifier.collect, *own.verifier.collect],
            artifacts=[*task.artifacts, *own.artifacts],
            healthcheck=own.healthcheck,
            min_reward=own.min_reward,
        )

    def _verifier_container(self, table: StepTable | None, folder: Path) -> ContainerSpec | None:
        levels = [(table.verifier, folder)] if table else []
        levels.append((self.manifest.verifier, self.path))
        if next(filter(None, (verifier.environment_mode for verifier, _ in levels)), None) != "separate":
            return None
        settings = next((own.environment for own, _ in levels if own.environment), self.container.settings)
        for verifier, place in levels:
            image = verifier.environment.docker_image if verifier.environment else None
            files = (place / "tests" / name for name in ("Dockerfile", "docker-compose.yaml"))
            if image or any(file.is_file() for file in files):
                return ContainerSpec(settings, image, place / "tests", has_tests=True)
        return ContainerSpec(settings, self.container.image, self.container.folder)


def refusal(task: TaskFolder, options: Options) -> str | None:
    of_steps = (what for step in task.steps for what in _unsupported_in_step(task, step))
    if found := [*_unsupported_in_container(task.container), *of_steps]:
        return f"it needs {', '.join(dict.fromkeys(found))}, which vftui does not support"
    for container in task.containers:
        if container.compose_file:
            from vftui.tasksets.harbor.format.compose import refusal_of_compose  # Slow, and seldom needed.

            if reason := refusal_of_compose(task.path, container.compose_file, container.settings, options):
                return reason
    own = task.container
    if options.require_image and not (own.image or own.has_dockerfile or own.compose_file):
        return "it has no docker_image and no Dockerfile, and taskset.require_image is set"
    for step in task.steps:
        bundled = step.verifier_container and step.verifier_container.has_tests
        if not bundled and not any((folder / "test.sh").is_file() for folder in step.tests):
            return f"it has no {step.tests[-1].relative_to(task.path)}/test.sh, so it cannot be graded"
    return None


def _unsupported_in_container(container: ContainerSpec) -> Iterator[str]:
    settings = container.settings
    needs = {
        "Windows": settings.os != "linux",
        "a GPU": settings.gpus,
        "a TPU": settings.tpu,
        "a network allowlist": settings.network_mode == "allowlist",
    }
    return (name for name, needed in needs.items() if needed)


def _unsupported_in_step(task: TaskFolder, step: TaskStep) -> Iterator[str]:
    phases = [step.agent_network]
    if step.verifier_container:
        yield from _unsupported_in_container(step.verifier_container)
    else:
        phases.append(step.verifier_network)
    if "allowlist" in (step.agent_network, step.verifier_network):
        yield "a network allowlist"
    elif any(mode not in (None, task.container.settings.network_mode) for mode in phases):
        yield "a network that changes between phases"
    if {entry.service for entry in step.collect} - {"main"} or any(
        entry.service not in (None, "main") for entry in step.artifacts
    ):
        yield "artifacts or a collect command from a service other than main"
    if (step.folder / "trajectory.json").exists():
        yield "an earlier conversation (trajectory.json)"
