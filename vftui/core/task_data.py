"""What a task is, apart from its code."""

import hashlib
import inspect
import json
from collections.abc import Mapping
from operator import not_
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AliasChoices, ConfigDict, Field

from vftui.core.generation import NEW, OLD, Generation
from vftui.core.messages import Messages, StrictBaseModel, text_of

MAX_ARTIFACT_BYTES = 32 << 20
SkillSource = Path | Annotated[dict[Literal["runtime"], str], Field(min_length=1)]
"""A folder on the host, or `{"runtime": path}` for a folder of skills inside the runtime."""

_COMMON_NAMES = ("id", "skills", "artifacts")
"""Fields that a subclass may well have with a meaning of its own."""


class TaskTimeout(StrictBaseModel):
    """Seconds. The run's `[timeout]` table wins over these."""

    boot: float | None = None
    setup: float | None = None
    harness: float | None = Field(default=None, validation_alias=AliasChoices("harness", "agent"))
    finalize: float | None = None
    scoring: float | None = None

    if TYPE_CHECKING:
        agent: float | None = None
    else:

        @property
        def agent(self) -> float | None:
            """Another name for `harness`, which is the one that is stored."""
            return self.harness

        @agent.setter
        def agent(self, seconds: float | None) -> None:
            self.harness = seconds

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        renamed = {"harness" if name == "agent" else name: value for name, value in (update or {}).items()}
        return super().model_copy(update=renamed, deep=deep)


class TaskResources(StrictBaseModel):
    cpu: float | None = None
    memory: float | None = None
    """Gigabytes."""
    gpu: str | None = None
    disk: float | None = None


class Artifact(StrictBaseModel):
    """A path that is taken out of one runtime, and put at the same place in another."""

    source: str
    exclude: list[str] = Field(default_factory=list)
    """Patterns for what to leave out of a folder, as `tar --exclude` takes them."""
    required: bool = True


def _is_none(value: object) -> bool:
    return value is None


class TaskData(StrictBaseModel):
    """One task's data. Subclass it to add fields, such as the answer."""

    model_config = ConfigDict(frozen=True)
    _NOT_IN_KEY: ClassVar[tuple[str, ...]] = ("idx",)
    _FROM_SETTINGS: ClassVar[tuple[str, ...]] = ()
    """Fields that follow from the others and the taskset's settings. A resume compares those settings instead."""

    idx: int | None = None
    """Left out, it is the task's place in the order of loading."""
    prompt: str | Messages | None = None
    name: str | None = None
    description: str | None = None
    system_prompt: str | None = None
    image: str | None = None
    workdir: str | None = None
    timeout: TaskTimeout = Field(default_factory=TaskTimeout)
    resources: TaskResources = Field(default_factory=TaskResources)
    # At their defaults these are left out of a dump, so they are no part of a task's stored data or identity.
    id: str | None = Field(default=None, exclude_if=_is_none)
    """The task's id at its source."""
    agent_user: str | None = Field(default=None, exclude_if=_is_none)
    """A user of the container, as whom the agent works. Setup and scoring keep the default one."""
    skills: list[SkillSource] = Field(default_factory=list, exclude_if=not_)
    network_allow: list[str] = Field(default_factory=["*"].copy, exclude_if=lambda hosts: hosts == ["*"])
    """Empty, it takes the network away from the agent."""
    network_block: list[str] = Field(default_factory=list, exclude_if=not_)
    artifacts: list[Artifact] = Field(default_factory=list, exclude_if=not_)
    artifact_max_bytes: int = Field(
        default=MAX_ARTIFACT_BYTES, gt=0, exclude_if=lambda size: size == MAX_ARTIFACT_BYTES
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        """Give up a common name that the subclass may be given as an unknown key, or has as a property."""
        super().__pydantic_init_subclass__(**keywords)
        is_open, fields = cls.model_config.get("extra") == "allow", cls.model_fields
        for name in _COMMON_NAMES:
            if name not in fields or _declares(cls, name):
                continue
            if hasattr(default := fields[name].default, "__get__"):
                setattr(cls, name, default)  # pydantic took it for the field's default.
            elif not is_open:
                continue
            del fields[name]
            if cls.__pydantic_complete__:
                cls.model_rebuild(force=True)

    def skill_sources(self, generation: Generation = OLD) -> list[SkillSource]:
        """`skills`, unless a subclass has a field of that name with another meaning."""
        skills, field = getattr(self, "skills", None), type(self).model_fields.get("skills")
        if not skills:
            return []
        if generation == NEW:
            return [Path(skill) if isinstance(skill, str) else skill for skill in skills]
        is_standard = field and field.annotation == TaskData.model_fields["skills"].annotation
        return list(skills) if is_standard else []

    def declared_artifacts(self) -> list[Artifact]:
        """`artifacts`, unless a subclass has a field of that name with another meaning."""
        found = getattr(self, "artifacts", None)
        return [a for a in found if isinstance(a, Artifact)] if isinstance(found, list | tuple) else []

    @property
    def prompt_text(self) -> str:
        if self.prompt is None or isinstance(self.prompt, str):
            return self.prompt or ""
        return "\n\n".join(text for message in self.prompt if (text := text_of(message.content)))


VERIFIERS_DEFAULTS: dict[str, Any] = {
    "skills": [],
    "network_allow": ["*"],
    "network_block": [],
    "artifacts": [],
    "artifact_max_bytes": MAX_ARTIFACT_BYTES,
}
"""The defaults that verifiers 0.4 writes in a dump of a task's data, and vftui leaves out."""


def hash_of(data: TaskData) -> str:
    """The hash that verifiers 0.4 gives the same data, in whose dump `timeout.harness` is `timeout.agent`."""
    fields = data.model_dump(mode="json", exclude_none=True, warnings=False)
    if isinstance(timeout := fields.get("timeout"), dict) and "harness" in timeout:
        timeout["agent"] = timeout.pop("harness")
    text = json.dumps(VERIFIERS_DEFAULTS | fields, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _declares(cls: type[TaskData], name: str) -> bool:
    return any(name in inspect.get_annotations(base) for base in cls.__mro__ if base is not TaskData)


class WireTaskData(TaskData):
    """Task data read without its class: unknown fields are kept."""

    model_config = ConfigDict(extra="allow")


class State(StrictBaseModel):
    """One rollout's scratch data, at `trace.state`. Subclass fields need defaults."""

    artifacts: dict[str, bytes | None] = Field(default_factory=dict, exclude=True, repr=False)
    """The archives that were collected from the runtime, by path. They are never stored."""
