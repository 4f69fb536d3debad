"""One task's folder, with what its steps inherit worked out. A task without steps has one, with no name."""

import re
from dataclasses import dataclass
from pathlib import Path

from vftui.tasksets.harbor.documents import read_text
from vftui.tasksets.harbor.files import inside
from vftui.tasksets.harbor.manifest import (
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
class Machine:
    """A container to start."""

    settings: Environment
    image: str | None
    folder: Path
    """Where its Dockerfile is, if it has one."""
    has_tests: bool = False

    @property
    def has_dockerfile(self) -> bool:
        return (self.folder / "Dockerfile").is_file()


@dataclass(frozen=True, slots=True, kw_only=True)
class Stage:
    """One step."""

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
    verifier_machine: Machine | None
    """None if it is graded where the agent worked."""
    collect: list[Collect]
    artifacts: list[Artifact]
    healthcheck: Healthcheck | None
    min_reward: float | dict[str, float] | None

    def label(self, what: str) -> str:
        return f"{what} ({self.name})" if self.name else what


class TaskFolder:
    def __init__(self, path: Path) -> None:
        self.path = path = path.resolve()
        self.manifest = manifest = read_manifest(inside(path, path / "task.toml"))
        self.machine = Machine(manifest.environment, manifest.environment.docker_image, path / "environment")
        self.stages = [self._stage(step) for step in manifest.steps] or [self._stage(None)]

    def instruction(self, stage: Stage) -> str:
        text = read_text(inside(self.path, stage.folder / "instruction.md"))
        return _CANARY_LINES.sub("", text).strip()

    def solution(self, stage: Stage) -> Path | None:
        folders = (stage.folder / "solution", self.path / "solution")
        return next((folder for folder in folders if (folder / "solve.sh").is_file()), None)

    def _stage(self, step: StepTable | None) -> Stage:
        task, own = self.manifest, step or StepTable(name="only")
        folder = self.path / "steps" / step.name if step else self.path
        return Stage(
            name=step.name if step else None,
            folder=folder,
            tests=list(dict.fromkeys([self.path / "tests", folder / "tests"])),
            agent_seconds=own.agent.timeout_sec or task.agent.timeout_sec,
            agent_user=own.agent.user or task.agent.user,
            agent_network=own.agent.network_mode or task.agent.network_mode,
            verifier_seconds=own.verifier.timeout_sec or task.verifier.timeout_sec or _VERIFIER_SECONDS,
            verifier_user=own.verifier.user or task.verifier.user,
            verifier_network=own.verifier.network_mode or task.verifier.network_mode,
            verifier_env=own.verifier.env,
            verifier_machine=self._verifier_machine(step, folder),
            collect=[*task.verifier.collect, *own.verifier.collect],
            artifacts=[*task.artifacts, *own.artifacts],
            healthcheck=own.healthcheck,
            min_reward=own.min_reward,
        )

    def _verifier_machine(self, step: StepTable | None, folder: Path) -> Machine | None:
        levels = [(step.verifier, folder)] if step else []
        levels.append((self.manifest.verifier, self.path))
        if next(filter(None, (verifier.environment_mode for verifier, _ in levels)), None) != "separate":
            return None
        settings = next(filter(None, (verifier.environment for verifier, _ in levels)), self.machine.settings)
        for verifier, place in levels:
            image = verifier.environment.docker_image if verifier.environment else None
            if image or any(
                (place / "tests" / name).is_file() for name in ("Dockerfile", "docker-compose.yaml")
            ):
                return Machine(settings, image, place / "tests", has_tests=True)
        return Machine(settings, self.machine.image, self.machine.folder)
