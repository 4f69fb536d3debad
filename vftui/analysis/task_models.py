"""The models that an Inspect task has called besides the agent, each beside the one that the task asks for."""

from collections import defaultdict
from dataclasses import dataclass

from vftui.core.text import Json
from vftui.store.queries.calls import judge_models
from vftui.store.reader import RunReader
from vftui.store.rows import RunInfo


@dataclass(frozen=True, slots=True)
class TaskModel:
    """A grader, a simulated user or any other model of a task's."""

    role: str
    model: str
    asked_for: str | None
    """None if the task names no model for the role."""

    @property
    def differs(self) -> bool:
        """Whether another model than the task's did the work. Each host puts its own prefixes before a name."""
        return (
            self.asked_for is not None and self.asked_for.rpartition("/")[2] != self.model.rpartition("/")[2]
        )

    @property
    def text(self) -> str:
        role = "" if self.role == self.asked_for else f"{self.role}: "
        return role + self.model + (f", where the task asks for {self.asked_for}" if self.differs else "")

    def to_json(self) -> Json:
        return {"role": self.role, "model": self.model, "asked_for": self.asked_for, "differs": self.differs}


def task_models_by_eval(reader: RunReader, run: RunInfo, chosen: bytes | None) -> dict[int, list[TaskModel]]:
    """Those behind the scored rollouts. Other tasksets' calls are not read: their configs name each judge."""
    found = defaultdict[int, list[TaskModel]](list)
    if ids := [each.id for each in run.evals if str(each.config["taskset"].get("id")).startswith("inspect:")]:
        for eval_id, *names in judge_models(reader, ids, chosen):
            found[eval_id].append(TaskModel(*names))
    return found
