"""The tasks of `dataset`, and how they are scored."""

from collections.abc import Sequence
from functools import partial

from pydantic import ConfigDict

from vftui.config.plugin_configs import TaskConfig
from vftui.core.task_data import TaskData
from vftui.core.threads import in_thread
from vftui.core.trace import Trace
from vftui.tasks.answers.marking import record_answer, reply_of
from vftui.tasks.decorators import metric, reward
from vftui.tasks.task import Task
from vftui.tasksets.dataset.matchers import Matcher, Verdict

_QUICK_REPLY_CHARS = 5_000


class DatasetData(TaskData):
    """The row's other columns are further fields."""

    model_config = ConfigDict(extra="allow")

    answer: str | list[str] | None = None


class DatasetTask(Task[DatasetData]):
    """With match = "none": only judges score it."""


class MeasuredTask(DatasetTask):
    """Judges give its reward, and matchers its metrics."""

    def __init__(
        self,
        data: DatasetData,
        config: TaskConfig,
        matchers: Sequence[Matcher],
        accepted: tuple[str, ...],
        choices: tuple[str, ...],
    ) -> None:
        super().__init__(data, config)
        self.matchers = matchers
        self.accepted = accepted
        self.choices = choices

    @metric
    async def further_matches(self, trace: Trace[DatasetData]) -> dict[str, float]:
        return {m.kind: (await self._verdict(m, trace)).score for m in self._metric_matchers()}

    def _metric_matchers(self) -> Sequence[Matcher]:
        return self.matchers

    async def _verdict(self, matcher: Matcher, trace: Trace[DatasetData]) -> Verdict:
        judge = partial(matcher.judge, reply_of(trace), self.accepted, self.choices)
        may_be_slow = matcher.kind == "math" or matcher.extract or len(trace.last_reply) > _QUICK_REPLY_CHARS
        return await in_thread(judge) if may_be_slow else judge()


class MatchedTask(MeasuredTask):
    """The first of its matchers gives the reward."""

    @reward
    async def correct(self, trace: Trace[DatasetData]) -> float:
        matcher = self.matchers[0]
        verdict = await self._verdict(matcher, trace)
        expected = self.accepted if self.choices else map(matcher.expected, self.accepted)
        record_answer(trace, verdict.given, (", " if matcher.needs_all else " | ").join(expected))
        return verdict.score

    def _metric_matchers(self) -> Sequence[Matcher]:
        return self.matchers[1:]
