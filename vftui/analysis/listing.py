"""The list of known runs, with each one's main results."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase

from vftui.analysis.figures import Counts
from vftui.analysis.results import summarise
from vftui.analysis.summary import SCHEMA_VERSION, Summary
from vftui.core.calls import Spend
from vftui.core.errors import InputError, describe
from vftui.core.text import Json
from vftui.store.reader import RunReader
from vftui.store.rows import ImportSource
from vftui.store.run_folders.catalog import known_runs, shown_path
from vftui.store.run_folders.folder import RunFolder


@dataclass(frozen=True, slots=True, kw_only=True)
class ListedRun:
    """A run in the list. For one that cannot be read, only the first four fields and `problem` are known."""

    folder: RunFolder
    id: str
    path: str
    status: str
    """A run's status, or `starting`, or `unreadable`."""
    problem: str | None = None
    note: str | None = None
    """Why a stopped run stopped."""
    name: str | None = None
    tags: tuple[str, ...] = ()
    evals: int = 0
    created: float | None = None
    model: str | None = None
    taskset: str | None = None
    rollouts: Counts | None = None
    mean: float | None = None
    spend: Spend | None = None
    counted_roles: tuple[str, ...] = ()
    """The roles whose rewards make the mean. `model` then names only theirs."""
    imported_from: ImportSource | None = None

    @property
    def live(self) -> bool:
        return self.status in ("starting", "running", "paused")

    @property
    def shown_status(self) -> str:
        return "imported" if self.imported_from else self.status

    def to_json(self) -> Json:
        return {
            "schema_version": SCHEMA_VERSION,
            "run": self.id,
            "name": self.name,
            "tags": list(self.tags),
            "path": self.path,
            "status": self.status,
            "problem": self.problem,
            "created": self.created,
            **({"imported_from": asdict(self.imported_from)} if self.imported_from else {}),
            "model": self.model,
            "taskset": self.taskset,
            "num_evals": self.evals or None,
            "rollouts": self.rollouts and self.rollouts.to_json(),
            "reward": {"mean": self.mean}
            | ({"roles": list(self.counted_roles)} if self.counted_roles else {}),
            "cost_usd": self.spend and self.spend.cost_usd,
            "unmetered_calls": self.spend and self.spend.unmetered_calls(self.live),
        }


def list_runs(name: str | None = None, tags: Collection[str] = ()) -> list[ListedRun]:
    """List the runs whose name matches a pattern and that have all of `tags`, the latest to start or resume first."""
    runs = (run for run in map(listed_run, known_runs()) if set(tags) <= set(run.tags))
    return [
        run for run in runs if name in (None, run.name) or (run.name and fnmatchcase(run.name, name or ""))
    ]


def listed_run(folder: RunFolder) -> ListedRun:
    try:
        with RunReader(folder) as reader:
            return _listed(folder, summarise(reader, in_full=False))
    except InputError as error:
        problem = str(error)
    except (ValueError, LookupError, TypeError) as error:  # SQLite reads it, but what it holds is not a run.
        problem = f"{folder.database} is damaged ({describe(error)})."
    status = "starting" if folder.is_live() else "unreadable"
    return ListedRun(
        folder=folder,
        id=folder.path.name,
        path=shown_path(folder),
        status=status,
        problem=problem if status == "unreadable" else None,
    )


def _listed(folder: RunFolder, summary: Summary) -> ListedRun:
    run = summary.run
    return ListedRun(
        folder=folder,
        **{
            name: getattr(run, name)
            for name in ("id", "name", "tags", "path", "status", "created", "taskset", "imported_from")
        },
        model=summary.model_name if summary.roles else run.model,
        counted_roles=tuple(role.name for role in summary.counted_roles),
        evals=len(run.evals),
        note=run.note if run.status == "stopped" else None,
        rollouts=summary.rollouts,
        mean=summary.mean,
        spend=summary.spend,
    )
