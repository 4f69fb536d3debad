"""The inspect taskset: the samples of an Inspect task, with its own solver and scorers."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path

from vftui.config.plugins import JudgeConfig
from vftui.core.errors import InputError
from vftui.core.files import cache_folder
from vftui.core.task_data import TaskTimeout
from vftui.core.text import Json
from vftui.core.traces.task_metrics import TaskMetrics
from vftui.tasks.taskset import Taskset
from vftui.tasksets.inspect.config import InspectConfig
from vftui.tasksets.inspect.models.choice import check_models
from vftui.tasksets.inspect.process import Worker
from vftui.tasksets.inspect.scores import Scores
from vftui.tasksets.inspect.task import InspectData, InspectTask


class InspectTaskset(Taskset[InspectTask, InspectConfig]):
    """Lists the samples of an Inspect task, and owns the worker that runs them."""

    _vftui_rescorable = ("taskset.reward", "taskset.task.")
    _vftui_validate_advice = (
        "Inspect's solvers and scorers run only with a model: try them with `vftui run` and -n 1."
    )

    def load(self) -> Iterator[InspectTask]:
        self._refuse_what_the_solver_decides()
        worker, run = self._worker, self._vftui_run
        worker.load()
        self._scores.check_reward()
        described = worker.described
        self.config.code = described["code"]
        if "num_rollouts" not in run.model_fields_set:
            run.num_rollouts = described["epochs"]
        most = described["max_samples"]
        if most and most < run.max_concurrent and "max_concurrent" not in run.model_fields_set:
            raise InputError(
                f"'{self.config.task_name}' limits how many samples run at once (max_samples). "
                f"Pass -c {most} to keep to that, or a higher number to override it."
            )
        timeout = TaskTimeout(**described["timeout"])
        for idx, sample in enumerate(worker.samples()):
            data = InspectData(idx=idx, name=sample["id"], timeout=timeout, **sample)
            yield InspectTask(data, self.config.task, worker, self._scores)

    def _vftui_found_judges(self) -> list[JudgeConfig]:
        return check_models(self._worker.described["models"], self.config, self._vftui_run)

    def _vftui_private_paths(self) -> list[Path]:
        file = self.config.task_file
        return [cache_folder(), *self.config.mounts, *([file, file.parent] if file else [])]

    async def _vftui_open(self, cleanup: AsyncExitStack) -> None:
        self._worker.open(cleanup)

    async def _vftui_open_for_setup(self, cleanup: AsyncExitStack) -> None:
        self._worker.only_sets_up = True
        await self._vftui_open(cleanup)

    def _vftui_begin(self, rewarded: Callable[[], dict[str, int]]) -> None:
        self._scores.begin(rewarded())

    def _vftui_task_metrics(self) -> Callable[[Iterator[Json]], Awaitable[TaskMetrics | None]]:
        return self._scores.metrics

    @cached_property
    def _scores(self) -> Scores:
        return Scores(self._worker)

    @cached_property
    def _worker(self) -> Worker:
        return Worker(self.config, self._vftui_run)

    def _refuse_what_the_solver_decides(self) -> None:
        run = self._vftui_run
        if run.system_prompt_file or self.config.system_prompt or run.gepa:
            raise InputError(
                "an Inspect task's solver writes its own prompts, so vftui cannot replace the system prompt. "
                "Give it through taskset.args, if the task has such a parameter."
            )
        if run.env:
            raise InputError(
                "an Inspect task's solver plays the whole episode, so it takes no [env]. Remove it."
            )
