"""What a run stores about a Harbor task."""

from pathlib import Path
from typing import ClassVar

from pydantic import Field

from vftui.core.task_data import MAX_ARTIFACT_BYTES, Artifact, TaskData, TaskResources, TaskTimeout
from vftui.tasksets.harbor.config import Options
from vftui.tasksets.harbor.format.files import digest_of
from vftui.tasksets.harbor.format.folder import ContainerSpec, TaskFolder
from vftui.tasksets.harbor.format.manifest import Author, Environment


class HarborData(TaskData):
    # Without a [task] table, the name is only the folder's, and a move may change it.
    _NOT_IN_KEY: ClassVar[tuple[str, ...]] = ("idx", "name")
    _FROM_SETTINGS: ClassVar[tuple[str, ...]] = ("timeout",)

    digest: str = ""
    """A hash of the task's files, so that its key follows their content."""
    steps: list[str] = Field(default_factory=list)
    keywords: list[str] = Field(default_factory=list)
    authors: list[Author] = Field(default_factory=list)
    difficulty: str | None = None
    category: str | None = None
    tags: list[str] = Field(default_factory=list)
    verifier_env: dict[str, str] = Field(default_factory=dict)
    """As written, with `${NAME}` not filled in."""
    listed_as: str = Field("", exclude=True)
    """The name of its folder, or its name in the registry, by which `taskset.exclude` finds it."""
    task_dir: str = Field("", exclude=True)
    origin: str | None = Field(None, exclude=True)
    """The repository and commit that it was downloaded from."""
    options: Options = Field(default_factory=Options, exclude=True)

    def declared_artifacts(self) -> list[Artifact]:
        """The artifacts of its data and of its task.toml, for an env that carries them to another runtime."""
        own = {
            entry.source: Artifact(source=entry.source, exclude=list(entry.exclude), required=False)
            for entry in TaskFolder(Path(self.task_dir)).steps[-1].artifacts
            if entry.service in (None, "main")
        }
        return list((own | {each.source: each for each in super().declared_artifacts()}).values())


def data_of(task: TaskFolder, idx: int, name: str, origin: str | None, options: Options) -> HarborData:
    about, notes, settings = task.manifest.task, task.manifest.metadata, task.container.settings
    texts = {key: str(value) for key, value in notes.items()}
    older_author = Author(name=texts.get("author_name"), email=texts.get("author_email"))
    tags = notes.get("tags", [])
    return HarborData(
        idx=idx,
        name=about.name or name,
        description=about.description or None,
        prompt=[task.instruction(step) for step in task.steps][0],  # noqa: RUF015 - each must be readable
        image=image_of(task.container, options),
        workdir=settings.workdir,
        timeout=TaskTimeout(
            boot=options.limit(settings.build_timeout_sec, options.build_timeout_multiplier),
            harness=options.limit(task.steps[0].agent_seconds, options.agent_timeout_multiplier),
        ),
        resources=resources_of(settings, options),
        artifact_max_bytes=options.artifact_max_bytes or MAX_ARTIFACT_BYTES,
        digest=digest_of(task.path),
        steps=[step.name for step in task.steps if step.name],
        keywords=about.keywords,
        authors=about.authors or ([older_author] if older_author.name else []),
        difficulty=texts.get("difficulty"),
        category=texts.get("category"),
        tags=[str(tag) for tag in (tags if isinstance(tags, list) else [tags])],
        verifier_env=task.manifest.verifier.env,
        listed_as=name,
        task_dir=str(task.path),
        origin=origin,
        options=options,
    )


def image_of(container: ContainerSpec, options: Options) -> str | None:
    return None if options.force_build and container.has_dockerfile else container.image


def resources_of(settings: Environment, options: Options) -> TaskResources:
    factor = options.resource_multiplier
    return TaskResources(
        cpu=settings.cpus * factor if settings.cpus else None,
        memory=settings.memory_mb * factor / 1024 if settings.memory_mb else None,
        disk=settings.storage_mb * factor / 1024 if settings.storage_mb else None,
        gpu=str(settings.gpus) if settings.gpus else None,
    )
