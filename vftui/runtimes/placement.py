"""What a runtime is told about the rollout that it serves: the task's needs, mounts, and callbacks to the engine."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from vftui.config.plugins import IsolationConfig
from vftui.core.errors import InputError, SandboxError
from vftui.core.task_data import TaskData
from vftui.runtimes.queueing import Queueing

if TYPE_CHECKING:
    from vftui.runtimes.choice import RuntimeChoice
    from vftui.runtimes.container.compose.project import Project
    from vftui.runtimes.results import ResultKeeper


@dataclass(frozen=True, slots=True, kw_only=True)
class RuntimeNeeds:
    """What a task asks of its runtime. Keys set in `[harness.runtime]` win over these."""

    image: str | None = None
    build: Path | None = None
    """A folder with a Dockerfile, used when there is no `image`."""
    keep_entrypoint: bool = False
    """Run the image's ENTRYPOINT, which must end by running its arguments."""
    workdir: str | None = None
    fallback_workdir: str = "/app"
    """Used when neither the task nor the image names one."""
    user: str | None = None
    """Who runs the commands that name no user, the agent's among them."""
    env: Mapping[str, str] = field(default_factory=dict)
    network: bool | None = None
    cpu: float | None = None
    memory: float | None = None
    """Gigabytes."""
    disk: float | None = None
    """Gigabytes."""
    gpu: str | None = None
    compose: "Project | None" = None
    """Services to start. Commands run in its `main` one, and the other needs apply to it."""

    @classmethod
    def of(cls, task: TaskData) -> "RuntimeNeeds":
        resources = task.resources
        return cls(
            image=task.image,
            workdir=task.workdir,
            cpu=resources.cpu,
            memory=resources.memory,
            disk=resources.disk,
            gpu=resources.gpu,
        )


@dataclass(frozen=True, slots=True)
class Mount:
    """A file or folder of the host that a harness needs to read. `Runtime.path_of` says where it appears."""

    source: Path
    target: str | None = None
    """Where an isolated runtime shows it. Unset, at the path that it has on the host."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DiskUse:
    """Files that a runtime keeps for its rollout. Both functions are called on another thread."""

    measure: Callable[[], int]
    """Bytes."""
    kill: Callable[[], object]
    """Ends what writes them."""
    label: str
    """The label of the processes that write them, which may hold files that have no name."""
    limit: float | None = None
    """Gigabytes, for all the rollout's files."""
    is_slow: bool = False
    """Measure them only when the disk runs short."""


@dataclass(frozen=True, slots=True)
class Placement:
    """The rollout that a runtime serves, and the callbacks by which the runtime reports to the engine."""

    owner: str
    """Labels everything that one engine starts, so that it can be found once the engine is dead."""
    run: str
    rollout: str
    """With `run`, the same on every attempt, so that the working path is too."""
    task: TaskData
    report: Callable[[str | None], None] = lambda note: None
    """Shows a word on the rollout's row, such as "build"."""
    log: Callable[[str, str], None] = lambda source, text: None
    """Adds to the trace's logs."""
    model_text: Callable[[], str] = lambda: ""
    """All that the model has written so far, its tool calls included."""
    needs: RuntimeNeeds = field(default_factory=RuntimeNeeds)
    mounts: tuple[Mount, ...] = ()
    hidden: tuple[Path, ...] = ()
    """What must stay out of sight even inside a folder that is shown: the run, the taskset, the user's home."""
    pause_timeout: Callable[[], AbstractContextManager[None]] = nullcontext
    """For a wait that no timeout should count, such as in a queue."""
    fail: Callable[[SandboxError], None] = lambda error: None
    """Ends the rollout with this error, whatever its harness and its task are doing."""
    watch_disk: Callable[[DiskUse], None] = lambda use: None
    halt: Callable[[str], None] = lambda why: None
    """Stops the run, resumably, for a fault that every rollout would meet."""
    keeper: "ResultKeeper | None" = None
    """Keeps a task's logs and artifacts, where a run stores files."""
    isolation: "RuntimeChoice | None" = None
    """Under `auto`, where the task's commands go, if it is known to run some."""
    shared: Path | None = None
    """A folder of the host for an isolated runtime to work in, at its own path."""
    packages: bool = False
    """Whether a sandbox shows the virtual environment that vftui runs in."""
    is_sibling: bool = False
    """Whether the rollout has another runtime, which lives while this one does."""
    queueing: Queueing = field(default_factory=Queueing)
    restricts_network: bool = False
    """The task says that only its set-up may have the network."""
    setup_expects_network: bool = False
    """The set-up gets the network even in a sandbox, where by default nothing has it."""

    def sibling(self, name: str, needs: RuntimeNeeds) -> "Placement":
        """The placement of another runtime of the same rollout."""
        return replace(self, rollout=f"{self.rollout}-{name}", needs=needs, mounts=(), is_sibling=True)


def check_mounts(config: IsolationConfig) -> None:
    for path in config.mounts:
        if not path.exists():
            raise InputError(f"harness.runtime.mounts names {path}, which does not exist.")


def mounts_for(config: IsolationConfig, placement: Placement) -> list[Mount]:
    return list(dict.fromkeys([*map(Mount, config.mounts), *placement.mounts]))
